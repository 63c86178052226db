"""What the view makes of a model, and when it reads one."""

import asyncio
import json
from types import SimpleNamespace

from multidict import MultiDict

from isoline.identity import format_field
from isoline.render.settings import RenderSettings
from isoline.view import api, builder
from isoline.view.api import ViewApi
from isoline.view.source import Problem, ProxyList
from tests.support.api_server import in_event_loop, until
from tests.support.documents import (
    backend,
    document,
    gateway,
    gateway_api,
    https,
    listener,
    route,
    rule,
    service,
)
from tests.support.ingress import host, ingress, path, simple_proxy
from tests.support.pki import Certificate
from tests.support.world import World


class Watched(World):
    """A `ViewSource` with no process around it."""

    title, render_settings, changes = "test", RenderSettings(), 0

    def __init__(self, *documents, **settings):
        super().__init__(*documents, **settings)
        self.answers = ViewApi(self)

    async def look(self, **query):
        return json.loads((await self.answers.overview(SimpleNamespace(query=query))).text)

    async def explain(self, **query):
        return json.loads((await self.answers.explain(SimpleNamespace(query=MultiDict(query)))).text)

    def change(self):
        return self.changes

    async def list_proxies(self):
        return ProxyList([])

    def problems_of(self, findings):
        for each in findings:
            yield Problem(each.severity, str(each.origin.ref), format_field(each.origin.field), each.message)

    def locate(self, *_):
        return "", 0

    def own_problems(self, *_):
        return ()

    addresses_of = why_unreachable = own_problems

    def _apply(self, resources):
        self.changes += 1
        return super()._apply(resources)


def ways(overview):
    """By route: its status, listeners and backends."""
    names = {each["id"]: each["name"] for each in overview["listeners"]}
    return {
        each["id"].replace("/default", ""): (
            each["status"],
            [names[id_] for id_ in each["listeners"]],
            [id_.removeprefix("Service/default/") for id_ in each["backends"]],
        )
        for each in overview["routes"]
    }


def many(count):
    return [route(f"r{n}", rule("web"), hostnames=[f"r{n}.test"]) for n in range(count)]


@in_event_loop
async def test_streams_listener_sets_and_routes_that_nothing_serves():
    def on(name, kind, section, *rules, parent="gateway", parent_kind="Gateway"):
        parents = [{"kind": parent_kind, "name": parent, "sectionName": section}]
        return route(name, *rules, kind=kind, parentRefs=parents)

    listeners = listener("tcp", 9000, "TCP"), listener("udp", 9000, "UDP"), https("idle", "absent")
    world = Watched(
        gateway(*listeners, allowedListeners={"namespaces": {"from": "Same"}}),
        gateway_api("ListenerSet", "set", parentRef={"name": "gateway"}, listeners=[listener("added")]),
        [backend("web", 1), backend("dns", 1, "UDP"), service("empty")],
        on("stream", "TCPRoute", "tcp", rule("empty")),
        on("datagrams", "UDPRoute", "udp", rule("dns")),
        on("in-set", "HTTPRoute", "added", rule("web"), parent="set", parent_kind="ListenerSet"),
        on("waiting", "HTTPRoute", "idle", rule("web")),
        on("refused", "HTTPRoute", "tcp", rule("web")),
        on("astray", "HTTPRoute", "http", rule("web"), parent="nowhere"),
    )
    overview = await world.look(details="UDPRoute/default/datagrams")
    assert ways(overview) == {
        "TCPRoute/stream": ("error", ["tcp"], ["empty:80"]),
        "UDPRoute/datagrams": ("ok", ["udp"], ["dns:80"]),
        "HTTPRoute/in-set": ("ok", ["added"], ["web:80"]),
        "HTTPRoute/waiting": ("warning", [], []),
        "HTTPRoute/refused": ("error", [], []),
        "HTTPRoute/astray": ("warning", [], []),
    }
    assert {each["gateway"] for each in overview["listeners"]} == {"Gateway/default/gateway"}
    rules = [(each["match"], each["action"]) for each in overview["details"]["rules"]]
    assert rules == [("any connection", "default/dns:80")]


@in_event_loop
async def test_includes_and_ingresses_on_the_built_in_listeners():
    root, child, orphan = (simple_proxy(name, "a.test", {"/": "web"}) for name in ("root", "child", "orphan"))
    root["spec"] = {"virtualhost": {"fqdn": "a.test"}, "includes": [{"name": "child"}]}
    del child["spec"]["virtualhost"], orphan["spec"]["virtualhost"]
    old = ingress("old", host("b.test", path("web")), ingressClassName="isoline")
    overview = await Watched(root, child, orphan, old, backend("web", 1)).look()
    assert ways(overview) == {
        "HTTPProxy/root": ("ok", ["http"], []),
        "HTTPProxy/child": ("ok", ["http"], ["web:80"]),
        "HTTPProxy/orphan": ("error", [], []),
        "Ingress/old": ("ok", ["http"], ["web:80"]),
    }
    assert [each["id"] for each in overview["gateways"]] == ["Gateway/default/isoline"]
    assert [each["hostnames"] for each in overview["routes"] if "child" in each["id"]] == [["a.test"]]


