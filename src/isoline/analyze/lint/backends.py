"""TLS to servers whose certificates nobody checks."""

from collections.abc import Iterator

from isoline.model.record import Origin
from isoline.model.reports import Finding, warning
from isoline.model.tables import Model
from isoline.model.upstreams import Upstream

_EXTENSION = "ExtensionService"
_FIXES = {
    "HTTPProxy": "give the service a `validation`",
    "Ingress": "only an HTTPRoute with a BackendTLSPolicy, or an HTTPProxy with `validation`, can verify it",
    **dict.fromkeys(("HTTPRoute", "GRPCRoute"), "give the Service a BackendTLSPolicy"),
    _EXTENSION: "set `validation`",
}


def unverified_backends(model: Model) -> Iterator[Finding]:
    unverified = (pair for pair in _uses(model) if pair[1].tls and not pair[1].tls.verified)
    for origin, server in dict.fromkeys((origin, _server(upstream)) for origin, upstream in unverified):
        if fix := _FIXES.get(origin.ref.kind):
            message = f"TLS to {server} is unverified, so any certificate is accepted: {fix}"
            yield warning(origin, message)


def _uses(model: Model) -> Iterator[tuple[Origin, Upstream]]:
    """An ExtensionService gets the warning itself, rather than each rule that calls it."""
    for _, upstream in model.upstreams.items():
        if upstream.service.kind == _EXTENSION:
            yield Origin(upstream.service, ("spec",)), upstream
    for _, host in model.hosts.items():
        # With annotations, `backend-protocol` means just this, and `proxy-ssl-verify` is the way to verify.
        for rule in (each for each in host.rules if not any(one.is_implied for one in each.applied)):
            yield from ((rule.origin, each) for each in rule.upstreams() if each.service.kind != _EXTENSION)
    for _, stream in model.streams.items():
        yield from ((stream.origin, share.upstream) for share in stream.shares if share.upstream)


def _server(upstream: Upstream) -> str:
    return "its services" if upstream.service.kind == _EXTENSION else upstream.label
