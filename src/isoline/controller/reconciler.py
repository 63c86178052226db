"""Carry each batch of changes through the compiler to the proxies, the workloads and the statuses."""

import asyncio
import gc
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from isoline.api.isoline.effective_parameters import effective
from isoline.api.isoline.parameters import GatewayParameters, ParametersSpec
from isoline.api.kubernetes.ingress import Ingress
from isoline.api.schema.resource import Resource
from isoline.controller.backend_services import BackendServices
from isoline.controller.envoys.built_in import BuiltInEnvoys
from isoline.controller.envoys.self_managed import SelfManagedEnvoys
from isoline.controller.envoys.workloads import Workloads
from isoline.controller.ingest.contents import Contents
from isoline.controller.ingest.intake import Batch, Intake
from isoline.controller.ingest.ordering import Ordering, Records
from isoline.controller.observe.metrics import Metrics, ModelMetrics
from isoline.controller.observe.notices import Notice
from isoline.controller.readiness.readiness import Readiness
from isoline.controller.status.desired import DesiredStatus
from isoline.controller.status.events import EventWriter
from isoline.controller.status.writer import StatusWriter
from isoline.identity import Ref
from isoline.model.gateways import Proxy
from isoline.model.reports import IngressReport, Report
from isoline.pipeline import Changes, Pipeline
from isoline.xds.delta.server import DiscoveryServer

_TURN_SECONDS = 0.02


class _Prepared(NamedTuple):
    """A batch that is compiled, but must not be served until its lookups have ended."""

    replaced: Records
    changes: Changes
    seconds: float


@dataclass(eq=False)
class Reconciler:
    _intake: Intake
    _ordering: Ordering
    _pipeline: Pipeline
    _contents: Contents
    _xds: DiscoveryServer
    _envoys: Workloads | SelfManagedEnvoys
    _built_in: BuiltInEnvoys | None
    _backend_services: BackendServices
    _readiness: Readiness
    _wanted: DesiredStatus
    _writer: StatusWriter
    _events: EventWriter
    _notices: Sequence[Notice]
    _metrics: Metrics

    def __post_init__(self) -> None:
        self._model_metrics = ModelMetrics(self._pipeline.model)
        self._metrics.registry.register(self._model_metrics)
        self._proxies: dict[Ref, Proxy] = {}
        self.compiling = asyncio.Lock()
        """Held during a compile, which pauses now and then. Take it to read a settled pipeline."""
        self._parameters: dict[Ref | None, ParametersSpec] = {}
        self._prepared: _Prepared | None = None

    async def compile_first(self) -> None:
        """Most of what this builds is long-lived, so the garbage collector is paused and then skips it."""
        gc.collect()
        gc.disable()
        try:
            await self._compile(self._intake.take())
        finally:
            gc.freeze()
            gc.enable()

    async def run(self) -> None:
        # gRPC clients are served straight from the pipeline, so they would see a prepared batch too early.
        prepare = None if self._pipeline.client_catalog else self._prepare
        while True:
            await self._serve(await self._ordering.next_batch(self._serve_endpoints, prepare))

    async def _prepare(self, batch: Batch) -> None:
        """Let the proxies warm the batch's new clusters meanwhile. No request can reach those yet."""
        async with self.compiling:
            started = time.perf_counter()
            replaced = {ref: self._pipeline.objects.find(ref) for ref in batch.records}
            changes = await self._changes_from(batch.records)
            self._prepared = _Prepared(replaced, changes, time.perf_counter() - started)
            self._xds.publish_new_clusters(changes.updates)

    async def _serve_endpoints(self, batch: Batch) -> None:
        """They go ahead of a prepared batch, so that is taken back."""
        replaced = self._prepared.replaced if self._prepared else {}
        await self._serve(batch._replace(records={**replaced, **batch.records}))

    async def _serve(self, batch: Batch) -> None:
        async with self.compiling:
            await self._compile(batch)

    async def _compile(self, batch: Batch) -> None:
        started = time.perf_counter()
        changes = await self._changes_from(batch.records)
        prepared, self._prepared = self._prepared, None
        self._distribute(batch, prepared.changes.then(changes) if prepared else changes)
        earlier = prepared.seconds if prepared else 0
        self._metrics.compile_seconds.observe(earlier + time.perf_counter() - started)

    async def _changes_from(self, records: Records) -> Changes:
        self._pipeline.objects.set_unserved(self._intake.unserved)
        self._pipeline.objects.apply(records)
        await self._settle()
        while await self._contents.complete(records):
            await self._settle()
        return self._pipeline.take_changes()

    async def _settle(self) -> None:
        """Pause regularly, so that probes, watches, xDS streams and Lease renewals keep running."""
        turn_ends = time.monotonic() + _TURN_SECONDS
        for _ in self._pipeline.graph.settling():
            if time.monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _TURN_SECONDS

    def _distribute(self, batch: Batch, changes: Changes) -> None:
        """One step with no await, so the writer never sees an object's new version with its old report."""
        self._xds.publish(changes.updates)
        self._readiness.published(changes)
        self._update_envoys(batch.records, changes.proxies)
        self._backend_services.update(batch.records)
        for ref, observed in batch.statuses.items():
            self._writer.observe(ref, observed)
        for ref, report in changes.reports.items():
            self._wanted.set_report(ref, report)
            if ref.kind in (Ingress.kind, GatewayParameters.kind):
                self._update_events(ref, report)
        for notice in self._notices:
            notice.update(batch.records, changes)
        self._model_metrics.update()

    def _update_events(self, ref: Ref, report: Report | None) -> None:
        is_ours = ref.kind != Ingress.kind or isinstance(report, IngressReport)
        resource = self._pipeline.objects.find(ref)
        self._events.set(ref, resource, report.findings if report and is_ours else ())

    def _update_envoys(
        self, records: Mapping[Ref, Resource | None], proxies: Mapping[Ref, Proxy | None]
    ) -> None:
        changed = dict(proxies)
        if edited := self._update_parameters(records):
            for gateway, user in self._proxies.items():
                if user.class_parameters in edited or user.parameters in edited:
                    changed.setdefault(gateway, user)
        for gateway, proxy in changed.items():
            self._wanted.set_proxy(gateway, proxy)
            parameters = ParametersSpec()
            if proxy is None or proxy.built_in:
                self._proxies.pop(gateway, None)
                self._envoys.set(gateway, None, parameters)
            else:
                self._proxies[gateway] = proxy
                of_class = self._parameters.get(proxy.class_parameters)
                parameters = effective(of_class, self._parameters.get(proxy.parameters))
                self._envoys.set(gateway, proxy, parameters)
            if proxy and self._built_in:
                self._built_in.follow(proxy, parameters)
            self._xds.check_permits(gateway)  # A recreated Gateway must not keep the old one's Envoys.

    def _update_parameters(self, records: Mapping[Ref, Resource | None]) -> set[Ref]:
        edited = {ref for ref in records if ref.kind == GatewayParameters.kind}
        for ref in edited:
            if isinstance(record := records[ref], GatewayParameters):
                self._parameters[ref] = record.spec
            else:
                self._parameters.pop(ref, None)
        return edited
