"""Refuses a namespace's wildcards if keeping them off other teams' hosts would cost Envoy too much.

Each such host gets a copy of the wildcard rules that it may still fall through to. Closing those copies
would punish their owners, so the wildcards go instead, and with them the need for copies.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from isoline.compile.claims import Claims, grouped
from isoline.compile.merge.copy_limits import MOST_BYTES, copied_bytes
from isoline.compile.merge.grpc_translation import with_translated_rules
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import Conflict, HostKey, PortKey
from isoline.model.matching.hostnames import broader
from isoline.model.rules import Rule

Exclusions = tuple[tuple[str, Conflict], ...]
"""The wildcards that match a hostname but must have no effect on it, each with its object."""
_Cost = tuple[int, tuple[str, ...]]
"""The bytes that one host copies, and a namespace's wildcards that make it do so."""


class WildcardCopies:
    def __init__(self, graph: Graph, claims: Claims, ports: Callable[[], Iterable[PortKey | None]]) -> None:
        self._graph, self._claims, self._ports = graph, claims, ports
        self._of_routes = graph.memo(self._bytes_of_routes)
        self._refused: Table[str, frozenset[str]] = Table(graph)
        self.sizes: Index[str, tuple[str, int]] = Index(graph)
        """By wildcard: the namespace and bytes of each HTTPProxy. Refused ones count, or this could flap."""

    def refuses(self, namespace: str, wildcard: str) -> bool:
        return wildcard in (self._refused.get(namespace) or ())

    def limited(self, wanted: Table[str, Exclusions]) -> Table[str, tuple[Conflict, ...]]:
        """Without the refused wildcards."""
        self._graph.map(self._graph.group(wanted, self._costs), _refused, into=self._refused)
        return self._graph.map(wanted, self._remaining)

    def _remaining(self, _: str, wanted: Exclusions) -> tuple[Conflict, ...] | None:
        return (
            tuple(each for name, each in wanted if not self.refuses(each.loser.ref.namespace, name)) or None
        )

    def _costs(self, hostname: str, wanted: Exclusions) -> Iterator[tuple[str, _Cost]]:
        wildcards = dict(grouped((each.loser.ref.namespace, name) for name, each in wanted))
        size = 0
        for name in broader(hostname):
            size += self._of_routes(name)
            size += sum(own for namespace, own in self.sizes.members(name) if namespace not in wildcards)
        return ((namespace, (size, names)) for namespace, names in wildcards.items() if size)

    def _bytes_of_routes(self, wildcard: str) -> int:
        keys = (HostKey(port, wildcard) for port in self._ports() if port)
        claims = (claim for key in keys for some in self._claims.rules.members(key) for claim in some)
        return sum(bytes_of(with_translated_rules(each.rules)) for each in claims if each.listener_hostname)


def bytes_of(rules: Sequence[Rule]) -> int:
    return sum(copied_bytes(each, len(rules)) for each in rules)


def _refused(_: str, costs: Mapping[Any, _Cost]) -> frozenset[str] | None:
    if sum(size for size, _ in costs.values()) <= MOST_BYTES:
        return None
    return frozenset(name for _, names in costs.values() for name in names)
