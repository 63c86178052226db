"""The compiler, the xDS server and a real Envoy, driven from a test's own thread."""

import asyncio
import contextlib
import itertools
import os
import socket
import sys
import threading
import time

from isoline.identity import Ref
from isoline.local.envoy import find_envoy
from isoline.local.fleet import Fleet
from isoline.local.stand_ins import LocalStandIns
from isoline.model.upstreams import Protocol
from isoline.render.settings import RenderSettings
from tests.support import client, documents
from tests.support.world import World

DEADLINE = 30
_instances = itertools.count(1)


def private_address():
    """An address and a port offset that no other test uses."""
    instance, pid = next(_instances), os.getpid()
    if sys.platform == "linux":
        return f"127.{pid % 250 + 1}.{pid // 250 % 250}.{instance % 250 + 1}", 20000
    return "127.0.0.1", 10000 + (pid * 20 + instance) % 10000


def eventually(check, what="it", seconds=DEADLINE, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(pause)
    return result


def accepts(address, port):
    with contextlib.suppress(OSError), client.connect(address, port):
        return True
    return False


class _Recorder:
    def __init__(self):
        self.unsettled = set()
        self.refusals = {}

    def error(self, message):
        raise AssertionError(message)

    def settled(self, gateway, refusals):
        self.refusals[gateway] = refusals
        self.unsettled.discard(gateway)


class Live(World):
    """`become`, `put` and `delete` return once Envoy has the change, and fail if it refuses any of it.

    Ports are as the listeners declare them.
    """

    def __init__(self, echo_backends=False, render=None, **settings):
        self.address, self.offset = private_address()
        self.expect_refusals = False
        self._recorder, self._stack = _Recorder(), contextlib.AsyncExitStack()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._open())
        defaults = {
            "bind_address": self.address,
            "exclusive_ports": True,
            "access_log": False,
        }
        super().__init__(
            render=RenderSettings(**defaults | (render or {})),
            port_offset=self.offset,
            stand_ins=self._stand_ins if echo_backends else None,
            **settings,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def refusals(self):
        return [message for messages in self._recorder.refusals.values() for message in messages]

    def echo_port(self, name, udp=False):
        """Of an echo that calls itself `name` and speaks HTTP/1.1, h2c, gRPC, WebSocket, TLS and TCP."""
        service = Ref("Service", "default", name.rpartition("/")[2])
        return self.on_loop(self._stand_ins.endpoint, service, 80, Protocol.UDP if udp else Protocol.TCP).port

    def backends(self, *names, protocol="TCP", **service_port):
        """Manifests of Services that lead to echo servers."""
        ports = {name: self.echo_port(name, protocol == "UDP") for name in names}
        return [documents.backend(name, port, protocol, **service_port) for name, port in ports.items()]

    def get(self, host="example.com", path="/", port=None, **options):
        port = port or (443 if options.get("tls") else 80)
        return client.request(self.address, port + self.offset, host, path, **options)

    def connect(self, port=80, **options):
        return client.connect(self.address, port + self.offset, **options)

    def admin(self, path):
        """What the admin interface of the only Envoy answers."""
        (address,) = self.fleet._folder.glob("*/admin.sock")
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(address))
            return client.exchange(connection, "admin", path).body.decode()

    def on_loop(self, function, *arguments):
        async def call():
            return function(*arguments)

        return self._run(call())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(DEADLINE)

    async def _open(self):
        self._stand_ins = await self._stack.enter_async_context(LocalStandIns())
        self.fleet = await self._stack.enter_async_context(Fleet(find_envoy(), self._recorder))

    def _publish(self, resources):
        changes = self.pipeline.apply(resources)
        self._recorder.unsettled |= {ref for ref, each in changes.updates.items() if each.exists}
        self.fleet.apply(changes)
        return changes

    def _ports(self):
        return self.on_loop(
            lambda: dict(self.model.ports.items())
        )  # A gRPC client can set the graph working.

    def _apply(self, resources):
        ports_before = self._ports()
        changes = self.on_loop(self._publish, resources)
        eventually(lambda: not self._recorder.unsettled or self.fleet.failure.done(), "Envoy to settle")
        assert not self.fleet.failure.done(), self.fleet.failure.exception()
        if not self.expect_refusals:
            assert not self.refusals, self.refusals
            for key, port in self._ports().items():
                if key.transport == "TCP" and key not in ports_before:
                    eventually(lambda port=port: accepts(self.address, port.bound), f"port {key.number}")
        return changes
