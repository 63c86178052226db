"""TLS to servers whose certificates nobody checks, and plain text to those that should get TLS."""

from collections.abc import Iterator, Mapping

from isoline.identity import Ref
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
_TO_USE_TLS = {
    "HTTPProxy": "give the service `protocol: tls` and a `validation`",
    "Ingress": "use an HTTPRoute",
}


def unverified_backends(model: Model) -> Iterator[Finding]:
    unverified = (pair for pair in _uses(model) if pair[1].tls and not pair[1].tls.verified)
    for origin, server in dict.fromkeys((origin, _server(upstream)) for origin, upstream in unverified):
        if fix := _FIXES.get(origin.ref.kind):
            message = f"TLS to {server} is unverified, so any certificate is accepted: {fix}"
            yield warning(origin, message)


def ignored_tls_policies(model: Model, policies: Mapping[tuple[Ref, int | None], Ref]) -> Iterator[Finding]:
    """Only Gateway API's routes follow a BackendTLSPolicy. `policies` has them by Service and port."""
    if not policies:
        return
    rules = (rule for _, host in model.hosts.items() for rule in host.rules)
    uses = {
        (rule.origin, upstream): None
        for rule in rules
        if rule.origin.ref.kind in _TO_USE_TLS
        for each in rule.upstreams()
        for upstream in [share.upstream for share in each.blend] or [each]
    }
    for origin, upstream in uses:
        if upstream and not upstream.tls:
            policy = policies.get((upstream.service, upstream.port)) or policies.get((upstream.service, None))
            if policy:
                fix = _TO_USE_TLS[origin.ref.kind]
                message = f"connects to {upstream.label} in plain text, since {policy} does not apply here"
                yield warning(origin, f"{message}: {fix}")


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
