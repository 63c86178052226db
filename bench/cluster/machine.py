"""The programs that the benchmark runs, and the namespaces that keep them and their traffic to themselves."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from isoline.local.envoy import find_envoy
from testcluster import addresses, gomodule, programs
from testcluster.commands import run

BLUE, GREEN = addresses.NODE[0], "10.200.0.2"
"""The backends. The API server refuses endpoints on 127.0.0.0/8."""
ALSO_BLUE = [f"10.200.1.{number}" for number in range(1, 51)]
STATUS_OF = {BLUE: 200, GREEN: 202} | dict.fromkeys(ALSO_BLUE, 200)
BACKEND_PORT = 9000
BACKEND = BLUE, BACKEND_PORT

_FOUND = "ISOLINE_BENCH_PROGRAMS"


def enter_namespaces():
    """Install what is needed, then start this command again with a network that has only loopback."""
    if _FOUND not in os.environ:
        found = {
            "etcd": programs.etcd(),
            "kube-apiserver": programs.kubernetes_bin() / "kube-apiserver",
            "traefik": programs.traefik(),
            "wrk": programs.wrk(),
            "envoy": find_envoy(),
            "crds": gomodule.gateway_api_crds(),
        }
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        unshare = ["unshare", *as_root, "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        path = f"{os.environ['PATH']}:{programs.SYSTEM_PATH}"
        kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment = kept | {_FOUND: json.dumps(found, default=str), "PATH": path}
        os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], environment)
    run("ip", "link", "set", "lo", "up")
    for address in STATUS_OF:
        run("ip", "address", "add", f"{address}/32", "dev", "lo")


def use(**found):
    """In place of `enter_namespaces`, for a benchmark that needs only these programs and loopback."""
    os.environ[_FOUND] = json.dumps(found, default=str)


def installed(name):
    return json.loads(os.environ[_FOUND])[name]


@contextlib.contextmanager
def running(command, log: Path, **options):
    with log.open("a") as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, **options)
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
        process.wait()


def envoy(config, log, workers=2):
    options = ["--disable-hot-restart", "--concurrency", str(workers), "--log-level", "warn"]
    return running([installed("envoy"), *options, "--config-yaml", json.dumps(config)], log)


def static_listener(address, port, action):
    """An Envoy listener with one route and nothing else."""

    def typed(name, **fields):
        packed = {"@type": f"type.googleapis.com/envoy.extensions.filters.{name}", **fields}
        return {"name": name, "typed_config": packed}

    host = {"name": "all", "domains": ["*"], "routes": [{"match": {"prefix": "/"}, **action}]}
    manager = typed(
        "network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="http",
        route_config={"virtual_hosts": [host]},
        http_filters=[typed("http.router.v3.Router")],
    )
    return {"address": socket_address(address, port), "filter_chains": [{"filters": [manager]}]}


def socket_address(address, port):
    return {"socket_address": {"address": address, "port_value": port}}


def backends(log):
    listeners = [
        static_listener(address, BACKEND_PORT, {"direct_response": {"status": status}})
        for address, status in STATUS_OF.items()
    ]
    return envoy({"static_resources": {"listeners": listeners}}, log, workers=1)


def wait_for(check, what, seconds=300, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
    return result


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # What clock_getcpuclockid gives on Linux.


def rest(pids, window=0.04, longest=20):
    """Wait until these processes have finished with the last change."""
    deadline = time.monotonic() + longest
    while time.monotonic() < deadline:
        before = sum(map(cpu_seconds, pids))
        time.sleep(window)
        if sum(map(cpu_seconds, pids)) - before < window / 4:
            return
