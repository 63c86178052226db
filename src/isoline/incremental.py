"""Keyed tables that keep themselves up to date at the cost of what changed.

A `Graph` is a list of stages. Each stage runs one pure function per key and writes to a table. Every
`Table.get` that the function makes is recorded, so a later write reruns just the keys that read it, and
a result that equals the last one stops there. There is no way to scan a table from inside a stage: to
find things, group them into an `Index` first.

Stages settle in the order in which they were made, so make a table's writers before its readers.

A key whose function raised has failed, and so has every key that reads it or is mapped from it. A failure
does not spread to an `Index`, because the groups that the key would have joined are unknown. The graph's
owner must allow for that; see `Graph.failures`.

Most keys of a stage read the same things, apart from rows under their own key. So those reads are recorded
without the key, and the keys share one `_Reads`.

A `dry_run` shows what a write would do. Meanwhile, each change of state logs how to undo itself.
"""

import contextlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)
G = TypeVar("G", bound=Hashable)
V = TypeVar("V")
R = TypeVar("R")

_DIRTY = attrgetter("dirty")
_OWN_KEY, _NO_KEY = object(), object()
_RECENT_READS, _FEW_READS = 64, 16

_Read = tuple["Table[Any, Any]", Hashable]


class Failure(NamedTuple):
    stage: int
    """How many stages come before the one that failed."""
    key: Hashable
    is_of_a_group: bool
    groups: tuple[Hashable, ...]
    """The groups that still hold the key's last result."""


class _FailedInputError(Exception):
    """A stage read a key that has failed."""


class _Reads:
    """What some keys of one stage last read. The tables know of it for as long as it has a key."""

    __slots__ = ("by_own_key", "keys", "others", "stage")

    def __init__(self, stage: "_Stage", reads: Sequence[_Read]) -> None:
        intern = stage.graph.intern
        self.stage = stage
        self.by_own_key: tuple[Table[Any, Any], ...] = intern(
            tuple([table for table, key in reads if key is _OWN_KEY])
        )
        # Flat, to save memory: table, key, table, key, ...
        others = [intern(read) for read in reads if read[1] is not _OWN_KEY]
        self.others: tuple[Any, ...] = tuple(chain.from_iterable(others))
        self.keys: Any = _NO_KEY
        """One key, or a dict of them."""

    def add(self, key: Hashable) -> None:
        if type(self.keys) is dict:
            self.keys[key] = None
        elif self.keys is not _NO_KEY:
            self.keys = {self.keys: None, key: None}
        else:
            self.keys, others = key, iter(self.others)
            for table in self.by_own_key:
                table._own_key_readers[self.stage] = None
            for table in others:
                table._add_reader(next(others), self)

    def remove(self, key: Hashable) -> None:
        if type(self.keys) is dict and len(self.keys) > 1:
            del self.keys[key]
        else:
            self.keys, others = _NO_KEY, iter(self.others)
            for table in others:
                table._drop_reader(next(others), self)


