"""The kinds of stage. Each reruns its function for the keys that are dirty."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from isoline.incremental.reads import NO_KEY, Read, Reads, RecentReads
from isoline.incremental.tables import FailedInputError, Index, Table

if TYPE_CHECKING:
    from isoline.incremental.graph import Graph


class Stage:
    def __init__(self, graph: "Graph", function: Callable[..., Any]) -> None:
        self.graph = graph
        self.function = function
        self.dirty: dict[Any, None] = {}  # In order, since neighbours share more and lie closer in memory.
        self.reads: dict[Hashable, Reads] = {}
        self._recent = RecentReads(self)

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
        reads: dict[Read, None] = {}
        outer_reads, outer_key = graph.reads, graph.key
        graph.reads, graph.key = reads, key
        try:
            return self.function(key, *arguments)
        finally:
            graph.reads, graph.key = outer_reads, outer_key
            if reads:
                self.record(key, self._recent.of(reads))
            elif self.reads:
                self.record(key, None)

    def record(self, key: Hashable, reads: Reads | None) -> None:
        old = self.reads.get(key)
        if old is reads or (old and reads and old.is_like(reads)):
            return
        if reads:
            self.reads[key] = reads
            reads.add(key)
        else:
            del self.reads[key]
        if old:
            old.remove(key)


class MapStage(Stage):
    def __init__(self, source: Table[Any, Any], function: Callable[..., Any], into: Table[Any, Any]) -> None:
        super().__init__(source._graph, function)
        self.follow(source)
        self.into = into

    def refresh(self, key: Any) -> None:
        source, into = self.source, self.into
        if source._failed and key in source._failed:
            raise FailedInputError(key)
        if (value := source._values.get(key)) is None:
            self.record(key, None)
            into.put(key, None)
        else:
            into.put(key, self.call(key, value))
        if into._failed and (self, key) in self.graph.failed:  # Other stages may share the table.
            into._set_failed(key, False)

    def fail(self, key: Any) -> None:
        self.into._set_failed(key, True)


class GroupStage(Stage):
    def __init__(self, source: Table[Any, Any], function: Callable[..., Any], into: Index[Any, Any]) -> None:
        super().__init__(source._graph, lambda key, value: dict(function(key, value)))
        self.follow(source)
        self.into = into
        self._groups: dict[Hashable, Any] = {}
        """The group that each key last joined, or a list of several."""

    def keys(self) -> Collection[Hashable]:
        return self.reads.keys() | self._groups.keys()

    def groups_of(self, key: Hashable) -> Sequence[Hashable]:
        if (groups := self._groups.get(key, NO_KEY)) is NO_KEY:
            return ()
        return groups if type(groups) is list else (groups,)

    def remember(self, key: Hashable) -> None:
        super().remember(key)
        self.graph.remember(self._groups, key)

    def refresh(self, key: Any) -> None:
        source = self.source
        if source._failed and key in source._failed:
            raise FailedInputError(key)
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
            if len(entries) == 1 and type(self.into._values[group]) is dict:
                group = self.graph.intern(group)  # One copy for a large group's members.
            self._groups[key] = group if len(entries) == 1 else list(entries)


class Memo(Stage, Table[Any, Any]):
    """A table whose keys exist for as long as something reads them."""

    def __init__(self, graph: "Graph", function: Callable[..., Any]) -> None:
        Stage.__init__(self, graph, function)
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
                raise FailedInputError(key) from None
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
        elif (value := self.call(key)) != self._values.get(key, NO_KEY):
            self._values[key] = value
            self._changed(key)
        self._set_failed(key, False)

    def fail(self, key: Any) -> None:
        self._set_failed(key, True)

    def _drop_reader(self, key: Any, reads: Reads) -> None:
        super()._drop_reader(key, reads)
        if key not in self._readers:
            self.graph.unread.append((self, key))
