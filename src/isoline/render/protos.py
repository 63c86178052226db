"""Envoy's messages are written as nested dicts. These are the shapes that recur."""

from typing import Any

from envoy.config.route.v3.route_components_pb2 import VirtualHost
from google.protobuf.message import Message
from xds.type.v3.typed_struct_pb2 import TypedStruct

from isoline.model.upstreams import Upstream
from isoline.render.settings import Http2Windows

Fields = dict[str, Any]

# With no fetch time-out, Envoy keeps a half-configured listener or cluster out of service.
ADS: Fields = {"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": {}}

NO_CLUSTER = "isoline/none"
"""A cluster that is never defined, so requests routed to it fail."""

_A_DAY = 86_400


def serialize(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def encode_routes(*routes: Fields | Message) -> bytes:
    """Routes as a piece of a virtual host. Pieces join in order."""
    return serialize(VirtualHost(routes=routes))


def direct_response(name: str, match: Fields | Message, status: int) -> Fields:
    return {"name": name, "match": match, "direct_response": {"status": status}}


def pack(message: Message) -> Fields:
    return {"type_url": f"type.googleapis.com/{message.DESCRIPTOR.full_name}", "value": serialize(message)}


def extension(name: str, message: Message) -> Fields:
    return {"name": name, "typed_config": pack(message)}


def typed_struct(message: str, fields: Fields) -> Message:
    """A message from under `envoy.extensions`, as JSON, where our protobuf package lacks it or a field."""
    packed: Message = TypedStruct(type_url=f"type.googleapis.com/envoy.extensions.{message}", value=fields)
    return packed


def discovered(name: str, type_url: str) -> Fields:
    """A filter whose settings arrive over ECDS."""
    return {"name": name, "config_discovery": {"config_source": ADS, "type_urls": [type_url]}}


def scoped_routes(header: str, separator: str, index: int) -> Fields:
    """Selects a scope by one piece of a header. All listeners share one subscription to scopes."""
    piece = {"name": header, "element_separator": separator, "index": index}
    return {
        "name": "isoline",
        "scope_key_builder": {"fragments": [{"header_value_extractor": piece}]},
        "rds_config_source": ADS,
        "scoped_rds": {"scoped_rds_config_source": ADS},
    }


def duration(seconds: float) -> Fields:
    whole, millis = divmod(round(seconds * 1000), 1000)
    return {"seconds": whole, "nanos": millis * 1_000_000}


def limit(value: int) -> Fields | None:
    """An optional number, which 0 leaves unset."""
    return {"value": value} if value else None


def call_timeout(seconds: float) -> Fields:
    """For a call to a server. Our 0 means no time-out, but Envoy would give up at once."""
    return duration(seconds or _A_DAY)


def grpc_server(upstream: Upstream) -> Fields:
    authority = (upstream.tls and upstream.tls.server_name) or upstream.service.name
    return {"envoy_grpc": {"cluster_name": upstream.name, "authority": authority}}


def millionths(share: int) -> Fields:
    return {"default_value": {"numerator": share, "denominator": "MILLION"}}


def literal(text: str) -> str:
    """`text` as a format string that expands to itself."""
    return text.replace("%", "%%")


def http2_windows(windows: Http2Windows) -> Fields:
    return {
        "initial_stream_window_size": {"value": windows.stream},
        "initial_connection_window_size": {"value": windows.connection},
    }


def socket_address(address: str, port: int, **more: Any) -> Fields:
    return {"socket_address": {"address": address, "port_value": port, **more}}
