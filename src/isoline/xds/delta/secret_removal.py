"""Removes on-demand secrets, which Envoy keeps until it is told that they are gone."""

from collections.abc import Callable

from isoline.render.names import is_host_secret
from isoline.render.output import Resource
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Subscription


class SecretRemovals:
    """A secret is removed well after the listener that used it, and after the cluster that held it."""

    def __init__(self, snapshot: Snapshot, secrets: Subscription, delay: float) -> None:
        self._wanted, self._secrets, self._delay = snapshot.resources[secrets.kind], secrets, delay
        self._unscheduled: set[str] = set()
        self._outgoing: dict[str, Resource] = {}
        self.deadlines: dict[str, float] = {}

    def secret(self, name: str) -> Resource | None:
        """Serves a removed secret too, since a handshake may ask for it before the listener changes."""
        return self._wanted.get(name) or self._outgoing.get(name)

    def schedule(self, name: str) -> None:
        if is_host_secret(name) and name not in self._wanted:
            self._unscheduled.add(name)
            if (held := self._secrets.held.get(name)) and held.wire:
                self._outgoing[name] = held

    def due(self, now: float, may_go: Callable[[str], bool]) -> list[str]:
        self.deadlines |= dict.fromkeys(self._unscheduled, now + self._delay)
        self._unscheduled.clear()
        passed = [name for name, deadline in self.deadlines.items() if deadline <= now]
        self.deadlines |= dict.fromkeys(passed, now + self._delay)
        going = list(filter(may_go, passed))
        for name in going:
            del self.deadlines[name]
            self._outgoing.pop(name, None)
        return [name for name in going if name not in self._wanted and self._secrets.wants(name)]
