"""Which certificates each Envoy gets, under what names, and which hosts share a filter chain.

A port's hosts that differ in nothing but their certificate can share one. Envoy reads every chain of a
listener again when one is added, but reads a list of names quickly. On the shared chain, a handshake looks
for the secret that is named after its server name. Envoy would ask us for it only then. So "holder"
clusters, which take no traffic, subscribe to each secret to keep it loaded.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext
from msgspec.structs import replace

from isoline.identity import Ref
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import Chain, HostKey, Port, PortKey, Termination
from isoline.model.matching.hostnames import is_wildcard
from isoline.model.tables import Model, UpstreamKey
from isoline.model.upstreams import Upstream
from isoline.render.names import holder_of, secret_name
from isoline.render.output import Kind, Resource, Warming, resource
from isoline.render.protos import extension, serialize
from isoline.render.tls import transport_sockets

Named = tuple[Ref, str]
"""A Gateway, and a resource's name."""
SHARED = Chain("(shared)", Termination(()))


class Certificates:
    def __init__(self, graph: Graph, model: Model, share_chains: bool) -> None:
        self._model = model
        terminations: Table[HostKey, Chain] = model.terminations if share_chains else Table(graph)
        self._by_hostname = graph.map(graph.group(terminations, _shareable), _if_same_on_all_ports)
        self._sharing: Index[PortKey, str] = graph.group(terminations, self._sharing_name)
        uses = graph.group(model.terminations, self._secrets_of_chain)
        graph.group(model.upstreams, _secrets_of_upstream, into=uses)
        self.secrets = graph.map(uses, self._secret)
        held = graph.group(self._by_hostname, lambda key, _: [((key[0], holder_of(key[1])), key[1])])
        self.holders = graph.map(held, lambda key, names: holder(key[1], names.values()))
        self.ports = graph.map(model.ports, self._with_shared_chain)
        """The model's ports, with the shared chain in place of the chains that it replaces."""

    def sharing(self, port: PortKey) -> set[str]:
        return set(self._sharing.members(port))

    def _shares(self, key: HostKey, chain: Chain) -> bool:
        certificate = shareable_certificate(chain)
        return bool(certificate) and certificate == self._by_hostname.get((key.port.gateway, key.hostname))

    def _sharing_name(self, key: HostKey, chain: Chain) -> Iterator[tuple[PortKey, str]]:
        if self._shares(key, chain):
            yield key.port, key.hostname

    def _secrets_of_chain(self, key: HostKey, chain: Chain) -> Iterator[tuple[Named, Ref]]:
        shares = self._shares(key, chain)
        for secret in chain.termination.certificates if chain.termination else ():
            yield (key.port.gateway, key.hostname if shares else secret_name(secret)), secret

    def _secret(self, key: Named, users: Mapping[Any, Ref]) -> Resource | None:
        pair = self._model.key_pairs.get((key[0], next(iter(users.values()))))
        return transport_sockets.secret(key[1], pair) if pair else None

    def _with_shared_chain(self, key: PortKey, port: Port) -> Port:
        if not (sharing := self.sharing(key)):
            return port
        own = (chain for chain in port.chains if chain.server_name not in sharing)
        return replace(port, chains=(*own, SHARED))


def _shareable(key: HostKey, chain: Chain) -> Iterator[tuple[Named, Ref]]:
    if certificate := shareable_certificate(chain):
        yield (key.port.gateway, key.hostname), certificate


def _if_same_on_all_ports(_: Named, by_port: Mapping[Any, Ref]) -> Ref | None:
    """A secret is named by hostname alone, so a host whose ports differ in certificate shares no chain."""
    certificates = set(by_port.values())
    return certificates.pop() if len(certificates) == 1 else None


def _secrets_of_upstream(key: UpstreamKey, upstream: Upstream) -> Iterator[tuple[Named, Ref]]:
    if upstream.tls and (secret := upstream.tls.client_certificate):
        yield (key[0], secret_name(secret)), secret


def shareable_certificate(chain: Chain) -> Ref | None:
    if chain.http and chain.termination and not is_wildcard(chain.server_name):
        first = chain.termination.certificates[:1]
        return first[0] if first and chain.termination == Termination(first) else None
    return None


def holder(name: str, hostnames: Iterable[str]) -> Resource:
    selector = transport_sockets.certificate_selector("filter_state_override.v3.Config", sorted(hostnames))
    context = UpstreamTlsContext(
        common_tls_context={"custom_tls_certificate_selector": selector}, max_session_keys={"value": 0}
    )
    cluster = Cluster(
        name=name,
        alt_stat_name="certificates.held",  # The dot keeps it from being scraped as a backend that is down.
        type="STATIC",
        transport_socket=extension(transport_sockets.TLS_SOCKET, context),
    )
    return resource(Kind.CLUSTER, name, serialize(cluster), warming=Warming.NONE)
