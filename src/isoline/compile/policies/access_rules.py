"""Rules on a request's method, and on its token's scopes and claims."""

from collections.abc import Iterator

from isoline.api.isoline import access as api
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.model.policies.access_rules import AccessRule, AccessRules
from isoline.model.record import Origin
from isoline.model.token_claims import claim_path


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[AccessRules]:
    if spec.access_policy:
        yield AccessRules(tuple(map(_rule, spec.access_policy.allow)), origin.ref.namespace)


def _rule(rule: api.AccessRule) -> AccessRule:
    claims = tuple((claim_path(each.claim), each.values) for each in rule.claims)
    return AccessRule(rule.methods, rule.scopes, claims)


COMPILER = PolicyCompiler(_compile, convert=None)
