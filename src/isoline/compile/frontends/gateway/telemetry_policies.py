"""XTelemetryPolicy: which of them governs a Gateway, the tracing that it asks for, and its status."""

from collections.abc import Iterator

from isoline.api.gateway.filters import Fraction
from isoline.api.gateway.gateway import Gateway
from isoline.api.gateway.telemetry import (
    Attribute,
    ParentBasedSampling,
    TracingConfig,
    TracingProvider,
    XTelemetryPolicy,
)
from isoline.compile.findings import (
    blockers,
    condition_of,
    errors,
    resolved_refs,
    syntax_findings,
    unsupported,
    warnings,
)
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.backends.backends import Backends
from isoline.compile.frontends.gateway.listeners.gateways import Gateways
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.objects import Seniority, seniority
from isoline.compile.resolve.reference_grants import kind_name
from isoline.identity import Ref
from isoline.incremental import Index
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, Parent, ParentReport, PolicyReport, distinct
from isoline.model.telemetry import ATTRIBUTES, Collector, Sampler, SpanTag, Tracing
from isoline.model.upstreams import Protocol

_TRACING = ("spec", "tracing")
_REQUEST_HEADER = "http.request.header."
_OF_GRPC = ("host", "content-type", "content-length", "te", "connection", "transfer-encoding", "upgrade")


class Applied(Record, frozen=True):
    """The policy that governs a Gateway."""

    policy: Ref
    overrides: bool
    """If false, the Gateway's parameters or the configuration file decide."""
    tracing: tuple[Collector, Tracing] | None = None
    unresolved: tuple[Finding, ...] = ()
    uses: tuple[tuple[Ref, bool], ...] = ()


class TelemetryPolicies:
    def __init__(
        self,
        inputs: Inputs,
        gateways: Gateways,
        backends: Backends,
        users: Index[Ref, frozenset[tuple[Ref, bool]]],
    ) -> None:
        graph, self._objects = inputs.graph, inputs.objects
        self._gateways, self._backends = gateways, backends
        self._candidates = graph.group(self._objects.of(XTelemetryPolicy), _by_gateway)
        self.applied = graph.map(gateways.ours, lambda gateway, _: self._apply(gateway))
        # A Gateway's listener filters are in `users` under the Gateway's own key, so these need another.
        uses = graph.group(self.applied, _by_use)
        graph.group(uses, lambda use, _: [(use[0], frozenset({use[1:]}))], into=users)

    def _apply(self, gateway: Ref) -> Applied | None:
        winner = min(self._candidates.members(gateway), default=None)
        policy = self._objects.of(XTelemetryPolicy).get(winner[1]) if winner else None
        if policy is None or (config := policy.spec.tracing) is None:
            return None
        if config.provider is None:
            return Applied(policy.ref, overrides=config.mode == "Disabled")
        findings = RouteFindings(gateway=gateway)
        collector = self._collector(Origin(policy.ref, (*_TRACING, "provider")), config.provider, findings)
        tracing = (collector, _tracing(config)) if collector else None
        return Applied(policy.ref, True, tracing, tuple(findings.unresolved), tuple(findings.uses.items()))

    def _collector(
        self, origin: Origin, provider: TracingProvider, findings: RouteFindings
    ) -> Collector | None:
        upstream = self._backends.resolve(
            origin.at("backendRef"), provider.backend_ref, Protocol.HTTP2, findings
        )
        if upstream is None:
            return None
        authority = f"{upstream.service.name}.{upstream.service.namespace}"
        if upstream.tls:
            authority = upstream.tls.server_name
        elif upstream.address and upstream.address.needs_dns:
            authority = upstream.address.address.removesuffix(".")
        headers: dict[str, str] = {}
        for each in provider.headers:
            headers.setdefault(each.name.lower(), each.value)
        return Collector(upstream, authority, headers=tuple(headers.items()))

    def report(self, ref: Ref, policy: XTelemetryPolicy) -> PolicyReport:
        invalid, ignored = _errors(policy), list(_ignored(policy))
        findings = syntax_findings(policy) + errors(invalid) + warnings(ignored, self._idle_targets(policy))
        ancestors = []
        for gateway in filter(self._gateways.ours.get, _targets(policy)):
            applied = self.applied.get(gateway)
            outranked = (
                []
                if invalid or not applied or applied.policy == ref
                else [_conflict(ref, applied.policy, gateway)]
            )
            conditions = [condition_of("Accepted", [*invalid, *outranked], "The policy is accepted")]
            if applied and applied.policy == ref:
                conditions.append(resolved_refs(applied.unresolved))
                findings += errors(applied.unresolved)
            findings += errors(outranked)
            parent = Parent(gateway.kind, gateway.name, gateway.namespace)
            if policy.has_room_for(gateway):
                ancestors.append(ParentReport(parent, gateway, (*conditions, *unsupported(policy, ignored))))
        return PolicyReport(
            tuple(ancestors), generation=policy.metadata.generation, findings=distinct(findings)
        )

    def _idle_targets(self, policy: XTelemetryPolicy) -> Iterator[Finding]:
        for position, target in enumerate(policy.spec.target_refs):
            origin = Origin(policy.ref, ("spec", "targetRefs", position))
            gateway = Ref(Gateway.kind, policy.ref.namespace, target.name)
            if (target.group, target.kind) != (Gateway.group, Gateway.kind):
                message = f"must name a Gateway, not {kind_name(target.group, target.kind)}"
                yield Finding(origin.at("kind"), "Invalid", message)
            elif self._objects.find(gateway) is None:
                yield Finding(origin.at("name"), "TargetNotFound", f"{gateway} does not exist", gateway)
            elif not policy.has_room_for(gateway):
                yield Finding(origin, "TooManyAncestors", f"status.ancestors has no room for {gateway}")


