"""What one client has subscribed to, been sent and ACKed, for one resource type."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from isoline.render.output import Kind, Part, Resource, Warming

_WILDCARD_KINDS = (Kind.CLUSTER, Kind.LISTENER, Kind.SCOPE)


class Response(NamedTuple):
    kind: Kind
    nonce: str
    changes: dict[str, Resource | None]


class Nack(NamedTuple):
    resource: Resource
    message: str


class Subscription:
    """A name is in at most one unanswered response. Later changes to it coalesce until the answer."""

    def __init__(self, kind: Kind, cluster_uses: Counter[str], zone: str = "") -> None:
        self.kind, self._zone = kind, zone
        self.wildcard = kind in _WILDCARD_KINDS
        self.opened = False
        self.answered = False
        """Whether the client has had a response of this type, from us or from an earlier server."""
        self._subscribed: dict[str, None] = {}  # A set of thousands is up to five times the size.
        self.subscribed = self._subscribed.keys()
        self.awaited: set[str] = set()
        """Names that the client has subscribed to and had no response for."""
        self.stale: set[str] = set()
        """Names that may need sending."""
        self.held: dict[str, Resource] = {}
        """What the client has ACKed."""
        self.opaque: set[str] = set()
        """The `held` resources that came from an earlier stream. We know only their versions."""
        self.in_flight: dict[str, Response] = {}
        self.nacks: dict[str, Nack] = {}
        self.maybe_applied: dict[str, Resource | None] = {}
        """The changes of a NACKed response. Envoy may have applied some, and does not say which."""
        self._retrying: set[str] = set()
        self._responses: dict[str, Response] = {}
        self._count = 0
        self._cluster_uses = cluster_uses

    @property
    def is_busy(self) -> bool:
        return self.opened and bool(self.in_flight or self.stale)

    @property
    def is_idle(self) -> bool:
        """Whether nothing can be due, not even the first response."""
        return self.answered and not self.stale

    def open(self, versions: Mapping[str, str], known: Mapping[str, Resource]) -> None:
        """Start from the `initial_resource_versions` that the client reports."""
        self.opened, self.answered = True, bool(versions)
        for name, version in versions.items():
            same = known.get(name)
            if same and same.version == version:
                self.adopt(same)
            else:
                self.adopt(Resource(name, version, b""))
                self.opaque.add(name)
        self.stale.update(versions)
        self.awaited = self.awaited.difference(versions)

    def subscribe(self, names: Iterable[str]) -> None:
        for name in map(sys.intern, names):  # One copy for all proxies.
            self._subscribed[name] = None
            self.awaited.add(name)
            self.resend(name)

    def unsubscribe(self, names: Iterable[str]) -> None:
        for name in names:
            self._subscribed.pop(name, None)
            self.awaited.discard(name)
            self.resend(name)

    def resend(self, name: str) -> None:
        """Forget what the client holds under this name, so that it is sent again."""
        if name in self.held or name in self.maybe_applied:
            self._forget(name)
        if response := self.in_flight.pop(name, None):
            self.use(response.changes[name], -1)
        self.nacks.pop(name, None)
        self.stale.add(name)

    def retry_nacked(self) -> None:
        self._retrying = set(self.nacks)
        self.stale |= self._retrying

    def adopt(self, resource: Resource) -> None:
        self.use(resource, +1)
        self._hold(resource)

    def wants(self, name: str) -> bool:
        return self.opened and (self.wildcard or name in self._subscribed)

    def may_remove(self, name: str) -> bool:
        """Whether a removal of this resource is in flight, or was part of a NACKed response."""
        if name in self.maybe_applied and self.maybe_applied[name] is None and name not in self.nacks:
            return True
        return name in self.in_flight and self.in_flight[name].changes[name] is None

    def lacks(self, name: str, resource: Resource | None) -> bool:
        """Whether sending this resource, or its removal, would change what the client holds."""
        held = self.held.get(name)
        if resource is None:
            return held is not None or name in self.maybe_applied
        resource = resource.for_zone(self._zone)
        if name in self.nacks and self.nacks[name].resource.version == resource.version:
            return name in self._retrying
        return held is None or held.version != resource.version or name in self.maybe_applied

    def due(self, wanted: Callable[[str], Resource | None]) -> dict[str, Resource | None]:
        """The changes that can be sent now. Their names stay in `stale` until the caller sends them."""
        if not (self.opened and self.stale):
            return {}
        due = {}
        for name in self.stale:
            if name in self.in_flight or not self.wants(name):
                continue  # The ACK or the subscription marks it stale again.
            if resource := wanted(name):
                resource = resource.for_zone(self._zone)
            if name in self.nacks and self.nacks[name].resource != resource:
                del self.nacks[name]  # The NACK is for an older version.
            # Only wildcard types get removals. For the others, the client unsubscribes.
            if (resource or self.wildcard) and self.lacks(name, resource):
                due[name] = resource
            elif resource and (held := self.held.get(name)) is not resource and _is_same(held, resource):
                self.adopt(resource)
        self.stale = set(due)
        return due

    def send(self, changes: dict[str, Resource | None]) -> list[Response]:
        self.answered = True
        self.awaited.difference_update(changes)
        if not self.awaited:
            self.awaited.clear()  # A set that has been large stays large, and slow to walk.
        if not (self.maybe_applied or self._retrying):
            return [self._dispatch(changes)]
        alone = (self.maybe_applied.keys() | self._retrying) & changes.keys()
        self._retrying -= alone
        batches = [{name: changes.pop(name)} for name in sorted(alone)]
        if changes or not batches:
            batches.append(changes)
        return [self._dispatch(batch) for batch in batches]

    def answer(self, nonce: str, error: str | None) -> Nack | None:
        """Record an ACK or a NACK. A NACK is returned only if the response had a single resource."""
        response = self._responses.pop(nonce, None)
        if response is None:
            return None
        nack = None
        for name, resource in response.changes.items():
            if self.in_flight.get(name) is not response:
                continue
            del self.in_flight[name]
            self.stale.add(name)
            # A resource that Envoy has, or may have, keeps its clusters in use.
            if error is not None and len(response.changes) > 1:
                self.maybe_applied[name] = resource
            elif resource is None:
                self._forget(name)
            elif error is None:
                self.nacks.pop(name, None)
                self._hold(resource)
            else:
                nack = self.nacks[name] = Nack(resource, error)
                self.use(resource, -1)
        if not self.in_flight:
            self.in_flight.clear()  # Frees the room of the largest response.
        return nack

    def use(self, resource: Resource | Part | None, change: int) -> None:
        """Adjust the use counts of the clusters that the resource names. Used clusters are not removed."""
        for cluster in resource.clusters if resource else ():
            if count := self._cluster_uses.get(cluster, 0) + change:
                self._cluster_uses[cluster] = count
            else:
                del self._cluster_uses[cluster]

    def is_used(self, name: str) -> bool:
        return name in self._cluster_uses

    def _hold(self, resource: Resource) -> None:
        if resource.name in self.held or resource.name in self.maybe_applied:
            self._forget(resource.name)
        self.held[resource.name] = resource

    def _forget(self, name: str) -> None:
        self.use(self.held.pop(name, None), -1)
        self.use(self.maybe_applied.pop(name, None), -1)
        self.opaque.discard(name)

    def _dispatch(self, changes: dict[str, Resource | None]) -> Response:
        self._count += 1
        response = self._responses[str(self._count)] = Response(self.kind, str(self._count), changes)
        for name, resource in changes.items():
            self.in_flight[name] = response
            if resource and resource.clusters:
                self.use(resource, +1)
        return response


def _is_same(held: Resource | None, resource: Resource) -> bool:
    return held is not None and held.version == resource.version


def is_warm(cluster: Resource, subscriptions: Mapping[Kind, Subscription]) -> bool:
    name, clusters, endpoints = cluster.name, subscriptions[Kind.CLUSTER], subscriptions[Kind.ENDPOINTS]
    if name in clusters.nacks:
        return True  # A NACKed cluster never warms, so do not wait. Only its own requests fail.
    if cluster.warming is Warming.CLUSTER:
        return name in clusters.held and name not in clusters.in_flight
    return name in endpoints.held or name in endpoints.nacks
