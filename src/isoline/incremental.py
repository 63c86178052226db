"""Keyed tables that keep themselves up to date at the cost of what changed.

A `Graph` is a list of stages. Each stage runs one pure function per key and writes to a table. Every
`Table.get` that the function makes is recorded, so a later write reruns just the keys that read it, and
a result that equals the last one stops there. There is no way to scan a table from inside a stage: to
find things, group them into an `Index` first.

Stages settle in the order in which they were made, so make a table's writers before its readers.

A key whose function raised has failed, and so has every key that reads it or is mapped from it. A failure
does not spread to an `Index`, because the groups that the key would have joined are unknown. The graph's
owner must allow for that; see `Graph.failures`.

A `dry_run` shows what a write would do. Meanwhile, each change of state logs how to undo itself.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import chain
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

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


class _FailedInputError(Exception):
    """A stage read a key that has failed."""


class _Run:
    """One key of one stage, with what it last read and the groups that it last joined."""

    __slots__ = ("groups", "key", "reads", "stage")

    def __init__(self, stage: "_Stage", key: Hashable) -> None:
        self.stage = stage
        self.key = key
        self.reads: tuple[Any, ...] = ()  # table, key, table, key, ...: flat, to save memory
        self.groups: tuple[Hashable, ...] = ()


class Table(Generic[K, V]):
    """Values by key. None means absent."""

    def __init__(self, graph: "Graph") -> None:
        self._graph = graph
        self._values: dict[K, V] = {}
        self._readers: dict[K, _Run | dict[_Run, None]] = {}  # Most keys have one reader. A set is larger.
        self._journals: list[set[K]] = []
        self._reader_journal: set[K] | None = None
        self._failed: dict[K, None] = {}
        """Keys whose stage raised. Callers outside the graph still get the last good value."""

    def get(self, key: K) -> V | None:
        reads = self._graph.reads
        if reads is not None:
            reads[self, key] = None
            if self._failed and key in self._failed:
                raise _FailedInputError(key)
        return self._values.get(key)

    def put(self, key: K, value: V | None) -> None:
        if self._values.get(key) == value:
            return
        if self._graph.undo is not None:
            self._graph.remember(self._values, key)
        if value is None:
            del self._values[key]
        else:
            self._values[key] = value
        self._changed(key)

    def items(self) -> Iterator[tuple[K, V]]:
        """Everything, in no promised order, for callers outside the graph."""
        if self._graph.reads is not None:
            raise RuntimeError("a stage may not scan a table")
        return iter(self._values.items())

    def journal(self) -> set[K]:
        """Returns a set to which the table adds each key that changes. The caller empties it."""
        self._journals.append(keys := set(self._values))
        return keys

    def is_read(self, key: K) -> bool:
        """Whether some stage's result depends on a `get` of this key."""
        return key in self._readers

    def note_readers_in(self, keys: set[K]) -> None:
        """Adds to `keys` each key for which `is_read` may have changed. The caller empties it."""
        self._reader_journal = keys

    def _as_source(self, key: K) -> V | None:
        if self._failed and key in self._failed:
            raise _FailedInputError(key)
        return self._values.get(key)

    def _set_failed(self, key: K, has_failed: bool) -> None:
        if has_failed == (key in self._failed):
            return
        self._graph.remember(self._failed, key)
        if has_failed:
            self._failed[key] = None
        else:
            del self._failed[key]
        self._changed(key)

    def _changed(self, key: K) -> None:
        if (undo := self._graph.undo) is not None:
            undo += (partial(journal.discard, key) for journal in self._journals if key not in journal)
        for journal in self._journals:
            journal.add(key)
        readers = self._readers.get(key, ())
        for run in (readers,) if isinstance(readers, _Run) else readers:
            run.stage.dirty.add(run.key)

    def _add_reader(self, key: K, run: _Run) -> None:
        readers = self._readers.setdefault(key, run)
        if isinstance(readers, dict):
            readers[run] = None
        elif readers is not run:
            self._readers[key] = {readers: None, run: None}
        elif self._reader_journal is not None:
            self._reader_journal.add(key)

    def _drop_reader(self, key: K, run: _Run) -> None:
        readers = self._readers[key]
        if isinstance(readers, dict) and len(readers) > 1:
            del readers[run]
        else:
            del self._readers[key]
            if self._reader_journal is not None:
                self._reader_journal.add(key)


class _Single(Mapping[Any, V]):
    """A group with one member, which is the usual case. It takes a fifth of a dict's memory."""

    __slots__ = ("member", "value")

    def __init__(self, member: Hashable, value: V) -> None:
        self.member, self.value = member, value

    def __getitem__(self, member: Hashable) -> V:
        if member != self.member:
            raise KeyError(member)
        return self.value

    def __iter__(self) -> Iterator[Any]:
        return iter((self.member,))

    def __len__(self) -> int:
        return 1

    def values(self) -> Any:
        return (self.value,)


