"""`isoline.dev/Ready` from whole controllers and real Envoys."""

import asyncio
import signal
import socket
from contextlib import asynccontextmanager, closing, suppress

import grpc
import pytest

from isoline.trust.authority import SERVER_NAME
from tests.support.api_server import in_event_loop
from tests.support.documents import endpoint_slice, gateway, https, listener, route, rule, service
from tests.support.first_requests import TLS_PORTS, ask_after_each_change, backend_ports, first_objects
from tests.support.pki import Certificate
from tests.support.replicas import ask, fleet, metric
from tests.support.servers import HttpServer, free_ports

WEB = "HTTPRoute/web"
BAD_REGEX = [{"path": {"type": "RegularExpression", "value": "/bad("}}]
UNCHECKED_REGEXES = (
    "from isoline.compile.frontends.gateway.routes import matches; matches.regex_error = lambda pattern: None"
)


def redirect(target, prefix="/"):
    action = {"type": "RequestRedirect", "requestRedirect": {"hostname": f"{target}.test"}}
    return rule(prefix=prefix, filters=[action])


def web(target, *rules):
    return route("web", redirect(target), *rules)


async def target_of(replica, path="/", **options):
    answer = await ask(replica, path, **options)
    return answer.headers.get("location", f"//{answer.status}.").split("/")[2].partition(".")[0]


@asynccontextmanager
async def two_of_each(folder, prelude=""):
    """A leader and a follower, with an Envoy each."""
    async with fleet(folder) as f:
        f.apply(gateway(), web("first"))
        f.leader = await f.start_replica(free_ports(80, 81, 443), prelude)
        assert (await f.becomes(WEB, "NoProxies"))["status"] == "False"
        f.follower = await f.start_replica(free_ports(80, 81, 443), prelude)
        f.set_roster("near", "far")
        f.near, f.far = await f.start_envoy("near", f.leader), await f.start_envoy("far", f.follower)
        await f.becomes(WEB, "Ready")
        yield f


@in_event_loop
async def test_a_change_is_live_everywhere_when_ready_and_costs_one_write(tmp_path):
    # With no end to the hold, a slow machine cannot cause a second write.
    patient = "from isoline.controller.status import writer; writer.HOLD_SECONDS = 3600"
    async with two_of_each(tmp_path, patient) as f:
        before = f.writes(WEB)
        for n in range(20):
            f.apply(web(f"v{n}"))
            await f.becomes(WEB, "Ready")
            assert [await target_of(f.follower), await target_of(f.leader)] == [f"v{n}"] * 2
        assert f.writes(WEB) - before == 20

        f.apply(gateway(listener(), https()))
        await f.becomes("Gateway/gateway", "RefsNotResolved", listener="https")
        await f.becomes("Gateway/gateway", "Ready", listener="http")
        await f.becomes(WEB, "NotProgrammed", "https")
        f.apply(Certificate("example.com").secret("tls"))
        await f.becomes("Gateway/gateway", "Ready", listener="https")
        await f.becomes(WEB, "Ready")
        assert [await target_of(each, port=443, tls=True) for each in (f.follower, f.leader)] == ["v19"] * 2
        assert f.leader.complaints() == f.follower.complaints() == []


@in_event_loop
async def test_whatever_lags_is_named_and_true_never_flaps(tmp_path):
    async with two_of_each(tmp_path) as f:
        f.apply(route("steady", redirect("steady", "/steady")))
        await f.becomes("HTTPRoute/steady", "Ready")
        steady = f.stored("HTTPRoute/steady")

        f.far.process.send_signal(signal.SIGSTOP)
        f.apply(web("frozen"))
        ready = await f.becomes(WEB, "Pending", "Proxy far is taking host * on tcp-80")
        accepted = f.stored(WEB)["status"]["parents"][0]["conditions"][0]
        assert accepted["observedGeneration"] == ready["observedGeneration"]
        assert await metric(f.follower, "isoline_proxies_lagging") == 1
        f.apply(web("first"))  # What it last acknowledged, but the other version is on its way.
        await f.becomes(WEB, "Pending", "Proxy far is taking host * on tcp-80")
        f.far.process.send_signal(signal.SIGCONT)
        await f.becomes(WEB, "Ready")
        assert await target_of(f.follower) == "first"
        assert await metric(f.follower, "isoline_proxies_lagging") == 0

        f.follower.process.send_signal(signal.SIGSTOP)
        f.apply(web("unseen"))
        await f.becomes(WEB, "Pending", "Proxy far is connected to a replica that has not compiled")
        f.follower.process.send_signal(signal.SIGCONT)
        await f.becomes(WEB, "Ready")

        # The leader goes, and leaves its Envoy serving with no controller.
        await f.stop(f.leader)
        f.apply(web("cut-off"))
        ready = await f.becomes(WEB, "Pending", "near")
        assert ready["message"] == "Proxy near takes traffic but is not connected"
        assert [await target_of(f.leader), await target_of(f.follower)] == ["unseen", "cut-off"]
        f.set_roster("far")
        await f.becomes(WEB, "Ready")

        f.far.process.kill()
        f.set_roster()
        f.apply(web("alone"))
        await f.becomes(WEB, "NoProxies")
        assert f.stored("HTTPRoute/steady") == steady


