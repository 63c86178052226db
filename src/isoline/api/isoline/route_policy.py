"""RoutePolicy. The docstrings are the CRD's descriptions; HTTPProxy's fields keep their shapes."""

from collections.abc import Iterator
from typing import Annotated

from isoline.api.contour.policies import (
    CircuitBreakerPolicy,
    CookieRewritePolicy,
    DirectResponsePolicy,
    HeadersPolicy,
    HTTPHealthCheckPolicy,
    RetryPolicy,
    SlowStartPolicy,
    TimeoutPolicy,
)
from isoline.api.contour.security import (
    AuthorizationServer,
    IPFilterPolicy,
    JWTVerificationPolicy,
)
from isoline.api.contour.shared import Text, Timeout
from isoline.api.contour.status import Condition
from isoline.api.gateway.gateway import RouteNamespaces
from isoline.api.gateway.shared import Duration
from isoline.api.isoline.access import AccessPolicy, CSRFPolicy, JWTProvider
from isoline.api.isoline.balancing import LoadBalancerPolicy
from isoline.api.isoline.client_certificate import ClientCertificatePolicy
from isoline.api.isoline.compression import CompressionPolicy
from isoline.api.isoline.cors import CORSPolicy
from isoline.api.isoline.credentials import APIKeyPolicy, BasicAuthPolicy
from isoline.api.isoline.error_pages import ErrorPagePolicy
from isoline.api.isoline.external_processing import ExternalProcessingPolicy
from isoline.api.isoline.forward_auth import ForwardAuthPolicy
from isoline.api.isoline.headers import ResponseHeadersPolicy, ResponseRewritePolicy
from isoline.api.isoline.login import OIDCPolicy
from isoline.api.isoline.policy_attachment import (
    LISTENER_OWNERS,
    AncestorStatus,
    PolicyException,
    TargetReference,
)
from isoline.api.isoline.rate_limits import RateLimitPolicy
from isoline.api.isoline.redirects import PathRewritePolicy, RedirectPolicy
from isoline.api.isoline.request_body import RequestBodyPolicy
from isoline.api.isoline.telemetry import TelemetryPolicy
from isoline.api.schema.declarations import (
    NOT_LEFT_EMPTY,
    AttachesTo,
    Length,
    OneOf,
    Pattern,
    Range,
    Record,
    RefersTo,
    Unique,
    Violation,
)
from isoline.api.schema.names import DNSName, PortNumber
from isoline.api.schema.resource import Resource


class GRPCHealthCheck(Record, frozen=True, kw_only=True):
    """Calls grpc.health.v1.Health/Check. The backends then get all requests over HTTP/2."""

    service: Annotated[str, Length(0, 1024), Pattern("[ -~]*", "printable ASCII")] = ""
    """The service to ask about. The default is the whole server."""


class HealthCheckPolicy(HTTPHealthCheckPolicy, frozen=True, kw_only=True):
    """Checks each endpoint with a request. Set either path or grpc."""

    path: str = ""
    """The path to GET."""
    grpc: GRPCHealthCheck | None = None
    port: PortNumber | None = None
    """The Service port to check. The default is the backend's port."""

    def check(self) -> Iterator[Violation]:
        if bool(self.path) == (self.grpc is not None):
            yield (), "must have exactly one of path and grpc"
        elif self.grpc and self.expected_statuses:
            yield ("expectedStatuses",), "cannot be combined with grpc"


class OutlierDetectionPolicy(Record, frozen=True, kw_only=True):
    """Ejects an endpoint for a while when its requests keep failing."""

    consecutive_server_errors: Annotated[int, Range(1)] = 5
    """How many 5xx answers, time-outs and connection failures in a row eject an endpoint."""
    interval: Duration = "10s"
    """How often ejected endpoints are checked for return."""
    base_ejection_time: Duration = "30s"
    """How long an ejection lasts. It is multiplied by the number of ejections in a row."""
    max_ejection_time: Duration = "5m"
    """The longest that an ejection lasts."""
    max_ejection_percent: Annotated[int, Range(1, 100)] = 50
    """The largest share of a backend's endpoints to eject. At 50, a lone endpoint is never ejected."""


class AllowedChildren(Record, frozen=True, kw_only=True):
    """Which routes may attach."""

    namespaces: RouteNamespaces = RouteNamespaces()
    """The namespaces whose routes may attach."""

    def check(self) -> Iterator[Violation]:
        if self.namespaces.from_ == "Selector" and self.namespaces.selector is None:
            yield ("namespaces", "selector"), "is required when from is Selector"


