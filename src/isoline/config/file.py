"""Read a YAML file into a typed record, with errors that name the file, the line and the key."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from isoline.files.document import Document
from isoline.files.errors import ParseError
from isoline.files.objects import line_of
from isoline.files.parse import parse
from isoline.identity import format_field

T = TypeVar("T")

_PROBLEM = re.compile(r"(?P<text>.*?)(?: - at `(?P<of_key>key` in `)?\$(?P<path>.*)`)?", re.DOTALL)
_UNKNOWN_KEY = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")


class ConfigError(Exception):
    """The settings are unusable. The text says what to change."""


class ConfigFile:
    def __init__(self, path: Path, text: bytes | None = None) -> None:
        """With `text`, the path is only its name in messages."""
        self._path = path
        try:
            documents = parse(path.read_bytes() if text is None else text)
            filled = [each for each in documents if each.value is not None]
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        except ParseError as error:
            raise ConfigError(f"{path}:{error.line}: {error.message}") from None
        if len(filled) > 1:
            raise ConfigError(f"{path}:{filled[1].outline[0]}: a second document; keep all keys in one")
        self._document = filled[0] if filled else Document({}, (1, {}), [])
        for keys in self._document.duplicates:
            raise self.error(keys, "set twice")

    def content(self) -> Any:
        return _plain(self._document.value)

    def decode(self, content: Any, record: type[T]) -> T:
        try:
            return msgspec.convert(content, record, str_keys=True)
        except msgspec.ValidationError as error:
            problem = _PROBLEM.fullmatch(str(error))
            assert problem
            keys: list[str | int] = [key or int(index) for key, index in _STEP.findall(problem["path"] or "")]
            raise self.error(*_reworded(record, keys, problem["text"])) from None

    def error(self, keys: Sequence[str | int], message: str) -> ConfigError:
        return ConfigError(self.remark(keys, message))

    def remark(self, keys: Sequence[str | int], message: str) -> str:
        line = line_of(self._document.outline, tuple(keys))
        return ": ".join(filter(None, [f"{self._path}:{line}", format_field(tuple(keys)), message]))


def _plain(value: Any) -> Any:
    """A key with no value counts as left out."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _reworded(record: type, keys: list[str | int], text: str) -> tuple[list[str | int], str]:
    """Say what would be right, where msgspec says only what is wrong."""
    expected = _type_at(record, keys)
    if (unknown := _UNKNOWN_KEY.fullmatch(text)) and isinstance(expected, msgspec.inspect.StructType):
        known = [field.encode_name for field in expected.fields]
        close = difflib.get_close_matches(unknown[1], known, n=1)
        advice = f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
        return [*keys, unknown[1]], f"unknown key; {advice}"
    if isinstance(expected, msgspec.inspect.LiteralType):
        return keys, f"must be one of {', '.join(map(str, expected.values))}"
    if isinstance(expected, msgspec.inspect.Metadata) and expected.extra_json_schema:
        return keys, f"must be {expected.extra_json_schema['description']}"
    return keys, text[:1].lower() + text[1:].replace("`", "")


def _type_at(record: type, keys: list[str | int]) -> msgspec.inspect.Type:
    found = msgspec.inspect.type_info(record)
    for key in keys:
        if isinstance(found, msgspec.inspect.StructType):
            found = next(field.type for field in found.fields if field.encode_name == key)
        elif isinstance(found, msgspec.inspect.VarTupleType):
            found = found.item_type
    return found
