"""How Envoy calls a gRPC server that collects logs or traces."""

from isoline.model.telemetry import Collector
from isoline.render.protos import Fields, duration


def grpc_service(collector: Collector, streaming: bool = False) -> Fields:
    service: Fields = {
        "envoy_grpc": {"cluster_name": collector.upstream.name, "authority": collector.authority}
    }
    if collector.timeout and not streaming:  # It would end a stream, and lose what was on its way.
        service["timeout"] = duration(collector.timeout)
    return service
