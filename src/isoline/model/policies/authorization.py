from collections.abc import Iterable

from isoline.model.matching.matches import ValueMatch
from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest, server_down
from isoline.model.upstreams import Upstream

MAX_AUTHORIZATIONS = 3
"""For one rule. Every listener has this many ext_authz slots."""


class Authorization(Policy, frozen=True):
    """An external server that must allow each request."""

    label = "authorization"
    role = Role.ACCESS_CONTROL

    upstream: Upstream
    grpc: bool
    request_headers: tuple[str, ...] = ()
    """The headers that the server sees beyond its protocol's minimum. For gRPC, empty means all."""
    response_headers: tuple[str, ...] = ()
    """The headers that are copied from an HTTP server's answer to the request, in place of the client's."""
    path_prefix: str = ""
    body_bytes: int = 0
    request_patterns: tuple[ValueMatch, ...] = ()
    response_patterns: tuple[ValueMatch, ...] = ()
    """Patterns of header names, which add to `request_headers` and `response_headers`."""
    partial_body: bool = False
    """A longer body is cut, rather than refused."""
    body_as_text: bool = False
    timeout: float = 10
    """0 means none."""
    fail_open: bool = False
    context: tuple[tuple[str, str], ...] = ()
    """For a gRPC server. Among a rule's servers that do not reroute, only one may have a context."""
    reroutes: bool = False
    """Envoy matches the request again after the server's changes. Only a host-wide server may do that."""
    of_listener: bool = False
    """Whether the server that reroutes is the listener's, and so stands outside all its routes."""
    withheld_headers: tuple[str, ...] = ()
    """Headers that the server never sees. Cannot be combined with `context`."""
    fixed_headers: tuple[str, ...] = ()
    """Headers that the server cannot set or remove. Cannot be combined with `context`."""

    def describe(self) -> str:
        notes = ", failing open" * self.fail_open
        notes += ", and its changes may select another rule" * self.reroutes
        return f"asks {self.upstream.label} over {'gRPC' if self.grpc else 'HTTP'}{notes}"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        if self.fail_open or not request.is_down(self.upstream):
            return None
        return server_down(403, "authorization", self.upstream)

    def upstreams(self) -> Iterable[Upstream]:
        return [self.upstream]

    def longest_wait(self) -> float:
        return self.timeout
