"""An instance's cgroups, of version 1 or 2, and the limits that keep it from taking its machine down."""

import ctypes
import os
from pathlib import Path

from testcluster.commands import ClusterError

ROOT = Path("/sys/fs/cgroup")

_CLONE_NEWCGROUP = 0x02000000
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4
# Threads count as processes. This is half of the ids that Linux has by default.
_LIMITS = {"memory.limit_in_bytes": _MEMORY, "memory.max": _MEMORY, "pids.max": 16384}


def is_version_2() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def hierarchies() -> dict[str, str]:
    """This process's cgroup in each hierarchy, by the hierarchy's controllers ("" for version 2)."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return {controllers: path for _, controllers, path in (line.split(":", 2) for line in lines)}


def mount_point(controllers: str) -> Path:
    return ROOT / (controllers.removeprefix("name=") or "unified")


def children_named(name: str) -> list[Path]:
    """Children of the caller's, so that its limits still hold. Version 2 gives those no controllers."""
    if is_version_2():
        return [ROOT / name]
    return [
        mount_point(controllers) / path.lstrip("/") / name
        for controllers, path in hierarchies().items()
        if mount_point(controllers).is_dir()
    ]


def create(cgroup: Path) -> None:
    cgroup.mkdir(exist_ok=True)
    if is_version_2():
        delegate(cgroup.parent)
    elif (cgroup / "cpuset.cpus").exists():
        # A new cpuset is empty, and takes no process until it is filled.
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (cgroup / setting).write_text((cgroup.parent / setting).read_text())
    for setting, limit in _LIMITS.items():
        if (cgroup / setting).exists():
            (cgroup / setting).write_text(str(limit))


def delegate(cgroup: Path) -> None:
    """Give a version 2 cgroup's controllers to its children. Only the machine's root may hold processes."""
    controllers = (cgroup / "cgroup.controllers").read_text().split()
    try:
        (cgroup / "cgroup.subtree_control").write_text(" ".join(f"+{each}" for each in controllers))
    except OSError as error:
        raise ClusterError(f"cannot delegate the controllers of {cgroup}: {error.strerror}") from None


def join(cgroups: list[Path]) -> None:
    for cgroup in cgroups:
        (cgroup / "cgroup.procs").write_text("0")


def unshare() -> None:
    """From now on, this process's cgroups are the roots of what it and its children mount."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWCGROUP):
        raise ClusterError(f"cannot make a cgroup namespace: {os.strerror(ctypes.get_errno())}")


def remove(cgroup: Path) -> None:
    """Fails while a process is left in the cgroup or below it."""
    if not cgroup.exists():
        return
    for child in cgroup.iterdir():
        if child.is_dir():
            remove(child)
    try:
        cgroup.rmdir()
    except OSError as error:
        raise ClusterError(str(error)) from None
