import asyncio
import contextlib
import errno
import itertools
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest

from isoline.files.manifests import Manifests
from isoline.files.watch import Watcher
from tests.unit.files.services import ports, service, write

FOREVER = 3600
"""A grace that never ends: a test that uses it passes only if no timer is involved."""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")


class Follower:
    def __init__(self, watcher, *paths):
        self.watcher = watcher
        self.manifests = Manifests(paths)
        self.ports = ports(self.manifests.load())
        self.history = []

    def until(self, **expected):
        """Follow edits until the Services are exactly these."""
        asyncio.run(asyncio.wait_for(self._until(expected), 60))

    async def _until(self, expected):
        while self.ports != expected:
            self.reload(await self.watcher.changes())

    def reload(self, paths):
        changes = ports(self.manifests.reload(paths, self.watcher.is_unsettled))
        self.history += changes.items()
        self.ports = {name: port for name, port in (self.ports | changes).items() if port}


@pytest.fixture
def follow():
    with contextlib.ExitStack() as stack:
        yield lambda *paths, **options: Follower(stack.enter_context(Watcher(paths, **options)), *paths)


@pytest.fixture(
    params=[pytest.param(False, id="inotify", marks=linux_only), pytest.param(True, id="polling")]
)
def follow_both(request, follow):
    return lambda *paths: follow(*paths, grace=0.02, poll=request.param)


def test_files_come_change_and_go(tmp_path, follow_both):
    follower = follow_both(tmp_path)
    file = write(tmp_path / "a.yaml", service("a"))
    follower.until(a=80)
    write(file, service("a", 81))
    follower.until(a=81)
    write(file, "")
    follower.until()
    write(file, service("a"))
    follower.until(a=80)
    file.unlink()
    follower.until()


def test_folders_come_move_and_go(tmp_path, follow_both):
    root = tmp_path / "root"
    root.mkdir()
    follower = follow_both(root)
    write(root / "x/y/a.yaml", service("a"))
    follower.until(a=80)
    (root / "x").rename(root / "z")
    write(root / "z/y/a.yaml", service("a", 81))
    follower.until(a=81)
    (root / "z").rename(tmp_path / "outside")
    follower.until()
    shutil.rmtree(root)
    write(root / "b.yaml", service("b"))
    follower.until(b=80)
    write(root / "b.yaml", service("b", 81))
    follower.until(b=81)


def test_a_named_file_is_followed_through_replacement(tmp_path, follow_both):
    file = write(tmp_path / "routes.txt", service("a"))
    follower = follow_both(file)
    write(tmp_path / "other.yaml", service("other"))
    write(tmp_path / "new", service("a", 81)).replace(file)
    follower.until(a=81)
    write(file, service("a", 82))
    follower.until(a=82)


def test_links_are_followed_to_their_targets(tmp_path, follow_both):
    file, folder = (
        write(tmp_path / "a.txt", service("a")),
        write(tmp_path / "far/b.yaml", service("b")).parent,
    )
    root = tmp_path / "root"
    root.mkdir()
    (root / "a.yaml").symlink_to("../a.txt")
    (root / "near").symlink_to(folder)
    (root / "loop").symlink_to(".")
    follower = follow_both(root)
    write(file, service("a", 81))
    write(folder / "b.yaml", service("b", 81))
    follower.until(a=81, b=81)
    shutil.rmtree(folder)
    follower.until(a=81)
    write(folder / "b.yaml", service("b", 82))
    follower.until(a=81, b=82)


def test_a_mounted_config_map(tmp_path, follow_both):
    def publish(port):
        write(tmp_path / f"..{port}/a.yaml", service("a", port))
        (tmp_path / "..new").symlink_to(f"..{port}")
        (tmp_path / "..new").replace(tmp_path / "..data")
        shutil.rmtree(tmp_path / f"..{port - 1}", ignore_errors=True)

    publish(1)
    (tmp_path / "a.yaml").symlink_to("..data/a.yaml")
    follower = follow_both(tmp_path)
    for port in (2, 3):
        publish(port)
        follower.until(a=port)
    assert (follower.history, follower.manifests.errors) == ([("a", 2), ("a", 3)], [])


@linux_only
def test_an_edit_before_the_first_load_is_reported(tmp_path):
    with Watcher([tmp_path], grace=FOREVER) as watcher:
        file = write(tmp_path / "a.yaml", service("a"))
        write(tmp_path / ".a.yaml.swp", "junk")
        assert asyncio.run(watcher.changes()) == {file}


