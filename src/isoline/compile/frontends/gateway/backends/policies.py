"""BackendTLSPolicy and XBackendTrafficPolicy: which of them governs a backend, and what it says."""

from collections.abc import Iterator
from typing import TypeVar

from isoline.api.gateway.backends import (
    BackendTLSPolicy,
    BackendTLSPolicyValidation,
    XBackend,
    XBackendTrafficPolicy,
)
from isoline.api.kubernetes.core import Service
from isoline.api.schema.resource import Resource
from isoline.compile.findings import blockers, is_under
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.objects import Seniority, seniority
from isoline.identity import Ref
from isoline.incremental import Index
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.upstreams import UpstreamTLS

Policy = TypeVar("Policy", BackendTLSPolicy, XBackendTrafficPolicy)

BACKEND_KINDS: dict[tuple[str, str], type[Resource]] = {
    (each.group, each.kind): each for each in (Service, XBackend)
}


class Verification(Record, frozen=True):
    """How a backend's certificate is checked. Without `tls` the backend cannot be used."""

    tls: UpstreamTLS | None
    rejections: tuple[Finding, ...] = ()
    unresolved: tuple[Finding, ...] = ()


class _Candidate(Record, frozen=True, order=True):
    seniority: Seniority
    policy: Ref
    sections: frozenset[str | None]


class BackendPolicies:
    def __init__(self, inputs: Inputs) -> None:
        graph, objects = inputs.graph, inputs.objects
        self._objects, self._references = objects, inputs.references
        self.verifications = graph.map(objects.of(BackendTLSPolicy), self._of_policy)
        self._candidates: Index[Ref, _Candidate] = graph.group(objects.of(BackendTLSPolicy), _by_target)
        graph.group(objects.of(XBackendTrafficPolicy), _by_target, into=self._candidates)

    def tls_policy(self, target: Ref, port_name: str, findings: RouteFindings) -> Ref | None:
        """A policy for the port outranks one for the whole Service."""
        winners = self._winners(BackendTLSPolicy.kind, target, findings)
        return winners.get(port_name) or winners.get(None)

    def tls(self, origin: Origin, ref: Ref, gateway: Ref | None) -> UpstreamTLS | Finding:
        """What a BackendTLSPolicy asks of the backendRef at `origin`."""
        policy, verification = self._objects.of(BackendTLSPolicy).get(ref), self.verifications.get(ref)
        if not policy or not verification or not verification.tls:
            obstacle = "cannot be used"
        elif not policy.has_room_for(gateway):
            obstacle = f"has no room for {gateway} in status.ancestors"
        else:
            return verification.tls
        return Finding(origin, "InvalidPolicy", f"gets no traffic, because {ref} asks for TLS and {obstacle}")

    def traffic_policy(self, target: Ref, findings: RouteFindings) -> XBackendTrafficPolicy | None:
        winner = self._winners(XBackendTrafficPolicy.kind, target, findings).get(None)
        policy = winner and self._objects.of(XBackendTrafficPolicy).get(winner)
        return policy if policy and not blockers(policy) else None

    def verification(self, origin: Origin, validation: BackendTLSPolicyValidation) -> Verification:
        pem, unresolved = self._references.authorities(
            origin.at("caCertificateRefs"), validation.ca_certificate_refs, "InvalidKind"
        )
        if validation.well_known_ca_certificates not in (None, "System"):
            finding = Finding(origin.at("wellKnownCACertificates"), "Invalid", "must be System")
            return Verification(None, (finding,))
        if validation.ca_certificate_refs and not pem:
            here = origin.at("caCertificateRefs")
            finding = Finding(here, "NoValidCACertificate", "none of them can be used")
            return Verification(None, (finding,), tuple(unresolved))
        names = validation.subject_alt_names
        dns_names = tuple(each.hostname or "" for each in names if each.type == "Hostname")
        tls = UpstreamTLS(
            server_name=validation.hostname,
            authorities=pem or None,
            dns_names=dns_names if names else (validation.hostname,),
            uris=tuple(each.uri or "" for each in names if each.type == "URI"),
        )
        # The specification fails connections that use any broken reference.
        return Verification(None if unresolved else tls, (), tuple(unresolved))

    def _of_policy(self, ref: Ref, policy: BackendTLSPolicy) -> Verification:
        if errors := blockers(policy):
            return Verification(None, tuple(errors))
        return self.verification(Origin(ref, ("spec", "validation")), policy.spec.validation)

    def _winners(self, kind: str, target: Ref, findings: RouteFindings) -> dict[str | None, Ref]:
        winners: dict[str | None, Ref] = {}
        candidates = (each for each in self._candidates.members(target) if each.policy.kind == kind)
        for candidate in sorted(candidates):
            for section in candidate.sections:
                winner = winners.setdefault(section, candidate.policy)
                findings.use(candidate.policy, winner == candidate.policy)
        return winners


def _by_target(ref: Ref, policy: Policy) -> Iterator[tuple[Ref, _Candidate]]:
    """An invalid policy still claims its targets, so that they never fall back to plaintext."""
    unsure = any(is_under(finding.origin.field, ("spec", "targetRefs")) for finding in blockers(policy))
    sections: dict[Ref, set[str | None]] = {}
    for target in policy.spec.target_refs:
        if (target.group, target.kind) in BACKEND_KINDS or unsure:
            section = None if unsure else getattr(target, "section_name", None)
            key = Ref(target.kind or Service.kind, ref.namespace, target.name)
            sections.setdefault(key, set()).add(section)
    for target_ref, names in sections.items():
        yield target_ref, _Candidate(seniority(policy), ref, frozenset(names))
