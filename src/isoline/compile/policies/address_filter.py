"""Allow and deny lists of client addresses."""

import ipaddress
import re
from collections.abc import Sequence

from isoline.api.contour.security import IPFilterPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import Context, ConvertedRoute, PolicyCompiler
from isoline.model.policies.address_filter import AddressFilter, Network
from isoline.model.record import Origin

_CIDR = re.compile(r"[0-9a-fA-F:.]+(?:/[0-9]{1,3})?")
"""Python would also take a zone or a netmask."""


def address_filters(
    origin: Origin, allow: Sequence[IPFilterPolicy] | None, deny: Sequence[IPFilterPolicy]
) -> tuple[AddressFilter, ...]:
    """At most one filter. `origin` is the field that holds `ipAllowPolicy` and `ipDenyPolicy`."""
    if allow and deny:
        reason = "IPFilterError/IncompatibleIPAddressFilters"
        raise PolicyError(origin.at("ipDenyPolicy"), reason, "cannot be combined with ipAllowPolicy")
    if not allow and not deny:
        return ()
    here = origin.at("ipAllowPolicy" if allow else "ipDenyPolicy")
    networks = (_network(here.at(position, "cidr"), each) for position, each in enumerate(allow or deny))
    return (AddressFilter(bool(allow), tuple(networks)),)


def client_networks(origin: Origin, cidrs: Sequence[str]) -> tuple[Network, ...]:
    """They honour PROXY protocol and trusted hops."""
    ranges = (IPFilterPolicy(source="Remote", cidr=each) for each in cidrs)
    return tuple(sorted({_network(origin.at(position), each) for position, each in enumerate(ranges)}))


def _network(origin: Origin, policy: IPFilterPolicy) -> Network:
    try:
        network = ipaddress.ip_network(policy.cidr if _CIDR.fullmatch(policy.cidr) else "", strict=False)
    except ValueError:
        message = f"must be an address or a network such as 192.0.2.0/24, not {policy.cidr!r:.80}"
        raise PolicyError(origin, "IPFilterError/InvalidCIDR", message) from None
    address, peer = network.network_address, policy.source == "Peer"
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:  # Envoy sees these as IPv4.
        return Network(str(address.ipv4_mapped), network.prefixlen - 96, peer)
    return Network(str(address), network.prefixlen, peer)


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> tuple[AddressFilter, ...]:
    return address_filters(origin, spec.ip_allow_policy, spec.ip_deny_policy)


def _convert(filters: tuple[AddressFilter, ...], source: ConvertedRoute) -> RoutePolicySpec:
    networks = {each.allow: each.networks for each in filters}
    allow, deny = (
        tuple(IPFilterPolicy(source="Peer" if each.peer else "Remote", cidr=each.cidr) for each in listed)
        for listed in (networks.get(True, ()), networks.get(False, ()))
    )
    return RoutePolicySpec(ip_allow_policy=allow, ip_deny_policy=deny)


COMPILER = PolicyCompiler(_compile, _convert)
