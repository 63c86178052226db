"""What an xDS session reports about its Envoy: the changes still pending, and the NACKs."""

from collections.abc import Iterable
from typing import NamedTuple

from isoline.identity import Ref
from isoline.render.output import Kind

_MAX_PENDING = 16


class PendingChange(NamedTuple):
    """Something that an Envoy does not serve yet, and the range of change numbers that it blocks."""

    first: int
    """0 for configuration that existed when the Envoy connected, which may stem from any change."""
    last: int | None
    """None if every later change may depend on this one."""
    activity: str
    """Completes a sentence that starts with the Envoy's name, such as "is taking cluster x"."""

    @property
    def is_open_ended(self) -> bool:
        return self.last is None or self.first == 0

    def blocks(self, first: int, last: int) -> bool:
        return self.first <= last and (self.is_open_ended or first <= (self.last or 0))


def condensed(pending: Iterable[PendingChange]) -> tuple[PendingChange, ...]:
    """Shorten the list. The result blocks at least the same change numbers."""
    kept: list[PendingChange] = []
    for change in sorted(
        {change[:2]: change for change in pending}.values(), key=lambda change: change.first
    ):
        kept.append(change._replace(last=None) if len(kept) == _MAX_PENDING - 1 else change)
        if kept[-1].is_open_ended:
            break
    return tuple(kept)


class RefusalReport(NamedTuple):
    what: str
    message: str
    owners: tuple[Ref, ...] = ()
    """The objects at fault, if the route names identify them."""
    resource: tuple[Kind, str] | None = None
    """None if Envoy refused a single rule."""

    def __str__(self) -> str:
        of = f" of {', '.join(map(str, self.owners))}" if self.owners else ""
        return f"{self.what}{of}: {self.message}"
