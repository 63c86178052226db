"""A backendRef as an upstream, if the route can speak the `appProtocol` of its port."""

from collections.abc import Mapping

from msgspec.structs import replace

from isoline.api.gateway.backends import XBackend
from isoline.api.gateway.shared import BackendObjectReference, SessionPersistence
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.backends.policies import BACKEND_KINDS, BackendPolicies
from isoline.compile.frontends.gateway.backends.xbackends import XBackends
from isoline.compile.frontends.gateway.listeners.gateways import Gateways
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.resolve.reference_grants import kind_name
from isoline.compile.resolve.services import Target, unverified_tls
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.upstreams import Protocol, RetryBudget, Upstream

_OVER_TLS = ("kubernetes.io/wss", "wss", "https", "grpcs", "tls")
_WEBSOCKET = ("kubernetes.io/ws", "kubernetes.io/wss")
_STANDARD = ("kubernetes.io/h2c", *_WEBSOCKET)


class Backends:
    def __init__(self, inputs: Inputs, gateways: Gateways) -> None:
        self._services, self._references = inputs.resolvers.services, inputs.references
        self._gateways = gateways
        self.policies = BackendPolicies(inputs)
        self.xbackends = XBackends(inputs, self.policies)

    def resolve(
        self,
        origin: Origin,
        reference: BackendObjectReference,
        protocol: Protocol,
        findings: RouteFindings,
        passthrough: bool = False,
        asked: str | None = None,
    ) -> Upstream | None:
        """None if the backend cannot be used; `findings` then says why. `asked` is a backendProtocol."""
        target = self._target(origin, reference, protocol, findings)
        if isinstance(target, Finding):
            findings.unresolved.append(target)
            return None
        if asked and target.upstream.service.kind != XBackend.kind:
            version = Protocol.HTTP2 if asked in ("h2", "h2c") else protocol
            target = replace(target, upstream=replace(target.upstream, protocol=version), app_protocol="")
        upstream = self._with_retry_budget(origin, target.upstream, findings)
        if passthrough or protocol is Protocol.UDP or target.stand_in:
            return replace(upstream, tls=None)
        policy = (
            None if upstream.tls else self.policies.tls_policy(upstream.service, target.port_name, findings)
        )
        if finding := mismatch(origin, target, protocol, has_tls=policy is not None):
            findings.unresolved.append(finding)
            return None
        if policy is None:
            is_unverified = asked in ("h2", "tls") and upstream.service.kind != XBackend.kind
            return replace(upstream, tls=unverified_tls(upstream)) if is_unverified else upstream
        tls = self.policies.tls(origin, policy, findings.gateway)
        if isinstance(tls, Finding):
            findings.unresolved.append(tls)
            return None
        certificate = findings.gateway and self._gateways.client_certificates.get(findings.gateway)
        return replace(upstream, tls=replace(tls, client_certificate=certificate))

    def tuned(
        self, origin: Origin, upstream: Upstream, settings: Mapping[str, object], findings: RouteFindings
    ) -> Upstream | None:
        upstream = upstream.tuned(**settings)
        check = upstream.tuning and upstream.tuning.health_check
        if check and findings.is_for_sidecars:  # No pod would start until the first check had ended.
            findings.ignore(origin, "sidecars cannot apply a health check, so it is left out there")
            return upstream.tuned(health_check=None)
        if check and check.port and upstream.service.kind != XBackend.kind:
            found = self._services.resolve(origin, upstream.service, check.port, Protocol.TCP)
            if isinstance(found, Finding):
                findings.unresolved.append(replace(found, message=f"for its health check, {found.message}"))
                return None
        return upstream

    def session_persistence(self, upstream: Upstream, findings: RouteFindings) -> SessionPersistence | None:
        """An XBackend's own setting outranks a policy's."""
        backend = self.xbackends.all.get(upstream.service) if upstream.service.kind == XBackend.kind else None
        if backend and (own := backend.resource.spec.session_persistence):
            return own
        policy = self.policies.traffic_policy(upstream.service, findings)
        return policy.spec.session_persistence if policy and policy.has_room_for(findings.gateway) else None

    def _target(
        self, origin: Origin, reference: BackendObjectReference, protocol: Protocol, findings: RouteFindings
    ) -> Target | Finding:
        if (reference.group, reference.kind) not in BACKEND_KINDS:
            message = f"must name a Service or an XBackend, not {kind_name(reference.group, reference.kind)}"
            return Finding(origin.at("kind"), "InvalidKind", message)
        ref = reference.target(origin.ref)
        if findings.is_for_sidecars:
            # No ReferenceGrant is needed, since the pod could dial that Service itself.
            if ref.kind == XBackend.kind:  # It may have a client certificate.
                return Finding(origin.at("kind"), "InvalidKind", "sidecars cannot reach an XBackend")
        elif refusal := self._references.refusal(origin, ref):
            return refusal
        if ref.kind == XBackend.kind:
            return self.xbackends.resolve(origin, ref, reference.port, protocol, findings)
        return self._services.resolve(origin, ref, reference.port or 0, protocol)

    def _with_retry_budget(self, origin: Origin, upstream: Upstream, findings: RouteFindings) -> Upstream:
        policy = self.policies.traffic_policy(upstream.service, findings)
        if policy and not policy.has_room_for(findings.gateway):
            message = (
                f"does without {policy.ref}, which has no room for {findings.gateway} in status.ancestors"
            )
            findings.warnings.append(Finding(origin, "InvalidPolicy", message))
            return upstream
        if not policy or not (limit := policy.spec.retry_constraint):
            return upstream
        return replace(
            upstream, retry_budget=RetryBudget(limit.budget.percent, limit.min_retry_rate.count or 10)
        )


def mismatch(origin: Origin, target: Target, protocol: Protocol, has_tls: bool) -> Finding | None:
    """`protocol` is what the route implies. An unknown name outside `kubernetes.io/` is allowed."""
    name = target.app_protocol.lower()
    if not name or origin.ref.kind == "TCPRoute":  # Its clients speak the protocol themselves.
        return None
    if protocol is not Protocol.TCP and name.startswith("kubernetes.io/") and name not in _STANDARD:
        why = "which isoline does not speak"
    elif protocol is Protocol.HTTP2 and name in _WEBSOCKET:
        why = "which cannot carry gRPC"
    elif name in _OVER_TLS and not has_tls:
        why = "which needs a BackendTLSPolicy"
    else:
        return None
    port = f"port {target.upstream.port} of {target.upstream.service}"
    return Finding(origin, "UnsupportedProtocol", f"{port} has the appProtocol {target.app_protocol}, {why}")
