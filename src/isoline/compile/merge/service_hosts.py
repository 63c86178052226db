"""Merges the routes that sidecars follow on one port of a Service."""

from collections.abc import Mapping

from isoline.compile.claims import FallThrough, RuleClaim
from isoline.compile.merge.hosts import ordered_rules
from isoline.compile.merge.settings import with_settings
from isoline.identity import Ref
from isoline.model.gateways import Conflict, ConflictKind, Host, HostKey
from isoline.model.record import Origin
from isoline.model.sidecars import ancestor_of


def service_host(key: HostKey, claims: Mapping[Ref, RuleClaim]) -> Host:
    accepted = [ref for ref, claim in claims.items() if claim.semantics.fall_through is FallThrough.NEVER]
    conflicts: list[Conflict] = []
    if grpc := min((ref for ref in accepted if ref.kind == "GRPCRoute"), default=None):
        losers = sorted(ref for ref in claims if ref.kind != grpc.kind)
        conflicts += (
            Conflict(Origin(ref, ("spec",)), Origin(grpc), ConflictKind.ROUTE_KIND) for ref in losers
        )
        claims = {ref: claim for ref, claim in claims.items() if ref.kind == grpc.kind}
    rules = ordered_rules([*claims.values()], (), None, (), False, conflicts)
    return Host(
        tuple(map(with_settings, rules)),
        Origin(ancestor_of(*key)),
        falls_through=not accepted,
        conflicts=tuple(dict.fromkeys(conflicts)),
    )