class DelegationPolicy(Record, frozen=True, kw_only=True):
    """Lets other routes of the same kind name the rule as their parent, and divide its requests."""

    allowed_routes: AllowedChildren = AllowedChildren()


class DescriptorSetReference(Record, frozen=True, kw_only=True):
    """A FileDescriptorSet with its imports, in a ConfigMap of the same namespace."""

    config_map_name: Annotated[DNSName, RefersTo("ConfigMap", whole_record=True)]
    """The ConfigMap's name."""
    key: Text
    """The entry that holds it."""


class TranscodingPolicy(Record, frozen=True, kw_only=True):
    """Turns REST requests with JSON into gRPC calls, as the methods' google.api.http options say."""

    descriptor_set: DescriptorSetReference
    services: Annotated[tuple[Text, ...], Length(0, 64), Unique()] = ()
    """Full names of the services to offer. The default is all in the set."""
    preserve_field_names: bool = False
    """Answer with the names in the .proto file, rather than in camel case."""
    print_defaults: bool = False
    """Answer with the fields that hold zero or are empty, too."""


class GRPCPolicy(Record, frozen=True, kw_only=True):
    """Enables reflection, gRPC-Web or REST for a gRPC backend."""

    reflection: bool = False
    """Send the host's reflection calls to this rule's backends, which list all their services."""
    web: bool = False
    """Accept gRPC-Web."""
    transcoding: TranscodingPolicy | None = None


class CompatibilityPolicy(Record, frozen=True, kw_only=True):
    """Gives a rule the behaviour of the HTTPProxy or Ingress route that it replaces."""

    edge_features: bool = False
    """Compress responses, translate gRPC-Web, and send backends x-request-start."""
    refuse_websockets: bool = False
    """Answer 403 to WebSocket upgrades."""
    drop_invalid_headers: bool = False
    """Drop request headers whose names have anything but letters, digits and hyphens, before any check."""
    backend_protocol: Annotated[str, OneOf("http/1.1", "h2c", "tls", "h2")] | None = None
    """The protocol to the backends, whatever their appProtocol. With tls or h2, Envoy accepts any
    certificate unless the Service has a BackendTLSPolicy."""


class FaultDelay(Record, frozen=True, kw_only=True):
    """Holds a share of the requests before they go on."""

    duration: Duration
    """How long to hold a request. A delay beyond the stream idle timeout ends in 504."""
    percentage: Annotated[int, Range(0, 100)]
    """The percentage of requests to hold."""


class FaultAbort(Record, frozen=True, kw_only=True):
    """Answers a share of the requests with an error, after any delay."""

    status: Annotated[int, Range(400, 599)]
    """The HTTP status. A gRPC client gets the code that gRPC maps it to."""
    percentage: Annotated[int, Range(0, 100)]
    """The percentage of requests to answer."""


class FaultInjectionPolicy(Record, frozen=True, kw_only=True):
    """Slows or fails requests on purpose, to test their clients. Set delay, abort or both."""

    delay: FaultDelay | None = None
    abort: FaultAbort | None = None

    def check(self) -> Iterator[Violation]:
        if self.delay is None and self.abort is None:
            yield (), "must have delay or abort"


class LayeredRetryPolicy(RetryPolicy, frozen=True, kw_only=True):
    """Retries failed requests. A field that is not set comes from an outer layer."""

    count: Annotated[int, Range(-1, 2**32 - 1)] | None = None  # type: ignore[assignment]
    """The most retries. The default is 1, 0 also means 1, and -1 turns retries off."""
    idempotent_only: bool | None = None
    """Repeats a POST or a PATCH only if no backend can have acted on it. The default is true. With false,
    retryOn holds for every method, as gRPC calls need."""


class LayeredTimeoutPolicy(TimeoutPolicy, frozen=True, kw_only=True):
    """Sets timeouts. A timeout that is zero or unset comes from an outer layer, and infinity means no
    limit."""

    connect: Timeout = ""
    """How long connecting to an endpoint may take. The default is timeouts.connect-timeout, 2s."""


