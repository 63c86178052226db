"""Verifying the certificate of a server that Envoy calls."""

from msgspec.structs import replace

from isoline.api.contour.shared import UpstreamValidation
from isoline.compile.findings import PolicyError
from isoline.compile.resolve.certificate_delegations import NOT_DELEGATED, Secrets, secret_ref
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.upstreams import Upstream


def verified(
    upstream: Upstream,
    origin: Origin,
    spec: UpstreamValidation,
    secrets: Secrets,
    invalid: str,
    not_delegated: str,
) -> Upstream:
    """`invalid` and `not_delegated` are the reasons for errors. An upstream without TLS stays as it is."""
    if upstream.tls is None:
        return upstream
    names = spec.subject_names or (spec.subject_name,)
    if names[0] != spec.subject_name:
        raise PolicyError(origin.at("subjectNames", 0), invalid, "must equal subjectName")
    if not all(name and name.isascii() and name.isprintable() for name in names):
        raise PolicyError(origin.at("subjectName"), invalid, "must be a DNS name")
    here = origin.at("caSecret")
    pem = secrets.authorities(here, secret_ref(origin, spec.ca_secret))
    if isinstance(pem, Finding):
        raise PolicyError.of(pem, not_delegated if pem.reason == NOT_DELEGATED else invalid)
    return replace(upstream, tls=replace(upstream.tls, authorities=pem, dns_names=names, verified=True))
