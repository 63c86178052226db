"""An xDS server on a private socket, and one Envoy process for each Gateway."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path
from typing import Self

import grpc

from isoline.identity import Ref
from isoline.local.envoy import ADMIN_SOCKET, CannotServe, supervise
from isoline.local.output.console import Console
from isoline.model.gateways import Proxy, Transport
from isoline.pipeline import Changes
from isoline.render.output import Update
from isoline.trust.tokens import claimed_gateway
from isoline.xds.delta.server import GRPC_OPTIONS, Context, DiscoveryServer, Permit

_LONGEST_SOCKET_FOLDER = 60
"""A Unix socket's whole path must fit in about 100 bytes."""


class Fleet:
    def __init__(self, binary: Path, console: Console) -> None:
        self._binary, self._console = binary, console
        self.discovery = DiscoveryServer(_trust_claim)
        self.discovery.on_progress = self._progress
        self._proxies: dict[Ref, Proxy] = {}
        self._envoys: dict[Ref, asyncio.Task[None]] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._waiting: dict[Ref, str] = {}
        """The Gateways whose port another Gateway holds, each with its error message."""
        self._started = False
        self._has_served = False
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Fails with `CannotServe` when `isoline run` must stop."""

    async def __aenter__(self) -> Self:
        os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # We fork only to start Envoy.
        parent = tempfile.gettempdir()
        parent = parent if len(parent) < _LONGEST_SOCKET_FOLDER else "/tmp"
        self._folder = Path(tempfile.mkdtemp(prefix="isoline-", dir=parent))
        self._socket = self._folder / "xds.sock"
        self._server = grpc.aio.server(options=GRPC_OPTIONS)
        self.discovery.add_to(self._server)
        self._server.add_insecure_port(f"unix:{self._socket}")  # The folder is open to this user alone.
        await self._server.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        for gateway in list(self._envoys):
            self._stop(gateway)
        await asyncio.gather(*self._stopping, return_exceptions=True)
        await self._server.stop(None)
        shutil.rmtree(self._folder)

    def apply(self, changes: Changes) -> None:
        updates = dict(changes.updates)
        was_waiting = self._waiting
        if changes.proxies:
            self._follow_proxies(changes.proxies)
        for gateway in (was_waiting.keys() ^ self._waiting.keys()) & self._proxies.keys():
            updates.setdefault(gateway, Update())
        for gateway, update in updates.items():
            update.suspended |= gateway in self._waiting
            if not (update.exists or update.unaccepted or update.suspended):
                self._stop(gateway)
            elif update.exists and not update.suspended and gateway not in self._envoys:
                self._start(gateway)
        self.discovery.publish(updates)
        self._started = True

    def admin_sockets(self) -> list[Path]:
        """Those of Envoys that have stopped are among them."""
        return sorted(self._folder.glob(f"*/{ADMIN_SOCKET}"))

    def why_waiting(self, gateway: Ref) -> str:
        return self._waiting.get(gateway, "")

    def _follow_proxies(self, changed: dict[Ref, Proxy | None]) -> None:
        # Unchanged Gateways keep their ports.
        order = [ref for ref in self._proxies if ref not in changed and ref not in self._waiting]
        self._proxies = {ref: proxy for ref, proxy in (self._proxies | changed).items() if proxy}
        order += sorted(self._proxies.keys() - set(order))
        waiting = _port_clashes([self._proxies[ref] for ref in order])
        if waiting and not self._started:
            raise CannotServe("\n".join(waiting.values()))
        for gateway, message in waiting.items():
            if self._waiting.get(gateway) != message:
                self._console.error(message)
        self._waiting = waiting

    def _start(self, gateway: Ref) -> None:
        task = self._envoys[gateway] = asyncio.create_task(self._supervise(gateway, set(self._stopping)))
        task.add_done_callback(self._ended)

    async def _supervise(self, gateway: Ref, stopping: set[asyncio.Task[None]]) -> None:
        if stopping:  # An Envoy that is exiting may still hold the ports.
            await asyncio.wait(stopping)
        await supervise(self._binary, gateway, self._socket, Path(tempfile.mkdtemp(dir=self._folder)))

    def _stop(self, gateway: Ref) -> None:
        if task := self._envoys.pop(gateway, None):
            task.cancel()
            self._stopping.add(task)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._stopping.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_exception(error)

    def _progress(self, gateway: Ref) -> None:
        for session in self.discovery.sessions_of(gateway):
            if not session.settled:
                continue
            refusals = [f"The Envoy of {gateway} refused {each}" for each in session.refusals()]
            if not self._has_served and (unbound := [each for each in refusals if "cannot bind" in each]):
                self._fail(CannotServe(f"{unbound[0]}\nTry --port-offset or --bind."))
                return
            self._has_served = True
            self._console.settled(gateway, refusals)


async def _trust_claim(_: Context, claimed: str) -> Permit:
    return Permit(claimed_gateway(claimed))


def _port_clashes(proxies: list[Proxy]) -> dict[Ref, str]:
    holders: dict[tuple[int, Transport], Ref] = {}
    clashes = {}
    for proxy in proxies:
        sockets = [(port.bound, port.transport) for port in proxy.ports]
        if taken := next((each for each in sockets if each in holders), None):
            clashes[proxy.gateway] = (
                f"{holders[taken]} and {proxy.gateway} both want {taken[1]} port {taken[0]}. "
                f"Serve one at a time, as in --gateway {proxy.gateway.namespace}/{proxy.gateway.name}."
            )
        else:
            holders |= dict.fromkeys(sockets, proxy.gateway)
    return clashes