class Table(Generic[K, V]):
    """Values by key. None means absent."""

    def __init__(self, graph: "Graph") -> None:
        self._graph = graph
        self._values: dict[K, V] = {}
        self._readers: dict[K, _Reads | tuple[_Reads, _Reads] | dict[_Reads, None]] = {}
        """Most keys have one or two, and a dict is four times the size of a pair."""
        self._own_key_readers: dict[_Stage, None] = {}
        self._lists_every_reader = False
        """Whether `_readers` also has the reads under a stage's own key."""
        self._dirty_keys: list[dict[Any, None]] = []
        """Of each stage whose source this is."""
        self._journals: list[set[K]] = []
        self._reader_journal: set[K] | None = None
        self._failed: dict[K, None] = {}
        """Keys whose stage raised. Callers outside the graph still get the last good value."""

    def get(self, key: K) -> V | None:
        graph = self._graph
        if graph.reads is not None:
            graph.reads[self, _OWN_KEY if key == graph.key and not self._lists_every_reader else key] = None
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
        return key in self._readers or any(stage.reads_own_key(self, key) for stage in self._own_key_readers)

    def note_readers_in(self, keys: set[K]) -> None:
        """Adds to `keys` each key for which `is_read` may have changed. The caller empties it.

        Call this before any stage reads the table.
        """
        self._reader_journal, self._lists_every_reader = keys, True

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
        for dirty in self._dirty_keys:
            dirty[key] = None
        for stage in self._own_key_readers:
            if stage.reads_own_key(self, key):
                stage.dirty[key] = None
        if self._readers and (readers := self._readers.get(key)):
            for reads in (readers,) if isinstance(readers, _Reads) else readers:
                reads.stage.dirty.update(reads.keys if type(reads.keys) is dict else {reads.keys: None})

    def _add_reader(self, key: K, reads: _Reads) -> None:
        readers = self._readers.setdefault(key, reads)
        if isinstance(readers, dict):
            readers[reads] = None
        elif isinstance(readers, tuple):
            self._readers[key] = dict.fromkeys((*readers, reads))
        elif readers is not reads:
            self._readers[key] = readers, reads
        elif self._reader_journal is not None:
            self._reader_journal.add(key)

    def _drop_reader(self, key: K, reads: _Reads) -> None:
        readers = self._readers[key]
        if isinstance(readers, dict) and len(readers) > 1:
            del readers[reads]
        elif isinstance(readers, tuple):
            self._readers[key] = readers[1] if readers[0] is reads else readers[0]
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
        return () if (members := self.get(group)) is None else members.values()

    def _join(self, group: G, member: Hashable, value: V) -> None:
        if self._graph.undo is not None:
            self._remember_member(group, member)
        members = self._values.get(group)
        if members is None:
            self._values[group] = _Single(member, value)
        elif member in members and members[member] == value:
            return
        elif isinstance(members, dict):
            members[member] = value
        else:
            self._values[group] = _Single(member, value) if member in members else {**members, member: value}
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
    def __init__(self, graph: "Graph", function: Callable[..., Any]) -> None:
        self.graph = graph
        self.function = function
        self.dirty: dict[Any, None] = {}  # In order, since neighbours share more and lie closer in memory.
        self.reads: dict[Hashable, _Reads] = {}
        self._recent: dict[tuple[_Read, ...], _Reads] = {}

    def follow(self, source: Table[Any, Any]) -> None:
        self.source = source
        self.dirty.update(dict.fromkeys(source._values))
        source._dirty_keys.append(self.dirty)

    def refresh(self, key: Any) -> None:
        raise NotImplementedError

    def fail(self, key: Any) -> None:
        """Marks the key's result as failed, after `refresh` has raised."""

    def keys(self) -> Collection[Hashable]:
        """Those of which something is remembered."""
        return self.reads

    def groups_of(self, key: Hashable) -> Sequence[Hashable]:
        return ()

    def reads_own_key(self, table: Table[Any, Any], key: Hashable) -> bool:
        return key in self.reads and table in self.reads[key].by_own_key

    def remember(self, key: Hashable) -> None:
        """Logs how to restore what is remembered of the key."""
        if self.graph.undo is not None:
            self.graph.undo.append(partial(self.record, key, self.reads.get(key)))

    def call(self, key: Hashable, *arguments: Any) -> Any:
        graph = self.graph
        graph.calls += 1
        reads: dict[_Read, None] = {}
        outer_reads, outer_key = graph.reads, graph.key
        graph.reads, graph.key = reads, key
        try:
            return self.function(key, *arguments)
        finally:
            graph.reads, graph.key = outer_reads, outer_key
            if reads:
                self.record(key, self._shared(tuple(reads)))
            elif self.reads:
                self.record(key, None)

    def record(self, key: Hashable, reads: _Reads | None) -> None:
        old = self.reads.get(key)
        if old is reads or (
            old and reads and (old.others, old.by_own_key) == (reads.others, reads.by_own_key)
        ):
            return
        if reads:
            self.reads[key] = reads
            reads.add(key)
        else:
            del self.reads[key]
        if old:
            old.remove(key)

    def _shared(self, reads: tuple[_Read, ...]) -> _Reads:
        if len(reads) > _FEW_READS:
            return _Reads(self, reads)
        if (found := self._recent.get(reads)) is None:
            if len(self._recent) >= _RECENT_READS:
                self._recent.clear()
            found = self._recent[reads] = _Reads(self, reads)
        return found


