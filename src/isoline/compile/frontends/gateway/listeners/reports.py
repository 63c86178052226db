"""The status and findings of GatewayClasses, Gateways and ListenerSets."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from isoline.api.gateway.gateway import Gateway, GatewayClass, ListenerSet
from isoline.api.kubernetes.certificates import ClusterTrustBundle
from isoline.compile.findings import (
    blockers,
    condition_of,
    errors,
    failed,
    is_under,
    passed,
    resolved_refs,
    summary,
    syntax_findings,
    unsupported,
    warnings,
)
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.features import FEATURES
from isoline.compile.frontends.gateway.listeners.claims import ListenerClaims
from isoline.compile.frontends.gateway.listeners.closed_listeners import ClosedListeners
from isoline.compile.frontends.gateway.listeners.filters import ListenerFilters
from isoline.compile.frontends.gateway.listeners.gateways import OurGateway
from isoline.compile.frontends.gateway.listeners.listeners import Listener, parent_of
from isoline.identity import Ref
from isoline.incremental import Index
from isoline.model.gateways import AddressRequest
from isoline.model.record import Origin
from isoline.model.reports import (
    ClassReport,
    Condition,
    Finding,
    GatewayReport,
    ListenerReport,
    Report,
    distinct,
)


class GatewayReporter:
    def __init__(
        self,
        inputs: Inputs,
        listener_claims: ListenerClaims,
        routes: Index[tuple[Ref, str], bool],
        closed: ClosedListeners,
        filters: ListenerFilters,
    ) -> None:
        self._gateways, self._groups, self._closed = listener_claims.gateways, listener_claims.groups, closed
        self._listener_claims, self._routes = listener_claims, routes
        self._objects, self._filters = inputs.objects, filters
        self._serving_sets = inputs.graph.map(
            listener_claims.by_gateway,
            lambda ref, owners: sum(owner != ref and _any_serving(each) for owner, each in owners.items()),
        )

    def of_class(self, _: Ref, resource: GatewayClass) -> Report:
        generation, findings = resource.metadata.generation, syntax_findings(resource)
        if not self._gateways.is_our_class(resource):
            return Report(generation=generation, findings=findings)
        invalid = self._gateways.class_parameters(resource).errors
        accepted = condition_of(
            "Accepted", [*invalid, *blockers(resource, "Unsupported")], "The class is accepted"
        )
        return ClassReport(
            generation=generation,
            findings=findings + errors(invalid),
            conditions=(accepted, *unsupported(resource)),
            features=self._features(),
        )

    def _features(self) -> tuple[str, ...]:
        """The specification allows the feature ClusterTrustBundle only where the cluster serves that kind."""
        has_bundles = self._objects.is_served(ClusterTrustBundle)
        return tuple(name for name in FEATURES if has_bundles or name != ClusterTrustBundle.kind)

    def of_gateway(self, ref: Ref, resource: Gateway) -> Report:
        gateway = self._gateways.ours.get(ref)
        if gateway is None:
            return Report(generation=resource.metadata.generation, findings=syntax_findings(resource))
        listeners = self._listeners(ref)
        serving_sets = 0 if gateway.rejections else self._serving_sets.get(ref) or 0
        certificate = [gateway.client_certificate] if isinstance(gateway.client_certificate, Finding) else []
        refusal = [each for each in (gateway.service_refusal, gateway.http3) if isinstance(each, Finding)]
        accepted = _gateway_accepted(gateway, listeners, serving_sets)
        conditions = (
            accepted,
            _gateway_programmed(accepted, bool(serving_sets) or _any_serving(listeners)),
            _gateway_resolved(certificate, listeners),
            *_gateway_extra_conditions(resource),
            *_unsupported(resource, listeners),
        )
        return GatewayReport(
            generation=resource.metadata.generation,
            findings=_findings(
                resource, [*gateway.rejections, *certificate, *refusal, *self._closed.errors(ref)], listeners
            ),
            gateway=ref,
            conditions=conditions,
            listeners=self._listener_reports(listeners, parent_accepted=not gateway.rejections),
            attached_sets=serving_sets if resource.spec.allowed_listeners else None,
        )

    def of_set(self, ref: Ref, resource: ListenerSet) -> Report:
        group = self._groups.get(ref)
        if group is None:
            findings = syntax_findings(resource) + warnings(self._absent_parent(resource))
            return Report(generation=resource.metadata.generation, findings=findings)
        rejections = (*group.rejections, *self._refused_parent(ref, group.gateway))
        listeners = () if rejections else self._listeners(ref)
        if rejections:
            conditions = [failed(type_, rejections) for type_ in ("Accepted", "Programmed")]
        elif _any_serving(listeners):
            idle = [each for each in listeners if not each.serving]
            accepted = (
                _not_all_valid("Accepted", True, idle) if idle else passed("Accepted", "The set is accepted")
            )
            conditions = [accepted, passed("Programmed", "The set is programmed")]
        else:
            conditions = [_not_all_valid(type_, False, listeners) for type_ in ("Accepted", "Programmed")]
        return GatewayReport(
            generation=resource.metadata.generation,
            findings=_findings(resource, [*rejections, *self._closed.errors(ref)], listeners),
            gateway=group.gateway,
            conditions=(*conditions, *_unsupported(resource, listeners)),
            listeners=self._listener_reports(listeners, parent_accepted=True),
        )

    def _listeners(self, owner: Ref) -> list[Listener]:
        """With what is wrong in their filters."""
        return [
            replace(
                each,
                rejections=each.rejections + filters.rejections,
                unresolved=each.unresolved + filters.unresolved,
                ignored=each.ignored + filters.warnings,
            )
            if (filters := self._filters.of(each))
            else each
            for each in self._listener_claims.listeners.get(owner) or ()
        ]

    def _refused_parent(self, ref: Ref, parent: Ref) -> Iterator[Finding]:
        if (gateway := self._gateways.ours.get(parent)) and gateway.rejections:
            yield Finding(
                Origin(ref, ("spec", "parentRef")), "ParentNotAccepted", f"{parent} is not accepted"
            )

    def _absent_parent(self, resource: ListenerSet) -> Iterator[Finding]:
        parent = parent_of(resource)
        if parent and self._objects.find(parent) is None:
            origin = Origin(resource.ref, ("spec", "parentRef", "name"))
            yield Finding(origin, "ParentNotAccepted", f"{parent} does not exist", parent)

    def _listener_reports(
        self, listeners: Sequence[Listener], parent_accepted: bool
    ) -> tuple[ListenerReport, ...]:
        reports: dict[str, ListenerReport] = {}
        for each in listeners:
            attached = len(self._routes.get((each.origin.ref, each.name)) or ())
            unenforced = [
                one
                for one in self._closed.errors(each.origin.ref)
                if is_under(one.origin.field, each.origin.field)
            ]
            conditions = tuple(_listener_conditions(each, parent_accepted, unenforced))
            reports.setdefault(each.name, ListenerReport(each.name, each.kinds, attached, conditions))
        return tuple(reports.values())


def _unsupported(resource: Gateway | ListenerSet, listeners: Sequence[Listener]) -> Iterator[Condition]:
    ignored = (finding for each in listeners for finding in each.ignored)
    return unsupported(resource, (*ignored, *_unknown_routability(resource)))


def _unknown_routability(resource: Gateway | ListenerSet) -> Iterator[Finding]:
    for position, address in enumerate(resource.spec.addresses if isinstance(resource, Gateway) else ()):
        if not AddressRequest(routability=address.routability).is_supported:
            origin = Origin(resource.ref, ("spec", "addresses", position, "routability"))
            yield Finding(origin, "UnsupportedValue", "is unknown to isoline, so this entry gets no address")


def _any_serving(listeners: Sequence[Listener]) -> bool:
    return any(each.serving for each in listeners)


def _not_all_valid(type_: str, status: bool, listeners: Sequence[Listener]) -> Condition:
    message = f"These listeners are not valid: {summary(each.name for each in listeners)}"
    return Condition(type_, status, "ListenersNotValid", message)


def _gateway_accepted(gateway: OurGateway, listeners: Sequence[Listener], serving_sets: int) -> Condition:
    if gateway.rejections:
        return failed("Accepted", gateway.rejections)
    if invalid := [each for each in listeners if not each.accepted]:
        return _not_all_valid("Accepted", len(invalid) < len(listeners) or serving_sets > 0, invalid)
    return passed("Accepted", "The Gateway is accepted")


def _gateway_programmed(accepted: Condition, serves: bool) -> Condition:
    if accepted.status and serves:
        return passed("Programmed", "The Gateway is programmed")
    return Condition(
        "Programmed", False, "Invalid", "No listener can serve" if accepted.status else accepted.message
    )


def _gateway_resolved(certificate: list[Finding], listeners: Sequence[Listener]) -> Condition:
    if not certificate and (names := [each.name for each in listeners if each.unresolved]):
        message = f"These listeners have unresolved references: {summary(names)}"
        return Condition("ResolvedRefs", False, "ListenersNotResolved", message)
    return resolved_refs(certificate)


def _gateway_extra_conditions(gateway: Gateway) -> Iterator[Condition]:
    frontend = gateway.spec.tls and gateway.spec.tls.frontend
    configs = [frontend.default, *(each.tls for each in frontend.per_port)] if frontend else []
    if any(each.validation and each.validation.mode == "AllowInsecureFallback" for each in configs):
        message = "Clients without a valid certificate are let in"
        yield Condition("InsecureFrontendValidationMode", True, "ConfigurationChanged", message)
    if gateway.spec.default_scope == "All":
        yield Condition(
            "DefaultGateway", True, "Accepted", "Routes that ask for a default Gateway attach here"
        )


def _listener_conditions(
    listener: Listener, parent_accepted: bool, unenforced: list[Finding]
) -> Iterator[Condition]:
    conflict = [listener.conflict] if listener.conflict else []
    yield condition_of("Accepted", [*conflict, *listener.rejections], "The listener is accepted")
    yield resolved_refs(listener.unresolved)
    if conflict:
        yield failed("Programmed", conflict)
        yield failed("Conflicted", conflict, status=True)
    elif unenforced:
        yield Condition("Programmed", False, "Invalid", summary(unenforced))
    elif listener.serving and parent_accepted:
        yield passed("Programmed", "The listener is programmed")
    else:
        causes = (
            summary([*listener.rejections, *listener.unresolved])
            if parent_accepted
            else "The Gateway is not accepted"
        )
        yield Condition("Programmed", False, "Invalid", causes)
    if listener.overlap:
        yield failed("OverlappingTLSConfig", [listener.overlap], status=True)


def _findings(
    resource: Gateway | ListenerSet, invalid: Sequence[Finding], listeners: Sequence[Listener]
) -> tuple[Finding, ...]:
    findings = [*syntax_findings(resource), *errors(invalid), *warnings(_unknown_routability(resource))]
    for each in listeners:
        findings += errors(each.rejections, each.unresolved, filter(None, [each.conflict]))
        findings += warnings(each.ignored, filter(None, [each.overlap]))
    return distinct(findings)
