"""REST requests to gRPC calls. A route brings its own descriptors, so the listener never changes."""

import functools

from envoy.extensions.filters.http.grpc_json_transcoder.v3.transcoder_pb2 import GrpcJsonTranscoder
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import Message

from isoline.model.policies.transcoding import Transcoding
from isoline.model.rules import Forward, Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.protos import serialize

_LARGEST_MESSAGE = {"value": 4 << 20}
"""The default of gRPC's own libraries. Otherwise the limit would be the client's HTTP/2 window."""


def _for_rule(rule: Rule) -> Message | None:
    transcoding = rule.policies.get(Transcoding)
    return _transcoder(transcoding) if transcoding and isinstance(rule.action, Forward) else None


@functools.lru_cache(maxsize=16)
def _transcoder(transcoding: Transcoding) -> Message:
    paths = {method.path for method in transcoding.methods}
    descriptors = FileDescriptorSet.FromString(transcoding.descriptor_set)
    for file in descriptors.file:
        file.ClearField("source_code_info")
        for service in file.service:  # Envoy would offer every method of a service.
            name = f"{file.package}.{service.name}".removeprefix(".")
            for position in reversed(range(len(service.method))):
                if f"/{name}/{service.method[position].name}" not in paths:
                    del service.method[position]
    transcoder: Message = GrpcJsonTranscoder(
        proto_descriptor_bin=serialize(descriptors),
        services=sorted({path.split("/")[1] for path in paths}),
        print_options={
            "preserve_proto_field_names": transcoding.preserve_field_names,
            "always_print_primitive_fields": transcoding.print_defaults,
        },
        # If Envoy matched the gRPC path again, it could pick a rule whose protections have not run.
        match_incoming_request_route=True,
        max_request_body_size=_LARGEST_MESSAGE,
        max_response_body_size=_LARGEST_MESSAGE,
        auto_mapping=True,
        convert_grpc_status=True,
        ignore_unknown_query_parameters=True,
        request_validation_options={"reject_unknown_method": True},
    )
    return transcoder


FILTERS = (HttpFilter("transcoder", GrpcJsonTranscoder(proto_descriptor_bin=b""), _for_rule),)