class _Map(_Stage):
    def __init__(self, source: Table[Any, Any], function: Callable[..., Any], into: Table[Any, Any]) -> None:
        super().__init__(source._graph, function)
        self.follow(source)
        self.into = into

    def refresh(self, key: Any) -> None:
        source, into = self.source, self.into
        if source._failed and key in source._failed:
            raise _FailedInputError(key)
        if (value := source._values.get(key)) is None:
            self.record(key, None)
            into.put(key, None)
        else:
            into.put(key, self.call(key, value))
        if into._failed and (self, key) in self.graph.failed:  # Other stages may share the table.
            into._set_failed(key, False)

    def fail(self, key: Any) -> None:
        self.into._set_failed(key, True)


class _Group(_Stage):
    def __init__(self, source: Table[Any, Any], function: Callable[..., Any], into: Index[Any, Any]) -> None:
        super().__init__(source._graph, lambda key, value: dict(function(key, value)))
        self.follow(source)
        self.into = into
        self._groups: dict[Hashable, Any] = {}
        """The group that each key last joined, or a list of several."""

    def keys(self) -> Collection[Hashable]:
        return self.reads.keys() | self._groups.keys()

    def groups_of(self, key: Hashable) -> Sequence[Hashable]:
        if (groups := self._groups.get(key, _NO_KEY)) is _NO_KEY:
            return ()
        return groups if type(groups) is list else (groups,)

    def remember(self, key: Hashable) -> None:
        super().remember(key)
        self.graph.remember(self._groups, key)

    def refresh(self, key: Any) -> None:
        source = self.source
        if source._failed and key in source._failed:
            raise _FailedInputError(key)
        if (value := source._values.get(key)) is None:
            self.record(key, None)
        entries = {} if value is None else self.call(key, value)
        if key in self._groups:
            for group in self.groups_of(key):
                if group not in entries:
                    self.into._leave(group, key)
            if not entries:
                del self._groups[key]
        if entries:
            for group, entry in entries.items():
                self.into._join(group, key, entry)
            self._groups[key] = group if len(entries) == 1 else list(entries)


class _Memo(_Stage, Table[Any, Any]):
    """A table whose keys exist for as long as something reads them."""

    def __init__(self, graph: "Graph", function: Callable[..., Any]) -> None:
        _Stage.__init__(self, graph, function)
        Table.__init__(self, graph)
        self._lists_every_reader = True

    def __call__(self, key: Hashable) -> Any:
        if self.graph.reads is None:
            return self.function(key)
        value = self.get(key)
        if value is None and key not in self._values:
            if self.graph.undo is not None:
                self.remember(key)
            try:
                value = self._values[key] = self.call(key)
            except Exception as error:
                self.graph.fail(self, key, error)
                raise _FailedInputError(key) from None
        return value

    def keys(self) -> Collection[Hashable]:
        return self.reads.keys() | self._values.keys()

    def remember(self, key: Hashable) -> None:
        super().remember(key)
        self.graph.remember(self._values, key)

    def refresh(self, key: Any) -> None:
        if key not in self._readers:
            self.record(key, None)
            self._values.pop(key, None)
        elif (value := self.call(key)) != self._values.get(key, _NO_KEY):
            self._values[key] = value
            self._changed(key)
        self._set_failed(key, False)

    def fail(self, key: Any) -> None:
        self._set_failed(key, True)

    def _drop_reader(self, key: Any, reads: _Reads) -> None:
        super()._drop_reader(key, reads)
        if key not in self._readers:
            self.graph.unread.append((self, key))


class Graph:
    def __init__(self, on_error: Callable[[Hashable, Exception], None] | None = None) -> None:
        """With `on_error`, a function that raises fails its key, and runs again with each change."""
        self.calls = 0
        self.reads: dict[_Read, None] | None = None
        self.key: Hashable = None
        """Of the function that is running, which has made `reads` so far."""
        self.unread: list[tuple[_Memo, Hashable]] = []
        self.undo: list[Callable[[], object]] | None = None
        self.intern: Callable[[Any], Any] = lru_cache(maxsize=256)(lambda read: read)
        """Lets the many keys that make the same read share one key object."""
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
        return sum(len(stage.keys()) for stage in self._stages)

    def failures(self) -> Iterator[Failure]:
        for stage, key in self.failed:
            groups = tuple(stage.groups_of(key))
            yield Failure(self._stages.index(stage), key, isinstance(stage, _Group), groups)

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
