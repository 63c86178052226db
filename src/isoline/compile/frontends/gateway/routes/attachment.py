"""Which listeners a route of any kind attaches to, and under which hostnames."""

from msgspec.structs import replace

from isoline.api.gateway.gateway import Gateway, ListenerSet, RouteNamespaces
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.l4routes import TCPRoute, TLSRoute, UDPRoute
from isoline.api.gateway.shared import GROUP
from isoline.api.schema.spelling import hint, nearest
from isoline.compile.fail_closed import meant_hostnames
from isoline.compile.frontends.gateway.listeners.claims import ListenerClaims
from isoline.compile.frontends.gateway.listeners.listeners import Listener
from isoline.compile.resolve.reference_grants import References
from isoline.identity import Ref
from isoline.model.gateways import PortKey
from isoline.model.matching import hostnames
from isoline.model.record import Origin, Record, shared
from isoline.model.reports import Finding, Parent

Route = HTTPRoute | GRPCRoute | TLSRoute | TCPRoute | UDPRoute
ROUTE_TYPES: tuple[type[Route], ...] = (HTTPRoute, GRPCRoute, TLSRoute, TCPRoute, UDPRoute)
PARENT_ROUTE_KINDS = (HTTPRoute.kind, GRPCRoute.kind)

NO_GATEWAY = Ref(Gateway.kind, "", "")
"""The Gateway of a child route whose parent route is attached to no Gateway."""


class Binding(Record, frozen=True):
    """A route on one listener."""

    origin: Origin
    listener: str
    namespaces: RouteNamespaces
    port: PortKey
    listener_hostname: str
    hosts: tuple[tuple[str, int], ...]
    """Each hostname that the route serves there, with the specificity of the route's matching hostname."""
    accepted: bool
    serving: bool
    passthrough: bool


class Attachment(Record, frozen=True):
    """The listeners of one parent that a route is attached to, or why there are none."""

    parent: Parent
    gateway: Ref
    bindings: tuple[Binding, ...] = ()
    refusal: Finding | None = None
    service: Ref | None = None
    """A Service parent. Each binding is then one of its ports, and `gateway` stands for sidecars."""

    @property
    def ancestor(self) -> Ref:
        return self.service or self.gateway


class Attached(Record, frozen=True):
    route: Route
    attachments: tuple[Attachment, ...]


class Attacher:
    def __init__(self, listener_claims: ListenerClaims, references: References) -> None:
        self._gateways, self._groups = listener_claims.gateways, listener_claims.groups
        self._listener_claims, self._references = listener_claims, references

    def attach(self, ref: Ref, route: Route) -> Attached:
        route, named = _with_meant_hostnames(route), named_parents(route)
        attachments = [self._attach(route, origin, parent) for parent, origin in named.items()]
        if route.spec.use_default_gateways == "All":
            explicit = {parent_ref(ref, parent) for parent in named}
            origin = Origin(ref, ("spec", "useDefaultGateways"))
            for gateway in sorted(set(self._gateways.defaults.members("All")) - explicit):
                parent = Parent(gateway.kind, gateway.name, gateway.namespace)
                attachment = self._attach(route, origin, parent)
                if attachment and attachment.bindings:
                    attachments.append(attachment)
        return Attached(route, tuple(filter(None, attachments)))

    def _attach(self, route: Route, origin: Origin, parent: Parent) -> Attachment | None:
        owner = parent_ref(route.ref, parent)
        group = self._groups.get(owner)
        if group is None:
            return None
        bindings = self._bind(route, origin, parent, owner)
        if isinstance(bindings, Finding):
            return Attachment(parent, group.gateway, refusal=bindings)
        return Attachment(shared(parent), group.gateway, bindings)

    def _bind(
        self, route: Route, origin: Origin, parent: Parent, owner: Ref
    ) -> tuple[Binding, ...] | Finding:
        listeners = self._listener_claims.listeners.get(owner)
        if listeners is None:
            return Finding(origin, "NoMatchingParent", f"{owner} is not attached to its Gateway")
        named = [
            each
            for each in listeners
            if parent.section in (None, each.name) and parent.port in (None, each.port.number)
        ]
        if not named:
            return _no_such_listener(origin, parent, owner, listeners)
        of_kind = [each for each in named if route.kind in each.kinds]
        namespace = route.metadata.namespace
        allowed = [
            each for each in of_kind if self._references.admits(each.namespaces, owner.namespace, namespace)
        ]
        if not allowed:
            what = f"routes from namespace {namespace}" if of_kind else f"a {route.kind}"
            return Finding(origin, "NotAllowedByListeners", f"no matching listener of {owner} allows {what}")
        bindings = tuple(binding for each in allowed if (binding := _binding(route, each)).hosts)
        if not bindings:
            served = ", ".join(dict.fromkeys(each.hostname for each in allowed))
            message = f"none is served by the matching listeners of {owner}, which serve {served}"
            return Finding(Origin(route.ref, ("spec", "hostnames")), "NoMatchingListenerHostname", message)
        return bindings


def named_parents(
    route: Route, kinds: tuple[str, ...] = (Gateway.kind, ListenerSet.kind), group: str = GROUP
) -> dict[Parent, Origin]:
    """The route's parents of these kinds. Of two equal references, the first counts."""
    named: dict[Parent, Origin] = {}
    for position, each in enumerate(route.spec.parent_refs):
        if each.group == group and each.kind in kinds:
            parent = Parent(each.kind, each.name, each.namespace, each.section_name, each.port)
            named.setdefault(parent, Origin(route.ref, ("spec", "parentRefs", position)))
    return named


def parent_ref(route: Ref, parent: Parent) -> Ref:
    return Ref(parent.kind, parent.namespace or route.namespace, parent.name)


def _with_meant_hostnames(route: Route) -> Route:
    if not (route.problems and isinstance(route, HTTPRoute | GRPCRoute) and route.spec.hostnames):
        return route
    names = meant_hostnames(route.spec.hostnames) or ("",)  # An empty list would stand for every host.
    return replace(route, spec=replace(route.spec, hostnames=names))


def _binding(route: Route, listener: Listener) -> Binding:
    declared = () if isinstance(route, TCPRoute | UDPRoute) else route.spec.hostnames
    hosts: dict[str, int] = {}
    for name in declared or (listener.hostname,):
        if served := hostnames.intersection(name, listener.hostname):
            hosts[served] = max(hosts.get(served, 0), hostnames.specificity(name))
    passthrough = listener.protocol == "TLS" and listener.termination is None
    return Binding(
        listener.origin,
        listener.name,
        listener.namespaces,
        listener.port,
        listener.hostname,
        tuple(hosts.items()),
        listener.accepted,
        listener.serving,
        passthrough,
    )


def _no_such_listener(origin: Origin, parent: Parent, owner: Ref, listeners: tuple[Listener, ...]) -> Finding:
    wanted = [f"named {parent.section}"] if parent.section else []
    wanted += [f"on port {parent.port}"] if parent.port else []
    has = ", ".join(f"{each.name} ({each.port.number})" for each in listeners)
    field = origin.at("sectionName" if parent.section else "port")
    meant = parent.section and nearest(parent.section, (each.name for each in listeners))
    guess = "" if meant == parent.section else hint(meant)
    message = f"{owner} has no listener {' '.join(wanted)}; it has {has}{guess}"
    return Finding(field, "NoMatchingParent", message)
