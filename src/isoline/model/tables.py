"""The compiler's whole output."""

from dataclasses import dataclass
from typing import Protocol

from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import Chain, Host, HostKey, KeyPair, Port, PortKey, Proxy, Stream
from isoline.model.matching.matches import Match
from isoline.model.record import Record
from isoline.model.reports import Report
from isoline.model.telemetry import Telemetry
from isoline.model.upstreams import Endpoint, Upstream

UpstreamKey = tuple[Ref, str]
"""A Gateway and an upstream's name."""


class CallRule(Record, frozen=True):
    match: Match
    shares: tuple[tuple[str, int], ...]
    """Destinations by name, with weights above 0. There is at least one."""


class Directory(Protocol):
    """Routing for proxyless gRPC clients, computed only for the names that they ask about.

    It answers even for unknown names, so that a client learns of a mistake without waiting for a time-out.
    """

    def rules(self, target: str, client_namespace: str) -> tuple[CallRule, ...]:
        """For a client that dialled `xds:///target`. The first match wins, and with none the call fails."""

    def endpoints(self, destination: str) -> tuple[Endpoint, ...]: ...


@dataclass(frozen=True)
class Model:
    proxies: Table[Ref, Proxy]
    suspended: Table[Ref, bool]
    """Our Gateways that are not accepted. They have no entry in `proxies` or `ports`, and so no workload."""
    all_proxies: Table[Ref, Proxy]
    all_ports: Table[PortKey, Port]
    """These two include suspended Gateways, whose running Envoys must still follow every revocation."""
    ports: Table[PortKey, Port]
    terminations: Table[HostKey, Chain]
    """The filter chains that terminate TLS, each under its own key so that one can change alone."""
    hosts: Table[HostKey, Host]
    streams: Table[HostKey, Stream]
    upstreams: Table[UpstreamKey, Upstream]
    endpoints: Table[UpstreamKey, tuple[Endpoint, ...]]
    key_pairs: Table[tuple[Ref, Ref], KeyPair]
    """By Gateway and Secret."""
    telemetry: Table[Ref, Telemetry]
    """Only for the Gateways that configure any."""
    reports: Table[Ref, Report]
    service_hosts: Table[HostKey, Host]
    """The Service ports that sidecars route: see `sidecars.py`. A host's `listener` is its Service."""
    cluster_ips: Table[HostKey, tuple[str, ...]]
    """Of each of `service_hosts`. A Service in a file may have none."""
    proxyless: Directory | None = None
    """None unless proxyless gRPC is enabled."""
