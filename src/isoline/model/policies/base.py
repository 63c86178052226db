"""What every kind of policy declares, and the collection that holds a rule's policies."""

import enum
import importlib
from abc import abstractmethod
from collections.abc import Iterable
from operator import attrgetter
from typing import ClassVar, NamedTuple, Protocol, Self, TypeVar

from isoline.model.matching.matches import ValueMatch
from isoline.model.policies.kinds import KINDS
from isoline.model.record import Record
from isoline.model.token_claims import Claims
from isoline.model.upstreams import Upstream


class Role(enum.Enum):
    ACCESS_CONTROL = enum.auto()
    """A protection that refuses clients for who they are. No request may reach the backend around it."""
    PROTECTION = enum.auto()
    """Any other protection, such as a limit. `explain` and `diff` mark it as one."""
    SETTING = enum.auto()
    """Protects nothing, so an inner layer may replace it."""


class SimulatedRequest(Protocol):
    """The request that `explain` follows, as it reaches a policy."""

    @property
    def rule_forwards(self) -> bool:
        """Whether the rule forwards requests, as opposed to redirecting or answering them."""

    @property
    def tests_passwords(self) -> bool:
        """Otherwise any password of a known user counts as right."""

    @property
    def token(self) -> Claims | None:
        """The claims of the request's JSON Web Token. None if the rule verifies none."""

    def values(self, name: str) -> list[str]:
        """The values of a header in lower case, a pseudo-header such as `:method`, or `?parameter`."""

    def matches(self, test: ValueMatch) -> bool: ...

    def client_address(self, peer: bool) -> str:
        """The other end of the connection if `peer`, and otherwise the address that trusted proxies give."""

    def is_down(self, upstream: Upstream) -> bool: ...


class LocalReply(NamedTuple):
    status: int
    reason: str
    fix: str | None = None
    """What the user can do to get a request through."""


def server_down(status: int, role: str, upstream: Upstream) -> LocalReply:
    fix = "Start the server. Files need its EndpointSlice, or --cluster."
    return LocalReply(status, f"the {role} server {upstream.label} has no ready endpoint", fix)


class Policy(Record, frozen=True):
    """The base of each kind's record. A kind sets `label` and `role`, and implements the abstract methods."""

    label: ClassVar[str]
    """The kind's name in `explain` and `diff`."""
    role: ClassVar[Role]
    order_matters: ClassVar[bool] = True
    """Whether `diff` reports that two policies of the kind have changed places."""
    needs_backend: ClassVar[bool] = False
    """Whether Envoy skips the policy on a rule that has no backend."""
    guards_path: ClassVar[bool] = False
    """For a PROTECTION: whether other spellings of the path are refused where a broader rule lacks it."""
    position: ClassVar[int]
    """The kind's index in KINDS."""

    def __init_subclass__(cls) -> None:
        if (kind := cls.__module__.rpartition(".")[2]) not in KINDS:
            raise TypeError(f"add {kind!r} to KINDS in model/policies/kinds.py")
        cls.position = KINDS.index(kind)

    @property
    def order(self) -> float:
        """Where a request meets the policy, on the scale of `position`."""
        return self.position

    @abstractmethod
    def describe(self) -> str:
        """What `explain` and `diff` print after the label. It must hold no secret."""

    @abstractmethod
    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        """Envoy's own answer to the request. None if it passes, or if a server or chance decides."""

    @classmethod
    def merge(cls, outer: tuple[Self, ...], inner: tuple[Self, ...]) -> tuple[Self, ...]:
        """What applies where two layers both have this kind. Protections add up; the inner setting wins."""
        return inner if cls.role is Role.SETTING else outer + inner

    def upstreams(self) -> Iterable[Upstream]:
        """The servers that Envoy calls for this policy. Each gets a cluster."""
        return ()

    def longest_wait(self) -> float:
        """How many seconds the policy may hold a request. The route's idle timeout allows for that."""
        return 0

    def implies(self, other: "Policy") -> bool:
        """Whether this policy is at least as strict as the other."""
        return self == other

    def normalized(self) -> Self:
        """Equal for any two policies that behave alike. `diff` compares these."""
        return self


def policy_kinds() -> dict[str, type[Policy]]:
    """Each kind's record, in the order of KINDS."""
    modules = {kind: importlib.import_module(f"{__package__}.{kind}").__name__ for kind in KINDS}
    records = {each.__module__: each for each in Policy.__subclasses__()}
    return {kind: records[module] for kind, module in modules.items()}


P = TypeVar("P", bound=Policy)
_ORDER = attrgetter("order")


class Policies(tuple[Policy, ...]):
    """Policies in the order in which a request meets them. All empty collections are one object."""

    __slots__ = ()

    def __new__(cls, policies: Iterable[Policy | None]) -> "Policies":
        ordered = sorted(filter(None, policies), key=_ORDER)
        return super().__new__(cls, ordered) if ordered else NO_POLICIES

    def of(self, kind: type[P]) -> tuple[P, ...]:
        return tuple([each for each in self if isinstance(each, kind)]) if self else ()

    def get(self, kind: type[P]) -> P | None:
        """For a kind of which a rule has at most one."""
        return found[0] if (found := self.of(kind)) else None

    def only(self, *kinds: type[Policy]) -> "Policies":
        return Policies(each for each in self if isinstance(each, kinds))

    def without(self, *kinds: type[Policy]) -> "Policies":
        return Policies(each for each in self if not isinstance(each, kinds))

    def replacing(self, kind: type[P], policies: Iterable[P]) -> "Policies":
        return Policies((*self.without(kind), *policies))

    def then(self, inner: "Policies") -> "Policies":
        """These policies merged with those of a layer inside theirs, each kind by its own `merge`."""
        if not (self and inner):
            return self or inner
        merged: list[Policy] = []
        for kind in {type(each) for each in self + inner}:
            outer, own = self.of(kind), inner.of(kind)
            merged += kind.merge(outer, own) if outer and own else outer + own
        return Policies(merged)

    @property
    def access_controls(self) -> frozenset[Policy]:
        return frozenset(each for each in self if each.role is Role.ACCESS_CONTROL)


NO_POLICIES = tuple.__new__(Policies)
