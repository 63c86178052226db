"""The status and findings of backend policies and XBackends, for each Gateway that uses them."""

from collections.abc import Collection, Iterator, Sequence

from isoline.api.gateway.backends import (
    MAX_ANCESTORS,
    BackendTLSPolicy,
    Policy,
    XBackend,
    XBackendTrafficPolicy,
)
from isoline.api.kubernetes.core import Service
from isoline.compile.findings import (
    blockers,
    condition_of,
    errors,
    resolved_refs,
    syntax_findings,
    unsupported,
    warnings,
)
from isoline.compile.frontends.gateway.backends.policies import BACKEND_KINDS, BackendPolicies, Verification
from isoline.compile.frontends.gateway.backends.xbackends import CheckedBackend, XBackends
from isoline.compile.objects import Objects
from isoline.compile.policies import sessions
from isoline.compile.resolve.reference_grants import kind_name
from isoline.identity import Ref
from isoline.incremental import Index
from isoline.model.record import Origin
from isoline.model.reports import Finding, Parent, ParentReport, PolicyReport, RouteReport, distinct


class BackendReporter:
    def __init__(
        self,
        objects: Objects,
        policies: BackendPolicies,
        xbackends: XBackends,
        users: Index[Ref, frozenset[tuple[Ref, bool]]],
    ) -> None:
        self._objects, self._policies, self._users = objects, policies, users
        self._xbackends = xbackends

    def of_tls_policy(self, ref: Ref, policy: BackendTLSPolicy) -> PolicyReport:
        verification = self._policies.verifications.get(ref) or Verification(None)
        ignored = [
            Finding(Origin(ref, ("spec", "options", key)), "UnknownField", "is ignored")
            for key in policy.spec.options
        ]
        rejections = [*verification.rejections, *self._absent_ports(ref, policy)]
        return self._policy_report(policy, rejections, verification.unresolved, ignored)

    def of_traffic_policy(self, ref: Ref, policy: XBackendTrafficPolicy) -> PolicyReport:
        persistence, origin = policy.spec.session_persistence, Origin(ref, ("spec", "sessionPersistence"))
        ignored = list(sessions.unsupported_fields(origin, persistence)) if persistence else []
        if policy.spec.retry_constraint:
            message = "counts the retries under way at one time, so its intervals are ignored"
            ignored.append(Finding(Origin(ref, ("spec", "retryConstraint")), "UnsupportedValue", message))
        return self._policy_report(policy, blockers(policy), (), ignored)

    def of_xbackend(self, ref: Ref, backend: CheckedBackend) -> RouteReport | PolicyReport:
        resource = backend.resource
        ignored = list(self._xbackends.lacks(resource))
        if persistence := resource.spec.session_persistence:
            ignored += sessions.unsupported_fields(Origin(ref, ("spec", "sessionPersistence")), persistence)
        conditions = (
            condition_of("Accepted", backend.rejections, "The backend is accepted"),
            *unsupported(resource, ignored),
        )
        entries = tuple(
            ParentReport(_parent(gateway), gateway, conditions) for gateway in self._gateways(ref)
        )
        findings = distinct(syntax_findings(resource) + errors(backend.rejections) + warnings(ignored))
        # The CRD that has `port.port` is the one that has `status.parents`.
        kind = RouteReport if resource.spec.port.port else PolicyReport
        return kind(entries, generation=resource.metadata.generation, findings=findings)

    def _gateways(self, ref: Ref) -> dict[Ref, bool]:
        """Each Gateway whose routes use the object, and whether the object takes effect there."""
        return dict(sorted(frozenset().union(*self._users.members(ref))))

    def _policy_report(
        self,
        policy: BackendTLSPolicy | XBackendTrafficPolicy,
        rejections: Sequence[Finding],
        unresolved: Sequence[Finding],
        ignored: Sequence[Finding],
    ) -> PolicyReport:
        outranked = Finding(
            Origin(policy.ref, ("spec", "targetRefs")), "Conflicted", "an older policy has the same target"
        )
        gateways = self._gateways(policy.ref)
        ancestors = []
        for gateway, takes_effect in gateways.items():
            conditions = (
                condition_of(
                    "Accepted", rejections if takes_effect else [outranked], "The policy is accepted"
                ),
                resolved_refs(unresolved),
                *unsupported(policy, ignored),
            )
            ancestors.append(ParentReport(_parent(gateway), gateway, conditions))
        conflicts = [] if all(gateways.values()) else [outranked]
        findings = syntax_findings(policy) + errors(rejections, unresolved, conflicts)
        findings += warnings(ignored, self._absent_targets(policy), _overflow(policy, gateways))
        return PolicyReport(
            generation=policy.metadata.generation,
            findings=distinct(findings),
            ancestors=tuple(ancestors),
        )

    def _absent_targets(self, policy: BackendTLSPolicy | XBackendTrafficPolicy) -> Iterator[Finding]:
        for position, target in enumerate(policy.spec.target_refs):
            origin = Origin(policy.ref, ("spec", "targetRefs", position))
            kind = BACKEND_KINDS.get((target.group, target.kind))
            if kind is None:
                message = f"must name a Service or an XBackend, not {kind_name(target.group, target.kind)}"
                yield Finding(origin.at("kind"), "Invalid", message)
            elif self._objects.of(kind).get(ref := Ref(kind.kind, policy.ref.namespace, target.name)) is None:
                yield Finding(origin.at("name"), "TargetNotFound", f"{ref} does not exist", ref)

    def _absent_ports(self, ref: Ref, policy: BackendTLSPolicy) -> Iterator[Finding]:
        for position, target in enumerate(policy.spec.target_refs):
            service = (
                self._objects.get(Service, ref.namespace, target.name)
                if target.kind != XBackend.kind
                else None
            )
            if service and target.section_name not in (None, *(port.name for port in service.spec.ports)):
                origin = Origin(ref, ("spec", "targetRefs", position, "sectionName"))
                yield Finding(
                    origin, "TargetNotFound", f"{service.ref} has no port named {target.section_name}"
                )


def _overflow(policy: Policy, gateways: Collection[Ref]) -> Iterator[Finding]:
    """Warns if `status.ancestors` is full. Files have no status, so the Gateways are counted too."""
    if len(gateways) > MAX_ANCESTORS or not all(map(policy.has_room_for, gateways)):
        message = (
            f"status.ancestors holds only {MAX_ANCESTORS} Gateways; a cluster refuses the policy to others"
        )
        yield Finding(Origin(policy.ref, ("spec", "targetRefs")), "TooManyAncestors", message)


def _parent(gateway: Ref) -> Parent:
    return Parent(gateway.kind, gateway.name, gateway.namespace)
