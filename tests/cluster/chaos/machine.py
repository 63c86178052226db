"""The processes of the test cluster's node. Its own namespaces hide all others from the suite."""

import asyncio
import re
from pathlib import Path

from testcluster.commands import run

CONTAINERS = ("ctr", "--namespace=k8s.io")


def is_the_test_cluster():
    """Whether this process is inside `python -m testcluster exec`."""
    try:
        return b"testcluster.node" in Path("/proc/1/cmdline").read_bytes()
    except OSError:
        return False


async def call(*command):
    return await asyncio.to_thread(run, *command)


async def process_of(pod, container):
    statuses = pod["status"]["containerStatuses"] + pod["status"].get("initContainerStatuses", [])
    (task,) = (each["containerID"].partition("://")[2] for each in statuses if each["name"] == container)
    return int(re.search(rf"^{task} +(\d+)", await call(*CONTAINERS, "tasks", "list"), re.M)[1])


def daemon(name):
    """The process of one of the programs that the node runs, and starts again when it ends."""
    (pid,) = (each.name for each in Path("/proc").glob("[0-9]*") if _program(each.name) == name)
    return int(pid)


def resident_megabytes(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _program(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().partition("\0")[0]
    except OSError:
        return None
