"""TLS server names that stand for all the others over whose connections a client can ask for a host."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

_Value = TypeVar("_Value")
_Rows = dict[str, dict[str, list[str]]]
"""Server names by their chain in one model, then by their chain in the other."""


class ServerNames:
    """A port may have thousands of chains, but a host tells only its own few from all the rest."""

    def __init__(self, names: Iterable[tuple[str, str, str]]) -> None:
        """Each with the name of its old and of its new chain."""
        self._by_old: _Rows = defaultdict(dict)
        self._by_new: _Rows = defaultdict(dict)
        for name, old, new in names:
            self._by_new[new][old] = self._by_old[old].setdefault(new, [])
            self._by_old[old][new].append(name)

    def for_host(self, name: str, olds: Collection[str], news: Collection[str]) -> Iterator[str]:
        """Other than `name`, on and off the chains that may reach it in the old and in the new model."""
        for rows, own, others in (self._by_old, olds, news), (self._by_new, news, olds):
            for row in _within_and_beyond(rows, own):
                for names in _within_and_beyond(row, others):
                    yield from itertools.islice((each for each in names if each != name), 1)


def _within_and_beyond(by_chain: dict[str, _Value], chains: Collection[str]) -> Iterator[_Value]:
    yield from (by_chain[each] for each in chains if each in by_chain)
    # Two, since the host's own name may be all that the first has.
    yield from itertools.islice((value for each, value in by_chain.items() if each not in chains), 2)
