from typing import Self

from msgspec.structs import replace

from isoline.model.policies.base import Policy, Role, SimulatedRequest
from isoline.model.rules import HeaderValue


class LocalRateLimit(Policy, frozen=True):
    """A token bucket in each Envoy. A request takes a token from each bucket in turn, until one is empty."""

    label = "local rate limit"
    role = Role.PROTECTION

    requests: int
    period: int
    burst: int = 0
    status: int = 429
    headers: tuple[tuple[str, HeaderValue], ...] = ()
    owner: str = ""
    """Identifies the rule or host that has the bucket. Edits to other rules leave it unchanged."""
    after_rerouting: bool = False
    """The token is taken once a listener's authorization server has settled which rule matches."""

    @classmethod
    def merge(cls, outer: tuple[Self, ...], inner: tuple[Self, ...]) -> tuple[Self, ...]:
        """The smallest bucket goes first, so that the requests it refuses do not empty a larger one."""
        return tuple(sorted(dict.fromkeys(outer + inner), key=lambda each: each.requests + each.burst))

    def describe(self) -> str:
        burst = f" and a burst of {self.burst}" if self.burst else ""
        return f"{self.requests} requests in {self.period}s{burst} for each proxy, then {self.status}"

    def local_reply(self, request: SimulatedRequest) -> None:
        return None  # It depends on the other traffic.

    def normalized(self) -> Self:
        return replace(self, owner="")
