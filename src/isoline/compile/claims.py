"""What front ends give to the merge: each object's claims on ports and hostnames."""

import enum
from collections.abc import Iterable
from typing import TypeVar

from isoline.api.gateway.gateway import RouteNamespaces
from isoline.compile.objects import Seniority
from isoline.identity import Ref
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import ClientAddress, Conflict, HostKey, PortKey, Proxy, Stream, Termination
from isoline.model.policies.base import NO_POLICIES, Policies
from isoline.model.record import Origin, Record
from isoline.model.reports import Report
from isoline.model.rules import AppliedPolicy, Rank, Rule
from isoline.model.tables import Directory, UpstreamKey
from isoline.model.telemetry import Telemetry
from isoline.model.upstreams import Upstream

K = TypeVar("K")
V = TypeVar("V")
SHARED_RANK = 6
"""How many leading items of a rule's rank say how specific its match is. Every API computes them alike."""


class FallThrough(enum.Enum):
    """Whether a request that matches no rule of its host goes on to a wildcard host."""

    ALWAYS = enum.auto()
    NEVER = enum.auto()
    """This wins on a host that several APIs share."""
    TO_LISTENER_ROUTES = enum.auto()
    """Only if a route that is attached to a listener serves such a wildcard."""


class HostSemantics(Record, frozen=True, kw_only=True):
    """How one API's rules behave on a host. The defaults are Gateway API's."""

    rank: int = 0
    """The lowest wins an identical match, and the host's certificate."""
    fall_through: FallThrough = FallThrough.ALWAYS
    needs_own_certificate: bool = False
    """The rules are served over TLS only if an implicit listener has this very hostname."""
    reserves_host: bool = False
    """The host exists on both ports even with no rule to serve there, so no wildcard gets its requests."""
    applies_host_layer: bool = False
    """The rules already carry this API's host layer, or the default layers in its place."""


class PolicyLayer(Record, frozen=True):
    """Policies for every rule of a listener, Gateway or port, or for one namespace's rules on a host."""

    origin: Origin
    policies: Policies = NO_POLICIES
    needs_tls: bool = False
    """Clients must present a certificate, so plain HTTP is redirected."""
    broken: bool = False
    """A protection was asked for and cannot be built, so the rules answer 500."""
    lacks_addresses: bool = False
    """It is broken, and its IP list cannot be read."""
    has_own_check: bool = False
    """The host names its own authorization server or a default JWT provider, even if that is broken."""
    is_default: bool = False
    """For a Gateway's or a port's layer: a host's layer replaces it instead of adding to it."""
    applied: tuple[AppliedPolicy, ...] = ()
    """The RoutePolicies that a listener's filters name."""


Section = tuple[Ref, str | None]
"""An object, and one of its listeners or rules. None stands for all."""


class AttachedPolicy(Record, frozen=True, cache_hash=True):
    """A RoutePolicy on one of its targets."""

    applied: AppliedPolicy
    exceptions: frozenset[Section] = frozenset()

    def on(self, sections: Iterable[Section]) -> AppliedPolicy:
        """What it does to a listener or a rule that lies within all these."""
        applied, excepted = self.applied, self.exceptions
        if excepted and any((ref, None) in excepted or (ref, name) in excepted for ref, name in sections):
            return AppliedPolicy(applied.origin, applied.layer, applied.target, excepted=True)
        return applied


class DefaultPorts(Record, frozen=True):
    """The ports of a Gateway that could take HTTPProxy and Ingress hosts."""

    plain: tuple[int, ...]
    secure: tuple[int, ...]
    client_address: ClientAddress
    ipv6: bool


class Socket(Record, frozen=True):
    """A port that Envoy must open."""

    bound: int
    tls: bool
    http: bool
    """Whether any listener on the port speaks HTTP."""
    client_address: ClientAddress
    ipv6: bool
    has_listeners: bool = True
    """False if the port has only implicit listeners."""


