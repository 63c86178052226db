"""All that the compiler needs to know beside the objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from isoline.api.contour.policies import HeadersPolicy
from isoline.api.contour.security import AuthorizationServer, GlobalRateLimitPolicy
from isoline.api.kubernetes.ingress import NGINX_CONTROLLER
from isoline.identity import Ref
from isoline.model import upstreams
from isoline.model.gateways import METRICS_PORT, READINESS_PORT, ClientAddress, KeyPair
from isoline.model.telemetry import LogStream, Tracing

_LAST_PORT = 65535
_PRIVILEGED_PORTS = 1024


class StandIns(Protocol):
    """Supplies what manifests lack on a laptop. The same question must always get the same answer."""

    def endpoint(self, service: Ref, port: int, protocol: upstreams.Protocol) -> upstreams.Endpoint: ...

    def key_pair(self, secret: Ref) -> KeyPair: ...


@dataclass(frozen=True)
class PlainServer:
    """A port of a Service that takes gRPC, in place of an ExtensionService."""

    service: Ref
    port: int

    def __str__(self) -> str:
        return f"{self.service} port {self.port}"


@dataclass(frozen=True, kw_only=True)
class RateLimitService:
    extension: Ref | PlainServer
    domain: str = "contour"
    fail_open: bool = False
    limit_headers: bool = False
    resource_exhausted: bool = False
    default_policy: GlobalRateLimitPolicy | None = None
    """For the HTTPProxy hosts that have no descriptors of their own."""

    @property
    def ref(self) -> Ref:
        return self.extension.service if isinstance(self.extension, PlainServer) else self.extension


@dataclass(frozen=True, kw_only=True)
class ContourSettings:
    """What bears on HTTPProxy and Ingress alone."""

    default_gateway: Ref = Ref("Gateway", "default", "isoline")  # noqa: RUF009
    built_in_always: bool = False
    """Otherwise the built-in listeners exist only while some object needs them."""
    client_address: ClientAddress = field(default_factory=ClientAddress)
    """For the built-in listeners, and the Gateways whose parameters do not say."""
    ipv6: bool = False
    """For the built-in Envoys, and so for the default Gateway."""
    class_names: tuple[str, ...] = ()
    """Ours beside `isoline`."""
    root_namespaces: tuple[str, ...] = ()
    """Empty means all."""
    fallback_certificate: Ref | None = None
    client_certificate: Ref | None = None
    disable_permit_insecure: bool = False
    request_headers: HeadersPolicy | None = None
    response_headers: HeadersPolicy | None = None
    headers_apply_to_ingress: bool = False
    circuit_breakers: upstreams.Limits = field(default_factory=upstreams.Limits)
    global_authorization: AuthorizationServer | None = None
    rate_limit_service: RateLimitService | None = None


USUAL_CONFIG_MAP = Ref("ConfigMap", "ingress-nginx", "ingress-nginx-controller")
"""Where ingress-nginx's chart and manifests put the controller's ConfigMap."""


@dataclass(frozen=True, kw_only=True)
class IngressNginxSettings:
    """What ingress-nginx takes from its flags."""

    controller: str = NGINX_CONTROLLER
    config_map: Ref | None = None
    default_certificate: Ref | None = None
    default_backend: Ref | None = None
    tcp_services: Ref | None = None
    udp_services: Ref | None = None
    ssl_passthrough: bool = True


@dataclass(frozen=True, kw_only=True)
class CompileSettings:
    from_files: bool = False
    """A Gateway with no GatewayClass is then ours, backends may be local, and ports stay as declared."""
    all_classes: bool = False
    only_gateway: Ref | None = None
    external_names: bool = False
    proxyless: bool = False
    mesh: bool = False
    """With neither, a Service parent is another controller's."""
    mesh_ipv6: bool = False
    port_offset: int = 0
    port_map: Mapping[int, int] = field(default_factory=dict)
    stand_ins: StandIns | None = None
    contour: ContourSettings = field(default_factory=ContourSettings)
    ingress_nginx: IngressNginxSettings = field(default_factory=IngressNginxSettings)
    tracing: tuple[Ref, Tracing] | None = None
    access_log_service: tuple[Ref, LogStream] | None = None
    """Each with its ExtensionService, for the Gateways whose parameters name none."""

    def bound_port(self, declared: int) -> int | None:
        """The port that Envoy opens for a listener, if there can be one. It depends on no other listener."""
        if self.from_files:
            bound = declared + self.port_offset
            return bound if 0 < bound <= _LAST_PORT else None
        # Envoy runs without root, so low ports move to the top, above the range for outgoing connections.
        shift = _LAST_PORT + 1 - _PRIVILEGED_PORTS if declared < _PRIVILEGED_PORTS else 0
        bound = self.port_map.get(declared, declared + shift)
        return None if bound in (READINESS_PORT, METRICS_PORT) else bound
