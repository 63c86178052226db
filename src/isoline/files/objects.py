"""The objects in one file, and the lines that their fields are on."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from isoline.api.decode import decode
from isoline.api.kinds import KINDS
from isoline.api.schema.declarations import Problem, ProblemKind
from isoline.api.schema.resource import Resource
from isoline.files.document import Document, Outline
from isoline.files.errors import FileError, FileErrorKind, ParseError
from isoline.files.parse import parse
from isoline.identity import FieldPath

_GROUPS = tuple({f"{kind.group}/" for kind in KINDS if kind.group})
_unpack = functools.lru_cache(maxsize=1)(msgspec.msgpack.decode)

Inspector = Callable[[str, Document], None]
"""Called with the file name and the raw document of each object, whatever its kind."""


class Definition(NamedTuple):
    """An object at one place in a file."""

    file: str
    line: int
    resource: Resource
    packed_outline: bytes
    """As msgpack, which takes a tenth of the memory. It is unpacked only to locate a finding."""

    def line_of(self, field: FieldPath) -> int:
        """The line of the field or, if it is absent, of its nearest ancestor."""
        return line_of(_unpack(self.packed_outline), field)


def line_of(outline: Outline, field: FieldPath) -> int:
    line, children = outline
    for step in field:
        try:
            line, children = children[step]
        except (LookupError, TypeError):
            break
    return line


def read_objects(
    file: str, content: bytes, on_line: Callable[[int], None] | None = None, inspect: Inspector | None = None
) -> tuple[list[Definition], list[FileError]]:
    """Return our kinds' objects and the errors of those without an identity, or raise `ParseError`.

    `on_line` is called with the line of each object.
    """
    definitions, errors = [], []
    for document in parse(content):
        if not isinstance(document.value, dict | list | None):
            raise ParseError(document.outline[0], "expected a Kubernetes object, but found plain text")
        for value, (line, children), duplicates in _flatten(document):
            if on_line is not None:
                on_line(line)
            if inspect is not None:
                inspect(file, Document(value, (line, children), duplicates))
            resource = decode(value, [_duplicate(path) for path in duplicates if not _is_skipped(path)])
            if resource is not None and resource.metadata.name:
                outline = (line, _without_server_fields(children))
                definitions.append(Definition(file, line, resource, msgspec.msgpack.encode(outline)))
            elif message := _why_unidentified(value, resource):
                errors.append(FileError(file, line, message, FileErrorKind.UNIDENTIFIED))
    return definitions, errors


def _flatten(document: Document) -> Iterator[Document]:
    """Yield the mappings in a document, taking apart `List` kinds and bare lists."""
    value, (_, children), duplicates = document
    if isinstance(value, list):
        yield from _items(value, children, duplicates, {})
    elif not isinstance(value, dict):
        return
    elif not _is_list(value):
        yield document
    elif value["items"] is not None:
        line, outlines = children["items"]
        if not isinstance(value["items"], list) or ("items",) in duplicates:
            raise ParseError(line, "items must be one list of objects; put '---' between documents")
        # An API server leaves these two out of the items of a typed list.
        kind = value["kind"].removesuffix("List") if value["kind"].endswith("List") else ""
        implied = {"apiVersion": value.get("apiVersion"), "kind": kind} if kind else {}
        inside = [path[1:] for path in duplicates if path[0] == "items"]
        yield from _items(value["items"], outlines, inside, implied)


def _is_list(value: dict[str, Any]) -> bool:
    kind = value.get("kind")
    if not isinstance(kind, str) or "items" not in value:
        return False
    return kind == "List" or isinstance(value["items"], list)  # kubectl goes by `items` alone.


def _items(
    items: list[Any], outlines: list[Any], duplicates: list[FieldPath], implied: dict[str, Any]
) -> Iterator[Document]:
    by_item: dict[str | int, list[FieldPath]] = {}
    for path in duplicates:
        by_item.setdefault(path[0], []).append(path[1:])
    for position, item in enumerate(items):
        if isinstance(item, dict):
            yield from _flatten(Document(implied | item, outlines[position], by_item.get(position, [])))


def _duplicate(path: FieldPath) -> Problem:
    message = "is written twice, and the last value wins"
    if path in (("apiVersion",), ("kind",)):
        message += "; is a '---' missing between two objects?"
    return Problem(path, message, ProblemKind.DUPLICATE_KEY)


def _is_skipped(path: FieldPath) -> bool:
    return path[:1] == ("status",) or path[:2] == ("metadata", "managedFields")


def _without_server_fields(children: dict[str, Any]) -> dict[str, Any]:
    kept = {key: outline for key, outline in children.items() if key != "status"}
    line, metadata = kept["metadata"]
    if "managedFields" in metadata:
        kept["metadata"] = (
            line,
            {key: outline for key, outline in metadata.items() if key != "managedFields"},
        )
    return kept


def _why_unidentified(value: dict[str, Any], resource: Resource | None) -> str | None:
    """Return `None` for what is simply not ours, such as a Deployment or a chart's values."""
    if resource is not None:
        metadata = value.get("metadata")
        if isinstance(metadata, dict) and metadata.get("name") not in (None, ""):
            return f"{resource.kind}: metadata.name: must be a string; put it in quotes"
        return f"{resource.kind}: metadata.name: is required"
    api_version, kind = value.get("apiVersion"), value.get("kind")
    if (kind and isinstance(kind, str)) or not isinstance(api_version, str):
        return None
    is_manifest = "metadata" in value or api_version.startswith(_GROUPS)
    return "kind: is required" if is_manifest else None
