"""Applies the policy layers of a listener, a Gateway, a port and a host to the host's rules."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from isoline.compile.claims import PolicyLayer, RuleClaim
from isoline.compile.fail_closed import closed
from isoline.compile.policies.counted_headers import keeping_headers
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.matching.matches import Match, PathKind
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.policies.authorization import MAX_AUTHORIZATIONS, Authorization
from isoline.model.policies.base import Policies, Policy
from isoline.model.policies.external_processing import MAX_PROCESSORS, ExternalProcessing
from isoline.model.policies.global_rate_limit import GlobalRateLimit
from isoline.model.policies.local_rate_limit import LocalRateLimit
from isoline.model.rules import TO_HTTPS, WHOLE, Layer, Respond, RouteKind, Rule

ACME_CHALLENGES = "/.well-known/acme-challenge"
_UP_TO_LISTENER = (Layer.GATEWAY, Layer.LISTENER_SET, Layer.LISTENER)


def with_layers(
    claims: Sequence[RuleClaim], outer: Sequence[PolicyLayer], tls: bool, conflicts: list[Conflict]
) -> Iterator[tuple[RuleClaim, Rule]]:
    """Every rule of the claims. `conflicts` gains the rules that another object's host layer bears on.

    `outer` has the Gateway's layers and then the port's. The policies of an outer layer come first.
    """
    host_layers = [(each, each.host_layer) for each in claims if each.host_layer]
    host_layers.sort(key=lambda pair: (pair[0].semantics.rank, pair[1].origin.ref))
    for claim in claims:
        applied = claim.semantics.applies_host_layer
        inner = [pair for pair in host_layers if not (applied and pair[0].semantics == claim.semantics)]
        for rule in claim.rules:
            has_host_layer = applied
            for source, layer in reversed(inner):
                if layer.origin.ref.namespace != rule.namespace and _is_newcomer(claim, source):
                    if tls and layer.has_own_check:
                        rule = _closed_by_check(layer, rule, conflicts)
                        continue
                    rule = _behind_addresses(layer, rule, tls, conflicts)
                covered = _within(layer, rule, tls)
                if layer.origin.ref.namespace == rule.namespace:
                    if (covered.action, covered.policies) != (rule.action, rule.policies):
                        conflicts.append(Conflict(rule.origin, layer.origin, ConflictKind.PROTECTIONS))
                    rule, has_host_layer = covered, True
                elif _differs_in_access(covered, rule):
                    conflicts.append(Conflict(rule.origin, layer.origin, ConflictKind.OTHER_NAMESPACE))
            for layer in reversed(outer):
                if not (layer.is_default and has_host_layer):
                    rule = _within(layer, rule, tls)
            yield claim, rule


def with_listener_layer(
    layer: PolicyLayer, rules: tuple[Rule, ...], falls_through: bool, conflicts: list[Conflict]
) -> tuple[Rule, ...]:
    """A request that matches no rule meets the layer too, since an authorization server may make it match."""
    if not falls_through and not any(each.match == Match() and each.up_to == WHOLE for each in rules):
        rules += (Rule(layer.origin, Match(), Respond(404, kind=RouteKind.LISTENER_MISS), ()),)
    reroutes = any(each.reroutes for each in layer.policies.of(Authorization))
    layered = []
    for rule in rules:
        policies = layer.policies.then(
            Policies(map(_after_rerouting, rule.policies)) if reroutes else rule.policies
        )
        if not has_room_for_servers(policies):
            conflicts.append(Conflict(rule.origin, layer.origin, ConflictKind.TOO_MANY_AUTHORIZATIONS))
            rule, policies = closed(rule), layer.policies
        outer = sum(each.layer in _UP_TO_LISTENER for each in rule.applied)
        applied = (*rule.applied[:outer], *layer.applied, *rule.applied[outer:])
        layered.append(replace(rule, policies=policies, applied=applied))
    return tuple(layered)


def under_listener_limit(layer: PolicyLayer | None, rule: Rule, conflicts: list[Conflict]) -> Rule:
    """The rule's own checks must leave alone the headers that the listener's global limit counts."""
    limit = layer.policies.get(GlobalRateLimit) if layer and rule.policies else None
    if not (layer and limit and limit.headers):
        return rule
    if any(each.context for each in rule.policies.of(Authorization)):  # Envoy cannot restrict these.
        conflicts.append(Conflict(rule.origin, layer.origin, ConflictKind.COUNTED_HEADER))
        return closed(rule)
    return keeping_headers(rule, limit.headers)


def has_room_for_servers(policies: Policies) -> bool:
    if len(policies.of(ExternalProcessing)) > MAX_PROCESSORS:
        return False
    later = [each for each in policies.of(Authorization) if not each.reroutes]
    return len(later) < MAX_AUTHORIZATIONS and sum(bool(each.context) for each in later) <= 1


def _after_rerouting(policy: Policy) -> Policy:
    """Only one server can have the request matched again, and a rule's limits must wait for that."""
    if isinstance(policy, Authorization):
        return replace(policy, reroutes=False)
    return replace(policy, after_rerouting=True) if isinstance(policy, LocalRateLimit) else policy


