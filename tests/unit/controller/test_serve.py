"""The whole process, against the stand-in API server."""

import asyncio
import socket
import subprocess
from contextlib import asynccontextmanager

import pytest

from isoline.api.kinds import KINDS
from isoline.identity import GATEWAY_CONTROLLER
from tests.support.api_server import ApiServer, in_event_loop, refuse, until
from tests.support.controller import ISOLINE, Controller, total, write_kubeconfig

CLASS = {"controllerName": GATEWAY_CONTROLLER}
GATEWAY = {"gatewayClassName": "isoline", "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]}


def install(server, *groups):
    for kind in KINDS:
        if kind.group in groups:
            server.served.setdefault(kind.group_version(), set()).add(kind.plural)


@asynccontextmanager
async def cluster(crds=True):
    async with ApiServer() as server:
        install(server, "", "discovery.k8s.io", *(["gateway.networking.k8s.io"] if crds else []))
        yield server


@asynccontextmanager
async def serving(url, folder, **config):
    kubeconfig = write_kubeconfig(folder / "kubeconfig", {"server": url}, {"token": "hunter2"})
    controller = Controller(folder, kubeconfig, "--gateway", "default/edge", **config).start()
    try:
        await until(lambda: controller.port("health checks"))
        yield controller
    finally:
        await asyncio.to_thread(controller.__exit__, None)  # It needs the server while it stops.
    assert "hunter2" not in str(controller.messages())


async def get(controller, path):
    return await asyncio.to_thread(controller.get, path)


def takes_connections(address):
    with socket.socket() as client:
        return client.connect_ex(address) == 0


def gateway_status(server):
    return server.objects["gateways", "default", "edge"].get("status", {})


def programmed(server):
    conditions = gateway_status(server).get("conditions", ())
    return next(
        ((each["status"], each["reason"]) for each in conditions if each["type"] == "Programmed"), None
    )


@in_event_loop
async def test_a_gateway_gets_its_status_and_a_restart_writes_nothing(tmp_path):
    async with cluster() as server:
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        server.put("gateways", "edge", spec=GATEWAY)
        server.put("httproutes", "web", spec={"parentRefs": [{"name": "edge"}]})
        settings = {"selfManaged": {"service": "default/envoy"}}
        async with serving(server.url, tmp_path, **settings) as controller:
            await until(lambda: programmed(server) == ("False", "AddressNotAssigned"))
            ingress = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}, {"hostname": "lb.test"}]}}
            server.put("services", "envoy", spec={"type": "LoadBalancer"}, status=ingress)
            await until(lambda: programmed(server) == ("True", "Programmed"))
            await until(lambda: "status" in server.objects["httproutes", "default", "web"])
            assert controller.complaints() == []
        assert gateway_status(server)["addresses"] == [
            {"type": "IPAddress", "value": "192.0.2.1", "routability": ""},
            {"type": "Hostname", "value": "lb.test", "routability": ""},
        ]
        assert server.objects["leases", "default", "isoline.default.edge"]["spec"]["holderIdentity"] == ""

        server.requests.clear()
        async with serving(server.url, tmp_path, **settings) as controller:
            await until(lambda: len(server.calls("PUT")) >= 2)  # It took the Lease, and has since renewed it.
            _, metrics = await get(controller, "/metrics")
            assert (total(metrics, "isoline_leader"), total(metrics, "isoline_status_pending")) == (1, 0)
        assert server.calls("PATCH") == []


@in_event_loop
async def test_stale_entries_go_but_another_installations_stay(tmp_path):
    def entry(kind, name, namespace="default"):
        parent = {"kind": kind, "name": name, "namespace": namespace}
        return {"parentRef": parent, "controllerName": GATEWAY_CONTROLLER, "conditions": []}

    stale = [entry("Gateway", "edge"), entry("ListenerSet", "of-edge"), entry("ListenerSet", "gone")]
    others = [
        entry("Gateway", "other"),
        entry("ListenerSet", "of-other"),
        entry("ListenerSet", "a", "unseen"),
    ]
    async with cluster() as server:
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        for name in ("edge", "other"):
            server.put("gateways", name, spec=GATEWAY)
            spec = {"parentRef": {"name": name}, "listeners": GATEWAY["listeners"]}
            server.put("listenersets", f"of-{name}", spec=spec)
        before = server.put("httproutes", "web", spec={}, status={"parents": stale + others})
        async with serving(server.url, tmp_path, watchNamespaces=["default"]):
            await until(lambda: server.objects["httproutes", "default", "web"] != before)
        assert server.objects["httproutes", "default", "web"]["status"] == {"parents": others}


@in_event_loop
async def test_an_object_that_lost_a_field_to_the_old_schema_is_read_again_after_its_crd_changes(tmp_path):
    def put_crd(generation):
        name = "gateways.gateway.networking.k8s.io"
        server.put("customresourcedefinitions", name, "", metadata={"generation": generation})

    def edge():
        return server.objects["gateways", "default", "edge"]

    async with cluster() as server:
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        server.put("gateways", "edge", spec=GATEWAY)
        put_crd(1)
        async with serving(server.url, tmp_path):
            await until(lambda: edge().get("status", {}).get("listeners"))
            filters = {
                "requests": [
                    {"type": "ExtensionRef", "extensionRef": {"group": "a", "kind": "B", "name": "c"}}
                ]
            }
            edge()["spec"] = GATEWAY | {"listeners": [GATEWAY["listeners"][0] | {"filters": filters}]}
            put_crd(2)
            await until(lambda: "InvalidListenerFilterRef" in str(edge()["status"]))


