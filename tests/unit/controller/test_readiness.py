"""The leader's verdicts, from proxies that are no more than what a follower says of them."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from isoline.config.keys import Config
from isoline.controller.readiness import readiness
from isoline.controller.readiness.expected_proxies import ExpectedProxies
from isoline.controller.readiness.progress import LocalReplica, ProgressUpdate, ProxyProgress, RemoteReplica
from isoline.controller.readiness.readiness import Readiness
from isoline.identity import Ref
from isoline.model.sidecars import sidecars_in
from isoline.pipeline import Changes
from isoline.render.output import Kind
from isoline.xds.delta.server import DiscoveryServer
from isoline.xds.progress import PendingChange, RefusalReport
from tests.support.api_server import in_event_loop
from tests.support.documents import backend, gateway, gateway_api, https, listener, route, rule
from tests.support.pki import Certificate
from tests.support.policies import child, policy, ruled
from tests.support.proxyless import service_parent
from tests.support.replicas import GATEWAY, ready_of
from tests.support.world import World, ref_of

WEB = "HTTPRoute/web"


def proxy(name, *lags, address="", refusals=(), may_take_traffic=True):
    return ProxyProgress(name, address, may_take_traffic, lags, refusals)


def pod(name, address="192.0.2.1", **conditions):
    return {"addresses": [address], "targetRef": {"name": name}, "conditions": conditions}


class Leader:
    def __init__(self, *documents, **settings):
        self.world, self.follower = World(**settings), RemoteReplica()
        self.xds = DiscoveryServer(None)
        self.local = LocalReplica(self.xds, self.world.pipeline.objects)
        self.roster = ExpectedProxies(Config(), "isoline-system", GATEWAY)
        self.followers = SimpleNamespace(replicas=[self.follower])
        self.readiness = Readiness(self.world.pipeline, self.local, self.followers, self.roster)
        self.put(gateway(), backend("a", 8080), route("web", rule("a")), *documents)

    def put(self, *documents):
        changes = self.world.put(*documents)
        self.xds.publish(changes.updates)
        self.readiness.published(changes)

    def hear(self, *proxies, of=GATEWAY):
        self.follower.apply(ProgressUpdate(dict(self.local.spans), [(of, proxies)]))
        self.followers.on_change(of)

    def list_pods(self, *pods, name="slice"):
        raw = json.dumps({"endpoints": pods}).encode()
        self.roster.observe(Ref("EndpointSlice", "default", name), "isoline-gateway", raw)

    def status(self, name, stored=None):
        wanted = self.world.status(name)
        self.readiness.add_to(ref_of(name), stored or {}, wanted)
        return wanted

    def ready(self, name=WEB, stored=None):
        status = self.status(name, stored)
        return ready_of((status.get("parents") or [status])[0])

    def listeners(self, name):
        return {each["name"]: ready_of(each)["reason"] for each in self.status(name)["listeners"]}


@pytest.mark.parametrize(
    ("pods", "proxies", "reason"),
    [
        ([pod("a")], [proxy("a")], "Ready"),
        ([pod("a")], [proxy("gateway", address="192.0.2.1")], "Ready"),
        ([pod("a"), pod("a", "2001:db8::1")], [proxy("gateway", address="2001:db8::1")], "Ready"),
        ([pod("a"), pod("b")], [proxy("a", address="192.0.2.1")], "Pending"),
        ([pod("a"), pod("b", ready=False, serving=True, terminating=True)], [proxy("a")], "Pending"),
        ([pod("a"), pod("b", ready=False, serving=False)], [proxy("a")], "Ready"),
        ([pod("a")], [proxy("a"), proxy("unlisted", PendingChange(1, None, "lags"))], "Pending"),
        (
            [pod("a")],
            [proxy("a"), proxy("new", PendingChange(0, None, "starts"), may_take_traffic=False)],
            "Ready",
        ),
        ([pod("a", ready=False)], [proxy("a")], "NoProxies"),
    ],
)
def test_which_proxies_count(pods, proxies, reason):
    leader = Leader()
    leader.list_pods(*pods)
    leader.hear(*proxies)
    assert leader.ready()["reason"] == reason


def test_true_lasts_for_its_generation_unless_the_object_breaks():
    leader = Leader()
    leader.hear(proxy("a"))
    stored = leader.status(WEB)
    leader.hear(proxy("a", PendingChange(0, None, "lags")))
    assert [leader.ready(WEB, each)["reason"] for each in (stored, {})] == ["Ready", "Pending"]

    leader.hear(proxy("a", refusals=(RefusalReport("a rule", "no", (ref_of(WEB),)),)))
    assert leader.ready(WEB, stored)["message"] == "Envoy refuses a rule: no"

    leader.hear(proxy("a"))
    edited = route("web", rule("a", "/new"))
    edited["metadata"]["generation"] = 2
    leader.put(edited)
    assert "has not compiled this generation" in leader.ready(WEB, stored)["message"]

    leader.put(route("web", rule("absent")))
    assert leader.ready(WEB, stored)["reason"] == "RefsNotResolved"


def test_a_slow_backend_holds_back_its_own_route_through_later_edits_and_no_other():
    leader = Leader()
    slow = SimpleNamespace(proxy="a", address="", may_take_traffic=True, refusals=tuple)
    slow.pending_changes = lambda: [PendingChange(1, 1, "waits")]
    leader.xds.sessions_of = lambda _: [slow]
    same = route("web", rule("a"))
    same["metadata"]["generation"] = 2
    leader.put(same, route("other", rule("a"), hostnames=["other.test"]))
    assert [leader.ready(each)["reason"] for each in (WEB, "HTTPRoute/other")] == ["Pending", "Ready"]


@pytest.mark.parametrize(
    ("stuck", "reason"),
    [
        (proxy("stuck", PendingChange(0, None, "lags")), "Pending"),
        (proxy("stuck", refusals=(RefusalReport("a rule", "stuck", (ref_of(WEB),)),)), "Refused"),
    ],
)
@in_event_loop
async def test_another_namespaces_sidecar_holds_a_producer_route_briefly_and_unnamed(
    stuck, reason, monkeypatch
):
    monkeypatch.setattr(readiness, "_OTHERS_SECONDS", 0)
    leader, woken = Leader(mesh=True), asyncio.Event()
    leader.readiness.on_change = lambda _: woken.set()
    for generation in 1, 2:
        producer = route("web", rule("a"), parentRefs=[service_parent("a")])
        producer["metadata"]["generation"] = generation
        leader.put(producer)
        leader.hear(of=sidecars_in("shop"))
        leader.hear(stuck, of=sidecars_in("blog"))
        assert leader.ready()["reason"] == reason and "stuck" not in leader.ready()["message"]
        leader.hear(proxy("sound"), of=sidecars_in("shop"))
        woken.clear()
        assert leader.ready()["reason"] == "Pending" and "stuck" not in leader.ready()["message"]
        await asyncio.wait_for(woken.wait(), 10)
        assert leader.ready()["reason"] == "Ready"
    stored = leader.status(WEB)
    leader.hear(of=sidecars_in("shop"))
    assert leader.ready(WEB, stored)["reason"] == "Ready"
    leader.hear(proxy("sound"), stuck, of=sidecars_in("default"))
    assert leader.ready()["reason"] == reason and "stuck" in leader.ready()["message"]


def test_many_lagging_proxies_make_a_short_message():
    leader = Leader()
    leader.hear(*(proxy(f"p{n:02}", PendingChange(0, None, "lags")) for n in range(50)))
    assert leader.ready()["message"].endswith("Proxy p04 lags; and 45 more")


def test_a_refused_resource_is_traced_to_its_listener_or_stream():
    allowed = {"namespaces": {"from": "Same"}}
    leader = Leader(
        gateway(listener(), listener("db", 5432, "TCP"), allowedListeners=allowed),
        gateway_api("ListenerSet", "set", parentRef={"name": "gateway"}, listeners=[https()]),
        Certificate("example.com").secret(),
        route("db", rule("a"), kind="TCPRoute"),
    )
    leader.hear(proxy("a", refusals=(RefusalReport("secret", "bad key", (), (Kind.SECRET, "default/tls")),)))
    assert leader.listeners("ListenerSet/set") == {"https": "Refused"}
    assert leader.listeners("Gateway/gateway") == {"http": "Ready", "db": "Ready"}
    assert leader.ready("TCPRoute/db")["reason"] == "Ready"

    leader.hear(proxy("a", refusals=(RefusalReport("filter", "no", (), (Kind.FILTER, "tcp-5432/*")),)))
    reasons = [leader.ready(each)["reason"] for each in ("TCPRoute/db", "Gateway/gateway", WEB)]
    assert reasons == ["Refused", "Ready", "Ready"]


def test_a_deleted_object_is_forgotten():
    leader = Leader()
    leader.readiness.published(leader.world.delete(WEB, "Gateway/gateway"))
    assert leader.local.spans == leader.local.fingerprints == {}


def test_a_child_is_ready_when_every_gateway_of_its_parent_serves_it():
    parent = route("parent", ruled(name="shop"))
    leader = Leader(policy(delegationPolicy={}), parent, child("child", rule("a", "/child")))
    leader.hear(proxy("a"))
    assert leader.ready("HTTPRoute/child")["reason"] == "Ready"

    parent["spec"]["parentRefs"].append({"name": "second"})
    leader.put(gateway(listener(port=81), name="second"), parent)
    leader.hear(proxy("a"))
    assert leader.ready("HTTPRoute/child")["reason"] == "NoProxies"
    leader.readiness.published(leader.world.delete("HTTPRoute/parent"))
    assert leader.ready("HTTPRoute/child")["reason"] == "NotAccepted"


def with_uid(uid):
    manifest = gateway()
    manifest["metadata"]["uid"] = uid
    return manifest


def test_true_does_not_pass_to_another_gateway_of_the_same_name():
    leader = Leader(with_uid("old"))
    leader.hear(proxy("a"))
    stored = leader.status(WEB)
    assert leader.ready(WEB, stored)["message"].endswith("(Gateway UID old)")

    reconsidered = []
    leader.readiness.on_change = reconsidered.append
    leader.put(with_uid("new"))
    assert ref_of(WEB) in reconsidered
    assert "has not compiled" in leader.ready(WEB, stored)["message"]
    leader.hear()
    assert leader.ready(WEB, stored)["reason"] == "NoProxies"
    leader.hear(proxy("b"))
    assert leader.ready(WEB, stored)["message"].endswith("(Gateway UID new)")


def test_an_object_whose_host_is_closed_by_a_bug_is_not_ready():
    leader, reconsidered = Leader(), []
    leader.hear(proxy("a"))
    stored, leader.readiness.on_change = leader.status(WEB), reconsidered.append
    leader.readiness.published(Changes({}, {}, {}, frozenset({ref_of(WEB)})))
    assert (leader.ready(WEB, stored)["reason"], reconsidered) == ("NotProgrammed", [ref_of(WEB)])
    leader.readiness.published(Changes({}, {}, {}))
    assert leader.ready()["reason"] == "Ready"
