"""What front ends hand to the merge: each object's claims on ports and hostnames."""

import enum
from collections.abc import Callable

from isoline.api.gateway.gateway import RouteNamespaces
from isoline.identity import Ref
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import ClientAddress, Conflict, HostKey, PortKey, Proxy, Stream, Termination
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.policies.base import NO_POLICIES, Policies
from isoline.model.proxyless import Directory
from isoline.model.record import Origin, Record
from isoline.model.reports import Report
from isoline.model.rules import Rank, Rule
from isoline.model.tables import UpstreamKey
from isoline.model.telemetry import Telemetry
from isoline.model.upstreams import Upstream

SHARED_RANK = 6
"""So many leading items of a rule's rank say how specific its match is, alike in every API."""


class Api(enum.IntEnum):
    """The lowest wins an identical match, and a certificate."""

    GATEWAY = 0
    PROXY = 1
    INGRESS = 2


class DefaultPorts(Record, frozen=True):
    """The ports of a Gateway that could take HTTPProxy and Ingress hosts."""

    plain: tuple[int, ...]
    secure: tuple[int, ...]
    client_address: ClientAddress
    ipv6: bool


class Socket(Record, frozen=True):
    bound: int
    tls: bool
    http: bool
    """Whether any of its sites speaks HTTP."""
    client_address: ClientAddress
    ipv6: bool
    has_listeners: bool = True
    """Whether Gateway API has a site on it."""


class ListenerClaim(Record, frozen=True):
    """A listener's hold on a hostname, and on every name under it that no narrower site holds.

    The sites of HTTPProxy and Ingress only bring TLS settings, and hold nothing against a listener's routes.
    """

    origin: Origin
    http: bool
    termination: Termination | None = None
    api: Api = Api.GATEWAY
    rank: Rank = ()
    stream: Stream | None = None
    """Of a site that takes no routes."""
    serving: bool = True
    """One that cannot serve still keeps its hostname from broader sites."""
    excluded: frozenset[str] = frozenset()
    """If there are any, the site only keeps its hostname from these namespaces' wildcards."""


class Admission(Record, frozen=True):
    """Which namespaces a listener lets serve a hostname."""

    listener: Origin
    port: PortKey
    namespaces: RouteNamespaces
    by_route: bool = False
    """The listener has no hostname, and a route that is attached to it names this one."""


class HostPolicy(Record, frozen=True):
    """Policies for every rule on a host, whichever object it comes from."""

    origin: Origin
    policies: Policies = NO_POLICIES
    needs_tls: bool = False
    """Clients must show a certificate."""
    broken: bool = False
    """A protection was asked for and cannot be built."""


class RuleClaim(Record, frozen=True):
    site: str | None
    """The hostname of the site that let these in, if any. They count only where that site is the holder."""
    specificity: int
    rules: tuple[Rule, ...]
    api: Api = Api.GATEWAY
    host_policy: HostPolicy | None = None
    fallback: bool = False
    """The chain for unknown server names may reach this host too."""
    excluded: tuple[Conflict, ...] = ()
    """If there are any, the claim only keeps the host from the wildcards of the losers' namespaces."""


class StreamClaim(Record, frozen=True):
    site: str
    rank: Rank
    stream: Stream


class Claims:
    def __init__(self, graph: Graph) -> None:
        self.proxies: Table[Ref, Proxy] = Table(graph)
        self.suspended: Table[Ref, bool] = Table(graph)
        self.built_in: Table[None, Proxy] = Table(graph)
        """For the default Gateway, while there is no such object."""
        self.default_ports: Table[Ref, DefaultPorts] = Table(graph)
        self.admissions: Index[str, tuple[Admission, ...]] = Index(graph)
        """By hostname, of the default Gateway."""
        self.upstreams: Index[UpstreamKey, Upstream] = Index(graph)
        """Those that no rule or stream names."""
        self.telemetry: Table[Ref, Telemetry] = Table(graph)
        self.port_policy: Callable[[PortKey], HostPolicy | None] = lambda _: None
        """For the hosts that have no cover of their own."""
        self.closed_listeners: Index[HostKey, Origin] = Index(graph)
        """Those with a protection that cannot be enforced. `*` also has them for hosts that none holds."""
        self.sockets: Index[PortKey, Socket] = Index(graph)
        self.listener_claims: Index[HostKey, ListenerClaim] = Index(graph)
        self.rules: Index[HostKey, tuple[RuleClaim, ...]] = Index(graph)
        self.streams: Index[HostKey, tuple[StreamClaim, ...]] = Index(graph)
        self.reports: Table[Ref, Report] = Table(graph)
        self.proxyless: Directory | None = None

    def closing_listener(self, port: PortKey, holder: str | None, listener: Origin | None) -> Origin | None:
        """The listener that closes a host, given the one that holds it and that one's hostname."""
        closed = self.closed_listeners.members(HostKey(port, holder or ANY_HOST))
        return min((each for each in closed if listener in (None, each)), key=repr, default=None)
