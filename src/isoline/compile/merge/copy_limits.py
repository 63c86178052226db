"""Limits what one namespace's rules make a Gateway's Envoys hold once for each route.

A route that transcodes has its own descriptor set. One that denies repeated redirects has its own list of
the host's routes. So a few small objects could multiply into all of Envoy's memory.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from isoline.compile.fail_closed import closed
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.gateways import Conflict, ConflictKind, Host, HostKey
from isoline.model.policies.transcoding import Transcoding
from isoline.model.rules import Forward, Rule

_MOST_BYTES = 64 << 20
_BYTES_FOR_A_NAME = 64

_Team = tuple[Ref, str]
"""A Gateway and a namespace."""
_Copies = tuple[tuple[Ref, int], ...]


class CopyLimits:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._refused: Table[_Team, frozenset[tuple[HostKey, Ref]]] = Table(graph)

    def count(self, hosts: Table[HostKey, Host]) -> None:
        """A host's `copies` do not depend on what is refused, so this loop ends after one turn."""
        self._graph.map(self._graph.group(hosts, _by_team), _refused, into=self._refused)

    def applied_to(self, key: HostKey, host: Host) -> Host:
        sizes = {at: size for at, rule in enumerate(host.rules) if (size := _size(rule, len(host.rules)))}
        if not sizes:
            return host
        copies, rules, conflicts = Counter[Ref](), list(host.rules), []
        for position, size in sizes.items():
            origin = rules[position].origin
            copies[origin.ref] += size
            if (key, origin.ref) in (self._refused.get((key.port.gateway, origin.ref.namespace)) or ()):
                rules[position] = closed(rules[position])
                conflicts.append(Conflict(origin, origin, ConflictKind.COPY_LIMIT))
        reported = (*host.conflicts, *dict.fromkeys(conflicts))
        return replace(host, rules=tuple(rules), conflicts=reported, copies=tuple(copies.items()))


def _size(rule: Rule, rules_of_host: int) -> int:
    if not isinstance(rule.action, Forward):
        return 0
    redirects = rule.action.handling.internal_redirects
    size = rules_of_host * _BYTES_FOR_A_NAME if redirects and not redirects.revisits else 0
    transcoding = rule.policies.get(Transcoding) if rule.policies else None
    return size + len(transcoding.descriptor_set) if transcoding else size


def _by_team(key: HostKey, host: Host) -> Iterator[tuple[_Team, _Copies]]:
    by_namespace: dict[str, list[tuple[Ref, int]]] = {}
    for ref, size in host.copies:
        by_namespace.setdefault(ref.namespace, []).append((ref, size))
    return (((key.port.gateway, namespace), tuple(each)) for namespace, each in by_namespace.items())


def _refused(_: _Team, by_host: Mapping[HostKey, _Copies]) -> frozenset[tuple[HostKey, Ref]] | None:
    """The smallest are admitted first."""
    wanted = [(size, ref, key) for key, copies in by_host.items() for ref, size in copies]
    wanted.sort(key=lambda each: (*each[:2], each[2].port.number, each[2].hostname))
    total, refused = 0, []
    for size, ref, key in wanted:
        total += size
        if total > _MOST_BYTES:
            refused.append((key, ref))
    return frozenset(refused) or None