class RoutePolicySpec(Record, frozen=True, kw_only=True):
    """What happens to the requests of the policy's targets, and of each rule that names it."""

    read_despite_errors = frozenset({"targetRefs"})

    target_refs: Annotated[tuple[TargetReference, ...], Length(0, 16), AttachesTo()] = ()
    """The Gateways, ListenerSets, listeners, routes and rules that the policy covers."""
    exceptions: Annotated[tuple[PolicyException, ...], Length(0, 1024)] = ()
    """The parts of the targets that the policy does not cover."""
    ip_allow_policy: Annotated[tuple[IPFilterPolicy, ...], NOT_LEFT_EMPTY] = ()
    """Only these clients get in. Others get 403."""
    ip_deny_policy: tuple[IPFilterPolicy, ...] = ()
    """These clients get 403."""
    client_certificate_policy: ClientCertificatePolicy | None = None
    api_key_policy: APIKeyPolicy | None = None
    basic_auth_policy: BasicAuthPolicy | None = None
    oidc_policy: OIDCPolicy | None = None
    jwt_providers: Annotated[tuple[JWTProvider, ...], NOT_LEFT_EMPTY] = ()
    """The issuers of JSON Web Tokens. If there is only one, every request needs its token."""
    jwt_verification_policy: JWTVerificationPolicy | None = None
    authorization: AuthorizationServer | None = None
    forward_auth_policy: ForwardAuthPolicy | None = None
    access_policy: AccessPolicy | None = None
    csrf_policy: CSRFPolicy | None = None
    rate_limit_policy: RateLimitPolicy | None = None
    request_body_policy: RequestBodyPolicy | None = None
    external_processing_policy: ExternalProcessingPolicy | None = None
    cors_policy: CORSPolicy | None = None
    cookie_rewrite_policies: tuple[CookieRewritePolicy, ...] = ()
    """Changes the attributes of cookies that the backend sets."""
    direct_response_policy: DirectResponsePolicy | None = None
    redirect_policy: RedirectPolicy | None = None
    path_rewrite_policy: PathRewritePolicy | None = None
    compression_policy: CompressionPolicy | None = None
    error_page_policy: ErrorPagePolicy | None = None
    fault_injection_policy: FaultInjectionPolicy | None = None
    load_balancer_policy: LoadBalancerPolicy | None = None
    slow_start_policy: SlowStartPolicy | None = None
    health_check_policy: HealthCheckPolicy | None = None
    outlier_detection_policy: OutlierDetectionPolicy | None = None
    circuit_breaker_policy: CircuitBreakerPolicy | None = None
    """Limits each Envoy's concurrent work for a backend. Requests over a request limit get 503. The defaults
    are 1,000,000 connections and requests, 1024 retries, and no limit for one endpoint. If connections
    are limited, 1024 requests may wait."""
    delegation_policy: DelegationPolicy | None = None
    grpc_policy: GRPCPolicy | None = None
    compatibility_policy: CompatibilityPolicy | None = None
    request_headers_policy: HeadersPolicy | None = None
    """Changes the headers that the backend gets. Setting Host rewrites it."""
    response_headers_policy: ResponseHeadersPolicy | None = None
    response_rewrite_policy: ResponseRewritePolicy | None = None
    timeout_policy: LayeredTimeoutPolicy | None = None
    telemetry_policy: TelemetryPolicy | None = None
    retry_policy: LayeredRetryPolicy | None = None

    def check(self) -> Iterator[Violation]:
        if self.exceptions and not self.target_refs:
            yield ("exceptions",), "needs targetRefs"
        for_routes = {
            "loadBalancerPolicy": self.load_balancer_policy,
            "slowStartPolicy": self.slow_start_policy,
            "healthCheckPolicy": self.health_check_policy,
            "delegationPolicy": self.delegation_policy,
            "redirectPolicy": self.redirect_policy,
            "pathRewritePolicy": self.path_rewrite_policy,
            "grpcPolicy": self.grpc_policy,
            "compatibilityPolicy": self.compatibility_policy,
        }
        if any(each.kind in LISTENER_OWNERS for each in self.target_refs):
            for key in filter(for_routes.get, for_routes):
                yield (key,), "is only for routes, and the policy targets a Gateway or a ListenerSet"


class RoutePolicyStatus(Record, frozen=True, kw_only=True):
    """Whether the policy can be used. A rule that names an unusable policy answers 500."""

    conditions: Annotated[tuple[Condition, ...], Unique("type")] = ()
    """Accepted, ResolvedRefs and isoline.dev/Ready, for the policy as a whole."""
    ancestors: Annotated[tuple[AncestorStatus, ...], Length(0, 16)] = ()
    """Its state on each Gateway where it has an effect."""


class RoutePolicy(Resource, frozen=True, kw_only=True):
    """A RoutePolicy protects and tunes its targets, and the rules that name it in an ExtensionRef filter."""

    group = "isoline.dev"
    versions = ("v1alpha1",)
    plural = "routepolicies"

    spec: RoutePolicySpec = RoutePolicySpec()
