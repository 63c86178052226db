"""One named cluster on this machine: starting it, entering it and removing it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from testcluster import cgroups, programs
from testcluster.addresses import IPV6_ALONE
from testcluster.cache import CACHE, locked
from testcluster.commands import CHECKOUT, ClusterError, retry, run
from testcluster.credentials import write_credentials

_SHARED_NAMESPACES = ("--mount", "--net", "--uts", "--ipc")
_UNSHARE = ("unshare", *_SHARED_NAMESPACES, "--pid", "--fork", "--kill-child", "--mount-proc")


@dataclass(frozen=True)
class Instance:
    name: str

    @property
    def state(self) -> Path:
        return CACHE / "instances" / self.name

    def is_running(self) -> bool:
        return self._pid() is not None

    def start(self, *, outlive_caller: bool) -> None:
        """Return once the namespaces can be entered. The daemons are then still starting."""
        self.remove()
        path = f"{programs.kubernetes_bin()}:{programs.etcd().parent}:{programs.SYSTEM_PATH}"
        own_cgroups = cgroups.children_named(f"isoline-{self.name}")
        self.state.mkdir(mode=0o700, parents=True)
        (self.state / "logs").mkdir()
        (self.state / "cgroups.json").write_text(json.dumps(own_cgroups, default=str))
        write_credentials(self.state)
        for cgroup in own_cgroups:
            cgroups.create(cgroup)

        tether = () if outlive_caller else ("setpriv", "--pdeathsig", "KILL")
        with (self.state / "logs/node.log").open("w") as log:
            process = subprocess.Popen(
                [*tether, *_UNSHARE, sys.executable, "-m", "testcluster.node", self.state],
                cwd=CHECKOUT,
                env={"PATH": path, IPV6_ALONE: os.environ.get(IPV6_ALONE, "")},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.state / "process").write_text(f"{process.pid} {_start_time(process.pid)}")
        retry(partial(run, "test", "-e", self.state / "isolated"), "the node's namespaces", seconds=60)

    def command(self, *command: str | Path) -> tuple[str | Path, ...]:
        """Wrap a command so that it runs inside the instance, with its kubectl and kubeconfig."""
        pid = self._pid()
        if pid is None:
            raise ClusterError(f"the cluster '{self.name}' is not running; start it with `up`")
        return (
            "nsenter",
            f"--target={pid}",
            *_SHARED_NAMESPACES,
            f"--pid=/proc/{pid}/ns/pid_for_children",
            *self.environment(),
            *command,
        )

    def environment(self) -> tuple[str, ...]:
        return (
            "env",
            f"--chdir={Path.cwd()}",
            f"KUBECONFIG={self.state}/kubeconfig",
            f"KUBECACHEDIR={self.state}/kubectl-cache",
            f"PATH={programs.kubernetes_bin()}:{os.environ['PATH']}",
        )

    def run(self, *command: str | Path) -> str:
        return run(*command, wrapper=self.command())

    def daemon_logs(self, lines: int) -> str:
        logs = sorted(self.state.glob("logs/*.log"))
        return run("tail", f"--lines={lines}", *logs) if logs else ""

    def remove(self) -> None:
        """Remove whatever exists, also of an instance that half started or was killed."""
        with locked(f"removing-{self.name}"):
            if pid := self._pid():
                os.kill(pid, signal.SIGKILL)
            recorded = self.state / "cgroups.json"
            for cgroup in json.loads(recorded.read_text()) if recorded.exists() else []:
                retry(partial(cgroups.remove, Path(cgroup)), "the cluster's processes to end")
            if self.state.exists():
                shutil.rmtree(self.state)

    def _pid(self) -> int | None:
        """The process that holds the namespaces. Its start time tells it from a reuse of its id."""
        try:
            pid, started = map(int, (self.state / "process").read_text().split())
            holds_namespaces = Path(f"/proc/{pid}/ns/net").exists()
            return pid if holds_namespaces and _start_time(pid) == started else None
        except (FileNotFoundError, ProcessLookupError):
            return None


def _start_time(pid: int) -> int:
    fields_after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields_after_name[19])
