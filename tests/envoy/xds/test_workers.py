"""Readiness rests on this: once Envoy acknowledges an update, its workers act on it.

Its main thread hands the update to the workers first, and they take it ahead of later requests.
"""

import contextlib
import os
import queue

from isoline.local import envoy
from tests.support.documents import gateway, https, listener, route, rule
from tests.support.live import DEADLINE, Live
from tests.support.load import http_load
from tests.support.pki import Certificate

EDITS = int(os.environ.get("READY_CHANGES", "50"))


def web(n):
    action = {"type": "RequestRedirect", "requestRedirect": {"hostname": f"v{n}.test"}}
    return route("web", rule(filters=[action]))


def at_the_last_acknowledgement(live, manifest, ask):
    """What `ask` returns when it is called from the xDS server, as soon as nothing lags."""
    discovery, answers = live.fleet.discovery, queue.Queue()
    usual, before = discovery.on_progress, discovery.change

    def on_progress(ref):
        if discovery.change > before and not any(
            list(each.pending_changes()) for each in discovery.sessions_of(ref)
        ):
            discovery.on_progress = usual
            answers.put(ask())
        usual(ref)

    discovery.on_progress = on_progress
    live.put(manifest)
    return answers.get(timeout=DEADLINE)


def test_a_request_at_the_instant_of_the_last_acknowledgement_gets_the_change(monkeypatch):
    monkeypatch.setattr(envoy, "_ARGUMENTS", (*envoy._ARGUMENTS[:-1], "4"))  # The number of workers.
    ports = range(2000, 2000 + EDITS // 10)
    with Live(render={"exclusive_ports": False}) as live, contextlib.ExitStack() as stack:
        live.become(gateway(), web(0), [Certificate("x").secret(f"tls-{port}") for port in ports])
        connections = [stack.enter_context(live.connect()) for _ in range(12)]
        stack.enter_context(http_load(live.connect, "x", connections=2))

        def ask_on_every_connection():
            for each in connections:
                each.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            return [each.recv(4096).decode() for each in connections]

        for n in range(1, EDITS + 1):
            answers = at_the_last_acknowledgement(live, web(n), ask_on_every_connection)
            assert all(f"//v{n}.test" in each for each in answers), answers
        for port in ports:
            opened = gateway(listener(), https(secret=f"tls-{port}", port=port))
            answer = at_the_last_acknowledgement(
                live, opened, lambda port=port: live.get(port=port, tls=True)
            )
            assert answer.status == 302
