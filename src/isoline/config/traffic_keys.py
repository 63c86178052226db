"""The keys that decide how traffic is served. Most are Contour's, so that its file can be used as it is."""

import re
import typing
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from isoline.api.contour.policies import HeadersPolicy, HeaderValue
from isoline.api.contour.security import (
    AuthorizationBody,
    AuthorizationPolicy,
    GlobalRateLimitPolicy,
    HTTPAuthorizationSettings,
)
from isoline.api.isoline.extension_policies import HeaderName, HeaderNames, Text
from isoline.api.isoline.log_format import check_field, check_format
from isoline.api.kubernetes.ingress import NGINX_CONTROLLER
from isoline.api.schema.declarations import (
    EMPTY,
    FrozenMap,
    OneOf,
    Pattern,
    Problem,
    Range,
    Record,
    Rule,
    Violation,
)
from isoline.api.schema.names import LABEL, SUBDOMAIN, DNSLabel, DNSName, ip_version
from isoline.api.schema.reading import fields_of, record_reader, unwrap
from isoline.compile.findings import PolicyError
from isoline.compile.policies.headers import global_changes
from isoline.config.edge_keys import (
    ClusterKeys,
    CompressionKeys,
    ListenerKeys,
    NetworkKeys,
    Timeout,
    TimeoutKeys,
    TlsKeys,
    UpgradeProtocol,
)
from isoline.identity import FieldPath

ALPN_NAMES = {"http/2": "h2", "http/1.1": "http/1.1"}

QualifiedName = Annotated[str, Pattern(f"{LABEL}/{SUBDOMAIN}", "NAMESPACE/NAME")]
Percentage = Annotated[str, Pattern(r"100(?:\.0*)?|[0-9]{1,2}(?:\.[0-9]*)?", "a number from 0 to 100")]


def _check_http_version(text: str) -> Iterator[Violation]:
    if text.lower() not in ALPN_NAMES:
        yield (), "must be HTTP/1.1 or HTTP/2"


def _check_addresses(text: str) -> Iterator[Violation]:
    if not all(ip_version(each) or re.fullmatch(SUBDOMAIN, each) for each in comma_list(text)):
        yield (), "must be IP addresses or host names, separated by commas"


