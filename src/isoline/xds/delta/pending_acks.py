"""Changed resources that one Envoy has not confirmed yet. `hosts.py` tracks route tables and scopes."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from isoline.render.filters import filter_list
from isoline.render.listeners.internal_listeners import INTERNAL
from isoline.render.output import Kind
from isoline.render.routes.nacks import refers_to
from isoline.xds.delta.chains import discovered_secrets, waits_for_chains
from isoline.xds.progress import PendingChange
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Subscription

_TRACKED = (Kind.LISTENER, Kind.CHAIN, Kind.FILTER, Kind.SECRET, Kind.CLUSTER, Kind.ENDPOINTS)
# These can take seconds but do not block later changes: a change that needs one is pending by itself.
_SELF_CONTAINED = (Kind.FILTER, Kind.CLUSTER)


class PendingAcks:
    """Envoy ACKs a listener before it warms, so its chains, secrets and filters are tracked as well."""

    def __init__(
        self, snapshot: Snapshot, subscriptions: Mapping[Kind, Subscription], is_warm: Callable[[str], bool]
    ) -> None:
        self._snapshot, self._subscriptions, self._is_warm = snapshot, subscriptions, is_warm
        self._awaited = {(kind, name): (0, 0) for kind in _TRACKED for name in snapshot.resources[kind]}
        """For each resource, its first and last unconfirmed change number."""

    def changed(self, kind: Kind, name: str, change: int) -> None:
        if kind in _TRACKED:
            first, _ = self._awaited.get((kind, name), (change, change))
            self._awaited[kind, name] = first, change

    def inherit(self, kind: Kind, names: Iterable[str]) -> None:
        self._awaited |= {(kind, name): (0, 0) for name in names}

    def drop_confirmed(self) -> None:
        self._awaited = {key: span for key, span in self._awaited.items() if not self._is_confirmed(*key)}

    def pending_changes(self) -> Iterator[PendingChange]:
        blocked = discovered_secrets(
            each.resource for each in self._subscriptions[Kind.LISTENER].nacks.values()
        )
        for (kind, name), (first, last) in self._awaited.items():
            if not self._is_blocked_by_nack(kind, name, blocked):
                yield PendingChange(
                    first, last if kind in _SELF_CONTAINED else None, f"is taking {kind.name.lower()} {name}"
                )

    def _is_confirmed(self, kind: Kind, name: str) -> bool:
        if name in filter_list.LISTS:
            return True  # The hosts that need a filter wait for it.
        subscription, wanted = self._subscriptions[kind], self._snapshot.resources[kind].get(name)
        if wanted is None:
            is_closed = not (name in subscription.in_flight or subscription.lacks(name, None))
            return kind is not Kind.LISTENER or name in INTERNAL or is_closed
        if name in subscription.nacks or (
            kind is Kind.ENDPOINTS and name in self._subscriptions[Kind.CLUSTER].nacks
        ):
            return True  # Reported as a refusal instead.
        if wanted.chains is not None and waits_for_chains(name, self._subscriptions[Kind.CHAIN]):
            return False
        sent = subscription.in_flight.get(name)
        if kind is Kind.CLUSTER:  # Envoy delays CDS ACKs while any cluster warms.
            is_current = sent.changes[name] == wanted if sent else not subscription.lacks(name, wanted)
            return is_current and self._is_warm(name)
        return not sent and name in subscription.held and not subscription.lacks(name, wanted)

    def _is_blocked_by_nack(self, kind: Kind, name: str, blocked_secrets: Container[str]) -> bool:
        """Whether Envoy does not ask for this because it NACKed the listener or cluster that names it."""
        if kind not in (Kind.SECRET, Kind.FILTER, Kind.CHAIN) or self._subscriptions[kind].wants(name):
            return False
        if kind is not Kind.SECRET:
            return name.partition("/")[0] in self._subscriptions[Kind.LISTENER].nacks
        if name in blocked_secrets:
            return True
        refusals = (
            each for by in (Kind.LISTENER, Kind.CLUSTER) for each in self._subscriptions[by].nacks.values()
        )
        return any(refers_to(each.resource, name) for each in refusals)