@in_event_loop
async def test_a_refusal_is_on_the_object_at_fault_even_from_a_followers_envoy(tmp_path):
    async with two_of_each(tmp_path, UNCHECKED_REGEXES) as f:
        f.apply(route("culprit", redirect("bad") | {"matches": BAD_REGEX}), web("beside"))
        await f.becomes("HTTPRoute/culprit", "Refused", "missing )")
        await f.becomes(WEB, "Ready")
        assert [await target_of(f.follower), await target_of(f.leader)] == ["beside"] * 2
        assert await metric(f.leader, "isoline_refused_resources") == 1
        f.apply(route("culprit", redirect("fixed", "/bad")))
        await f.becomes("HTTPRoute/culprit", "Ready")

        def on(section):
            return [{"name": "gateway", "sectionName": section}]

        with socket.create_server(("127.0.0.1", f.follower.ports[443])):
            f.apply(Certificate("example.com").secret("tls"), gateway(listener(), https()))
            await f.becomes("Gateway/gateway", "Refused", "cannot bind", listener="https")
            await f.becomes("Gateway/gateway", "Refused", "cannot bind")
            await f.becomes("Gateway/gateway", "Ready", listener="http")
            f.apply([route(name, redirect(name, "/x"), parentRefs=on(name)) for name in ("http", "https")])
            await f.becomes("HTTPRoute/http", "Ready")
            await f.becomes("HTTPRoute/https", "Pending", "Proxy far refuses listener tcp-443")
        await f.becomes("HTTPRoute/https", "Ready")
        assert await target_of(f.follower, "/x", port=443, tls=True) == "https"
        await f.becomes("Gateway/gateway", "Ready")


@asynccontextmanager
async def slow_link(port, seconds):
    """A port that leads to `port`, and whose answers come late."""

    async def carry(reader, writer, delay):
        with closing(writer), suppress(OSError):
            while data := await reader.read(1 << 20):
                await asyncio.sleep(delay)
                writer.write(data)

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, far_writer, 0), carry(far_reader, writer, seconds))

    with closing(await asyncio.start_server(relay, "127.0.0.1", 0)) as server:
        yield server.sockets[0].getsockname()[1]


READY_CHECK_OFF = """
from isoline.controller.readiness import readiness
readiness.Readiness._behind = lambda *_: iter(())
"""
ACKNOWLEDGED_LISTENERS_COUNT_AS_WARM = """
from isoline.xds.delta import pending_acks
pending_acks._TRACKED = (pending_acks.Kind.LISTENER,)
"""


@pytest.mark.parametrize(
    ("fault", "missed"),
    [("", None), (READY_CHECK_OFF, "HTTPRoute"), (ACKNOWLEDGED_LISTENERS_COUNT_AS_WARM, "Gateway")],
    ids=["as shipped", "check off", "no warming"],
)
@in_event_loop
async def test_first_requests_to_a_distant_envoy_are_right_only_with_the_whole_check(tmp_path, fault, missed):
    ports = [{"name": f"p{port}", "port": port} for port in backend_ports(20)]
    with HttpServer("backend") as backend:
        async with fleet(tmp_path) as f, f.server.client() as api:
            endpoints = endpoint_slice("backend", 0) | {
                "ports": [each | {"port": backend.port} for each in ports]
            }
            f.apply(first_objects(), service("backend", *ports), endpoints)
            replica = await f.start_replica(free_ports(80, *TLS_PORTS), fault)

            async def apply(manifest):
                f.apply(manifest)
                stored = f.stored(f"{manifest['kind']}/{manifest['metadata']['name']}")
                return stored["metadata"]["generation"]

            async with slow_link(replica.port("xDS"), 0.15) as xds_port:
                await f.start_envoy("distant", replica, xds_port)
                envoys = [lambda port: ("127.0.0.1", replica.ports[port])]
                tally = await ask_after_each_change(
                    api, "default", apply, envoys, 20 if missed == "Gateway" else 10
                )
    kinds = {kind for (kind, _), *_ in tally.misses}
    assert missed in kinds if missed else tally.misses == []


@in_event_loop
async def test_only_a_reader_of_the_authority_may_report_proxies(tmp_path):
    async with fleet(tmp_path) as f:
        replica = await f.start_replica({})
        credentials = grpc.ssl_channel_credentials(f.trust_bundle().encode())
        options = [("grpc.ssl_target_name_override", SERVER_NAME), ("grpc.enable_http_proxy", 0)]
        async with grpc.aio.secure_channel(
            f"127.0.0.1:{replica.port('xDS')}", credentials, options
        ) as channel:
            report = channel.stream_stream("/isoline.v1.Replicas/Report")
            for metadata in ((), (("authorization", "Bearer token"),)):  # The second is good for an Envoy.
                assert await report(metadata=metadata).code() is grpc.StatusCode.PERMISSION_DENIED
