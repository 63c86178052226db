"""What a Gateway's objects say of its addresses, and of whether it is programmed."""

from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from typing import NamedTuple

from isoline.model.reports import Condition
from isoline.provision.metadata import Json

_FAILURES = (("ReplicaFailure", "True"), ("Progressing", "False"))


class WorkloadState(NamedTuple):
    addresses: tuple[str, ...]
    """IP addresses or host names."""
    programmed: bool
    reason: str
    """Of the Gateway's Programmed condition."""
    message: str
    routabilities: tuple[tuple[str, str], ...] = ()
    """Each address that has a routability, with that value."""
    assignment: Condition | None = None


class _Obstacle(NamedTuple):
    reason: str
    message: str


def workload_state(
    requested: Sequence[str], objects: Mapping[str, Json], failure: str = "", nodes: tuple[str, ...] = ()
) -> WorkloadState:
    """`objects` are the Gateway's own, by kind. `failure` says why they could not be written.

    `nodes` are the addresses at which its node ports answer.
    """
    service = objects.get("Service")
    addresses = _addresses(service, nodes) if service else ()
    pods = _pod_obstacle([objects[kind] for kind in ("Deployment", "DaemonSet") if kind in objects])
    obstacle = (
        (_Obstacle("NoResources", failure.removesuffix(".") + ".") if failure else None)
        or (pods if has_node_ports(service) else None)  # Its addresses come from its pods.
        or _address_obstacle(requested, addresses, service)
        or pods
    )
    if obstacle:
        return WorkloadState(addresses, False, *obstacle)
    return WorkloadState(addresses, True, "Programmed", "Envoy is ready and has an address.")


def has_node_ports(service: Json | None) -> bool:
    """Whether they are the way in. A load balancer's Service has some too."""
    return service is not None and service["spec"].get("type") == "NodePort"


def _has_ready_pod(workload: Json) -> bool:
    status = workload.get("status", {})
    return bool(status.get("readyReplicas") or status.get("numberReady"))


def _addresses(service: Json, nodes: tuple[str, ...]) -> tuple[str, ...]:
    if service["spec"]["type"] == "LoadBalancer":
        return load_balancer_addresses(service)
    return nodes if has_node_ports(service) else tuple(service["spec"].get("clusterIPs", ()))


def load_balancer_addresses(service: Json) -> tuple[str, ...]:
    ingress = service.get("status", {}).get("loadBalancer", {}).get("ingress", ())
    return tuple(
        dict.fromkeys(entry[key] for entry in ingress for key in ("ip", "hostname") if entry.get(key))
    )


def _address_obstacle(
    requested: Sequence[str], assigned: Sequence[str], service: Json | None
) -> _Obstacle | None:
    if service is None:
        return _Obstacle("AddressNotAssigned", "The Service does not exist yet.")
    name = f"Service {service['metadata']['name']}"
    missing = [address for address in requested if normal(address) not in map(normal, assigned)]
    if missing and assigned:
        message = f"{name} got {', '.join(assigned)} but not {', '.join(missing)}."
        return _Obstacle("AddressNotUsable", message)
    if len(missing) > 1:
        message = f"{name} has none of {', '.join(missing)}. A Service can ask for the first alone."
        return _Obstacle("AddressNotUsable", message)
    if not assigned and has_node_ports(service):
        return _Obstacle("AddressNotAssigned", f"No node has a ready pod of {name} yet.")
    if not assigned:
        wanted = missing[0] if missing else "an address"
        message = (
            f"No load balancer has given {name} {wanted} yet; its events may say why. "
            "If the cluster has none, set servicePolicy.type in GatewayParameters."
        )
        return _Obstacle("AddressNotAssigned", message)
    return None


def normal(address: str) -> str:
    try:
        return str(ip_address(address))
    except ValueError:
        return address


def _pod_obstacle(workloads: Sequence[Json]) -> _Obstacle | None:
    if any(map(_has_ready_pod, workloads)):
        return None
    for workload in workloads:
        name = f"{workload['kind']} {workload['metadata']['name']}"
        if workload["spec"].get("replicas") == 0:
            return _Obstacle("NoResources", f"{name} is scaled to zero.")
        for condition in workload.get("status", {}).get("conditions", ()):
            if (condition["type"], condition["status"]) in _FAILURES:
                return _Obstacle("NoResources", f"{name} has no ready pod: {condition.get('message', '')}")
    return _Obstacle("Pending", "No Envoy pod is ready yet.")
