"""Writes the internal header that slots read, over whatever the client sent."""

from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import (
    HeaderMutation,
    HeaderMutationPerRoute,
)
from google.protobuf.message import Message

from isoline.render.filters.base import HttpFilter
from isoline.render.filters.composite import MARKS_HEADER
from isoline.render.routes.headers import headers_to_add

FILTER = HttpFilter("marks", HeaderMutation(), lambda _: None)


def marking(marks: list[str]) -> Message:
    (header,) = headers_to_add([(MARKS_HEADER, ",".join(marks))])
    settings: Message = HeaderMutationPerRoute(mutations={"request_mutations": [{"append": header}]})
    return settings
