"""Brings one Envoy's discovered filter chains up to the snapshot, around three faults of Envoy 1.40.

A chain that arrives after Envoy has started never asks for its secrets. So the listener that introduces it
also has an unused chain with the same secrets. That one asks, and the listener waits for the answer.

A listener that waits for a chain reaches the workers just before that chain does, and handshakes fail in
between. So it also names a chain that does not exist. We say so, and let it go, once the others have arrived.

A chain that no listener names any more is freed under its open connections, and Envoy crashes. A chain that
is removed is drained. So a listener goes on naming the chains that it has replaced, until they are removed.

Envoy also keeps each replaced listener for its drain time, usually ten minutes, at 1 KB for each name. So
after a burst of changes to a large listener, the next ones wait and go together.
"""

import uuid
from collections.abc import Iterable, Mapping

from isoline.render.listeners.listeners import in_transition
from isoline.render.names import is_quic
from isoline.render.output import Kind, Resource
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Response, Subscription

_Chains = Mapping[str, Resource]

_FEW_LOADERS = 32
"""Up to here, a listener is not sent again just to free the unused chains."""
_NAMES_PER_SECOND = 400
_BURST = 300
"""Seconds' worth of names."""
_QUIC_BYTES_PER_NAME = 512
"""A QUIC listener holds its chains whole. So many of its bytes cost Envoy as much as a name."""


class ChainRollout:
    def __init__(self, snapshot: Snapshot, subscriptions: Mapping[Kind, Subscription]) -> None:
        self._wanted = snapshot.resources
        self._listeners, self._chains = subscriptions[Kind.LISTENER], subscriptions[Kind.CHAIN]
        self._secrets, self._filters = subscriptions[Kind.SECRET], subscriptions[Kind.FILTER]
        self._changing = {
            name for name, each in self._wanted[Kind.LISTENER].items() if each.chains is not None
        }
        """The listeners that may have left something to remove or to load."""
        self._loading: dict[str, set[str]] = {}
        """By listener, the chains whose secrets it was last sent to ask for."""
        self._rested_at = {False: 0.0, True: 0.0}
        """By whether it is for QUIC listeners, which must not hold back the others."""
        self.deadline: float | None = None
        """When a listener that waits after a burst may go."""
        self._has_asked_for_an_answer = False
        self.has_answered = False
        """An Envoy that reconnects says what it holds, type by type, before it answers anything."""

    def changed(self, listener: str) -> None:
        if (wanted := self._wanted[Kind.LISTENER].get(listener)) and wanted.chains is not None:
            self._changing.add(listener)

    def may_send(self, listener: Resource, now: float) -> bool:
        quic = is_quic(listener.name)
        if (listener.chains is None and not quic) or not self._listeners.answered:
            return True
        if now < (allowed_at := self._rested_at[quic] - _BURST):
            self.deadline = min(allowed_at, self.deadline or allowed_at)
            return False
        return quic or (self.has_answered and not self._chains.in_flight)  # So we know Envoy's chains.

    def completed(self, response: Response, now: float, is_starting: bool = False) -> Response:
        """Adds to each listener what this Envoy needs on the way to it."""
        changes = dict(response.changes)
        for name, listener in response.changes.items():
            if listener and is_quic(name):
                self._spend(True, len(listener.wire) // _QUIC_BYTES_PER_NAME, now)
            elif listener and (chains := listener.chains) is not None:
                self._changing.add(name)
                self._spend(False, len(chains), now)
                self._loading[name] = set() if is_starting else self._unloaded(chains)
                loading = [chains[each] for each in sorted(self._loading[name])]
                last = [f"{name}/{uuid.uuid4().hex}"] if loading else []
                changes[name] = in_transition(listener, loading, [*self._others(name, chains), *last])
        return response._replace(changes=changes)

    def _spend(self, quic: bool, names: int, now: float) -> None:
        self._rested_at[quic] = max(self._rested_at[quic], now) + names / _NAMES_PER_SECOND

    def finish(self, now: float) -> list[Response]:
        """What is due once Envoy has a listener's chains. Call it before `may_send`."""
        self.deadline = None
        if not (self._changing and self._listeners.answered):
            return []
        if not self.has_answered:
            asks, self._has_asked_for_an_answer = not self._has_asked_for_an_answer, True
            return self._listeners.send({}) if asks else []
        responses = []
        for name in self._changing - self._listeners.in_flight.keys():
            listener = self._listeners.held.get(name)
            if listener is None or listener.chains is None:
                self._changing.remove(name)
            elif self._has_chains(name, listener.chains):
                responses += self._finish(listener, listener.chains, now)
        return responses

    def _finish(self, listener: Resource, chains: _Chains, now: float) -> list[Response]:
        """Envoy ACKs a listener at once, but serves with the last one until this one has all its parts."""
        gone = [name for name in self._others(listener.name, chains) if name not in self._wanted[Kind.CHAIN]]
        if awaited := self._chains.awaited.intersection(gone):
            return self._chains.send(dict.fromkeys(awaited))
        if self._secrets.in_flight or self._secrets.awaited or self._secrets.maybe_applied:
            return []
        self._changing.remove(listener.name)
        responses = self._chains.send(dict.fromkeys(gone)) if gone else []
        # An Envoy that had no listener looks as if it were starting, though it may have been running.
        unloaded, loading = self._unloaded(chains), self._loading.pop(listener.name, set())
        if unloaded - loading or len(loading - unloaded) > _FEW_LOADERS:
            responses += (
                self.completed(each, now) for each in self._listeners.send({listener.name: listener})
            )
        return responses

    def _has_chains(self, listener: str, chains: _Chains) -> bool:
        filters = self._wanted[Kind.FILTER].keys() & self._filters.awaited
        if self._chains.in_flight or self._filters.in_flight or _of(listener, filters):
            return False
        return chains.keys() - self._chains.held.keys() <= self._chains.nacks.keys()

    def _unloaded(self, chains: _Chains) -> set[str]:
        """The chains that Envoy lacks, or whose secrets it lacks."""
        unloaded = chains.keys() - self._chains.held.keys()
        if lacking := self._wanted[Kind.SECRET].keys() - self._secrets.subscribed | self._secrets.awaited:
            unloaded.update([name for name, each in chains.items() if not lacking.isdisjoint(each.secrets)])
        return unloaded

    def _others(self, listener: str, chains: _Chains) -> list[str]:
        """The port's chains that Envoy may have or wait for, but that the listener does not lead to."""
        known = self._chains
        names = known.held.keys() - chains.keys() | (known.awaited | known.maybe_applied.keys())
        return sorted(name for name in _of(listener, names) if name not in chains)


def waits_for_chains(listener: str, chains: Subscription) -> bool:
    return bool(_of(listener, (*chains.awaited, *chains.in_flight)))


def discovered_secrets(listeners: Iterable[Resource]) -> set[str]:
    """The secrets that the listeners need, though they do not name them."""
    chains = (chain for each in listeners if each.chains for chain in each.chains.values())
    return {secret for chain in chains for secret in chain.secrets}


def _of(listener: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if name.partition("/")[0] == listener]
