"""Loads objects from files and folders, and reloads only the files that change."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from isoline.api.schema.resource import Resource
from isoline.files.errors import FileError, FileErrorKind, ParseError
from isoline.files.objects import Definition, Inspector, read_objects
from isoline.files.parse import MAX_BYTES
from isoline.files.tree import STANDARD_INPUT, PathSet, Tree, absolute
from isoline.identity import FieldPath, Ref

Changes = dict[Ref, Resource | None]
"""New and changed objects, and `None` for each one that is gone."""

_OnLine = Callable[[int], None] | None


class Manifests:
    """Raises `ManifestError` if one of `paths` does not exist. `-` is standard input."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], inspect: Inspector | None = None) -> None:
        self._tree = Tree(paths)
        self._inspect = inspect
        self._known = PathSet()
        self._by_file: dict[Path, list[Definition]] = {}
        self._by_ref: dict[Ref, list[Definition]] = {}
        """Each list is sorted by file and line. The last definition wins, as under `kubectl apply`."""
        self._file_errors: dict[Path, list[FileError]] = {}
        self._duplicates: dict[Ref, list[FileError]] = {}
        self._before: Changes = {}
        """The state of each touched object before the current load or reload."""

    @property
    def errors(self) -> list[FileError]:
        """What is wrong with the files now, by file and line."""
        groups = (*self._file_errors.values(), *self._duplicates.values())
        return sorted((error for group in groups for error in group), key=lambda error: error[:3])

    def locate(self, ref: Ref, field: FieldPath = ()) -> tuple[str, int]:
        """The file and line of a field or its nearest ancestor. An unknown `ref` raises `KeyError`."""
        definition = self._by_ref[ref][-1]
        return definition.file, definition.line_of(field)

    def load(self, progress: Callable[[int, int], None] | None = None) -> Changes:
        """Read everything for the first time, calling `progress` with bytes read and total bytes."""
        files = sorted({file for root in self._tree.roots for file in self._tree.files(root)})
        piped = {Path(name): _read(Path(name)) for name in self._tree.streams}
        sizes = {file: _size(file) for file in files}
        sizes |= {path: len(content) if isinstance(content, bytes) else 0 for path, content in piped.items()}
        done, total = 0, sum(sizes.values())
        for path, size in sizes.items():
            content = piped[path] if path in piped else _read(path)
            on_line = None if progress is None else _line_progress(progress, content, done, size, total)
            self._update(path, content, on_line)
            done += size
            if progress is not None:
                progress(done, total)
        for file in files:
            self._known.add(file)
        return self._take_changes()

    def reload(
        self,
        paths: Iterable[str | os.PathLike[str]],
        is_unsettled: Callable[[Path, bool], bool] | None = None,
    ) -> Changes:
        """Read these files and folders again.

        Pass the watcher's `is_unsettled`: a writer may start on a file after the watcher has
        reported it, and then what was read must be thrown away.
        """
        found: set[Path] = set()
        known: set[Path] = set()
        for path in map(absolute, paths):
            found |= self._tree.files(path)
            known.update(self._known.under(path))
        for path in sorted(found | known):
            # A folder that cannot be listed is itself in `found`, and its files must not count as deleted.
            exists = path in found or any(parent in found and parent.is_dir() for parent in path.parents)
            content = _read(path) if exists else None
            is_blank = not content or isinstance(content, FileNotFoundError)
            if is_unsettled is not None and is_unsettled(path, is_blank):
                continue
            self._update(path, content)
            if exists:
                self._known.add(path)
            else:
                self._known.discard(path)
        return self._take_changes()

    def _update(self, path: Path, content: bytes | OSError | None, on_line: _OnLine = None) -> None:
        name = "<stdin>" if str(path) == STANDARD_INPUT else self._tree.name(path)
        definitions = self._by_file.get(path, [])
        errors: list[FileError] = []
        if content is None or isinstance(content, FileNotFoundError | NotADirectoryError):
            definitions = []
        if isinstance(content, OSError):
            message = f"cannot be read: {str(content.strerror).lower()}"
            errors = [FileError(name, 1, message, FileErrorKind.UNREADABLE)]
        elif content is not None:
            definitions, errors = _parse_or_keep(name, content, definitions, on_line, self._inspect)
        self._define(path, name, definitions)
        self._file_errors.pop(path, None)
        if errors:
            self._file_errors[path] = errors

    def _define(self, path: Path, name: str, definitions: list[Definition]) -> None:
        old, new = _group(self._by_file.pop(path, [])), _group(definitions)
        for ref in old.keys() | new.keys():
            if old.get(ref) == new.get(ref):
                # Keep the old record, which the compiler already holds.
                new[ref] = old[ref]
                continue
            candidates = self._by_ref.setdefault(ref, [])
            self._before.setdefault(ref, candidates[-1].resource if candidates else None)
            if ref in old:
                candidates[:] = (each for each in candidates if each.file != name)
            candidates += new.get(ref, ())
        if new:
            self._by_file[path] = [definition for group in new.values() for definition in group]

    def _take_changes(self) -> Changes:
        changes: Changes = {}
        for ref, before in self._before.items():
            candidates = self._by_ref[ref]
            candidates.sort(key=lambda definition: (definition.file, definition.line))
            self._duplicates.pop(ref, None)
            if not candidates:
                del self._by_ref[ref]
            elif len(candidates) > 1:
                self._duplicates[ref] = _duplicate_errors(candidates)
            if (now := candidates[-1].resource if candidates else None) != before:
                changes[ref] = now
        self._before = {}
        return dict(sorted(changes.items()))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _line_progress(
    progress: Callable[[int, int], None], content: bytes | OSError, done: int, size: int, total: int
) -> _OnLine:
    """Report progress within one file, since the whole input is often a single file."""
    lines = content.count(b"\n") + 1 if isinstance(content, bytes) else 1
    return lambda line: progress(done + size * min(line, lines) // lines, total)


def _read(path: Path) -> bytes | OSError:
    try:
        if str(path) == STANDARD_INPUT:
            return _read_bounded(sys.stdin.buffer)
        with path.open("rb") as file:
            return _read_bounded(file)
    except OSError as error:
        return error


def _read_bounded(file: BinaryIO) -> bytes:
    """Stop soon after the size limit, without asking for that much memory for every small file."""
    chunks: list[bytes] = []
    while len(chunks) <= MAX_BYTES // 2**16 and (chunk := file.read(2**16)):
        chunks.append(chunk)
    return b"".join(chunks)


def _parse_or_keep(
    name: str, content: bytes, previous: list[Definition], on_line: _OnLine, inspect: Inspector | None
) -> tuple[list[Definition], list[FileError]]:
    try:
        definitions, errors = read_objects(name, content, on_line, inspect)
    except ParseError as error:
        return previous, [FileError(name, error.line, error.message, FileErrorKind.UNPARSABLE)]
    if errors:
        # An object without a kind or name may be any of the missing ones, so keep them all.
        present = {definition.resource.ref for definition in definitions}
        definitions += [definition for definition in previous if definition.resource.ref not in present]
    return definitions, errors


def _group(definitions: list[Definition]) -> dict[Ref, list[Definition]]:
    groups: dict[Ref, list[Definition]] = {}
    for definition in definitions:
        groups.setdefault(definition.resource.ref, []).append(definition)
    return groups


def _duplicate_errors(candidates: list[Definition]) -> list[FileError]:
    *losers, winner = candidates
    ref, place = winner.resource.ref, f"{winner.file}:{winner.line}"
    errors = []
    for loser in losers:
        if loser.resource != winner.resource:
            message = f"{ref} is defined differently at {place}, which wins"
            errors.append(FileError(loser.file, loser.line, message, FileErrorKind.CONFLICT, ref))
        elif loser.line != winner.line or os.path.realpath(loser.file) != os.path.realpath(winner.file):
            message = f"{ref} is defined again, identically, at {place}"
            errors.append(FileError(loser.file, loser.line, message, FileErrorKind.REPEAT, ref))
    return errors
