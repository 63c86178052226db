"""Which files the user's paths stand for. All paths here are absolute, with their symlinks unresolved."""

import enum
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from isoline.files.errors import ManifestError

STANDARD_INPUT = "-"


def is_visible(name: str) -> bool:
    """False for editors' temporary files, and for the `..data` of a mounted ConfigMap."""
    return not name.startswith((".", "#"))


def is_manifest_name(name: str) -> bool:
    return is_visible(name) and name.lower().endswith((".yaml", ".yml", ".json"))


def absolute(path: str | os.PathLike[str]) -> Path:
    path = Path(path).absolute()
    if ".." not in path.parts:
        return path
    end = len(path.parts) - path.parts[::-1].index("..")
    return Path(os.path.realpath(Path(*path.parts[:end])), *path.parts[end:])


def file_mode(path: Path) -> int:
    """The mode of the path's target, or 0 if that is missing or inaccessible."""
    try:
        return path.stat().st_mode
    except OSError:
        return 0


class Entry(enum.Enum):
    MANIFEST = "a file to read, or a folder that cannot be listed"
    FOLDER = "a folder to search"
    DANGLING = "a link that may lead to a folder later"


class PathSet:
    """A set of paths that finds those under a folder without looking at the others."""

    def __init__(self) -> None:
        self._members: set[Path] = set()
        self._children: dict[Path, set[Path]] = {}

    def add(self, path: Path) -> None:
        self._members.add(path)
        while (parent := path.parent) != path and path not in self._children.setdefault(parent, set()):
            self._children[parent].add(path)
            path = parent

    def discard(self, path: Path) -> None:
        self._members.discard(path)
        while path not in self._members and not self._children.get(path):
            self._children.pop(path, None)
            if path.parent not in self._children:
                return
            self._children[path.parent].discard(path)
            path = path.parent

    def under(self, path: Path) -> list[Path]:
        """The members at or below `path`."""
        reached = [path]
        for each in reached:
            reached.extend(self._children.get(each, ()))
        return [each for each in reached if each in self._members]


class Tree:
    """The named files and folders (the roots) and what is in them."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        self.roots: dict[Path, Path] = {}
        """Each root, and how the user spelt it."""
        self.streams: list[str] = []
        """Standard input and pipes, which can be read just once."""
        self._root_set = PathSet()
        for path in dict.fromkeys(os.fspath(each) for each in paths):
            if path == STANDARD_INPUT or not _is_file_or_folder(path):
                self.streams.append(path)
            else:
                self.roots.setdefault(root := absolute(path), Path(path))
                self._root_set.add(root)

    def name(self, path: Path) -> str:
        """The path as the user would write it."""
        root = self._root_of(path)
        return str(path if root is None else self.roots[root] / path.relative_to(root))

    def roots_under(self, path: Path) -> list[Path]:
        return self._root_set.under(path)

    def files(self, path: Path) -> set[Path]:
        """The manifests at or below `path`, and the folders there that cannot be listed."""
        tops = {path, *self.roots_under(path)}
        return {found for top in tops for found, entry in self.walk(top) if entry is Entry.MANIFEST}

    def walk(self, path: Path) -> Iterator[tuple[Path, Entry]]:
        """Yield the manifests and folders at or below `path`. A folder is yielded before it is listed."""
        root = self._root_of(path)
        if root is None or not all(map(is_visible, path.parts[len(root.parts) :])):
            return
        pending = [path]
        while pending:
            path = pending.pop()
            mode = file_mode(path)
            if not stat.S_ISDIR(mode):
                is_wanted = path == root or is_manifest_name(path.name)
                if is_wanted and stat.S_ISREG(mode):
                    yield path, Entry.MANIFEST
                elif not mode and _may_exist(path):
                    yield path, Entry.MANIFEST if is_wanted else Entry.DANGLING
            elif not _is_loop(path, root):
                yield path, Entry.FOLDER
                try:
                    pending.extend(entry for entry in path.iterdir() if is_visible(entry.name))
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError:
                    yield path, Entry.MANIFEST

    def _root_of(self, path: Path) -> Path | None:
        if path in self.roots:
            return path
        return next((parent for parent in path.parents if parent in self.roots), None)


def _is_file_or_folder(path: str) -> bool:
    if not path:
        raise ManifestError("a path must not be empty")
    try:
        mode = Path(path).stat().st_mode
    except OSError as error:
        raise ManifestError(f"{path}: {str(error.strerror).lower()}") from None
    return stat.S_ISREG(mode) or stat.S_ISDIR(mode)


def _may_exist(path: Path) -> bool:
    """True for a dangling link or an inaccessible name, which should be reported and not skipped."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _is_loop(folder: Path, root: Path) -> bool:
    """Whether this is a symlink to a folder that the walk is inside, or to a parent of one."""
    if folder == root or not folder.is_symlink():
        return False
    target = os.path.realpath(folder)
    ancestors = folder.parents[: len(folder.parts) - len(root.parts)]
    return any(Path(os.path.realpath(step)).is_relative_to(target) for step in ancestors)
