"""What gRPC clients with no proxy are told. It is worked out only for the names that they ask about."""

from typing import Protocol

from isoline.model.matching.matches import Match
from isoline.model.record import Record
from isoline.model.upstreams import Endpoint


class CallRule(Record, frozen=True):
    match: Match
    shares: tuple[tuple[str, int], ...]
    """Destinations by name, with weights above 0. There is at least one."""


class Directory(Protocol):
    """Answers for any name, however wrong, so that no client waits for a time-out to learn of a mistake."""

    def rules(self, target: str, client_namespace: str) -> tuple[CallRule, ...]:
        """For a client that dialled `xds:///target`. The first match wins, and with none the call fails."""

    def endpoints(self, destination: str) -> tuple[Endpoint, ...]: ...
