"""Removes on-demand secrets, which Envoy keeps until it is told that they are gone."""

from collections.abc import Container, Mapping

from isoline.render.names import holder_of
from isoline.render.output import Kind, Resource
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Subscription


class SecretRemovals:
    """A secret is removed well after the listener that used it, and after the cluster that held it."""

    def __init__(
        self,
        snapshot: Snapshot,
        subscriptions: Mapping[Kind, Subscription],
        retiring: Container[str],
        delay: float,
    ) -> None:
        """`retiring` is the session's current set of clusters that wait to be removed."""
        self._wanted, self._retiring, self._delay = snapshot.resources[Kind.SECRET], retiring, delay
        self._secrets, self._clusters = subscriptions[Kind.SECRET], subscriptions[Kind.CLUSTER]
        self._unscheduled: set[str] = set()
        self._outgoing: dict[str, Resource] = {}
        self.deadlines: dict[str, float] = {}

    def secret(self, name: str) -> Resource | None:
        """Serves a removed secret too, since a handshake may ask for it before the listener changes."""
        return self._wanted.get(name) or self._outgoing.get(name)

    def schedule(self, name: str) -> None:
        if holder_of(name) and name not in self._wanted:
            self._unscheduled.add(name)
            if (held := self._secrets.held.get(name)) and held.wire:
                self._outgoing[name] = held

    def is_released(self, secret: str) -> bool:
        """Whether its holder has let it go. A holder that is told of a removal never subscribes again."""
        holder = holder_of(secret)
        return not any(
            holder in each for each in (self._retiring, self._clusters.in_flight, self._clusters.stale)
        )

    def due(self, now: float, listeners_are_current: bool) -> list[str]:
        self.deadlines |= dict.fromkeys(self._unscheduled, now + self._delay)
        self._unscheduled.clear()
        passed = [name for name, deadline in self.deadlines.items() if deadline <= now]
        self.deadlines |= dict.fromkeys(passed, now + self._delay)
        going = list(filter(self.is_released, passed)) if listeners_are_current else []
        for name in going:
            del self.deadlines[name]
            self._outgoing.pop(name, None)
        return [name for name in going if name not in self._wanted and self._secrets.wants(name)]
