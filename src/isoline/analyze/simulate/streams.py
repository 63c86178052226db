"""What a connection meets before it is passed on unread."""

import ipaddress

from isoline.analyze.simulate.features import Feature, address_filter
from isoline.model.gateways import Stream


def address_filters(stream: Stream) -> tuple[Feature, ...]:
    return tuple(map(address_filter, stream.address_filters))


def admits(stream: Stream, client: str) -> bool:
    """No header is read, so `Peer` and `Remote` both see this address."""
    address = ipaddress.ip_address(client)
    return all(
        listed.allow
        == any(
            address in ipaddress.ip_network((each.address, each.prefix_length)) for each in listed.networks
        )
        for listed in stream.address_filters
    )
