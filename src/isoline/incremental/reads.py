"""What each key of a stage last read, so that a write finds the keys to rerun.

Most keys of a stage read the same things, apart from rows under their own key. So those reads are recorded
without the key, and the keys share one `Reads`. Keys that also read something of their own, such as their
Service, share a `CommonReads` for the rest.
"""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from isoline.incremental.stages import Stage
    from isoline.incremental.tables import Table

OWN_KEY, NO_KEY = object(), object()
_RECENT_READS, _FEW_READS, _WORTH_SHARING = 64, 32, 3

Read = tuple["Table[Any, Any]", Hashable]


class Reads:
    """What some keys of one stage last read. The tables know of it for as long as it has a key."""

    __slots__ = ("by_own_key", "keys", "others", "stage")

    def __init__(self, stage: "Stage", reads: Sequence[tuple[Any, Hashable]]) -> None:
        intern = stage.graph.intern
        self.stage = stage
        self.by_own_key: tuple[Table[Any, Any], ...] = intern(
            tuple([table for table, key in reads if key is OWN_KEY])
        )
        for table in self.by_own_key:
            table._own_key_readers[stage] = None
        # Flat, to save memory: table, key, table, key, ...
        others = [intern(read) for read in reads if read[1] is not OWN_KEY]
        self.others: tuple[Any, ...] = tuple(chain.from_iterable(others))
        self.keys: Any = NO_KEY
        """One key, or a dict of them. None is listed if they read only under their own key."""

    def is_like(self, other: "Reads") -> bool:
        return (self.others, self.by_own_key) == (other.others, other.by_own_key)

    def mark_dirty(self) -> None:
        self.stage.dirty.update(self.keys if type(self.keys) is dict else {self.keys: None})

    def add(self, key: Hashable) -> None:
        if type(self.keys) is dict:
            self.keys[key] = None
        elif self.keys is not NO_KEY:
            self.keys = {self.keys: None, key: None}
        elif self.others:
            self.keys, others = key, iter(self.others)
            for table in others:
                table._add_reader(next(others), self)

    def remove(self, key: Hashable) -> None:
        if type(self.keys) is dict and len(self.keys) > 1:
            del self.keys[key]
        else:
            self.keys, others = NO_KEY, iter(self.others)
            for table in others:
                table._drop_reader(next(others), self)


class CommonReads(Reads):
    """Other `Reads` read this as if it were a table, and are its keys."""

    __slots__ = ()

    def _add_reader(self, _: None, reads: Reads) -> None:
        self.add(reads)

    def _drop_reader(self, _: None, reads: Reads) -> None:
        self.remove(reads)

    def mark_dirty(self) -> None:
        for reads in self.keys if type(self.keys) is dict else (self.keys,):
            reads.mark_dirty()


class RecentReads:
    """Makes one stage's `Reads`, from recent ones where it can."""

    def __init__(self, stage: "Stage") -> None:
        self._stage = stage
        self._whole: dict[tuple[Read, ...], Reads] = {}
        self._common: dict[tuple[Read, ...], CommonReads] = {}
        self._last: dict[Read, None] = {}

    def of(self, reads: dict[Read, None]) -> Reads:
        listed = tuple(reads)
        if len(listed) > _FEW_READS:
            return Reads(self._stage, listed)
        if (found := self._whole.get(listed)) is None:
            if len(self._whole) >= _RECENT_READS:
                self._whole.clear()
                self._common.clear()
            found = self._whole[listed] = self._split(listed)
            self._last = reads
        return found

    def _split(self, reads: tuple[Read, ...]) -> Reads:
        """What the last key read too is probably what most keys read."""
        last = self._last
        shared = tuple([read for read in reads if read in last and read[1] is not OWN_KEY])
        if len(shared) < _WORTH_SHARING:
            return Reads(self._stage, reads)
        if (common := self._common.get(shared)) is None:
            common = self._common[shared] = CommonReads(self._stage, shared)
        own = [read for read in reads if read not in last or read[1] is OWN_KEY]
        return Reads(self._stage, [*own, (common, None)])
