from typing import Self

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.policies.address_filter import Network, exemption
from isoline.model.policies.base import Policy, Role, SimulatedRequest
from isoline.model.policies.kinds import KINDS
from isoline.model.record import Record
from isoline.model.rules import HeaderValue

MAX_CLIENTS = 10_000
"""How many clients' buckets one table keeps. The one that has been unused for longest makes room."""
_AFTER_CHECKS = KINDS.index("global_rate_limit") - 0.5


class Per(Record, frozen=True):
    """What tells a limit's clients apart. A request that lacks it is told by its address."""

    header: str | None = None
    credential: bool = False
    secrets: tuple[Ref, ...] = ()
    issuers: tuple[tuple[str, str], ...] = ()
    """The last two are the checks of the limit's own policy. If it has any, only their credentials count.

    An issuer comes after the namespace that names it.
    """
    exempt: tuple[Network, ...] = ()

    @property
    def takes_any_credential(self) -> bool:
        return self.credential and not (self.secrets or self.issuers)

    def __str__(self) -> str:
        return (
            "credential"
            if self.credential
            else f"value of {self.header}"
            if self.header
            else "client address"
        )


class LocalRateLimit(Policy, frozen=True):
    """A token bucket in each Envoy. A request takes a token from each bucket in turn, until one is empty."""

    label = "local rate limit"
    role = Role.PROTECTION
    guards_path = True

    requests: int
    period: int
    burst: int = 0
    status: int = 429
    headers: tuple[tuple[str, HeaderValue], ...] = ()
    owner: str = ""
    """Identifies the rule or host that has the bucket. Edits to other rules leave it unchanged."""
    after_rerouting: bool = False
    """The token is taken once a listener's authorization server has settled which rule matches."""
    per: Per | None = None
    """Gives each client a bucket of its own."""

    @property
    def by_credential(self) -> bool:
        return bool(self.per and self.per.credential)

    @property
    def order(self) -> float:
        return _AFTER_CHECKS if self.by_credential else self.position

    @classmethod
    def merge(cls, outer: tuple[Self, ...], inner: tuple[Self, ...]) -> tuple[Self, ...]:
        """A client's own bucket goes first, then the smallest, so that what it refuses empties no other."""
        limits = dict.fromkeys(outer + inner)
        return tuple(sorted(limits, key=lambda each: (each.per is None, each.requests + each.burst)))

    def implies(self, other: Policy) -> bool:
        return isinstance(other, LocalRateLimit) and self.normalized() == other.normalized()

    def describe(self) -> str:
        burst = f" and a burst of {self.burst}" if self.burst else ""
        whose = f"{self.per} on each proxy" if self.per else "proxy"
        then = f"{self.status}{exemption(self.per.exempt if self.per else ())}"
        return f"{self.requests} requests in {self.period}s{burst} for each {whose}, then {then}"

    def local_reply(self, request: SimulatedRequest) -> None:
        return None  # It depends on the other traffic.

    def normalized(self) -> Self:
        return replace(self, owner="")