class Index(Table[G, Mapping[Any, V]]):
    """Groups of values, each under the key that produced it.

    A group's order depends on history, so readers must sort. Groups change in place: never keep one.
    """

    def members(self, group: G) -> Iterable[V]:
        return (self.get(group) or {}).values()

    def _join(self, group: G, member: Hashable, value: V) -> None:
        if self._graph.undo is not None:
            self._remember_member(group, member)
        members = self._values.get(group)
        if members is not None and member in members and members[member] == value:
            return
        if isinstance(members, dict):
            members[member] = value
        elif members is None or member in members:
            self._values[group] = _Single(member, value)
        else:
            self._values[group] = {**members, member: value}
        self._changed(group)

    def _leave(self, group: G, member: Hashable) -> None:
        if self._graph.undo is not None:
            self._remember_member(group, member)
        members = self._values[group]
        if isinstance(members, dict) and len(members) > 1:
            del members[member]
        else:
            del self._values[group]
        self._changed(group)

    def _remember_member(self, group: G, member: Hashable) -> None:
        self._graph.remember(self._values, group)
        if isinstance(members := self._values.get(group), dict):
            self._graph.remember(members, member)


class _Stage:
    def __init__(self, graph: "Graph", function: Callable[..., Any], dirty: set[Any]) -> None:
        self.graph = graph
        self.function = function
        self.dirty = dirty
        self.runs: dict[Hashable, _Run] = {}

    def refresh(self, key: Any) -> None:
        raise NotImplementedError

    def fail(self, key: Any) -> None:
        """Marks the key's result as failed, after `refresh` has raised."""

    def remember(self, key: Hashable) -> None:
        """Logs how to restore the key's run to its present state."""
        run = self.runs.get(key)
        reads, groups = (run.reads, run.groups) if run else ((), ())

        def restore() -> None:
            if self.runs.get(key) is not run:
                self.forget(key)
            if run:
                self.runs[key], run.groups = run, groups
                self.record(run, reads)

        if self.graph.undo is not None:
            self.graph.undo.append(restore)

    def call(self, key: Hashable, *arguments: Any) -> Any:
        graph = self.graph
        graph.calls += 1
        reads: dict[tuple[Table[Any, Any], Hashable], None] = {}
        outer, graph.reads = graph.reads, reads
        try:
            return self.function(key, *arguments)
        finally:
            graph.reads = outer
            if reads or key in self.runs:
                self.record(self.run_of(key), tuple(chain.from_iterable(map(graph.intern, reads))))

    def run_of(self, key: Hashable) -> _Run:
        run = self.runs.get(key)
        if run is None:
            run = self.runs[key] = _Run(self, key)
        return run

    def record(self, run: _Run, reads: tuple[Any, ...]) -> None:
        if reads == run.reads:
            return
        old, run.reads = run.reads, reads
        for position in range(0, len(old), 2):
            old[position]._drop_reader(old[position + 1], run)
        for position in range(0, len(reads), 2):
            reads[position]._add_reader(reads[position + 1], run)

    def forget(self, key: Hashable) -> None:
        if run := self.runs.pop(key, None):
            self.record(run, ())


class _Map(_Stage):
    def __init__(self, source: Table[Any, Any], function: Callable[..., Any], into: Table[Any, Any]) -> None:
        super().__init__(source._graph, function, source.journal())
        self.source, self.into = source, into

    def refresh(self, key: Any) -> None:
        value = self.source._as_source(key)
        if value is None:
            self.forget(key)
            self.into.put(key, None)
        else:
            self.into.put(key, self.call(key, value))
        if self.into._failed and (self, key) in self.graph.failed:  # Other stages may share the table.
            self.into._set_failed(key, False)

    def fail(self, key: Any) -> None:
        self.into._set_failed(key, True)


class _Group(_Stage):
    def __init__(self, source: Table[Any, Any], function: Callable[..., Any], into: Index[Any, Any]) -> None:
        super().__init__(source._graph, lambda key, value: dict(function(key, value)), source.journal())
        self.source, self.into = source, into

    def refresh(self, key: Any) -> None:
        value = self.source._as_source(key)
        entries = {} if value is None else self.call(key, value)
        if entries or key in self.runs:
            run = self.run_of(key)
            for group in run.groups:
                if group not in entries:
                    self.into._leave(group, key)
            for group, entry in entries.items():
                self.into._join(group, key, entry)
            run.groups = tuple(entries)
        if value is None:
            self.forget(key)


