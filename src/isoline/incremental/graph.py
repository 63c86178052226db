"""The stages in their order, and how they settle."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from isoline.incremental.reads import Read
from isoline.incremental.stages import GroupStage, MapStage, Memo, Stage
from isoline.incremental.tables import FailedInputError, Index, Table

K = TypeVar("K", bound=Hashable)
G = TypeVar("G", bound=Hashable)
V = TypeVar("V")
R = TypeVar("R")

_DIRTY = attrgetter("dirty")


class Failure(NamedTuple):
    stage: int
    """How many stages come before the one that failed."""
    key: Hashable
    is_of_a_group: bool
    groups: tuple[Hashable, ...]
    """The groups that still hold the key's last result."""


class Graph:
    def __init__(self, on_error: Callable[[Hashable, Exception], None] | None = None) -> None:
        """With `on_error`, a function that raises fails its key, and runs again with each change."""
        self.calls = 0
        self.reads: dict[Read, None] | None = None
        self.key: Hashable = None
        """Of the function that is running, which has made `reads` so far."""
        self.unread: list[tuple[Memo, Hashable]] = []
        self.undo: list[Callable[[], object]] | None = None
        self.intern: Callable[[Any], Any] = lru_cache(maxsize=256)(lambda read: read)
        """Lets the many keys that make the same read share one key object."""
        self.failed: dict[tuple[Stage, Hashable], bool] = {}
        """True if the key's own function raised, and False if it only read a failed key."""
        self._stages: list[Stage] = []
        self._on_error = on_error

    def map(
        self, source: Table[K, V], function: Callable[[K, V], R | None], into: Table[K, R] | None = None
    ) -> Table[K, R]:
        """One result for each key of `source`. Sources that share a table must not share keys."""
        table: Table[K, R] = Table(self) if into is None else into
        self._stages.append(MapStage(source, function, table))
        return table

    def group(
        self,
        source: Table[K, V],
        function: Callable[[K, V], Iterable[tuple[G, R]]],
        into: Index[G, R] | None = None,
    ) -> Index[G, R]:
        """Each key of `source` puts one value into each of any number of groups."""
        index: Index[G, R] = Index(self) if into is None else into
        self._stages.append(GroupStage(source, function, index))
        return index

    def memo(self, function: Callable[[K], R]) -> Callable[[K], R]:
        """`function`, computed on demand and shared by its callers."""
        self._stages.append(memo := Memo(self, function))
        return memo

    @property
    def size(self) -> int:
        """How many keys the stages remember. With no input left it is 0."""
        return sum(len(stage.keys()) for stage in self._stages)

    def failures(self) -> Iterator[Failure]:
        for stage, key in self.failed:
            groups = tuple(stage.groups_of(key))
            yield Failure(self._stages.index(stage), key, isinstance(stage, GroupStage), groups)

    def settle(self) -> None:
        """Bring every table up to date with the writes so far."""
        for _ in self.settling():
            pass

    def settling(self) -> Iterator[None]:
        """`settle`, one key at a time. Between steps the tables are inconsistent, and `settle` is allowed."""
        if self.failed and not self.is_settled:
            for (stage, key), is_cause in self.failed.items():
                if is_cause:  # It may have raised before reading what has changed.
                    stage.dirty[key] = None
        while not self.is_settled:
            for stage in self._stages:
                if stage.dirty:
                    while stage.dirty:
                        self._refresh(stage, stage.dirty.popitem()[0])
                        yield
                    stage.dirty.clear()  # Popping never shrinks a dict.
        while self.unread:
            memo, key = self.unread.pop()
            if key not in memo._readers:
                self._refresh(memo, key)

    @property
    def is_settled(self) -> bool:
        return not any(map(_DIRTY, self._stages))

    @property
    def depth(self) -> int:
        """How many stages there are so far."""
        return len(self._stages)

    @contextlib.contextmanager
    def dry_run(self, table: Table[K, V], key: K, value: V, depth: int, breadth: int) -> Iterator[None]:
        """Within the block, the first `depth` stages show a write. Afterwards no trace of it is left.

        The graph must be settled. To bound the cost, each stage reruns `key` and at most `breadth` others.
        """
        if not self.is_settled:
            raise RuntimeError("a dry run would lose the changes that are still to settle")
        undo: list[Callable[[], object]] = []
        self.undo = undo
        try:
            table.put(key, value)
            budgets = dict.fromkeys(self._stages[:depth], breadth)
            while due := [stage for stage in budgets if stage.dirty]:
                stage = due[0]
                others = (stage.dirty.popitem()[0] for _ in range(min(len(stage.dirty), budgets[stage])))
                keys = {key} & stage.dirty.keys() | set(others)
                stage.dirty.clear()
                budgets[stage] -= len(keys - {key})
                for each in keys:
                    stage.remember(each)
                    stage.refresh(each)
            yield
        finally:
            self.undo = None
            for step in reversed(undo):
                step()
            for stage in self._stages:
                stage.dirty.clear()
            self.unread.clear()

    def remember(self, values: dict[Any, Any], key: Hashable) -> None:
        if self.undo is not None:
            self.undo.append(
                partial(values.__setitem__, key, values[key])
                if key in values
                else partial(values.pop, key, None)
            )

    def _refresh(self, stage: Stage, key: Hashable) -> None:
        try:
            stage.refresh(key)
        except Exception as error:
            self.fail(stage, key, error)
        else:
            if self.failed:
                self.failed.pop((stage, key), None)

    def fail(self, stage: Stage, key: Hashable, error: Exception) -> None:
        if self._on_error is None or self.undo is not None:
            raise error
        is_cause = not isinstance(error, FailedInputError)
        if is_cause and not self.failed.get((stage, key)):
            self._on_error(key, error)
        self.failed[stage, key] = is_cause
        stage.fail(key)
