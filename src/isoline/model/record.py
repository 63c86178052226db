import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

import msgspec

from isoline.identity import FieldPath, Ref

T = TypeVar("T")


def shared(value: T) -> T:
    """Returns an equal value that was made recently, if any, so that thousands of objects hold one copy."""
    return value


if not TYPE_CHECKING:  # The decorator would hide the type.
    shared = functools.lru_cache(maxsize=256, typed=True)(shared)


def sorted_set(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(items)))


class Record(msgspec.Struct, frozen=True, gc=False):
    """Frozen and comparable, so that an unchanged result stops a recompile."""


class Origin(Record, frozen=True):
    """The object and field that something came from."""

    ref: Ref
    field: FieldPath = ()

    def at(self, *steps: str | int) -> "Origin":
        return Origin(self.ref, (*self.field, *steps))
