"""What a rule does besides choosing a backend, in words and in a form that can be compared."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from isoline.analyze.simulate.requests import Request
from isoline.analyze.simulate.rewriting import header_text, time_limit
from isoline.identity import Ref
from isoline.model.gateways import ClientValidation
from isoline.model.policies import (
    AddressFilter,
    Authorization,
    CookieRewrite,
    Cors,
    GlobalRateLimit,
    JwtAuthn,
    LocalRateLimit,
    RemoteKeys,
)
from isoline.model.rules import WHOLE, Backend, Forward, HeaderChanges, Retry, Rule
from isoline.model.upstreams import UNTUNED, Protocol, Upstream

PROTECTIONS = frozenset(
    {"client certificate", "CORS", "local rate limit", "address filter", "JWT", "authorization"}
    | {"global rate limit"}
)
_PROTOCOLS = {Protocol.HTTP1: "HTTP/1.1", Protocol.HTTP2: "HTTP/2", Protocol.TCP: "TCP", Protocol.UDP: "UDP"}


class Feature(NamedTuple):
    name: str
    text: str
    value: Hashable
    """Equal for two spellings of one behaviour."""


def upstream_name(upstream: Upstream) -> str:
    if upstream.blend:
        return " + ".join(upstream_name(share.upstream) for share in upstream.blend if share.upstream)
    service = upstream.service
    kind = "" if service.kind == "Service" else f"{service.kind} "
    return f"{kind}{service.namespace}/{service.name}:{upstream.port}"


def client_certificate(validation: ClientValidation) -> Feature:
    demand = "required" if validation.required and not validation.optional else "optional"
    checked = "not verified" if validation.any_certificate or not validation.required else "verified"
    return Feature("client certificate", f"{demand}, {checked}", validation)


def filters(rule: Rule) -> Iterator[Feature]:
    """Those before the rule's action, in the order in which a request meets them."""
    policies = rule.policies
    if rule.edge_features and isinstance(rule.action, Forward):
        yield Feature("edge features", "compression, gRPC-Web and x-request-start", True)
    if policies.grpc_web:
        yield Feature("gRPC-Web", "translated to gRPC", True)
    yield from map(address_filter, policies.address_filters)
    if rule.cors:
        yield _cors(rule.cors)
    yield from map(_local_limit, policies.local_limits)
    yield from map(_jwt_authn, policies.jwt_authns)
    yield from map(_authorization, rule.authorizations)
    if policies.global_limit and _has_backend(rule):  # Envoy does not count its own answers.
        yield _global_limit(policies.global_limit)
    if transcoding := policies.transcoding:
        yield Feature("transcoding", f"to {_listed(each.path for each in transcoding.methods)}", transcoding)


def forwarding(forward: Forward) -> Iterator[Feature]:
    handling = forward.handling
    if session := forward.session:
        yield Feature(
            "session", f"kept by {'cookie' if session.in_cookie else 'header'} {session.name}", session
        )
    if keys := handling.hash_keys:
        yield Feature("hashing", _listed(f"{key.source.value} {key.name}".strip() for key in keys), keys)
    for mirror in sorted(forward.mirrors, key=lambda mirror: mirror.upstream.name):
        yield Feature(
            "mirror", f"{mirror.share * 100 / WHOLE:g}% to {upstream_name(mirror.upstream)}", mirror
        )
    yield from _time_limits(forward)
    if forward.retry and forward.retry.attempts:
        yield _retry(forward.retry)
    if follow := handling.internal_redirects:
        yield Feature("internal redirects", f"up to {follow.limit} on {_listed(follow.statuses)}", follow)


def rewrites(request: Request, sent: Request) -> Iterator[Feature]:
    if sent.authority != request.authority:
        yield Feature("host rewrite", f"to {sent.authority}", sent.authority)
    if sent.path != request.path:
        yield Feature("path rewrite", f"{request.path} to {sent.path}", sent.path)


def header_changes(rule: Rule, backend: Backend | None) -> Iterator[Feature]:
    own = backend or Backend(None)
    if backend:
        yield from _headers("request headers", own.request_headers.then(rule.request_headers))
    yield from _headers("response headers", own.response_headers.then(rule.response_headers))
    if cookies := rule.policies.cookies + own.cookies:
        in_order = tuple(sorted(cookies, key=lambda cookie: cookie.name))
        yield Feature("cookies", "; ".join(map(_cookie, in_order)), in_order)


def connection(upstream: Upstream) -> Feature:
    tuning, tls = upstream.tuning or UNTUNED, upstream.tls
    parts = [_PROTOCOLS[upstream.protocol]]
    if tls:
        name = tls.server_name or f"{_listed(tls.dns_names)} (no SNI)"
        parts.append(f"over TLS {f'verified as {name}' if tls.verified else 'that is not verified'}")
    if tuning.balancing is not UNTUNED.balancing:
        parts.append(f"balanced by {tuning.balancing.value}")
    if tuning.health_check:
        parts.append("with health checks")
    if tuning.outlier_detection:
        parts.append("with outlier detection")
    value = upstream.protocol, tls, upstream.retry_budget, tuning
    return Feature("backend connection", " ".join(parts), value)