@linux_only
@pytest.mark.parametrize(
    "remove",
    [
        Path.unlink,
        lambda file: file.rename(f"{file}~"),
        lambda file: file.write_text(""),
        lambda file: shutil.rmtree(file.parent),
    ],
    ids=["delete", "rename away", "empty", "delete the folder"],
)
def test_a_save_in_two_steps_never_drops_the_object(tmp_path, follow, remove):
    file = write(tmp_path / "sub/a.yaml", service("a"))
    follower = follow(tmp_path, grace=FOREVER)
    remove(file)
    file.parent.mkdir(exist_ok=True)
    write(tmp_path / "marker.yaml", service("marker"))
    follower.until(a=80, marker=80)
    write(file, service("a", 81))
    follower.until(a=81, marker=80)
    assert follower.history == [("marker", 80), ("a", 81)]


@linux_only
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_new_link_needs_no_close(tmp_path, follow, link):
    follower = follow(tmp_path, grace=FOREVER)
    link(write(tmp_path / "a.txt", service("a")), tmp_path / "a.yaml")
    follower.until(a=80)


@linux_only
def test_a_renamed_file_is_not_defined_twice(tmp_path, follow):
    file = write(tmp_path / "a.yaml", service("a"))
    follower = follow(tmp_path, grace=FOREVER)
    file.rename(tmp_path / "b.yaml")
    follower.reload(asyncio.run(follower.watcher.changes()))
    assert (follower.history, follower.manifests.errors) == ([], [])


@linux_only
@pytest.mark.parametrize("name", ["a.yaml", "new/a.yaml"])
def test_a_file_is_not_read_while_its_writer_holds_it(tmp_path, follow, name):
    follower = follow(tmp_path, grace=0.001)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    with (tmp_path / name).open("w") as file:
        file.write(service("a").removesuffix("0\n"))
        file.flush()
        # A deletion takes the whole grace to show, so the open file has outlasted it too.
        marker = write(tmp_path / "marker.yaml", service("marker"))
        follower.until(marker=80)
        marker.unlink()
        follower.until()
        file.write("1\n")
    follower.until(a=81)
    assert ("a", 8) not in follower.history


@linux_only
def test_a_writer_that_starts_after_the_report_is_waited_for(tmp_path, follow):
    follower = follow(tmp_path, grace=FOREVER)
    path = write(tmp_path / "a.yaml", service("a"))
    reported = asyncio.run(follower.watcher.changes())
    with path.open("w") as file:
        file.write(service("a", 8).rstrip())
        file.flush()
        follower.reload(reported)
        file.write("1")
    follower.until(a=81)
    assert follower.history == [("a", 81)]


@linux_only
def test_a_change_that_no_close_follows(tmp_path, follow):
    file = write(tmp_path / "a.yaml", service("a", 81))
    follower = follow(tmp_path, grace=0.01)
    os.truncate(file, file.stat().st_size - 2)
    follower.until(a=8)


@linux_only
def test_a_racing_writer_is_never_seen_halfway(tmp_path, follow):
    path = write(tmp_path / "a.yaml", service("a", 1000))
    follower = follow(tmp_path, grace=FOREVER)

    def save_often():
        for port in range(1001, 1501):
            if port % 3 == 0:
                path.unlink()
            with path.open("wb", buffering=0) as file:
                text = service("a", port).encode()
                file.write(text[:-3])
                file.write(text[-3:])

    writer = threading.Thread(target=save_often)
    writer.start()
    follower.until(a=1500)
    writer.join()
    assert all(port and port > 1000 for _, port in follower.history)


@linux_only
def test_an_overflowed_queue_loses_nothing(tmp_path, follow):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 200_000:
        pytest.skip("this machine's inotify queue is too long to fill")
    noise = [write(tmp_path / name, "") for name in ("x", "y")]
    gone = write(tmp_path / "gone.yaml", service("gone"))
    follower = follow(tmp_path, grace=0.01)
    for path in itertools.islice(itertools.cycle(noise), limit + 1):
        os.utime(path)
    gone.unlink()
    file = write(tmp_path / "new/a.yaml", service("a"))
    follower.until(a=80)
    write(file, service("a", 81))
    follower.until(a=81)


@linux_only
def test_running_out_of_watches_falls_back_to_polling(tmp_path, follow, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    follower = follow(tmp_path)
    monkeypatch.setattr("inotify_simple.INotify.add_watch", refuse)
    file = write(tmp_path / "new/a.yaml", service("a"))
    follower.until(a=80)
    write(file, service("a", 81))
    follower.until(a=81)
    assert "fs.inotify" in caplog.text
