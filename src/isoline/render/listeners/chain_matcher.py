"""How a listener picks a filter chain: by server name, and for a stream also by client address.

Envoy's RBAC filter waits for the client's first bytes, by when a backend that speaks first has been heard.
So a stream's address lists are tested here, which also leaves the chain itself unchanged when they change.
"""

from collections.abc import Iterable, Mapping

from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.extensions.matching.common_inputs.network.v3.network_inputs_pb2 import (
    DirectSourceIPInput,
    ServerNameInput,
    SourceIPInput,
)
from envoy.extensions.matching.input_matchers.ip.v3.ip_pb2 import Ip
from google.protobuf.wrappers_pb2 import StringValue
from xds.type.matcher.v3.domain_pb2 import ServerNameMatcher
from xds.type.matcher.v3.matcher_pb2 import Matcher

from isoline.model.gateways import Chain
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.policies.address_filter import AddressFilter, Network
from isoline.render.output import embed
from isoline.render.protos import Fields, extension, serialize

REFUSED = "(refused)"
"""A chain with no filters, so the connection is closed and does not go on to a wildcard."""

_SERVER_NAME = extension("server_name", ServerNameInput())


def chain_matcher(chains: Mapping[str, Chain], peers: tuple[Network, ...] = ()) -> Fields:
    """Selects among these chains, by their names, for a server name that no `server_name_entry` takes."""
    if peers:
        stranger = {"predicate": {"not_matcher": _within([*peers], peer=True)}, "on_match": choose(REFUSED)}
        return {"matcher_list": {"matchers": [stranger]}, "on_no_match": {"matcher": chain_matcher(chains)}}
    choices = {each.server_name: _choose_for(name, each.address_filters) for name, each in chains.items()}
    rest = choices.pop(ANY_HOST, None)
    if choices:
        matchers = [{"domains": [name], "on_match": choice} for name, choice in choices.items()]
        by_name = ServerNameMatcher(domain_matchers=matchers)
        domains = extension("envoy.matching.custom_matchers.domain_matcher", by_name)
        tree = {"input": _SERVER_NAME, "custom_match": domains}
        rest = {"matcher": {"matcher_tree": tree, "on_no_match": rest}}
    exact = {"map": {unreachable(REFUSED): choose(REFUSED)}}  # Envoy takes no empty map.
    return {"matcher_tree": {"input": _SERVER_NAME, "exact_match_map": exact}, "on_no_match": rest}


def server_name_entry(server_name: str, chain: str) -> bytes:
    return serialize(Matcher.MatcherTree.MatchMap(map={server_name: choose(chain)}))


def with_entries(entries: Iterable[bytes], has_peers: bool = False) -> bytes:
    """A piece of a listener, which protobuf merges into its `chain_matcher`."""
    exact = embed(Matcher.MatcherTree.EXACT_MATCH_MAP_FIELD_NUMBER, b"".join(entries))
    matcher = embed(Matcher.MATCHER_TREE_FIELD_NUMBER, exact)
    if has_peers:
        matcher = embed(
            Matcher.ON_NO_MATCH_FIELD_NUMBER, embed(Matcher.OnMatch.MATCHER_FIELD_NUMBER, matcher)
        )
    return embed(Listener.FILTER_CHAIN_MATCHER_FIELD_NUMBER, matcher)


def unreachable(chain: str) -> str:
    """A server name that no connection has, since Envoy turns them to lower case."""
    return f"NONE {chain}"


def _choose_for(chain: str, lists: tuple[AddressFilter, ...]) -> Fields:
    if not lists:
        return choose(chain)
    admitted = {"predicate": _joined("and_matcher", [*map(_passes, lists)]), "on_match": choose(chain)}
    return {"matcher": {"matcher_list": {"matchers": [admitted]}, "on_no_match": choose(REFUSED)}}


def choose(chain: str) -> Fields:
    return {"action": extension("chain", StringValue(value=chain))}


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
