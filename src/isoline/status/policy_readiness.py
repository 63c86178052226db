"""A RoutePolicy's own `isoline.dev/Ready`, which sums up its ancestors' for `wait` and `kubectl`."""

from collections.abc import Iterator, Sequence
from typing import Any

from isoline.identity import GATEWAY_CONTROLLER
from isoline.model.reports import READY, Condition
from isoline.status.document import conditions_of

_Json = dict[str, Any]
_SERVED = Condition(READY, True, "Ready", "Every proxy serves this generation")
_UNUSED = "No Gateway of isoline's has a target of the policy, or serves a rule that names it"


def with_overall_readiness(wanted: _Json, ancestors: Sequence[_Json]) -> _Json:
    """`ancestors` has the entries of every installation, so that all of them write the same."""
    accepted = wanted["conditions"][0]
    ours = [each for each in ancestors if each.get("controllerName") == GATEWAY_CONTROLLER]
    ready = next(_obstacles(accepted, ours), _SERVED)
    return wanted | {
        "conditions": [*wanted["conditions"], *conditions_of([ready], accepted["observedGeneration"])]
    }


def _obstacles(accepted: _Json, ancestors: Sequence[_Json]) -> Iterator[Condition]:
    if accepted["status"] != "True":
        yield Condition(READY, False, "NotAccepted", accepted["message"])
    if not ancestors:
        yield Condition(READY, False, "Unused", _UNUSED)
    for each in ancestors:
        name = "/".join(each["ancestorRef"].get(key, "") for key in ("kind", "namespace", "name"))
        ready: _Json = next((one for one in each.get("conditions", ()) if one["type"] == READY), {})
        if ready.get("observedGeneration") != accepted["observedGeneration"]:
            yield Condition(READY, False, "Pending", f"{name}: its controller has not seen this generation")
        elif ready["status"] != "True":
            yield Condition(READY, False, ready["reason"], f"{name}: {ready['message']}")
