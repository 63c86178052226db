"""HTTPProxy. Rules that span several fields are the compiler's, since each has its own status reason."""

from typing import Annotated

from isoline.api.contour.policies import (
    CookieRewritePolicy,
    DirectResponsePolicy,
    HeadersPolicy,
    HTTPHealthCheckPolicy,
    InternalRedirectPolicy,
    LoadBalancerPolicy,
    PathRewritePolicy,
    RequestRedirectPolicy,
    RetryPolicy,
    SlowStartPolicy,
    TCPHealthCheckPolicy,
    TimeoutPolicy,
)
from isoline.api.contour.security import (
    AuthorizationPolicy,
    AuthorizationServer,
    CORSPolicy,
    IPFilterPolicy,
    JWTProvider,
    JWTVerificationPolicy,
    RateLimitPolicy,
)
from isoline.api.contour.shared import GROUP, HeaderCondition, Text, UpstreamValidation, Weight
from isoline.api.schema.declarations import Length, OneOf, Record, RefersTo
from isoline.api.schema.names import WILDCARD_DNS_NAME, PortNumber
from isoline.api.schema.resource import Resource


class QueryCondition(Record, frozen=True, kw_only=True):
    """A test of one query parameter. Set exactly one form."""

    name: str
    """The parameter's name, whose case matters."""
    exact: str = ""
    """The value must be this."""
    prefix: str = ""
    """The value must start with this."""
    suffix: str = ""
    """The value must end with this."""
    regex: str = ""
    """An RE2 expression that the whole value must match."""
    contains: str = ""
    """The value must contain this."""
    present: bool = False
    """The parameter must be there."""
    ignore_case: bool = False
    """Compare values without regard to case. It does not apply to regex."""


class Condition(Record, frozen=True, kw_only=True):
    """Something that must hold of a request. A list may have one path condition."""

    prefix: str = ""
    """The path must start with these characters."""
    exact: str = ""
    """The path must be this. Not on an include."""
    regex: str = ""
    """An RE2 expression that the whole path must match. Not on an include."""
    header: HeaderCondition | None = None
    query_parameter: QueryCondition | None = None


class Service(Record, frozen=True, kw_only=True):
    """A Service of the same namespace."""

    name: Annotated[str, RefersTo("Service")]
    """Its name."""
    port: PortNumber
    """One of its TCP ports."""
    health_port: PortNumber | None = None
    """Another of its ports, for health checks."""
    protocol: Annotated[str, OneOf("h2", "h2c", "tls")] | None = None
    """HTTP/2 over TLS, HTTP/2 in the clear, or HTTP/1.1 over TLS, whatever the Service says."""
    weight: Weight = 0
    """Its share of the traffic. With no weights the split is even. For a mirror, a percentage."""
    validation: UpstreamValidation | None = None
    mirror: bool = False
    """Send the Service copies of requests, and drop its responses."""
    request_headers_policy: HeadersPolicy | None = None
    response_headers_policy: HeadersPolicy | None = None
    cookie_rewrite_policies: tuple[CookieRewritePolicy, ...] = ()
    """These override the route's cookie rewrites, attribute by attribute."""
    slow_start_policy: SlowStartPolicy | None = None


class Route(Record, frozen=True, kw_only=True):
    """Needs exactly one of services, requestRedirectPolicy and directResponsePolicy."""

    conditions: tuple[Condition, ...] = ()
    """All must hold, with those of the includes that lead here."""
    services: tuple[Service, ...] = ()
    """Where requests go."""
    enable_websockets: bool = False
    """Allow WebSocket upgrades."""
    permit_insecure: bool = False
    """On a host with TLS, serve plain HTTP too instead of redirecting it."""
    auth_policy: AuthorizationPolicy | None = None
    timeout_policy: TimeoutPolicy | None = None
    retry_policy: RetryPolicy | None = None
    health_check_policy: HTTPHealthCheckPolicy | None = None
    load_balancer_policy: LoadBalancerPolicy | None = None
    path_rewrite_policy: PathRewritePolicy | None = None
    request_headers_policy: HeadersPolicy | None = None
    response_headers_policy: HeadersPolicy | None = None
    cookie_rewrite_policies: tuple[CookieRewritePolicy, ...] = ()
    """Changes to cookies that responses set."""
    rate_limit_policy: RateLimitPolicy | None = None
    request_redirect_policy: RequestRedirectPolicy | None = None
    direct_response_policy: DirectResponsePolicy | None = None
    internal_redirect_policy: InternalRedirectPolicy | None = None
    jwt_verification_policy: JWTVerificationPolicy | None = None
    ip_allow_policy: tuple[IPFilterPolicy, ...] | None = None
    """The only clients let in. It replaces the host's list."""
    ip_deny_policy: tuple[IPFilterPolicy, ...] = ()
    """Clients to keep out. It replaces the host's list."""

    read_despite_errors = frozenset({"conditions"})


