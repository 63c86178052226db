import ipaddress
from typing import Self

from msgspec.structs import replace

from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest
from isoline.model.record import Record

REFUSED_CLIENT_FIX = "Change the list, or name another client with --client."


class Network(Record, frozen=True, order=True):
    address: str
    prefix_length: int
    peer: bool
    """Test the other end of the connection, whatever trusted proxies say of the client."""

    @property
    def cidr(self) -> str:
        return f"{self.address}/{self.prefix_length}"

    def contains(self, address: str) -> bool:
        return ipaddress.ip_address(address) in ipaddress.ip_network(self.cidr, strict=False)


def is_among(request: SimulatedRequest, networks: tuple[Network, ...]) -> bool:
    return any(each.contains(request.client_address(each.peer)) for each in networks)


def exemption(networks: tuple[Network, ...]) -> str:
    """The end of the description of a policy that spares these clients."""
    return f", except for {', '.join(each.cidr for each in networks)}" if networks else ""


class AddressFilter(Policy, frozen=True):
    """An allow list or a deny list of client addresses."""

    label = "address filter"
    role = Role.ACCESS_CONTROL
    order_matters = False

    allow: bool
    networks: tuple[Network, ...]

    def describe(self) -> str:
        names = ", ".join(f"{each.cidr}{' (peer)' * each.peer}" for each in self.networks)
        return f"{'allows only' if self.allow else 'denies'} {names}"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        if self.allow == is_among(request, self.networks):
            return None
        clients = dict.fromkeys(request.client_address(each.peer) for each in self.networks)
        return LocalReply(403, f"the address filter keeps out {' and '.join(clients)}", REFUSED_CLIENT_FIX)

    def normalized(self) -> Self:
        return replace(self, networks=tuple(sorted(set(self.networks))))
