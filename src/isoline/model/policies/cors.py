import re
from typing import Self

from msgspec.structs import replace

from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest
from isoline.model.record import sorted_set


class Cors(Policy, frozen=True):
    label = "CORS"
    role = Role.PROTECTION

    origins: tuple[str, ...]
    """Each is `*` or an origin, whose host may start with a wildcard."""
    methods: tuple[str, ...]
    headers: tuple[str, ...]
    exposed_headers: tuple[str, ...]
    credentials: bool
    max_age: int | None
    origin_patterns: tuple[str, ...] = ()
    private_network: bool = False
    forwards_other_preflights: bool = False
    """Whether the backend answers a preflight from an origin that is not allowed."""
    every_response: bool = False
    """An allowed origin gets all headers on every response, and 204 for any OPTIONS. `*` is not echoed."""

    @classmethod
    def merge(cls, outer: tuple[Self, ...], inner: tuple[Self, ...]) -> tuple[Self, ...]:
        """A response has one set of CORS headers, so these cannot add up."""
        return inner

    def origin_regexes(self) -> tuple[str, ...]:
        return *(f"(?i){origin_regex(each)}" for each in self.origins), *self.origin_patterns

    def describe(self) -> str:
        origins = ", ".join(self.origins + self.origin_patterns) or "no origin"
        notes = " with credentials" * self.credentials + ", on every response" * self.every_response
        return f"allows {origins}{notes}"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        asks = all(any(request.values(name)) for name in ("origin", "access-control-request-method"))
        if request.values(":method") != ["OPTIONS"] or not (asks or self.every_response):
            return None
        tests = (ValueMatch("origin", ValueKind.REGEX, pattern) for pattern in self.origin_regexes())
        is_allowed = "*" in self.origins or any(map(request.matches, tests))
        if self.every_response:
            return LocalReply(204, "the proxy answers OPTIONS itself for this origin") if is_allowed else None
        if not is_allowed and self.forwards_other_preflights and request.rule_forwards:
            return None
        allows = "allows" if is_allowed else "does not allow"
        return LocalReply(200, f"the proxy answers this preflight itself, and {allows} its origin")

    def normalized(self) -> Self:
        return replace(
            self,
            origins=sorted_set(self.origins),
            origin_patterns=sorted_set(self.origin_patterns),
            methods=sorted_set(self.methods),
            headers=sorted_set(map(str.lower, self.headers)),
            exposed_headers=sorted_set(map(str.lower, self.exposed_headers)),
        )


def origin_regex(origin: str) -> str:
    return "[^:/]+".join(map(re.escape, origin.split("*")))
