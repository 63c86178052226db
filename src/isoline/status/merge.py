"""Merges the desired status into an object's stored status, leaving other writers' parts alone."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from isoline.api.gateway.backends import MAX_ANCESTORS, XBackend
from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.status.policy_readiness import with_overall_readiness

Json = dict[str, Any]
_Identity = tuple[Ref, str, str | None, int | None]

_OUR_PREFIX = "isoline.dev/"
# The conditions that the APIs leave to an object's controller. Any other is somebody else's.
# `SupportedVersion` is left out, so that it stays while a new leader is still reading the CRDs.
_OUR_CONDITIONS = frozenset({
    "Accepted",
    "AddressesAssigned",
    "Conflicted",
    "DefaultGateway",
    "InsecureFrontendValidationMode",
    "OverlappingTLSConfig",
    "PartiallyInvalid",
    "Programmed",
    "ResolvedRefs",
    "Valid",
})  # fmt: skip

# The CRDs' limits. A status beyond any of them would be refused whole.
_MAX_CONDITIONS = 8
_LONGEST_MESSAGE = 32768
_DETAILS = ("errors", "warnings")
_OUR_LISTS = {"addresses": 16, "listeners": 64, "supportedFeatures": 64}
_SHARED_LISTS = {"parents": ("parentRef", 32), "ancestors": ("ancestorRef", MAX_ANCESTORS)}
_SHARED_LISTS_OF_KIND = {XBackend.kind: _SHARED_LISTS | {"ancestors": ("ancestorRef", 32)}}

# `addresses` is not cleared: DNS records follow it, so an invalid Gateway keeps its addresses.
_CLEARED_UNLESS_WANTED = ("attachedListenerSets", "listeners", "supportedFeatures")


def status_patch(
    current: Json,
    wanted: Json | None,
    *,
    namespace: str,
    generation: int,
    now: str,
    owns_parent: Callable[[Ref], bool] = lambda parent: True,
    kind: str = "",
) -> Json:
    """The top-level fields of `current` that must change, as a JSON merge patch. Empty if none must.

    `wanted` has no timestamps, and is None for an object that is not ours. Several installations can share
    our controller name, so an entry is removed only if `owns_parent` is true for its parent.
    """
    merged: Json = {}
    ours: list[Json] = []
    for field, (key, limit) in _SHARED_LISTS_OF_KIND.get(kind, _SHARED_LISTS).items():
        entries = _Entries(key, namespace, (wanted or {}).get(field, ()), owns_parent)
        held = current.get(field, ())
        ours += filter(entries.is_ours, held)
        merged[field] = entries.merge(held, limit, now)
    if wanted is not None and wanted.keys() - _SHARED_LISTS.keys():
        ours += [current, *current.get("listeners", ())]
        if "ancestors" in wanted:
            wanted = with_overall_readiness(wanted, merged["ancestors"])
        merged |= _merge_own_fields(current, wanted, now)
    if any(observed > generation for observed in _observed_generations(ours)):
        return {}
    patch = {field: value for field, value in merged.items() if _differ(value, current.get(field))}
    return {} if _adds_only_routability(patch, current) else patch


def only_counts_routes(patch: Json, current: Json) -> bool:
    """Whether the patch changes nothing but the `attachedRoutes` of listeners."""
    if patch.keys() != {"listeners"}:
        return False
    new, old = (
        [each | {"attachedRoutes": 0} for each in side.get("listeners") or ()] for side in (patch, current)
    )
    return not _differ(new, old)


def _adds_only_routability(patch: Json, current: Json) -> bool:
    """Most CRDs lack this field and drop it, so its absence alone is no reason to write again."""
    if patch.keys() != {"addresses"} or not patch["addresses"]:
        return False
    pruned = [{key: each[key] for key in each.keys() - {"routability"}} for each in patch["addresses"]]
    return pruned == current.get("addresses")


def counterparts(current: Json, wanted: Json, namespace: str) -> Iterator[tuple[Json, Json]]:
    """Each part of `wanted` that has conditions, and the same part of `current`, which may be empty."""
    if field := next((each for each in _SHARED_LISTS if each in wanted), None):
        key, _ = _SHARED_LISTS[field]
        ours = (each for each in current.get(field, ()) if each.get("controllerName") == GATEWAY_CONTROLLER)
        held = {_identity(each[key], namespace): each for each in ours}
        for entry in wanted[field]:
            yield entry, held.get(_identity(entry[key], namespace), {})
    else:
        yield wanted, current
        listeners = {each["name"]: each for each in current.get("listeners", ())}
        for listener in wanted.get("listeners", ()):
            yield listener, listeners.get(listener["name"], {})


def _identity(parent: Json, namespace: str) -> _Identity:
    ref = Ref(parent.get("kind", "Gateway"), parent.get("namespace", namespace), parent["name"])
    spelling = f"{parent.get('group', 'gateway.networking.k8s.io')}/{parent.get('namespace', '')}"
    return ref, spelling, parent.get("sectionName"), parent.get("port")


def _differ(value: object, held: object) -> bool:
    return value != held and not (value in (None, []) and held in (None, []))


def _observed_generations(sections: Sequence[Json]) -> Iterator[int]:
    for section in sections:
        for condition in section.get("conditions", ()):
            if _is_our_condition(condition):
                yield condition.get("observedGeneration", 0)


def _merge_own_fields(current: Json, wanted: Json, now: str) -> Json:
    """For a class, a Gateway and the like, which have one controller."""
    merged: Json = dict.fromkeys(_CLEARED_UNLESS_WANTED)
    merged |= {field: value for field, value in wanted.items() if field not in _SHARED_LISTS}
    for field, limit in _OUR_LISTS.items():
        if field in wanted:
            merged[field] = wanted[field][:limit] or None
    if merged["listeners"]:
        held = {listener["name"]: listener for listener in current.get("listeners", ())}
        merged["listeners"] = [
            _with_conditions(held.get(new["name"], {}), new, now) for new in merged["listeners"]
        ]
    if not merged.get("loadBalancer"):  # Keep the last address, since DNS points at it.
        merged.pop("loadBalancer", None)
    merged["conditions"] = _merge_conditions(current.get("conditions", ()), wanted.get("conditions", ()), now)
    return merged


class _Entries:
    """A route's `parents` or a policy's `ancestors`, where each controller keeps entries of its own."""

    def __init__(self, key: str, namespace: str, wanted: Sequence[Json], owns_parent: Callable[[Ref], bool]):
        self._key = key
        self._namespace = namespace
        self._owns_parent = owns_parent
        self.wanted = {self._identity(entry): entry for entry in wanted}

    def is_ours(self, entry: Json) -> bool:
        if entry.get("controllerName") != GATEWAY_CONTROLLER:
            return False
        identity = self._identity(entry)
        # A route is an ancestor only while it is missing, and every installation sees that alike.
        is_absent_target = self._key == "ancestorRef" and identity[0].kind.endswith("Route")
        return identity in self.wanted or is_absent_target or self._owns_parent(identity[0])

    def merge(self, held: Sequence[Json], limit: int, now: str) -> list[Json]:
        """Entries keep their places, so two controllers never take turns reordering them."""
        unplaced = dict(self.wanted)
        merged = []
        for entry in held:
            if not self.is_ours(entry):
                merged.append(entry)
            elif new := unplaced.pop(self._identity(entry), None):
                # The held reference has the API server's defaults filled in.
                merged.append(_with_conditions(entry, new | {self._key: entry[self._key]}, now))
        merged += [_with_conditions({}, new, now) for new in unplaced.values()]
        return merged[:limit]

    def _identity(self, entry: Json) -> _Identity:
        return _identity(entry[self._key], self._namespace)


def _with_conditions(held: Json, wanted: Json, now: str) -> Json:
    conditions = _merge_conditions(held.get("conditions", ()), wanted.get("conditions", ()), now)
    return wanted | {"conditions": conditions}


def _merge_conditions(held: Sequence[Json], wanted: Sequence[Json], now: str) -> list[Json]:
    unplaced = {condition["type"]: condition for condition in wanted}
    merged = []
    for condition in held:
        if new := unplaced.pop(condition["type"], None):
            flipped = new["status"] != condition["status"]
            merged.append(_with_time(new, now if flipped else condition.get("lastTransitionTime", now)))
        elif not _is_our_condition(condition):
            merged.append(condition)
    merged += [_with_time(new, now) for new in unplaced.values()]
    return merged[:_MAX_CONDITIONS]


def _with_time(condition: Json, time: str) -> Json:
    details = {key: list(map(_shortened, condition[key])) for key in _DETAILS if key in condition}
    return _shortened(condition) | details | {"lastTransitionTime": time}


def _shortened(entry: Json) -> Json:
    return entry | {"message": entry.get("message", "")[:_LONGEST_MESSAGE]}


def _is_our_condition(condition: Json) -> bool:
    return condition["type"] in _OUR_CONDITIONS or str(condition["type"]).startswith(_OUR_PREFIX)
