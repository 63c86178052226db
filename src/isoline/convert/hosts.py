"""The plan for one hostname: its listeners, HTTPRoute rules and TLSRoute backends."""

from dataclasses import dataclass, field

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.convert.actions import RuleDraft, direct_response
from isoline.convert.backends import Connection, ServiceAndPort, weighted
from isoline.convert.manifests import Document, UnconvertibleError
from isoline.convert.rules import RuleWriter
from isoline.convert.sources import KINDS, Sources
from isoline.identity import Ref
from isoline.model.gateways import Chain, Host, HostKey, PortKey, Stream, TLSVersions
from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.matching.matches import Match
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.routes import refuses_all_upgrades
from isoline.model.rules import Forward


@dataclass
class VirtualHostPlan:
    """One hostname on one port."""

    hostname: str
    port: int
    primary: Ref
    protocol: str
    certificates: tuple[Ref, ...] = ()
    needs_listener: bool = True
    """Whether the host needs a listener of its own. If not, it stays on `listener`, where that is set."""
    listener: Origin | None = None
    drafts: list[RuleDraft] = field(default_factory=list)
    stream: list[Document] = field(default_factory=list)
    """The backends of a TLSRoute."""
    allows_fallback: bool = False
    """Connections that got the default certificate may reach the host too."""

    @property
    def namespaces(self) -> set[str]:
        return {each.source.namespace for each in self.drafts} or {self.primary.namespace}


@dataclass
class HostPlan:
    vhosts: list[VirtualHostPlan]
    connections: dict[ServiceAndPort, Connection]
    warnings: list[Finding]
    narrowed: set[Origin]


def plan(hostname: str, sources: Sources, merge_reason: str | None) -> HostPlan:
    """Raises UnconvertibleError."""
    root = sources.roots.get(hostname)
    primary = root.ref if root else sources.objects_of[hostname][0]
    writer, vhosts = RuleWriter(sources, hostname, primary, root, merge_reason), []
    for key, port in sources.ports:
        host = sources.own_model.hosts.get(HostKey(key, hostname))
        rules = [rule for rule in host.rules if rule.origin.ref.kind in KINDS] if host else []
        if not port.tls:
            if host and rules:
                vhost = VirtualHostPlan(hostname, key.number, primary, "HTTP", listener=host.listener)
                vhost.drafts = writer.drafts(rules, tls=False)
                vhosts.append(_isolated(vhost, key, host, sources))
        elif host and rules and any(rule.origin.ref in sources.nginx for rule in rules):
            vhost = _by_any_certificate(hostname, key, primary, host, root, sources)
            vhost.drafts = writer.drafts(rules, tls=True)
            vhosts.append(vhost)
        elif hostname != ANY_HOST and (chain := sources.chains.get(HostKey(key, hostname))):
            stream = sources.own_model.streams.get(HostKey(key, hostname))
            if stream and stream.origin.ref.kind not in KINDS:
                continue
            vhost = _over_tls(hostname, key, primary, chain, root)
            if stream:
                vhost.stream = _stream(stream, sources, writer)
            elif rules:
                vhost.drafts = writer.drafts(rules, tls=True)
            vhosts.append(vhost)
    # `diff` compares the limit that a request meets, but not which requests share its bucket.
    if max(writer.limited.values(), default=0) * len(sources.hosts_of[primary]) > 1:
        message = "several rules share a local rate limit, and with a bucket each more requests would pass"
        raise UnconvertibleError(Origin(primary), message)
    return HostPlan(vhosts, writer.backends.connections, writer.warnings, writer.narrowed)


def _isolated(vhost: VirtualHostPlan, key: PortKey, host: Host, sources: Sources) -> VirtualHostPlan:
    """Keeps unmatched requests from broader hosts, by a listener for the host or a final 404 rule."""
    matches_all = any(rule.match == Match() and not rule.is_listener_miss for rule in host.rules)
    answers_itself = refuses_all_upgrades(host) and any(
        rule.is_protected or not isinstance(rule.action, Forward) for rule in host.rules
    )
    is_shared = is_wildcard(vhost.hostname) or any(rule.origin.ref.kind not in KINDS for rule in host.rules)
    vhost.needs_listener = not (host.falls_through or is_shared) and (answers_itself or not matches_all)
    others = (sources.own_model.hosts.get(HostKey(key, name)) for name in broader(vhost.hostname))
    has_broader = any(each and each.rules for each in others)
    if has_broader and not (host.falls_through or vhost.needs_listener or matches_all):
        vhost.drafts.append(RuleDraft(vhost.primary, policy=direct_response(404)))
    return vhost


def _by_any_certificate(
    hostname: str, key: PortKey, primary: Ref, host: Host, root: HTTPProxy | None, sources: Sources
) -> VirtualHostPlan:
    """ingress-nginx serves every host over TLS: with its own certificate, a wildcard's, or the default."""
    chain = sources.chains.get(HostKey(key, host.chains[0]))
    if chain is None or not chain.http:
        raise UnconvertibleError(Origin(primary), "its TLS connections go to another object")
    vhost = _over_tls(hostname, key, primary, chain, root)
    vhost.needs_listener, vhost.listener = chain.server_name != ANY_HOST, host.listener
    vhost.allows_fallback = ANY_HOST in host.chains
    return vhost


def _over_tls(
    hostname: str, key: PortKey, primary: Ref, chain: Chain, root: HTTPProxy | None
) -> VirtualHostPlan:
    tls = root and root.spec.virtualhost and root.spec.virtualhost.tls
    origin = Origin(primary, ("spec", "virtualhost", "tls") if root else ("spec", "tls"))
    message = "Gateway API validates clients for a whole port, not for one host"
    if tls and tls.client_validation:
        raise UnconvertibleError(origin.at("clientValidation"), message)
    if not root and chain.termination and chain.termination.client_validation:
        raise UnconvertibleError(origin, message)
    if tls and tls.enable_fallback_certificate:
        message = "Gateway API serves a host with one listener's certificates alone"
        raise UnconvertibleError(origin.at("enableFallbackCertificate"), message)
    if chain.termination and chain.termination.versions != TLSVersions():
        raise UnconvertibleError(origin, "Gateway API cannot set the TLS versions of one host")
    certificates = chain.termination.certificates if chain.termination else ()
    return VirtualHostPlan(hostname, key.number, primary, "HTTPS" if chain.http else "TLS", certificates)


def _stream(stream: Stream, sources: Sources, writer: RuleWriter) -> list[Document]:
    if stream.address_filters:
        raise UnconvertibleError(stream.origin, "a TLSRoute cannot have the host's address list")
    owner = sources.resources[stream.origin.ref]
    specs = owner.spec.tcpproxy.services if isinstance(owner, HTTPProxy) and owner.spec.tcpproxy else ()
    upstreams = (share.upstream for share in stream.shares if share.upstream)
    references = [writer.backends.reference(stream.origin, each, specs) for each in upstreams]
    return weighted(references, [share.weight for share in stream.shares])
