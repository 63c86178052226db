"""Where HTTPProxy and Ingress attach: the default Gateway's ports or, without it, built-in ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from isoline.api.kubernetes.ingress import Ingress
from isoline.api.schema.resource import ObjectMeta
from isoline.compile.claims import (
    Claims,
    DefaultPorts,
    HostSemantics,
    ListenerClaim,
    PolicyLayer,
    RuleClaim,
    Socket,
    StreamClaim,
    grouped,
)
from isoline.compile.default_gateway.allowed_routes import AllowedRoutes
from isoline.compile.default_gateway.wildcard_copies import WildcardCopies, bytes_of
from isoline.compile.objects import Objects, Seniority
from isoline.compile.settings import CompileSettings
from isoline.identity import Ref, format_field
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import (
    ClientAddress,
    Conflict,
    ConflictKind,
    HostKey,
    PortKey,
    Proxy,
    ProxyPort,
    Stream,
    Termination,
    Transport,
)
from isoline.model.matching.hostnames import ANY_HOST, is_wildcard, specificity
from isoline.model.record import Origin, Record
from isoline.model.rules import Rule

DEFAULT_CLASS = "isoline"
_ANNOTATIONS = ("projectcontour.io/ingress.class", "kubernetes.io/ingress.class")

T = TypeVar("T")

_HTTP_PORT, _HTTPS_PORT = 80, 443
_LAST = (9,)
"""Below the rank of every API."""


def class_of(metadata: ObjectMeta, in_spec: str | None) -> str | None:
    return next(filter(None, (*map(metadata.annotations.get, _ANNOTATIONS), in_spec)), None)


class HostClaim(Record, frozen=True):
    """Everything that one object asks for on one hostname of the default Gateway."""

    origin: Origin
    semantics: HostSemantics
    seniority: Seniority
    hostname: str
    plain: tuple[Rule, ...] = ()
    secure: tuple[Rule, ...] = ()
    termination: Termination | None = None
    stream: Stream | None = None
    """Takes the TLS connections instead of `secure`. Without a termination, this is TLS passthrough."""
    fallback: bool = False
    """Connections that got the fallback certificate may reach the host too."""
    host_layer: PolicyLayer | None = None
    wants_tls: bool = False
    """If this is set but there is no termination or stream, the host's certificate cannot be used."""
    certified_by_wildcard: bool = False
    """The termination is meant for a wildcard, so one of the same API for this very name outranks it."""
    default_certificate: Ref | None = None
    """For the TLS connections that no other listener takes."""


class PortClaim(Record, frozen=True):
    """All the connections or datagrams of one port of the default Gateway."""

    port: PortKey
    stream: Stream
    proxy_protocol: bool = False


class Ports(NamedTuple):
    plain: PortKey | None
    secure: PortKey | None


class _Need(NamedTuple):
    """What a claim needs of a port. Needs are few, so one more claim rarely reruns anything."""

    tls: bool
    http: bool
    fallback: bool = False
    port: PortKey | None = None
    """A built-in port for a stream."""
    is_idle: bool = False
    """No claim has it. It keeps a port open for built-in Envoys that have nothing to serve."""
    default_certificate: Ref | None = None


