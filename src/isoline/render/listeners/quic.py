"""The QUIC listener beside an HTTPS port. It shares that port's route tables, and so its policies.

Envoy discovers neither filter chains nor connection managers for QUIC, so this listener holds them all.
"""

from collections.abc import Iterable, Mapping
from operator import attrgetter

from cryptography.x509.oid import PublicKeyAlgorithmOID
from envoy.config.listener.v3.listener_components_pb2 import FilterChain
from envoy.config.listener.v3.listener_pb2 import Listener

from isoline.identity import Ref
from isoline.model.certificates import x509
from isoline.model.gateways import Chain, KeyPair, Port, PortKey
from isoline.model.record import Record
from isoline.model.telemetry import Telemetry
from isoline.render.listeners.chain_matcher import chain_matcher
from isoline.render.listeners.listeners import socket_fields
from isoline.render.listeners.streams import UDP_SOCKET
from isoline.render.names import QUIC_SECRET, quic_listener_name, secret_name
from isoline.render.output import Kind, Resource, embed, resource
from isoline.render.protos import limit, serialize
from isoline.render.settings import RenderSettings
from isoline.render.tls.transport_sockets import quic_socket, secret


class QuicChain(Record, frozen=True):
    server_name: str
    head: bytes
    manager: bytes
    """Apart from the head, since most chains share one."""
    secrets: tuple[Resource, ...]


def quic_chain(
    chain: Chain, manager: bytes, pairs: Mapping[Ref, KeyPair | None], settings: RenderSettings
) -> QuicChain | None:
    """None if the chain's connections need TCP. `pairs` are its certificates."""
    termination = chain.termination
    if not (chain.http and termination) or termination.client_validation:
        return None
    if "1.2" in (settings.tls.maximum, max(termination.versions.maximum, settings.tls.minimum)):
        return None
    # Under names of their own, or a renewal with a key that QUIC refuses would not reach TCP either.
    secrets = tuple(
        secret(QUIC_SECRET + secret_name(ref), pair)
        for ref, pair in pairs.items()
        if pair and _fits_quic(pair)
    )
    if not secrets:
        return None
    head = FilterChain(name=chain.server_name, transport_socket=quic_socket(each.name for each in secrets))
    return QuicChain(chain.server_name, serialize(head), manager, secrets)


def quic_listener(
    key: PortKey,
    port: Port,
    chains: Iterable[QuicChain],
    settings: RenderSettings,
    telemetry: Telemetry,
) -> Resource:
    name, streams = quic_listener_name(key), limit(settings.http.max_concurrent_streams)
    head = Listener(
        udp_listener_config={
            "downstream_socket_config": UDP_SOCKET,
            "quic_options": {"quic_protocol_options": {"max_concurrent_streams": streams}},
        },
        per_connection_buffer_limit_bytes=limit(settings.listener.buffer_bytes),
        # It names every chain of the port, so that a name without one here does not get a wildcard's.
        filter_chain_matcher=chain_matcher(
            {each.server_name: Chain(each.server_name) for each in port.chains}
        ),
        **socket_fields(name, port, "UDP", settings),
    )
    ordered = sorted(chains, key=attrgetter("server_name"))
    pieces = (embed(Listener.FILTER_CHAINS_FIELD_NUMBER, each.head + each.manager) for each in ordered)
    clusters = (upstream.name for upstream in telemetry.upstreams())
    return resource(Kind.LISTENER, name, b"".join([serialize(head), *pieces]), clusters)


def _fits_quic(pair: KeyPair) -> bool:
    return x509.leaf(pair.chain).key_algorithm.oid != PublicKeyAlgorithmOID.ED25519