@in_event_loop
async def test_a_class_says_whether_the_crds_are_of_a_supported_version(tmp_path):
    def put_crd(plural, version):
        annotations = {"gateway.networking.k8s.io/bundle-version": version} if version else {}
        name = f"{plural}.gateway.networking.k8s.io"
        server.put("customresourcedefinitions", name, "", metadata={"annotations": annotations})

    def condition(type_="SupportedVersion"):
        conditions = server.objects["gatewayclasses", "", "isoline"].get("status", {}).get("conditions", ())
        return next((each for each in conditions if each["type"] == type_), {"message": ""})

    async with cluster() as server:
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        put_crd("gateways", "v1.6.1")
        async with serving(server.url, tmp_path):
            for version, status in (
                ("v1.60.0", "False"),
                ("", "False"),
                ("v1.4.0", "True"),
                ("v1.8.0", "False"),
                ("v1.7.1", "True"),
            ):
                put_crd("httproutes", version)
                await until(lambda named=version or "no stated version": named in condition()["message"])
                assert (condition()["status"], condition("Accepted")["status"]) == (status, "True")

        before = server.objects["gatewayclasses", "", "isoline"]
        server.intercept = lambda request: refuse(403) if "customresource" in request.path else None
        server.put("gateways", "edge", spec=GATEWAY)
        async with serving(server.url, tmp_path):
            await until(lambda: programmed(server))
        assert server.objects["gatewayclasses", "", "isoline"] == before


@in_event_loop
async def test_an_invalid_gateway_keeps_its_address(tmp_path):
    async with cluster() as server:
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        server.put("gateways", "edge", spec=GATEWAY)
        async with serving(server.url, tmp_path, selfManaged={"addresses": ["192.0.2.1"]}):
            await until(lambda: programmed(server) == ("True", "Programmed"))
            absent = {
                "parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": "absent"}
            }
            spec = GATEWAY | {"infrastructure": absent}
            server.put(
                "gateways", "edge", metadata={"generation": 2}, spec=spec, status=gateway_status(server)
            )
            await until(lambda: programmed(server)[0] == "False")
        assert gateway_status(server)["addresses"] == [
            {"type": "IPAddress", "value": "192.0.2.1", "routability": ""}
        ]


@in_event_loop
async def test_each_missing_thing_is_named_once_and_noticed_when_it_comes(tmp_path):
    async with cluster(crds=False) as server, serving(server.url, tmp_path) as controller:
        await until(lambda: controller.port("xDS"))
        assert (await get(controller, "/readyz"))[0] == 200
        install(server, "gateway.networking.k8s.io")
        server.put("gateways", "edge", spec=GATEWAY)
        await until(lambda: len(controller.complaints()) == 3)
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        await until(lambda: programmed(server))
        assert [message.partition(". ")[0] for message in controller.complaints()] == [
            "The cluster lacks the CRDs for Gateway, GatewayClass, HTTPRoute",
            "Gateway default/edge does not exist",
            "Gateway default/edge is not isoline's",
        ]


@in_event_loop
async def test_nothing_is_served_until_every_kind_may_be_read(tmp_path):
    async with cluster() as server:
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        server.put("gateways", "edge", spec=GATEWAY)
        server.intercept = lambda request: refuse(403) if request.path.endswith("/referencegrants") else None
        with socket.create_server(("127.0.0.1", 0)) as free:
            xds = free.getsockname()
        async with serving(server.url, tmp_path, xds={"address": xds[0], "port": xds[1]}) as controller:
            await until(controller.complaints)
            await until(lambda: takes_connections(xds))  # An Envoy waits there, not in its back-off.
            assert [(await get(controller, path))[0] for path in ("/healthz", "/readyz")] == [200, 503]
            assert (controller.port("xDS"), server.calls("PATCH")) == (None, [])
            server.intercept = lambda request: None
            await until(lambda: programmed(server))
            [complaint] = controller.complaints()
            assert "not allowed to list referencegrants.gateway.networking.k8s.io" in complaint


@in_event_loop
async def test_an_unreachable_api_server_is_one_message(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{not_listening.getsockname()[1]}"
        async with serving(url, tmp_path) as controller:
            await until(controller.complaints)
            assert total((await get(controller, "/metrics"))[1], "isoline_api_problems") == 1
    [complaint] = controller.complaints()
    assert complaint.startswith(f"Cannot reach the API server at {url}")


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ("log: {level: loud}", [], "isoline.yaml:1: log.level: must be one of"),
        ("", ["--gateway", "edge"], "--gateway must be NAMESPACE/NAME"),
        ("", ["--kubeconfig", "absent"], "absent: No such file or directory"),
        ("health: {address: 127.0.0.1, port: TAKEN}", [], "cannot listen for health checks"),
        (
            "health: {address: 127.0.0.1, port: 0}\nxds: {address: 127.0.0.1, port: TAKEN}",
            [],
            "cannot listen for xDS",
        ),
    ],
)
@in_event_loop
async def test_unusable_settings_end_it_with_one_line(tmp_path, config, options, message):
    async with cluster() as server:
        write_kubeconfig(tmp_path / "kubeconfig", {"server": server.url}, {})
        with socket.create_server(("127.0.0.1", 0)) as taken:
            config = config.replace("TAKEN", str(taken.getsockname()[1]))
            (tmp_path / "isoline.yaml").write_text(config)
            command = [ISOLINE, "serve", "--kubeconfig", "kubeconfig", "--config", "isoline.yaml"]
            command += ["--gateway", "default/edge", *options]
            done = await asyncio.to_thread(
                subprocess.run, command, cwd=tmp_path, capture_output=True, text=True
            )
    *logged, last = done.stderr.splitlines()
    assert done.returncode == 2
    assert last.startswith(f"Error: {message}")
    assert all(line.split()[1] in ("INFO", "WARNING") for line in logged)
