"""One filter chain for all of a port's hosts that differ in nothing but their certificate.

Envoy reads every chain of a listener again when one is added, but reads a list of names quickly. On the
shared chain, a handshake looks for the secret that is named after its server name. Envoy would ask us for it
only then. So "holder" clusters, which take no traffic, subscribe to each secret to keep it loaded.
"""

from collections.abc import Iterable

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.extensions.transport_sockets.tls.v3.tls_pb2 import UpstreamTlsContext

from isoline.identity import Ref
from isoline.model.gateways import Chain, Termination
from isoline.model.matching.hostnames import is_wildcard
from isoline.render.output import Kind, Resource, Warming, resource
from isoline.render.protos import extension, serialize
from isoline.render.tls.transport_sockets import TLS_SOCKET, certificate_selector

SHARED = Chain("(shared)", Termination(()))


def shareable_certificate(chain: Chain) -> Ref | None:
    if chain.http and chain.termination and not is_wildcard(chain.server_name):
        first = chain.termination.certificates[:1]
        return first[0] if first and chain.termination == Termination(first) else None
    return None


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
    return resource(Kind.CLUSTER, name, serialize(cluster), warming=Warming.NONE)
