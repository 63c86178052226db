"""Keeps a change from overtaking the earlier writes that it depends on.

Each kind has its own watch, and watches are not ordered against each other. A route could thus arrive before
the Service that was created for it, and answer 500 meanwhile. So changes wait while a broken watch catches
up. When a change refers to a new object that we lack, that object is looked up in the API server, and so are
objects that might attach to the change: see `attachments`.

The whole batch waits for the lookups. If only the new route did, the deletion of the route that it replaces
could overtake it. Only EndpointSlices go ahead of a batch that waits for long.

A list must be current, so the API server first brings its cache of that kind up to date. It does so at once,
but only every 100 ms, and has no list of a namespace that avoids the cache. So start all lists together.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

from isoline.api.kinds import BY_KIND
from isoline.api.kubernetes.core import SERVICE_NAME_LABEL, EndpointSlice, Service
from isoline.api.references import Dependency, dependencies
from isoline.api.schema.resource import Resource
from isoline.compile.objects import Objects
from isoline.controller.ingest.attachments import Attachments, Scope
from isoline.controller.ingest.intake import Batch, Intake
from isoline.controller.ingest.route_policies import COVERED_KINDS
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.kube.client import FIRST_PAGE_SIZE, Selection
from isoline.kube.errors import KubeError, NotFoundError
from isoline.kube.retries import Backoff
from isoline.kube.source import ClusterSource

Records = Mapping[Ref, Resource | None]
Consumer = Callable[[Batch], Awaitable[None]]

# Limits on what a flood of broken references, or a slow API server, can cost all other changes.
_NEWEST_CHANGES = 200
MAX_LOOKUPS = 16
_MAX_SCOPES = 4
LOOKUP_SECONDS = 2.0
_TURNS_TO_SEND = 2  # Of the event loop: a list is a task that starts a task for each watch.


class Ordering:
    def __init__(
        self, source: ClusterSource, intake: Intake, graph: Graph, objects: Objects, default_gateway: Ref
    ) -> None:
        self._source, self._intake, self._objects = source, intake, objects
        self._attachments = Attachments(graph, objects, default_gateway)

    async def next_batch(self, serve_endpoints: Consumer, prepare: Consumer | None = None) -> Batch:
        """The waiting changes, plus earlier writes that they refer to or that apply to them.

        `prepare` gets a batch that will probably stay as it is, while the lists that confirm that are made.
        """
        await self._intake.filled()
        await self._source.caught_up()
        batch = self._intake.take()
        unchecked: Records = batch.records
        named: set[Ref] = set()
        while True:
            missing = self._missing_references(unchecked, batch.records)
            scopes = self._scopes(unchecked, named)
            if not missing and not scopes:
                return batch
            lookups = asyncio.gather(
                *map(self._list, scopes), *(self._catch_up(each, batch.records) for each in missing)
            )
            try:
                if prepare and not missing:
                    for _ in range(_TURNS_TO_SEND):
                        await asyncio.sleep(0)
                    await prepare(batch)
                prepare = None
                while not (await asyncio.wait([lookups], timeout=2 * LOOKUP_SECONDS))[0]:
                    await serve_endpoints(self._take_endpoints(batch))
                lookups.result()
            finally:
                lookups.cancel()
            await self._source.caught_up()
            # Add only what was looked up. Other changes that arrived meanwhile need their own lookups.
            named = {each.ref for each in missing}
            late = self._intake.take_only(_concerning(named, scopes, self._intake.waiting))
            batch.records.update(late.records)
            batch.statuses.update(late.statuses)
            unchecked = late.records

    def _take_endpoints(self, held: Batch) -> Batch:
        older = {ref: held.records.pop(ref) for ref in list(held.records) if ref.kind == EndpointSlice.kind}
        newer = self._intake.take_only(
            [ref for ref in self._intake.waiting if ref.kind == EndpointSlice.kind]
        )
        return Batch(older | newer.records, {})

    def _scopes(self, changes: Records, named: Collection[Ref]) -> set[Scope]:
        """No scope is skipped, since a missed policy exposes traffic. Many of a kind become one full list."""
        by_kind: dict[str, set[Scope]] = {}
        for scope in self._attachments.scopes(changes, named):
            if self._source.resource(scope.kind):
                by_kind.setdefault(scope.kind, set()).add(scope)
        scopes: set[Scope] = set()
        for kind, some in by_kind.items():
            is_whole = len(some) > self._most_scopes(kind) or Scope(kind) in some
            scopes |= {Scope(kind)} if is_whole else some
        return scopes

    def _most_scopes(self, kind: str) -> int:
        """While all of a kind fit in one answer, one list costs less than two, and waits less often."""
        known = islice(self._objects.of(BY_KIND[kind]).items(), FIRST_PAGE_SIZE)
        return (
            1 if self._source.watches_all_namespaces and len(list(known)) < FIRST_PAGE_SIZE else _MAX_SCOPES
        )

    async def _list(self, scope: Scope) -> None:
        """Retries until it succeeds: a missed BackendTLSPolicy would send plain text to a backend."""
        part = Selection(scope.namespace, fields=f"metadata.name={scope.name}" if scope.name else "")
        backoff = Backoff(longest=LOOKUP_SECONDS)
        while True:
            try:
                await self._source.catch_up(scope.kind, part, deletions=scope.kind in COVERED_KINDS)
                return
            except NotFoundError:  # Its CRD has gone.
                return
            except KubeError as error:  # The watches report the failure.
                await asyncio.sleep(backoff.pause(error))

    def _missing_references(self, changes: Records, batch: Records) -> set[Dependency]:
        """The objects that these changes newly refer to, and that have not arrived."""
        missing: set[Dependency] = set()
        view = _View(self._objects, batch)
        for ref, record in islice(reversed(list(changes.items())), _NEWEST_CHANGES):
            if record is not None and record != (former := self._objects.find(ref)):
                lacking = {each for each in dependencies(record) if not view.has_all_of(each)}
                missing |= lacking - dependencies(former) if lacking and former else lacking
            if len(missing) >= MAX_LOOKUPS:
                return set(islice(missing, MAX_LOOKUPS))
        return missing

    async def _catch_up(self, dependency: Dependency, batch: Records) -> None:
        kind, namespace, name = dependency.ref
        with suppress(KubeError, TimeoutError):  # The watches report the failure.
            async with asyncio.timeout(LOOKUP_SECONDS):
                if not _View(self._objects, self._intake.waiting, batch).has(dependency):
                    await self._source.catch_up(kind, Selection(namespace, fields=f"metadata.name={name}"))
                view = _View(self._objects, self._intake.waiting, batch)
                if view.has(dependency) and not view.has_all_of(dependency):
                    labels = f"{SERVICE_NAME_LABEL}={name}"
                    await self._source.catch_up(EndpointSlice.kind, Selection(namespace, labels))


class _View:
    """The compiled objects, overlaid with uncompiled changes. Pass the newest changes first."""

    def __init__(self, objects: Objects, *changes: Records) -> None:
        self._objects, self._changes = objects, changes
        self._slices: dict[Ref, list[EndpointSlice]] | None = None

    def has(self, dependency: Dependency) -> bool:
        found = self._get(dependency.ref)
        return found is not None and (dependency.port is None or bool(_port_names(found, dependency)))

    def has_all_of(self, dependency: Dependency) -> bool:
        """A backend needs an EndpointSlice too: one with its port, or the empty one that means no pods."""
        found = self._get(dependency.ref)
        if not isinstance(found, Service) or dependency.port is None or found.spec.external_name:
            return found is not None
        names = _port_names(found, dependency)
        return bool(names) and any(
            not each.endpoints or any(port.name in names for port in each.ports)
            for each in self._slices_of(dependency.ref)
        )

    def _get(self, ref: Ref) -> Resource | None:
        for changes in self._changes:
            if ref in changes:
                return changes[ref]
        return self._objects.find(ref)

    def _slices_of(self, service: Ref) -> Iterator[EndpointSlice]:
        yield from self._objects.slices.members(service)
        if self._slices is None:
            self._slices = {}
            for record in (each for changes in self._changes for each in changes.values()):
                if isinstance(record, EndpointSlice):
                    self._slices.setdefault(_service_of(record), []).append(record)
        yield from self._slices.get(service, ())


def _service_of(endpoints: EndpointSlice) -> Ref:
    return Ref(Service.kind, endpoints.metadata.namespace, endpoints.service_name or "")


def _concerning(named: Collection[Ref], scopes: Collection[Scope], changes: Records) -> Iterable[Ref]:
    return [
        ref
        for ref, record in changes.items()
        if (_service_of(record) if isinstance(record, EndpointSlice) else ref) in named
        or any(each.holds(ref) for each in scopes)
    ]


def _port_names(service: Resource, dependency: Dependency) -> set[str]:
    ports = service.spec.ports if isinstance(service, Service) else ()
    return {port.name for port in ports if dependency.port in (port.port, port.name)}
