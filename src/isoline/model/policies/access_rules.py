from typing import Self

from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest
from isoline.model.record import Record, sorted_set
from isoline.model.token_claims import UNKNOWN_CLAIMS, ClaimPath, Claims, texts_of

SCOPE_CLAIMS = ("scope",), ("scp",)
"""Each may be a list, or a string with spaces between its scopes."""


class AccessRule(Record, frozen=True, order=True):
    methods: tuple[str, ...]
    """Empty means any."""
    scopes: tuple[str, ...]
    claims: tuple[tuple[ClaimPath, tuple[str, ...]], ...]
    """Each claim must have one of its values."""

    def allows(self, method: str, token: Claims) -> bool:
        granted = {
            word for path in SCOPE_CLAIMS for text in texts_of(token, path) for word in text.split(" ")
        }
        return (
            (not self.methods or method in self.methods)
            and granted.issuperset(self.scopes)
            and all(set(values).intersection(texts_of(token, path)) for path, values in self.claims)
        )

    def __str__(self) -> str:
        needs = [
            *(f"scope {each}" for each in self.scopes),
            *(f"{'.'.join(path)} {' or '.join(values)}" for path, values in self.claims),
        ]
        return (", ".join(self.methods) or "any method") + f" with {' and '.join(needs)}" * bool(needs)


class AccessRules(Policy, frozen=True):
    """A request must meet one of the rules."""

    label = "access rules"
    role = Role.ACCESS_CONTROL
    order_matters = False

    rules: tuple[AccessRule, ...]
    namespace: str = ""
    """Of the policy. It decides whose tokens count: see model/trusted_tokens.py."""

    def describe(self) -> str:
        return f"allows {'; or '.join(map(str, self.rules))}"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        (method,), token = request.values(":method"), request.token
        if any(each.allows(method, token or {}) for each in self.rules):
            return None
        if token is UNKNOWN_CLAIMS and any(method in (each.methods or [method]) for each in self.rules):
            return None
        if token is None and any(each.scopes or each.claims for each in self.rules):
            fix = "Add jwtProviders or oidcPolicy, in the access policy's namespace or in an outer layer."
            return LocalReply(403, f"no access rule allows {method} without a verified token", fix)
        return LocalReply(403, f"no access rule allows {method}{' with this token' * bool(token)}")

    def normalized(self) -> Self:
        rules = (
            AccessRule(
                sorted_set(each.methods),
                sorted_set(each.scopes),
                tuple(sorted((path, sorted_set(values)) for path, values in each.claims)),
            )
            for each in self.rules
        )
        return type(self)(tuple(sorted(set(rules))), self.namespace)
