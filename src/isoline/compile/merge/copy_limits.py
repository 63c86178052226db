"""Limits what one namespace's rules make a Gateway's Envoys hold once for each route.

A route that transcodes has its own descriptor set. One that denies repeated redirects has its own list of
the host's routes. So a few small objects could multiply into all of Envoy's memory.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec.structs import replace

from isoline.compile.claims import RuleClaim
from isoline.compile.fail_closed import closed
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.gateways import Conflict, ConflictKind, Host, HostKey
from isoline.model.policies.transcoding import Transcoding
from isoline.model.record import Origin
from isoline.model.rules import Forward, Rule

MOST_BYTES = 64 << 20
_BYTES_FOR_A_NAME = 64

_Team = tuple[Ref, str, str]
"""A Gateway, the namespace of a root or parent route, and that of the rules. So including another namespace's
rules spends nothing that it needs for its own hosts."""
_Copies = tuple[tuple[Ref, int], ...]


class CopyLimits:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._refused: Table[_Team, frozenset[tuple[HostKey, Ref]]] = Table(graph)

    def count(self, hosts: Table[HostKey, Host]) -> None:
        """A host's `copies` do not depend on what is refused, so this loop ends after one turn."""
        self._graph.map(self._graph.group(hosts, _by_team), _refused, into=self._refused)

    def applied_to(self, key: HostKey, host: Host, claims: Collection[RuleClaim]) -> Host:
        sizes = {
            at: size for at, rule in enumerate(host.rules) if (size := copied_bytes(rule, len(host.rules)))
        }
        if not sizes:
            return host
        copies, rules, conflicts = Counter[tuple[str, Ref]](), list(host.rules), []
        roots = _roots_elsewhere(claims)
        for position, size in sizes.items():
            origin = rules[position].origin
            root = roots.get(origin.ref)
            namespace = root.ref.namespace if root else rules[position].namespace
            copies[namespace, origin.ref] += size
            team = key.port.gateway, namespace, origin.ref.namespace
            if (key, origin.ref) in (self._refused.get(team) or ()):
                rules[position] = closed(rules[position])
                conflicts.append(
                    Conflict(root, Origin(origin.ref, ("spec", "routes")), ConflictKind.INCLUDED_COPY_LIMIT)
                    if root
                    else Conflict(origin, origin, ConflictKind.COPY_LIMIT)
                )
        reported = (*host.conflicts, *dict.fromkeys(conflicts))
        return replace(host, rules=tuple(rules), conflicts=reported, copies=tuple(copies.items()))


def _roots_elsewhere(claims: Iterable[RuleClaim]) -> dict[Ref, Origin]:
    """For each HTTPProxy that a root of another namespace includes, that root."""
    roots = [(each.host_layer.origin.ref, each.rules) for each in claims if each.host_layer]
    return {
        rule.origin.ref: Origin(root, ("spec", "includes"))
        for root, rules in sorted(roots, key=lambda pair: pair[0])
        for rule in rules
        if rule.namespace != root.namespace and rule.origin.ref.kind == root.kind
    }


def copied_bytes(rule: Rule, rules_of_host: int) -> int:
    if not isinstance(rule.action, Forward):
        return 0
    redirects = rule.action.handling.internal_redirects
    size = rules_of_host * _BYTES_FOR_A_NAME if redirects and not redirects.revisits else 0
    transcoding = rule.policies.get(Transcoding) if rule.policies else None
    return size + len(transcoding.descriptor_set) if transcoding else size


def _by_team(key: HostKey, host: Host) -> Iterator[tuple[_Team, _Copies]]:
    by_team: dict[_Team, list[tuple[Ref, int]]] = {}
    for (root_namespace, ref), size in host.copies:
        by_team.setdefault((key.port.gateway, root_namespace, ref.namespace), []).append((ref, size))
    return ((team, tuple(each)) for team, each in by_team.items())


def _refused(_: _Team, by_host: Mapping[HostKey, _Copies]) -> frozenset[tuple[HostKey, Ref]] | None:
    """The smallest are admitted first."""
    wanted = [(size, ref, key) for key, copies in by_host.items() for ref, size in copies]
    wanted.sort(key=lambda each: (*each[:2], each[2].port.number, each[2].hostname))
    total, refused = 0, []
    for size, ref, key in wanted:
        total += size
        if total > MOST_BYTES:
            refused.append((key, ref))
    return frozenset(refused) or None
