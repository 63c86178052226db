"""The controller's Prometheus metrics. Their names are a public interface."""

import bisect
import functools
from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from isoline.api.kinds import BY_KIND
from isoline.identity import Ref
from isoline.model.reports import Severity
from isoline.model.tables import Model

_COMPILE_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
MAX_CERTIFICATES = 100
"""Enough to name what needs renewing, and a scrape costs the same with a certificate per host."""

_Use = tuple[Ref, Ref]
"""A Gateway and a Secret."""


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
        gauge = functools.partial(Gauge, registry=registry)
        self.status_pending = gauge(
            "isoline_status_pending", "Objects whose status waits to be checked or written."
        )
        self.proxies = gauge("isoline_proxies", "Envoys connected to this replica.")
        self.lagging_proxies = gauge(
            "isoline_proxies_lagging",
            "Envoys connected to this replica that do not yet serve all that it has compiled.",
        )
        self.refused_resources = gauge(
            "isoline_refused_resources",
            "Rules and resources that an Envoy connected to this replica refuses.",
        )
        self.grpc_clients = gauge(
            "isoline_grpc_clients", "Streams of proxyless gRPC clients on this replica."
        )
        self.leader = gauge("isoline_leader", "1 while this replica holds the Lease.")
        self.api_problems = gauge(
            "isoline_api_problems", "Distinct reasons for which calls to the API server fail."
        )


class ModelMetrics(Collector):
    """What the compiler holds: invalid objects, and the certificates that expire first."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._changed_reports = model.reports.journal()
        self._changed_key_pairs = model.key_pairs.journal()
        self._invalid: dict[str, set[Ref]] = {kind: set() for kind in BY_KIND}
        self._expiries: dict[_Use, float] = {}
        self._soonest_first: list[tuple[float, _Use]] = []

    def update(self) -> None:
        """Take in what has changed since the last call."""
        for ref in self._changed_reports:
            report = self._model.reports.get(ref)
            if report and any(each.severity is Severity.ERROR for each in report.findings):
                self._invalid[ref.kind].add(ref)
            else:
                self._invalid[ref.kind].discard(ref)
        self._changed_reports.clear()
        for use in self._changed_key_pairs:
            if (old := self._expiries.pop(use, None)) is not None:
                del self._soonest_first[bisect.bisect_left(self._soonest_first, (old, use))]
            if pair := self._model.key_pairs.get(use):
                self._expiries[use] = pair.expires
                bisect.insort(self._soonest_first, (pair.expires, use))
        self._changed_key_pairs.clear()

    def collect(self) -> Iterator[Metric]:
        invalid = GaugeMetricFamily("isoline_invalid_objects", "Objects that have an error.", labels=["kind"])
        for kind, refs in self._invalid.items():
            invalid.add_metric([kind], len(refs))
        yield invalid
        expiries = GaugeMetricFamily(
            "isoline_certificate_expiry_timestamp_seconds",
            f"When a certificate in use expires, for the {MAX_CERTIFICATES} that do so first.",
            labels=["gateway", "secret"],
        )
        for expiry, use in self._soonest_first[:MAX_CERTIFICATES]:
            expiries.add_metric([f"{ref.namespace}/{ref.name}" for ref in use], expiry)
        yield expiries
