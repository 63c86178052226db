"""The `services` of a route or a `tcpproxy` as upstreams, and a `tcpproxy` within one object."""

from collections.abc import Sequence

from msgspec.structs import replace

from isoline.api.contour.httpproxy import HTTPProxy, ProxyReference, Service, TCPProxy
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.policies.balancing import connection_balancing, health_check
from isoline.compile.resolve.annotated_services import Backends
from isoline.compile.resolve.certificate_delegations import INVALID, verified
from isoline.identity import Ref
from isoline.model.gateways import Stream
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.upstreams import HealthCheck, Protocol, Share, Upstream

_MAX_WEIGHT = 2**32 - 1

_IDLE_TIMEOUT = 9001
_IGNORED = "TCPProxyError/IgnoredField"


def service_upstream(
    origin: Origin, spec: Service, check: HealthCheck | None, backends: Backends, findings: Findings
) -> Upstream | Finding:
    """Returns a Finding if the Service or its port is missing. Raises PolicyError for any other error."""
    ref = Ref("Service", origin.ref.namespace, spec.name)
    upstream = backends.resolve(origin, ref, spec.port, spec.protocol)
    if isinstance(upstream, Finding):
        if upstream.reason == INVALID:
            raise PolicyError.of(upstream, "TLSError/SecretNotValid")
        return upstream
    if check and spec.health_port not in (None, spec.port):
        checked = backends.resolve(origin, ref, spec.health_port or 0, spec.protocol)
        if isinstance(checked, Finding):
            return replace(checked, origin=origin.at("healthPort"))
        check = replace(check, port=checked.port)
        if upstream.address and checked.address:
            upstream = replace(upstream, address=replace(upstream.address, health_port=checked.address.port))
    if spec.validation:
        here = origin.at("validation")
        if upstream.tls is None:
            findings.warn(here, IGNORED_FIELD, "has no effect, because the protocol is neither tls nor h2")
        reason = "ServiceError/TLSUpstreamValidation"
        upstream = verified(upstream, here, spec.validation, backends.secrets, reason)
    return upstream.tuned(health_check=check) if check else upstream


def shares(weights: Sequence[int]) -> list[int]:
    """The weights for Envoy: equal if all are zero, and scaled down if their sum would overflow."""
    total = sum(weights)
    if total <= _MAX_WEIGHT:
        return [weight if total else 1 for weight in weights]
    return [weight and max(1, weight * (_MAX_WEIGHT // 2) // total) for weight in weights]


class TCPInclude(Record, frozen=True):
    """A `tcpproxy` that delegates to another HTTPProxy's."""

    origin: Origin
    child: Ref


def child_ref(origin: Origin, reference: ProxyReference) -> Ref:
    return Ref(HTTPProxy.kind, reference.namespace or origin.ref.namespace, reference.name)


def tcp_proxy(origin: Origin, spec: TCPProxy, backends: Backends, findings: Findings) -> Stream | TCPInclude:
    include = spec.include or spec.includes
    if include and spec.services:
        message = "cannot have both services and include"
        raise PolicyError(origin, "TCPProxyError/NoServicesAndInclude", message)
    if include:
        return TCPInclude(origin.at("include" if spec.include else "includes"), child_ref(origin, include))
    if not spec.services:
        raise PolicyError(origin, "TCPProxyError/NothingDefined", "must have services or an include")
    balancing = connection_balancing(origin, spec.load_balancer_policy, _IGNORED, findings)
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
