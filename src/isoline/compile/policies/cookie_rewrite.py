from collections.abc import Iterable

from isoline.api.contour import policies as api
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.model.policies.cookie_rewrite import CookieRewrite
from isoline.model.record import Origin

_BAD_COOKIES = "RouteError/CookieRewritePoliciesInvalid"


def cookie_rewrites(origin: Origin, policies: Iterable[api.CookieRewritePolicy]) -> tuple[CookieRewrite, ...]:
    changes: dict[str, CookieRewrite] = {}
    for position, policy in enumerate(policies):
        path = policy.path_rewrite.value if policy.path_rewrite else None
        domain = policy.domain_rewrite.value if policy.domain_rewrite else None
        change = CookieRewrite(policy.name, path, domain, policy.secure, policy.same_site)
        if change == CookieRewrite(policy.name):
            raise PolicyError(origin.at(position), _BAD_COOKIES, "changes nothing")
        if changes.setdefault(policy.name, change) is not change:
            raise PolicyError(origin.at(position, "name"), _BAD_COOKIES, f"names {policy.name} again")
    return tuple(changes.values())


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> tuple[CookieRewrite, ...]:
    return cookie_rewrites(origin.at("cookieRewritePolicies"), spec.cookie_rewrite_policies)


def cookie_spec(changes: tuple[CookieRewrite, ...]) -> RoutePolicySpec:
    policies = (
        api.CookieRewritePolicy(
            name=each.name,
            path_rewrite=api.CookiePathRewrite(value=each.path) if each.path else None,
            domain_rewrite=api.CookieDomainRewrite(value=each.domain) if each.domain else None,
            secure=each.secure,
            same_site=each.same_site,
        )
        for each in changes
    )
    return RoutePolicySpec(cookie_rewrite_policies=tuple(policies))


COMPILER = PolicyCompiler(_compile, lambda changes, _: cookie_spec(changes))
