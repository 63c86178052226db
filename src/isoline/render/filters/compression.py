"""Compression. One filter serves every algorithm: of several, an idle one could win the client's choice."""

import functools

from envoy.extensions.compression.gzip.compressor.v3.gzip_pb2 import Gzip
from envoy.extensions.filters.http.compressor.v3.compressor_pb2 import Compressor, CompressorPerRoute
from google.protobuf.message import Message

from isoline.model.policies.compression import Compression
from isoline.model.rules import Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.protos import Fields, extension, pack, typed_struct

_NAME = "compressor"
_SUBTYPES = {
    "text": "css ecmascript html javascript js jscript plain x-javascript x-js xml",
    "image": "svg+xml",
    "application": "ecmascript javascript json x-javascript x-json xhtml+xml xml "
    "grpc-web grpc-web+json grpc-web+proto grpc-web+thrift "
    "grpc-web-text grpc-web-text+proto grpc-web-text+thrift",
}
_CONTENT_TYPES = [f"{kind}/{subtype}" for kind, subtypes in _SUBTYPES.items() for subtype in subtypes.split()]
_OFF = {"default_value": {"value": False}, "runtime_key": "isoline.compress_every_route"}
_IDLE = Compressor(
    compressor_library=extension("gzip", Gzip()),
    response_direction_config={
        "common_config": {"enabled": _OFF, "content_type": _CONTENT_TYPES},
        "uncompressible_response_codes": [206],  # Content-Range counts uncompressed bytes.
    },
)


def by_default(rule: Rule, algorithm: str | None) -> Fields:
    """Filter settings for a rule with `edge_features`, which compresses unless a policy decides."""
    return {_NAME: pack(_using(algorithm))} if algorithm and not rule.policies.of(Compression) else {}


def _for_rule(rule: Rule) -> Message | None:
    policy = rule.policies.get(Compression)
    return _using(policy.algorithm) if policy and policy.algorithm else None


@functools.cache
def _using(algorithm: str) -> Message:
    overrides: Fields = {"response_direction_config": {}}
    if algorithm == "gzip":
        settings: Message = CompressorPerRoute(overrides=overrides)
        return settings
    library = (
        f"type.googleapis.com/envoy.extensions.compression.{algorithm}.compressor.v3.{algorithm.title()}"
    )
    overrides["compressor_library"] = {"name": algorithm, "typed_config": {"@type": library}}
    return typed_struct("filters.http.compressor.v3.CompressorPerRoute", {"overrides": overrides})


FILTERS = (HttpFilter(_NAME, _IDLE, _for_rule),)
