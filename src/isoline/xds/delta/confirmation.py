"""The changed resources that one proxy has not yet been seen to use. Hosts have a rollout of their own."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from isoline.render.listeners.internal_listeners import INTERNAL
from isoline.render.output import Kind
from isoline.render.routes.nacks import refers_to
from isoline.render.tls.shared_chain import HOLDERS
from isoline.xds.ledger import Ledger
from isoline.xds.progress import Lag
from isoline.xds.snapshot import Snapshot

_FOLLOWED = (Kind.LISTENER, Kind.FILTER, Kind.SECRET, Kind.CLUSTER, Kind.ENDPOINTS)
# These can take seconds, and whatever comes to need one of them later waits with a lag of its own.
_SELF_CONTAINED = (Kind.FILTER, Kind.CLUSTER)


class Confirmations:
    """Envoy acknowledges a listener before it warms. It is warm once all that it asks for is confirmed."""

    def __init__(
        self, snapshot: Snapshot, ledgers: Mapping[Kind, Ledger], is_warm: Callable[[str], bool]
    ) -> None:
        self._snapshot, self._ledgers, self._is_warm = snapshot, ledgers, is_warm
        self._awaited = {(kind, name): (0, 0) for kind in _FOLLOWED for name in snapshot.resources[kind]}
        """The first and the last change of each."""

    def changed(self, kind: Kind, name: str, change: int) -> None:
        if kind in _FOLLOWED:
            first, _ = self._awaited.get((kind, name), (change, change))
            self._awaited[kind, name] = first, change

    def inherit(self, kind: Kind, names: Iterable[str]) -> None:
        self._awaited |= {(kind, name): (0, 0) for name in names}

    def collect(self) -> None:
        self._awaited = {key: span for key, span in self._awaited.items() if not self._is_confirmed(*key)}

    def lagging(self) -> Iterator[Lag]:
        for (kind, name), (first, last) in self._awaited.items():
            if not self._is_stranded(kind, name):
                yield Lag(
                    first, last if kind in _SELF_CONTAINED else None, f"is taking {kind.name.lower()} {name}"
                )

    def _is_confirmed(self, kind: Kind, name: str) -> bool:
        ledger, wanted = self._ledgers[kind], self._snapshot.resources[kind].get(name)
        if wanted is None:
            is_closed = not (name in ledger.in_flight or ledger.lacks(name, None))
            return kind is not Kind.LISTENER or name in INTERNAL or is_closed
        if name in ledger.refused or (kind is Kind.ENDPOINTS and name in self._ledgers[Kind.CLUSTER].refused):
            return True  # It shows among the refusals instead.
        sent = ledger.in_flight.get(name)
        if kind is Kind.CLUSTER:  # Its own acknowledgement may be waiting for another cluster.
            is_current = sent.changes[name] == wanted if sent else not ledger.lacks(name, wanted)
            return is_current and (self._is_warm(name) or name in HOLDERS)  # Its secrets speak for a holder.
        return not sent and name in ledger.held and not ledger.lacks(name, wanted)

    def _is_stranded(self, kind: Kind, name: str) -> bool:
        """Whether the proxy does not ask for it because it refused the resource that would."""
        if kind not in (Kind.SECRET, Kind.FILTER) or self._ledgers[kind].wants(name):
            return False
        refusals = (
            each for by in (Kind.LISTENER, Kind.CLUSTER) for each in self._ledgers[by].refused.values()
        )
        return any(refers_to(each.resource, name) for each in refusals)
