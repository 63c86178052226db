"""Gateways, listeners, routes and backends as a graph, each node with its health."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field

from isoline.analyze.documents import Document
from isoline.identity import FieldPath, Ref
from isoline.model.gateways import Stream
from isoline.model.rules import Rule
from isoline.view.source import Problem


class Health(enum.IntEnum):
    """Sorts worst first."""

    ERROR = 0
    WARNING = 1
    OK = 2

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(slots=True, eq=False)
class Node:
    id: str
    ref: Ref
    health: Health = Health.OK
    note: str = ""
    """The reason for its health."""
    spec_field: FieldPath = ()
    """Where its object declares it."""

    def degrade(self, health: Health, note: str) -> None:
        if health < self.health:
            self.health, self.note = health, note


@dataclass(slots=True, eq=False, kw_only=True)
class ListenerNode(Node):
    """Its `ref` is the Gateway or ListenerSet that declares it."""

    gateway: Ref
    name: str
    protocol: str
    port: int
    hostname: str | None = None
    routes: int = 0


@dataclass(slots=True, eq=False, kw_only=True)
class BackendNode(Node):
    port: int | None = None
    """None if the object does not exist."""
    ready_endpoints: int = 0


@dataclass(slots=True, eq=False, kw_only=True)
class RouteNode(Node):
    gateways: tuple[Ref, ...]
    """The Gateways that the route names as parents."""
    listeners: tuple[ListenerNode, ...] = ()
    """The listeners that serve the route."""
    backends: dict[BackendNode, None] = field(default_factory=dict)
    hostnames: tuple[str, ...] = ()
    served_hostnames: tuple[str, ...] = ()
    """A route for any host has those of its listeners."""
    rules: tuple[tuple[Rule, ...] | Stream, ...] = ()
    """The route's rules on each host. Hosts with equal rules share one entry."""
    text: str = ""
    """The text that a search matches against."""


@dataclass(slots=True)
class Topology:
    """Once it is complete, routes and problems are in order, the worst first."""

    gateways: dict[Ref, Node] = field(default_factory=dict)
    listeners: list[ListenerNode] = field(default_factory=list)
    routes: list[RouteNode] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    details: dict[str, Document | None] = field(default_factory=dict)
    """By id, for the nodes that a page has asked about. Finding their lines is too slow to repeat."""


def has_all(words: Iterable[str], text: str) -> bool:
    return all(word in text for word in words)
