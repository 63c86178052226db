"""Objects in; xDS resources and reports out. Synchronous, without I/O, and the same for every command."""

import logging
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from isoline.api.schema.resource import Resource
from isoline.compile.compiler import compile_model
from isoline.compile.failures import impact_of
from isoline.compile.objects import Objects
from isoline.compile.settings import CompileSettings
from isoline.identity import Ref
from isoline.incremental import Failure, Graph, Table
from isoline.model.gateways import Proxy
from isoline.model.reports import Report
from isoline.render.output import Updates
from isoline.render.overrides import Overrides
from isoline.render.renderer import Renderer
from isoline.render.settings import RenderSettings
from isoline.render.sidecars import SidecarRenderer

if TYPE_CHECKING:
    from isoline.render.proxyless.catalog import Catalog

log = logging.getLogger(__name__)

V = TypeVar("V")

_DRY_RUN_BREADTH = 100
"""How many other keys a stage reruns. An edit of a Gateway would otherwise rebuild all its routes."""


@dataclass(frozen=True)
class Changes:
    """What one batch of objects changed. A value of None means that the entry was deleted."""

    updates: Updates
    reports: dict[Ref, Report | None]
    proxies: dict[Ref, Proxy | None]
    closed: frozenset[Ref] = frozenset()
    """All the objects on hosts that now answer 500 because of a bug."""

    def then(self, later: "Changes") -> "Changes":
        """These and the later ones, as if they had been one batch."""
        updates = self.updates | later.updates
        for gateway in self.updates.keys() & later.updates.keys():
            first, last = self.updates[gateway], later.updates[gateway]
            resources, parts = first.resources | last.resources, first.parts | last.parts
            updates[gateway] = replace(last, resources=resources, parts=parts)
        return Changes(updates, self.reports | later.reports, self.proxies | later.proxies, later.closed)


class Pipeline:
    def __init__(
        self, compile_settings: CompileSettings, render_settings: RenderSettings, survive_bugs: bool = False
    ) -> None:
        """With `survive_bugs`, an exception in a stage is logged and contained; see `compile/failures.py`."""
        self.graph = Graph(_log_bug if survive_bugs else None)
        self.objects = Objects(self.graph)
        self.model = compile_model(self.graph, self.objects, compile_settings)
        self._compiler_depth = self.graph.depth
        self._renderer = Renderer(self.graph, self.model, render_settings)
        self._sidecars = None
        if compile_settings.mesh:
            self._sidecars = SidecarRenderer(
                self.graph, self.model, render_settings, compile_settings.mesh_ipv6
            )
        self._renderer_depth = self.graph.depth
        self._default_gateway = compile_settings.contour.default_gateway
        self._overrides = Overrides(self.model, render_settings, self._renderer.part)
        self.client_catalog: Catalog | None = None
        """For proxyless gRPC, if that is on."""
        if self.model.proxyless:
            from isoline.render.proxyless import catalog

            self.client_catalog = catalog.Catalog(self.graph, self.model.proxyless)
        self._changed_reports = self.model.reports.journal()
        self._changed_proxies = self.model.proxies.journal()

    def apply(self, changes: Mapping[Ref, Resource | None]) -> Changes:
        self.objects.apply(changes)
        self.graph.settle()
        return self.take_changes()

    def take_changes(self) -> Changes:
        """The last step of `apply`, for a caller that settles the graph at its own pace."""
        if self.client_catalog:
            self.client_catalog.notify_subscribers()
        updates = self._renderer.drain()
        if self._sidecars:
            self._sidecars.drain(updates)
        impact = impact_of(self._failures(), self.objects, self.model, self._default_gateway)
        suspended = impact.gateways
        if impact.all_gateways:
            suspended |= {*updates, *(gateway for gateway, _ in self.model.all_proxies.items())}
        self._overrides.apply(updates, impact.hosts, suspended)
        return Changes(
            updates,
            _drain(self._changed_reports, self.model.reports),
            _drain(self._changed_proxies, self.model.proxies),
            frozenset(impact.objects),
        )

    def _failures(self) -> Iterator[Failure]:
        """Failures that leave Envoy's resources wrong. Any other leads to one, or affects only a report."""
        for failure in self.graph.failures():
            is_of_the_renderer = failure.stage >= self._compiler_depth
            if failure.stage < self._renderer_depth and (failure.is_of_a_group or is_of_the_renderer):
                yield failure

    def dry_run(self, resource: Resource) -> Report | None:
        """The report that an object would get if it were applied. Nothing changes or is rendered."""
        table = self.objects.of(type(resource))
        with self.graph.dry_run(table, resource.ref, resource, self._compiler_depth, _DRY_RUN_BREADTH):
            return self.model.reports.get(resource.ref)


def _drain(journal: set[Ref], table: Table[Ref, V]) -> dict[Ref, V | None]:
    changed = {ref: table.get(ref) for ref in journal}
    journal.clear()
    return changed


def _log_bug(key: Hashable, error: Exception) -> None:
    message = (
        "Could not compile %s. Its hosts answer 500, or its Gateway takes no changes, until it compiles."
    )
    log.error(f"{message} This is a bug in isoline.", key, exc_info=error)
