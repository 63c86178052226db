"""What the controller writes for Ingresses, against the stand-in API server."""

import asyncio
from contextlib import asynccontextmanager

from tests.support.api_server import in_event_loop, until
from tests.support.controller import Controller, write_kubeconfig
from tests.support.ingress import host, path
from tests.unit.controller.test_serve import CLASS, GATEWAY, cluster, install, programmed

THEIRS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}
OURS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.2"}, {"hostname": "lb.test"}]}}
ADDRESSES = ["192.0.2.2", "lb.test"]


@asynccontextmanager
async def serving(folder, *options, **config):
    """With one Ingress of the class contour and one of nginx, whose Service does not exist."""
    async with cluster() as server:
        install(server, "networking.k8s.io")
        server.served["v1"].add("events")
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        server.put("gateways", "edge", spec=GATEWAY)
        server.put("httproutes", "web", spec={"parentRefs": [{"name": "edge"}]})
        for name in "contour", "nginx":
            spec = {"ingressClassName": name, "rules": [host(f"{name}.test", path("absent"))]}
            server.put("ingresses", name, metadata={"uid": f"uid-{name}"}, spec=spec, status=THEIRS)
        kubeconfig = write_kubeconfig(folder / "kubeconfig", {"server": server.url}, {"token": "token"})
        options = "--gateway=default/edge", "--ingress-class-name=contour", *options
        config |= {"defaultGateway": "default/edge", "leaderElection": {"leaseSeconds": 6}}
        controller = Controller(folder, kubeconfig, *options, **config).start()
        try:
            await until(lambda: programmed(server) == ("True", "Programmed"))
            yield server
        finally:
            await asyncio.to_thread(controller.__exit__, None)


def status(server, name):
    return server.objects["ingresses", "default", name]["status"]


def events(server):
    return [each for key, each in server.objects.items() if key[0] == "events"]


@in_event_loop
async def test_our_ingress_gets_the_gateways_address_and_an_event_for_its_fault(tmp_path):
    async with serving(tmp_path, selfManaged={"addresses": ADDRESSES}) as server:
        await until(lambda: status(server, "contour") == OURS and events(server))
    (event,) = events(server)
    assert (event["type"], event["reason"], event["involvedObject"]["uid"]) == (
        "Warning",
        "Invalid",
        "uid-contour",
    )
    assert (
        event["message"]
        == "spec.rules[0].http.paths[0].backend.service.name: Service/default/absent does not exist"
    )
    assert status(server, "nginx") == THEIRS


@in_event_loop
async def test_a_configured_address_outranks_the_gateways(tmp_path):
    config = {"selfManaged": {"addresses": ["192.0.2.3"]}, "ingress-status-address": ", ".join(ADDRESSES)}
    async with serving(tmp_path, **config) as server:
        await until(lambda: status(server, "contour") == OURS)


@in_event_loop
async def test_a_shadow_writes_only_to_what_no_other_controller_serves(tmp_path):
    async with serving(tmp_path, "--shadow", selfManaged={"addresses": ADDRESSES}) as server:
        renewals = len(server.calls("PUT"))
        await until(lambda: len(server.calls("PUT")) > renewals)  # It has led for a while.
    written = {
        request.path.rsplit("/", 3)[1] for request in server.calls("PATCH") if "status" in request.path
    }
    assert "gateways" in written
    assert written <= {"gateways", "gatewayclasses"}
    assert events(server) == []


@in_event_loop
async def test_ingress_nginxs_ingress_gets_the_address_and_is_judged_by_its_config_map(tmp_path):
    config = {"selfManaged": {"addresses": ADDRESSES}, "ingressNginx": {"configMap": "edge/settings"}}
    async with serving(tmp_path, "--ingress-class-name=contour,nginx", **config) as server:
        server.put("ingressclasses", "nginx", "", spec={"controller": "k8s.io/ingress-nginx"})
        server.put("configmaps", "settings", "edge", data={"annotation-value-word-blocklist": "secret"})
        metadata = {"uid": "uid-new", "annotations": {"nginx.ingress.kubernetes.io/app-root": "/secret"}}
        spec = {"ingressClassName": "nginx", "rules": [host("new.test", path("absent"))]}
        server.put("ingresses", "new", metadata=metadata, spec=spec, status=THEIRS)
        await until(lambda: status(server, "new") == OURS)
        await until(
            lambda: any(
                "app-root" in each["message"] and "forbidden" in each["message"] for each in events(server)
            )
        )
