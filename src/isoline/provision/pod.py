"""The pod of a managed Envoy. Nothing in it depends on the listeners, so a new one restarts nothing."""

import json
import math
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import msgspec

from isoline.api.isoline.parameters import (
    DrainPolicy,
    ImagePolicy,
    OverloadPolicy,
    ParametersSpec,
    PlacementPolicy,
    Resources,
    count_of_cores,
    size_in_bytes,
)
from isoline.identity import Ref
from isoline.model.gateways import METRICS_PORT, READINESS_PORT, Proxy
from isoline.provision.metadata import Json, guarded_metadata, selector, workload_name
from isoline.render.bootstrap import bootstrap, monitoring
from isoline.trust.authority import SERVER_NAME
from isoline.trust.tokens import AUDIENCE

IMAGE_USER = 65532
"""Of isoline's image, and of Envoy's distroless one."""
POD_ENV = (
    {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
)
_ZONE_LABEL = "topology.kubernetes.io/zone"
_DEFAULT_REQUESTS = {"cpu": "50m", "memory": "64Mi"}
_DEFAULT_DRAIN_DELAY = 65
"""The slowest default health check, of AWS's Classic Load Balancer, must fail 6 times, 10 s apart."""
_DEFAULT_DRAIN_TIMEOUT = 60
_HEAP_SHARE_OF_MEMORY_LIMIT = 0.8
_ADMIN_MOUNT = {"name": "admin", "mountPath": str(PurePosixPath(bootstrap.ADMIN_SOCKET).parent)}
_RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}


class BuiltInPods(NamedTuple):
    gateway: Ref
    """The default Gateway, whose configuration they get."""
    workers: int = 0
    resources: Json | None = None
    """As in a container. Like `workers`, it yields to the parameters' resources."""


class Installation(NamedTuple):
    """What the pods of all Gateways have in common."""

    xds_host: str
    xds_port: int
    envoy_image: str
    drain_image: str
    pull_secrets: tuple[str, ...] = ()
    assigns_users: bool = False
    """Whether the cluster chooses each pod's user ID, as OpenShift does."""
    built_in: BuiltInPods | None = None


def drain_delay(parameters: ParametersSpec) -> int:
    delay = (parameters.drain_policy or DrainPolicy()).delay_seconds
    return _DEFAULT_DRAIN_DELAY if delay is None else delay


def pod_template(proxy: Proxy, parameters: ParametersSpec, installation: Installation) -> Json:
    name = workload_name(proxy.gateway)
    drain = parameters.drain_policy or DrainPolicy()
    delay = drain_delay(parameters)
    timeout = _DEFAULT_DRAIN_TIMEOUT if drain.timeout_seconds is None else drain.timeout_seconds
    own_secrets = (parameters.image_policy or ImagePolicy()).pull_secrets or ()
    pull_secrets = dict.fromkeys((*own_secrets, *installation.pull_secrets))
    envoy = _envoy(proxy.gateway, parameters, installation)
    metadata = guarded_metadata(proxy, parameters)
    metadata["annotations"] = {
        "kubectl.kubernetes.io/default-container": "envoy",
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(METRICS_PORT),
        "prometheus.io/path": monitoring.METRICS_PATH,
    } | metadata["annotations"]
    spec = {
        "serviceAccountName": name,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": _security_context(envoy["image"], installation),
        # The kubelet stops a sidecar only when the other containers have ended: see `drain`.
        "initContainers": [envoy | {"restartPolicy": "Always"}],
        "containers": [_drain(installation.drain_image, delay, timeout, parameters.resources or Resources())],
        "terminationGracePeriodSeconds": delay + timeout + 10,
        "imagePullSecrets": [{"name": secret} for secret in pull_secrets] or None,
        "volumes": [
            {"name": "admin", "emptyDir": {"medium": "Memory"}},
            credentials_volume("credentials", name, AUDIENCE),
        ],
    }
    placement = _placement(proxy.gateway, parameters.placement_policy or PlacementPolicy())
    return {"metadata": metadata, "spec": without_unset(spec | placement)}


