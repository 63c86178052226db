"""One Envoy's buckets and credentials. They are sent as virtual hosts but, like clusters, removed last."""

from collections.abc import Callable, Iterator, Mapping

from isoline.render.listeners.internal_listeners import INTERNAL, listener_of
from isoline.render.output import Part, PartKey
from isoline.xds.delta.hosts import HostRollout


class Buckets:
    def __init__(self, wanted: Mapping[PartKey, Part], hosts: HostRollout, linger: float) -> None:
        self._wanted, self._hosts, self._linger = wanted, hosts, linger
        self._unwanted: set[str] = set()
        self.deadlines: dict[str, float] = {}

    def to_roll_out(self, changes: Mapping[PartKey, Part | None]) -> Iterator[PartKey]:
        """The changed hosts to roll out now. `retire` removes an internal listener's later."""
        for key, part in changes.items():
            staged = self._hosts.staged.parts.get(key) if key[0] in INTERNAL else None
            if staged and part is None:
                self._unwanted.add(key[1])
            elif staged is None or staged != part:
                yield key

    def retire(self, now: float, is_used: Callable[[str], bool], change: int) -> None:
        self.deadlines |= dict.fromkeys(self._unwanted, now + self._linger)
        self._unwanted.clear()
        for name, deadline in list(self.deadlines.items()):
            if (listener_of(name), name) in self._wanted:
                del self.deadlines[name]
            elif is_used(name):
                self.deadlines[name] = now + self._linger
            elif deadline <= now:
                del self.deadlines[name]
                self._hosts.changed([(listener_of(name), name)], change)
