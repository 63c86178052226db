from collections.abc import Iterable

from isoline.model.policies.address_filter import Network, exemption, is_among
from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest, server_down
from isoline.model.upstreams import Upstream


class ForwardAuth(Policy, frozen=True):
    """A server that is asked about each request at one URL. Texts may hold model/request_variables.py's."""

    label = "forward authentication"
    role = Role.ACCESS_CONTROL

    upstream: Upstream
    method: str
    path: str
    request_headers: tuple[tuple[str, str], ...]
    """They replace the client's, and include `host`. One that turns out empty is not sent."""
    identity_headers: tuple[str, ...]
    """Vouched headers, which are copied from the server's answer."""
    sign_in: str | None
    cookies_on_errors: bool
    exempt: tuple[Network, ...]
    timeout: float
    remote_only: bool
    """Never connect to a loopback or link-local address, whatever DNS answers."""
    withheld_headers: tuple[str, ...] = ()
    """Headers that the server never sees."""

    def describe(self) -> str:
        notes = f", sends users to sign in at {self.sign_in}" if self.sign_in else ""
        notes += f", takes {', '.join(self.identity_headers)} from it" if self.identity_headers else ""
        return f"asks {self.upstream.label} with {self.method} {self.path}{notes}{exemption(self.exempt)}"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        if is_among(request, self.exempt) or not request.is_down(self.upstream):
            return None
        return server_down(500, "authentication", self.upstream)

    def upstreams(self) -> Iterable[Upstream]:
        return [self.upstream]

    def longest_wait(self) -> float:
        return self.timeout
