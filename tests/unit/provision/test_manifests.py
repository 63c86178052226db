import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from isoline.api.schema.names import SUBDOMAIN
from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.model.gateways import Proxy, ProxyPort, Transport
from isoline.provision import writes
from isoline.provision.manifests import manifests
from isoline.provision.metadata import WORKLOAD_LABEL, owning_gateway, withheld_keys, workload_name
from isoline.provision.pod import Installation
from tests.support.documents import document, gateway, gateway_api
from tests.support.parameters import spec
from tests.support.world import World

HTTP = ProxyPort(80, Transport.TCP, 10080)
PROXY = Proxy(Ref("Gateway", "shop", "web"), "uid-1", (HTTP,))
INSTALLATION = Installation("isoline.system.svc", 8001, "envoy:1", "isoline:1")


def objects(parameters="", bundle="PEM", **changes):
    built = manifests(replace(PROXY, **changes), spec(parameters), INSTALLATION, bundle)
    return json.loads(json.dumps(built))


def pod(built):
    return built["Deployment"]["spec"]["template"]


def test_the_class_is_a_label_and_no_part_of_a_selector():
    label = "gateway.networking.k8s.io/gateway-class-name"
    ((_, proxy),) = World(gateway(infrastructure={"labels": {label: "other"}})).model.proxies.items()
    built = manifests(proxy, spec(""), INSTALLATION, "PEM")
    assert {each["metadata"]["labels"][label] for each in (*built.values(), pod(built))} == {"isoline"}
    assert built["Deployment"]["spec"]["selector"] == {"matchLabels": {WORKLOAD_LABEL: "isoline-gateway"}}
    assert built["Service"]["spec"]["selector"] == {WORKLOAD_LABEL: "isoline-gateway"}
    assert label not in objects(class_name="a" * 64)["Service"]["metadata"]["labels"]


def test_every_object_is_the_gateways():
    built = objects()
    assert list(built) == ["ServiceAccount", "ConfigMap", "Deployment", "Service", "PodDisruptionBudget"]
    assert {owning_gateway(manifest) for manifest in built.values()} == {("web", "uid-1")}


@settings(derandomize=True)
@given(st.from_regex(SUBDOMAIN, fullmatch=True).filter(lambda name: len(name) <= 253))
@example("a" * 55)
@example("a" * 56)
@example("a." * 126 + "a")
def test_any_gateway_gets_a_valid_name_of_its_own(name):
    chosen = workload_name(Ref("Gateway", "shop", name))
    assert re.fullmatch("[a-z][-a-z0-9]{0,61}[a-z0-9]", chosen)
    for other in {name.replace(".", "-"), chosen.removeprefix("isoline-"), f"{name}a"} - {name}:
        assert workload_name(Ref("Gateway", "shop", other)) != chosen
    labels = objects(gateway=Ref("Gateway", "shop", name))["Service"]["metadata"]["labels"]
    assert max(map(len, labels.values())) <= 63


def test_listeners_addresses_and_authorities_never_change_the_pods():
    ports = (HTTP, ProxyPort(53, Transport.UDP, 10053), ProxyPort(53, Transport.TCP, 10053))
    changed = objects(bundle="OTHER", ports=ports, addresses=("192.0.2.1",))
    assert changed["Deployment"] == objects()["Deployment"]
    service = changed["Service"]["spec"]
    assert [tuple(port.values()) for port in service["ports"]] == [
        ("tcp-53", "TCP", 53, 10053),
        ("udp-53", "UDP", 53, 10053),
        ("tcp-80", "TCP", 80, 10080),
    ]
    assert service["loadBalancerIP"] == "192.0.2.1"


def test_a_static_address_is_never_claimed_past_the_load_balancer():
    service = objects("servicePolicy: {type: ClusterIP}", addresses=("192.0.2.1",))["Service"]
    assert "192.0.2.1" not in json.dumps(service)


def test_keys_that_can_grant_something_reach_pods_only_from_listed_domains():
    annotations = (("eks.amazonaws.com/role-arn", "admin"), ("example.com/team", "shop"), ("note", "hello"))
    labels = (("azure.workload.identity/use", "true"), ("app.kubernetes.io/part-of", "shop"))
    of_class = "tenantPolicy: {metadataDomains: [example.com]}"
    built = objects(of_class, annotations=annotations, labels=labels)
    for guarded in (pod(built)["metadata"], built["ServiceAccount"]["metadata"]):
        keys = guarded["labels"] | guarded["annotations"]
        assert keys.keys() >= {"example.com/team", "note", "app.kubernetes.io/part-of"}
        assert keys.keys().isdisjoint({"eks.amazonaws.com/role-arn", "azure.workload.identity/use"})
    assert built["Service"]["metadata"]["annotations"] == dict(annotations)
    withheld = withheld_keys(replace(PROXY, annotations=annotations, labels=labels), spec(of_class))
    assert withheld == ["azure.workload.identity/use", "eks.amazonaws.com/role-arn"]


