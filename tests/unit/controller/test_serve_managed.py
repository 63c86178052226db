"""What the whole process creates and reports when it manages Envoys, against the stand-in API server."""

import asyncio
import socket
from contextlib import asynccontextmanager

from isoline.api.kinds import KINDS
from isoline.controller.envoys.workloads import RESOURCES
from isoline.identity import GATEWAY_CONTROLLER
from tests.support.api_server import ApiServer, in_event_loop, until
from tests.support.controller import Controller, write_kubeconfig
from tests.support.documents import document, gateway, route, rule
from tests.support.features import selector_backend, tls_policy, trust_bundle_ref, xbackend_ref
from tests.support.pki import Certificate


@asynccontextmanager
async def serving(folder, **config):
    async with ApiServer() as server:
        for kind in KINDS:
            if kind.group != "certificates.k8s.io":
                server.served.setdefault(kind.group_version(), set()).add(kind.plural)
        for resource in RESOURCES.values():
            server.served.setdefault(resource.api_version, set()).add(resource.plural)
        server.put("gatewayclasses", "isoline", "", spec={"controllerName": GATEWAY_CONTROLLER})
        kubeconfig = write_kubeconfig(folder / "kubeconfig", {"server": server.url}, {"token": "token"})
        with socket.create_server(("127.0.0.1", 0)) as free:
            xds = {"address": "127.0.0.1", "port": free.getsockname()[1]}
        controller = Controller(folder, kubeconfig, xds=xds, **config).start()
        try:
            await until(lambda: controller.port("xDS") or controller.process.poll() is not None)
            assert controller.process.poll() is None
            yield server
        finally:
            await asyncio.to_thread(controller.__exit__, None)  # It needs the server while it stops.


def put(server, plural, document):
    name = document["metadata"]["name"]
    server.put(plural, name, spec=document["spec"], metadata={"uid": f"uid-of-{name}"})


def status(server, plural, name, namespace="default"):
    return server.objects[plural, namespace, name].get("status", {})


def reasons(section):
    return {each["type"]: each["reason"] for each in section.get("conditions", ())}


def services(server, owner):
    found = (each for key, each in server.objects.items() if key[0] == "services")
    return [each for each in found if owner in str(each["metadata"].get("ownerReferences"))]


@in_event_loop
async def test_a_selector_gets_one_headless_service_that_follows_it(tmp_path):
    async with serving(tmp_path) as server:
        put(server, "gateways", gateway())
        put(server, "httproutes", route("app", {"backendRefs": [xbackend_ref("pods")]}))
        put(server, "xbackends", selector_backend(8080))
        (service,) = await until(lambda: services(server, "uid-of-pods"))
        assert service["metadata"]["labels"] == {"isoline.dev/xbackend": "pods"}
        assert (service["spec"]["clusterIP"], service["spec"]["selector"]) == ("None", {"app": "shop"})
        (entry,) = await until(lambda: status(server, "xbackends", "pods").get("ancestors"))
        assert (entry["ancestorRef"]["name"], reasons(entry)) == ("gateway", {"Accepted": "Accepted"})

        put(server, "xbackends", selector_backend(8080, endpointSelector={"matchLabels": {"tier": "web"}}))
        await until(
            lambda: (
                [each["spec"]["selector"] for each in services(server, "uid-of-pods")] == [{"tier": "web"}]
            )
        )
        server.remove("services", service["metadata"]["name"])
        assert len(await until(lambda: services(server, "uid-of-pods"))) == 1


@in_event_loop
async def test_a_gateway_that_becomes_internal_loses_its_load_balancer(tmp_path):
    async with serving(tmp_path) as server:
        put(server, "gateways", gateway())
        (service,) = await until(lambda: services(server, "uid-of-gateway"))
        assert service["spec"]["type"] == "LoadBalancer"
        put(server, "gateways", gateway(addresses=[{"routability": "Cluster"}]))
        await until(lambda: services(server, "uid-of-gateway")[0]["spec"]["type"] == "ClusterIP")


