"""One Envoy's delta ADS stream, without I/O: requests go in, and `flush` returns what to send now.

Make before break. Clusters, endpoints and secrets go out at once. A resource that names a cluster waits until
that cluster is warm on this Envoy, and a listener waits for its hosts. A cluster is removed last: after Envoy
has ACKed that nothing names it, and requests that had already chosen it have had time to reach it.

A cluster counts as warm when its endpoints are ACKed. Envoy withholds all CDS ACKs while any cluster warms,
so we wait for those only if a cluster needs more than endpoints. For the same reason no cluster may be left
warming: if a resource that it subscribes to is gone, Envoy is sent the removal.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from isoline.identity import Ref
from isoline.render.filters import filter_list
from isoline.render.listeners.filter_chains import MANAGER_PREFIX
from isoline.render.listeners.internal_listeners import INTERNAL, listener_of
from isoline.render.names import COPY, SCOPE_ANCHOR, routed_as
from isoline.render.output import Kind, Resource, Update
from isoline.render.routes.nacks import owner, refers_to
from isoline.xds.delta.chains import ChainRollout, discovered_secrets
from isoline.xds.delta.filter_list import FilterList
from isoline.xds.delta.hosts import HostRollout
from isoline.xds.delta.pending_acks import PendingAcks
from isoline.xds.delta.secrets import SecretRepair
from isoline.xds.delta.shared_parts import SharedParts
from isoline.xds.progress import PendingChange, RefusalReport
from isoline.xds.snapshot import Snapshot
from isoline.xds.subscription import Nack, Response, Subscription, is_warm

CLUSTER_LINGER = 10.0
"""Seconds. As long as a request may wait for an authorization server."""
LISTENER_RETRY = 1.0
"""Seconds. A listener is usually refused because its port is taken, which may pass."""
_ROUTING = Kind.LISTENER, Kind.CHAIN, Kind.FILTER, Kind.TABLE, Kind.SCOPE


class Request(NamedTuple):
    kind: Kind
    subscribe: Sequence[str] = ()
    unsubscribe: Sequence[str] = ()
    versions: Mapping[str, str] = {}
    nonce: str = ""
    error: str | None = None


class Session:
    def __init__(
        self,
        snapshot: Snapshot,
        proxy: str,
        address: str = "",
        is_of_other_release: bool = False,
        zone: str = "",
    ) -> None:
        self.proxy, self.address, self._is_of_other_release = proxy, address, is_of_other_release
        self._snapshot = snapshot
        self._cluster_uses: Counter[str] = Counter()
        self._subscriptions = {kind: Subscription(kind, self._cluster_uses, zone) for kind in Kind}
        self._hosts = HostRollout(
            snapshot,
            self._subscriptions[Kind.TABLE],
            self._subscriptions[Kind.SCOPE],
            self._subscriptions[Kind.LISTENER],
        )
        self._shared_parts = SharedParts(snapshot.parts, self._hosts, CLUSTER_LINGER)
        self._filter_lists = {
            name: FilterList(name, snapshot, self._subscriptions[Kind.FILTER]) for name in filter_list.LISTS
        }
        self._listener_changes: dict[str, int] = {}
        self._latest_change = 0
        self._opening_change = 0
        """The latest change when Envoy subscribed to LDS. The first listeners wait for hosts up to it."""
        self._retire_at: dict[str, float] = {}
        self._chains = ChainRollout(snapshot, self._subscriptions)
        self._secrets = SecretRepair(snapshot, self._subscriptions[Kind.SECRET])
        self._retry_listeners_at: float | None = None
        self._has_nacked = False
        self._inherited = False
        """Envoy has routes from an earlier stream. We cannot read them, so any cluster may be in use."""
        self._hosts.changed(snapshot.parts, 0)
        self._pending_acks = PendingAcks(snapshot, self._subscriptions, self._is_warm)
        for kind, resources in snapshot.resources.items():
            self._subscriptions[kind].stale.update(resources)

    @property
    def settled(self) -> bool:
        """Whether Envoy has ACKed or NACKed its whole configuration."""
        return self._routing_settled() and not any(each.is_busy for each in self._subscriptions.values())

    @property
    def may_take_traffic(self) -> bool:
        """While this is False, Envoy has no open port, and will open them with every change made so far."""
        return self._subscriptions[Kind.LISTENER].opened or self._inherited

    @property
    def _keeps_routing(self) -> bool:
        return not self._snapshot.live or (self._is_of_other_release and self._inherited)

    @property
    def next_deadline(self) -> float | None:
        """When `flush` must be called even if no request or change arrives."""
        deadlines = [
            *self._retire_at.values(),
            *self._shared_parts.deadlines.values(),
            self._chains.deadline,
            self._retry_listeners_at,
        ]
        return None if self._keeps_routing else min(filter(None, deadlines), default=None)

    def refusals(self) -> Iterator[RefusalReport]:
        """What Envoy has refused of the current snapshot."""
        for kind in Kind if self._has_nacked else ():
            for nack in self._nacks_of(kind):
                name = nack.resource.name
                users = self._users_of(name) if kind is Kind.CLUSTER else ()
                yield RefusalReport(f"{kind.name.lower()} {name}", nack.message, users, (kind, name))
        for (listener, hostname), nacked_routes in self._snapshot.nacked_routes.items():
            for route, nacked in nacked_routes.items():
                owners = tuple(filter(None, [owner(route)]))
                yield RefusalReport(f"a rule for host {hostname} on {listener}", nacked.message, owners)

    def pending_changes(self) -> Iterator[PendingChange]:
        """What Envoy does not serve yet, including the secrets and filters of listeners that it has ACKed."""
        if not self._snapshot.live:
            yield PendingChange(0, None, "keeps its last configuration, since its Gateway is not compiled")
        elif self._keeps_routing:
            yield PendingChange(0, None, "keeps its routes until it restarts with this release's bootstrap")
        elif self._kept_listeners():
            yield PendingChange(0, None, "keeps its listeners, since its Gateway is not accepted")
        elif not self._subscriptions[Kind.LISTENER].answered:
            yield PendingChange(0, None, "is starting")
        else:
            yield from self._hosts.pending_changes()
            yield from self._pending_acks.pending_changes()

    def changed(self, update: Update, change: int) -> None:
        """`change` numbers the updates from 1. What existed when Envoy connected is change 0."""
        self._latest_change = change
        self._hosts.changed(self._shared_parts.to_roll_out(update.parts), change)
        for kind, name in update.resources:
            self._subscriptions[kind].stale.add(name)
            self._subscriptions[kind].nacks.pop(name, None)
            self._pending_acks.changed(kind, name, change)
            if kind is Kind.LISTENER:
                self._listener_changes[name] = change
                self._chains.changed(name)
            elif kind is Kind.SECRET:
                self._secrets.changed(name)

    def receive(self, request: Request) -> None:
        subscription = self._subscriptions[request.kind]
        self._chains.has_answered |= bool(request.nonce)
        self._has_nacked |= request.error is not None
        nack = subscription.answer(request.nonce, request.error)
        if nack and request.kind is Kind.TABLE:
            del subscription.nacks[nack.resource.name]  # The bisector decides what is sent next.
            self._hosts.staged.on_nack(*nack)
        elif request.kind is Kind.SECRET:
            self._secrets.answered(request.nonce, request.error, nack)
        if not subscription.wildcard:
            subscription.unsubscribe(request.unsubscribe)
            subscription.subscribe(request.subscribe)
        if not subscription.opened:
            # Envoy subscribes to clusters first, unless a cluster is warming and needs its endpoints again.
            is_warming = request.kind is Kind.ENDPOINTS and not self._subscriptions[Kind.CLUSTER].opened
            subscription.open({} if is_warming else request.versions, self._snapshot.resources[request.kind])
            self._inherited |= bool(request.versions)
            self._take_over(request.kind, request.versions)
            if request.kind is Kind.LISTENER and not request.versions:
                self._opening_change = self._latest_change

    def is_one_of_many(self, request: Request) -> bool:
        """Whether another request is sure to follow, so that one flush will do for both.

        A starting Envoy asks for each chain's secret separately, before it ACKs those chains. And a new
        host's table is answered just before its scope.
        """
        if request.kind is Kind.TABLE and request.nonce:
            return bool(self._subscriptions[Kind.SCOPE].in_flight)
        is_subscription = request.kind is Kind.SECRET and not request.nonce
        return is_subscription and bool(self._subscriptions[Kind.CHAIN].in_flight)

    def _take_over(self, kind: Kind, names: Iterable[str]) -> None:
        """Some of what Envoy already holds may have been removed while it was disconnected."""
        if kind is Kind.LISTENER:
            self._pending_acks.inherit(kind, names)
        elif kind is Kind.SCOPE:
            self._hosts.inherit(names)

    def flush(self, now: float) -> list[Response]:
        if self._keeps_routing:  # Pods still move and certificates still expire.
            return [*self._secrets.flush(), *self._send(Kind.ENDPOINTS)]
        responses = [
            *self._send(Kind.RUNTIME),
            *self._send_clusters(now),
            *self._secrets.flush(),
            *self._retry_after_repair(now),
            *self._send(Kind.ENDPOINTS),
            *self._send_gone(Kind.SECRET),
            *self._send_gone(Kind.ENDPOINTS),
            *self._send_filters(),
            *self._end_kept_streams(),
            *self._send_hosts(now),
            *self._send(Kind.CHAIN),
            *self._chains.finish(now),
            *self._send_listeners(now),
        ]
        if self._inherited and self._routing_settled() and not self._keeps_opaque_routing():
            self._inherited = False
            responses += self._send_filters()
        if self._subscriptions[Kind.LISTENER].answered:  # Until then, they are not reported one by one.
            self._pending_acks.drop_confirmed()
        return responses

    def _due(
        self, kind: Kind, wanted: Callable[[str], Resource | None] | None = None
    ) -> dict[str, Resource | None]:
        return self._subscriptions[kind].due(wanted or self._snapshot.resources[kind].get)

    def _dispatch(self, kind: Kind, changes: dict[str, Resource | None]) -> list[Response]:
        subscription = self._subscriptions[kind]
        if not changes and (subscription.answered or not subscription.opened or not subscription.wildcard):
            return []
        subscription.stale -= changes.keys()
        return subscription.send(changes)

    def _send(self, kind: Kind) -> list[Response]:
        if not self._subscriptions[kind].stale:
            return []
        return self._dispatch(kind, {name: due for name, due in self._due(kind).items() if due})

    def _send_filters(self) -> list[Response]:
        for listed in self._filter_lists.values():
            listed.update(self._may_be_used)
        if not self._subscriptions[Kind.FILTER].stale:
            return []
        due = self._due(Kind.FILTER, self._filter).items()
        ready = ((name, each) for name, each in due if each and self._clusters_are_warm(each))
        return self._dispatch(Kind.FILTER, dict(ready))

    def _kept_listeners(self) -> set[str]:
        wanted, stale = self._snapshot.resources[Kind.LISTENER], self._subscriptions[Kind.LISTENER].stale
        return {name for name in stale if name in wanted and wanted[name].is_guess} if stale else set()

    def _end_kept_streams(self) -> list[Response]:
        """A kept listener still has a deleted route's chain. Without its filter, that closes connections."""
        if not (kept := self._kept_listeners()):
            return []
        filters = self._subscriptions[Kind.FILTER]
        gone = filters.held.keys() - self._snapshot.resources[Kind.FILTER].keys() - filters.in_flight.keys()
        streams = [
            name for name in gone if name.partition("/")[0] in kept and f"/{MANAGER_PREFIX}" not in name
        ]
        return self._dispatch(Kind.FILTER, dict.fromkeys(streams))

    def _filter(self, name: str) -> Resource | None:
        if listed := self._filter_lists.get(name):
            return listed.resource()
        return self._snapshot.resources[Kind.FILTER].get(name)

    def _retry_after_repair(self, now: float) -> list[Response]:
        """Retry the clusters and listeners that Envoy may have NACKed because of a secret, now repaired."""
        clusters = self._subscriptions[Kind.CLUSTER]
        if not self._secrets.has_ended or clusters.in_flight:
            return []
        self._secrets.has_ended = False
        clusters.retry_nacked()
        self._subscriptions[Kind.LISTENER].retry_nacked()
        self._subscriptions[Kind.CHAIN].retry_nacked()
        return self._send_clusters(now)

    def _send_gone(self, kind: Kind) -> list[Response]:
        """Send removals for subscribed names that do not exist, so that Envoy stops waiting for them."""
        if not (gone := self._subscriptions[kind].awaited.difference(self._snapshot.resources[kind])):
            return []
        if kind is Kind.SECRET:
            # A listener must keep warming until it is replaced, and not serve without its certificate.
            listeners = self._subscriptions[Kind.LISTENER]
            sent = (response.changes[name] for name, response in listeners.in_flight.items())
            known = [each for each in (*listeners.held.values(), *sent) if each]
            gone -= discovered_secrets(known)
            gone = {name for name in gone if not any(refers_to(each, name) for each in known)}
        return self._dispatch(kind, dict.fromkeys(gone))

    def _send_clusters(self, now: float) -> list[Response]:
        subscription, wanted = self._subscriptions[Kind.CLUSTER], self._snapshot.resources[Kind.CLUSTER]
        if subscription.is_idle and not self._retire_at:
            return []
        changes: dict[str, Resource | None] = {}
        for name, cluster in self._due(Kind.CLUSTER).items():
            if cluster:
                changes[name] = cluster
            else:
                subscription.stale.remove(name)
                self._retire_at[name] = now + CLUSTER_LINGER
        for name, deadline in list(self._retire_at.items()):
            if name in wanted:
                del self._retire_at[name]
            elif self._may_be_used(name):
                self._retire_at[name] = now + CLUSTER_LINGER
            elif deadline <= now:
                del self._retire_at[name]
                changes[name] = None
        for name in changes:
            # A changed cluster waits for its endpoints again, but does not resubscribe.
            self._subscriptions[Kind.ENDPOINTS].resend(name)
        return self._dispatch(Kind.CLUSTER, changes)

    def _send_hosts(self, now: float) -> list[Response]:
        if not any(self._subscriptions[kind].opened for kind in _ROUTING):
            return []  # A starting Envoy loads its clusters first. Going through every host would delay them.
        # Use the next change number, so that no object that is Ready becomes pending again.
        self._shared_parts.retire(now, self._may_be_used, self._latest_change + 1)
        self._hosts.advance(self._is_warm)
        if not self._subscriptions[Kind.TABLE].stale and self._subscriptions[Kind.SCOPE].is_idle:
            return []
        tables = self._due(Kind.TABLE, self._hosts.staged.to_send)
        scopes = self._due(Kind.SCOPE, self._hosts.staged.scopes.get)
        if self._inherited:
            # A partly staged table must not replace a complete one from an earlier stream.
            opaque = self._subscriptions[Kind.TABLE].opaque.intersection(tables)
            waiting = (opaque & self._hosts.incomplete_tables()) | self._hosts.tables_to_hold(opaque)
            tables = {name: table for name, table in tables.items() if name not in waiting}
            if not self._hosts.caught_up:
                scopes = {name: scope for name, scope in scopes.items() if scope}
        return [*self._dispatch(Kind.TABLE, tables), *self._dispatch(Kind.SCOPE, scopes)]

    def _send_listeners(self, now: float) -> list[Response]:
        subscription = self._subscriptions[Kind.LISTENER]
        if self._retry_listeners_at is not None and self._retry_listeners_at <= now:
            subscription.retry_nacked()
            self._retry_listeners_at = None
        elif self._retry_listeners_at is None and subscription.nacks:
            self._retry_listeners_at = now + LISTENER_RETRY
        if subscription.is_idle:
            return []
        due = sorted(
            self._due(Kind.LISTENER, self._listener).items(), key=lambda each: each[0] != SCOPE_ANCHOR
        )
        ready = {name: listener for name, listener in due if not listener or self._can_open(listener, now)}
        if len(ready) < len(due) and not subscription.answered:
            return []  # Envoy turns ready on its first LDS response, so that must be complete.
        is_starting = not subscription.answered
        return [
            self._chains.completed(each, now, is_starting) for each in self._dispatch(Kind.LISTENER, ready)
        ]

    def _listener(self, name: str) -> Resource | None:
        """Internal listeners are never removed: running requests may need them, and idle ones are free."""
        kept = self._subscriptions[Kind.LISTENER].held.get(name) if name in INTERNAL else None
        return self._snapshot.resources[Kind.LISTENER].get(name) or kept

    def _may_be_used(self, name: str) -> bool:
        return name in self._cluster_uses or self._inherited

    def _can_open(self, listener: Resource, now: float) -> bool:
        if listener.is_guess:
            return False
        change = max(self._listener_changes.get(listener.name, 0), self._opening_change)
        is_ready = self._clusters_are_warm(listener) and self._hosts.ready_for(
            routed_as(listener.name), change
        )
        return is_ready and self._chains.may_send(listener, now)

    def _clusters_are_warm(self, resource: Resource) -> bool:
        return all(map(self._is_warm, resource.clusters))

    def _is_warm(self, name: str) -> bool:
        if not self._is_state_ready(name):
            return False
        cluster = self._snapshot.resources[Kind.CLUSTER].get(name)
        # Do not wait for a missing cluster: only its own requests fail.
        return cluster is None or is_warm(cluster, self._subscriptions)

    def _is_state_ready(self, name: str) -> bool:
        """Whether routes may use this filter, copy, bucket or internal listener. True for other names."""
        listeners, bucket = self._subscriptions[Kind.LISTENER], (listener_of(name), name)
        is_starting = listeners.opened and not listeners.answered  # It serves nothing until all is loaded.
        if listed := filter_list.list_of(name):
            return is_starting or self._filter_lists[listed].has(name)
        if name.startswith(COPY):
            return is_starting or self._hosts.has_copy(name)
        if name in INTERNAL and name in self._snapshot.resources[Kind.LISTENER]:
            # If it is NACKed, only its own requests fail. An Envoy with older routes keeps those instead.
            return is_starting or name in listeners.held or (name in listeners.nacks and not self._inherited)
        return is_starting or bucket not in self._snapshot.parts or self._hosts.has_arrived(bucket)

    def _routing_settled(self) -> bool:
        busy = any(self._subscriptions[kind].is_busy for kind in _ROUTING)
        return self._subscriptions[Kind.LISTENER].answered and self._hosts.settled and not busy

    def _keeps_opaque_routing(self) -> bool:
        """Whether Envoy has NACKed the replacement of a resource that it has from an earlier stream."""
        return any(
            nack.resource.name in self._subscriptions[kind].opaque
            for kind in _ROUTING
            for nack in self._nacks_of(kind)
        )

    def _nacks_of(self, kind: Kind) -> Iterable[Nack]:
        if kind is Kind.TABLE:
            return self._hosts.staged.unfixable_nacks()
        return self._subscriptions[kind].nacks.values()

    def _users_of(self, cluster: str) -> tuple[Ref, ...]:
        parts = (part for part in self._snapshot.parts.values() if cluster in part.clusters)
        return tuple(sorted({user for part in parts for name, user in part.users if name == cluster}))
