"""Assembles a parser's events into plain data, noting lines and duplicate keys and enforcing limits."""

from itertools import chain
from typing import Any, NamedTuple

from isoline.files.errors import ParseError
from isoline.files.scalars import as_key
from isoline.identity import FieldPath

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 500_000
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

MERGE = object()
"""Stands for the key `<<`."""

Outline = tuple[int, Any]
"""A value's line, and its children's outlines by key or position (`None` for a scalar)."""


class Document(NamedTuple):
    value: Any
    outline: Outline
    duplicates: list[FieldPath]


class _Open:
    """A list or mapping whose end has not come yet."""

    __slots__ = ("anchor", "children", "key", "key_line", "line", "merged", "value")

    def __init__(self, value: Any, children: Any, line: int, anchor: str | None) -> None:
        self.value, self.children, self.line, self.anchor = value, children, line, anchor
        self.key: Any = None
        self.key_line = 0
        self.merged: set[str] | None = None


class DocumentBuilder:
    """Builds the documents of one file. An alias shares its anchor's value, but counts in full.

    A megabyte can hold half a million values, so each costs as few calls as it can.
    """

    def __init__(self) -> None:
        self.finished: list[Document] = []
        """The caller empties it."""
        self._stack: list[_Open] = []
        self._anchors: dict[str, tuple[Any, Any]] = {}
        self._duplicates: list[FieldPath] = []
        self._aliased = 0

    def add(self, value: Any, line: int, anchor: str | None = None, children: Any = None) -> None:
        """Add a scalar, or a whole list or mapping with the outlines of its `children`."""
        if anchor is not None:
            self._anchors[anchor] = value, children
        if not self._stack:
            self.finished.append(Document(value, (line, children), self._duplicates))
            self._anchors, self._duplicates = {}, []
            return
        parent = self._stack[-1]
        key, held = parent.key, parent.value
        if type(held) is list:
            held.append("<<" if value is MERGE else value)
            parent.children.append((line, children))
        elif key is None:
            parent.key = value if type(value) is str or value is MERGE else _key(value, line)
            parent.key_line = line
        elif key is MERGE:
            _merge(parent, value, children)
            parent.key = None
        else:
            if key in held:
                self._note_overwrite(parent)
            held[key] = "<<" if value is MERGE else value
            parent.children[key] = (parent.key_line, children)
            parent.key = None

    def open(self, is_mapping: bool, line: int, anchor: str | None = None) -> None:
        if len(self._stack) >= MAX_DEPTH:
            raise ParseError(line, _TOO_DEEP)
        if anchor is not None:
            self._anchors.pop(anchor, None)
        self._stack.append(_Open({}, {}, line, anchor) if is_mapping else _Open([], [], line, anchor))

    def close(self) -> None:
        done = self._stack.pop()
        self.add(done.value, done.line, done.anchor, done.children)

    def alias(self, anchor: str, line: int) -> None:
        if anchor not in self._anchors:
            raise ParseError(
                line, "this alias has no finished anchor before it; quote text that starts with '*'"
            )
        value, children = self._anchors[anchor]
        size, height = _size_and_height(value)
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise ParseError(line, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        if len(self._stack) + height > MAX_DEPTH:
            raise ParseError(line, _TOO_DEEP)
        self.add(value, line, None, children)

    def _note_overwrite(self, mapping: _Open) -> None:
        if mapping.merged and mapping.key in mapping.merged:
            mapping.merged.remove(mapping.key)
            return
        steps = (len(each.value) if each.key is None else each.key for each in self._stack)
        self._duplicates.append(tuple(step for step in steps if step is not MERGE))


def _size_and_height(value: Any) -> tuple[int, int]:
    """Long text counts as several values. `MAX_ALIASED_VALUES` bounds the cost of all these walks."""
    size, height, level = 0, 0, [value]
    while level:
        size += len(level) + sum(len(each) // 256 for each in level if type(each) is str)
        nested = [each for each in level if type(each) is list or type(each) is dict]
        height += bool(nested)
        level = [*chain(*nested, *(each.values() for each in nested if type(each) is dict))]
    return size, height


def _key(value: Any, line: int) -> str:
    if value is None:
        raise ParseError(line, "a key must not be empty or null")
    if isinstance(value, dict | list):
        raise ParseError(line, "a key must be plain text; if this is a {{ template }}, render it first")
    return as_key(value)


def _merge(mapping: _Open, value: Any, children: Any) -> None:
    """As in kubectl, a merge overrides the keys before it, and the first of several sources wins."""
    sources = (
        zip(value, (each[1] for each in children), strict=True)
        if type(value) is list
        else [(value, children)]
    )
    if mapping.merged is None:
        mapping.merged = set()
    for source, outlines in reversed(list(sources)):
        if type(source) is not dict:
            raise ParseError(mapping.key_line, "'<<' needs a mapping or a list of mappings")
        mapping.merged |= source.keys() - mapping.value.keys()
        mapping.value.update(source)
        mapping.children.update(outlines)
