"""Decides whether each answer was right. It does no I/O, so its own tests need no cluster."""

import math
from dataclasses import dataclass, field


@dataclass(eq=False)
class Target:
    """One Envoy, or the Gateway's address in front of them all."""

    name: str
    address: str
    ports: tuple[int, int] = (80, 443)
    """Without TLS and with it."""
    behind_since: float = math.inf
    """It may answer as any configuration since then."""
    stuck: bool = False
    """No change waits for it."""
    streams_end_at: float = math.inf
    """Its proxies are being retired: connections may be closed politely, and from this time on, cut."""


class Expectation:
    """The right answers to one question, over time."""

    def __init__(self, host, tls, *answers):
        self.host, self.tls = host, tls
        self.pods_retire = False
        self._history = [(-math.inf, frozenset(answers))]

    @property
    def now(self):
        return self._history[-1][1]

    def become(self, answers, time):
        self._history.append((time, frozenset(answers)))

    def since(self, time):
        right = set()
        for start, answers in reversed(self._history):
            right |= answers
            if start <= time:
                break
        return right


@dataclass(eq=False)
class Client:
    expectation: Expectation
    target: Target
    kind: str
    answer: str | None = field(default=None, init=False)

    @property
    def holds_a_stream(self):
        return self.kind.endswith("-held")

    def is_current(self, answers):
        """A stream stays with the backend that it began with."""
        return self.answer is not None if self.holds_a_stream else self.answer in answers

    def objection(self, answer, sent, received):
        """What is wrong with the answer to a request that was sent at that time, if anything."""
        if answer == "reconnected":
            return None if self.target.streams_end_at < math.inf else "its connection was closed"
        self.answer = answer
        if self.holds_a_stream and answer == "retired" and self.expectation.pods_retire:
            return None
        if answer.startswith("error: the stream ended") and self.holds_a_stream:
            return None if received >= self.target.streams_end_at else answer
        right = self.expectation.since(min(sent, self.target.behind_since))
        return None if answer in right else f"got {answer!r}, not one of {sorted(right)}"

    def __str__(self):
        return f"{self.kind} to {self.expectation.host} at {self.target.name}"
