"""Stops a rule's checks from changing the headers that an outer layer's rate limit, run later, counts."""

from msgspec.structs import replace

from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import Policies, Policy
from isoline.model.policies.credentials import AUTHORIZATION, Credentials
from isoline.model.policies.jwt_authn import JwtAuthn, claim_headers
from isoline.model.policies.login import Login
from isoline.model.rules import HeaderChanges, Rule
from isoline.model.trusted_tokens import outermost_first
from isoline.model.vouched_headers import hyphenated


def keeping_headers(rule: Rule, counted: tuple[str, ...]) -> Rule:
    """The backend gets none of those that a check would have removed or set."""
    tokens, names = rule.policies.of(JwtAuthn), set(map(hyphenated, counted))
    vouched = [
        *claim_headers(outermost_first(rule)),
        *filter(None, (each.name_header for each in rule.policies.of(Credentials))),
    ]
    contested = names.intersection(map(hyphenated, vouched))
    removed = {name for name in (*vouched, *counted) if hyphenated(name) in contested}
    sets_token = any(each.forward for each in rule.policies.of(Login))
    if AUTHORIZATION in counted and (sets_token or not all(each.forward for each in tokens)):
        removed.add(AUTHORIZATION)
    changes = HeaderChanges(remove=tuple(sorted(removed))).then(rule.request_headers)
    policies = Policies(_keeping(each, counted, removed) for each in rule.policies)
    return replace(rule, policies=policies, request_headers=changes)


def _keeping(policy: Policy, counted: tuple[str, ...], removed: set[str]) -> Policy:
    match policy:
        case Authorization():
            return replace(policy, fixed_headers=counted)
        case JwtAuthn():
            headers = tuple(each for each in policy.claim_headers if each[0] not in removed)
            return replace(policy, forward=policy.forward or AUTHORIZATION in counted, claim_headers=headers)
        case Login():
            headers = tuple(each for each in policy.claim_headers if each[0] not in removed)
            forward = policy.forward and AUTHORIZATION not in counted
            return replace(policy, forward=forward, claim_headers=headers)
        case Credentials():
            # Forwarding a key removes the other spellings of its header.
            is_alike = hyphenated(policy.header) in (
                hyphenated(each) for each in counted if each != policy.header
            )
            name_header = None if policy.name_header in removed else policy.name_header
            return replace(policy, forward=policy.forward and not is_alike, name_header=name_header)
    return policy
