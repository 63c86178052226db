"""The `services` of a route or a TCP proxy, as upstreams."""

from collections.abc import Sequence

from msgspec.structs import replace

from isoline.api.contour.httpproxy import Service
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.resolve.annotated_services import Backends
from isoline.compile.resolve.certificate_delegations import INVALID
from isoline.compile.resolve.upstream_validation import verified
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.upstreams import HealthCheck, Upstream

_MOST_WEIGHT = 2**32 - 1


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
        reasons = "ServiceError/TLSUpstreamValidation", "TLSError/CACertificateNotDelegated"
        upstream = verified(upstream, here, spec.validation, backends.secrets, *reasons)
    return upstream.tuned(health_check=check) if check else upstream


def shares(weights: Sequence[int]) -> list[int]:
    """The weights for Envoy: equal if all are zero, and scaled down if their sum would overflow."""
    total = sum(weights)
    if total <= _MOST_WEIGHT:
        return [weight if total else 1 for weight in weights]
    return [weight and max(1, weight * (_MOST_WEIGHT // 2) // total) for weight in weights]
