"""Rules on a request's method, and on its token's scopes and claims."""

import re
from collections.abc import Collection, Iterable, Iterator

from envoy.extensions.filters.http.rbac.v3.rbac_pb2 import RBAC, RBACPerRoute
from google.protobuf.message import Message

from isoline.model.policies.access_rules import SCOPE_CLAIMS, AccessRule, AccessRules
from isoline.model.rules import Rule
from isoline.model.token_claims import ClaimPath
from isoline.model.trusted_tokens import trusted_checks
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.claim_headers import METADATA
from isoline.render.protos import Fields

_NOBODY = {"not_id": {"any": True}}
_WHOLE_NUMBER = re.compile("0|-?[1-9][0-9]{0,15}")


def _for_rule(rule: Rule) -> Message | None:
    if not (policies := rule.policies.of(AccessRules)):
        return None
    trusted = ((each.rules, trusted_checks(rule, each)) for each in policies)
    allowed = _all(_any(_meets(one, tokens) for one in rules) for rules, tokens in trusted)
    policy = {"permissions": [{"any": True}], "principals": [allowed]}
    settings: Message = RBACPerRoute(rbac={"rules": {"action": "ALLOW", "policies": {"access": policy}}})
    return settings


def _meets(rule: AccessRule, tokens: Collection[int]) -> Fields:
    """Each check records the claims that it has verified. All must agree, so none vouches for another."""
    if (rule.scopes or rule.claims) and not tokens:
        return _NOBODY
    methods = [{"header": {"name": ":method", "string_match": {"exact": each}}} for each in rule.methods]
    claims = (test for token in tokens for test in _claim_tests(rule, str(token)))
    return _all([*([_any(methods)] if methods else []), *claims])


def _claim_tests(rule: AccessRule, token: str) -> Iterator[Fields]:
    for scope in rule.scopes:
        places = {"prefix": f"{scope} ", "contains": f" {scope} ", "suffix": f" {scope}"}
        matchers = [*_equal(scope), *({"string_match": {kind: text}} for kind, text in places.items())]
        yield _any(_claim(token, path, matchers) for path in SCOPE_CLAIMS)
    for path, values in rule.claims:
        yield _claim(token, path, [matcher for each in values for matcher in _equal(each)])


def _equal(text: str) -> Iterator[Fields]:
    yield {"string_match": {"exact": text}}
    if text in ("true", "false"):
        yield {"bool_match": text == "true"}
    elif _WHOLE_NUMBER.fullmatch(text) and abs(int(text)) < 2**53:
        yield {"double_match": {"exact": int(text)}}


def _claim(token: str, path: ClaimPath, matchers: list[Fields]) -> Fields:
    one = {"or_match": {"value_matchers": matchers}} if len(matchers) > 1 else matchers[0]
    value = {"or_match": {"value_matchers": [one, {"list_match": {"one_of": one}}]}}
    matcher = {"filter": METADATA, "path": [{"key": each} for each in (token, *path)], "value": value}
    return {"sourced_metadata": {"metadata_matcher": matcher}}


def _all(principals: Iterable[Fields]) -> Fields:
    return {"and_ids": {"ids": list(principals)}}


def _any(principals: Iterable[Fields]) -> Fields:
    return {"or_ids": {"ids": list(principals)}}


FILTERS = (HttpFilter("access_rules", RBAC(), _for_rule),)
