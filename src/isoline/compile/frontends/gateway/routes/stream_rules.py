"""The rules of a TLSRoute, TCPRoute or UDPRoute."""

from isoline.api.gateway.l4routes import TCPRoute, TLSRoute, UDPRoute
from isoline.compile.frontends.gateway.backends.backends import Backends
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.model.gateways import Stream
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.upstreams import Protocol, Share


def build_stream(
    route: TLSRoute | TCPRoute | UDPRoute, backends: Backends, findings: RouteFindings, passthrough: bool
) -> Stream | None:
    """Old versions allow several rules. Nothing tells them apart, so their backends are pooled."""
    protocol = Protocol.UDP if isinstance(route, UDPRoute) else Protocol.TCP
    rules = Origin(route.ref, ("spec", "rules"))
    references = [
        (rules.at(i, "backendRefs", j), reference)
        for i, rule in enumerate(route.spec.rules)
        if not findings.is_invalid(rules.at(i))
        for j, reference in enumerate(rule.backend_refs)
    ]
    shares = []
    for origin, reference in references:
        upstream = backends.resolve(origin, reference, protocol, findings, passthrough)
        by_dns = upstream and upstream.address and upstream.address.needs_dns
        if by_dns and protocol is Protocol.UDP and len(references) > 1:
            findings.unresolved.append(
                Finding(origin, "UnsupportedProtocol", "a DNS name must be a UDPRoute's only backend")
            )
            upstream = None
        if reference.weight:
            shares.append(Share(upstream, reference.weight))
    return Stream(rules.at(0), tuple(shares)) if references else None
