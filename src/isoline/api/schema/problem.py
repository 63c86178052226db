"""A way in which an object departs from its schema."""

import enum

import msgspec

from isoline.identity import FieldPath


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