@in_event_loop
async def test_a_certificate_near_its_end_is_a_problem():
    world = Watched(gateway(https()), Certificate("a.test", days=3).secret("tls"))
    (problem,) = (await world.look(search="secret"))["problems"]
    assert problem["message"].startswith("the certificate expires soon")


@in_event_loop
async def test_among_many_gateways_each_list_is_cut_and_explain_chooses():
    gateways = [gateway(name=f"g{n}") for n in range(4)]
    shared = route("web", rule("web"), parentRefs=[{"name": "g2"}, {"name": "g3"}])
    world = Watched(gateways, shared, backend("web", 1))
    overview = await world.look(limit="1")
    assert [each["id"][-2:] for each in overview["gateways"]] == ["g0", "g2", "g3"]
    assert (overview["found"]["gateways"], overview["found"]["listeners"]) == (4, 4)
    first, second = candidates = [f"Gateway/default/g{n}" for n in (2, 3)]
    answers = [await world.explain(url="a.test", gateway=each) for each in ("", second)]
    assert answers[0]["candidates"] == candidates
    assert answers[0]["obstacles"] == ["no Envoy is connected"]
    assert [each["gateway"] for each in answers] == [first, second]


@in_event_loop
async def test_a_survey_lets_other_work_through_and_survives_changes(monkeypatch):
    monkeypatch.setattr(api, "_SLICE_SECONDS", -1)
    monkeypatch.setattr(api, "_REST_PER_WORK", 0)
    world = Watched(gateway(), backend("web", 1), many(30))
    looking, turns = asyncio.create_task(world.look()), 0
    while not looking.done():
        await asyncio.sleep(0)
        turns += 1
        world.become([gateway()] * (turns % 3 > 0), backend("web", 1), many(turns % 5))
    assert turns > 30 and looking.result()
    world.become(gateway(), backend("web", 1), many(1))
    assert ways(await world.look()) == {"HTTPRoute/r0": ("ok", ["http"], ["web:80"])}


@in_event_loop
async def test_surveys_are_shared_spaced_and_dropped(monkeypatch):
    made = []
    monkeypatch.setattr(
        api, "TopologyBuilder", lambda *given: made.append(1) or builder.TopologyBuilder(*given)
    )
    monkeypatch.setattr(api, "_SLICE_SECONDS", -1)
    monkeypatch.setattr(api, "_REST_PER_WORK", 0)
    world = Watched(gateway(), backend("web", 1), many(3))
    await asyncio.gather(world.look(), world.look(search="r1"))
    assert len(made) == 1

    monkeypatch.setattr(api, "_REST_PER_WORK", 1e9)
    for count in 4, 5:
        world.put(many(count))
        assert (await world.look())["found"]["routes"] == 4

    monkeypatch.setattr(api, "_KEEP_SECONDS", 0)
    world.answers = ViewApi(world)
    await world.look()
    await until(lambda: world.answers._topology is None)


@in_event_loop
async def test_other_controllers_objects_are_no_problem_unless_their_class_is_unknown():
    def classed(name, **spec):
        return ingress(name, host("a.test", path("web")), **spec)

    theirs = document("networking.k8s.io/v1", "IngressClass", "other", spec={"controller": "other.test/x"})
    del theirs["metadata"]["namespace"]
    proxies = [simple_proxy(name, "b.test", {"/": "web"}) for name in ("contour", "isolien")]
    for each in proxies:
        each["spec"]["ingressClassName"] = each["metadata"]["name"]
    ingresses = [classed(name, ingressClassName=name) for name in ("other", "absent")]
    astray = gateway(name="astray")
    astray["spec"]["gatewayClassName"] = "isolien"
    world = Watched(theirs, astray, proxies, ingresses, classed("bare"), from_files=False)
    found = [each["object"] for each in (await world.look())["problems"] if "not serve" in each["message"]]
    assert found == [
        "Gateway/default/astray",
        "HTTPProxy/default/isolien",
        "Ingress/default/absent",
        "Ingress/default/bare",
    ]


@in_event_loop
async def test_search_falls_back_on_routes_for_any_host_and_puts_a_urls_route_first():
    named = [route(name, rule("web", f"/{name}"), hostnames=["a.test"]) for name in ("one", "two")]
    world = Watched(gateway(), backend("web", 1), named, route("any", rule("web")))
    for words, names in ("b.test", ["any"]), ("a.test/two/1", ["two", "one"]), ("nothing", []):
        assert list(ways(await world.look(search=words))) == [f"HTTPRoute/{name}" for name in names]