class DefaultGateway:
    def __init__(self, graph: Graph, objects: Objects, settings: CompileSettings, claims: Claims) -> None:
        self._graph, self._settings, self._claims = graph, settings, claims
        self.ref = settings.contour.default_gateway
        self.active = settings.only_gateway in (None, self.ref)
        """False if this process serves only another Gateway, and so ignores HTTPProxy and Ingress."""
        self._ports = graph.memo(self._choose_ports)
        self._allowed = AllowedRoutes(graph, objects, claims)
        self._copies = WildcardCopies(graph, claims, self.ports)
        self._ingresses = objects.of(Ingress)
        self._of_ingress: list[Callable[[Ref], Iterable[HostClaim]]] = []
        self._wanted: Index[_Need, bool] = Index(graph)
        self._always: Table[None, bool] = Table(graph)
        self._always.put(None, (self.active and settings.contour.built_in_always) or None)

    def ports(self) -> Ports:
        return self._ports(self.ref)

    def client_address(self) -> ClientAddress:
        return self._default_ports().client_address

    def lacks_port(self, tls: bool) -> str:
        """The error message for a port that `ports` lacks."""
        kind, usual = ("TLS", _HTTPS_PORT) if tls else ("HTTP", _HTTP_PORT)
        return f"{self.ref} must have one {kind} port, or port {usual} among several"

    def refusal(self, namespace: str, hostname: str) -> str | None:
        """Why `allowedRoutes` keeps the namespace from the hostname, if it does."""
        listener = self._allowed.refusing(namespace, hostname, self.ports().plain)
        if listener is None:
            return None
        what = "requests for any host belong" if hostname == ANY_HOST else f"{hostname} belongs"
        return (
            f"{what} to {listener.ref} {format_field(listener.field)},"
            f" whose allowedRoutes does not admit namespace {namespace}"
        )

    def refuses_part(self, namespace: str, hostname: str) -> bool:
        """Whether the namespace may serve only part of a wildcard, and so yields to other namespaces."""
        return is_wildcard(hostname) and self._allowed.refuses_part(namespace, hostname)

    def attach(self, table: Table[Ref, T], claims_of: Callable[[T], Iterable[HostClaim]]) -> None:
        graph, claims = self._graph, self._claims

        def served(value: T) -> Iterator[HostClaim]:
            return (each for each in claims_of(value) if not self._costs_too_much(each))

        def refused(_: Ref, value: T) -> Iterable[tuple[Ref, tuple[Conflict, ...]]]:
            origins = (each.origin for each in claims_of(value) if self._costs_too_much(each))
            return grouped(
                (each.ref, Conflict(each, each, ConflictKind.WILDCARD_COPY_LIMIT)) for each in origins
            )

        graph.group(table, lambda _, each: self._rules(served(each)), into=claims.rules)
        graph.group(table, lambda _, each: self._listener_claims(served(each)), into=claims.listener_claims)
        graph.group(table, refused, into=claims.conflicts)
        graph.group(table, lambda _, each: _sizes(claims_of(each)), into=self._copies.sizes)
        graph.group(table, lambda _, each: _needs(claims_of(each)), into=self._wanted)
        graph.group(table, lambda _, each: _wildcards(claims_of(each)), into=self._allowed.wildcards)

    def attach_ingresses(self, table: Table[Ref, T], claims_of: Callable[[T], Iterable[HostClaim]]) -> None:
        """An Ingress can move between front ends, and two stages must not write one key of an index."""
        self._of_ingress.append(lambda ref: () if (built := table.get(ref)) is None else claims_of(built))

    def _costs_too_much(self, claim: HostClaim) -> bool:
        return is_wildcard(claim.hostname) and self._copies.refuses(
            claim.origin.ref.namespace, claim.hostname
        )

    def refuses_stream(self, port: PortKey) -> str | None:
        """Why a `PortClaim` cannot have the port, if it cannot."""
        offered = self._default_ports()
        if port.transport is Transport.TCP and port.number in (*offered.plain, *offered.secure):
            return f"port {port.number} is for HTTP or TLS"
        if self._is_built_in():
            return None if self._settings.bound_port(port.number) else f"port {port.number} is reserved"
        proxy = self._claims.proxies.get(self.ref)
        if proxy and any((each.number, each.transport) == port[1:] for each in proxy.ports):
            return None
        return f"{self.ref} needs a {port.transport} listener on port {port.number}"

    def attach_streams(self, table: Table[Ref, T], claims_of: Callable[[T], Iterable[PortClaim]]) -> None:
        """A route that is attached to the port's listener wins."""

        def streams(_: Ref, value: T) -> Iterator[tuple[HostKey, tuple[StreamClaim, ...]]]:
            for each in claims_of(value):
                yield HostKey(each.port, ANY_HOST), (StreamClaim(ANY_HOST, (1,), each.stream, ("~", "")),)

        def needs(_: Ref, value: T) -> list[tuple[_Need, bool]]:
            built_in = claims_of(value) if self._is_built_in() else ()
            return [(_Need(tls=False, http=False, port=each.port), True) for each in built_in]

        def sources(_: Ref, value: T) -> list[tuple[PortKey, ClientAddress]]:
            return [(each.port, ClientAddress(True)) for each in claims_of(value) if each.proxy_protocol]

        self._graph.group(table, streams, into=self._claims.streams)
        self._graph.group(table, needs, into=self._wanted)
        self._graph.group(table, sources, into=self._claims.client_addresses)

    def add_layer(self, make_layer: Callable[[], PolicyLayer | None]) -> None:
        """Adds a policy layer to the HTTP port and the TLS port. `make_layer` runs as a stage."""

        def by_port(*_: object) -> Iterator[tuple[Ref | PortKey, PolicyLayer]]:
            if layer := make_layer():
                yield from ((port, layer) for port in self.ports() if port)

        gateway: Table[Ref, bool] = Table(self._graph)
        gateway.put(self.ref, True)
        self._graph.group(gateway, by_port, into=self._claims.layers)

    def open_ports(self) -> None:
        """Adds the stages that come after every `attach`."""
        graph, claims = self._graph, self._claims
        self.attach(self._ingresses, lambda each: [one for of in self._of_ingress for one in of(each.ref)])
        graph.group(self._always, lambda *_: [(_Need(False, True, is_idle=True), True)], into=self._wanted)
        needs = graph.map(self._wanted, lambda *_: True)
        graph.group(needs, self._socket, into=claims.sockets)
        graph.group(needs, self._catch_all_listener, into=claims.listener_claims)
        exclusions = self._copies.limited(self._allowed.exclusions())
        graph.group(exclusions, self._excluding_rules, into=claims.rules)
        graph.group(exclusions, self._excluding_listener, into=claims.listener_claims)
        together = graph.group(needs, lambda need, _: [(None, need)])
        graph.map(together, self._built_in_proxy, into=claims.built_in)

    def _default_ports(self) -> DefaultPorts:
        if offered := self._claims.default_ports.get(self.ref):
            return offered
        settings = self._settings
        plain, secure = (
            (number,) if self._is_built_in() and settings.bound_port(number) else ()
            for number in (_HTTP_PORT, _HTTPS_PORT)
        )
        return DefaultPorts(plain, secure, settings.contour.client_address, settings.contour.ipv6)

    def _is_built_in(self) -> bool:
        claims, settings = self._claims, self._settings
        if claims.default_ports.get(self.ref) or claims.suspended.get(self.ref):
            return False
        return settings.only_gateway is None or settings.contour.built_in_always

    def _choose_ports(self, ref: Ref) -> Ports:
        offered = self._default_ports()
        return Ports(_one_of(ref, offered.plain, _HTTP_PORT), _one_of(ref, offered.secure, _HTTPS_PORT))

    def _rules(self, claims: Iterable[HostClaim]) -> Iterator[tuple[HostKey, tuple[RuleClaim, ...]]]:
        for claim in claims:
            for port, rules in zip(self.ports(), (claim.plain, claim.secure), strict=True):
                if port and (rules or claim.semantics.reserves_host):
                    hostname = claim.hostname
                    rules = _for_one_label(rules, hostname)
                    rule_claim = RuleClaim(
                        None,
                        specificity(hostname),
                        rules,
                        claim.semantics,
                        claim.host_layer,
                        claim.fallback,
                        seniority=claim.seniority,
                    )
                    yield HostKey(port, hostname), (rule_claim,)

    def _listener_claims(self, claims: Iterable[HostClaim]) -> Iterator[tuple[HostKey, ListenerClaim]]:
        for each in claims:
            serving = bool(each.termination or each.stream)
            if (serving or each.wants_tls) and (port := self.ports().secure):
                listener = ListenerClaim(
                    each.origin,
                    http=not each.stream,
                    termination=each.termination,
                    implicit=True,
                    rank=(each.semantics.rank, each.certified_by_wildcard, *each.seniority),
                    seniority=each.seniority,
                    stream=each.stream,
                    serving=serving,
                )
                yield HostKey(port, each.hostname), listener

    def _excluding_rules(
        self, hostname: str, conflicts: tuple[Conflict, ...]
    ) -> Iterator[tuple[HostKey, tuple[RuleClaim, ...]]]:
        for port in filter(None, self.ports()):
            yield HostKey(port, hostname), (RuleClaim(None, 0, (), excluded=conflicts),)

    def _excluding_listener(
        self, hostname: str, conflicts: tuple[Conflict, ...]
    ) -> Iterator[tuple[HostKey, ListenerClaim]]:
        if port := self.ports().secure:
            namespaces = frozenset(each.loser.ref.namespace for each in conflicts)
            claim = ListenerClaim(conflicts[0].winner, True, implicit=True, excluded=namespaces)
            yield HostKey(port, hostname), claim

    def _socket(self, need: _Need, _: bool) -> Iterator[tuple[PortKey, Socket]]:
        offered, port = self._default_ports(), need.port or self.ports()[need.tls]
        if port and (bound := self._settings.bound_port(port.number)):
            yield port, Socket(bound, need.tls, need.http, offered.client_address, offered.ipv6, False)

    def _catch_all_listener(self, need: _Need, _: bool) -> Iterator[tuple[HostKey, ListenerClaim]]:
        """The fallback certificate's chain, or the built-in plain listener."""
        certificate = self._settings.contour.fallback_certificate
        port = self.ports().secure if need.tls else self.ports().plain
        if need.port:
            yield HostKey(need.port, ANY_HOST), ListenerClaim(Origin(self.ref), False)
        elif port and need.fallback and certificate:
            claim = ListenerClaim(Origin(certificate), True, Termination((certificate,)), implicit=True)
            yield HostKey(port, ANY_HOST), claim
        elif port and (default := need.default_certificate):
            claim = ListenerClaim(Origin(default), True, Termination((default,)), implicit=True, rank=_LAST)
            yield HostKey(port, ANY_HOST), claim
        elif port and not need.tls and self._is_built_in():
            yield HostKey(port, ANY_HOST), ListenerClaim(Origin(self.ref), True)

    def _built_in_proxy(self, _: None, needs: Mapping[Any, _Need]) -> Proxy | None:
        if not self._is_built_in():
            return None
        keys = {
            each.port or PortKey(self.ref, _HTTPS_PORT if each.tls else _HTTP_PORT) for each in needs.values()
        }
        bound = {key: self._settings.bound_port(key.number) for key in sorted(keys)}
        ports = tuple(ProxyPort(key.number, key.transport, port) for key, port in bound.items() if port)
        return Proxy(self.ref, "", ports, built_in=True, is_idle=all(each.is_idle for each in needs.values()))


