"""Routes whose parent is a Service, with the mesh on: status, the model and the commands."""

import json
import random

import pytest
from click.testing import CliRunner

from isoline.cli.commands.check import check
from isoline.cli.commands.diff import diff
from isoline.cli.commands.explain import explain
from isoline.model.sidecars import ALL_SIDECARS, sidecars_in
from isoline.render.output import Kind
from isoline.xds.sidecars import SidecarLayers
from tests.support.documents import (
    backend,
    backend_ref,
    document,
    flatten,
    gateway,
    gateway_api,
    route,
    rule,
    service,
)
from tests.support.features import filter_, pairs
from tests.support.policies import EVERYONE, attached, policy, ruled, setting, target
from tests.support.proxyless import service_parent, service_route
from tests.support.world import World

PORTS = [
    {"name": "web", "port": 80},
    {"name": "calls", "port": 7070, "appProtocol": "grpc"},
    {"name": "https", "port": 443},
    {"name": "db", "port": 5432, "appProtocol": "postgresql"},
    {"name": "redis", "port": 6379},
    {"name": "dns", "port": 53, "protocol": "UDP"},
]
ORDERS = service("orders", *PORTS, clusterIP="10.96.0.1")
BASICS = [ORDERS, backend("a", 1), backend("b", 2)]
ACCEPTED = {"Accepted": "True/Accepted", "ResolvedRefs": "True/ResolvedRefs"}
TAGGING = filter_("RequestHeaderModifier", set=pairs(tag="yes"))


def on_orders(*rules, name="r", **fields):
    return route(name, *rules, parentRefs=[service_parent(**fields)])


def consumer(*rules):
    return on_orders(*rules, name="shop/r", namespace="default")


def to(name):
    return {"backendRefs": [backend_ref(name, namespace="default")]}


def routed_ports(world):
    return sorted(key.port.number for key, _ in world.model.service_hosts.items())


def test_with_the_mesh_off_nothing_is_made():
    world = World(BASICS, on_orders(rule("a")))
    assert not world.status("HTTPRoute/r")["parents"] and not world.first_changes.updates


@pytest.mark.parametrize(
    ("fields", "ports"), [({}, [80, 7070]), ({"port": 443}, [443]), ({"sectionName": "calls"}, [7070])]
)
def test_a_parent_takes_the_port_that_it_names_or_else_those_for_http(fields, ports):
    world = World(BASICS, on_orders(rule("a"), **fields), mesh=True)
    assert (world.verdicts("HTTPRoute/r"), routed_ports(world)) == (ACCEPTED, ports)


@pytest.mark.parametrize(
    ("parent", "why"),
    [
        ([], "does not exist"),
        (service("orders", clusterIP="None"), "has no cluster IP"),
        (service("orders", type="ExternalName", externalName="a.test"), "has no cluster IP"),
        (service("orders", clusterIP="fd00::1"), "mesh.ipv6"),
        (service("orders", PORTS[2]), "has no port for HTTP"),
        (service("orders", clusterIPs=["nonsense"]), "is invalid"),
    ],
)
def test_a_service_that_sidecars_cannot_capture_refuses_the_route(parent, why):
    world = World(parent, backend("a", 1), on_orders(rule("a")), mesh=True)
    assert world.verdicts("HTTPRoute/r")["Accepted"] == "False/NoMatchingParent"
    assert why in world.conditions("HTTPRoute/r")["Accepted"]["message"] and not routed_ports(world)


def test_a_grpcroute_takes_its_port_from_httproutes():
    calls = service_route("calls", rule("b"), parents=[service_parent(port=7070)])
    world = World(
        BASICS, calls, on_orders(rule("a")), on_orders(rule("a"), name="lost", port=7070), mesh=True
    )
    assert world.verdicts("HTTPRoute/lost")["Accepted"] == "False/Conflicted"
    assert "but spec: has no effect on a port that has GRPCRoute" in str(world.conditions("HTTPRoute/r"))
    owners = {
        key.port.number: {r.origin.ref.name for r in h.rules} for key, h in world.model.service_hosts.items()
    }
    assert owners == {80: {"r"}, 7070: {"calls"}}


