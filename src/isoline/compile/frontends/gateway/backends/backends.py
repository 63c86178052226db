"""A backendRef as an upstream."""

from collections.abc import Mapping

from msgspec.structs import replace

from isoline.api.gateway.backends import XBackend
from isoline.api.gateway.shared import BackendObjectReference, SessionPersistence
from isoline.compile.findings import Flaw
from isoline.compile.frontends.gateway.backends import app_protocols
from isoline.compile.frontends.gateway.backends.external_backends import ExternalBackends
from isoline.compile.frontends.gateway.backends.policies import BACKEND_KINDS, BackendPolicies
from isoline.compile.frontends.gateway.listeners.gateways import Gateways
from isoline.compile.frontends.gateway.notes import Notes
from isoline.compile.resolve.reference_grants import References, kind_name
from isoline.compile.resolve.services import Services, Target
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.upstreams import Protocol, RetryBudget, Upstream


class Backends:
    def __init__(
        self,
        services: Services,
        external: ExternalBackends,
        policies: BackendPolicies,
        gateways: Gateways,
        references: References,
    ) -> None:
        self._services, self._external, self._policies = services, external, policies
        self._gateways, self._references = gateways, references

    def resolve(
        self,
        origin: Origin,
        reference: BackendObjectReference,
        protocol: Protocol,
        notes: Notes,
        passthrough: bool = False,
    ) -> Upstream | None:
        """None where it cannot be used; `notes` then says why."""
        target = self._target(origin, reference, protocol, notes)
        if isinstance(target, Flaw):
            notes.unresolved.append(target)
            return None
        upstream = self._with_retry_budget(origin, target.upstream, notes)
        if passthrough or protocol is Protocol.UDP or target.stand_in:
            return replace(upstream, tls=None)
        policy = (
            None if upstream.tls else self._policies.tls_policy(upstream.service, target.port_name, notes)
        )
        if flaw := app_protocols.mismatch(origin, target, protocol, has_tls=policy is not None):
            notes.unresolved.append(flaw)
            return None
        if policy is None:
            return upstream
        tls = self._policies.tls(origin, policy, notes.gateway)
        if isinstance(tls, Flaw):
            notes.unresolved.append(tls)
            return None
        certificate = notes.gateway and self._gateways.client_certificates.get(notes.gateway)
        return replace(upstream, tls=replace(tls, client_certificate=certificate))

    def tuned(
        self, origin: Origin, upstream: Upstream, settings: Mapping[str, object], notes: Notes
    ) -> Upstream | None:
        upstream = upstream.tuned(**settings)
        check = upstream.tuning and upstream.tuning.health_check
        if check and check.port and upstream.service.kind != XBackend.kind:
            found = self._services.resolve(origin, upstream.service, check.port, Protocol.TCP)
            if isinstance(found, Flaw):
                notes.unresolved.append(replace(found, message=f"for its health check, {found.message}"))
                return None
        return upstream

    def session_persistence(self, upstream: Upstream, notes: Notes) -> SessionPersistence | None:
        policy = self._policies.traffic_policy(upstream.service, notes)
        return policy.spec.session_persistence if policy and policy.has_room_for(notes.gateway) else None

    def _target(
        self, origin: Origin, reference: BackendObjectReference, protocol: Protocol, notes: Notes
    ) -> Target | Flaw:
        if (reference.group, reference.kind) not in BACKEND_KINDS:
            message = f"must name a Service or an XBackend, not {kind_name(reference.group, reference.kind)}"
            return Flaw(origin.at("kind"), "InvalidKind", message)
        ref = Ref(reference.kind, reference.namespace or origin.ref.namespace, reference.name)
        if refusal := self._references.refusal(origin, ref):
            return refusal
        if ref.kind == XBackend.kind:
            return self._external.resolve(origin, ref, reference.port, protocol, notes)
        return self._services.resolve(origin, ref, reference.port or 0, protocol)

    def _with_retry_budget(self, origin: Origin, upstream: Upstream, notes: Notes) -> Upstream:
        policy = self._policies.traffic_policy(upstream.service, notes)
        if policy and not policy.has_room_for(notes.gateway):
            message = f"does without {policy.ref}, which has no room for {notes.gateway} in status.ancestors"
            notes.cautions.append(Flaw(origin, "InvalidPolicy", message))
            return upstream
        if not policy or not (limit := policy.spec.retry_constraint):
            return upstream
        return replace(
            upstream, retry_budget=RetryBudget(limit.budget.percent, limit.min_retry_rate.count or 10)
        )
