"""What `diff` finds."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from msgspec.structs import replace

from isoline.analyze.diff.outcomes import REFUSAL, Branch, Change
from isoline.analyze.simulate.requests import Request
from isoline.model.gateways import HostKey
from isoline.model.matching.matches import Match
from isoline.model.record import Origin, Record


class Side(Record, frozen=True):
    """What takes the requests in one of the models."""

    match: Match = Match()
    origin: Origin | None = None
    """None where no rule does."""
    is_guard: bool = False
    """It turns requests away before any rule. The other side then stands for all that would take them."""


class Difference(Record, frozen=True):
    places: tuple[HostKey, ...]
    """A wildcard stands for the names under it that have no narrower host in either model."""
    old: Side
    new: Side
    """It concerns the requests that both take."""
    changes: tuple[Change, ...]
    """As they are for the example."""
    example: Request | None
    """For the first place. None only where the matches were too intricate."""
    taken: bool = False
    """A rule of another namespace newly wins requests from an object that is still there."""
    outcomes: tuple[Sequence[Branch], Sequence[Branch]] = ((), ())
    """What happens to the example, before and after. Empty if the difference is not in routing."""

    @property
    def is_alarming(self) -> bool:
        return self.taken or any(each.is_protection and each.old for each in self.changes)

    @property
    def is_refusal(self) -> bool:
        return self.changes[0].aspect == REFUSAL


def merged(differences: Iterable[Difference], identity: Callable[[Difference], Hashable]) -> list[Difference]:
    """The first of each identity, with the places of all."""
    found: dict[Hashable, tuple[Difference, dict[HostKey, None]]] = {}
    for each in differences:
        found.setdefault(identity(each), (each, {}))[1].update(dict.fromkeys(each.places))
    return [replace(each, places=tuple(places)) for each, places in found.values()]