def test_only_a_gateway_parent_needs_a_reference_grant():
    parents = [service_parent(namespace="default"), {"name": "gateway"}]
    world = World(
        BASICS, gateway(name="shop/gateway"), route("shop/r", to("a"), parentRefs=parents), mesh=True
    )
    by_kind = {
        each["parentRef"]["kind"]: each["conditions"] for each in world.status("HTTPRoute/shop/r")["parents"]
    }
    assert {kind: each[1]["status"] for kind, each in by_kind.items()} == {
        "Gateway": "False",
        "Service": "True",
    }


@pytest.mark.parametrize(
    "spec",
    [
        {"apiKeyPolicy": {"secretName": "keys", "header": "x-key"}},
        {"rateLimitPolicy": {"local": {"requests": 1, "unit": "second"}}},
        {"delegationPolicy": EVERYONE},
    ],
)
def test_a_protection_closes_the_rule_for_sidecars_alone(spec):
    keys = document("v1", "Secret", "keys", stringData={"shop": "a-very-secret-key-0123456789"})
    both = route("r", ruled("a", "/admin"), parentRefs=[{"name": "gateway"}, service_parent(port=80)])
    world = World(BASICS, gateway(), keys, policy(**spec), both, mesh=True)
    assert world.verdicts("HTTPRoute/r")["ResolvedRefs"] == "True/ResolvedRefs"
    assert world.verdicts("HTTPRoute/r", parent=1)["ResolvedRefs"] == "False/UnsupportedProtection"
    ((_, host),) = world.model.service_hosts.items()
    assert [each.action.status for each in host.rules] == [500]
    kinds = {kind for kind, _ in world.first_changes.updates[ALL_SIDECARS].resources}
    assert kinds == {Kind.CLUSTER, Kind.FILTER, Kind.LISTENER}


def test_an_attached_protection_that_cannot_be_built_is_reported_on_the_service_parent():
    keys = attached("keys", target("r", "HTTPRoute"), apiKeyPolicy={"secretName": "absent"})
    world = World(BASICS, keys, on_orders(rule("a")), mesh=True)
    assert "is closed" in world.conditions("HTTPRoute/r")["PartiallyInvalid"]["message"]


def test_a_health_check_is_left_out_so_that_it_delays_no_pod():
    world = World(BASICS, policy(healthCheckPolicy={"path": "/"}), on_orders(ruled("a")), mesh=True)
    assert world.verdicts("HTTPRoute/r")["isoline.dev/Unsupported"] == "True/UnsupportedValue"
    assert [each.tuning for _, each in world.model.upstreams.items()] == [None]


def test_a_backend_tls_policy_applies_and_strangers_take_no_place_in_its_status():
    validation = {"hostname": "a.test", "wellKnownCACertificates": "System"}
    tls = gateway_api("BackendTLSPolicy", "tls", targetRefs=[service_parent("a")], validation=validation)
    world = World(BASICS, tls, consumer(to("a")), mesh=True)
    assert [each.tls.server_name for _, each in world.model.upstreams.items()] == ["a.test"]
    assert not world.status("BackendTLSPolicy/tls")["ancestors"]


def test_a_policy_lists_the_service_as_its_ancestor():
    tag = attached("tag", target("r", "HTTPRoute"), requestHeadersPolicy=setting(x_tag="yes"))
    world = World(BASICS, tag, on_orders(rule("a")), mesh=True)
    (ancestor,) = world.status("RoutePolicy/tag")["ancestors"]
    assert ancestor["ancestorRef"] == service_parent(namespace="default")


@pytest.mark.parametrize(
    ("parent", "filters", "told"),
    [(ORDERS, [TAGGING], "gRPC clients"), (service("orders", clusterIP="None"), [], "sidecars refuse")],
)
def test_a_route_that_only_one_kind_of_client_can_follow_says_so(parent, filters, told):
    world = World(
        parent, backend("a", 1), service_route("r", rule("a", filters=filters)), mesh=True, proxyless=True
    )
    assert len(world.status("GRPCRoute/r")["parents"]) == 1
    assert world.verdicts("GRPCRoute/r") == ACCEPTED | {"isoline.dev/Unsupported": "True/UnsupportedValue"}
    assert told in world.conditions("GRPCRoute/r")["isoline.dev/Unsupported"]["message"]
    assert all(each.startswith("warning") for each in world.findings("GRPCRoute/r"))


