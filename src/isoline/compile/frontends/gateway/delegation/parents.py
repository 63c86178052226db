"""Which rules of which parent routes a child attaches to, and on which hosts."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.schema.spelling import hint, nearest
from isoline.compile.frontends.gateway.delegation.inheritance import DelegatingRule
from isoline.compile.frontends.gateway.routes.attachment import (
    NO_GATEWAY,
    PARENT_ROUTE_KINDS,
    Attachment,
    Binding,
    Route,
    named_parents,
    parent_ref,
)
from isoline.compile.resolve.reference_grants import References
from isoline.identity import Ref
from isoline.model.matching import hostnames
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, Parent

_NOT_ALLOWED = "NotAllowedByParent"
_NO_MATCH = "NoMatchingParent"


class ParentOnGateway(Record, frozen=True):
    """A parent route on one Gateway."""

    gateway: Ref
    bindings: tuple[Binding, ...]
    """Empty where the route is not accepted."""
    parent_rules: tuple[DelegatingRule, ...]


class ParentRoute(Record, frozen=True):
    """All that a child may read of its parent. The parent's backends are left out."""

    rule_names: tuple[str, ...]
    is_child: bool
    on_gateways: tuple[ParentOnGateway, ...]


class ChildAttacher:
    def __init__(self, parents: Callable[[Ref], ParentRoute | None], references: References) -> None:
        self._parents, self._references = parents, references

    def attach(self, route: Route) -> Iterator[tuple[Attachment, tuple[DelegatingRule, ...]]]:
        """For each parent route: an attachment for each Gateway that takes the child, or a refusal."""
        if not isinstance(route, HTTPRoute | GRPCRoute):
            return
        for parent, origin in named_parents(route, PARENT_ROUTE_KINDS).items():
            target = parent_ref(route.ref, parent)
            found = self._parents(target)
            if found and not found.on_gateways and not found.is_child:
                continue  # The parent belongs to another controller.
            outcomes = [
                (each.gateway, self._bind(route, origin, parent, found, each))
                for each in (found.on_gateways if found else ())
                if found
            ]
            accepted = [(gateway, each) for gateway, each in outcomes if not isinstance(each, Finding)]
            for gateway, (bindings, parent_rules) in accepted:
                yield Attachment(parent, gateway, bindings), parent_rules
            if not accepted:
                refusals = ((gateway, each) for gateway, each in outcomes if isinstance(each, Finding))
                gateway, refusal = next(refusals, (NO_GATEWAY, _detached(origin, target, found)))
                yield Attachment(parent, gateway, refusal=refusal), ()

    def _bind(
        self,
        route: HTTPRoute | GRPCRoute,
        origin: Origin,
        parent: Parent,
        found: ParentRoute,
        on: ParentOnGateway,
    ) -> tuple[tuple[Binding, ...], tuple[DelegatingRule, ...]] | Finding:
        target, namespace = parent_ref(route.ref, parent), route.metadata.namespace
        if target.kind != route.kind or target == route.ref:
            return Finding(origin.at("kind"), _NOT_ALLOWED, f"only another {route.kind} can be its parent")
        if parent.section not in (None, *found.rule_names):
            guess = hint(nearest(parent.section or "", found.rule_names))
            message = f"{target} has no rule {parent.section}{guess}"
            return Finding(origin.at("sectionName"), _NO_MATCH, message)
        if not on.bindings:
            return Finding(origin, _NO_MATCH, f"{target} is not accepted by {on.gateway}")
        named = [each for each in on.parent_rules if parent.section in (None, each.name)]
        parent_rules = [
            each for each in named if self._references.admits(each.namespaces, target.namespace, namespace)
        ]
        if not parent_rules:
            rule = f"rule {parent.section} of {target} does not" if parent.section else f"{target} does not"
            what = f"allow routes from namespace {namespace}" if named else _HOW_TO_DELEGATE
            return Finding(origin, _NOT_ALLOWED, f"{rule} {what}")
        bindings = [each for each in on.bindings if parent.port in (None, each.port.number)]
        if not bindings:
            message = f"{target} is on no listener with port {parent.port}"
            return Finding(origin.at("port"), _NO_MATCH, message)
        wanted = tuple(own for each in bindings if (own := _wanted(route, each)).hosts)
        if not wanted:
            served = ", ".join(dict.fromkeys(name for each in bindings for name, _ in each.hosts))
            message = f"none is served by {target}, which serves {served}"
            return Finding(Origin(route.ref, ("spec", "hostnames")), "NoMatchingListenerHostname", message)
        return wanted, tuple(parent_rules)


_HOW_TO_DELEGATE = "delegate: that takes a valid rule with a RoutePolicy that has a delegationPolicy"


def _detached(origin: Origin, target: Ref, found: ParentRoute | None) -> Finding:
    if found is None:
        return Finding(origin.at("name"), _NO_MATCH, f"{target} does not exist", target)
    return Finding(origin, _NOT_ALLOWED, f"{target} is itself a child, and delegation has only one level")


def _wanted(route: HTTPRoute | GRPCRoute, binding: Binding) -> Binding:
    names = route.spec.hostnames or (hostnames.ANY_HOST,)
    hosts = (host for host in binding.hosts if any(hostnames.intersection(name, host[0]) for name in names))
    return replace(binding, hosts=tuple(hosts))
