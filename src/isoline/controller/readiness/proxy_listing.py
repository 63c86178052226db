"""Lists every Envoy and its state. Only the leader knows them all, so other replicas ask the leader."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import grpc
import msgspec

from isoline.controller.readiness.expected_proxies import ExpectedProxies
from isoline.controller.readiness.progress import LocalReplica, Replica, sidecar_namespaces
from isoline.controller.readiness.readiness import absent_members
from isoline.controller.readiness.replicas import Followers, LeaderLink
from isoline.model.tables import Model
from isoline.view.source import ProxyList, ProxyState, State, connected
from isoline.xds.delta.server import Context

_SERVICE, _METHOD = "isoline.v1.RollCall", "Take"
_TIMEOUT_SECONDS = 2


@dataclass(eq=False)
class ProxyListing:
    _model: Model
    _local: LocalReplica
    _followers: Followers
    _leader: LeaderLink
    _expected_proxies: ExpectedProxies

    def add_to(self, server: grpc.aio.Server) -> None:
        handler: Any = grpc.unary_unary_rpc_method_handler(self._answer)
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(_SERVICE, {_METHOD: handler})])

    async def list_proxies(self) -> ProxyList:
        if not (leader := self._leader.address):
            return ProxyList(list(self._known()))
        try:
            async with self._leader.channel_to(leader) as channel:
                call: Any = channel.unary_unary(f"/{_SERVICE}/{_METHOD}")
                answer = await call(b"", metadata=self._leader.auth_metadata(), timeout=_TIMEOUT_SECONDS)
            return ProxyList(msgspec.msgpack.decode(answer, type=list[ProxyState]))
        except (grpc.aio.AioRpcError, msgspec.DecodeError):
            own = [each for each in self._known() if each.state is not State.DISCONNECTED]
            return ProxyList(
                own, f"the leader at {leader} does not answer, so other replicas' proxies are left out"
            )

    async def _answer(self, _: bytes, context: Context) -> bytes:
        await self._followers.authenticate(context)
        return msgspec.msgpack.encode(list(self._known()))

    def _known(self) -> Iterator[ProxyState]:
        replicas: list[Replica] = [self._local, *self._followers.replicas]
        for replica in replicas:
            for sidecars in sidecar_namespaces(replica):
                for each in replica.proxies(sidecars):
                    yield connected(sidecars, each.name, each.address, iter(each.pending), each.refusals)
        for table in self._model.proxies, self._model.suspended:
            for gateway, _ in table.items():
                proxies = [each for replica in replicas for each in replica.proxies(gateway)]
                for each in proxies:
                    yield connected(gateway, each.name, each.address, iter(each.pending), each.refusals)
                members = self._expected_proxies.members(gateway)
                for name in absent_members(members, proxies):
                    detail = "takes traffic but is not connected"
                    yield ProxyState(gateway, name, min(members[name]), State.DISCONNECTED, detail)