def comma_list(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


class HeaderKeys(Record, frozen=True, kw_only=True):
    set: FrozenMap[str] = EMPTY
    remove: tuple[str, ...] = ()

    def as_policy(self) -> HeadersPolicy | None:
        headers = tuple(HeaderValue(name=name, value=value) for name, value in self.set.items())
        return HeadersPolicy(set=headers, remove=self.remove) if headers or self.remove else None

    def check(self) -> Iterator[Violation]:
        try:
            global_changes(self.as_policy(), {})
        except PolicyError as error:
            field = error.finding.origin.field
            is_of_entry = field[0] == "set" and len(field) > 1
            yield ("set", list(self.set)[int(field[1])]) if is_of_entry else field, error.finding.message


class PolicyKeys(Record, frozen=True, kw_only=True):
    request_headers: HeaderKeys = msgspec.field(default=HeaderKeys(), name="request-headers")
    response_headers: HeaderKeys = msgspec.field(default=HeaderKeys(), name="response-headers")
    apply_to_ingress: bool = False


class CustomTag(Record, frozen=True, kw_only=True):
    tag_name: Text
    literal: str = ""
    request_header_name: HeaderName = ""

    def check(self) -> Iterator[Violation]:
        if bool(self.literal) == bool(self.request_header_name):
            yield (), "must set either literal or requestHeaderName"


class TracingKeys(Record, frozen=True, kw_only=True):
    extension_service: QualifiedName
    service_name: Text = "contour"
    overall_sampling: Percentage = "100"
    client_sampling: Percentage = "100"
    random_sampling: Percentage = "100"
    max_path_tag_length: Annotated[int, Range(0)] = 256
    include_pod_detail: bool = True
    custom_tags: tuple[CustomTag, ...] = ()


class AccessLogServiceKeys(Record, frozen=True, kw_only=True):
    extension_service: QualifiedName
    log_name: Text = "isoline"
    request_headers: HeaderNames = ()
    response_headers: HeaderNames = ()


class RateLimitServiceKeys(Record, frozen=True, kw_only=True):
    extension_service: QualifiedName
    domain: str = "contour"
    fail_open: bool = False
    enable_x_rate_limit_headers: bool = False
    enable_resource_exhausted_code: bool = False
    default_global_rate_limit_policy: GlobalRateLimitPolicy | None = None


class GlobalAuthorizationKeys(Record, frozen=True, kw_only=True):
    extension_service: QualifiedName
    service_type: Annotated[str, OneOf("http", "grpc")] = "grpc"
    http_settings: HTTPAuthorizationSettings | None = None
    auth_policy: AuthorizationPolicy | None = None
    response_timeout: Timeout = ""
    fail_open: bool = False
    with_request_body: AuthorizationBody | None = None


class IngressNginxKeys(Record, frozen=True, kw_only=True):
    controller: str = NGINX_CONTROLLER
    config_map: QualifiedName = ""
    default_certificate: QualifiedName = ""
    default_backend: QualifiedName = ""
    tcp_services: QualifiedName = ""
    udp_services: QualifiedName = ""
    ssl_passthrough: bool = True


class TrafficKeys(Record, frozen=True, kw_only=True):
    default_gateway: QualifiedName = ""
    ingress_class_names: tuple[DNSName, ...] = ()
    ingress_nginx: IngressNginxKeys = IngressNginxKeys()
    root_namespaces: tuple[DNSLabel, ...] = ()
    ingress_status_address: Annotated[str, Rule(_check_addresses)] = msgspec.field(
        default="", name="ingress-status-address"
    )
    disable_permit_insecure: bool = False
    policy: PolicyKeys = PolicyKeys()

    timeouts: TimeoutKeys = TimeoutKeys()
    tls: TlsKeys = TlsKeys()
    network: NetworkKeys = NetworkKeys()
    listener: ListenerKeys = ListenerKeys()
    cluster: ClusterKeys = ClusterKeys()
    compression: CompressionKeys = CompressionKeys()
    default_http_versions: tuple[Annotated[str, Rule(_check_http_version)], ...] = msgspec.field(
        default=(), name="default-http-versions"
    )
    upgrade_protocols: tuple[UpgradeProtocol, ...] = ()
    disable_merge_slashes: bool = False
    disable_allow_chunked_length: bool = False
    escaped_slashes: Annotated[str, OneOf("keep", "reject", "redirect")] = "keep"
    headers_with_underscores: Annotated[str, OneOf("keep", "drop", "reject")] = "keep"
    server_header_transformation: Annotated[str, OneOf("overwrite", "append_if_absent", "pass_through")] = (
        "overwrite"
    )

    accesslog_format: Annotated[str, OneOf("envoy", "json")] = msgspec.field(
        default="envoy", name="accesslog-format"
    )
    accesslog_format_string: Annotated[str, Rule(check_format)] = msgspec.field(
        default="", name="accesslog-format-string"
    )
    accesslog_level: Annotated[str, OneOf("info", "error", "critical", "disabled")] = msgspec.field(
        default="info", name="accesslog-level"
    )
    json_fields: tuple[Annotated[str, Rule(check_field)], ...] = msgspec.field(default=(), name="json-fields")

    access_log_service: AccessLogServiceKeys | None = None
    tracing: TracingKeys | None = None
    rate_limit_service: RateLimitServiceKeys | None = None
    global_ext_auth: GlobalAuthorizationKeys | None = None

    ignored = frozenset(
        {"debug", "incluster", "kubeconfig", "kubernetesClientBurst", "kubernetesClientQPS", "leaderelection"}
        | {"envoy-service-name", "envoy-service-namespace", "featureFlags", "metrics", "server"}
        | {"omEnforcedHealthListener", "runtime-settings"}
    )


TOP_KEYS = frozenset(field.key for field in fields_of(TrafficKeys, "")) | TrafficKeys.ignored


def read_traffic_keys(content: dict[str, Any]) -> tuple[TrafficKeys, list[Problem], list[FieldPath]]:
    """The keys, read as leniently as Contour does, what is wrong with them, and which are ignored."""
    problems: list[Problem] = []
    ignored: list[FieldPath] = []
    keys = record_reader(TrafficKeys, "")(_adapted(content, TrafficKeys, (), ignored), (), problems)
    return keys, problems, ignored


def _adapted(value: Any, expected: Any, path: FieldPath, ignored: list[FieldPath]) -> Any:
    """Numbers become text where text is wanted, as in `minimum-protocol-version: 1.3`."""
    if expected is str and isinstance(value, int | float):
        return str(value).lower()
    if typing.get_origin(expected):
        member = unwrap(typing.get_args(expected)[0], "")[0]
        if isinstance(value, list):
            return [_adapted(item, member, (*path, at), ignored) for at, item in enumerate(value)]
        if isinstance(value, dict):
            return {key: _adapted(item, member, (*path, key), ignored) for key, item in value.items()}
    elif isinstance(value, dict) and issubclass(expected, Record):
        types = {field.key: field.type for field in fields_of(expected, "")}
        ignored += ((*path, key) for key in value if key in expected.ignored)
        return {
            key: _adapted(item, types.get(key, object), (*path, key), ignored) for key, item in value.items()
        }
    return value
