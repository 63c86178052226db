"""Stops a rule's checks from changing the headers that an outer layer's rate limit, run later, counts."""

from msgspec.structs import replace

from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import Policies, Policy
from isoline.model.policies.client_certificate import ClientCertificate
from isoline.model.policies.credentials import AUTHORIZATION, Credentials
from isoline.model.policies.external_processing import ExternalProcessing
from isoline.model.policies.forward_auth import ForwardAuth
from isoline.model.policies.jwt_authn import JwtAuthn, claim_headers
from isoline.model.policies.login import Login
from isoline.model.record import sorted_set
from isoline.model.rules import HeaderChanges, Rule
from isoline.model.trusted_tokens import outermost_first
from isoline.model.vouched_headers import hyphenated


def keeping_headers(rule: Rule, counted: tuple[str, ...]) -> Rule:
    """Neither the backend nor the rule's servers get one of those that a check would have set."""
    names = set(map(hyphenated, counted))
    vouched = [
        *claim_headers(outermost_first(rule)),
        *filter(None, (each.name_header for each in rule.policies.of(Credentials))),
        *(name for each in rule.policies.of(ForwardAuth) for name in each.identity_headers),
        *(name for each in rule.policies.of(ClientCertificate) for name, _ in each.headers),
    ]
    contested = names.intersection(map(hyphenated, vouched))
    removed = {name for name in (*vouched, *counted) if hyphenated(name) in contested}
    if AUTHORIZATION in counted and any(each.forward for each in rule.policies.of(Login)):
        removed.add(AUTHORIZATION)
    changes = HeaderChanges(remove=tuple(sorted(removed))).then(rule.request_headers)
    policies = Policies(_keeping(each, counted, removed) for each in rule.policies)
    return replace(rule, policies=policies, request_headers=changes)


def _keeping(policy: Policy, counted: tuple[str, ...], removed: set[str]) -> Policy:
    match policy:
        case Authorization():
            withheld = sorted_set((*policy.withheld_headers, *removed))
            fixed = sorted_set((*policy.fixed_headers, *counted))
            return replace(policy, fixed_headers=fixed, withheld_headers=withheld)
        case ExternalProcessing():
            return replace(policy, withheld_headers=sorted_set((*policy.withheld_headers, *removed)))
        case ClientCertificate():
            return replace(policy, headers=tuple(each for each in policy.headers if each[0] not in removed))
        case ForwardAuth():
            identity = tuple(each for each in policy.identity_headers if each not in removed)
            withheld = sorted_set((*policy.withheld_headers, *removed))
            return replace(policy, identity_headers=identity, withheld_headers=withheld)
        case JwtAuthn():
            headers = tuple(each for each in policy.claim_headers if each[0] not in removed)
            is_counted = policy.is_counted or AUTHORIZATION in counted
            return replace(policy, is_counted=is_counted, claim_headers=headers)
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
