"""The bootstrap of a sidecar, and the ports that its pod must leave to it."""

from isoline.identity import Ref
from isoline.model.sidecars import MESH
from isoline.render.bootstrap.bootstrap import ADMIN_SOCKET, Json, RemoteServer, bootstrap
from isoline.render.bootstrap.monitoring import with_monitoring

OUTBOUND_PORT = 15001
"""On loopback. The pod's connections are redirected here."""
READINESS_PORT = 15021
METRICS_PORT = 15090
USER = 15001
"""Envoy's user ID. Its own connections must not be redirected."""


def sidecar_bootstrap(
    namespace: str, server: str | RemoteServer, pod_address: str, admin_socket: str = ADMIN_SOCKET
) -> Json:
    """It claims the Gateway `NAMESPACE/*`, a name that no Gateway can have."""
    config = bootstrap(Ref(MESH, namespace, "*"), server, admin_socket)
    return with_monitoring(config, pod_address, READINESS_PORT, METRICS_PORT)
