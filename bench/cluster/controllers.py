"""The controllers under test: how each is readied, started and reached."""

import contextlib
import json
import os
import shlex
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench.cluster import machine, manifests
from bench.cluster.api import path_of
from bench.cluster.machine import running, wait_for
from bench.timing import descendants
from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.provision.metadata import workload_name
from isoline.render.bootstrap import bootstrap
from isoline.render.bootstrap.monitoring import with_monitoring
from isoline.trust.authority import SERVER_NAME
from isoline.trust.tokens import AUDIENCE
from tests.support.documents import document
from tests.support.pki import Certificate

XDS_PORT = 8001
_PEER_PAUSE = 0.5
"""client-go allows five writes a second by default, and a new route takes two. Contour holds back a change
that comes within 0.5 s of the last."""
TRAEFIK, TRAEFIK_CONTROLLER = "traefik", "traefik.io/gateway-controller"


@dataclass
class Started:
    since: float
    controller: int
    envoy: int | None = None
    pause: float = 0
    """Seconds to leave between changes."""

    @property
    def pids(self):
        return [pid for pid in (self.controller, self.envoy) if pid]


class _StartedPeer(Started):
    """The command's process is the controller. It may start an Envoy, at any time."""

    def __init__(self, since, controller):
        self.since, self.controller, self.pause = since, controller, _PEER_PAUSE

    @property
    def envoy(self):
        binary = Path(machine.installed("envoy")).resolve()
        below = descendants(self.controller)
        return next((pid for pid in below if Path(f"/proc/{pid}/exe").resolve() == binary), None)


class Isoline:
    """`isoline serve` as installed, with an Envoy in place of the pod that it provisions."""

    name, controller_name = "isoline", GATEWAY_CONTROLLER

    def __init__(self, logs: Path):
        self._logs = logs

    def prepare(self, api):
        """Let it provision the empty Gateway, and make the volume that the pod would get."""
        api.create(manifests.gateway_class(self.name, self.controller_name))
        api.update(manifests.gateway() | {"spec": {"gatewayClassName": self.name}})
        workload = workload_name(Ref("Gateway", "default", manifests.GATEWAY))
        account, trust = (document("v1", kind, workload) for kind in ("ServiceAccount", "ConfigMap"))
        with self._serve(api):
            wait_for(lambda: api.get(account) and api.get(trust), "isoline to provision the Gateway")
        request = {"spec": {"audiences": [AUDIENCE], "expirationSeconds": 86400}}
        token = json.loads(api.call("POST", f"{path_of(account)}/token", request))["status"]["token"]
        self.volume = api.state / "credentials"
        self.volume.mkdir()
        for name, text in (api.get(trust)["data"] | {bootstrap.TOKEN_FILE: token}).items():
            (self.volume / name).write_text(text.replace(bootstrap.CREDENTIALS_FOLDER, str(self.volume)))

    @contextlib.contextmanager
    def start(self, api):
        server = bootstrap.RemoteServer("127.0.0.1", XDS_PORT, SERVER_NAME, str(self.volume))
        config = bootstrap.bootstrap(
            Ref("Gateway", "default", manifests.GATEWAY), server, f"{api.state}/admin"
        )
        config = with_monitoring(config, "127.0.0.1")
        since = time.perf_counter()
        with self._serve(api) as controller, machine.envoy(config, self._logs / "envoy.log") as envoy:
            yield Started(since, controller.pid, envoy.pid)

    def _serve(self, api):
        config = api.state / "isoline.yaml"
        # The peer and the hand-written Envoy write no access log either.
        keys = {"accesslog-level": "disabled", "xds": {"port": XDS_PORT}}
        config.write_text(json.dumps(keys))
        command = [
            sys.executable,
            "-m",
            "isoline",
            "serve",
            "--kubeconfig",
            api.kubeconfig,
            "--config",
            config,
        ]
        return running(command, self._logs / "isoline.log")


class Peer:
    """Any controller that is one command, finds the cluster by KUBECONFIG and serves the listeners' ports."""

    def __init__(self, logs: Path, name, controller_name, command):
        self.name, self.controller_name = name, controller_name
        self._logs, self._command = logs, shlex.split(command)

    def prepare(self, api):
        """Learn the status that it gives to a route."""
        api.create(manifests.gateway_class(self.name, self.controller_name))
        self._take_gateway(api)
        sample = [*manifests.backend("team-0/sample"), manifests.route("team-0/sample", "sample.example.com")]
        api.each(api.create, sample)
        with self.start(api):
            self._status = wait_for(lambda: api.get(sample[-1]).get("status"), f"a status from {self.name}")
        api.each(api.delete, sample)

    def take_over(self, api, routes):
        """Write its statuses for it, so that its own pace does not count. Returns the seconds taken."""
        self._take_gateway(api)
        start = time.perf_counter()
        api.each(lambda route: api.write_status(route, self._status), routes)
        return time.perf_counter() - start

    @contextlib.contextmanager
    def start(self, api):
        environment = os.environ | {"KUBECONFIG": str(api.kubeconfig), "ENVOY": machine.installed("envoy")}
        since = time.perf_counter()
        with running(self._command, self._logs / f"{self.name}.log", env=environment) as process:
            try:
                yield _StartedPeer(since, process.pid)
            finally:
                _end_with_descendants(process)

    def _take_gateway(self, api):
        api.update(manifests.gateway() | {"spec": {"gatewayClassName": self.name}})


def _end_with_descendants(process):
    """The benchmark is the first process of its namespace, so the orphans become its own to wait for."""
    below = descendants(process.pid) if process.poll() is None else []
    process.kill()
    process.wait()
    for pid in below:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def traefik_command(folder: Path):
    """Without a default certificate, it would make an RSA key for every change."""
    certificate, file = Certificate("default"), folder / "traefik.yaml"
    default = {"defaultCertificate": {"certFile": certificate.pem, "keyFile": certificate.key_pem}}
    file.write_text(json.dumps({"tls": {"stores": {"default": default}}}))
    return shlex.join(
        [
            machine.installed("traefik"),
            f"--entrypoints.web.address=:{manifests.HTTP_PORT}",
            f"--entrypoints.websecure.address=:{manifests.HTTPS_PORT}",
            "--entrypoints.web.transport.lifecycle.gracetimeout=1ms",
            f"--providers.file.filename={file}",
            "--providers.kubernetesgateway",
            "--providers.providersthrottleduration=1ms",
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            "--log.level=FATAL",
        ]
    )
