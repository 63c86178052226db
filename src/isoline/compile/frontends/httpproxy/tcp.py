"""`tcpproxy`, within one object."""

from msgspec.structs import replace

from isoline.api.contour.httpproxy import HTTPProxy, ProxyReference, Service, TCPProxy
from isoline.compile.findings import Findings, PolicyError
from isoline.compile.frontends.httpproxy.services import service_upstream, shares
from isoline.compile.policies.balancing import connection_balancing, health_check
from isoline.compile.resolve.annotated_services import Backends
from isoline.identity import Ref
from isoline.model.gateways import Stream
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.upstreams import Protocol, Share, Upstream

_IDLE_TIMEOUT = 9001
_IGNORED = "TCPProxyError/IgnoredField"


class TCPInclude(Record, frozen=True):
    """A `tcpproxy` that delegates to another HTTPProxy's."""

    origin: Origin
    child: Ref


def child_ref(origin: Origin, reference: ProxyReference) -> Ref:
    return Ref(HTTPProxy.kind, reference.namespace or origin.ref.namespace, reference.name)


def tcp_proxy(origin: Origin, spec: TCPProxy, backends: Backends, findings: Findings) -> Stream | TCPInclude:
    include = spec.include or spec.includes
    if include and spec.services:
        raise PolicyError(
            origin, "TCPProxyError/NoServicesAndInclude", "cannot have both services and include"
        )
    if include:
        return TCPInclude(origin.at("include" if spec.include else "includes"), child_ref(origin, include))
    if not spec.services:
        raise PolicyError(origin, "TCPProxyError/NothingDefined", "must have services or an include")
    balancing = connection_balancing(
        origin.at("loadBalancerPolicy"), spec.load_balancer_policy, _IGNORED, findings
    )
    check = health_check(origin.at("healthCheckPolicy"), spec.health_check_policy)
    upstreams = []
    for position, service in enumerate(spec.services):
        here = origin.at("services", position)
        for key in _for_requests(service):
            findings.warn(here.at(key), _IGNORED, "has no effect on a TCP proxy")
        upstream = service_upstream(here, service, check, backends, findings)
        if isinstance(upstream, Finding):
            raise PolicyError.of(upstream, "TCPProxyError/ServiceUnresolvedReference")
        upstreams.append(_over_tcp(upstream).tuned(balancing=balancing))
    weights = shares([each.weight for each in spec.services])
    return Stream(origin, tuple(map(Share, upstreams, weights)), _IDLE_TIMEOUT)


def _for_requests(service: Service) -> list[str]:
    fields = {
        "mirror": service.mirror,
        "requestHeadersPolicy": service.request_headers_policy,
        "responseHeadersPolicy": service.response_headers_policy,
        "cookieRewritePolicies": service.cookie_rewrite_policies,
        "slowStartPolicy": service.slow_start_policy,
    }
    return [key for key, value in fields.items() if value]


def _over_tcp(upstream: Upstream) -> Upstream:
    tls = upstream.tls
    if tls and upstream.protocol is Protocol.HTTP2:
        tls = replace(tls, alpn=("h2",))
    return replace(upstream, protocol=Protocol.TCP, tls=tls)
