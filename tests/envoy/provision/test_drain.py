"""A real Envoy as in a pod: the drain program beside it, and its connection limit."""

import http.client
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import deepcopy
from datetime import UTC, datetime

import pytest

from isoline.identity import Ref
from isoline.render.bootstrap.bootstrap import VERIFIER_CLUSTER
from isoline.trust import authority
from tests.support.client import exchange
from tests.support.cluster import eventually
from tests.support.credentials import APR1_PEAR
from tests.support.pod_envoy import PodEnvoy, fetch


@pytest.fixture
def envoy():
    """Needs no xDS server, and has one listener for clients."""
    bundle = authority.trust_bundle(authority.renewed([], datetime.now(UTC)))
    with PodEnvoy(Ref("Gateway", "shop", "web"), 1, bundle, "token", max_connections=10) as envoy:
        del envoy.config["dynamic_resources"], envoy.config["layered_runtime"]["layers"][1:]
        listeners = envoy.config["static_resources"]["listeners"]
        listeners.append(
            deepcopy(listeners[1]) | {"name": "web", "stat_prefix": "web", "bypass_overload_manager": False}
        )
        eventually(envoy.start().is_ready)
        yield envoy


@contextmanager
def drain_program(admin_socket, delay=0, timeout=200):
    command = [sys.executable, "-m", "isoline.provision.drain", admin_socket, str(delay), str(timeout)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            assert "Waiting" in process.stdout.readline()
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # As when its container ends.


def connect(envoy, listener):
    connection = http.client.HTTPConnection("127.0.0.1", envoy.port(listener))
    assert not is_told_to_leave(connection)
    return closing(connection)


def is_told_to_leave(connection):
    connection.request("GET", "/")
    response = connection.getresponse()
    response.read()
    return response.will_close


def test_it_ends_when_the_last_client_has_left_whatever_the_scrapers_do(envoy):
    with (
        connect(envoy, "web") as client,
        connect(envoy, "isoline-metrics"),
        connect(envoy, "isoline-readiness"),
        drain_program(envoy.admin_socket) as drain,
    ):
        drain.terminate()
        eventually(lambda: not envoy.is_ready())
        with pytest.raises(subprocess.TimeoutExpired):
            drain.wait(1)
        assert is_told_to_leave(client)
        assert drain.wait(60) == 0


def test_envoy_serves_as_before_during_the_delay(envoy):
    with connect(envoy, "web") as client, drain_program(envoy.admin_socket, delay=200) as drain:
        drain.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            drain.wait(1)
        assert envoy.is_ready()
        assert not is_told_to_leave(client)


def test_it_gives_up_on_a_client_that_stays_and_its_restart_undoes_the_drain(envoy):
    with connect(envoy, "web"), drain_program(envoy.admin_socket, timeout=0.5) as drain:
        drain.terminate()
        assert "still open" in drain.stdout.read()
    assert not envoy.is_ready()
    with drain_program(envoy.admin_socket):
        assert envoy.is_ready()


def test_it_does_not_wait_for_an_envoy_that_is_not_running(tmp_path):
    with drain_program(str(tmp_path / "none"), delay=200) as drain:
        drain.terminate()
        assert drain.wait(60) == 0


def test_at_its_connection_limit_envoy_refuses_clients_and_stays_ready(envoy):
    with ExitStack() as clients:
        for _ in range(20):
            clients.enter_context(socket.create_connection(("127.0.0.1", envoy.port("web"))))
        assert fetch(envoy.port("web"), "/") is None
        assert envoy.is_ready()
        assert fetch(envoy.port("isoline-metrics"), "/stats/prometheus")[0] == 200


def test_it_starts_the_verifier_for_envoys_first_password(envoy):
    (cluster,) = (
        each for each in envoy.config["static_resources"]["clusters"] if each["name"] == VERIFIER_CLUSTER
    )
    (endpoint,) = cluster["load_assignment"]["endpoints"][0]["lb_endpoints"]
    with drain_program(envoy.admin_socket) as drain, socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect(endpoint["endpoint"]["address"]["pipe"]["path"])
        question = {"hash": APR1_PEAR, "password": "cGVhcg==", "queues": "shop users 127.0.0.1 bob"}
        assert exchange(connection, "verifier", headers=question).status == 200
        drain.terminate()
        assert drain.wait(60) == 0
