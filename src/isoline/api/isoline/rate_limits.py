"""RoutePolicy's rate limits, which add `per` to HTTPProxy's. The docstrings are the CRD's descriptions."""

from collections.abc import Iterator

from isoline.api.contour import security
from isoline.api.isoline.credentials import HeaderName, Networks
from isoline.api.schema.declarations import Record, Violation


class PerClientAddress(Record, frozen=True, kw_only=True):
    """Counts each IPv4 address or IPv6 /64. It honours PROXY protocol and trusted hops."""

    exempt_clients: Networks = ()
    """Addresses and networks that have no limit."""


class PerHeader(Record, frozen=True, kw_only=True):
    """Counts each value of a request header, as the client sent it."""

    name: HeaderName
    """The header's name."""


class PerCredential(Record, frozen=True, kw_only=True):
    """Counts each API key's client, basic auth user or token subject. It uses this policy's own check of
    credentials, or else the outermost namespace's."""


class RateLimitPer(Record, frozen=True, kw_only=True):
    """Gives each client its own limit. Set exactly one field."""

    client_address: PerClientAddress | None = None
    header: PerHeader | None = None
    credential: PerCredential | None = None

    def check(self) -> Iterator[Violation]:
        if [self.client_address, self.header, self.credential].count(None) != 2:
            yield (), "must have exactly one of clientAddress, header and credential"


class LocalRateLimitPolicy(security.LocalRateLimitPolicy, frozen=True, kw_only=True):
    """A limit that each Envoy counts by itself."""

    per: RateLimitPer | None = None


class RateLimitPolicy(security.RateLimitPolicy, frozen=True, kw_only=True):
    """Limits the rate of requests."""

    local: LocalRateLimitPolicy | None = None
