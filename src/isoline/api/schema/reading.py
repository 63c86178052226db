"""Turns plain data into records, enforcing what `declarations.py` lets them declare.

Each type is compiled once into a reader. A reader never raises: it appends to a list of problems
and returns what it could make of the value, or `UNREADABLE` when that has the wrong type.
"""

import base64
import functools
import types
import typing
from collections.abc import Callable, Hashable, Iterable
from typing import Annotated, Any, NamedTuple

import msgspec

from isoline.api.schema.constraints import Check, add_violations, compile_check
from isoline.api.schema.declarations import (
    Constraint,
    FrozenMap,
    IntOrString,
    Looser,
    Problem,
    ProblemKind,
    Range,
    Record,
)
from isoline.api.schema.spelling import nearest
from isoline.identity import FieldPath

Reader = Callable[[Any, FieldPath, list[Problem]], Any]

ADMITTED = "admitted"
"""Used in place of a version when an API server has accepted the object. Every `Looser` applies."""

UNREADABLE: Any = object()

_RECENT_VALUES, _SHORT_TEXT, _SHORT_LIST, _SHORT_PACKED = 64, 63, 4, 1024
_pack = msgspec.msgpack.Encoder().encode

_TYPE_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a mapping",
    type(None): "empty",
}


class Field(NamedTuple):
    """A record's field as one API version has it."""

    key: str
    attribute: str
    type: Any
    """Without `Annotated` and `| None`."""
    constraints: tuple[Constraint, ...]
    required: bool
    default: Any
    """For a required field, the zero that stands in for a missing value."""


def fields_of(record: type[Record], version: str) -> list[Field]:
    fields = []
    for field in msgspec.structs.fields(record):
        if field.name in record.derived:
            continue
        bare, constraints, optional = unwrap(field.type, version)
        default = zero(bare) if field.required else field.default
        required = field.required and not optional
        fields.append(Field(field.encode_name, field.name, bare, constraints, required, default))
    return fields


def marks_of(annotation: Any) -> tuple[Any, list[Any]]:
    """Split an annotation into its bare type and all that `Annotated` adds to it."""
    marks: list[Any] = []
    while (origin := typing.get_origin(annotation)) in (Annotated, typing.Union, types.UnionType):
        if origin is Annotated:
            annotation, *more = typing.get_args(annotation)
            marks = more + marks
        else:
            (annotation,) = (member for member in typing.get_args(annotation) if member is not type(None))
    return annotation, marks


def unwrap(annotation: Any, version: str) -> tuple[Any, tuple[Constraint, ...], bool]:
    """Split an annotation into its bare type, its constraints, and whether `version` makes it optional."""
    annotation, marks = marks_of(annotation)
    for mark in marks:
        if isinstance(mark, Looser) and (version == ADMITTED or version in mark.versions):
            return annotation, mark.constraints, mark.optional
    return annotation, tuple(mark for mark in marks if isinstance(mark, Constraint)), False


@functools.cache
def zero(bare: Any) -> Any:
    if isinstance(bare, type) and issubclass(bare, Record):
        return bare(**{field.attribute: field.default for field in fields_of(bare, "")})
    return (typing.get_origin(bare) or bare)()


@functools.cache
def record_reader(record: type[Record], version: str) -> Reader:
    fields = fields_of(record, version)
    readers = {
        field.key: (field.attribute, _reader(field.type, field.constraints, version)) for field in fields
    }
    for key in record.default_if_empty:
        readers[key] = readers[key][0], _unless_empty(readers[key][1])
    required = [field for field in fields if field.required]
    without_default = {field.name for field in msgspec.structs.fields(record) if field.required}
    zeros = {field.attribute: field.default for field in fields if field.attribute in without_default}
    ignored = record.ignored
    read_despite_errors = [field for field in fields if field.key in record.read_despite_errors]
    checks = record.check is not Record.check
    normalizes = record.normalized is not Record.normalized

    def read(value: Any, path: FieldPath, problems: list[Problem]) -> Any:
        if type(value) is not dict:
            return _wrong_type(dict, value, path, problems)
        start = len(problems)
        values = zeros.copy()
        for key, item in value.items():
            if key in readers:
                attribute, read_item = readers[key]
                if item is not None and (item := read_item(item, (*path, key), problems)) is not UNREADABLE:
                    values[attribute] = item
            elif key not in ignored:
                problems.append(_unknown_field(str(key), path, [*readers, *ignored]))
        for field in read_despite_errors if len(problems) > start else ():
            if field.attribute not in values:
                item = _read_despite_error(field, readers[field.key][1], value, path, problems, start)
                values |= {} if item is UNREADABLE else {field.attribute: item}
        for field in required:
            if value.get(field.key) is None:
                problems.append(Problem((*path, field.key), "is required"))
        result = record(**values)
        if checks:
            add_violations(result.check(), path, problems, start)
        return result.normalized() if normalizes else result

    return read


def _read_despite_error(
    field: Field, read: Reader, record: dict[Any, Any], path: FieldPath, problems: list[Problem], start: int
) -> Any:
    misspelt = (
        each.field[-1]
        for each in problems[start:]
        if each.suggestion == field.key and each.field[:-1] == path
    )
    key = field.key if field.key in record else next(misspelt, field.key)
    item = record.get(key)
    if item is not None and typing.get_origin(field.type) is tuple and type(item) is not list:
        return read([item], (*path, field.key), problems if type(item) is dict else [])
    return UNREADABLE if item is None or key == field.key else read(item, (*path, field.key), problems)


