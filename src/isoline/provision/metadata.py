"""The names, labels, annotations and owner of a Gateway's objects."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from isoline.api.isoline.parameters import ParametersSpec
from isoline.api.schema.names import QUALIFIED_PART
from isoline.identity import Ref
from isoline.model.gateways import Proxy

Json = dict[str, Any]

WORKLOAD_LABEL = "isoline.dev/workload"
"""On every object that we make. Its value is the objects' name."""

BUILT_IN = "built-in"
"""In place of a Gateway's name, for the Envoys that serve HTTPProxy and Ingress without one."""

_PLAIN_NAME = re.compile(r"[a-z0-9-]{1,55}(?<!-[0-9a-f]{10})")
_MAX_LABEL_VALUE = 63
_LABEL_VALUE = re.compile(QUALIFIED_PART)
_HARMLESS_DOMAIN = "app.kubernetes.io"


def workload_name(gateway: Ref) -> str:
    """A Service's name is stricter than a Gateway's. Those that do not fit are cut and get a hash."""
    if _PLAIN_NAME.fullmatch(gateway.name):
        return f"isoline-{gateway.name}"
    digest = hashlib.sha256(gateway.name.encode()).hexdigest()[:10]
    return f"isoline-{gateway.name.replace('.', '-')[:44]}-{digest}"


def selector(gateway: Ref) -> dict[str, str]:
    return {WORKLOAD_LABEL: workload_name(gateway)}


def object_metadata(proxy: Proxy) -> Json:
    owner = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "name": proxy.gateway.name}
    if proxy.built_in:  # The chart has this, so the rest goes when they are turned off or uninstalled.
        owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": workload_name(proxy.gateway)}
    return {
        "namespace": proxy.gateway.namespace,
        "name": workload_name(proxy.gateway),
        "ownerReferences": [owner | {"uid": proxy.uid, "controller": True}],
        "labels": dict(proxy.labels) | _own_labels(proxy),
        "annotations": dict(proxy.annotations),
    }


def guarded_metadata(proxy: Proxy, parameters: ParametersSpec) -> Json:
    """Labels and annotations for pods and ServiceAccounts.

    On those, a key with a domain prefix can inject a container, join a network or assume a cloud role. So
    such keys pass only if the GatewayClass's parameters list their domain.
    """

    def allowed(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
        return {key: value for key, value in pairs if _is_allowed(key, parameters)}

    return {"labels": allowed(proxy.labels) | _own_labels(proxy), "annotations": allowed(proxy.annotations)}


def withheld_keys(proxy: Proxy, parameters: ParametersSpec) -> list[str]:
    """What `guarded_metadata` leaves out."""
    return sorted({key for key, _ in (*proxy.labels, *proxy.annotations) if not _is_allowed(key, parameters)})


def owning_gateway(manifest: Json) -> tuple[str, str] | None:
    """The name and uid of the Gateway that controls an object."""
    for owner in manifest["metadata"].get("ownerReferences", ()):
        group = owner["apiVersion"].rpartition("/")[0]
        if (group, owner["kind"]) == ("gateway.networking.k8s.io", "Gateway") and owner.get("controller"):
            return owner["name"], owner["uid"]
    return None


def _is_allowed(key: str, parameters: ParametersSpec) -> bool:
    domain = key.rpartition("/")[0]
    listed = (parameters.tenant_policy and parameters.tenant_policy.metadata_domains) or ()
    return domain in ("", _HARMLESS_DOMAIN, *listed)


def _own_labels(proxy: Proxy) -> dict[str, str]:
    gateway = proxy.gateway
    labels = selector(gateway) | {"app.kubernetes.io/managed-by": "isoline"}
    if proxy.built_in:
        return labels | {"app.kubernetes.io/name": "isoline", "app.kubernetes.io/component": "envoy"}
    fits = len(gateway.name) <= _MAX_LABEL_VALUE
    labels["gateway.networking.k8s.io/gateway-name"] = gateway.name if fits else workload_name(gateway)
    if _LABEL_VALUE.fullmatch(proxy.class_name):
        labels["gateway.networking.k8s.io/gateway-class-name"] = proxy.class_name
    return labels