def solves_challenges(rule: Rule) -> bool:
    """Whether the rule matches only ACME HTTP-01 challenges."""
    match = rule.match
    path = f"{match.path}/" if match.path_kind is PathKind.SEGMENTS else match.path
    return match.path_kind is not PathKind.REGEX and path.startswith(f"{ACME_CHALLENGES}/")


def for_challenges_only(rule: Rule) -> Rule:
    """Its backend may serve protected paths too, which a hidden `..` in a challenge would reach."""
    return replace(rule, leads_to_protected=True)


def _is_newcomer(claim: RuleClaim, root: RuleClaim) -> bool:
    """A route that a listener has admitted is none: Gateway API says what it gets."""
    if claim.listener_hostname or not (claim.seniority and root.seniority):
        return False
    return root.seniority < claim.seniority


def _differs_in_access(covered: Rule, rule: Rule) -> bool:
    if isinstance(rule.action, Respond) and rule.action.closed:
        return False
    return (covered.action, covered.access_controls) != (rule.action, rule.access_controls)


def _closed_by_check(layer: PolicyLayer, rule: Rule, conflicts: list[Conflict]) -> Rule:
    """Contour checks a host's requests over TLS, but that would show one namespace another's credentials."""
    if not solves_challenges(rule):  # A solver needs only plain HTTP.
        conflicts.append(Conflict(rule.origin, layer.origin, ConflictKind.CLOSED_BY_POLICY))
    return closed(rule)


def _behind_addresses(layer: PolicyLayer, rule: Rule, tls: bool, conflicts: list[Conflict]) -> Rule:
    """Of a host's protections, only its IP list shows its owner nothing of another namespace's requests."""
    addresses = layer.policies.only(AddressFilter)
    if not (addresses or layer.lacks_addresses):
        return rule
    if not tls and solves_challenges(rule):
        return for_challenges_only(rule)
    if layer.lacks_addresses:
        conflicts.append(Conflict(rule.origin, layer.origin, ConflictKind.CLOSED_BY_ADDRESSES))
        return closed(rule)
    conflicts.append(Conflict(rule.origin, layer.origin, ConflictKind.ADDRESSES))
    return replace(rule, policies=addresses.then(rule.policies))


def _within(layer: PolicyLayer, rule: Rule, tls: bool) -> Rule:
    """The rule keeps its own protections, and a request must also pass the layer's."""
    policies = layer.policies
    to_https = rule.only_redirects_to_https
    if not tls and (to_https or solves_challenges(rule)):
        # A certificate authority has no credentials, and a client should not send any in the clear.
        policies = policies.only(AddressFilter)
        is_spared = (
            layer.broken or layer.needs_tls or policies.access_controls != layer.policies.access_controls
        )
        if is_spared and not to_https:
            rule = for_challenges_only(rule)
    elif layer.broken:
        return replace(rule, action=Respond(500), redirect=None)
    elif layer.needs_tls and not tls:
        return _within(layer, replace(rule, action=TO_HTTPS, redirect=None), tls)
    return replace(rule, policies=policies.then(rule.policies)) if policies else rule
