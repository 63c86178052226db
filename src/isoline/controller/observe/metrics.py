"""The controller's Prometheus metrics. Their names are a public interface."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

_COMPILE_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.events = Counter("isoline_watch_events", "Object changes received.", ["kind"], registry=registry)
        self.compile_seconds = Histogram(
            "isoline_compile_seconds",
            "Time to compile one batch of changes and queue it for the proxies.",
            buckets=_COMPILE_BUCKETS,
            registry=registry,
        )
        self.status_writes = Counter(
            "isoline_status_writes", "Attempts to write a status.", ["kind", "result"], registry=registry
        )
        self.status_pending = Gauge(
            "isoline_status_pending",
            "Objects whose status waits to be checked or written.",
            registry=registry,
        )
        self.proxies = Gauge("isoline_proxies", "Envoys connected to this replica.", registry=registry)
        self.lagging_proxies = Gauge(
            "isoline_proxies_lagging",
            "Envoys connected to this replica that do not yet serve all that it has compiled.",
            registry=registry,
        )
        self.refused_resources = Gauge(
            "isoline_refused_resources",
            "Rules and resources that an Envoy connected to this replica refuses.",
            registry=registry,
        )
        self.grpc_clients = Gauge(
            "isoline_grpc_clients", "Streams of proxyless gRPC clients on this replica.", registry=registry
        )
        self.leader = Gauge("isoline_leader", "1 while this replica holds the Lease.", registry=registry)
        self.api_problems = Gauge(
            "isoline_api_problems",
            "Distinct reasons for which calls to the API server fail.",
            registry=registry,
        )