def without_unset(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _security_context(envoy_image: str, installation: Installation) -> Json:
    context = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    if installation.assigns_users or "distroless" in envoy_image:
        return context
    # Envoy's other images start as root, and both containers need one user to share their sockets.
    return context | {"runAsUser": IMAGE_USER, "runAsGroup": IMAGE_USER}


def _envoy(gateway: Ref, parameters: ParametersSpec, installation: Installation) -> Json:
    image = parameters.image_policy or ImagePolicy()
    server = bootstrap.RemoteServer(installation.xds_host, installation.xds_port, SERVER_NAME)
    workers = _workers(parameters.resources or Resources())
    resources = msgspec.to_builtins(parameters.resources or {"requests": _DEFAULT_REQUESTS})
    if built_in := installation.built_in:
        gateway = built_in.gateway
        if not parameters.resources:
            workers, resources = built_in.workers or workers, built_in.resources or resources
    config = bootstrap.bootstrap(gateway, server, bootstrap.ADMIN_SOCKET, _limits(parameters))
    config = monitoring.with_monitoring(config, "$(POD_IP)")
    config["node"]["locality"] = {"zone": "$(ZONE)"}
    listener_drain = (parameters.drain_policy or DrainPolicy()).listener_seconds
    container = {
        "name": "envoy",
        "image": image.image or installation.envoy_image,
        "imagePullPolicy": image.pull_policy,
        **envoy_command(config, workers, ["--drain-time-s", str(listener_drain)] if listener_drain else []),
        "env": [
            *POD_ENV,
            # Since 1.35, Kubernetes copies this label from the node.
            {"name": "ZONE", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{_ZONE_LABEL}']"}}},
            # With no limit, this is the node's allocatable memory.
            {"name": "MEMORY_LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}},
        ],
        "ports": [
            {"name": "readiness", "containerPort": READINESS_PORT, "protocol": "TCP"},
            {"name": "metrics", "containerPort": METRICS_PORT, "protocol": "TCP"},
        ],
        # No liveness probe: an Envoy that waits for its configuration gains nothing by a restart.
        "readinessProbe": readiness_probe(READINESS_PORT, failures=5),
        "resources": resources,
        "securityContext": _RESTRICTED,
        "volumeMounts": [
            _ADMIN_MOUNT,
            {"name": "credentials", "mountPath": bootstrap.CREDENTIALS_FOLDER, "readOnly": True},
        ],
    }
    return without_unset(container)


def envoy_command(config: Json, workers: int, options: Sequence[str] = ()) -> Json:
    """The container needs `POD_ENV`."""
    return {
        "command": ["/usr/local/bin/envoy"],
        "args": [
            *("--service-node", "$(POD_NAME)"),
            *("--concurrency", str(workers)),
            "--disable-hot-restart",
            *("--log-level", "warn"),
            *("--file-flush-interval-msec", "1000"),
            *options,
            *("--config-yaml", json.dumps(config, separators=(",", ":"))),
        ],
    }


def readiness_probe(port: int, failures: int) -> Json:
    request = {"path": monitoring.READINESS_PATH, "port": port}
    return {"httpGet": request, "periodSeconds": 1, "timeoutSeconds": 2, "failureThreshold": failures}


def _workers(resources: Resources) -> int:
    """Left to itself, Envoy would spend memory on a worker for every core of a large node."""
    if resources.limits and resources.limits.cpu:
        return max(1, math.ceil(count_of_cores(resources.limits.cpu)))
    requested = resources.requests and resources.requests.cpu
    return max(2, math.ceil(count_of_cores(requested or "0")))


def _limits(parameters: ParametersSpec) -> bootstrap.Limits:
    overload = parameters.overload_policy or OverloadPolicy()
    limits = (parameters.resources or Resources()).limits
    connections = overload.max_connections or bootstrap.Limits().max_connections
    if overload.max_heap:
        return bootstrap.Limits(connections, size_in_bytes(overload.max_heap))
    if limits and limits.memory:
        return bootstrap.Limits(connections, int(size_in_bytes(limits.memory) * _HEAP_SHARE_OF_MEMORY_LIMIT))
    return bootstrap.Limits(connections, "$(MEMORY_LIMIT)", _HEAP_SHARE_OF_MEMORY_LIMIT)


def _drain(image: str, delay: int, timeout: int, envoy_resources: Resources) -> Json:
    limits = {"memory": "64Mi"}
    if envoy_resources.limits and envoy_resources.limits.cpu:
        limits["cpu"] = "250m"  # A quota on CPU limits wants one from every container.
    return {
        "name": "drain",
        "image": image,
        "command": ["python", "-m", "isoline.provision.drain"],
        "args": [bootstrap.ADMIN_SOCKET, str(delay), str(timeout)],
        "resources": {"requests": {"cpu": "5m", "memory": "16Mi"}, "limits": limits},
        "securityContext": _RESTRICTED,
        "volumeMounts": [_ADMIN_MOUNT],
    }


def credentials_volume(name: str, config_map: str, audience: str) -> Json:
    token = {"path": bootstrap.TOKEN_FILE, "audience": audience, "expirationSeconds": 3600}
    sources = [{"configMap": {"name": config_map}}, {"serviceAccountToken": token}]
    return {"name": name, "projected": {"sources": sources}}


def _placement(gateway: Ref, placement: PlacementPolicy) -> Json:
    topologies = ("kubernetes.io/hostname",) if placement.spread_across is None else placement.spread_across
    pods = {"matchLabels": selector(gateway)}
    spread = [
        {
            "topologyKey": topology,
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": pods,
            "matchLabelKeys": ["pod-template-hash"],  # Or a rollout could leave the new pods together.
        }
        for topology in dict.fromkeys(topologies)
    ]
    # Not a second constraint: on nodes with no zone, the scheduler would then ignore the first too.
    zones = {"topologyKey": _ZONE_LABEL, "labelSelector": pods}
    apart = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": zones}]}
    return {
        "affinity": {"podAntiAffinity": apart} if placement.spread_across is None else None,
        "nodeSelector": placement.node_selector,
        "tolerations": msgspec.to_builtins(placement.tolerations),
        "priorityClassName": placement.priority_class_name,
        "topologySpreadConstraints": spread or None,
    }
