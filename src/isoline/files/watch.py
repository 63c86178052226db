"""Says which paths to read again, as soon as their writers are done.

    with Watcher(paths) as watcher:  # before the first load, so that no edit is lost
        apply(manifests.load())
        while True:
            apply(manifests.reload(await watcher.changes(), watcher.is_unsettled))

A finished write is reported at once. Two things wait: a file that is being written, until it is
closed, and one that is blank (missing or empty), for a short grace, since many saves pass through
that state.

`watchfiles` cannot replace this: it reports each write but never the close. A writer that paused between
two documents would then have its first half served, and the routes of the second half dropped.
"""

import asyncio
import contextlib
import logging
import os
import signal
import stat
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from isoline.files.events import Event, EventSource
from isoline.files.polling import PollingSource
from isoline.files.tree import Tree

GRACE = 0.3
_SILENT_WRITER_LIMIT = 30.0
"""Seconds until a file counts as finished, if no close was seen and `has_writer` cannot tell."""

_log = logging.getLogger(__name__)


class Watcher:
    """Starts watching when it is constructed. Not thread-safe."""

    def __init__(
        self, paths: Iterable[str | os.PathLike[str]], *, grace: float = GRACE, poll: bool = False
    ) -> None:
        self._tree = Tree(paths)
        self._grace = grace
        self._source = PollingSource(self._tree) if poll else _best_source(self._tree)
        self._ready: set[Path] = set()
        self._writing: dict[Path, float] = {}
        """When each file was last written to."""
        self._deadlines: dict[Path, float] = {}
        """When to look again at each path that is blank or being written, the earliest first."""
        self._may_be_blank: set[Path] = set()
        """Ready paths that may be reported although they are blank."""
        self._reported: set[Path] = set()
        self._reported_blank: set[Path] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._source.close()

    async def changes(self) -> set[Path]:
        """Wait for files or folders to change, and return all that have. Cancelling loses nothing."""
        # Even under a flood of edits, other tasks get their turn.
        await asyncio.sleep(0)
        while True:
            self._collect()
            self._expire()
            if paths := self._take():
                return paths
            deadline = next(iter(self._deadlines.values()), None)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if deadline is None else deadline - time.monotonic()):
                    await self._source.wait()

    def is_unsettled(self, path: Path, was_blank: bool) -> bool:
        """Whether what was just read from `path` must be thrown away. If so, the path will be reported."""
        self._collect(path)
        if path in self._ready or path in self._deadlines:
            return True
        if was_blank and self._reported_blank.isdisjoint((path, *path.parents)):
            self._look_later(path)
            return True
        # The file was found by listing a folder, so its writer may have started before the watch.
        if path not in self._reported and has_writer(path):
            self._note(Event.WRITING, path)
            return True
        return False

    def _collect(self, about: Path | None = None) -> None:
        try:
            events = self._source.poll() if about is None else self._source.recheck(about)
        except OSError as error:
            self._source.close()
            self._source = _fall_back(self._tree, error)
            events = [(Event.TOUCHED, root) for root in self._tree.roots]
        for event, path in events:
            self._note(event, path)

    def _note(self, event: Event, path: Path) -> None:
        if event is Event.TOUCHED and path in self._writing:
            return
        self._may_be_blank.discard(path)
        if event is Event.WRITING:
            self._ready.discard(path)
            self._writing[path] = time.monotonic()
            self._look_later(path)
            return
        self._writing.pop(path, None)
        self._deadlines.pop(path, None)
        self._ready.add(path)
        if event is Event.RENAMED:
            self._may_be_blank.add(path)

    def _look_later(self, path: Path) -> None:
        self._deadlines.pop(path, None)
        self._deadlines[path] = time.monotonic() + self._grace

    def _expire(self) -> None:
        now = time.monotonic()
        for path in [path for path, deadline in self._deadlines.items() if deadline <= now]:
            if path in self._writing and self._is_still_open(path, now):
                self._look_later(path)
            else:
                self._note(Event.DONE, path)
                self._may_be_blank.add(path)

    def _is_still_open(self, path: Path, now: float) -> bool:
        """No close follows some changes, such as truncating by name or setting the modification time."""
        answer = has_writer(path)
        return now - self._writing[path] < _SILENT_WRITER_LIMIT if answer is None else answer

    def _take(self) -> set[Path]:
        blank = set(filter(_is_blank, self._ready))
        early = blank - self._may_be_blank
        for path in early:
            self._look_later(path)
        self._reported, self._reported_blank = self._ready - early, blank - early
        self._ready, self._may_be_blank = set(), set()
        return set(self._reported)


def _is_blank(path: Path) -> bool:
    try:
        status = path.stat()
    except OSError:
        return True
    return not stat.S_ISDIR(status.st_mode) and (status.st_size == 0 or not stat.S_ISREG(status.st_mode))


def _best_source(tree: Tree) -> EventSource:
    if sys.platform != "linux":
        return PollingSource(tree)
    from isoline.files.inotify import InotifySource

    try:
        return InotifySource(tree)
    except OSError as error:
        return _fall_back(tree, error)


def _fall_back(tree: Tree, error: OSError) -> EventSource:
    _log.warning(
        "polling for edits, which is slower: inotify failed (%s); raise the fs.inotify limits", error
    )
    return PollingSource(tree)


def has_writer(path: Path) -> bool | None:
    """Whether the file is open for writing. None if unknown: Linux tells only the owner, on a local disk."""
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # A read lease is refused while there is a writer. One that arrives during the lease
        # raises a signal, by default a fatal one, so choose one that is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return False
