"""The virtual hosts that routes name: buckets, credentials and copies. Like clusters, they go last."""

from collections.abc import Callable, Iterator, Mapping

from isoline.render.listeners.internal_listeners import INTERNAL
from isoline.render.names import COPY
from isoline.render.output import Part, PartKey
from isoline.xds.delta.hosts import HostRollout


class SharedParts:
    def __init__(self, wanted: Mapping[PartKey, Part], hosts: HostRollout, linger: float) -> None:
        self._wanted, self._hosts, self._linger = wanted, hosts, linger
        self._unwanted: set[PartKey] = set()
        self.deadlines: dict[PartKey, float] = {}

    def to_roll_out(self, changes: Mapping[PartKey, Part | None]) -> Iterator[PartKey]:
        """The changed hosts to roll out now. `retire` removes a shared one later."""
        for key, part in changes.items():
            is_shared = key[0] in INTERNAL or key[1].startswith(COPY)
            staged = self._hosts.staged.parts.get(key) if is_shared else None
            if staged and part is None:
                self._unwanted.add(key)
            elif staged is None or staged != part:
                yield key

    def retire(self, now: float, is_used: Callable[[str], bool], change: int) -> None:
        self.deadlines |= dict.fromkeys(self._unwanted, now + self._linger)
        self._unwanted.clear()
        for key, deadline in list(self.deadlines.items()):
            if key in self._wanted:
                del self.deadlines[key]
            elif is_used(key[1]):
                self.deadlines[key] = now + self._linger
            elif deadline <= now:
                del self.deadlines[key]
                self._hosts.changed([key], change)
