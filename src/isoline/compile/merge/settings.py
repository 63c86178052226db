"""Applies the `RuleSettings` of a rule's RoutePolicies. The innermost layer wins, field by field.

A rule's own fields and filters count as its layer's last word. Only a backend's policy is further in.
"""

import functools
from collections.abc import Container, Iterable

from msgspec.structs import replace

from isoline.model.record import shared
from isoline.model.rules import (
    NO_CHANGES,
    NO_SETTINGS,
    AppliedPolicy,
    Backend,
    Forward,
    HeaderChanges,
    Layer,
    Retry,
    Rule,
    RuleSettings,
)
from isoline.model.upstreams import UNTUNED


def with_settings(rule: Rule) -> Rule:
    outer, inner = around_the_rule(rule.applied)
    if outer is NO_SETTINGS and inner is NO_SETTINGS:
        return rule
    action = rule.action
    if isinstance(action, Forward) and outer.answer:
        action = outer.answer
    if not isinstance(action, Forward):
        response = _chained(outer.response_headers, rule.response_headers, inner.response_headers)
        return replace(rule, action=action, response_headers=response)

    # Envoy applies a rule's changes after a backend's, so a header that a backend changes must move there.
    backends = action.backends
    to_backends, request = _split(outer.request_headers, _names(each.request_headers for each in backends))
    from_backends, response = _split(outer.response_headers, _names(one.response_headers for one in backends))
    settings = outer.then(_own_settings(action)).then(inner)
    has_own_hosts = any(each.host for each in backends)
    backends = tuple(_backend(each, to_backends, from_backends, settings, has_own_hosts) for each in backends)
    if has_own_hosts:
        settings = replace(settings, host=action.host, host_from_header=action.handling.host_from_header)
    return replace(
        rule,
        action=_forward(replace(action, backends=backends), settings),
        request_headers=_chained(request, rule.request_headers, inner.request_headers),
        response_headers=_chained(response, rule.response_headers, inner.response_headers),
    )


@functools.lru_cache(maxsize=256)
def around_the_rule(applied: tuple[AppliedPolicy, ...]) -> tuple[RuleSettings, RuleSettings]:
    """The settings of the layers up to the rule's, and those of its backend's."""
    outer = inner = NO_SETTINGS
    for each in sorted(applied, key=lambda each: each.layer is not Layer.DEFAULT):
        if each.layer is Layer.BACKEND:
            inner = inner.then(each.settings)
        else:
            outer = outer.then(each.settings)
    if outer is not NO_SETTINGS:
        outer = replace(outer, response_headers=shared(outer.response_headers))
    return outer, inner


def _own_settings(forward: Forward) -> RuleSettings:
    """What the rule itself asks for, without its API's defaults."""
    handling, retry = forward.handling, forward.retry
    conditions = retry.conditions if retry and not handling.has_default_retry_on else None
    return RuleSettings(
        host=forward.host,
        host_from_header=handling.host_from_header,
        timeout=None if handling.has_default_timeout else forward.timeout,
        idle_timeout=handling.idle_timeout,
        try_timeout=forward.try_timeout,
        retries=retry is not None,
        attempts=retry.attempts if retry else None,
        # An HTTPRoute's `codes` say all that it wants retried.
        retry_on=conditions if conditions or (retry and retry.statuses) else None,
        retry_statuses=(retry.statuses or None) if retry else None,
    )


def _forward(forward: Forward, settings: RuleSettings) -> Forward:
    retry, handling = forward.retry, forward.handling
    if settings.retries:
        retry = retry or Retry(1, server_errors=True)
        idempotent_only = settings.idempotent_only
        if idempotent_only is None:  # Only the rule's own conditions keep the meaning of their API.
            idempotent_only = retry.idempotent_only or settings.retry_on not in (None, retry.conditions)
        retry = replace(
            retry,
            attempts=retry.attempts if settings.attempts is None else settings.attempts,
            conditions=retry.conditions if settings.retry_on is None else settings.retry_on,
            statuses=settings.retry_statuses or (),
            server_errors=retry.server_errors or settings.retry_statuses not in (None, retry.statuses),
        )
        if retry.conditions:
            retry = replace(retry, server_errors=False, idempotent_only=idempotent_only)
    wanted = settings.idle_timeout, settings.host_from_header
    if wanted != (handling.idle_timeout, handling.host_from_header):
        handling = shared(replace(handling, idle_timeout=wanted[0], host_from_header=wanted[1]))
    return replace(
        forward,
        host=settings.host,
        timeout=forward.timeout if settings.timeout is None else settings.timeout,
        try_timeout=settings.try_timeout,
        retry=shared(retry),
        handling=handling,
    )


def _backend(
    backend: Backend, request: HeaderChanges, response: HeaderChanges, settings: RuleSettings, has_host: bool
) -> Backend:
    if upstream := backend.upstream:
        own = upstream.tuning or UNTUNED
        wanted = {
            "idle_timeout": settings.idle_connection,
            "connect_timeout": settings.connect_timeout,
            "limits": settings.limits,
            "outlier_detection": settings.outlier_detection,
        }
        unset = (name for name in wanted if getattr(own, name) == getattr(UNTUNED, name))
        if tuning := {name: wanted[name] for name in unset if wanted[name] is not None}:
            backend = replace(backend, upstream=upstream.tuned(**tuning))
    if has_host and not backend.host:
        backend = replace(backend, host=settings.host)
    if request is NO_CHANGES and response is NO_CHANGES:
        return backend
    return replace(
        backend,
        request_headers=_chained(request, backend.request_headers),
        response_headers=_chained(response, backend.response_headers),
    )


def _names(changes: Iterable[HeaderChanges]) -> set[str]:
    return {name for each in changes for name in (*each.remove, *dict(each.set), *dict(each.add))}


def _split(changes: HeaderChanges, names: Container[str]) -> tuple[HeaderChanges, HeaderChanges]:
    """The changes to these headers, and the others."""
    if not names:
        return NO_CHANGES, changes
    named, others = (
        HeaderChanges(
            tuple(name for name in changes.remove if (name in names) == wanted),
            tuple(header for header in changes.set if (header[0] in names) == wanted),
            tuple(header for header in changes.add if (header[0] in names) == wanted),
        )
        for wanted in (True, False)
    )
    return named, others


def _chained(*changes: HeaderChanges) -> HeaderChanges:
    """Most rules change no header themselves, and then share their policy's record."""
    return functools.reduce(HeaderChanges.then, [one for one in changes if one != NO_CHANGES] or [NO_CHANGES])
