"""What a session can say about how far its proxy is."""

from collections.abc import Iterable
from typing import NamedTuple

from isoline.identity import Ref
from isoline.render.output import Kind

_MOST_PENDING = 16


class PendingChange(NamedTuple):
    """Something that the proxy does not serve yet, and the changes that this holds back."""

    first: int
    """0 for what the proxy found on connecting, which may stem from any change."""
    last: int | None
    """None where every later change may depend on it."""
    activity: str
    """Completes a sentence that starts with the proxy's name."""

    @property
    def is_open_ended(self) -> bool:
        return self.last is None or self.first == 0

    def blocks(self, first: int, last: int) -> bool:
        return self.first <= last and (self.is_open_ended or first <= (self.last or 0))


def condensed(pending: Iterable[PendingChange]) -> tuple[PendingChange, ...]:
    """A few lags that hold back at least the changes that `pending` do."""
    kept: list[PendingChange] = []
    for change in sorted(
        {change[:2]: change for change in pending}.values(), key=lambda change: change.first
    ):
        kept.append(change._replace(last=None) if len(kept) == _MOST_PENDING - 1 else change)
        if kept[-1].is_open_ended:
            break
    return tuple(kept)


class RefusalReport(NamedTuple):
    what: str
    message: str
    owners: tuple[Ref, ...] = ()
    """The objects at fault, where the routes name them."""
    resource: tuple[Kind, str] | None = None
    """None for a single rule."""

    def __str__(self) -> str:
        of = f" of {', '.join(map(str, self.owners))}" if self.owners else ""
        return f"{self.what}{of}: {self.message}"