class _Memo(_Stage, Table[Any, Any]):
    """A table whose keys exist for as long as something reads them."""

    def __init__(self, graph: "Graph", function: Callable[..., Any]) -> None:
        _Stage.__init__(self, graph, function, set())
        Table.__init__(self, graph)

    def __call__(self, key: Hashable) -> Any:
        if self.graph.reads is None:
            return self.function(key)
        value = self.get(key)
        if value is None and key not in self.runs:
            if self.graph.undo is not None:
                self.remember(key)
            try:
                value = self._values[key] = self.call(key)
            except Exception as error:
                self.graph.fail(self, key, error)
                raise _FailedInputError(key) from None
            self.run_of(key)
        return value

    def remember(self, key: Hashable) -> None:
        super().remember(key)
        self.graph.remember(self._values, key)

    def refresh(self, key: Any) -> None:
        if key not in self._readers:
            self.forget(key)
            self._values.pop(key, None)
        elif (value := self.call(key)) != self._values.get(key):
            self._values[key] = value
            self._changed(key)
        self._set_failed(key, False)

    def fail(self, key: Any) -> None:
        self._set_failed(key, True)

    def _drop_reader(self, key: Any, run: _Run) -> None:
        super()._drop_reader(key, run)
        if key not in self._readers:
            self.graph.unread.append((self, key))


class Graph:
    def __init__(self, on_error: Callable[[Hashable, Exception], None] | None = None) -> None:
        """With `on_error`, a function that raises fails its key, and runs again with each change."""
        self.calls = 0
        self.reads: dict[tuple[Table[Any, Any], Hashable], None] | None = None
        self.unread: list[tuple[_Memo, Hashable]] = []
        self.undo: list[Callable[[], object]] | None = None
        self.intern: Callable[[Any], Any] = lru_cache(maxsize=256)(lambda read: read)
        """Lets the many runs that make the same read share one key object."""
        self.failed: dict[tuple[_Stage, Hashable], bool] = {}
        """True if the key's own function raised, and False if it only read a failed key."""
        self._stages: list[_Stage] = []
        self._on_error = on_error

    def map(
        self, source: Table[K, V], function: Callable[[K, V], R | None], into: Table[K, R] | None = None
    ) -> Table[K, R]:
        """One result for each key of `source`. Sources that share a table must not share keys."""
        table: Table[K, R] = Table(self) if into is None else into
        self._stages.append(_Map(source, function, table))
        return table

    def group(
        self,
        source: Table[K, V],
        function: Callable[[K, V], Iterable[tuple[G, R]]],
        into: Index[G, R] | None = None,
    ) -> Index[G, R]:
        """Each key of `source` puts one value into each of any number of groups."""
        index: Index[G, R] = Index(self) if into is None else into
        self._stages.append(_Group(source, function, index))
        return index

    def memo(self, function: Callable[[K], R]) -> Callable[[K], R]:
        """`function`, computed on demand and shared by its callers."""
        self._stages.append(memo := _Memo(self, function))
        return memo

    @property
    def size(self) -> int:
        """How many keys the stages remember. With no input left it is 0."""
        return sum(len(stage.runs) for stage in self._stages)

    def failures(self) -> Iterator[Failure]:
        for stage, key in self.failed:
            run = stage.runs.get(key)
            yield Failure(
                self._stages.index(stage), key, isinstance(stage, _Group), run.groups if run else ()
            )

    def settle(self) -> None:
        """Bring every table up to date with the writes so far."""
        for _ in self.settling():
            pass

    def settling(self) -> Iterator[None]:
        """`settle`, one key at a time. Between steps the tables are inconsistent, and `settle` is allowed."""
        if self.failed and not self.is_settled:
            for (stage, key), is_cause in self.failed.items():
                if is_cause:  # It may have raised before reading what has changed.
                    stage.dirty.add(key)
        while not self.is_settled:
            for stage in self._stages:
                if stage.dirty:
                    while stage.dirty:
                        self._refresh(stage, stage.dirty.pop())
                        yield
                    stage.dirty.clear()  # Popping never shrinks a set.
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
                others = (stage.dirty.pop() for _ in range(min(len(stage.dirty), budgets[stage])))
                keys = {key} & stage.dirty | set(others)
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

    def _refresh(self, stage: _Stage, key: Hashable) -> None:
        try:
            stage.refresh(key)
        except Exception as error:
            self.fail(stage, key, error)
        else:
            if self.failed:
                self.failed.pop((stage, key), None)

    def fail(self, stage: _Stage, key: Hashable, error: Exception) -> None:
        if self._on_error is None or self.undo is not None:
            raise error
        is_cause = not isinstance(error, _FailedInputError)
        if is_cause and not self.failed.get((stage, key)):
            self._on_error(key, error)
        self.failed[stage, key] = is_cause
        stage.fail(key)
