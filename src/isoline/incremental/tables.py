"""The tables that stages read and write."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from isoline.incremental.reads import OWN_KEY, Reads

if TYPE_CHECKING:
    from isoline.incremental.graph import Graph
    from isoline.incremental.stages import Stage

K = TypeVar("K", bound=Hashable)
G = TypeVar("G", bound=Hashable)
V = TypeVar("V")


class FailedInputError(Exception):
    """A stage read a key that has failed."""


class Table(Generic[K, V]):
    """Values by key. None means absent."""

    def __init__(self, graph: "Graph") -> None:
        self._graph = graph
        self._values: dict[K, V] = {}
        self._readers: dict[K, Reads | tuple[Reads, Reads] | dict[Reads, None]] = {}
        """Most keys have one or two, and a dict is four times the size of a pair."""
        self._own_key_readers: dict[Stage, None] = {}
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
            graph.reads[self, OWN_KEY if key == graph.key and not self._lists_every_reader else key] = None
            if self._failed and key in self._failed:
                raise FailedInputError(key)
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
            for reads in (readers,) if isinstance(readers, Reads) else readers:
                reads.mark_dirty()

    def _add_reader(self, key: K, reads: Reads) -> None:
        readers = self._readers.setdefault(key, reads)
        if isinstance(readers, dict):
            readers[reads] = None
        elif isinstance(readers, tuple):
            self._readers[key] = dict.fromkeys((*readers, reads))
        elif readers is not reads:
            self._readers[key] = readers, reads
        elif self._reader_journal is not None:
            self._reader_journal.add(key)

    def _drop_reader(self, key: K, reads: Reads) -> None:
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
