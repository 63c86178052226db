"""The report on an Ingress, whichever front end has compiled it."""

from collections.abc import Iterable, Iterator

from isoline.api.kubernetes.ingress import DEFAULT_BACKEND, UNMATCHED_PATHS, Ingress
from isoline.compile.default_gateway.attachment import DefaultGateway, HostClaim
from isoline.compile.findings import errors, syntax_findings, warnings
from isoline.identity import Ref
from isoline.incremental import Index
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.record import Origin
from isoline.model.reports import Finding, IngressReport


def ingress_report(
    ingress: Ingress,
    claims: Iterable[HostClaim],
    own: Iterable[Finding],
    all_conflicts: Index[Ref, tuple[Conflict, ...]],
    gateway: DefaultGateway,
) -> IngressReport:
    conflicts = {each for some in all_conflicts.members(ingress.ref) for each in some if _is_reported(each)}
    overruled = {Finding(one.loser, "Overruled", one.message) for one in conflicts if not one.is_error}
    refused = {Finding(one.loser, "Refused", one.message) for one in conflicts if one.is_error}
    findings = (
        *syntax_findings(ingress),
        *own,
        *errors(_lacking_ports(claims, gateway), sorted(refused, key=str)),
        *warnings(sorted(overruled, key=str)),
    )
    return IngressReport(generation=ingress.metadata.generation, findings=findings, gateway=gateway.ref)


def _lacking_ports(claims: Iterable[HostClaim], gateway: DefaultGateway) -> Iterator[Finding]:
    ports = gateway.ports()
    for claim in claims:
        for needed, tls in (claim.plain, False), (claim.termination, True):
            if needed and ports[tls] is None:
                message = gateway.lacks_port(tls)
                yield Finding(Origin(claim.origin.ref, ("spec",)), "ErrorIdentifyingListener", message)


def _is_reported(conflict: Conflict) -> bool:
    """A default backend is meant to give way to a rule, and an Ingress has no condition for policies."""
    if conflict.kind is ConflictKind.ATTACHED_POLICY:
        return False
    if conflict.kind is ConflictKind.MATCH and conflict.loser.field == UNMATCHED_PATHS:
        return False
    is_default = conflict.kind is ConflictKind.MATCH and conflict.loser.field == DEFAULT_BACKEND
    return not is_default or conflict.winner.field == DEFAULT_BACKEND
