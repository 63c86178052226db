"""Brings one Envoy's route tables up to the snapshot, one virtual host at a time.

A host's new routes are staged once its clusters are warm, so a slow cluster delays no other host in the
table. A request that a host does not match falls through to a broader host, so when both change, a rule may
be moving between them. The narrower host then first gets a bridge (its new rules, then its old ones), the
broader host changes next, and only then does the narrower host lose its old rules.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.render.names import COPY, copied_host
from isoline.render.output import Part, PartKey, Resource, RouteTable, bridge
from isoline.xds.delta.tables import StagedTables
from isoline.xds.progress import PendingChange
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Subscription


@dataclass(slots=True)
class _HostUpdate:
    """A change to one host that Envoy has not ACKed yet."""

    first_change: int
    last_change: int
    staged: bool = False
    bridged: bool = False
    table: RouteTable | None = None
    """The table in which the host was last staged."""


class HostRollout:
    def __init__(
        self, snapshot: Snapshot, tables: Subscription, scopes: Subscription, listeners: Subscription
    ) -> None:
        self._snapshot = snapshot
        self._tables, self._scopes, self._listeners = tables, scopes, listeners
        self._updates: dict[PartKey, _HostUpdate] = {}
        self.staged = StagedTables(snapshot, tables, scopes)
        self._blocked: dict[str, dict[PartKey, _HostUpdate]] = {}
        """The updates of each unfixable table. They resume when that table changes."""
        self._stale_scopes: set[str] = set()

    @property
    def settled(self) -> bool:
        return not self._updates

    @property
    def caught_up(self) -> bool:
        """Whether Envoy has ACKed all the hosts that existed when it connected."""
        return all(update.first_change for update in self._updates.values())

    def changed(self, keys: Iterable[PartKey], change: int) -> None:
        for key in keys:
            earlier = self._updates.get(key) or _HostUpdate(change, change)
            self._updates[key] = _HostUpdate(earlier.first_change, change, table=earlier.table)

    def has_arrived(self, key: PartKey) -> bool:
        return key not in self._updates or self._arrived(key, self._updates[key])

    def has_copy(self, name: str) -> bool:
        """Whether a wildcard may name this copy. One that is in use changes after the wildcard."""
        return self._is_in_use(name) or self.has_arrived((copied_host(name)[0], name))

    def inherit(self, scopes: Iterable[str]) -> None:
        """Envoy has these scopes from an earlier stream. Some may belong to deleted hosts."""
        self._stale_scopes = set(scopes)

    def advance(self, is_warm: Callable[[str], bool]) -> None:
        # A step that changes no table gets no ACK to trigger the next step, so loop here.
        while self._step(is_warm):
            pass
        if self._tables.opened:  # Until then, the removal of a scope would seem to be ACKed at once.
            stale = self._stale_scopes.difference(self.staged.scopes)
            self._stale_scopes = {name for name in stale if name in self._scopes.held}

    def _step(self, is_warm: Callable[[str], bool]) -> bool:
        self._drop_finished()
        held_back = {
            wider
            for key, update in (self._updates.items() if self._tables.held else ())
            if not (self._arrived(key, update) or self._goes_with_broader_hosts(key, update))
            for wider in self._broader_updates(key)
            if update.first_change <= self._updates[wider].last_change
        }
        progressed = False
        for key, update in self._updates.items():
            waits = self._broader_updates(key) if update.bridged else update.staged
            if waits or key in held_back:
                continue
            part = self._snapshot.acceptable_part(key)
            if part is None or all(map(is_warm, part.clusters)):
                self._stage(key, update, part)
                progressed = True
        return progressed

    def _drop_finished(self) -> None:
        for name in [each for each in self._blocked if not self.staged.is_unfixable(each)]:
            for key, update in self._blocked.pop(name).items():
                _merge(self._updates, key, update)
        # A new dict, because one that has been large stays slow to walk.
        updates, self._updates = self._updates, {}
        for key, update in updates.items():
            if update.bridged or not self._arrived(key, update):
                self._updates[key] = update
            elif update.table and self.staged.is_unfixable(update.table.name):
                _merge(self._blocked.setdefault(update.table.name, {}), key, update)

    def _goes_with_broader_hosts(self, key: PartKey, update: _HostUpdate) -> bool:
        """A table from an earlier stream can only be replaced whole, so its hosts change together."""
        return update.table is not None and update.table.name in self._tables.opaque and is_wildcard(key[1])

    def incomplete_tables(self) -> set[str]:
        parts = (self._snapshot.parts.get(key) for key, update in self._updates.items() if not update.staged)
        return {part.table.name for part in parts if part}

    def tables_to_hold(self, opaque: set[str]) -> set[str]:
        """The outdated tables from an earlier stream that must not be replaced yet.

        A rule may have moved from a wildcard to a host that Envoy lacks, so the tables of such hosts go
        first. The others then change together.
        """
        waiting: set[str] = set()
        for name in opaque & self.staged.by_table.keys():
            table, parts = self.staged.by_table[name]
            if ANY_HOST not in parts:
                continue
            first = self._tables_of_new_hosts(table.listener) - {name} if self._scopes.opened else set()
            if first or not self._scopes.opened:
                staged = self.staged.by_table.items()
                own = {each for each, (other, _) in staged if other.listener == table.listener}
                waiting |= (opaque & own) - first
        return waiting

    def _tables_of_new_hosts(self, listener: str) -> set[str]:
        parts = (self._snapshot.parts.get(key) for key in self._updates if key[0] == listener)
        return {
            part.table.name
            for part in parts
            if part and part.scope and not self.staged.is_unfixable(part.table.name)
            if part.scope.name not in self._scopes.held or part.table.name not in self._tables.held
        }

    def ready_for(self, listener: str, change: int) -> bool:
        """Whether the listener's hosts, up to this change number, are ready for the listener to be sent."""
        for key, update in self._updates.items():
            if key[0] != listener or update.first_change > change:
                continue
            # On a first start, Envoy asks for tables only once it has the listener.
            loads_first = self._listeners.answered and update.table is not None
            if not (self._arrived(key, update) if loads_first else update.staged):
                return False
        return True

    def pending_changes(self) -> Iterator[PendingChange]:
        for (listener, hostname), update in self._updates.items():
            # A host that waits for its own cluster does not block later changes to other hosts.
            last = None if update.staged else update.last_change
            activity = "is taking" if update.staged else "waits for the backends of"
            yield PendingChange(update.first_change, last, f"{activity} host {hostname} on {listener}")
        for name in self._stale_scopes:
            yield PendingChange(0, None, f"still has host {name}")
        for name in self._tables.opaque:
            if name in self.staged.by_table and not self.staged.is_unfixable(name):
                yield PendingChange(0, None, f"is taking table {name}")

    def _broader_updates(self, key: PartKey) -> list[PartKey]:
        if len(self._updates) < 2:
            return []
        listener, hostname = key
        widest = self.staged.parts.get((listener, ANY_HOST))
        if listener not in self._listeners.held or not widest or widest.table.name not in self._tables.held:
            return []  # The port serves no HTTP yet, so the order does not matter.
        wider = [] if hostname.startswith(COPY) else [*broader(hostname)]
        copies = (f"{COPY}{listener}/{each}" for each in wider)
        keys = ((listener, each) for each in (*wider, *filter(self._is_in_use, copies)))
        return [each for each in keys if each in self._updates]

    def _is_in_use(self, copy: str) -> bool:
        """Whether some wildcard that Envoy has, or is being sent, may fall through to this copy."""
        update = self._updates.get((copied_host(copy)[0], copy)) if copy in self._tables.opaque else None
        is_inherited = update is not None and not update.first_change and copy in self._scopes.held
        return is_inherited or self._tables.is_used(copy)

    def _stage(self, key: PartKey, update: _HostUpdate, part: Part | None) -> None:
        old = self.staged.parts.get(key)
        if old and old != part and self._broader_updates(key):
            part, update.bridged = bridge(part, old) if part else old, True
        else:
            update.bridged = False
        if part is None and self._tables.is_used(key[1]):
            part = old  # `SharedParts` removes it later.
        update.staged = True
        update.table = part.table if part else old.table if old else update.table
        self.staged.set(key, part)

    def _arrived(self, key: PartKey, update: _HostUpdate) -> bool:
        """Whether Envoy has ACKed what is staged for this host."""
        if not update.staged or update.table is None:
            return update.staged
        name = update.table.name
        part, held = self.staged.parts.get(key), self._tables.held.get(name)
        if self.staged.is_unfixable(name) or (held is None and key[0] in self._listeners.nacks):
            return True  # No ACK will ever come.
        if name in self._tables.maybe_applied or (part and not self._is_reachable(part)):
            return False
        if sent := self._tables.in_flight.get(name):  # The response in flight may undo what Envoy holds.
            return _has_part(held, key, part) and _has_part(sent.changes[name], key, part)
        staged = self.staged.assembled(name) if held else None
        return bool(staged and held and staged.version == held.version) or _has_part(held, key, part)

    def _is_reachable(self, part: Part) -> bool:
        """Whether Envoy has the scope that leads to the host's table, and will keep it."""
        scope = part.scope
        return scope is None or (scope.name in self._scopes.held and not self._scopes.may_remove(scope.name))


def _merge(updates: dict[PartKey, _HostUpdate], key: PartKey, update: _HostUpdate) -> None:
    kept = updates.setdefault(key, update)
    kept.first_change = min(kept.first_change, update.first_change)
    kept.table = kept.table or update.table


def _has_part(table: Resource | None, key: PartKey, part: Part | None) -> bool:
    """Whether the table is known to contain `part` or, if `part` is None, to lack the host."""
    if part is not None:
        return table is not None and part in table.parts
    return table is None or (bool(table.content) and all(each.hostname != key[1] for each in table.parts))
