"""A gRPC server for Envoy's access logs and OpenTelemetry's spans."""

import grpc
from envoy.service.accesslog.v3 import als_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from tests.support.servers import GrpcServer


def _attributes(pairs):
    return {pair.key: pair.value.string_value for pair in pairs}


class Collector(GrpcServer):
    """Keeps `requests` and `connections` as (log, entry), and `spans` as (service, trace, attributes)."""

    def __init__(self):
        self.requests, self.connections, self.spans = [], [], []
        self.span_names, self.export_headers = [], {}
        logs = grpc.stream_unary_rpc_method_handler(
            self._stream_logs, als_pb2.StreamAccessLogsMessage.FromString
        )
        traces = grpc.unary_unary_rpc_method_handler(
            self._export, trace_service_pb2.ExportTraceServiceRequest.FromString
        )
        services = {
            "envoy.service.accesslog.v3.AccessLogService": {"StreamAccessLogs": logs},
            "opentelemetry.proto.collector.trace.v1.TraceService": {"Export": traces},
        }
        handlers = [grpc.method_handlers_generic_handler(*each) for each in services.items()]
        super().__init__(handlers, threads=16)

    def _stream_logs(self, messages, _context):
        name = None
        for message in messages:
            name = name or message.identifier.log_name
            self.requests += [(name, entry) for entry in message.http_logs.log_entry]
            self.connections += [(name, entry) for entry in message.tcp_logs.log_entry]
        return b""

    def _export(self, message, context):
        self.export_headers = dict(context.invocation_metadata())
        for batch in message.resource_spans:
            service = _attributes(batch.resource.attributes)["service.name"]
            for scope in batch.instrumentation_library_spans:
                self.span_names += [each.name for each in scope.spans]
                self.spans += [
                    (service, each.trace_id.hex(), _attributes(each.attributes)) for each in scope.spans
                ]
        return b""
