"""Whose credentials a local rate limit counts on a rule."""

from msgspec.structs import replace

from isoline.model.policies.credentials import Credentials
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.policies.local_rate_limit import LocalRateLimit
from isoline.model.policies.login import Login
from isoline.model.rules import Rule
from isoline.model.trusted_tokens import outermost_first


def checking_namespace(rule: Rule) -> str | None:
    """The outermost that checks credentials. If an inner one's counted too, it could multiply any limit."""
    checking = (each for each in rule.applied if each.policies.only(Credentials, JwtAuthn, Login))
    of_policies = (each.origin.ref.namespace for each in checking)
    return next(of_policies, None) or next((each.namespace for each in outermost_first(rule).values()), None)


def local_limits(rule: Rule) -> list[LocalRateLimit]:
    """Each namespace's credentials get their own table of buckets, so that they evict no other's."""
    return [
        replace(each, owner=f"{each.owner} {namespace}")
        if each.per and each.per.takes_any_credential and (namespace := checking_namespace(rule))
        else each
        for each in rule.policies.of(LocalRateLimit)
    ]
