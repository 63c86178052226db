"""Runs the official Gateway API conformance suite against a cluster."""

import fnmatch
import json
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from testcluster import gomodule, report
from testcluster.cache import CACHE, locked
from testcluster.commands import CHECKOUT, ClusterError, announce, run
from testcluster.release import GATEWAY_CLASS
from testcluster.verdict import SUITE, Verdict

# Wraps a command so that it reaches the cluster under test.
Reach = Callable[..., Sequence[str | Path]]

_NAMESPACE_PREFIX = "namespace/gateway-conformance-"
_TESTS = 147 + 23  # Of gateways, and of meshes.


def all_tests() -> list[str]:
    names = run(gomodule.suite(), "-list-tests").split()
    if len(set(names)) != _TESTS:
        raise ClusterError(f"the suite lists {len(set(names))} tests, not {_TESTS}")
    return names


def run_conformance(name: str, reach: Reach, selected: Sequence[str], suite_flags: Sequence[str]) -> bool:
    """Whether every test that a selected pattern matches ran and passed. With no selection, every test."""
    suite, test2json, names = gomodule.suite(), gomodule.test2json(), all_tests()
    if unknown := [pattern for pattern in selected if not fnmatch.filter(names, pattern)]:
        raise ClusterError(f"no test is named {', '.join(unknown)}; `conformance --list` names them")
    expected = [test for test in names if any(fnmatch.fnmatch(test, each) for each in selected or ["*"])]
    log = CACHE / f"conformance-{name}.log"
    written = log.with_suffix(".yaml")
    flags = (
        "-test.v=test2json",
        f"-test.run=^{SUITE}$/^({'|'.join(expected)})$",
        "-test.timeout=40m",
        "-test.parallel=4",
        f"-gateway-class={GATEWAY_CLASS}",
        # Clean-up waits for each namespace to go, which takes as long as its Envoys may drain.
        "-timeout-config-overrides=DeleteTimeout:300",
        *(() if selected else report.flags(written)),
        *suite_flags,
    )
    verdict = Verdict(expected)
    # The suite's namespaces have fixed names, so a cluster takes one run at a time.
    with locked(f"conformance-{name}"):
        _remove_earlier_run(reach)
        written.unlink(missing_ok=True)
        announce(f"Running {len(expected)} conformance tests; the full output goes to {log}")
        exit_status = _follow(reach(suite, *flags), test2json, verdict, log)
        print(verdict.summary(exit_status), flush=True)
        passed = verdict.succeeded(exit_status)
        return passed and (bool(selected) or _keep_report(written))


def _keep_report(written: Path) -> bool:
    if faults := report.faults(written):
        print("\n".join(faults), flush=True)
        return False
    announce(f"The conformance report is {report.keep(written, CHECKOUT / 'dist')}")
    return True


def _remove_earlier_run(reach: Reach) -> None:
    namespaces = run(*reach("kubectl", "get", "namespaces", "--output=name")).split()
    if leftovers := [each for each in namespaces if each.startswith(_NAMESPACE_PREFIX)]:
        announce("Removing the namespaces of an earlier run")
        run(*reach("kubectl", "delete", "--ignore-not-found", "--timeout=300s", *leftovers))


def _follow(command: Sequence[str | Path], test2json: Path, verdict: Verdict, log: Path) -> int:
    with (
        log.open("w", buffering=1) as full_output,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        ) as suite,
        subprocess.Popen([test2json, "-t"], stdin=suite.stdout, stdout=subprocess.PIPE) as converter,
    ):
        try:
            for line in converter.stdout or ():
                event = json.loads(line)
                full_output.write(event.get("Output", ""))
                if progress := verdict.record(event):
                    announce(progress)
        except BaseException:
            # The whole group, because nsenter does not pass signals on.
            os.killpg(suite.pid, signal.SIGKILL)
            raise
    return suite.returncode
