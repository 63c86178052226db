"""What to write so that a Gateway's objects become what they should be."""

import functools
from collections.abc import Mapping
from typing import Any

from isoline.identity import FIELD_MANAGER
from isoline.provision.manifests import DEFAULT_REPLICAS
from isoline.provision.metadata import Json


def settings_of(live: Json) -> Any:
    """The parts of an object that someone may have edited. If they are unchanged, there is no drift."""
    metadata = [live["metadata"].get(key) for key in ("uid", "labels", "annotations", "ownerReferences")]
    return metadata, {key: value for key, value in live.items() if key not in ("metadata", "status")}


def forget_managers(live: Json) -> None:
    """Drop managedFields, which are large, except those of whoever else has set the replicas."""
    live["metadata"]["managedFields"] = _scalers(live)


def _scalers(live: Json) -> list[Json]:
    entries = live["metadata"].get("managedFields", ())
    return [each for each in entries if each["manager"] != FIELD_MANAGER and _sets(each, "replicas")]


def _sets(manager: Json, field: str) -> bool:
    return f"f:{field}" in manager.get("fieldsV1", {}).get("f:spec", {})


def creation_of(manifest: Json) -> Json:
    if manifest["kind"] != "Deployment":
        return manifest
    return manifest | {"spec": {"replicas": DEFAULT_REPLICAS} | manifest["spec"]}


def update_of(live: Json, wanted: Mapping[str, Json]) -> Json:
    """The manifest to apply to `live`, with its UID so that it cannot apply to a recreated object."""
    manifest = wanted[live["kind"]]
    manifest = manifest | {"metadata": manifest["metadata"] | {"uid": live["metadata"]["uid"]}}
    if live["kind"] == "Deployment" and "replicas" not in manifest["spec"]:
        # Leaving out a number that we once applied would scale down to one pod.
        is_scaled = "HorizontalPodAutoscaler" in wanted or _scalers(live)
        replicas = live["spec"]["replicas"] if is_scaled else DEFAULT_REPLICAS
        manifest["spec"] = manifest["spec"] | {"replicas": replicas}
        manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
    if live["kind"] == "Service" and "clusterIP" in manifest["spec"]:
        # A cluster IP cannot change. Asking would fail the whole write, and leave a load balancer in place.
        manifest["spec"] = manifest["spec"] | {"clusterIP": live["spec"].get("clusterIP")}
    return manifest


def takeover(live: Json) -> Json | None:
    """A merge patch that makes the fields of whoever installed an object ours, so that we can remove them."""
    entries = live["metadata"].get("managedFields", ())
    taken = [each for each in entries if _is_installer(each) or each["manager"] == FIELD_MANAGER]
    if all(each["manager"] == FIELD_MANAGER for each in taken):
        return None
    fields = functools.reduce(_union, (each["fieldsV1"] for each in taken))
    ours = taken[0] | {"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields}
    managers = [ours, *(each for each in entries if each not in taken)]
    return {"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": managers}}


def _is_installer(manager: Json) -> bool:
    """After a rollback, Helm may hold only the fields that it changed."""
    name = manager["manager"]
    return name == "helm" or (_sets(manager, "selector") and name not in ("kubectl-edit", "kubectl-patch"))


def _union(one: Json, other: Json) -> Json:
    return {key: _union(one.get(key, {}), other.get(key, {})) for key in one | other}


def port_repair(live: Json, manifest: Json) -> Json | None:
    """A merge patch for a Service with stray ports. An apply would keep those that someone else wrote."""
    if live["kind"] != "Service":
        return None
    ports = manifest["spec"]["ports"]
    wanted = {(port["port"], port["protocol"]) for port in ports}
    if all((port["port"], port["protocol"]) in wanted for port in live["spec"].get("ports", ())):
        return None
    return {"metadata": {"uid": live["metadata"]["uid"]}, "spec": {"ports": ports}}


def obsolete(live: Mapping[str, Json], wanted: Mapping[str, Json]) -> list[Json]:
    """The objects to delete. Never the Service, which holds the address, nor pods with no ready successor."""
    replaced = any(_has_available_pod(live[kind]) for kind in live.keys() & wanted.keys())
    kept = {"Service", "ServiceAccount", *(() if replaced else ("Deployment", "DaemonSet"))}
    return [each for kind, each in live.items() if kind not in wanted and kind not in kept]


def _has_available_pod(workload: Json) -> bool:
    """One that has been ready for long enough that load balancers know of it."""
    status = workload.get("status", {})
    return bool(status.get("availableReplicas") or status.get("numberAvailable"))
