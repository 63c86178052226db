"""Access logs: a line on standard output, and an entry to the Gateway's access-log service."""

from envoy.extensions.access_loggers.grpc.v3.als_pb2 import HttpGrpcAccessLogConfig, TcpGrpcAccessLogConfig
from envoy.extensions.access_loggers.stream.v3.stream_pb2 import StdoutAccessLog
from envoy.extensions.formatter.req_without_query.v3.req_without_query_pb2 import ReqWithoutQuery

from isoline.model.telemetry import Collector, LogStream, Telemetry
from isoline.render.listeners.collectors import grpc_service
from isoline.render.protos import Fields, extension
from isoline.render.settings import LogSettings, RenderSettings

# Envoy's own format, which log processors know, and then the rule.
_HTTP = (
    '[%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" %RESPONSE_CODE% '
    "%RESPONSE_FLAGS% %BYTES_RECEIVED% %BYTES_SENT% %DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "
    '"%REQ(X-FORWARDED-FOR)%" "%REQ(USER-AGENT)%" "%REQ(X-REQUEST-ID)%" "%REQ(:AUTHORITY)%" '
    '"%UPSTREAM_HOST%" "%ROUTE_NAME%"\n'
)
_STREAM = (
    "[%START_TIME%] %RESPONSE_FLAGS% %BYTES_RECEIVED% %BYTES_SENT% %DURATION% "
    '"%DOWNSTREAM_REMOTE_ADDRESS%" "%REQUESTED_SERVER_NAME%" "%UPSTREAM_HOST%" "%UPSTREAM_CLUSTER%"\n'
)
_WITHOUT_QUERY = extension("envoy.formatter.req_without_query", ReqWithoutQuery())


def access_logs(settings: RenderSettings, http: bool, telemetry: Telemetry) -> list[Fields]:
    logs = [_standard_output(settings.log, http)] if settings.access_log else []
    if telemetry.access_log:
        logs.append(_service(*telemetry.access_log, http))
    return logs


def _standard_output(settings: LogSettings, http: bool) -> Fields:
    log = extension("envoy.access_loggers.stdout", StdoutAccessLog(log_format=_format(settings, http)))
    if settings.from_status:
        threshold = {"default_value": settings.from_status, "runtime_key": "isoline.log_from_status"}
        high_status = {"status_code_filter": {"comparison": {"op": "GE", "value": threshold}}}
        log["filter"] = {"or_filter": {"filters": [high_status, {"response_flag_filter": {}}]}}
    return log


def _format(settings: LogSettings, http: bool) -> Fields:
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
    common = {
        "log_name": stream.name,
        "grpc_service": grpc_service(collector, streaming=True),
        "transport_api_version": "V3",
    }
    if not http:
        return extension("envoy.access_loggers.tcp_grpc", TcpGrpcAccessLogConfig(common_config=common))
    log = HttpGrpcAccessLogConfig(
        common_config=common,
        additional_request_headers_to_log=stream.request_headers,
        additional_response_headers_to_log=stream.response_headers,
    )
    return extension("envoy.access_loggers.http_grpc", log)
