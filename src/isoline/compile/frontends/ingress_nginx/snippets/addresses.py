"""`allow` and `deny`, of which the first that matches decides, as one list of addresses."""

import ipaddress
from collections.abc import Iterable, Iterator

from isoline.api.contour.security import IPFilterPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.frontends.ingress_nginx.snippets.syntax import SnippetError

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
EVERYONE = (ipaddress.ip_network("0.0.0.0/0"), ipaddress.ip_network("::/0"))
_MOST_EXCEPTIONS = 64
_MOST_PIECES = 2048
"""One exception splits a network into as many as 128."""


def address_list(entries: Iterable[tuple[str, str]]) -> RoutePolicySpec | None:
    """From each directive's name and argument. None if they let everyone in."""
    ordered, others = [], "allow"
    for verdict, text in entries:
        if text == "all":
            others = verdict
            break
        try:
            ordered.append((verdict, ipaddress.ip_network(text.replace("%", " "), strict=False)))
        except ValueError:
            raise SnippetError(f"{verdict} names something that is not an address or a network") from None
    listed: list[Network] = []
    exceptions: list[Network] = []
    for verdict, network in dict.fromkeys(ordered):
        if verdict == others:
            exceptions.append(network)
        elif len(exceptions) > _MOST_EXCEPTIONS:
            raise SnippetError(f"more than {_MOST_EXCEPTIONS} {others} lines come before a {verdict}")
        else:
            listed += _without(network, exceptions)
        if len(listed) > len(ordered) + _MOST_PIECES:
            raise SnippetError(f"its {others} lines split the others into too many networks")
    if listed:
        return only(listed) if others == "deny" else RoutePolicySpec(ip_deny_policy=_ranges(listed))
    return NOBODY if others == "deny" else None


def only(networks: Iterable[Network]) -> RoutePolicySpec:
    return RoutePolicySpec(ip_allow_policy=_ranges(networks))


def _ranges(networks: Iterable[Network]) -> tuple[IPFilterPolicy, ...]:
    return tuple(IPFilterPolicy(source="Remote", cidr=str(each)) for each in networks)


def _without(network: Network, exceptions: list[Network]) -> Iterator[Network]:
    inside = [each for each in exceptions if each.version == network.version and each.overlaps(network)]
    if not inside:
        yield network
    elif all(each.prefixlen > network.prefixlen for each in inside):
        for half in network.subnets():
            yield from _without(half, inside)


NOBODY = RoutePolicySpec(ip_deny_policy=_ranges(EVERYONE))
