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
from tests.support.ingress import host, ingress, path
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


BUILT_IN = "default", "isoline-built-in"
OWN_PARAMETERS = {"parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": "own"}}


def expose(server, **policy):
    own = document("isoline.dev/v1alpha1", "GatewayParameters", "own", spec={"servicePolicy": policy})
    put(server, "gatewayparameters", own)


@in_event_loop
async def test_the_built_in_envoys_start_when_needed_and_admit_only_the_default_gateways_clients(tmp_path):
    keys = {"workers": 3, "parameters": {"scalingPolicy": {"autoscaling": {"maxReplicas": 5}}}}
    async with serving(tmp_path, builtInEnvoy=True, builtIn=keys) as server:

        async def admits(expected):
            def admitted():
                spec = server.objects["services", *BUILT_IN]["spec"]
                is_open = spec["selector"] == {"isoline.dev/workload": "isoline-built-in"}
                return spec.get("loadBalancerSourceRanges", "everybody") if is_open else "nobody"

            await until(lambda: admitted() == expected, 20)

        server.put("serviceaccounts", "isoline-built-in", metadata={"uid": "uid-of-account"})
        put(server, "gateways", gateway())
        await until(lambda: status(server, "gateways", "gateway") and services(server, "uid-of-gateway"))
        assert [key[0] for key in server.objects if key[1:] == BUILT_IN] == ["serviceaccounts"]

        put(server, "ingresses", ingress("web", host("a.test", path("app")), ingressClassName="isoline"))
        await until(lambda: ("poddisruptionbudgets", *BUILT_IN) in server.objects)
        (service,) = services(server, "uid-of-account")
        assert [(each["name"], each["port"]) for each in service["spec"]["ports"]] == [
            ("http", 80),
            ("https", 443),
        ]
        assert server.objects["horizontalpodautoscalers", *BUILT_IN]["spec"]["maxReplicas"] == 5
        pod = server.objects["deployments", *BUILT_IN]["spec"]["template"]["spec"]
        arguments = pod["initContainers"][0]["args"]
        assert arguments[arguments.index("--concurrency") + 1] == "3"
        assert '"cluster":"default/isoline"' in arguments[-1]

        server.remove("ingresses", "web")
        expose(server, sourceRanges=["198.51.100.0/24"])
        put(server, "gateways", gateway(name="isoline", infrastructure=OWN_PARAMETERS))
        await admits(["198.51.100.0/24"])
        expose(server, loadBalancerClass="example.com/internal")
        await admits("nobody")
        expose(server)
        await admits("everybody")
        put(server, "gateways", gateway(name="isoline", addresses=[{"routability": "Cluster"}]))
        await admits("nobody")
        server.remove("gateways", "isoline")
        await admits("everybody")


@in_event_loop
async def test_a_gateway_on_node_ports_has_the_addresses_of_the_nodes_with_a_ready_pod(tmp_path):
    async with serving(tmp_path) as server:

        def node(name, **addresses):
            entries = [{"type": kind, "address": address} for kind, address in addresses.items()]
            server.put("nodes", name, "", status={"addresses": entries})

        def pods(**nodes):
            endpoints = [{"nodeName": name, "conditions": {"ready": ready}} for name, ready in nodes.items()]
            labels = {"labels": {"kubernetes.io/service-name": "isoline-gateway"}}
            server.put("endpointslices", "envoys", metadata=labels, addressType="IPv4", endpoints=endpoints)

        async def has(*expected):
            def addresses():
                return tuple(
                    each["value"] for each in status(server, "gateways", "gateway").get("addresses", ())
                )

            await until(lambda: addresses() == expected, 20)

        server.served["v1"].add("nodes")
        node("a", InternalIP="10.0.0.1", Hostname="a")
        node("b", InternalIP="10.0.0.2")
        node("idle", InternalIP="10.0.0.3")
        pods(a=True, b=False)
        expose(server, type="NodePort")
        put(server, "gateways", gateway(infrastructure=OWN_PARAMETERS))
        await has("10.0.0.1")
        pods(a=True, b=True)
        await has("10.0.0.1", "10.0.0.2")
        node("b", InternalIP="10.0.0.2", ExternalIP="203.0.113.2")
        await has("203.0.113.2")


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