def _reader(bare: Any, constraints: tuple[Constraint, ...], version: str) -> Reader:
    if bare is int and not any(isinstance(constraint, Range) for constraint in constraints):
        constraints = (Range(), *constraints)
    checks = [compile_check(constraint) for constraint in constraints]
    origin = typing.get_origin(bare)
    if origin is tuple:
        return _remembering(_checked(_list_reader(typing.get_args(bare)[0], version), checks))
    if origin is not None and issubclass(origin, FrozenMap):
        return _checked(_map_reader(origin, typing.get_args(bare)[0], version), checks)
    if issubclass(bare, Record):
        return _checked(record_reader(bare, version), checks)
    if bare is bytes:
        return _checked(_read_base64, checks)
    if bare is IntOrString:
        text = _scalar_reader(str, checks)
        return lambda value, path, problems: text(str(value) if type(value) is int else value, path, problems)
    if bare not in (str, int, float, bool):
        raise TypeError(f"a record cannot hold {bare!r}")
    return _scalar_reader(bare, checks)


def _unless_empty(read: Reader) -> Reader:
    return lambda value, path, problems: UNREADABLE if value == "" else read(value, path, problems)


def _checked(read: Reader, checks: list[Check]) -> Reader:
    def read_and_check(value: Any, path: FieldPath, problems: list[Problem]) -> Any:
        start = len(problems)
        value = read(value, path, problems)
        if value is not UNREADABLE:
            for check in checks:
                check(value, path, problems, start)
        return value

    return read_and_check if checks else read


def _remember(recent: dict[Any, Any], key: Hashable, value: Any) -> None:
    """Manifests repeat most values. Reusing a recent one saves both its checks and its memory."""
    if len(recent) > _RECENT_VALUES:
        recent.clear()
    recent[key] = value


def _remembering(read: Reader) -> Reader:
    """For lists. One that had no problem is not read again."""
    valid: dict[bytes, Any] = {}

    def read_once(value: Any, path: FieldPath, problems: list[Problem]) -> Any:
        if type(value) is not list or len(value) > _SHORT_LIST:
            return read(value, path, problems)
        try:
            key = _pack(value)  # Unlike equality, this tells 1 from 1.0 and True.
        except (TypeError, ValueError, OverflowError, RecursionError):
            return read(value, path, problems)
        if (items := valid.get(key)) is None:
            start = len(problems)
            items = read(value, path, problems)
            if len(problems) == start and len(key) <= _SHORT_PACKED:
                _remember(valid, key, items)
        return items

    return read_once


def _scalar_reader(expected: type, checks: list[Check]) -> Reader:
    valid: dict[str, str] = {}

    def read(value: Any, path: FieldPath, problems: list[Problem]) -> Any:
        if type(value) is str and value in valid:
            return valid[value]
        if type(value) is not expected:
            if expected is int and type(value) is float and value.is_integer():
                value = int(value)
            elif not (expected is float and type(value) is int):
                return _wrong_type(expected, value, path, problems)
        start = len(problems)
        for check in checks:
            check(value, path, problems, start)
            if len(problems) > start:
                return value
        if expected is str and len(value) <= _SHORT_TEXT:
            _remember(valid, value, value)
        return value

    return read


def _list_reader(item_annotation: Any, version: str) -> Reader:
    bare, constraints, _ = unwrap(item_annotation, version)
    read_item, blank = _reader(bare, constraints, version), zero(bare)

    def read(value: Any, path: FieldPath, problems: list[Problem]) -> Any:
        if type(value) is not list:
            return _wrong_type(list, value, path, problems)
        items = []
        for position, item in enumerate(value):
            item = read_item(item, (*path, position), problems)
            items.append(blank if item is UNREADABLE else item)
        return tuple(items)

    return read


def _map_reader(container: type[FrozenMap[Any]], value_annotation: Any, version: str) -> Reader:
    bare, constraints, _ = unwrap(value_annotation, version)
    read_entry, blank = _reader(bare, constraints, version), zero(bare)

    def read(value: Any, path: FieldPath, problems: list[Problem]) -> Any:
        if type(value) is not dict:
            return _wrong_type(dict, value, path, problems)
        entries = container()
        for key, entry in value.items():
            if entry is not None:
                entry = read_entry(entry, (*path, key), problems)
                entries[str(key)] = blank if entry is UNREADABLE else entry
        return entries

    return read


def _read_base64(value: Any, path: FieldPath, problems: list[Problem]) -> Any:
    if type(value) is not str:
        return _wrong_type(str, value, path, problems)
    try:
        return base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        problems.append(Problem(path, "must be base64"))
        return UNREADABLE


def _wrong_type(expected: type, value: Any, path: FieldPath, problems: list[Problem]) -> Any:
    # The value itself stays out of the message: it may be a secret.
    found = "a boolean" if type(value) is bool else _TYPE_NAMES.get(type(value), "something else")
    message = f"must be {_TYPE_NAMES[expected]}, not {found}"
    if expected is str and type(value) in (bool, int, float):
        message += "; put it in quotes"
    elif expected is int and type(value) is str and value.isdecimal():
        message += "; remove the quotes"
    problems.append(Problem(path, message))
    return UNREADABLE


def _unknown_field(key: str, path: FieldPath, known: Iterable[str]) -> Problem:
    return Problem((*path, key), "unknown field", ProblemKind.UNKNOWN_FIELD, nearest(key, known))
