"""A Gateway's lists of HTTP filters: those that some route uses, and those that some wildcard's route uses.

A list arrives over ECDS, which drains no connection, and each TLS host has a copy in memory. Envoy runs the
whole list or none of it, as a request's first route says. So a route without a filter pays nothing. A request
that falls through to a wildcard starts with no route, and always meets a list. See routes/idle_filters.py.

A virtual host depends on each filter that it uses, as on a cluster, by the name `LIST/FILTER`.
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

ALL, OF_WILDCARDS = LISTS = "isoline.filters", "isoline.wildcard_filters"

_PACKAGE = "envoy.extensions.filters.http.filter_chain.v3"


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


def http_filter(name: str) -> Fields:
    """The entry by which a connection manager runs a list."""
    return discovered(name, f"type.googleapis.com/{_PACKAGE}.FilterChainConfig")


def filter_chain(name: str, filters: Iterable[Fields | TypedExtensionConfig]) -> Resource:
    listed = list(filters)  # Envoy refuses an empty list.
    config = _FilterChainConfig(default_filter_chain={"filters": listed} if listed else None)
    body = serialize(TypedExtensionConfig(**extension(name, config)))
    names = (each.name for each in config.default_filter_chain.filters)
    return resource(Kind.FILTER, name, body, version=",".join([digest(body), *names]))


def listed_in(chain: Resource) -> set[str]:
    """The filters are named in the version, which is all that Envoy tells a new stream."""
    return {f"{chain.name}/{name}" for name in chain.version.split(",")[1:]}


@functools.lru_cache(maxsize=2048)  # A host with many rules is rendered again for a change to any one.
def with_filters_on(routes: bytes) -> bytes:
    host = VirtualHost.FromString(routes)
    for route in host.routes:
        if route.typed_per_filter_config or not route.route.cluster:  # Weighted clusters may have filters.
            route.typed_per_filter_config[ALL].Pack(FilterConfig(config={}))
    return serialize(host)


@functools.lru_cache(maxsize=64)
def narrowed(whole: Resource, needed: frozenset[str]) -> Resource:
    """The chain with only the filters that `needed` names."""
    packed = DeltaDiscoveryResponse.FromString(whole.wire).resources[0].resource.value
    config = _FilterChainConfig.FromString(TypedExtensionConfig.FromString(packed).typed_config.value)
    filters = config.default_filter_chain.filters
    return filter_chain(whole.name, (each for each in filters if f"{whole.name}/{each.name}" in needed))


def list_of(dependency: str) -> str | None:
    """None if this is no filter. A cluster's name starts with a namespace, which has no dot."""
    name = dependency.partition("/")[0]
    return name if name in LISTS else None


class FilterFinder:
    """Finds the filters that serialized routes configure. Users' text can at worst add an idle filter."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_key = {embed(1, name.encode()): f"{ALL}/{name}" for name in names}
        self._keys = re.compile(b"|".join(map(re.escape, self._by_key)))

    def __call__(self, routes: bytes) -> set[str]:
        return {self._by_key[key] for key in self._keys.findall(routes)}
