"""Which implicit listeners give way to another namespace. All the rules of a host share its connections."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from isoline.compile.claims import ListenerClaim
from isoline.compile.objects import Seniority
from isoline.identity import Ref
from isoline.model.record import Origin


class AttachedRoute(NamedTuple):
    seniority: Seniority
    ref: Ref

    @property
    def origin(self) -> Origin:
        return Origin(self.ref, ("spec",))


def overruled(implicit: Iterable[ListenerClaim], routes: Iterable[AttachedRoute]) -> dict[Origin, Origin]:
    """By listener: an older object of another namespace, whose connections it would change."""
    losers: dict[Origin, Origin] = {}
    oldest = {each.ref.namespace: each for each in sorted(routes, reverse=True)}
    routes = sorted(oldest.values())[:2]  # One of two namespaces is always another.
    standing: dict[tuple[str, object, object], ListenerClaim] = {}
    for claim in sorted(implicit, key=lambda each: each.seniority):
        namespace = claim.origin.ref.namespace
        older = [each.origin for each in routes if each.seniority < claim.seniority]
        older += (each.origin for each in standing.values() if not _only_outranks(claim, each))
        if winner := next((each for each in older if each.ref.namespace != namespace), None):
            losers[claim.origin] = winner
        else:
            standing.setdefault((namespace, claim.rank[:1], _settings(claim)), claim)
    return losers


def _only_outranks(newer: ListenerClaim, older: ListenerClaim) -> bool:
    """Between two APIs, rank and not age decides the certificate, and nothing else."""
    return newer.rank[:1] != older.rank[:1] and _settings(newer) == _settings(older)


def _settings(claim: ListenerClaim) -> object:
    return claim.stream, claim.termination and replace(claim.termination, certificates=())
