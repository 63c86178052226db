"""Read a YAML file into a typed record, with errors that name the file, the line and the key."""

import contextlib
import difflib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect
import yaml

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
            text = _without_json_tabs(path.read_bytes() if text is None else text)
            # Not `files.parse`: it follows kubectl, which reads `y`, `1e3` and `<<` differently.
            documents = zip(yaml.compose_all(text, yaml.SafeLoader), yaml.safe_load_all(text), strict=True)
            filled = [(root, content) for root, content in documents if content is not None]
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ConfigError(f"{path}:{line}: not valid YAML: {error.problem}") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise ConfigError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
        if len(filled) > 1:
            line = filled[1][0].start_mark.line + 1
            raise ConfigError(f"{path}:{line}: a second document; keep all keys in one")
        self._root: yaml.Node | None = filled[0][0] if filled else None
        self._content = filled[0][1] if filled else None
        self._refuse_duplicates(self._root, set())

    def content(self) -> Any:
        try:
            return {} if self._content is None else _plain(self._content)
        except RecursionError:
            raise self.error([], "an alias contains itself") from None

    def decode(self, content: Any, record: type[T]) -> T:
        try:
            return msgspec.convert(content, record, str_keys=True)
        except msgspec.ValidationError as error:
            problem = _PROBLEM.fullmatch(str(error))
            assert problem
            keys: list[str | int] = [key or int(index) for key, index in _STEP.findall(problem["path"] or "")]
            raise self.error(*_reworded(record, keys, problem["text"])) from None

    def error(self, keys: Sequence[str | int], message: str) -> ConfigError:
        return ConfigError(self.located(keys, message))

    def located(self, keys: Sequence[str | int], message: str) -> str:
        node, line = self._root, 1
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                name, node = next((pair for pair in node.value if pair[0].value == key), (None, None))
                line = name.start_mark.line + 1 if name else line
            elif isinstance(node, yaml.SequenceNode) and isinstance(key, int):
                node = node.value[key]
                line = node.start_mark.line + 1
        return ": ".join(filter(None, [f"{self._path}:{line}", format_field(tuple(keys)), message]))

    def _refuse_duplicates(self, node: yaml.Node | None, visited: set[int]) -> None:
        if not isinstance(node, yaml.CollectionNode) or id(node) in visited:
            return
        visited.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self._refuse_duplicates(item, visited)
            return
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise ConfigError(f"{self._path}:{key.start_mark.line + 1}: {key.value}: set twice")
            seen.add(str(key.value))
            self._refuse_duplicates(value, visited)


def _without_json_tabs(text: bytes) -> bytes:
    """YAML forbids tabs as indentation, and valid JSON has them nowhere else."""
    with contextlib.suppress(ValueError):
        json.loads(text.decode("utf-8-sig"))
        return text.replace(b"\t", b" ")
    return text


def _plain(value: Any) -> Any:
    """Keys become strings, as in JSON, and a key with no value counts as left out."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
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
