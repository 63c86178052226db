"""Timing a change from the outside."""

import contextlib
import time
from pathlib import Path

from tests.support import client
from tests.support.live import accepts

_DEADLINE = 300
_POLL_PAUSE = 0.0003
"""Without it, on two cores, the polling starves what it measures."""


def until_open(address, port):
    deadline = time.monotonic() + _DEADLINE
    while not accepts(address, port):
        if time.monotonic() > deadline:
            raise TimeoutError(f"port {port} never opened")
        time.sleep(0.02)


def until_served(connection, host):
    """When `host` first answers 200. Anything but 404 before that is a failed request."""
    deadline = time.monotonic() + _DEADLINE
    while (status := client.exchange(connection, host).status) != 200:
        if status != 404 or time.monotonic() > deadline:
            raise RuntimeError(f"{host} answered {status}")
        time.sleep(_POLL_PAUSE)
    return time.perf_counter()


def resident_megabytes(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) * 1024 / 1e6


def _read(file):
    """Empty if its thread has ended meanwhile."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return file.read_text()
    return ""


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def children(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [int(child) for task in tasks for child in _read(task / "children").split()]