def _has_backend(rule: Rule) -> bool:
    return isinstance(rule.action, Forward) and any(each.upstream for each in rule.action.backends)


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _as_set(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(items)))


def _cors(cors: Cors) -> Feature:
    cors = replace(
        cors,
        origins=_as_set(cors.origins),
        origin_patterns=_as_set(cors.origin_patterns),
        methods=_as_set(cors.methods),
        headers=_as_set(map(str.lower, cors.headers)),
        exposed_headers=_as_set(map(str.lower, cors.exposed_headers)),
    )
    origins = _listed(cors.origins + cors.origin_patterns) or "no origin"
    return Feature("CORS", f"allows {origins}{' with credentials' * cors.credentials}", cors)


def _local_limit(limit: LocalRateLimit) -> Feature:
    burst = f" and a burst of {limit.burst}" if limit.burst else ""
    text = f"{limit.requests} requests in {limit.period}s{burst} for each proxy, then {limit.status}"
    return Feature("local rate limit", text, replace(limit, owner=""))


def _global_limit(limit: GlobalRateLimit) -> Feature:
    keys = "; ".join(_listed(entry.key or entry.kind.value for entry in each) for each in limit.descriptors)
    return Feature("global rate limit", f"{upstream_name(limit.service.upstream)} counts by {keys}", limit)


def address_filter(listed: AddressFilter) -> Feature:
    networks = sorted(set(listed.networks), key=lambda each: (each.address, each.prefix_length, each.peer))
    names = (f"{each.address}/{each.prefix_length}{' (peer)' * each.peer}" for each in networks)
    text = f"{'allows only' if listed.allow else 'denies'} {_listed(names)}"
    return Feature("address filter", text, replace(listed, networks=tuple(networks)))


def _jwt_authn(check: JwtAuthn) -> Feature:
    issuer = f" from {check.issuer}" if check.issuer else ""
    audiences = f" for {_listed(_as_set(check.audiences))}" if check.audiences else ""
    keys = f"the keys at {check.keys.uri}" if isinstance(check.keys, RemoteKeys) else "local keys"
    text = f"needs a token{issuer}{audiences}, signed with {keys}"
    if isinstance(remote := check.keys, RemoteKeys):  # Its upstream is named for whichever object asks.
        check = replace(
            check, keys=replace(remote, upstream=replace(remote.upstream, service=Ref("", "", "")))
        )
    return Feature("JWT", text, replace(check, audiences=_as_set(check.audiences)))


def _authorization(check: Authorization) -> Feature:
    server = f"{upstream_name(check.upstream)} over {'gRPC' if check.grpc else 'HTTP'}"
    notes = ", failing open" * check.fail_open + ", and its changes may select another rule" * check.reroutes
    return Feature("authorization", f"asks {server}{notes}", check)


def _time_limits(forward: Forward) -> Iterator[Feature]:
    idle = forward.handling.idle_timeout
    asked = forward.try_timeout if forward.timeout is None else forward.timeout
    if idle is None and asked == 0:
        idle = 0
    limits = {
        "in all": time_limit(forward),
        "for each try": forward.retry and forward.try_timeout,
        "idle": idle,
    }
    parts = [f"{seconds:g}s {what}" for what, seconds in limits.items() if seconds]
    if parts := parts + ["no limit on silence"] * (idle == 0):
        yield Feature("timeouts", _listed(parts), tuple(parts))


def _retry(retry: Retry) -> Feature:
    retry = replace(retry, statuses=tuple(sorted(set(retry.statuses))), conditions=_as_set(retry.conditions))
    usual = "failures to connect", "lost tries of idempotent methods"
    causes = _listed((*(retry.conditions or usual), *retry.statuses))
    return Feature("retries", f"up to {retry.attempts} on {causes}", retry)


def _headers(name: str, changes: HeaderChanges) -> Iterator[Feature]:
    written = {header: header_text(value) for header, value in changes.set}
    for header, value in changes.add:
        if header in written or header in changes.remove:
            written[header] = ",".join(filter(None, (written.get(header), value)))
    added = sorted((each for each in changes.add if each[0] not in written), key=lambda each: each[0])
    parts = [
        *(f"remove {header}" for header in sorted(set(changes.remove) - written.keys())),
        *(f"set {header}: {value}" for header, value in sorted(written.items())),
        *(f"add {header}: {value}" for header, value in added),
    ]
    variables = frozenset(header for header, value in changes.set if not isinstance(value, str))
    if parts:
        yield Feature(name, "; ".join(parts), (tuple(parts), variables))


def _cookie(change: CookieRewrite) -> str:
    attributes = {
        "Path": change.path,
        "Domain": change.domain,
        "Secure": change.secure,
        "SameSite": change.same_site,
    }
    changed = (f"{key}={value}" for key, value in attributes.items() if value is not None)
    return f"{change.name} gets {_listed(changed)}"