def _conflict(ref: Ref, winner: Ref, gateway: Ref) -> Finding:
    return Finding(
        Origin(ref, ("spec", "targetRefs")), "Conflicted", f"{winner} takes precedence on {gateway}"
    )


def _targets(policy: XTelemetryPolicy) -> list[Ref]:
    gateways = (
        each for each in policy.spec.target_refs if (each.group, each.kind) == (Gateway.group, Gateway.kind)
    )
    return sorted({Ref(Gateway.kind, policy.ref.namespace, each.name) for each in gateways})


def _by_gateway(ref: Ref, policy: XTelemetryPolicy) -> Iterator[tuple[Ref, tuple[Seniority, Ref]]]:
    for gateway in filter(policy.has_room_for, () if _errors(policy) else _targets(policy)):
        yield gateway, (seniority(policy), ref)


def _by_use(gateway: Ref, applied: Applied) -> Iterator[tuple[tuple[Ref, Ref, bool], bool]]:
    return (((used, gateway, takes_effect), True) for used, takes_effect in applied.uses)


def _errors(policy: XTelemetryPolicy) -> list[Finding]:
    found = blockers(policy)
    provider = policy.spec.tracing.provider if policy.spec.tracing else None
    for position, header in enumerate(provider.headers if provider else ()):
        origin = Origin(policy.ref, (*_TRACING, "provider", "headers", position))
        if header.name.lower() in _OF_GRPC:
            found.append(Finding(origin.at("name"), "Invalid", "cannot be set on a gRPC call"))
        elif not (header.value.isascii() and header.value.isprintable()):
            found.append(Finding(origin.at("value"), "Invalid", "must be printable ASCII on a gRPC call"))
        elif "%" in header.value:  # Envoy parses the value as a format, and then sends it with its escapes.
            found.append(
                Finding(origin.at("value"), "Invalid", "must not contain %, which Envoy cannot send")
            )
    return found


def _ignored(policy: XTelemetryPolicy) -> Iterator[Finding]:
    config = policy.spec.tracing or TracingConfig()
    new, inherited = _shares(config)
    if inherited < new:
        origin = Origin(policy.ref, (*_TRACING, "parentBasedSampling", "samplingRate"))
        message = "is raised to tracing.samplingRate: Envoy cannot sample less of these than of new traces"
        yield Finding(origin, "UnsupportedValue", message)
    for position, each in enumerate(config.attributes):
        if each.attribute_key and _tag(each) is None:
            origin = Origin(policy.ref, (*_TRACING, "attributes", position, "attributeKey"))
            yield Finding(
                origin, "UnsupportedValue", "is left out: it is not one of the attributes that isoline knows"
            )


def _tag(attribute: Attribute) -> SpanTag | None:
    key = attribute.attribute_key or ""
    if key.startswith(_REQUEST_HEADER) and (name := key.removeprefix(_REQUEST_HEADER)):
        return SpanTag(attribute.name, request_header=name)
    if key and key not in ATTRIBUTES:
        return None
    return SpanTag(
        attribute.name, attribute.literal_value or "", header=attribute.header_name or "", attribute=key
    )


def _tracing(config: TracingConfig) -> Tracing:
    """Envoy's own share covers every request, and its sampler then thins out the new traces."""
    parent = config.parent_based_sampling or ParentBasedSampling()
    new, inherited = _shares(config)
    outer = max(new, inherited)
    return Tracing(
        service_name=config.service_name or Tracing().service_name,
        span_name=config.span_name or "",
        tags=tuple(filter(None, map(_tag, config.attributes))),
        random_share=outer,
        sampler=Sampler(100 * new / outer if outer else 0, follows_parent=parent.mode != "Disabled"),
    )


def _shares(config: TracingConfig) -> tuple[float, float]:
    """The percentages that are traced of new traces, and of those that a caller has sampled."""
    inherited = _share((config.parent_based_sampling or ParentBasedSampling()).sampling_rate, 100)
    return _share(config.sampling_rate, inherited), inherited


def _share(rate: Fraction | None, default: float) -> float:
    return min(100 * rate.numerator / max(rate.denominator, 1), 100) if rate else default
