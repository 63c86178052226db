"""A Gateway's one list of HTTP filters, which holds only those that some route uses.

It arrives over ECDS, which drains no connection, and each TLS host has a copy in memory. Envoy runs the whole
list or none of it, as a request's first route says. So a route without a filter pays nothing. A request that
falls through to a wildcard starts with no route, and always meets the list.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any

from envoy.config.core.v3.extension_pb2 import TypedExtensionConfig
from envoy.config.route.v3.route_components_pb2 import FilterConfig, VirtualHost
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryResponse
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from isoline.render.output import Kind, Resource, digest, embed, resource
from isoline.render.protos import Fields, discovered, extension, serialize

NAME = "isoline.filters"

_PACKAGE = "envoy.extensions.filters.http.filter_chain.v3"
_PREFIX = "filters/"


def _filter_chain_config() -> Any:
    """Our protobuf package lacks this message."""

    def message(name: str, field: str, label: str, type_name: str) -> Any:
        return {"name": name, "field": [{"name": field, "number": 1, "label": label, "type_name": type_name}]}

    file = FileDescriptorProto(
        name="isoline/filter_chain.proto",
        package=_PACKAGE,
        syntax="proto3",
        dependency=[TypedExtensionConfig.DESCRIPTOR.file.name],
        message_type=[
            message("FilterChainConfig", "default_filter_chain", "LABEL_OPTIONAL", "FilterChain"),
            message("FilterChain", "filters", "LABEL_REPEATED", TypedExtensionConfig.DESCRIPTOR.full_name),
        ],
    )
    added = descriptor_pool.Default().AddSerializedFile(serialize(file))
    return message_factory.GetMessageClass(added.message_types_by_name["FilterChainConfig"])


_FilterChainConfig = _filter_chain_config()
FILTER = discovered(NAME, f"type.googleapis.com/{_PACKAGE}.FilterChainConfig")


def filter_chain(filters: Iterable[Fields | TypedExtensionConfig]) -> Resource:
    listed = list(filters)  # Envoy refuses an empty list.
    config = _FilterChainConfig(default_filter_chain={"filters": listed} if listed else None)
    body = serialize(TypedExtensionConfig(**extension(NAME, config)))
    names = (each.name for each in config.default_filter_chain.filters)
    return resource(Kind.FILTER, NAME, body, version=",".join([digest(body), *names]))


def filters_of(chain: Resource) -> set[str]:
    """Named as `FilterFinder` does. They are in the version, which is all that Envoy tells a new stream."""
    return {_PREFIX + name for name in chain.version.split(",")[1:]}


@functools.lru_cache(maxsize=2048)  # A host with many rules is rendered again for a change to any one.
def with_filters_on(routes: bytes) -> bytes:
    host = VirtualHost.FromString(routes)
    for route in host.routes:
        route.typed_per_filter_config[NAME].Pack(FilterConfig(config={}))
    return serialize(host)


@functools.lru_cache(maxsize=64)
def narrowed(whole: Resource, needed: frozenset[str]) -> Resource:
    """The chain with only the filters that `needed` names, as `FilterFinder` does."""
    packed = DeltaDiscoveryResponse.FromString(whole.wire).resources[0].resource.value
    config = _FilterChainConfig.FromString(TypedExtensionConfig.FromString(packed).typed_config.value)
    return filter_chain(each for each in config.default_filter_chain.filters if _PREFIX + each.name in needed)


def is_filter(dependency: str) -> bool:
    """A cluster's name has more slashes."""
    return dependency.startswith(_PREFIX) and dependency.count("/") == 1


class FilterFinder:
    """Finds the filters that serialized routes configure. Users' text can at worst add an idle filter."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_key = {embed(1, name.encode()): _PREFIX + name for name in names}
        self._keys = re.compile(b"|".join(map(re.escape, self._by_key)))

    def __call__(self, routes: bytes) -> set[str]:
        return {self._by_key[key] for key in self._keys.findall(routes)}
