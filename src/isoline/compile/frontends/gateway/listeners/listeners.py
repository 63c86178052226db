"""The listeners of Gateways and ListenerSets, each validated alone."""

from isoline.api.contour.shared import CONTOUR_HTTPS
from isoline.api.gateway import gateway as api
from isoline.api.gateway.gateway import Gateway, ListenerSet, RouteNamespaces
from isoline.api.gateway.shared import GROUP
from isoline.api.schema.spelling import nearest
from isoline.compile.findings import blockers, is_under, is_within_item
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.listeners.gateways import LISTENERS, Gateways, OurGateway
from isoline.compile.objects import Seniority, seniority
from isoline.compile.resolve.reference_grants import kind_name
from isoline.identity import Ref
from isoline.model.gateways import SELF_SIGNED, ClientValidation, PortKey, Termination, Transport
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding

TLS_PROTOCOLS = frozenset({"HTTPS", "TLS", CONTOUR_HTTPS})

ROUTE_KINDS: dict[str, tuple[str, ...]] = {
    "HTTP": ("HTTPRoute", "GRPCRoute"),
    "HTTPS": ("HTTPRoute", "GRPCRoute"),
    "TLS": ("TLSRoute",),
    "TCP": ("TCPRoute",),
    "UDP": ("UDPRoute",),
    CONTOUR_HTTPS: (),
}


class Listener(Record, frozen=True, kw_only=True):
    origin: Origin
    name: str
    protocol: str
    port: PortKey
    bound: int | None
    hostname: str
    kinds: tuple[str, ...]
    namespaces: RouteNamespaces
    termination: Termination | None
    client_validation: ClientValidation | None
    """It applies to the hostname even while the listener cannot serve."""
    rejections: tuple[Finding, ...]
    unresolved: tuple[Finding, ...]
    ignored: tuple[Finding, ...]
    has_certificates: bool
    """Also True for a listener that needs no certificate."""
    allows_fallback: bool = False
    conflict: Finding | None = None
    outranked: bool = False
    """The listener lost its hostname or port to the Gateway or to an older ListenerSet."""
    overlap: Finding | None = None

    @property
    def accepted(self) -> bool:
        return not self.rejections and not self.conflict

    @property
    def serving(self) -> bool:
        return self.accepted and self.has_certificates


class ListenerGroup(Record, frozen=True):
    """The listeners of a Gateway, or of one ListenerSet."""

    gateway: Ref
    seniority: Seniority
    listeners: tuple[Listener, ...]
    rejections: tuple[Finding, ...] = ()
    """Why a ListenerSet is not attached."""


