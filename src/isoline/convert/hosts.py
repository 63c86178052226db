"""All that one hostname needs: its listeners, its rules and its streams."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.convert.actions import Draft, answering
from isoline.convert.backends import Connection, ServiceAndPort, weighted
from isoline.convert.manifests import Document
from isoline.convert.remarks import UnconvertibleError, remark
from isoline.convert.rules import RuleWriter
from isoline.convert.sources import KINDS, Sources
from isoline.identity import Ref
from isoline.model.gateways import Chain, Host, HostKey, PortKey, Stream, TLSVersions
from isoline.model.guards import refuses_all_upgrades
from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.matching.matches import Match
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.rules import Forward


@dataclass
class Door:
    """The host on one port."""

    hostname: str
    port: int
    home: Ref
    protocol: str
    certificates: tuple[Ref, ...] = ()
    is_private: bool = True
    """It needs a listener of its own. Otherwise it stays with `listener`, if there is one."""
    listener: Origin | None = None
    drafts: list[Draft] = field(default_factory=list)
    stream: list[Document] = field(default_factory=list)
    """The backends of a TLSRoute."""

    @property
    def namespaces(self) -> set[str]:
        return {each.source.namespace for each in self.drafts} or {self.home.namespace}


@dataclass
class Plan:
    doors: list[Door]
    connections: dict[ServiceAndPort, Connection]
    remarks: list[Finding]
    narrowed: set[Origin]


def plan(hostname: str, sources: Sources, flat: str | None) -> Plan:
    """Raises UnconvertibleError."""
    root = sources.roots.get(hostname)
    home = root.ref if root else sources.objects_of[hostname][0]
    writer, doors = RuleWriter(sources, home, root, flat), []
    for key, port in sources.ports:
        host = sources.model.hosts.get(HostKey(key, hostname))
        rules = [rule for rule in host.rules if rule.origin.ref.kind in KINDS] if host else []
        if not port.tls:
            if host and rules:
                door = Door(hostname, key.number, home, "HTTP", listener=host.listener)
                door.drafts = writer.drafts(rules, tls=False)
                doors.append(_holding(door, key, host, sources))
        elif hostname != ANY_HOST and (chain := sources.chains.get(HostKey(key, hostname))):
            stream = sources.model.streams.get(HostKey(key, hostname))
            if stream and stream.origin.ref.kind not in KINDS:
                continue
            door = _secure(hostname, key, home, chain, root)
            if stream:
                door.stream = _stream(stream, sources, writer)
            elif rules:
                door.drafts = writer.drafts(rules, tls=True)
            doors.append(door)
    remarks = [*writer.remarks, *_limit_remarks(root, writer)]
    return Plan(doors, writer.backends.connections, remarks, writer.narrowed)


def _holding(door: Door, key: PortKey, host: Host, sources: Sources) -> Door:
    """Gateway API passes a host's misses on to broader hosts, unless it has a listener of its own."""
    takes_all = any(rule.match == Match() for rule in host.rules)
    answers_itself = refuses_all_upgrades(host) and any(
        rule.is_protected or not isinstance(rule.action, Forward) for rule in host.rules
    )
    is_shared = is_wildcard(door.hostname) or any(rule.origin.ref.kind not in KINDS for rule in host.rules)
    door.is_private = not (host.falls_through or is_shared) and (answers_itself or not takes_all)
    others = (sources.model.hosts.get(HostKey(key, name)) for name in broader(door.hostname))
    if not (host.falls_through or door.is_private or takes_all) and any(
        each and each.rules for each in others
    ):
        door.drafts.append(Draft(door.home, policy=answering(404)))
    return door


def _secure(hostname: str, key: PortKey, home: Ref, chain: Chain, root: HTTPProxy | None) -> Door:
    tls = root and root.spec.virtualhost and root.spec.virtualhost.tls
    origin = Origin(home, ("spec", "virtualhost", "tls") if root else ("spec", "tls"))
    if tls and tls.client_validation:
        message = "Gateway API validates clients for a whole port, not for one host"
        raise UnconvertibleError(origin.at("clientValidation"), message)
    if tls and tls.enable_fallback_certificate:
        message = "Gateway API serves a host with one listener's certificates alone"
        raise UnconvertibleError(origin.at("enableFallbackCertificate"), message)
    if chain.termination and chain.termination.versions != TLSVersions():
        raise UnconvertibleError(origin, "Gateway API cannot set the TLS versions of one host")
    certificates = chain.termination.certificates if chain.termination else ()
    return Door(hostname, key.number, home, "HTTPS" if chain.http else "TLS", certificates)


def _stream(stream: Stream, sources: Sources, writer: RuleWriter) -> list[Document]:
    if stream.address_filters:
        raise UnconvertibleError(stream.origin, "a TLSRoute cannot have the host's address list")
    owner = sources.resources[stream.origin.ref]
    assert isinstance(owner, HTTPProxy)
    assert owner.spec.tcpproxy
    specs = owner.spec.tcpproxy.services
    references = [
        writer.backends.reference(stream.origin, share.upstream, specs)
        for share in stream.shares
        if share.upstream
    ]
    return weighted(references, [share.weight for share in stream.shares])


def _limit_remarks(root: HTTPProxy | None, writer: RuleWriter) -> Iterator[Finding]:
    """`diff` compares the limit that a request meets, but not which requests share its bucket."""
    if root and max(writer.limited.values(), default=0) > 1:
        message = "a local rate limit now counts each of several rules by itself, so more requests may pass"
        yield remark(Origin(root.ref), message)
