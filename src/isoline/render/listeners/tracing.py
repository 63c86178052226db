"""Spans, sent in OpenTelemetry's protocol."""

from envoy.config.trace.v3.opentelemetry_pb2 import OpenTelemetryConfig

from isoline.identity import Ref
from isoline.model.telemetry import Collector, SpanTag, Tracing
from isoline.render.listeners.collectors import grpc_service
from isoline.render.protos import Fields, extension


def tracing_fields(gateway: Ref, collector: Collector, tracing: Tracing) -> Fields:
    provider = OpenTelemetryConfig(grpc_service=grpc_service(collector), service_name=tracing.service_name)
    pod_tags = [
        {"tag": "podName", "environment": {"name": "HOSTNAME"}},
        {"tag": "podNamespace", "literal": {"value": gateway.namespace}},
    ]
    return {
        "provider": extension("envoy.tracers.opentelemetry", provider),
        "overall_sampling": {"value": tracing.overall_share},
        "client_sampling": {"value": tracing.client_share},
        "random_sampling": {"value": tracing.random_share},
        "max_path_tag_length": {"value": tracing.max_path_length},
        "custom_tags": [*(pod_tags if tracing.pod_tags else ()), *map(_tag, tracing.tags)],
        "spawn_upstream_span": {"value": True},
    }


def _tag(tag: SpanTag) -> Fields:
    if tag.request_header:
        return {"tag": tag.name, "request_header": {"name": tag.request_header}}
    return {"tag": tag.name, "literal": {"value": tag.literal}}
