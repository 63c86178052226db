"""Renders only the resources that some gRPC client subscribes to, once for all its subscribers."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from isoline.incremental import Graph, Table
from isoline.model.tables import Directory
from isoline.render.output import Kind, Resource
from isoline.render.proxyless import resources

KINDS = (Kind.LISTENER, Kind.TABLE, Kind.CLUSTER, Kind.ENDPOINTS)
"""Nothing else can be rendered here, so no secret can reach a client."""


class Key(NamedTuple):
    kind: Kind
    name: str
    client_namespace: str = ""
    """Set only for a route table."""


Subscriber = Callable[[Key], None]
"""Called with the key of each subscribed resource that changes."""


class Catalog:
    def __init__(self, graph: Graph, directory: Directory) -> None:
        self._graph, self._directory = graph, directory
        self._subscribers: dict[Key, set[Subscriber]] = {}
        self._subscribed: Table[Key, bool] = Table(graph)
        self.resources = graph.map(self._subscribed, self._render)
        self._changed = self.resources.journal()

    def resubscribe(self, subscriber: Subscriber, added: Iterable[Key], dropped: Iterable[Key]) -> None:
        """If a compile is paused, new resources are rendered when it ends."""
        is_paused = not self._graph.is_settled
        for key in added:
            self._subscribers.setdefault(key, set()).add(subscriber)
            self._subscribed.put(key, True)
        for key in dropped:
            self._subscribers[key].remove(subscriber)
            if not self._subscribers[key]:
                del self._subscribers[key]
                self._subscribed.put(key, None)
        if not is_paused:
            self._graph.settle()
            self.notify_subscribers()

    def notify_subscribers(self) -> None:
        """Call this whenever the graph has settled."""
        for key in self._changed:
            for subscriber in self._subscribers.get(key, ()):
                subscriber(key)
        self._changed.clear()

    def count_subscribers(self) -> int:
        return len({subscriber for each in self._subscribers.values() for subscriber in each})

    def _render(self, key: Key, _: bool) -> Resource | None:
        match key.kind:
            case Kind.LISTENER:
                return resources.listener(key.name)
            case Kind.TABLE:
                return resources.table(key.name, self._directory.rules(key.name, key.client_namespace))
            case Kind.CLUSTER:
                return resources.cluster(key.name, self._directory.endpoints(key.name))
            case Kind.ENDPOINTS:
                return resources.assignment(key.name, self._directory.endpoints(key.name))
        return None
