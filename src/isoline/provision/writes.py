"""What to write so that a Gateway's objects become what they should be."""

from collections.abc import Mapping
from typing import Any

from isoline.provision.metadata import Json
from isoline.provision.state import has_ready_pod


def settings_of(live: Json) -> Any:
    """The parts of an object that someone may have edited. If they are unchanged, there is no drift."""
    metadata = [live["metadata"].get(key) for key in ("uid", "labels", "annotations", "ownerReferences")]
    return metadata, {key: value for key, value in live.items() if key not in ("metadata", "status")}


def update_of(live: Json, wanted: Mapping[str, Json]) -> Json:
    """The manifest to apply to `live`, with its UID so that it cannot apply to a recreated object."""
    manifest = wanted[live["kind"]]
    manifest = manifest | {"metadata": manifest["metadata"] | {"uid": live["metadata"]["uid"]}}
    if live["kind"] == "Deployment" and "HorizontalPodAutoscaler" in wanted:
        # Leaving out a number that we once applied would scale down to one pod.
        manifest["spec"] = manifest["spec"] | {"replicas": live["spec"]["replicas"]}
        manifest["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"]
    if live["kind"] == "Service" and "clusterIP" in manifest["spec"]:
        # A cluster IP cannot change. Asking would fail the whole write, and leave a load balancer in place.
        manifest["spec"] = manifest["spec"] | {"clusterIP": live["spec"].get("clusterIP")}
    return manifest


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
    replaced = any(has_ready_pod(live[kind]) for kind in live.keys() & wanted.keys())
    kept = {"Service"} if replaced else {"Service", "Deployment", "DaemonSet"}
    return [each for kind, each in live.items() if kind not in wanted and kind not in kept]