class ProxyReference(Record, frozen=True, kw_only=True):
    """Another HTTPProxy, which must not be a root."""

    name: Annotated[str, RefersTo("HTTPProxy", is_dependency=False)]
    """Its name."""
    namespace: str = ""
    """The default is this object's."""


class Include(ProxyReference, frozen=True, kw_only=True):
    """Hands some requests to another HTTPProxy, which must not be a root."""

    name: Annotated[Text, RefersTo("HTTPProxy", is_dependency=False)]
    """Its name."""
    conditions: tuple[Condition, ...] = ()
    """Added to each of its routes."""

    read_despite_errors = frozenset({"conditions"})


class TCPProxy(Record, frozen=True, kw_only=True):
    """Forwards the host's TLS connections as TCP. Set either services or include."""

    services: tuple[Service, ...] = ()
    """Where connections go."""
    include: ProxyReference | None = None
    includes: ProxyReference | None = None
    """An old name for include."""
    load_balancer_policy: LoadBalancerPolicy | None = None
    health_check_policy: TCPHealthCheckPolicy | None = None


class CertificateDetails(Record, frozen=True, kw_only=True):
    """What backends learn of a client's certificate, in x-forwarded-client-cert."""

    subject: bool = False
    """Its subject."""
    cert: bool = False
    """The whole certificate."""
    chain: bool = False
    """The whole chain."""
    dns: bool = False
    """Its DNS names."""
    uri: bool = False
    """Its URI."""


class ClientValidation(Record, frozen=True, kw_only=True):
    """Asks clients for a certificate."""

    ca_secret: Annotated[Text, RefersTo("Secret")] = ""
    """The Secret whose ca.crt holds the authorities, as name or namespace/name."""
    skip_client_cert_validation: bool = False
    """Do not verify the certificate. One is then required only if caSecret is set."""
    optional_client_certificate: bool = False
    """Admit clients that present no certificate."""
    crl_secret: Annotated[Text, RefersTo("Secret")] = ""
    """The Secret whose crl.pem holds revocation lists, as name or namespace/name."""
    crl_only_verify_leaf_cert: bool = False
    """Check only the client's own certificate against the lists."""
    forward_client_certificate: CertificateDetails | None = None


class TLS(Record, frozen=True, kw_only=True):
    """Serves the host over TLS. Set either secretName or passthrough."""

    secret_name: Annotated[str, RefersTo("Secret")] = ""
    """The Secret with the certificate and key, as name or namespace/name."""
    passthrough: bool = False
    """Leave TLS to the backends of tcpproxy."""
    minimum_protocol_version: str = ""
    """1.2 (the default) or 1.3."""
    maximum_protocol_version: str = ""
    """1.2 or 1.3 (the default)."""
    enable_fallback_certificate: bool = False
    """Also serve clients that send no server name, with the configured fallback certificate."""
    client_validation: ClientValidation | None = None


class VirtualHost(Record, frozen=True, kw_only=True):
    """Makes this object the root for a hostname."""

    fqdn: Annotated[str, Length(1), WILDCARD_DNS_NAME]
    """The hostname. A leading *. stands for one label."""
    tls: TLS | None = None
    authorization: AuthorizationServer | None = None
    cors_policy: CORSPolicy | None = None
    rate_limit_policy: RateLimitPolicy | None = None
    jwt_providers: tuple[JWTProvider, ...] = ()
    """Issuers whose tokens routes can require."""
    ip_allow_policy: tuple[IPFilterPolicy, ...] | None = None
    """The only clients let in."""
    ip_deny_policy: tuple[IPFilterPolicy, ...] = ()
    """Clients to keep out."""


class HTTPProxySpec(Record, frozen=True, kw_only=True):
    """A host, or a part of one."""

    virtualhost: VirtualHost | None = None
    routes: tuple[Route, ...] = ()
    """The most specific one that matches a request takes it, whatever their order."""
    includes: tuple[Include, ...] = ()
    """Other HTTPProxies whose routes belong here."""
    tcpproxy: TCPProxy | None = None
    ingress_class_name: str = ""
    """The class of the controller that should serve it."""


class HTTPProxy(Resource, frozen=True, kw_only=True):
    """Routes for a hostname, which can be spread over objects in many namespaces."""

    group = GROUP
    versions = ("v1",)
    plural = "httpproxies"
    kept_annotations = ("projectcontour.io/ingress.class", "kubernetes.io/ingress.class")

    spec: HTTPProxySpec
