"""How the built-in Envoys' objects differ from a Gateway's."""

import itertools
from ipaddress import ip_address, ip_network

from isoline.api.isoline.parameters import ParametersSpec, ServicePolicy
from isoline.api.isoline.service_keys import is_acted_on
from isoline.model.gateways import Proxy
from isoline.provision.manifests import service_policy
from isoline.provision.metadata import Json

CLOSED = {"isoline.dev/closed": "default-gateway-is-private"}
"""A label that no pod has. With it in its selector, a Service keeps its address but serves nobody."""

_KEEP = {"helm.sh/resource-policy": "keep"}
_PORT_NAMES = {"tcp-80": "http", "tcp-443": "https"}


def as_built_in(objects: dict[str, Json], is_closed: bool) -> dict[str, Json]:
    """The ServiceAccount is the chart's."""
    objects = {kind: each for kind, each in objects.items() if kind != "ServiceAccount"}
    for each in objects.values():
        each["metadata"] = each["metadata"] | {"annotations": each["metadata"]["annotations"] | _KEEP}
    if service := objects.get("Service"):
        service["spec"]["selector"] |= CLOSED if is_closed else {}
        for port in service["spec"]["ports"]:  # A port that is renamed loses its node port.
            port["name"] = _PORT_NAMES.get(port["name"], port["name"])
    return objects


def source_ranges(gateway: Proxy, parameters: ParametersSpec, built_in: ServicePolicy) -> tuple[str, ...]:
    """The clients that both Services admit. Empty if neither names any, or if they have none in common."""
    own, theirs = built_in.source_ranges or (), service_policy(gateway, parameters).source_ranges or ()
    if not (own and theirs):
        return own or theirs
    pairs = itertools.product(*([ip_network(one, strict=False) for one in each] for each in (own, theirs)))
    common = (max(pair, key=lambda each: each.prefixlen) for pair in pairs if pair[0].overlaps(pair[1]))
    return tuple(dict.fromkeys(map(str, common)))


def what_makes_private(gateway: Proxy, parameters: ParametersSpec, built_in: ServicePolicy) -> list[str]:
    """The settings of the default Gateway that may keep out clients whom the built-in Service would admit."""
    if gateway.built_in or built_in.type == "ClusterIP":
        return []
    policy, has_ranges = service_policy(gateway, parameters), built_in.type != "NodePort"
    if has_ranges and policy.source_ranges and {*policy.source_ranges} == {*(built_in.source_ranges or ())}:
        return []  # The built-in Service's ranges alone may predate the Gateway.
    if policy.type not in (None, "LoadBalancer"):
        return [] if policy.type == built_in.type else [f"type {policy.type}"]
    # Providers' keys are too many to tell which of them make a load balancer internal.
    keys = dict(gateway.labels) | dict(gateway.annotations) | (policy.annotations or {})
    shared = dict(built_in.annotations or {})
    found = [key for key in keys if is_acted_on(key) and "dns" not in key and shared.get(key) != keys[key]]
    found += [f"address {each}" for each in gateway.addresses if not ip_address(each).is_global]
    if policy.load_balancer_class not in (None, built_in.load_balancer_class):
        found.append("loadBalancerClass")
    if policy.source_ranges and not (has_ranges and source_ranges(gateway, parameters, built_in)):
        found.append("sourceRanges")
    return found
