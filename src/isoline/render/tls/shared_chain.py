"""One filter chain for all of a port's hosts that differ in nothing but their certificate.

Envoy reads every chain of a listener again when one is added, but reads a list of names quickly. On the
shared chain, a handshake looks for the secret that is named after its server name. Envoy would ask us for it
only then, so clusters that take no traffic hold a subscription to each, and a handshake finds it loaded.
"""

import zlib
from collections.abc import Collection, Iterable

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.extensions.matching.common_inputs.network.v3.network_inputs_pb2 import ServerNameInput
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext
from google.protobuf.wrappers_pb2 import StringValue
from xds.type.matcher.v3.domain_pb2 import ServerNameMatcher

from isoline.identity import Ref
from isoline.model.gateways import Chain, Termination
from isoline.model.matching.hostnames import ANY_HOST, is_wildcard
from isoline.model.policies.address_filter import AddressFilter
from isoline.render.listeners.stream_addresses import passes_all
from isoline.render.output import Kind, Resource, resource
from isoline.render.protos import Fields, extension, serialize
from isoline.render.tls.transport_sockets import TLS_SOCKET, certificate_selector

SHARED = Chain("(shared)", Termination(()))

_NO_CHAIN = "(refused)"
"""No chain has this name, so the connection is closed and does not go on to a wildcard."""

HOLDERS = frozenset(f"certificates-{number}" for number in range(256))
"""A holder is built again, with all its certificates, when it gains or loses one."""


def shareable_certificate(chain: Chain) -> Ref | None:
    if chain.http and chain.termination and not is_wildcard(chain.server_name):
        first = chain.termination.certificates[:1]
        return first[0] if first and chain.termination == Termination(first) else None
    return None


def chain_matcher(chains: Collection[Chain], sharing: Collection[str]) -> Fields:
    """Picks a chain as their own server names would, except that those in `sharing` get the shared one."""
    names = {chain.server_name: [chain.server_name] for chain in chains}
    if sharing:
        names[SHARED.server_name] = sorted(sharing)
    lists = {chain.server_name: chain.address_filters for chain in chains if chain.address_filters}
    by_name = ServerNameMatcher(
        domain_matchers=[
            {"domains": domains, "on_match": _choose_for(name, lists.get(name, ()))}
            for name, domains in names.items()
            if name != ANY_HOST
        ]
    )
    return {
        "matcher_tree": {
            "input": extension("server_name", ServerNameInput()),
            "custom_match": extension("envoy.matching.custom_matchers.domain_matcher", by_name),
        },
        "on_no_match": _choose(ANY_HOST) if ANY_HOST in names else None,
    }


def holder_of(hostname: str) -> str:
    return f"certificates-{zlib.crc32(hostname.encode()) % len(HOLDERS)}"


def holder(name: str, hostnames: Iterable[str]) -> Resource:
    selector = certificate_selector("filter_state_override.v3.Config", sorted(hostnames))
    context = UpstreamTlsContext(
        common_tls_context={"custom_tls_certificate_selector": selector}, max_session_keys={"value": 0}
    )
    cluster = Cluster(
        name=name,
        alt_stat_name="certificates.held",  # The dot keeps it from being scraped as a backend that is down.
        type="STATIC",
        transport_socket=extension(TLS_SOCKET, context),
    )
    return resource(Kind.CLUSTER, name, serialize(cluster), slow=True)


def _choose_for(chain: str, lists: tuple[AddressFilter, ...]) -> Fields:
    if not lists:
        return _choose(chain)
    admitted = {"predicate": passes_all(lists), "on_match": _choose(chain)}
    return {"matcher": {"matcher_list": {"matchers": [admitted]}, "on_no_match": _choose(_NO_CHAIN)}}


def _choose(chain: str) -> Fields:
    return {"action": extension(chain, StringValue(value=chain))}
