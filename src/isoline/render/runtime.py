"""The limits that Envoy takes only as runtime values."""

from envoy.service.runtime.v3.rtds_pb2 import Runtime

from isoline.model.gateways import PortKey, Proxy, Transport
from isoline.render.bootstrap.bootstrap import RUNTIME_LAYER
from isoline.render.names import listener_name
from isoline.render.output import Kind, Resource, resource
from isoline.render.protos import serialize
from isoline.render.settings import RenderSettings


def runtime_limits(proxy: Proxy, settings: RenderSettings) -> Resource:
    ports = (PortKey(proxy.gateway, port.number) for port in proxy.ports if port.transport is Transport.TCP)
    keys = (f"envoy.resource_limits.listener.{listener_name(port)}.connection_limit" for port in ports)
    limits = dict.fromkeys(keys, settings.listener.max_connections)
    limits["http.max_requests_per_io_cycle"] = settings.http.max_requests_per_io_cycle
    return _layer({key: value for key, value in limits.items() if value})


def _layer(values: dict[str, int]) -> Resource:
    return resource(Kind.RUNTIME, RUNTIME_LAYER, serialize(Runtime(name=RUNTIME_LAYER, layer=values)))


NO_LIMITS = _layer({})
"""Envoy waits for this runtime layer before it asks for anything else, so even an empty one is sent."""