def of_a_tenant(place, key, **of_class):
    """The Gateway's findings and its objects, if its owner sets `key` in `place`."""
    reference = {"group": "isoline.dev", "kind": "GatewayParameters"}
    own = {"servicePolicy": {"annotations": {key: "x"}}} if place == "parameters" else {}
    infrastructure = {"parametersRef": reference | {"name": "own"}} if own else {place: {key: "x"}}
    world = World(
        gateway(infrastructure=infrastructure),
        document("isoline.dev/v1alpha1", "GatewayParameters", "own", spec=own),
        document("isoline.dev/v1alpha1", "GatewayParameters", "class", spec=of_class),
        gateway_api(
            "GatewayClass",
            "isoline",
            controllerName=GATEWAY_CONTROLLER,
            parametersRef=reference | {"name": "class", "namespace": "default"},
        ),
    )
    ((_, proxy),) = world.model.proxies.items()
    return world.findings("Gateway/gateway"), manifests(proxy, spec(json.dumps(own)), INSTALLATION, "PEM")


@pytest.mark.parametrize("place", ["labels", "annotations", "parameters"])
@pytest.mark.parametrize(
    "key",
    [
        "external-dns.alpha.kubernetes.io/hostname",
        "service.beta.kubernetes.io/aws-load-balancer-eip-allocations",
        "service.kubernetes.io/service-proxy-name",
        "metallb.universe.tf/allow-shared-ip",
        "lbipam.cilium.io/ips",
        "cloud.example/loadBalancerIP",
    ],
)
def test_a_key_that_claims_an_address_or_a_name_needs_the_classs_permission(place, key):
    (told,), built = of_a_tenant(place, key)
    assert key in told
    assert "Service" not in built and "Deployment" in built
    live = {"Service": objects()["Service"]}
    assert writes.obsolete(live, built) == []

    told, built = of_a_tenant(place, key, tenantPolicy={"metadataDomains": [key.partition("/")[0]]})
    assert told == [] and key in json.dumps(built["Service"])


@pytest.mark.parametrize("place", ["labels", "annotations", "parameters"])
@pytest.mark.parametrize("key", ["dns", "example.com/team", "app.kubernetes.io/name", "prometheus.io/port"])
def test_other_keys_reach_the_service(place, key):
    told, built = of_a_tenant(place, key)
    assert told == [] and f'"{key}": "x"' in json.dumps(built["Service"])


def test_a_gateway_cannot_label_its_pods_into_anothers_service():
    built = objects(
        "tenantPolicy: {metadataDomains: [isoline.dev]}", labels=((WORKLOAD_LABEL, "isoline-bank"),)
    )
    assert "isoline-bank" not in json.dumps(built)


def test_the_classs_service_annotations_outrank_the_gateways():
    built = objects("servicePolicy: {annotations: {scheme: internal}}", annotations=(("scheme", "public"),))
    assert built["Service"]["metadata"]["annotations"] == {"scheme": "internal"}


@pytest.mark.parametrize(
    ("parameters", "heap"),
    [
        ("resources: {limits: {memory: 100M}}", "80000000"),
        ("{resources: {limits: {memory: 100M}}, overloadPolicy: {maxHeap: 50M}}", "50000000"),
    ],
)
def test_the_heap_limit_follows_the_memory_limit(parameters, heap):
    config = pod(objects(parameters))["spec"]["initContainers"][0]["args"][-1]
    found = re.search(r'"max_heap_size_bytes":(\d+)', config)
    assert found[1] == heap


def test_without_a_memory_limit_the_heap_limit_is_what_the_kubelet_allows():
    envoy = pod(objects())["spec"]["initContainers"][0]
    (name,) = (
        each["name"]
        for each in envoy["env"]
        if each["valueFrom"] == {"resourceFieldRef": {"resource": "limits.memory"}}
    )
    manager = json.loads(envoy["args"][-1])["overload_manager"]
    assert manager["resource_monitors"][1]["typed_config"]["max_heap_size_bytes"] == f"$({name})"
    shrink, reset, refuse, hurry = (each["triggers"][0] for each in manager["actions"])
    assert (shrink["threshold"], refuse["threshold"]) == ({"value": 0.72}, {"value": 0.784})
    assert reset["scaled"] == {"scaling_threshold": 0.72, "saturation_threshold": 0.768}
    assert hurry["scaled"] == {"scaling_threshold": 0.68, "saturation_threshold": 0.768}


@pytest.mark.parametrize(
    ("resources", "workers"),
    [
        ("{}", "2"),
        ("{requests: {cpu: 3500m}}", "4"),
        ("{limits: {cpu: '0.5'}}", "1"),
        ("{limits: {cpu: '8'}}", "8"),
    ],
)
def test_workers_follow_the_cpu(resources, workers):
    arguments = pod(objects(f"resources: {resources}"))["spec"]["initContainers"][0]["args"]
    assert arguments[arguments.index("--concurrency") + 1] == workers


def test_a_listeners_drain_is_envoys_own_unless_set():
    default, short = (
        pod(each)["spec"]["initContainers"][0]["args"]
        for each in (objects(), objects("drainPolicy: {listenerSeconds: 45}"))
    )
    assert "--drain-time-s" not in default
    assert short[short.index("--drain-time-s") + 1] == "45"


