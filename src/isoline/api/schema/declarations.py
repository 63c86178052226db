"""The vocabulary in which records declare what a valid manifest is.

A field without a default is required. Limits on one value go in its `Annotated` type; rules that
span several fields go in the record's `check` method. `reading.py` enforces both.
"""

import enum
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from isoline.identity import FieldPath

Violation = tuple[FieldPath, str]
"""A path from the value being checked, and what is wrong there."""

Value = TypeVar("Value")


class ProblemKind(enum.Enum):
    INVALID = "invalid"
    UNKNOWN_FIELD = "unknown field"
    UNKNOWN_VALUE = "unknown value"
    DUPLICATE_KEY = "duplicate key"


class Problem(msgspec.Struct, frozen=True, gc=False):
    """`message` follows the field's name, as in "spec.port: is required". It omits the suggestion."""

    field: FieldPath
    message: str
    kind: ProblemKind = ProblemKind.INVALID
    suggestion: str | None = None


class Record(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """A part of a manifest. Subclasses pass `frozen=True, kw_only=True`."""

    ignored: ClassVar[frozenset[str]] = frozenset()
    """Fields that exist upstream but that we have no use for."""
    default_if_empty: ClassVar[frozenset[str]] = frozenset()
    """Fields in which an API server replaces the empty string by the default. It never does in a CRD."""
    read_despite_errors: ClassVar[frozenset[str]] = frozenset()
    """Fields that select requests. A misspelt key, or one item in place of a list, is an error but is still
    read, so that a protected rule fails closed for the requests that were meant."""
    derived: ClassVar[frozenset[str]] = frozenset()
    """Attributes that no manifest sets."""

    def check(self) -> Iterable[Violation]:
        """Checks rules that span fields. A field that could not be read holds its default or zero value."""
        return ()

    def normalized(self) -> Self:
        """Return what an API server would have stored."""
        return self


class IntOrString(str):
    """Kubernetes' type for a number or a name. Either is held as text."""

    __slots__ = ()


class FrozenMap(dict[str, Value]):
    """A mapping that is never changed once built, so that a record holding one can be hashed."""

    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


EMPTY: FrozenMap[Any] = FrozenMap()


@dataclass(frozen=True)
class Length:
    """Bounds on the characters of a string, the items of a list or the entries of a map."""

    minimum: int = 0
    maximum: int | None = None


@dataclass(frozen=True)
class Range:
    """Inclusive bounds on an integer. One that declares none must fit 32 bits."""

    minimum: int = -(2**31)
    maximum: int = 2**31 - 1


@dataclass(frozen=True)
class Pattern:
    """A regex for the whole string, in the syntax that Python and RE2 share. It must run in linear time."""

    regex: str
    meaning: str
    """Completes the sentence "must be ..."."""


@dataclass(frozen=True, init=False)
class OneOf:
    """The known values. Any other is reported as a problem, but kept in the record."""

    values: tuple[str | int, ...]

    def __init__(self, *values: str | int) -> None:
        object.__setattr__(self, "values", values)


@dataclass(frozen=True, init=False)
class Unique:
    """No two items of a list agree on all these attributes or, with none given, are equal."""

    keys: tuple[str, ...]

    def __init__(self, *keys: str) -> None:
        object.__setattr__(self, "keys", keys)


@dataclass(frozen=True)
class Rule:
    """A check on one value that the other constraints cannot express."""

    check: Callable[[Any], Iterable[Violation]]


NOT_LEFT_EMPTY = Rule(
    lambda items: [] if items else [((), "must not be empty: without it, nothing is restricted")]
)
"""For a list that restricts who gets in. It is not in the CRD, so stored objects can still be updated."""

Constraint = Length | Range | Pattern | OneOf | Unique | Rule


@dataclass(frozen=True)
class Looser:
    """Constraints that replace a field's others in the given API versions.

    They also apply to whatever comes from an API server, which may have admitted the object
    under any version, release or channel of the CRD.
    """

    constraints: tuple[Constraint, ...]
    versions: tuple[str, ...] = ()
    optional: bool = False


@dataclass(frozen=True)
class RefersTo:
    """Marks a string as the name of another object. `api/references.py` finds references by this mark.

    The record's `namespace` and `port` apply, if it has them. A Secret's name may be `namespace/name`.
    """

    kind: str = ""
    """Empty if the record has a `kind` field."""
    whole_record: bool = False
    """The record is nothing but the reference, so an error in any of its fields is about the reference."""
    is_dependency: bool = True
    """False if the target cannot arrive late, or is not needed to serve."""


class AttachesTo:
    """Marks a field whose references are the parents or targets that the object attaches to."""


def repeats(keys: Iterable[Hashable]) -> Iterator[tuple[int, int]]:
    """Yield the position of each repeated key and of its first use. `None` never repeats."""
    first: dict[Hashable, int] = {}
    for position, key in enumerate(keys):
        if key is not None and first.setdefault(key, position) != position:
            yield position, first[key]


def check_union(
    selector: str, chosen: str, members: Iterable[tuple[str, str, object]]
) -> Iterator[Violation]:
    """Of `members` (selector value, field name, field value), the chosen one alone must be set."""
    for choice, field, value in members:
        if choice == chosen and value is None:
            yield (field,), f"is required when {selector} is {choice}"
        elif choice != chosen and value is not None:
            yield (field,), f"is allowed only when {selector} is {choice}"
