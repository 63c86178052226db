"""What a rule does besides choosing a backend, in words and in a form that can be compared."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from isoline.analyze.simulate.requests import Request
from isoline.analyze.simulate.rewriting import header_text
from isoline.model.gateways import ClientValidation
from isoline.model.policies.base import Policy, Role, policy_kinds
from isoline.model.policies.compression import Compression
from isoline.model.policies.cookie_rewrite import CookieRewrite
from isoline.model.record import sorted_set
from isoline.model.redaction import REDACTED, is_public
from isoline.model.rules import (
    LOST_TRIES,
    NO_CHANGES,
    WHOLE,
    AppliedPolicy,
    Backend,
    Forward,
    HeaderChanges,
    Retry,
    Rule,
)
from isoline.model.upstreams import UNTUNED, Protocol, Upstream

_KINDS = policy_kinds().values()
PROTECTIONS = frozenset(
    {"client certificate", *(each.label for each in _KINDS if each.role is not Role.SETTING)}
)
UNORDERED = frozenset(each.label for each in _KINDS if not each.order_matters)
POLICY = "policy"
_PROTOCOLS = {Protocol.HTTP1: "HTTP/1.1", Protocol.HTTP2: "HTTP/2", Protocol.TCP: "TCP", Protocol.UDP: "UDP"}


class Feature(NamedTuple):
    name: str
    text: str
    value: Hashable
    """Equal for two spellings of one behaviour."""
    source: AppliedPolicy | None = None
    """Only `explain` fills this in."""


class Withheld(NamedTuple):
    """A header's value that is compared, and never shown."""

    header: str
    value: str


def of_policy(policy: Policy, sources: Sequence[AppliedPolicy] = ()) -> Feature:
    normalized = policy.normalized()
    same = (each for each in sources if policy in each.policies)
    # A limit that a filter names gets its bucket later, so it is only alike.
    alike = (each for each in reversed(sources) if normalized in (one.normalized() for one in each.policies))
    return Feature(policy.label, normalized.describe(), normalized, next(same, None) or next(alike, None))


def with_source(feature: Feature, sources: Sequence[AppliedPolicy]) -> Feature:
    """Names the innermost annotation or default that has a part in a setting."""
    implied = (each for each in reversed(sources) if each.is_implied)
    return feature._replace(source=next((each for each in implied if _sets(each, feature.name)), None))


def _sets(applied: AppliedPolicy, name: str) -> bool:
    settings = applied.settings
    parts = {
        "host rewrite": settings.host or settings.host_from_header,
        "path rewrite": applied.rewrites_path,
        "hashing": applied.hashes,
        "request headers": settings.request_headers != NO_CHANGES,
        "response headers": settings.response_headers != NO_CHANGES,
        "timeouts": settings.idle_timeout is not None,
        "retries": settings.retries,
    }
    return bool(parts.get(name))


def of_attached(applied: Iterable[AppliedPolicy]) -> Iterator[Feature]:
    """The policies that attach by `targetRefs`. One that a filter names is a part of its rule."""
    for each in applied:
        if each.target and not each.excepted:
            yield Feature(POLICY, f"{each.origin.ref} on {each.target}", (each.origin.ref, each.target))


def client_certificate(validation: ClientValidation) -> Feature:
    demand = "required" if validation.required and not validation.optional else "optional"
    checked = "not verified" if validation.any_certificate or not validation.required else "verified"
    return Feature("client certificate", f"{demand}, {checked}", validation)


def filters(rule: Rule, sources: Sequence[AppliedPolicy] = ()) -> Iterator[Feature]:
    """Those before the rule's action, in the order in which a request meets them."""
    if rule.edge_features and isinstance(rule.action, Forward):
        by_default = "compression, " * (not rule.policies.of(Compression))
        yield Feature("edge features", f"{by_default}gRPC-Web and x-request-start", True)
    for policy in rule.policies.without(CookieRewrite):  # Those go with the response's headers.
        if not policy.needs_backend or _has_backend(rule):
            yield of_policy(policy, sources)


def forwarding(forward: Forward) -> Iterator[Feature]:
    handling = forward.handling
    if session := forward.session:
        kept_by = f"{'cookie' if session.in_cookie else 'header'} {session.name}"
        yield Feature(
            "session", f"kept by {kept_by}" + f" under {session.path}" * (session.path != "/"), session
        )
    if keys := handling.hash_keys:
        yield Feature("hashing", _listed(f"{key.source.value} {key.name}".strip() for key in keys), keys)
    for mirror in sorted(forward.mirrors, key=lambda mirror: mirror.upstream.name):
        to = mirror.upstream.label + f" as {mirror.host}" * bool(mirror.host)
        yield Feature("mirror", f"{mirror.share * 100 / WHOLE:g}% to {to}", mirror)
    yield from _time_limits(forward)
    if forward.retry and forward.retry.attempts:
        yield _retry(forward.retry)
    elif forward.retry and not forward.retry.conditions:
        yield Feature("retries", "none, not even after a lost connection", Retry(0))
    if follow := handling.internal_redirects:
        yield Feature("internal redirects", f"up to {follow.limit} on {_listed(follow.statuses)}", follow)