def _one_of(gateway: Ref, numbers: tuple[int, ...], usual: int) -> PortKey | None:
    if len(numbers) == 1:
        return PortKey(gateway, numbers[0])
    return PortKey(gateway, usual) if usual in numbers else None


def _for_one_label(rules: tuple[Rule, ...], hostname: str) -> tuple[Rule, ...]:
    if hostname == ANY_HOST or not is_wildcard(hostname):
        return rules
    return tuple(replace(rule, match=replace(rule.match, one_label_of=hostname)) for rule in rules)


def _wildcards(claims: Iterable[HostClaim]) -> Iterator[tuple[str, Origin]]:
    return ((each.hostname, each.origin) for each in claims if is_wildcard(each.hostname))


def _sizes(claims: Iterable[HostClaim]) -> Iterator[tuple[str, tuple[str, int]]]:
    for each in claims:
        if is_wildcard(each.hostname) and (size := bytes_of(each.plain) + bytes_of(each.secure)):
            yield each.hostname, (each.origin.ref.namespace, size)


def _needs(claims: Iterable[HostClaim]) -> Iterator[tuple[_Need, bool]]:
    for claim in claims:
        if claim.plain or (claim.semantics.reserves_host and not claim.stream):
            yield _Need(tls=False, http=True), True
        if claim.default_certificate:
            yield _Need(tls=True, http=True, default_certificate=claim.default_certificate), True
        elif claim.termination or claim.stream:
            yield _Need(tls=True, http=not claim.stream, fallback=claim.fallback), True