@in_event_loop
async def test_the_built_in_load_balancer_admits_only_the_default_gateways_clients(tmp_path):
    chart = {"type": "LoadBalancer", "ipFamilies": ["IPv4", "IPv6"]}
    nobody, proxies = ["192.0.2.0/32", "2001:db8::/128"], ["198.51.100.0/24"]
    reference = {"parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": "own"}}
    async with serving(tmp_path, builtInEnvoy=True) as server:

        def expose(**policy):
            spec = {"servicePolicy": policy, "clientAddressPolicy": {"trustedHops": 1}}
            own = document("isoline.dev/v1alpha1", "GatewayParameters", "own", spec=spec)
            put(server, "gatewayparameters", own)

        async def admits(ranges):
            spec = chart | ({"loadBalancerSourceRanges": ranges} if ranges else {})
            await until(lambda: server.objects["services", "default", "isoline-built-in"]["spec"] == spec, 20)

        server.put("services", "isoline-built-in", spec=chart)
        expose(sourceRanges=proxies)
        put(server, "gateways", gateway(name="isoline", infrastructure=reference))
        await admits(proxies)
        expose(type="ClusterIP", sourceRanges=proxies)
        await admits(nobody)
        expose()
        await admits(None)
        put(server, "gateways", gateway(name="isoline", addresses=[{"routability": "Cluster"}]))
        await admits(nobody)
        server.put("services", "isoline-built-in", spec=chart)
        await admits(nobody)
        server.remove("gateways", "isoline")
        await admits(None)

        server.put("services", "isoline-built-in", spec=chart | {"loadBalancerSourceRanges": ["10.0.0.0/8"]})
        expose(sourceRanges=proxies)
        put(server, "gateways", gateway(name="isoline", infrastructure=reference))
        await until(lambda: "of its own" in (tmp_path / "isoline.log").read_text(), 20)
        await admits(["10.0.0.0/8"])


def condition(section, type_):
    return next((each for each in section.get("conditions", ()) if each["type"] == type_), {})


@in_event_loop
async def test_a_service_stays_as_it_is_while_it_would_claim_a_name(tmp_path):
    key = "external-dns.alpha.kubernetes.io/hostname"
    async with serving(tmp_path) as server:
        put(server, "gateways", gateway())
        (service,) = await until(lambda: services(server, "uid-of-gateway"))
        put(server, "gateways", gateway(infrastructure={"annotations": {key: "bank.example.com"}}))
        await until(lambda: key in str(server.objects["deployments", "default", "isoline-gateway"]))
        await until(lambda: key in str(condition(status(server, "gateways", "gateway"), "Programmed")))
        found = reasons(status(server, "gateways", "gateway"))
        assert (found["Accepted"], found["Programmed"]) == ("Accepted", "NoResources")
    assert services(server, "uid-of-gateway") == [service]


@in_event_loop
async def test_trust_bundles_work_from_when_the_cluster_serves_them(tmp_path):
    async with serving(tmp_path) as server:

        def resolved():
            entries = status(server, "backendtlspolicies", "policy").get("ancestors") or [{}]
            return reasons(entries[0]).get("ResolvedRefs")

        def is_claimed():
            features = status(server, "gatewayclasses", "isoline", "").get("supportedFeatures", ())
            return {"name": "ClusterTrustBundle"} in features

        put(server, "gateways", gateway())
        server.put("services", "app", spec={"ports": [{"port": 80}]})
        put(server, "httproutes", route("app", rule("app")))
        put(server, "backendtlspolicies", tls_policy(caCertificateRefs=[trust_bundle_ref("a.org:b:c")]))
        await until(lambda: resolved() == "InvalidKind" and status(server, "gatewayclasses", "isoline", ""))
        assert not is_claimed()
        server.served["certificates.k8s.io/v1beta1"] = {"clustertrustbundles"}
        await until(lambda: resolved() == "InvalidCACertificateRef")
        server.put("clustertrustbundles", "a.org:b:c", "", spec={"trustBundle": Certificate("ca").pem})
        await until(lambda: resolved() == "ResolvedRefs")
        await until(is_claimed, 5)
