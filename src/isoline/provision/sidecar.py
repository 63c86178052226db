"""What a pod of the mesh gets: Envoy as a sidecar, and the redirection of its calls to Services."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network, IPv6Network

from isoline.provision.metadata import Json
from isoline.provision.pod import POD_ENV, Installation, credentials_volume, envoy_command, readiness_probe
from isoline.render.bootstrap import bootstrap
from isoline.render.bootstrap.sidecar import (
    METRICS_PORT,
    OUTBOUND_PORT,
    READINESS_PORT,
    USER,
    sidecar_bootstrap,
)
from isoline.trust.authority import SERVER_NAME
from isoline.trust.tokens import SIDECAR_AUDIENCE

Network = IPv4Network | IPv6Network

MESH_LABEL = "isoline.dev/mesh"
"""`enabled` on a namespace, and `disabled` on a pod that stays out."""
TRUST_CONFIG_MAP = "isoline.mesh"
"""No Gateway's objects have a dot in their name."""

_ENVOY = "isoline-envoy"
_ADMIN_VOLUME, _CREDENTIALS_VOLUME = "isoline-admin", "isoline-credentials"
_CONFINED = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def takes_sidecar(metadata: Json, spec: Json) -> bool:
    """On the node's network the rules would be the node's, and its DNS does not know the controller."""
    return not (
        spec.get("hostNetwork")
        or spec.get("dnsPolicy") == "Default"
        or spec.get("os", {}).get("name") == "windows"
        or "kubernetes.io/config.mirror" in metadata.get("annotations", ())
        or any(each["name"] == _ENVOY for each in spec.get("initContainers", ()))
    )


def clashes(spec: Json) -> Iterator[str]:
    """What the pod has taken that the sidecar needs."""
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        security = spec.get("securityContext", {}) | container.get("securityContext", {})
        if security.get("runAsUser") == USER:
            yield f"container {container['name']} runs as user {USER}"
        for port in container.get("ports", ()):
            number = port.get("containerPort")
            if number in (OUTBOUND_PORT, READINESS_PORT, METRICS_PORT) and port.get("protocol") == "TCP":
                yield f"container {container['name']} has port {number}"


def injection(
    spec: Json, namespace: str, services: Sequence[Network], installation: Installation, resources: Json
) -> list[Json]:
    """The JSON patch of a pod.

    Envoy goes after the init containers, which keep the network as it was, but before the pod's own
    sidecars. The kubelet stops sidecars last and in reverse order, so Envoy outlasts all that call it.
    """
    own = spec.get("initContainers", ())
    place = next((at for at, each in enumerate(own) if each.get("restartPolicy") == "Always"), len(own))
    containers = [_redirect(services, installation.drain_image), _envoy(namespace, installation)]
    held = spec.get("imagePullSecrets", ())
    secrets = [{"name": name} for name in installation.pull_secrets if {"name": name} not in held]
    return [
        *_insert(spec, "imagePullSecrets", len(held), secrets),
        *_insert(spec, "initContainers", place, [each | {"resources": resources} for each in containers]),
        *_insert(spec, "volumes", len(spec.get("volumes", ())), _volumes()),
    ]


def _insert(spec: Json, field: str, place: int, items: list[Json]) -> list[Json]:
    if items and field not in spec:
        return [{"op": "add", "path": f"/spec/{field}", "value": items}]
    return [
        {"op": "add", "path": f"/spec/{field}/{at}", "value": each} for at, each in enumerate(items, place)
    ]


def _redirect(services: Sequence[Network], image: str) -> Json:
    """A second run adds the rules again, which does no harm."""
    rules = [
        f"{'iptables' if network.version == 4 else 'ip6tables'} --table nat --append OUTPUT --protocol tcp"
        f" --destination {network} --match owner ! --uid-owner {USER}"
        f" --jump REDIRECT --to-ports {OUTBOUND_PORT}"
        for network in services
    ]
    root = {"runAsNonRoot": False, "runAsUser": 0, "capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]}}
    return {
        "name": "isoline-redirect",
        "image": image,
        "command": ["sh", "-ec", "\n".join(rules)],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": _CONFINED | root,
    }


def _envoy(namespace: str, installation: Installation) -> Json:
    server = bootstrap.RemoteServer(installation.xds_host, installation.xds_port, SERVER_NAME)
    config = sidecar_bootstrap(namespace, server, "$(POD_IP)")
    user = {"runAsNonRoot": True, "runAsUser": USER, "runAsGroup": USER, "capabilities": {"drop": ["ALL"]}}
    return {
        "name": _ENVOY,
        "image": installation.envoy_image,
        "restartPolicy": "Always",
        **envoy_command(config, workers=2),
        "env": [*POD_ENV],
        # The kubelet starts nothing after Envoy until this passes. A restart would gain nothing.
        "startupProbe": readiness_probe(READINESS_PORT, failures=86400),
        "securityContext": _CONFINED | user,
        "volumeMounts": [
            {"name": _ADMIN_VOLUME, "mountPath": bootstrap.ADMIN_SOCKET.rpartition("/")[0]},
            {"name": _CREDENTIALS_VOLUME, "mountPath": bootstrap.CREDENTIALS_FOLDER, "readOnly": True},
        ],
    }


def _volumes() -> list[Json]:
    return [
        {"name": _ADMIN_VOLUME, "emptyDir": {"medium": "Memory"}},
        credentials_volume(_CREDENTIALS_VOLUME, TRUST_CONFIG_MAP, SIDECAR_AUDIENCE),
    ]
