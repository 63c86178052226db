"""Routing for proxyless gRPC clients, computed only for the names that they ask about."""

from typing import Protocol

from isoline.model.matching.matches import Match
from isoline.model.record import Record
from isoline.model.upstreams import Endpoint


class CallRule(Record, frozen=True):
    match: Match
    shares: tuple[tuple[str, int], ...]
    """Destinations by name, with weights above 0. There is at least one."""


class Directory(Protocol):
    """Answers even for unknown names, so that a client learns of a mistake without waiting for a time-out."""

    def rules(self, target: str, client_namespace: str) -> tuple[CallRule, ...]:
        """For a client that dialled `xds:///target`. The first match wins, and with none the call fails."""

    def endpoints(self, destination: str) -> tuple[Endpoint, ...]: ...
