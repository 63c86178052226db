"""The address filters of TCP and TLS proxying."""

from isoline.analyze.simulate.features import Feature, of_policy
from isoline.model.gateways import Stream


def address_filters(stream: Stream) -> tuple[Feature, ...]:
    return tuple(map(of_policy, stream.address_filters))


def admits(stream: Stream, client: str) -> bool:
    """No header is read, so `Peer` and `Remote` both see this address."""
    lists = stream.address_filters
    return all(each.allow == any(network.contains(client) for network in each.networks) for each in lists)
