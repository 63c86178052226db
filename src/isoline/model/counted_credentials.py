"""The credentials that a check removes, and that a global rate limit counts all the same."""

from collections.abc import Callable

from isoline.model.matching.matches import ValueKind
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import Policies
from isoline.model.policies.credentials import AUTHORIZATION, Credentials, name_headers, withheld_headers
from isoline.model.policies.forward_auth import ForwardAuth
from isoline.model.policies.global_rate_limit import GlobalRateLimit
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.policies.login import token_checks
from isoline.model.record import sorted_set
from isoline.model.vouched_headers import hyphenated, vouched_by

_TESTS: dict[ValueKind, Callable[[str, str], bool]] = {
    ValueKind.EXACT: str.__eq__,
    ValueKind.PREFIX: str.startswith,
    ValueKind.SUFFIX: str.endswith,
    ValueKind.CONTAINS: str.__contains__,
}


def counted_headers(policies: Policies) -> tuple[str, ...]:
    """A header that the gateway vouches for is left out, since the client's value must not count for it."""
    if (limit := policies.get(GlobalRateLimit)) is None:
        return ()
    removed = withheld_headers(policies.of(Credentials))
    removed.update(AUTHORIZATION for each in policies.of(JwtAuthn) if each.is_counted)
    return sorted_set(name for name in limit.headers if name in removed and not _is_vouched(name, policies))


def _is_vouched(name: str, policies: Policies) -> bool:
    claimed = (header for each in token_checks(policies) for header, _ in each.claim_headers)
    identities = (header for each in policies.of(ForwardAuth) for header in each.identity_headers)
    if name in (*claimed, *identities, *name_headers(policies.of(Credentials))):
        return True
    servers = (each for each in policies.of(Authorization) if name not in each.fixed_headers)
    tests = (test for each in servers for test in vouched_by(each).copied)
    return any(_TESTS[test.kind](hyphenated(name), test.value) for test in tests)
