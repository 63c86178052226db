import enum
from collections.abc import Iterable

from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest, server_down
from isoline.model.upstreams import Upstream

MAX_PROCESSORS = 2
"""For one rule. Each has a slot."""


class Sent(enum.Enum):
    """What a processor gets of a request or a response."""

    NOTHING = "nothing"
    HEADERS = "headers"
    BUFFERED_BODY = "headers and whole body"
    STREAMED_BODY = "headers and streamed body"


class ExternalProcessing(Policy, frozen=True):
    """An external server that may refuse or change a request, and its response."""

    label = "external processing"
    role = Role.ACCESS_CONTROL

    upstream: Upstream
    request: Sent
    response: Sent
    timeout: float
    """For each message."""
    withheld_headers: tuple[str, ...] = ()
    """Headers that the server never sees."""

    @property
    def buffers(self) -> bool:
        return Sent.BUFFERED_BODY in (self.request, self.response)

    def describe(self) -> str:
        response = f", and the response's {self.response.value}" * (self.response is not Sent.NOTHING)
        return f"sends {self.upstream.label} the request's {self.request.value}{response}"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        return server_down(500, "processing", self.upstream) if request.is_down(self.upstream) else None

    def upstreams(self) -> Iterable[Upstream]:
        return [self.upstream]

    def longest_wait(self) -> float:
        return 2 * self.timeout  # For the headers, and then for the body.
