"""Whose word counts where a rule verifies several tokens. A team that chooses the keys can sign anything."""

from isoline.model.policies.access_rules import AccessRules
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.policies.login import Login, token_checks
from isoline.model.rules import Rule

Checks = dict[int, JwtAuthn | Login]
"""By their positions in `token_checks`."""


def outermost_first(rule: Rule) -> Checks:
    """Envoy verifies tokens before logins, whatever their layers."""
    namespaces = [each.origin.ref.namespace for each in rule.applied if token_checks(each.policies)]
    checks = token_checks(rule.policies)
    namespaces += (each.namespace for each in checks)  # An HTTPProxy's own are innermost.
    return dict(sorted(enumerate(checks), key=lambda pair: namespaces.index(pair[1].namespace)))


def trusted_checks(rule: Rule, access: AccessRules) -> Checks:
    """Those of the access policy's own namespace, and of the layers outside it."""
    layer = next((position for position, each in enumerate(rule.applied) if access in each.policies), 0)
    outer = (each.origin.ref.namespace for each in rule.applied[:layer] if token_checks(each.policies))
    namespaces = {access.namespace, *outer}
    return {
        position: each for position, each in outermost_first(rule).items() if each.namespace in namespaces
    }
