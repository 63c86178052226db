"""The Service behind a path, and the protocol that it speaks."""

from isoline.api.kubernetes.core import Service
from isoline.compile.findings import PolicyError
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress_nginx.annotations import UNSUPPORTED, Annotations
from isoline.compile.frontends.ingress_nginx.paths import Path
from isoline.identity import Ref
from isoline.model.reports import Finding
from isoline.model.upstreams import Upstream

_PLAIN = "http/1.1"
_PROTOCOLS = {
    "HTTP": (_PLAIN, _PLAIN),
    "HTTPS": ("tls", "tls"),
    "GRPC": ("h2c", "h2c"),
    "GRPCS": ("h2", "h2"),
    "AUTO_HTTP": (_PLAIN, "tls"),
}


def protocols(annotations: Annotations) -> tuple[str, str]:
    """For requests over HTTP, and over HTTPS. A Service's own appProtocol does not count."""
    name = "backend-protocol"
    if (value := annotations.text(name, "HTTP").upper()) == "FCGI":
        raise PolicyError(annotations.origin(name), UNSUPPORTED, "FastCGI is not supported")
    if value not in _PROTOCOLS:
        annotations.ignore(name, f"it must be one of {', '.join(_PROTOCOLS)}")
    return _PROTOCOLS.get(value, _PROTOCOLS["HTTP"])


def upstream_of(inputs: Inputs, path: Path, protocol: str) -> Upstream | Finding:
    """As in ingress-nginx, the port may also be a Service port's targetPort."""
    origin = path.origin.at("backend") if "paths" in path.origin.field else path.origin
    if not (path.backend and (backend := path.backend.service)):
        return Finding(origin.at("resource"), "UnsupportedBackend", "only a Service can be a backend")
    ref, port = (
        Ref(Service.kind, origin.ref.namespace, backend.name),
        backend.port.name or backend.port.number,
    )
    service = inputs.objects.of(Service).get(ref)
    ports = [each for each in service.spec.ports if each.protocol == "TCP"] if service else []
    if not any(port in (each.port, each.name) for each in ports):
        port = next((each.port for each in ports if each.target_port == str(port)), port)
    return inputs.backends.resolve(origin.at("service"), ref, port, protocol)
