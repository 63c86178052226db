"""What `diff` finds."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from msgspec.structs import replace

from isoline.analyze.diff.outcomes import REFUSAL, Branch, Change
from isoline.analyze.simulate.requests import Request
from isoline.model.gateways import HostKey
from isoline.model.matching.matches import Match
from isoline.model.record import Origin, Record


class Side(Record, frozen=True):
    """The route that takes the requests in one of the two models."""

    match: Match = Match()
    origin: Origin | None = None
    """None if no rule takes them."""
    is_guard: bool = False
    """A synthetic route refuses the requests. The other side then stands for every rule that takes them."""


class Difference(Record, frozen=True):
    places: tuple[HostKey, ...]
    """A wildcard stands for the names under it that have no narrower host in either model."""
    old: Side
    new: Side
    """The difference concerns the requests that match both `old` and `new`."""
    changes: tuple[Change, ...]
    """The changes for the example request."""
    example: Request | None
    """A request to the first host. None only if the matches were too complex to compare."""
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
    """Merges differences of equal identity into the first, which gets the hosts of all."""
    found: dict[Hashable, tuple[Difference, dict[HostKey, None]]] = {}
    for each in differences:
        found.setdefault(identity(each), (each, {}))[1].update(dict.fromkeys(each.places))
    return [replace(each, places=tuple(places)) for each, places in found.values()]