def rewrites(request: Request, sent: Request) -> Iterator[Feature]:
    if sent.authority != request.authority:
        yield Feature("host rewrite", f"to {sent.authority}", sent.authority)
    if sent.path != request.path:
        yield Feature("path rewrite", f"{request.path} to {sent.path}", sent.path)


def header_changes(rule: Rule, backend: Backend | None, redacts: bool = False) -> Iterator[Feature]:
    own = backend or Backend(None)
    if backend:
        yield from _headers("request headers", own.request_headers.then(rule.request_headers), redacts)
    yield from _headers("response headers", own.response_headers.then(rule.response_headers), redacts)
    if cookies := rule.policies.of(CookieRewrite) + own.cookies:
        in_order = tuple(sorted(cookies, key=lambda cookie: cookie.name))
        yield Feature(CookieRewrite.label, "; ".join(each.describe() for each in in_order), in_order)


def connection(upstream: Upstream) -> Feature:
    tuning, tls = upstream.tuning or UNTUNED, upstream.tls
    parts = [_PROTOCOLS[upstream.protocol]]
    if tls:
        name = tls.server_name or f"{_listed(tls.dns_names)} (no SNI)"
        parts.append(f"over TLS {f'verified as {name}' if tls.verified else 'that is not verified'}")
    if tuning.balancing is not UNTUNED.balancing:
        parts.append(f"balanced by {tuning.balancing.value}")
    if tuning.connect_timeout:
        parts.append(f"connecting within {tuning.connect_timeout:g}s")
    if tuning.proxy_protocol:
        parts.append("with a PROXY header")
    if tuning.health_check:
        parts.append("with health checks")
    if tuning.outlier_detection:
        parts.append("with outlier detection")
    if upstream.prefers_zone:
        parts.append("in Envoy's own zone first")
    value = upstream.protocol, tls, upstream.retry_budget, tuning, upstream.prefers_zone
    return Feature("backend connection", " ".join(parts), value)


def _has_backend(rule: Rule) -> bool:
    return isinstance(rule.action, Forward) and any(each.upstream for each in rule.action.backends)


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _time_limits(forward: Forward) -> Iterator[Feature]:
    idle = forward.handling.idle_timeout
    asked = forward.try_timeout if forward.timeout is None else forward.timeout
    if idle is None and asked == 0:
        idle = 0
    limits = {
        "in all": forward.time_limit,
        "for each try": forward.retry and forward.try_timeout,
        "idle": idle,
    }
    parts = [f"{seconds:g}s {what}" for what, seconds in limits.items() if seconds]
    if parts := parts + ["no limit on silence"] * (idle == 0):
        yield Feature("timeouts", _listed(parts), tuple(parts))


def _retry(retry: Retry) -> Feature:
    retry = replace(
        retry, statuses=tuple(sorted(set(retry.statuses))), conditions=sorted_set(retry.conditions)
    )
    if retry.idempotent_only and retry.conditions == LOST_TRIES:
        retry = Retry(retry.attempts, backoff=retry.backoff)
    usual = "failures to connect", "lost tries of idempotent methods"
    causes = _listed((*(retry.conditions or usual), *retry.statuses))
    if retry.idempotent_only:
        causes = f"failures to connect, and for idempotent methods {causes}"
    if retry.server_errors:
        answers = _listed(("lost tries", "5xx", *retry.statuses))
        causes = f"failures to connect, and for idempotent methods {answers}"
    return Feature("retries", f"up to {retry.attempts} on {causes}", retry)


def _headers(name: str, changes: HeaderChanges, redacts: bool) -> Iterator[Feature]:
    written = {header: header_text(value) for header, value in changes.set}
    additions = [
        (
            header,
            header_text(value) + " (not on errors)" * (not isinstance(value, str) and value.except_errors),
        )
        for header, value in changes.add
    ]
    for header, value in additions:
        if header in written or header in changes.remove:
            written[header] = ",".join(filter(None, (written.get(header), value)))
    added = sorted((each for each in additions if each[0] not in written), key=lambda each: each[0])
    withheld = tuple(
        Withheld(*each) for each in (*sorted(written.items()), *added) if redacts and not is_public(each[0])
    )
    hidden = {each.header: REDACTED for each in withheld}
    parts = [
        *(f"remove {header}" for header in sorted(set(changes.remove) - written.keys())),
        *(f"set {header}: {hidden.get(header, value)}" for header, value in sorted(written.items())),
        *(f"add {header}: {hidden.get(header, value)}" for header, value in added),
    ]
    variables = frozenset(header for header, value in changes.set + changes.add if not isinstance(value, str))
    if parts:
        yield Feature(name, "; ".join(parts), (tuple(parts), variables, withheld))
