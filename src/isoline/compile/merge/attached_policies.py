"""Applies the RoutePolicies of a Gateway, a ListenerSet and a listener to the routes of every API."""

import functools
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.compile.claims import AttachedPolicy, RuleClaim, Section
from isoline.compile.fail_closed import closed
from isoline.compile.merge.layers import has_room_for_servers
from isoline.compile.merge.settings import around_the_rule
from isoline.compile.policies.counted_headers import keeping_headers
from isoline.model.gateways import Conflict, ConflictKind, Stream, Transport
from isoline.model.matching.matches import Match
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import NO_POLICIES, Policies
from isoline.model.policies.error_pages import ErrorPages
from isoline.model.policies.external_processing import ExternalProcessing
from isoline.model.policies.global_rate_limit import GlobalRateLimit
from isoline.model.record import Origin, shared
from isoline.model.rules import (
    NO_CHANGES,
    NO_SETTINGS,
    WHOLE,
    AppliedPolicy,
    HeaderChanges,
    Respond,
    RouteKind,
    Rule,
    RuleSettings,
)

Attached = tuple[AttachedPolicy, ...]
"""Outermost first."""


def with_attached(
    rule: Rule, claim: RuleClaim, attached: Attached, tls: bool, conflicts: list[Conflict]
) -> Rule:
    """The rule with the policies' filters. Their settings come later, in `settings.py`."""
    sections: list[Section] = [(rule.origin.ref, rule.name)]
    if rule.within:
        sections.append((rule.within.origin.ref, rule.within.name))
    if claim.host_layer:  # The root of an included HTTPProxy.
        sections.append((claim.host_layer.origin.ref, None))
    applied = shared(tuple(each.on(sections) for each in attached))
    if not tls and rule.only_redirects_to_https:  # A client should send no credentials in the clear.
        applied = _without_credentials(applied)
    limit = _combined(applied).get(GlobalRateLimit) if rule.policies else None
    if limit and limit.headers:
        rule = keeping_headers(rule, limit.headers)
        if any(each.context for each in rule.policies.of(Authorization)):  # Envoy cannot restrict these.
            applied = tuple(
                replace(each, closes=True) if each.policies.of(GlobalRateLimit) else each for each in applied
            )
    rule = replace(rule, applied=applied + rule.applied)
    if any(each.closes for each in applied):
        return replace(closed(rule), policies=_combined(applied).only(ErrorPages))
    policies = _combined(applied).then(rule.policies)
    if not has_room_for_servers(policies):
        winner = max(
            applied, key=lambda each: len(each.policies.only(Authorization, ExternalProcessing))
        ).origin
        conflicts.append(Conflict(rule.origin, winner, ConflictKind.TOO_MANY_AUTHORIZATIONS))
        return closed(rule)
    return replace(rule, policies=policies)


def with_attached_refusals(
    rules: tuple[Rule, ...], attached: Attached, listener: Origin, falls_through: bool
) -> tuple[tuple[Rule, ...], HeaderChanges]:
    """Gives the host's own refusals and its 404 the address lists, error pages and response headers.

    Returns those headers too. A request for no route is asked for no credentials, and spends no limit.
    """
    applied = _for_refusals(attached)
    if not applied:
        return rules, NO_CHANGES
    if not falls_through and not any(each.match == Match() and each.up_to == WHOLE for each in rules):
        rules += (Rule(listener, Match(), Respond(404, kind=RouteKind.LISTENER_MISS), ()),)
    policies = _combined(applied)
    rules = tuple(
        each if each.applied else replace(each, applied=applied, policies=policies.then(each.policies))
        for each in rules
    )
    return rules, around_the_rule(applied)[0].response_headers


def stream_with_attached(stream: Stream, attached: Attached, transport: Transport) -> Stream:
    """A stream has no requests. It would get around any access control but an address list, so it closes."""
    applied = []
    for each in attached:
        own = each.on([(stream.origin.ref, None)])
        lists = own.policies.only(AddressFilter) if transport is Transport.TCP else NO_POLICIES
        closes = own.closes or own.policies.access_controls != lists.access_controls
        if lists or closes or own.excepted:
            applied.append(replace(own, policies=lists, settings=NO_SETTINGS, closes=closes))
    if any(each.closes for each in applied):
        return replace(stream, shares=(), applied=tuple(applied))
    filters = _combined(tuple(applied)).of(AddressFilter) + stream.address_filters
    return replace(stream, address_filters=filters, applied=tuple(applied))


def policies_met(owner: Rule | Stream) -> Iterator[Conflict]:
    """Tells the rule's object which policies cover it, and which close it."""
    if isinstance(owner, Rule) and owner.is_listener_miss:
        return
    for each in owner.applied:
        if not (each.excepted or each.is_implied):
            kind = ConflictKind.ATTACHED_POLICY if each.target else ConflictKind.NAMED_POLICY
            yield Conflict(Origin(owner.origin.ref), each.origin, kind)
        if each.closes:
            yield Conflict(owner.origin, each.origin, ConflictKind.CLOSED_BY_POLICY)


@functools.lru_cache(maxsize=256)
def _without_credentials(applied: tuple[AppliedPolicy, ...]) -> tuple[AppliedPolicy, ...]:
    return tuple(replace(each, policies=each.policies.only(AddressFilter, ErrorPages)) for each in applied)


@functools.lru_cache(maxsize=256)
def _for_refusals(attached: Attached) -> tuple[AppliedPolicy, ...]:
    reduced = (
        replace(each, settings=RuleSettings(response_headers=each.settings.response_headers), closes=False)
        for each in _without_credentials(tuple(one.applied for one in attached))
    )
    return tuple(each for each in reduced if each.policies or each.settings != NO_SETTINGS)


@functools.lru_cache(maxsize=256)
def _combined(applied: tuple[AppliedPolicy, ...]) -> Policies:
    """A policy that targets both a Gateway and its listener asks its servers once."""
    policies = NO_POLICIES
    for each in applied:
        met = policies.access_controls
        policies = policies.then(Policies(one for one in each.policies if one not in met))
    return policies