class ListenerReader:
    def __init__(self, inputs: Inputs, gateways: Gateways) -> None:
        self._gateways, self._references, self._settings = gateways, inputs.references, inputs.settings
        self.groups = inputs.graph.map(gateways.ours, self._of_gateway)
        inputs.graph.map(inputs.objects.of(ListenerSet), self._of_set, into=self.groups)

    def _of_gateway(self, ref: Ref, gateway: OurGateway) -> ListenerGroup:
        return ListenerGroup(ref, ("", ""), self._listeners(gateway.resource, gateway.resource))

    def _of_set(self, ref: Ref, listener_set: ListenerSet) -> ListenerGroup | None:
        parent = parent_of(listener_set)
        if parent is None or (gateway := self._gateways.ours.get(parent)) is None:
            return None
        origin = Origin(ref, ("spec", "parentRef"))
        allowed = gateway.resource.spec.allowed_listeners
        rejections = [
            each for each in blockers(listener_set) if not is_within_item(each.origin.field, LISTENERS)
        ]
        if not allowed or not self._references.admits(allowed.namespaces, parent.namespace, ref.namespace):
            message = f"allowedListeners of {parent} does not admit ListenerSets in namespace {ref.namespace}"
            rejections.append(Finding(origin, "NotAllowed", message))
        listeners = () if rejections else self._listeners(listener_set, gateway.resource)
        return ListenerGroup(parent, seniority(listener_set), listeners, tuple(rejections))

    def _listeners(self, owner: Gateway | ListenerSet, gateway: Gateway) -> tuple[Listener, ...]:
        errors = blockers(owner, "UnsupportedValue")
        origins = [Origin(owner.ref, (*LISTENERS, position)) for position in range(len(owner.spec.listeners))]
        return tuple(
            self._listener(origin, spec, gateway, [each for each in errors if _rejects(each, origin)])
            for origin, spec in zip(origins, owner.spec.listeners, strict=True)
        )

    def _listener(
        self, origin: Origin, spec: api.Listener, gateway: Gateway, rejections: list[Finding]
    ) -> Listener:
        bound = self._settings.bound_port(spec.port)
        if spec.protocol not in ROUTE_KINDS:
            message = f"must be one of {', '.join(ROUTE_KINDS)}"
            rejections.insert(0, Finding(origin.at("protocol"), "UnsupportedProtocol", message))
        if bound is None and not rejections:
            message = f"Envoy cannot open a port for {spec.port}: it is reserved, or out of range once mapped"
            rejections.append(Finding(origin.at("port"), "PortUnavailable", message))
        kinds, unresolved = _route_kinds(origin, spec)
        terminates = spec.protocol == "HTTPS" or (
            spec.protocol == "TLS" and spec.tls and spec.tls.mode == "Terminate"
        )
        validation, untrusted = self._client_validation(gateway, spec)
        termination, chosen = None, _options(spec)
        if terminates and not rejections:
            certificates = (
                (SELF_SIGNED,)
                if api.SELF_SIGNED_OPTION in chosen
                else self._certificates(origin, spec, unresolved)
            )
            termination = Termination(certificates, validation) if certificates else None
            unresolved += untrusted
            if validation and not validation.authorities:
                message = "none of the CA certificates for client validation on this port can be used"
                rejections.append(Finding(origin, "NoValidCACertificate", message))
        options = spec.tls.options if spec.tls else {}
        return Listener(
            origin=origin,
            name=spec.name,
            protocol=spec.protocol,
            port=PortKey(gateway.ref, spec.port, Transport.UDP if spec.protocol == "UDP" else Transport.TCP),
            bound=bound,
            hostname=spec.hostname or ANY_HOST,
            kinds=kinds,
            namespaces=spec.allowed_routes.namespaces,
            termination=termination,
            client_validation=validation,
            rejections=tuple(rejections),
            unresolved=tuple(unresolved),
            ignored=tuple(
                Finding(origin.at("tls", "options", key), "UnknownField", "is ignored")
                for key in options
                if key not in chosen
            ),
            has_certificates=termination is not None or not terminates,
            allows_fallback=api.FALLBACK_OPTION in chosen,
        )

    def _certificates(self, origin: Origin, spec: api.Listener, unresolved: list[Finding]) -> tuple[Ref, ...]:
        field = origin.at("tls", "certificateRefs")
        found = [
            self._references.key_pair(field.at(position), reference, "InvalidCertificateRef")
            for position, reference in enumerate(spec.tls.certificate_refs if spec.tls else ())
        ] or [Finding(field, "InvalidCertificateRef", "must name at least one Secret")]
        unresolved += [each for each in found if isinstance(each, Finding)]
        secrets = list(dict.fromkeys(each for each in found if isinstance(each, Ref)))
        if len(secrets) > 1 and (hostname := spec.hostname):
            # Envoy's SNI lookup misses names with capitals and falls back to the first certificate.
            # A listener with no hostname keeps its order, since the first serves clients without SNI.
            secrets.sort(key=lambda each: not self._references.names_in_capitals(each, hostname))
        return tuple(secrets)

    def _client_validation(
        self, gateway: Gateway, spec: api.Listener
    ) -> tuple[ClientValidation | None, list[Finding]]:
        frontend = gateway.spec.tls and gateway.spec.tls.frontend
        if not frontend or spec.protocol != "HTTPS":
            return None, []
        origin = Origin(gateway.ref, ("spec", "tls", "frontend"))
        overrides = (
            (origin.at("perPort", i, "tls"), each.tls)
            for i, each in enumerate(frontend.per_port)
            if each.port == spec.port
        )
        origin, tls = next(overrides, (origin.at("default"), frontend.default))
        if tls.validation is None:
            return None, []
        pem, errors = self._references.authorities(
            origin.at("validation", "caCertificateRefs"),
            tls.validation.ca_certificate_refs,
            "InvalidCACertificateKind",
        )
        return ClientValidation(pem, required=tls.validation.mode != "AllowInsecureFallback"), errors


def _options(spec: api.Listener) -> set[str]:
    """Those that are on, and have an effect."""
    if not spec.tls or spec.protocol != "HTTPS":
        return set()
    known = (
        (api.FALLBACK_OPTION,) if spec.tls.certificate_refs else (api.FALLBACK_OPTION, api.SELF_SIGNED_OPTION)
    )
    return {key for key in known if spec.tls.options.get(key) == "true"}


def is_in_filters(error: Finding, listener: Origin) -> bool:
    """Whether the error is in the listener's `filters`, or in a misspelling of that field."""
    inner = error.origin.field[len(listener.field) :]
    if not inner or not is_under(error.origin.field, listener.field):
        return False
    return inner[0] == "filters" or (len(inner) == 1 and nearest(str(inner[0]), ["filters"]) is not None)


def _rejects(error: Finding, listener: Origin) -> bool:
    """A listener with bad filters is closed instead, so that it also stops its Ingresses and HTTPProxies."""
    return is_under(error.origin.field, listener.field) and not is_in_filters(error, listener)


def parent_of(listener_set: ListenerSet) -> Ref | None:
    """None if `parentRef` names something other than a Gateway."""
    reference = listener_set.spec.parent_ref
    is_gateway = (reference.group, reference.kind) == (GROUP, Gateway.kind)
    return reference.target(listener_set.ref) if is_gateway else None


def _route_kinds(origin: Origin, spec: api.Listener) -> tuple[tuple[str, ...], list[Finding]]:
    possible = ROUTE_KINDS.get(spec.protocol, ())
    if not spec.allowed_routes.kinds:
        return possible, []
    kinds, errors = [], []
    for position, asked in enumerate(spec.allowed_routes.kinds):
        if asked.group == GROUP and asked.kind in possible:
            kinds.append(asked.kind)
        else:
            message = f"{kind_name(asked.group, asked.kind)} cannot attach to a {spec.protocol} listener"
            errors.append(
                Finding(origin.at("allowedRoutes", "kinds", position), "InvalidRouteKinds", message)
            )
    return tuple(dict.fromkeys(kinds)), errors
