import enum
from collections.abc import Iterable
from typing import Self

from msgspec.structs import replace

from isoline.model.matching.matches import ValueMatch
from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest, server_down
from isoline.model.record import Record, sorted_set
from isoline.model.upstreams import Upstream


class EntryKind(enum.Enum):
    CONSTANT = "constant"
    HEADER = "header"
    """The entry's `value` names the header."""
    MATCH = "match"
    MISMATCH = "mismatch"
    CLIENT_ADDRESS = "client address"


class DescriptorEntry(Record, frozen=True):
    kind: EntryKind
    key: str = ""
    value: str = ""
    headers: tuple[ValueMatch, ...] = ()

    def has_value(self, request: SimulatedRequest) -> bool:
        if self.kind is EntryKind.HEADER:
            return bool(request.values(self.value))
        return all(map(request.matches, self.headers)) != (self.kind is EntryKind.MISMATCH)


Descriptors = tuple[tuple[DescriptorEntry, ...], ...]


class LimitService(Record, frozen=True):
    upstream: Upstream
    domain: str
    timeout: float | None = None
    """None is Envoy's default, and 0 means none."""
    fail_open: bool = False
    limit_headers: bool = False
    resource_exhausted: bool = False


class GlobalRateLimit(Policy, frozen=True):
    """An external server counts requests by these descriptors."""

    label = "global rate limit"
    role = Role.PROTECTION
    guards_path = True
    needs_backend = True

    service: LimitService
    descriptors: Descriptors

    @property
    def headers(self) -> tuple[str, ...]:
        """The request headers that the descriptors read."""
        entries = [entry for each in self.descriptors for entry in each]
        names = [entry.value for entry in entries if entry.kind is EntryKind.HEADER]
        names += (test.name for entry in entries for test in entry.headers)
        return sorted_set(map(str.lower, names))

    @classmethod
    def merge(cls, outer: tuple[Self, ...], inner: tuple[Self, ...]) -> tuple[Self, ...]:
        """A Gateway has one rate-limit service, so one call carries the descriptors of both."""
        descriptors = dict.fromkeys(outer[0].descriptors + inner[0].descriptors)
        return (replace(outer[0], descriptors=tuple(descriptors)),)

    def implies(self, other: Policy) -> bool:
        return isinstance(other, GlobalRateLimit) and set(self.descriptors) >= set(other.descriptors)

    def describe(self) -> str:
        keys = (", ".join(entry.key or entry.kind.value for entry in each) for each in self.descriptors)
        return f"{self.service.upstream.label} counts by {'; '.join(keys)}"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        # Envoy asks the server only about descriptors whose entries all have a value.
        asks = any(all(entry.has_value(request) for entry in each) for each in self.descriptors)
        if not asks or self.service.fail_open or not request.is_down(self.service.upstream):
            return None
        return server_down(500, "rate-limit", self.service.upstream)

    def upstreams(self) -> Iterable[Upstream]:
        return [self.service.upstream]
