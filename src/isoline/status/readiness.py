"""Where `isoline.dev/Ready` goes in a status, and which other conditions force it to False."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.reports import (
    READY,
    Condition,
    GatewayReport,
    HTTPProxyReport,
    ParentReport,
    Report,
    RoutePolicyReport,
    RouteReport,
)
from isoline.status.merge import Json

SERVED = Condition(READY, True, "Ready", "Every proxy serves this generation")

# For each condition that can block readiness: the status that blocks it, and the reason to report.
_BLOCKERS = {
    "Accepted": (False, "NotAccepted"),
    "ResolvedRefs": (False, "RefsNotResolved"),
    "Programmed": (False, "NotProgrammed"),
    "PartiallyInvalid": (True, "PartiallyInvalid"),
}


class ReadyTarget(NamedTuple):
    """What gets a Ready condition: an object, one of its listeners, or a route or a policy on one Gateway."""

    gateway: Ref
    blocker: Condition | None
    listener: str = ""
    other_gateways: tuple[Ref, ...] = ()

    @property
    def gateways(self) -> tuple[Ref, ...]:
        return self.gateway, *self.other_gateways


def served_by(uids: Iterable[str]) -> Condition:
    """The message lists the Gateways' UIDs, so that it does not hold for a recreated Gateway."""
    named = ", ".join(sorted(filter(None, uids)))
    return replace(SERVED, message=f"{SERVED.message} (Gateway UID {named})") if named else SERVED


def not_ready(reason: str, message: str) -> Condition:
    return Condition(READY, False, reason, message)


def ready_targets(report: Report | None) -> list[ReadyTarget]:
    """In the order of `merge.counterparts`. Empty for a kind without the condition."""
    match report:
        case GatewayReport():
            listeners = (
                ReadyTarget(report.gateway, _blocker(each.conditions), each.name) for each in report.listeners
            )
            return [ReadyTarget(report.gateway, _blocker(report.conditions)), *listeners]
        case RouteReport():
            return [
                ReadyTarget(
                    each.gateway, _blocker(each.conditions) or _idle_listeners(each), "", each.other_gateways
                )
                for each in report.parents
            ]
        case RoutePolicyReport():
            return [ReadyTarget(each.gateway, _blocker(each.conditions)) for each in report.ancestors]
        case HTTPProxyReport():
            invalid = not_ready("NotValid", report.errors[0].message) if report.errors else None
            return [ReadyTarget(report.gateway, invalid)]
    return []


def fingerprint(ref: Ref, uid: str, generation: int, targets: Iterable[ReadyTarget]) -> int:
    """A hash that is equal on replicas that have this generation and agree on where it is served.

    Messages are left out, so that replicas of different versions agree too.
    """
    servable = [(*each.gateways, each.listener, each.blocker is None) for each in targets]
    text = repr((*ref, uid, generation, servable))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


def condition_in(section: Json, type_: str) -> Json:
    """Empty if there is none of that type."""
    return next((each for each in section.get("conditions", ()) if each["type"] == type_), {})


def was_ready(held: Json, generation: int, served: Condition) -> bool:
    ready = condition_in(held, READY)
    found = ready.get("status"), ready.get("observedGeneration"), ready.get("message")
    return found == ("True", generation, served.message)


def _blocker(conditions: Iterable[Condition]) -> Condition | None:
    for each in conditions:
        status, reason = _BLOCKERS.get(each.type, (None, ""))
        if each.status is status:
            return not_ready(reason, each.message)
    return None


def _idle_listeners(parent: ParentReport) -> Condition | None:
    if not parent.idle_listeners:
        return None
    return not_ready("NotProgrammed", f"These listeners are not serving: {', '.join(parent.idle_listeners)}")
