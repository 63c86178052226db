"""Reads a manifest and remembers what was read, so that no field is dropped unnoticed."""

from collections.abc import Iterator
from typing import Any, TypeVar

from isoline.convert.manifests import UnconvertibleError
from isoline.model.record import Origin

T = TypeVar("T")

_TYPES = {str: "a string", int: "a whole number", bool: "true or false", list: "a list", dict: "a mapping"}


class Fields:
    """A mapping in a manifest. A value of the wrong type raises `UnconvertibleError`."""

    def __init__(self, origin: Origin, value: object) -> None:
        if not isinstance(value, dict):
            raise UnconvertibleError(origin, "must be a mapping")
        self.origin = origin
        self._values = {str(key): each for key, each in value.items() if each is not None}
        self._read: dict[str, list[Fields]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def copy(self) -> "Fields":
        """For a look that does not count as reading."""
        return Fields(self.origin, self._values)

    def error(self, key: str, message: str) -> UnconvertibleError:
        return UnconvertibleError(self.origin.at(key), message)

    def raw(self, key: str, default: Any = None) -> Any:
        """For a value that goes into a field of ours, whose schema then checks it."""
        self._read[key] = []
        return self._values.get(key, default)

    def get(self, key: str, default: T) -> T:
        if type(value := self.raw(key, default)) is not type(default):
            raise self.error(key, f"must be {_TYPES[type(default)]}")
        return value

    def text(self, key: str) -> str:
        if not (value := self.get(key, "")):
            raise self.error(key, "is required")
        return value

    def texts(self, key: str) -> list[str]:
        values: list[str] = self.get(key, [])
        if not all(isinstance(each, str) for each in values):
            raise self.error(key, "must be a list of strings")
        return values

    def child(self, key: str) -> "Fields":
        if not self._read.get(key):
            self._read[key] = [Fields(self.origin.at(key), self._values.get(key, {}))]
        return self._read[key][0]

    def children(self, key: str) -> list["Fields"]:
        values: list[object] = self.get(key, [])
        self._read[key] = [Fields(self.origin.at(key, i), each) for i, each in enumerate(values)]
        return self._read[key]

    def only(self, key: str) -> "Fields":
        if len(children := self.children(key)) != 1:
            raise self.error(key, "can be carried only with exactly one entry")
        return children[0]

    def unread(self, *keys: str) -> Iterator[Origin]:
        """Under `keys`, or else under all. A switch that is off asks for nothing."""
        for key in keys or self._values:
            if key in self._read:
                yield from (origin for child in self._read[key] for origin in child.unread())
            elif self._values[key] is not False:
                yield self.origin.at(key)
