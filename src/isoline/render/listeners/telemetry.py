"""Access logs and tracing, and the gRPC collectors that they are sent to."""

import json
import re

from envoy.config.trace.v3.opentelemetry_pb2 import OpenTelemetryConfig
from envoy.extensions.access_loggers.grpc.v3.als_pb2 import HttpGrpcAccessLogConfig, TcpGrpcAccessLogConfig
from envoy.extensions.access_loggers.stream.v3.stream_pb2 import StdoutAccessLog
from envoy.extensions.formatter.req_without_query.v3.req_without_query_pb2 import ReqWithoutQuery
from envoy.extensions.tracers.opentelemetry.samplers.v3.parent_based_sampler_pb2 import (
    ParentBasedSamplerConfig,
)
from envoy.extensions.tracers.opentelemetry.samplers.v3.trace_id_ratio_based_sampler_pb2 import (
    TraceIdRatioBasedSamplerConfig,
)

from isoline.identity import Ref
from isoline.model.telemetry import (
    ATTRIBUTES,
    Collector,
    LogFormat,
    LogStream,
    Sampler,
    SpanTag,
    Telemetry,
    Tracing,
)
from isoline.render.filters.telemetry_switches import LOGGED
from isoline.render.protos import Fields, duration, extension, literal
from isoline.render.settings import LogSettings, RenderSettings

# Envoy's default format, which log processors know, followed by the route's name.
# The query is left out, since it may hold a token.
_HTTP = (
    '[%START_TIME%] "%REQ(:METHOD)% %PATH(NQ:ORIG_OR_PATH)% %PROTOCOL%" %RESPONSE_CODE% '
    "%RESPONSE_FLAGS% %BYTES_RECEIVED% %BYTES_SENT% %DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "
    '"%REQ(X-FORWARDED-FOR)%" "%REQ(USER-AGENT)%" "%REQ(X-REQUEST-ID)%" "%REQ(:AUTHORITY)%" '
    '"%UPSTREAM_HOST%" "%ROUTE_NAME%"\n'
)
_STREAM = (
    "[%START_TIME%] %RESPONSE_FLAGS% %BYTES_RECEIVED% %BYTES_SENT% %DURATION% "
    '"%DOWNSTREAM_REMOTE_ADDRESS%" "%REQUESTED_SERVER_NAME%" "%UPSTREAM_HOST%" "%UPSTREAM_CLUSTER%"\n'
)
_SAMPLERS = "envoy.tracers.opentelemetry.samplers"
_WITHOUT_QUERY = extension("envoy.formatter.req_without_query", ReqWithoutQuery())


def access_logs(settings: RenderSettings, http: bool, telemetry: Telemetry) -> list[Fields]:
    logs = [_standard_output(settings.log, telemetry.log_format, http)] if settings.access_log else []
    if telemetry.access_log:
        logs.append(_service(*telemetry.access_log, http))
    for log in logs if http else ():
        log["filter"] = {"and_filter": {"filters": [LOGGED, log["filter"]]}} if "filter" in log else LOGGED
    return logs


def _standard_output(settings: LogSettings, own: LogFormat | None, http: bool) -> Fields:
    log = extension("envoy.access_loggers.stdout", StdoutAccessLog(log_format=_format(own or settings, http)))
    if settings.from_status:
        threshold = {"default_value": settings.from_status, "runtime_key": "isoline.log_from_status"}
        high_status = {"status_code_filter": {"comparison": {"op": "GE", "value": threshold}}}
        log["filter"] = {"or_filter": {"filters": [high_status, {"response_flag_filter": {}}]}}
    return log


def _format(settings: LogFormat, http: bool) -> Fields:
    text = settings.text or (_HTTP if http else _STREAM)
    fields: Fields
    if settings.fields:
        fields = {"json_format": dict(settings.fields), "omit_empty_values": True}
    else:
        fields = {"text_format_source": {"inline_string": text}}
    if any("%REQ_WITHOUT_QUERY(" in each for each in (text, *dict(settings.fields).values())):
        fields["formatters"] = [_WITHOUT_QUERY]
    return fields


def _service(collector: Collector, stream: LogStream, http: bool) -> Fields:
    service = _grpc_service(collector, streaming=True)
    common = {"log_name": stream.name, "grpc_service": service, "transport_api_version": "V3"}
    if not http:
        return extension("envoy.access_loggers.tcp_grpc", TcpGrpcAccessLogConfig(common_config=common))
    log = HttpGrpcAccessLogConfig(
        common_config=common,
        additional_request_headers_to_log=stream.request_headers,
        additional_response_headers_to_log=stream.response_headers,
    )
    return extension("envoy.access_loggers.http_grpc", log)


def tracing_fields(gateway: Ref, collector: Collector, tracing: Tracing) -> Fields:
    provider = OpenTelemetryConfig(
        grpc_service=_grpc_service(collector),
        service_name=tracing.service_name,
        sampler=_sampler(tracing.sampler) if tracing.sampler else None,
    )
    pod_tags = [
        {"tag": "podName", "environment": {"name": "HOSTNAME"}},
        {"tag": "podNamespace", "literal": {"value": gateway.namespace}},
    ]
    # This replaces Envoy's own tag, whose query may hold a token.
    url = f"%REQ(X-FORWARDED-PROTO)%://%REQ(:AUTHORITY)%%PATH(NQ:ORIG_OR_PATH):{tracing.max_path_length}%"
    own_tags = [{"tag": "http.url", "value": url}, *(pod_tags if tracing.pod_tags else ())]
    return {
        "provider": extension("envoy.tracers.opentelemetry", provider),
        "overall_sampling": {"value": tracing.overall_share},
        "client_sampling": {"value": tracing.client_share},
        "random_sampling": {"value": tracing.random_share},
        "max_path_tag_length": {"value": tracing.max_path_length},
        "custom_tags": [*own_tags, *map(_tag, tracing.tags)],
        "spawn_upstream_span": {"value": True},
        "operation": literal(tracing.span_name),
    }


def _sampler(sampler: Sampler) -> Fields:
    share = {"numerator": round(sampler.share * 10_000), "denominator": "MILLION"}
    by_ratio = extension(
        f"{_SAMPLERS}.trace_id_ratio_based", TraceIdRatioBasedSamplerConfig(sampling_percentage=share)
    )
    if not sampler.follows_parent:
        return by_ratio
    return extension(f"{_SAMPLERS}.parent_based", ParentBasedSamplerConfig(wrapped_sampler=by_ratio))


def _tag(tag: SpanTag) -> Fields:
    if tag.attribute:
        return {"tag": tag.name, "value": ATTRIBUTES[tag.attribute]}
    if re.fullmatch(r"[\w.-]+", tag.header):  # Other names would be read as part of the format.
        sources = [{"command": command, "param": tag.header} for command in ("REQ", "RESP")]
        return {"tag": tag.name, "value": f"%COALESCE({json.dumps({'operators': sources})})%"}
    if name := tag.request_header or tag.header:
        return {"tag": tag.name, "request_header": {"name": name}}
    return {"tag": tag.name, "literal": {"value": tag.literal}}


def _grpc_service(collector: Collector, streaming: bool = False) -> Fields:
    service: Fields = {
        "envoy_grpc": {"cluster_name": collector.upstream.name, "authority": collector.authority}
    }
    service["initial_metadata"] = [{"key": name, "value": value} for name, value in collector.headers]
    if collector.timeout and not streaming:  # A time-out would end a stream and lose entries.
        service["timeout"] = duration(collector.timeout)
    return service