def test_a_service_without_a_route_costs_the_mesh_nothing():
    costs = []
    for mesh in False, True:
        world = World(BASICS, on_orders(rule("a")), mesh=mesh)
        before = world.pipeline.graph.calls
        assert not world.put([backend(f"idle-{number}", 1) for number in range(50)]).updates
        costs.append(world.pipeline.graph.calls - before)
    assert costs[0] == costs[1]


def test_any_order_of_edits_leaves_a_namespace_what_a_fresh_compile_gives():
    choices = [
        [ORDERS, service("orders", clusterIP="10.96.0.2"), []],
        [service("cart", clusterIP="10.96.0.1"), []],
        [on_orders(rule("a")), on_orders(rule("b"), port=80), []],
        [route("cart", rule("a"), parentRefs=[service_parent("cart")]), []],
        [consumer(to("a")), consumer(ruled(prefix="/a", by="absent", unknown=1)), []],
        [service_route("calls", rule("b")), []],
    ]
    shop, chance, world, layers = sidecars_in("shop"), random.Random(1), World(mesh=True), SidecarLayers()
    held = layers.apply(world.first_changes.updates, [shop])[shop]
    for _ in range(100):
        documents = [BASICS[1:], *map(chance.choice, choices)]
        if update := layers.apply(world.become(documents).updates, [shop]).get(shop):
            held.resources |= update.resources
            held.parts |= update.parts
        fresh = SidecarLayers()
        fresh.apply(World(documents, mesh=True).first_changes.updates, [])
        assert {key: each for key, each in held.resources.items() if each} == fresh.whole(shop).resources
        assert {key: each for key, each in held.parts.items() if each} == fresh.whole(shop).parts


@pytest.fixture
def file(tmp_path):
    def write(name, *documents):
        (tmp_path / name).write_text("\n---\n".join(map(json.dumps, flatten([BASICS, documents]))))
        return str(tmp_path / name)

    return write


def output(command, *arguments):
    return CliRunner().invoke(command, arguments, catch_exceptions=False).output


def test_check_judges_service_parents(file):
    found = output(check, file("all.yaml", on_orders(rule("a"), port=81)))
    assert "error" in found and "has no such TCP port" in found


@pytest.mark.parametrize(
    ("url", "caller", "told"),
    [
        ("http://orders/a", "default", "forwarded to Service default/a:80"),
        ("http://orders.default.svc.cluster.local/a", "blog", "1 ready"),
        ("http://orders.default/a", "shop", "forwarded to Service default/b:80"),
        ("http://orders.default/", "blog", "404 from the proxy"),
        ("https://orders/", "default", "passed through"),
        ("https://orders:80/", "default", "does not speak TLS"),
        ("http://orders/", "shop", "Service/shop/orders does not exist"),
    ],
)
def test_explain_takes_the_calling_namespace(file, url, caller, told):
    manifests = file("all.yaml", on_orders(rule("a", "/a")), consumer(to("b")))
    assert told in output(explain, url, manifests, "--from", caller, "-H", "Host: b")


def test_diff_compares_what_each_namespace_gets(file):
    none, producer = file("none.yaml"), file("producer.yaml", on_orders(rule("a"), port=80))
    first = output(diff, none, producer)
    assert "orders.default.svc:80" in first and "passed through to the Service -> default/a:80" in first
    both = file(
        "both.yaml",
        on_orders(rule("a"), port=80),
        on_orders(to("b"), name="shop/r", namespace="default", port=80),
    )
    second = output(diff, producer, both)
    assert "default/a:80 -> default/b:80" in second and "--from shop" in second and "taken" not in second
    assert output(diff, both, both) == ""