class ListenerClaim(Record, frozen=True):
    """A listener's claim on its hostname, and on the names under it that no narrower listener has."""

    origin: Origin
    http: bool
    termination: Termination | None = None
    implicit: bool = False
    """No Gateway declares it: a host brings its own TLS settings. It keeps no listener's routes out."""
    rank: Rank = ()
    stream: Stream | None = None
    """Where an implicit listener that does not speak HTTP sends its connections."""
    serving: bool = True
    """A listener that cannot serve still keeps its hostname from broader listeners."""
    excluded: frozenset[str] = frozenset()
    """If there are any, the claim only keeps the hostname from these namespaces' wildcards."""
    seniority: Seniority = ("", "")
    """Of an implicit listener's object."""
    fallback: bool = False
    """Like a RuleClaim's, for all hosts that the listener owns."""


class Admission(Record, frozen=True):
    """Which namespaces a listener's `allowedRoutes` lets serve a hostname."""

    listener: Origin
    port: PortKey
    namespaces: RouteNamespaces
    by_route: bool = False
    """The listener has no hostname, and an attached route names the one in question."""


class RuleClaim(Record, frozen=True):
    """One object's rules for one host."""

    listener_hostname: str | None
    """Of the listener that the object is attached to, if any. The rules count only on hosts that it owns."""
    specificity: int
    rules: tuple[Rule, ...]
    semantics: HostSemantics = HostSemantics()
    host_layer: PolicyLayer | None = None
    fallback: bool = False
    """Connections that got the fallback certificate may reach this host too."""
    excluded: tuple[Conflict, ...] = ()
    """If there are any, the claim only keeps the host from the wildcards of the losers' namespaces."""
    seniority: Seniority | None = None
    """Of the object, unless it is a route that is attached to another route."""


class StreamClaim(Record, frozen=True):
    """A TLS, TCP or UDP route on one host."""

    listener_hostname: str
    rank: Rank
    stream: Stream
    seniority: Seniority


def grouped(pairs: Iterable[tuple[K, V]]) -> Iterable[tuple[K, tuple[V, ...]]]:
    """Each key once, with all its values. An index takes only one value for a key from each source."""
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return ((key, tuple(values)) for key, values in groups.items())


class Claims:
    def __init__(self, graph: Graph) -> None:
        self.proxies: Table[Ref, Proxy] = Table(graph)
        """Also of the Gateways that are not accepted."""
        self.suspended: Table[Ref, bool] = Table(graph)
        self.built_in: Table[None, Proxy] = Table(graph)
        """The default Gateway's proxy, while no such Gateway exists."""
        self.default_ports: Table[Ref, DefaultPorts] = Table(graph)
        self.admissions: Index[str, tuple[Admission, ...]] = Index(graph)
        """By hostname, for the default Gateway's listeners."""
        self.upstreams: Index[UpstreamKey, Upstream] = Index(graph)
        """Upstreams that no rule or stream names, such as a trace collector."""
        self.telemetry: Table[Ref, Telemetry] = Table(graph)
        self.layers: Index[Ref | PortKey, PolicyLayer] = Index(graph)
        """By Gateway or port. A host's layer comes with its `RuleClaim`."""
        self.listener_layers: Index[HostKey, PolicyLayer] = Index(graph)
        """By the listener's hostname. This layer comes before all others, and spares no request."""
        self.attached: Index[Origin | PortKey | Ref, tuple[AttachedPolicy, ...]] = Index(graph)
        """Outermost first, by listener. A host with no listener gets its port's, or else its Gateway's."""
        self.closed_listeners: Index[HostKey, Origin] = Index(graph)
        """Listeners with a protection that cannot be enforced. `*` also covers hosts with no listener."""
        self.client_addresses: Index[PortKey, ClientAddress] = Index(graph)
        """For a port whose Gateway and configuration do not say."""
        self.sockets: Index[PortKey, Socket] = Index(graph)
        self.listener_claims: Index[HostKey, ListenerClaim] = Index(graph)
        self.rules: Index[HostKey, tuple[RuleClaim, ...]] = Index(graph)
        self.service_rules: Index[HostKey, RuleClaim] = Index(graph)
        """For sidecars. A route that is not accepted has only closed rules, and falls through."""
        self.cluster_ips: Table[HostKey, tuple[str, ...]] = Table(graph)
        self.streams: Index[HostKey, tuple[StreamClaim, ...]] = Index(graph)
        self.conflicts: Index[Ref, tuple[Conflict, ...]] = Index(graph)
        """By object: the conflicts that it lost."""
        self.reports: Table[Ref, Report] = Table(graph)
        self.proxyless: Directory | None = None
