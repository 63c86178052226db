"""Adds headers to a backend's answer before the router decides whether to follow it as a redirect."""

from collections.abc import Iterable

from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import (
    HeaderMutation,
    HeaderMutationPerRoute,
)
from envoy.extensions.filters.http.upstream_codec.v3.upstream_codec_pb2 import UpstreamCodec

from isoline.model.rules import HeaderValue
from isoline.render.protos import Fields, extension, pack
from isoline.render.routes.headers import headers_to_add

_NAME = "redirect_headers"

# Envoy picks upstream filters by a request's final route, so unlike the others they can be off by default.
UPSTREAM_FILTERS = [
    extension(_NAME, HeaderMutation()) | {"disabled": True},
    extension("envoy.filters.http.upstream_codec", UpstreamCodec()),
]


def added_to_responses(headers: Iterable[tuple[str, HeaderValue]]) -> Fields:
    mutations = [{"append": header} for header in headers_to_add(headers)]
    return {_NAME: pack(HeaderMutationPerRoute(mutations={"response_mutations": mutations}))}
