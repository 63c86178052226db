"""Notices edits through Linux's inotify.

inotify watches real directories, but paths are reported as the user named them, with their symlinks. So a
watch covers two things: the entries of a folder that is searched, and single names that a root or a symlink
resolves through. When such a name changes, the path is resolved again.
"""

import asyncio
import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inotify_simple import INotify, flags

from isoline.files.events import Event, Events
from isoline.files.tree import Entry, PathSet, Tree, is_manifest_name, is_visible

_NAMES = int(flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO)
_NAMES_AND_CONTENT = _NAMES | int(flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB)
_OPTIONS = int(flags.ONLYDIR | flags.MASK_ADD | flags.EXCL_UNLINK)
_MAX_LINKS = 40

_EVERY_NAME = "/"


class InotifySource:
    """Raises `OSError`, at the start or later, when the user's inotify limits are reached."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._inotify = INotify(nonblocking=True)
        self._watches: dict[int, dict[str, set[Path]]] = {}
        """For each watch, the paths that depend on each name. `_EVERY_NAME` has the searched folders."""
        self._directories: dict[int, Path] = {}
        self._uses: dict[Path, set[tuple[int, str]]] = {}
        self._followed = PathSet()
        self._last_move: tuple[int, list[Path]] = (0, [])
        try:
            for root in tree.roots:
                self._follow(root)
        except OSError:
            self.close()
            raise

    def poll(self) -> Events:
        return [event for raw in self._inotify.read(timeout=0) for event in self._translate(raw)]

    def recheck(self, path: Path) -> Events:
        return self.poll()

    async def wait(self) -> None:
        loop, readable, descriptor = asyncio.get_running_loop(), asyncio.Event(), self._inotify.fileno()
        loop.add_reader(descriptor, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(descriptor)

    def close(self) -> None:
        self._inotify.close()

    def _translate(self, raw: Any) -> Events:
        if raw.mask & flags.Q_OVERFLOW:
            for root in self._tree.roots:
                self._follow(root)
            return [(Event.TOUCHED, root) for root in self._tree.roots]
        names = self._watches.get(raw.wd)
        if not names or not raw.name:
            return []
        linked = list(names.get(raw.name, ()))
        entries = [folder / raw.name for folder in names.get(_EVERY_NAME, ()) if is_visible(raw.name)]
        if raw.mask & _NAMES:
            return self._name_changed(raw, linked, entries)
        if raw.mask & flags.ISDIR:
            # New permissions may make the folder readable.
            return [(Event.TOUCHED, path) for path in entries if self._follow(path)]
        paths = linked + entries if is_manifest_name(raw.name) else linked
        if raw.mask & flags.ATTRIB:
            return [(Event.TOUCHED, path) for path in paths]
        return [(Event.WRITING if raw.mask & flags.MODIFY else Event.DONE, path) for path in paths]

    def _name_changed(self, raw: Any, linked: list[Path], entries: list[Path]) -> Events:
        for path in linked:
            self._follow(path)
        paths = linked + [path for path in entries if self._follow(path) or is_manifest_name(raw.name)]
        is_new_file = raw.mask & flags.CREATE and not raw.mask & flags.ISDIR
        is_open = is_new_file and paths and not _is_link(self._directories[raw.wd] / raw.name)
        events = [(Event.WRITING if is_open else Event.DONE, path) for path in paths]
        if raw.mask & flags.MOVED_FROM:
            self._last_move = raw.cookie, [path for path in paths if path not in linked]
        elif raw.mask & flags.MOVED_TO and paths and raw.cookie == self._last_move[0]:
            events += [(Event.RENAMED, path) for path in self._last_move[1]]
        return events

    def _follow(self, top: Path) -> bool:
        """Bring the watches at and below `top` up to date. Return whether it has or had any."""
        stale = self._followed.under(top)
        idle = {watch for path in stale for watch in self._forget(path)}
        roots = self._tree.roots_under(top)
        for root in roots:
            self._watch_components(root, Path(root.anchor), root.parts[1:])
        for start in {top, *roots}:
            for path, entry in self._tree.walk(start):
                if os.path.islink(path):  # noqa: PTH114 (Path.is_symlink raises where access is denied)
                    self._watch_components(path, Path(os.path.realpath(path.parent)), (path.name,))
                if entry is Entry.FOLDER:
                    self._watch(path, _EVERY_NAME, path, _NAMES_AND_CONTENT)
        for watch in idle:
            if not self._watches[watch]:
                del self._watches[watch], self._directories[watch]
                # The kernel has already dropped the watch of a deleted directory.
                with contextlib.suppress(OSError):
                    self._inotify.rm_watch(watch)
        return bool(stale) or top in self._uses

    def _forget(self, path: Path) -> Iterator[int]:
        self._followed.discard(path)
        for watch, name in self._uses.pop(path):
            self._watches[watch][name].discard(path)
            if not self._watches[watch][name]:
                del self._watches[watch][name]
            yield watch

    def _watch_components(self, path: Path, directory: Path, parts: tuple[str, ...]) -> None:
        """Resolve `parts` from the real `directory` as the kernel would, watching each name on the way."""
        remaining, links = list(reversed(parts)), 0
        while remaining and links <= _MAX_LINKS:
            name = remaining.pop()
            if name in ("/", ".."):
                directory = Path("/") if name == "/" else directory.parent
                continue
            self._watch(directory, name, path, _NAMES if remaining else _NAMES_AND_CONTENT)
            try:
                remaining += reversed((directory / name).readlink().parts)
                links += 1
            except OSError:
                directory /= name

    def _watch(self, directory: Path, name: str, path: Path, mask: int) -> None:
        try:
            watch = self._inotify.add_watch(directory, mask | _OPTIONS)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                raise
            # The directory is missing or unreadable. Its parent's watch reports when that changes.
            return
        self._directories[watch] = directory
        self._watches.setdefault(watch, {}).setdefault(name, set()).add(path)
        self._uses.setdefault(path, set()).add((watch, name))
        self._followed.add(path)


def _is_link(path: Path) -> bool:
    """A link appears whole, while any other new file has a writer that will close it."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISLNK(status.st_mode) or status.st_nlink > 1
