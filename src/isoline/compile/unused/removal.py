"""Asks the compiler whether an object matters, by compiling without it."""

from collections.abc import Collection
from typing import Any

from isoline.api.schema.resource import Resource
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.tables import Model


class Removals:
    """A removal without effect stays in force, so only one of two equivalent objects counts as unused."""

    def __init__(self, graph: Graph, objects: Objects, model: Model, ignored: Collection[Ref]) -> None:
        """A change in the report of an `ignored` object does not count as an effect."""
        self._graph, self._objects, self._ignored = graph, objects, ignored
        self._reports = model.reports.journal()
        tables = (each for each in vars(model).values() if isinstance(each, Table))
        self._served: list[set[Any]] = [each.journal() for each in tables if each is not model.reports]
        self._originals: dict[Ref, Resource | None] = {}

    def changes_nothing(self, ref: Ref, remainder: Resource | None) -> bool:
        """Replaces an object by `remainder`, or removes it. Restores the object if the model changes."""
        before = self._objects.find(ref)
        self._originals.setdefault(ref, before)
        for journal in (self._reports, *self._served):
            journal.clear()
        self._apply({ref: remainder})
        if any(self._served) or self._reports.difference(self._ignored):
            self._apply({ref: before})
            return False
        return True

    def undo(self) -> None:
        self._apply(self._originals)

    def _apply(self, changes: dict[Ref, Resource | None]) -> None:
        self._objects.apply(changes)
        self._graph.settle()
