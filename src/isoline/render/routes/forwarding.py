"""A route's action when it sends requests on: backends, rewrites, mirrors, time-outs and retries."""

from isoline.model.matching.matches import Match, PathKind
from isoline.model.matching.path_escapes import literal_pattern, path_pattern, whole_path
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.external_processing import ExternalProcessing
from isoline.model.rules import GROUP, WHOLE, Backend, Forward, HashKey, HashSource, Mirror, PathChange, Rule
from isoline.render.filters import cookie_rewrite, session
from isoline.render.listeners.server_header import backend_server_header
from isoline.render.protos import NO_CLUSTER, Fields, duration, millionths
from isoline.render.routes.headers import header_changes
from isoline.render.routes.retries import longest_backoff, retry_policies
from isoline.render.settings import Timeouts

_LONGEST_IDLE = 2**31
"""Envoy refuses a duration that overflows its clock, which many long tries could add up to.

It also stands for no limit: a full heap shortens any timer, but zero would leave the request without one.
"""
_KEPT_BODY_BYTES = 1 << 20
"""The buffer for retries and processors. Over HTTP/2, Envoy would keep no more than the stream's window."""


def forward_routes(
    forward: Forward, rule: Rule, match: Fields, listener: Timeouts, https: bool
) -> list[Fields]:
    action = _action(forward, rule, https) | _idle_limit(forward, rule, listener)
    kept = {"request_body_buffer_limit": {"value": size}} if (size := _kept_bytes(forward, rule)) else {}
    return [
        {"match": narrowed, "route": action | {"retry_policy": policy}, **kept}
        for narrowed, policy in retry_policies(forward, rule.match.method, match)
    ]


def _kept_bytes(forward: Forward, rule: Rule) -> int:
    """0 if the connection's buffer will do. Envoy makes room by itself only for a server's whole body."""
    resends = forward.retry or forward.handling.internal_redirects
    buffers = any(each.buffers for each in rule.policies.of(ExternalProcessing))
    parts = [each.body_bytes for each in rule.policies.of(Authorization) if each.partial_body]
    return max([_KEPT_BODY_BYTES, *parts]) if resends or buffers or parts else 0


def _action(forward: Forward, rule: Rule, https: bool) -> Fields:
    match, handling = rule.match, forward.handling
    # gRPC clients read 503 as UNAVAILABLE, and 500 as UNKNOWN.
    not_found = "SERVICE_UNAVAILABLE" if match.grpc_only else "INTERNAL_SERVER_ERROR"
    action = {
        **_destination(forward.backends, rule),
        "timeout": duration(forward.time_limit),
        "cluster_not_found_response_code": not_found,
        "request_mirror_policies": [_mirror(mirror) for mirror in forward.mirrors],
        "hash_policy": [_hash_policy(key, https) for key in handling.hash_keys],
    }
    if forward.host:
        action["host_rewrite_literal"] = forward.host
    elif handling.host_from_header:
        action["host_rewrite_header"] = handling.host_from_header
    if forward.path:
        action |= path_change(forward.path, match)
    return action


def _destination(backends: tuple[Backend, ...], rule: Rule) -> Fields:
    clusters = [_weighted(backend, rule) for backend in backends if backend.weight]
    if not clusters:
        return {"cluster": NO_CLUSTER}
    if len(clusters) == 1 and clusters[0].keys() == {"name", "weight"}:
        return {"cluster": clusters[0]["name"]}
    return {"weighted_clusters": {"clusters": clusters}}


def _weighted(backend: Backend, rule: Rule) -> Fields:
    fields = {
        "name": backend.upstream.name if backend.upstream else NO_CLUSTER,
        "weight": {"value": backend.weight},
        **header_changes(backend.request_headers, backend.response_headers),
    }
    if backend.host:
        fields["host_rewrite_literal"] = backend.host
    filters = backend_server_header(backend.response_headers, rule.response_headers)
    if backend.cookies:
        filters |= cookie_rewrite.for_backend(rule, backend)
    if filters:
        fields["typed_per_filter_config"] = filters
    return fields


def _hash_policy(key: HashKey, https: bool) -> Fields:
    # A lifetime of zero makes Envoy set a cookie for the browser's session.
    cookie = {"name": key.name, "ttl": duration(0), "path": "/", "attributes": [session.SECURE] * https}
    sources: dict[HashSource, Fields] = {
        HashSource.HEADER: {"header": {"header_name": key.name}},
        HashSource.QUERY: {"query_parameter": {"name": key.name}},
        HashSource.COOKIE: {"cookie": cookie},
        HashSource.EXISTING_COOKIE: {"cookie": {"name": key.name}},
        HashSource.PATH: {"header": {"header_name": ":path", **_substitute(r"\?.*", "")}},
        HashSource.CLIENT_ADDRESS: {"connection_properties": {"source_ip": True}},
    }
    return {**sources[key.source], "terminal": key.terminal}


def _mirror(mirror: Mirror) -> Fields:
    return {
        "cluster": mirror.upstream.name,
        "disable_shadow_host_suffix_append": not mirror.marks_host,
        "host_rewrite_literal": mirror.host,
        "runtime_fraction": millionths(mirror.share) if mirror.share < WHOLE else None,
    }


def _idle_limit(forward: Forward, rule: Rule, listener: Timeouts) -> Fields:
    """The listener's stream idle time-out must not end a request that the rule's own time-outs allow."""
    if forward.handling.idle_timeout is not None:
        return {"idle_timeout": duration(forward.handling.idle_timeout or _LONGEST_IDLE)}
    limit = forward.try_timeout if forward.timeout is None else forward.timeout
    if limit == 0 or not listener.stream_idle:
        return {"idle_timeout": duration(_LONGEST_IDLE)}
    if limit is None:
        return {}
    if forward.timeout is None and (retry := forward.retry):
        limit = (retry.attempts + 1) * (listener.connect + limit) + retry.attempts * longest_backoff(retry)
    limit += sum(each.longest_wait() for each in rule.policies) + 1
    return {"idle_timeout": duration(min(limit, _LONGEST_IDLE))} if limit > listener.stream_idle else {}


def path_change(change: PathChange, match: Match) -> Fields:
    """For a rewrite or a redirect."""
    if change.pattern:
        groups = GROUP.sub(r"\\\1", change.value)
        return {"regex_rewrite": {"pattern": {"regex": whole_path(change.pattern)}, "substitution": groups}}
    if change.whole:
        return _substitute("^.*$", change.value)
    is_regex = match.path_kind is PathKind.REGEX
    # Envoy would take all that a regex matched for the prefix.
    if not (change.verbatim and is_regex) and path_pattern(match) is not None:
        prefix = literal_pattern(match.under if is_regex else match.path)
        return _substitute(f"^{prefix}{'' if change.value else '/?'}", change.value or "/")
    if change.verbatim or (match.path and change.value):
        return {"prefix_rewrite": change.value}
    if not match.path:
        return {"prefix_rewrite": f"{change.value}/"}
    return _substitute(f"^{literal_pattern(match.path)}/?", "/")


def _substitute(pattern: str, text: str) -> Fields:
    return {"regex_rewrite": {"pattern": {"regex": pattern}, "substitution": text.replace("\\", "\\\\")}}
