"""Reads a stored status, as a client would, to say why the object's generation is not ready."""

from typing import NamedTuple

from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.model.reports import READY
from isoline.status.merge import Json
from isoline.status.readiness import condition_in

_UNCLAIMED = (
    "isoline has not reported on it. Check that the controller runs and watches this namespace, and that "
    "the object's class or parent exists and is isoline's"
)


class Obstacle(NamedTuple):
    parent: str | None
    reason: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.parent, self.reason, self.message)))


def obstacles_in(manifest: Json | None) -> list[Obstacle]:
    """Empty if the object is ready. A route must be ready on every parent that isoline controls."""
    if manifest is None:
        return [Obstacle(None, "NotFound", "It does not exist")]
    metadata, status = manifest["metadata"], manifest.get("status") or {}
    ours = [each for each in status.get("parents") or () if each.get("controllerName") == GATEWAY_CONTROLLER]
    sections: list[tuple[str | None, Json]] = [
        (_name_of(each["parentRef"], metadata["namespace"]), each) for each in ours
    ]
    generation = metadata.get("generation", 1)
    found = (_obstacle(parent, section, generation) for parent, section in sections or [(None, status)])
    return list(filter(None, found))


def _obstacle(parent: str | None, section: Json, generation: int) -> Obstacle | None:
    ready = condition_in(section, READY)
    if not ready and section.get("parentRef", {}).get("kind") == "Service":  # It has only proxyless clients.
        ready = condition_in(section, "Accepted")
    if not ready:
        return Obstacle(parent, "NotObserved", _UNCLAIMED)
    if (observed := ready.get("observedGeneration")) != generation:
        message = f"The status is of generation {observed}, not yet of {generation}"
        return Obstacle(parent, "NotObserved", message)
    return None if ready["status"] == "True" else Obstacle(parent, ready["reason"], ready["message"])


def _name_of(parent: Json, namespace: str) -> str:
    ref = Ref(parent.get("kind", "Gateway"), parent.get("namespace", namespace), parent["name"])
    return f"{ref} ({parent['sectionName']})" if "sectionName" in parent else str(ref)
