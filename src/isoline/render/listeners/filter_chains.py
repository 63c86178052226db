"""A port's filter chains: those in the listener, and those that Envoy discovers.

Only a chain of its own gives a host's certificate session resumption and a server name in any case. But Envoy
reads every chain of a listener again when one is added. So the usual chain, for one name that anybody may
connect to, is a resource of its own (FCDS), and the listener only names it. That name has a hash of the
chain, so a chain is never changed, but replaced together with the listener.

The other chains stay in the listener under their server name, by which routes tell them apart. Those that
serve HTTP to anybody are there a second time, under an alias: see routes/idle_filters.py.
"""

import functools
from collections.abc import Callable, Iterator, Mapping

from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.config.listener.v3.listener_components_pb2 import FilterChain
from msgspec.structs import replace

from isoline.model.gateways import Chain, HostKey, Port, PortKey, Termination
from isoline.model.matching.hostnames import is_wildcard
from isoline.model.record import Record
from isoline.model.routes import alias
from isoline.model.telemetry import Telemetry
from isoline.render.listeners.chain_matcher import server_name_entry
from isoline.render.listeners.connection_manager import ManagerVariant, http_filter, quic_variant, variant_of
from isoline.render.listeners.streams import tcp_filter
from isoline.render.names import host_name, listener_name, secret_name
from isoline.render.output import Kind, Resource, digest, resource
from isoline.render.protos import Fields, discovered, serialize
from isoline.render.settings import RenderSettings
from isoline.render.tls.transport_sockets import downstream_socket

MANAGER_PREFIX = "http_"
_ANY_DISCOVERED = Chain("", Termination(()))


class DiscoveredChain(Record, frozen=True):
    resource: Resource
    entry: bytes
    """The piece of the listener that leads to it."""


class PortFilters(Record, frozen=True):
    by_variant: Mapping[ManagerVariant, bytes]
    """Each connection manager, as a piece of a filter chain."""
    resources: Mapping[ManagerVariant, Resource]
    """Those that are sent over ECDS, if a chain uses them."""


def is_discovered(chain: Chain) -> bool:
    termination = chain.termination
    if termination is None or termination.client_validation is not None:
        return False
    return chain.http and not is_wildcard(chain.server_name)


def has_alias(chain: Chain) -> bool:
    is_for_anybody = chain.termination is None or chain.termination.client_validation is None
    return chain.http and is_for_anybody and is_wildcard(chain.server_name)


def variants_of(chain: Chain, offers_http3: bool) -> dict[str, ManagerVariant]:
    """The chain's connection manager and its alias's, by the name of the chain."""
    if not chain.http:
        return {}
    own = variant_of(chain, offers_http3)
    second = {alias(chain.server_name): own._replace(tests_case=True)} if has_alias(chain) else {}
    return {chain.server_name: own} | second


def without_discovered(_: PortKey, port: Port) -> Port:
    """One chain stands for all that are discovered, so that adding another changes nothing here."""
    kept = tuple(chain for chain in port.chains if not is_discovered(chain))
    return replace(port, chains=(*kept, _ANY_DISCOVERED)) if len(kept) < len(port.chains) else port


def port_filters(key: PortKey, port: Port, settings: RenderSettings, telemetry: Telemetry) -> PortFilters:
    """The connection manager is most of a chain's size, so chains that terminate TLS get it over ECDS.

    Its name has a hash, so new settings drain them too.
    """
    by_variant, resources = {}, {}
    variants = (variants_of(each, offer) for each in port.chains for offer in (False, port.http3))
    for variant in dict.fromkeys(each for by_name in variants for each in by_name.values()):
        entry = http_filter(key, port, variant, telemetry, settings)
        if variant.tls:
            packed = entry["typed_config"]
            name = f"{listener_name(key)}/{MANAGER_PREFIX}{digest(packed['value'])}"
            body = serialize(TypedExtensionConfig(name=name, typed_config=packed))
            resources[variant] = resource(
                Kind.FILTER, name, body, (each.name for each in telemetry.upstreams())
            )
            entry = discovered(name, packed["type_url"])
        by_variant[variant] = serialize(FilterChain(filters=[entry]))
    for variant in {quic_variant(chain) for chain in port.chains if port.http3}:
        by_variant[variant] = serialize(
            FilterChain(filters=[http_filter(key, port, variant, telemetry, settings)])
        )
    return PortFilters(by_variant, resources)


def own_chains(port: Port) -> list[Chain]:
    """The chains that are in the listener."""
    return [chain for chain in port.chains if not is_discovered(chain)]


def rendered_chains(
    key: PortKey,
    port: Port,
    filters: PortFilters,
    has_quic: Callable[[HostKey], bool],
    settings: RenderSettings,
) -> Iterator[bytes]:
    for chain in own_chains(port):
        host = HostKey(key, chain.server_name)
        if chain.http:
            for name, variant in variants_of(chain, port.http3 and has_quic(host)).items():
                yield _head(name, chain, settings) + filters.by_variant[variant]
        else:
            stream = FilterChain(filters=[tcp_filter(host)])
            yield _head(chain.server_name, chain, settings) + serialize(stream)


def discovered_chain(
    key: HostKey, chain: Chain, filters: PortFilters, has_quic: bool, settings: RenderSettings
) -> DiscoveredChain:
    assert chain.termination
    socket = downstream_socket(chain.termination, chain.http, settings)
    body = serialize(FilterChain(transport_socket=socket)) + filters.by_variant[variant_of(chain, has_quic)]
    name = f"{host_name(key)}/{digest(body)}"
    named = resource(Kind.CHAIN, name, body + serialize(FilterChain(name=name)))
    secrets = tuple(map(secret_name, chain.termination.certificates))
    return DiscoveredChain(replace(named, secrets=secrets), server_name_entry(key.hostname, name))


@functools.lru_cache(maxsize=8192)  # A port with many chains is rendered again for a change to any one.
def _head(name: str, chain: Chain, settings: RenderSettings) -> bytes:
    fields: Fields = {"name": name}
    if chain.termination:
        fields["transport_socket"] = downstream_socket(chain.termination, chain.http, settings)
    return serialize(FilterChain(**fields))
