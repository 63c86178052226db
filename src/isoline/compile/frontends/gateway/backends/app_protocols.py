"""Whether a route can speak the `appProtocol` of a Service's port."""

from isoline.compile.resolve.services import Target
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.upstreams import Protocol

_OVER_TLS = ("kubernetes.io/wss", "wss", "https", "grpcs", "tls")
_WEBSOCKET = ("kubernetes.io/ws", "kubernetes.io/wss")
_STANDARD = ("kubernetes.io/h2c", *_WEBSOCKET)


def mismatch(origin: Origin, target: Target, protocol: Protocol, has_tls: bool) -> Finding | None:
    """`protocol` is what the route implies. An unknown name outside `kubernetes.io/` is allowed."""
    name = target.app_protocol.lower()
    if not name or origin.ref.kind == "TCPRoute":  # Its clients speak the protocol themselves.
        return None
    if protocol is not Protocol.TCP and name.startswith("kubernetes.io/") and name not in _STANDARD:
        why = "which isoline does not speak"
    elif protocol is Protocol.HTTP2 and name in _WEBSOCKET:
        why = "which cannot carry gRPC"
    elif name in _OVER_TLS and not has_tls:
        why = "which needs a BackendTLSPolicy"
    else:
        return None
    port = f"port {target.upstream.port} of {target.upstream.service}"
    return Finding(origin, "UnsupportedProtocol", f"{port} has the appProtocol {target.app_protocol}, {why}")
