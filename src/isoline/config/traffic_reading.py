"""Reads the traffic keys as leniently as Contour does, and notes those that have no effect here."""

import typing
from typing import Any

from isoline.api.schema.declarations import Record
from isoline.api.schema.problem import Problem
from isoline.api.schema.reading import fields_of, record_reader, unwrap
from isoline.config.traffic_keys import TrafficKeys
from isoline.identity import FieldPath

TOP_KEYS = frozenset(field.key for field in fields_of(TrafficKeys, "")) | TrafficKeys.ignored


def read_traffic_keys(content: dict[str, Any]) -> tuple[TrafficKeys, list[Problem], list[FieldPath]]:
    """The keys, what is wrong with them, and which of them are ignored."""
    problems: list[Problem] = []
    ignored: list[FieldPath] = []
    keys = record_reader(TrafficKeys, "")(_adapted(content, TrafficKeys, (), ignored), (), problems)
    return keys, problems, ignored


def _adapted(value: Any, expected: Any, path: FieldPath, ignored: list[FieldPath]) -> Any:
    """Numbers become text where text is wanted, as in `minimum-protocol-version: 1.3`."""
    if expected is str and isinstance(value, int | float):
        return str(value).lower()
    if typing.get_origin(expected):
        member = unwrap(typing.get_args(expected)[0], "")[0]
        if isinstance(value, list):
            return [_adapted(item, member, (*path, at), ignored) for at, item in enumerate(value)]
        if isinstance(value, dict):
            return {key: _adapted(item, member, (*path, key), ignored) for key, item in value.items()}
    elif isinstance(value, dict) and issubclass(expected, Record):
        types = {field.key: field.type for field in fields_of(expected, "")}
        ignored += ((*path, key) for key in value if key in expected.ignored)
        return {
            key: _adapted(item, types.get(key, object), (*path, key), ignored) for key, item in value.items()
        }
    return value
