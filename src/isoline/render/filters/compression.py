from envoy.extensions.compression.brotli.compressor.v3.brotli_pb2 import Brotli
from envoy.extensions.compression.gzip.compressor.v3.gzip_pb2 import Gzip
from envoy.extensions.compression.zstd.compressor.v3.zstd_pb2 import Zstd
from envoy.extensions.filters.http.compressor.v3.compressor_pb2 import Compressor, CompressorPerRoute
from google.protobuf.message import Message

from isoline.render.filters.base import HttpFilter
from isoline.render.protos import Fields, extension

_LIBRARIES = {"gzip": Gzip, "brotli": Brotli, "zstd": Zstd}
_SUBTYPES = {
    "text": "css ecmascript html javascript js jscript plain x-javascript x-js xml",
    "image": "svg+xml",
    "application": "ecmascript javascript json x-javascript x-json xhtml+xml xml "
    "grpc-web grpc-web+json grpc-web+proto grpc-web+thrift "
    "grpc-web-text grpc-web-text+proto grpc-web-text+thrift",
}
_CONTENT_TYPES = [f"{kind}/{subtype}" for kind, subtypes in _SUBTYPES.items() for subtype in subtypes.split()]
_ON = CompressorPerRoute(overrides={"response_direction_config": {}})


def _idle(algorithm: str) -> Message:
    off = {"default_value": {"value": False}, "runtime_key": "isoline.compress_every_route"}
    compressor: Message = Compressor(
        compressor_library=extension(algorithm, _LIBRARIES[algorithm]()),
        response_direction_config={
            "common_config": {"enabled": off, "content_type": _CONTENT_TYPES},
            "uncompressible_response_codes": [206],  # Content-Range counts uncompressed bytes.
        },
    )
    return compressor


FILTER = HttpFilter("compressor", _idle("gzip"), lambda rule: _ON if rule.edge_features else None)


def with_algorithm(filters: list[Fields], algorithm: str | None) -> list[Fields]:
    """A listener's filters, with the compressor changed to `algorithm`, or removed if that is None."""
    if algorithm is None:
        return [each for each in filters if each["name"] != FILTER.name]
    return [
        extension(FILTER.name, _idle(algorithm)) if each["name"] == FILTER.name else each for each in filters
    ]
