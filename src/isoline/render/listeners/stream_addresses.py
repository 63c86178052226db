"""Allow and deny lists of client addresses, for connections that are passed on unread.

Envoy's RBAC filter waits for the client's first bytes, by when a backend that speaks first has been heard.
So the lists are tested where the listener picks a chain, which also leaves the chain itself unchanged.
"""

from envoy.extensions.matching.common_inputs.network.v3.network_inputs_pb2 import (
    DirectSourceIPInput,
    SourceIPInput,
)
from envoy.extensions.matching.input_matchers.ip.v3.ip_pb2 import Ip

from isoline.model.policies.address_filter import AddressFilter, Network
from isoline.render.protos import Fields, extension


def passes_all(filters: tuple[AddressFilter, ...]) -> Fields:
    return _joined("and_matcher", [_passes(each) for each in filters])


def _passes(address_filter: AddressFilter) -> Fields:
    by_source = {
        peer: [each for each in address_filter.networks if each.peer == peer] for peer in (False, True)
    }
    listed = _joined(
        "or_matcher", [_within(networks, peer) for peer, networks in by_source.items() if networks]
    )
    return listed if address_filter.allow else {"not_matcher": listed}


def _within(networks: list[Network], peer: bool) -> Fields:
    ranges = [
        {"address_prefix": each.address, "prefix_len": {"value": each.prefix_length}} for each in networks
    ]
    return {
        "single_predicate": {
            "input": extension("client", DirectSourceIPInput() if peer else SourceIPInput()),
            "custom_match": extension("networks", Ip(cidr_ranges=ranges, stat_prefix="addresses")),
        }
    }


def _joined(operator: str, predicates: list[Fields]) -> Fields:
    """Envoy wants at least two in a list."""
    return {operator: {"predicate": predicates}} if len(predicates) > 1 else predicates[0]
