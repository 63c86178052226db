from isoline.api.contour import policies as contour
from isoline.api.contour.shared import Text
from isoline.api.schema.declarations import Record


class CookieHashOptions(Record, frozen=True, kw_only=True):
    """Hash a cookie that the client already has."""

    cookie_name: Text
    """The cookie's name."""


class QueryParameterHashOptions(contour.QueryParameterHashOptions, frozen=True, kw_only=True):
    """Hash a query parameter."""

    keep_case: bool = False
    """Do not turn the name into lower case."""


class RequestHashPolicy(contour.RequestHashPolicy, frozen=True, kw_only=True):
    """One part of a request to hash. Set exactly one source."""

    query_parameter_hash_options: QueryParameterHashOptions | None = None
    cookie_hash_options: CookieHashOptions | None = None
    hash_path: bool = False
    """Hash the path, without the query."""


class LoadBalancerPolicy(contour.LoadBalancerPolicy, frozen=True, kw_only=True):
    """Sets how Envoy picks among one backend's endpoints."""

    request_hash_policies: tuple[RequestHashPolicy, ...] = ()
    """The parts of a request that RequestHash hashes."""