def test_a_service_is_never_obsolete():
    assert writes.obsolete(objects(), objects(ports=())) == []


def test_old_pods_go_only_when_the_new_kind_has_a_ready_one():
    wanted = objects("scalingPolicy: {everyNode: true}")
    live = objects() | wanted
    assert [each["kind"] for each in writes.obsolete(live, wanted)] == ["PodDisruptionBudget"]
    live["DaemonSet"] = live["DaemonSet"] | {"status": {"numberAvailable": 1}}
    assert [each["kind"] for each in writes.obsolete(live, wanted)] == ["Deployment", "PodDisruptionBudget"]


def test_an_autoscaler_takes_over_at_the_present_size():
    live = objects("scalingPolicy: {replicas: 7}")["Deployment"]
    live["metadata"] |= {"uid": "uid-2", "resourceVersion": "5"}
    update = writes.update_of(live, objects("scalingPolicy: {autoscaling: {maxReplicas: 9}}"))
    assert (update["spec"]["replicas"], update["metadata"]["resourceVersion"]) == (7, "5")


def test_a_static_ipv6_address_brings_its_family():
    assert objects(addresses=("2001:db8::1",))["Service"]["spec"]["ipFamilyPolicy"] == "PreferDualStack"
    assert "ipFamilyPolicy" not in objects(addresses=("192.0.2.1",))["Service"]["spec"]


@pytest.mark.parametrize(("managers", "replicas"), [([], 2), (["isoline"], 2), (["isoline", "kubectl"], 1)])
def test_two_pods_run_unless_someone_else_has_scaled_them(managers, replicas):
    live = writes.creation_of(objects()["Deployment"])
    assert live["spec"]["replicas"] == 2
    entries = [{"manager": each, "fieldsV1": {"f:spec": {"f:replicas": {}}}} for each in managers]
    live["metadata"] |= {"uid": "uid-2", "resourceVersion": "5", "managedFields": entries}
    live["spec"]["replicas"] = 1
    writes.forget_managers(live)
    assert writes.update_of(live, objects())["spec"]["replicas"] == replicas


@pytest.mark.parametrize(("most", "fewest"), [(1, 1), (9, 2)])
def test_an_autoscaler_keeps_two_pods_if_it_may(most, fewest):
    built = objects(f"scalingPolicy: {{autoscaling: {{maxReplicas: {most}}}}}")
    assert built["HorizontalPodAutoscaler"]["spec"]["minReplicas"] == fewest


@pytest.mark.parametrize(("policy", "delay", "wait"), [("{}", 65, 30), ("{delaySeconds: 2}", 2, 2)])
def test_a_rollout_waits_for_load_balancers(policy, delay, wait):
    built = objects(f"drainPolicy: {policy}")
    assert built["Deployment"]["spec"]["minReadySeconds"] == wait
    assert pod(built)["spec"]["containers"][0]["args"][1:] == [str(delay), "60"]
    assert pod(built)["spec"]["terminationGracePeriodSeconds"] > delay + 60


@pytest.mark.parametrize(
    ("image", "assigns_users", "user"),
    [("envoy:distroless-v1", False, None), ("envoy:v1", True, None), ("envoy:v1", False, 65532)],
)
def test_a_user_is_named_only_for_an_image_that_would_start_as_root(image, assigns_users, user):
    installation = INSTALLATION._replace(envoy_image=image, assigns_users=assigns_users)
    context = pod(manifests(PROXY, spec(""), installation, "PEM"))["spec"]["securityContext"]
    assert (context.get("runAsUser"), context["runAsNonRoot"]) == (user, True)


def test_the_installations_pull_secrets_join_the_gateways():
    installation = INSTALLATION._replace(pull_secrets=("chart", "both"))
    built = manifests(PROXY, spec("imagePolicy: {pullSecrets: [both, own]}"), installation, "PEM")
    assert [each["name"] for each in pod(built)["spec"]["imagePullSecrets"]] == ["both", "own", "chart"]


@pytest.mark.parametrize(("installer", "field"), [("argocd-controller", "selector"), ("helm", "template")])
def test_a_takeover_claims_the_installers_fields_and_nobody_elses(installer, field):
    def entry(manager, *fields, operation="Update"):
        owned = {"f:spec": {f"f:{each}": {} for each in fields}}
        return {"manager": manager, "operation": operation, "fieldsV1": owned}

    others = entry("cloud", "loadBalancerClass"), entry("kubectl-edit", "selector", "externalIPs")
    managers = [entry(installer, field, "type"), *others, entry("isoline", "ports", operation="Apply")]
    taken = writes.takeover({"metadata": {"resourceVersion": "5", "managedFields": managers}})
    ours = entry("isoline", field, "type", "ports", operation="Apply")
    assert taken == {"metadata": {"resourceVersion": "5", "managedFields": [ours, *others]}}
    assert writes.takeover(taken) is None
