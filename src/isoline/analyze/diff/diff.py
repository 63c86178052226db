"""Which requests have a different outcome in two models."""

from collections.abc import Hashable, Mapping

from isoline.analyze.diff.differences import Difference, merged
from isoline.analyze.diff.outcomes import ANSWER, Change
from isoline.analyze.diff.port_diff import IndexedModel, PortDiff
from isoline.identity import Ref
from isoline.model.edge import Edge
from isoline.model.tables import Model


def diff(old: Model, new: Model, edge: Edge | None = None, gateway: Ref | None = None) -> list[Difference]:
    """Alarming differences come first and refusals last. `gateway` may be from either model."""
    before, after = IndexedModel(old), IndexedModel(new)
    renamed = renamed_gateways(old, new)
    earlier = {name: former for former, name in renamed.items()}
    ports = {key._replace(gateway=renamed.get(key.gateway, key.gateway)) for key in before.hostnames}
    found: list[Difference] = []
    for key in sorted(ports | after.hostnames.keys()):
        old_key = key._replace(gateway=earlier.get(key.gateway, key.gateway))
        if gateway in (None, key.gateway, old_key.gateway):
            found += PortDiff(before, after, old_key, key, edge or Edge()).differences()
    return sorted(merged(found, _identity), key=lambda each: (not each.is_alarming, each.is_refusal))


def renamed_gateways(old: Model, new: Model) -> Mapping[Ref, Ref]:
    """If exactly one Gateway is removed and one is added, they count as a rename."""
    before, after = ({key.gateway for key, _ in model.ports.items()} for model in (old, new))
    gone, come = before - after, after - before
    return {gone.pop(): come.pop()} if len(gone) == len(come) == 1 else {}


def _identity(difference: Difference) -> Hashable:
    """Hosts that change alike share an entry, though a redirect's Location names each."""
    if difference.old.is_guard or difference.new.is_guard:
        return difference.old, difference.new
    return difference.old, difference.new, tuple(map(_gist, difference.changes)), difference.taken


def _gist(change: Change) -> Hashable:
    if change.aspect == ANSWER:
        return ANSWER, *(text and text.partition("://")[0] for text in (change.old, change.new))
    return change.aspect if change.aspect == "path rewrite" else change
