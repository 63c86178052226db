"""Names for new objects and listeners."""

import itertools
from collections.abc import Iterable

from isoline.identity import Ref

_LONGEST_STEM = 240


def as_name(hostname: str) -> str:
    return hostname.replace("*", "wildcard")


class Names:
    """Hands out unused names, adding a number where one is taken."""

    def __init__(self, taken: Iterable[Ref]) -> None:
        self._taken = set(taken)

    def take(self, wanted: Ref) -> Ref:
        stem = wanted.name[:_LONGEST_STEM].rstrip("-.")
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        ref = next(ref for name in names if (ref := wanted._replace(name=name)) not in self._taken)
        self._taken.add(ref)
        return ref
