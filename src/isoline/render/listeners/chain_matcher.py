"""How a listener picks a filter chain: by server name, and for a stream also by client address.

Envoy's RBAC filter waits for the client's first bytes, by when a backend that speaks first has been heard.
So a stream's address lists are tested here, which also leaves the chain itself unchanged when they change.
"""

from collections.abc import Collection

from envoy.extensions.matching.common_inputs.network.v3.network_inputs_pb2 import (
    DirectSourceIPInput,
    ServerNameInput,
    SourceIPInput,
)
from envoy.extensions.matching.input_matchers.ip.v3.ip_pb2 import Ip
from google.protobuf.wrappers_pb2 import StringValue
from xds.type.matcher.v3.domain_pb2 import ServerNameMatcher

from isoline.model.gateways import Chain
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.policies.address_filter import AddressFilter, Network
from isoline.render.protos import Fields, extension
from isoline.render.tls.certificates import SHARED

_NO_CHAIN = "(refused)"
"""No chain has this name, so the connection is closed and does not go on to a wildcard."""


def chain_matcher(chains: Collection[Chain], sharing: Collection[str]) -> Fields:
    """Selects a chain by its server name. The names in `sharing` get the shared chain."""
    names = {chain.server_name: [chain.server_name] for chain in chains}
    if sharing:
        names[SHARED.server_name] = sorted(sharing)
    lists = {chain.server_name: chain.address_filters for chain in chains if chain.address_filters}
    matchers = [
        {"domains": domains, "on_match": _choose_for(name, lists.get(name, ()))}
        for name, domains in names.items()
        if name != ANY_HOST
    ]
    by_name = ServerNameMatcher(domain_matchers=matchers)
    return {
        "matcher_tree": {
            "input": extension("server_name", ServerNameInput()),
            "custom_match": extension("envoy.matching.custom_matchers.domain_matcher", by_name),
        },
        "on_no_match": _choose(ANY_HOST) if ANY_HOST in names else None,
    }


def _choose_for(chain: str, lists: tuple[AddressFilter, ...]) -> Fields:
    if not lists:
        return _choose(chain)
    admitted = {"predicate": _joined("and_matcher", [*map(_passes, lists)]), "on_match": _choose(chain)}
    return {"matcher": {"matcher_list": {"matchers": [admitted]}, "on_no_match": _choose(_NO_CHAIN)}}


def _choose(chain: str) -> Fields:
    return {"action": extension(chain, StringValue(value=chain))}


def _passes(address_filter: AddressFilter) -> Fields:
    tests = []
    for peer in False, True:
        if networks := [each for each in address_filter.networks if each.peer == peer]:
            tests.append(_within(networks, peer))
    listed = _joined("or_matcher", tests)
    return listed if address_filter.allow else {"not_matcher": listed}


def _within(networks: list[Network], peer: bool) -> Fields:
    ranges = [
        {"address_prefix": each.address, "prefix_len": {"value": each.prefix_length}} for each in networks
    ]
    client = extension("client", DirectSourceIPInput() if peer else SourceIPInput())
    listed = extension("networks", Ip(cidr_ranges=ranges, stat_prefix="addresses"))
    return {"single_predicate": {"input": client, "custom_match": listed}}


def _joined(operator: str, predicates: list[Fields]) -> Fields:
    """Envoy wants at least two in a list."""
    return {operator: {"predicate": predicates}} if len(predicates) > 1 else predicates[0]
