"""One kind's watch is made slower than another's, as a real API server's can be."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from isoline.api.decode import decode_json
from isoline.api.kinds import BY_KIND, KINDS
from isoline.api.references import dependencies
from isoline.compile.objects import Objects
from isoline.controller.ingest import ordering
from isoline.controller.ingest.intake import Intake, watched_kinds
from isoline.controller.observe.metrics import Metrics
from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.incremental import Graph
from isoline.kube import source
from isoline.kube.client import Client
from isoline.kube.watch import Watch
from tests.support import documents as d
from tests.support import features as f
from tests.support import httpproxy as h
from tests.support import policies as p
from tests.support.api_server import ApiServer, in_event_loop, refuse, running, until
from tests.support.world import World

ROUTE = d.route("web", d.rule("app"))
DEFAULT = Ref("Gateway", "default", "gateway")


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(ordering, "LOOKUP_SECONDS", 60)
    monkeypatch.setattr(source, "HOLD_SECONDS", 60)


class Scene:
    def __init__(self, server, client, namespaces, compiled):
        self.server, self.intake, self.graph = server, Intake(Metrics()), Graph()
        self.objects, self.endpoints = Objects(self.graph), []
        if compiled:
            pipeline = World().pipeline
            self.graph, self.objects = pipeline.graph, pipeline.objects
        self.source = source.ClusterSource(
            client, watched_kinds(), namespaces, self.intake.put, lambda _: None
        )
        self.ordering = ordering.Ordering(self.source, self.intake, self.graph, self.objects, DEFAULT)

    def write(self, *documents):
        for each in d.flatten(documents):
            name, namespace = each["metadata"]["name"], each["metadata"]["namespace"]
            self.server.put(BY_KIND[each["kind"]].plural, name, namespace, **each)

    async def serve_endpoints(self, batch):
        self.endpoints += (ref.name for ref in batch.records)

    async def batch(self):
        """The kinds and names in the next one."""
        records = (await self.ordering.next_batch(self.serve_endpoints)).records
        self.objects.apply(records)
        self.graph.settle()
        return {f"{ref.kind}/{ref.name}" for ref in records}

    def questions(self):
        return [each.path.rpartition("/")[2] for each in self.server.calls("GET") if "limit" in each.query]


@asynccontextmanager
async def scene(*documents, without=(), namespaces=(), compiled=False):
    async with ApiServer() as server, server.client() as client:
        for kind in (each for each in KINDS if each.kind not in without):
            server.served.setdefault(kind.group_version(), set()).add(kind.plural)
        made = Scene(server, client, namespaces, compiled)
        made.write(d.gateway(), documents)
        async with running(made.source.run()):
            await made.source.synced()
            made.objects.apply(made.intake.take().records)
            made.graph.settle()
            yield made


@pytest.fixture
def gates(monkeypatch):
    """The events of a kind wait for its gate, if it has one."""
    by_kind, events = {}, Watch._events

    async def gated(watch, options):
        async for event in events(watch, options):
            if gate := by_kind.get(watch.resource.kind):
                await gate.wait()
            yield event

    monkeypatch.setattr(Watch, "_events", gated)
    return by_kind


def hold_answers(monkeypatch):
    """Lists wait for the event that this returns."""
    gate, pages = asyncio.Event(), Client.pages

    async def gated(*arguments):
        await gate.wait()
        async for page in pages(*arguments):
            yield page

    monkeypatch.setattr(Client, "pages", gated)
    return gate


@pytest.mark.parametrize(
    ("before", "earlier"),
    [
        ([], d.backend("app", 8000)),
        ([d.service("app")], [d.endpoint_slice("app", 8000)]),
        (
            [d.service("app", {"name": "old", "port": 81}), d.endpoint_slice("app", 8001, port_name="old")],
            d.backend("app", 8000),
        ),
    ],
    ids=["service", "endpoints", "port"],
)
@in_event_loop
async def test_a_route_waits_for_what_was_written_before_it(gates, before, earlier):
    async with scene(before) as s:
        gates.update({each["kind"]: asyncio.Event() for each in earlier})
        s.write(earlier, ROUTE)
        assert await s.batch() == {"HTTPRoute/web", *(f"{kind}/app" for kind in gates)}


@in_event_loop
async def test_a_later_change_neither_passes_a_waiting_route_nor_joins_it_unchecked(gates, monkeypatch):
    async with scene(d.route("old", d.rule())) as s:
        gates["Service"] = asyncio.Event()
        s.write(d.backend("app", 8000), ROUTE)
        await until(lambda: len(s.intake.waiting) == 2)
        answers = hold_answers(monkeypatch)
        first = asyncio.create_task(s.batch())
        await until(lambda: not s.intake.waiting)
        s.server.remove("httproutes", "old")
        await until(lambda: s.intake.waiting)
        answers.set()
        assert await first == {"HTTPRoute/web", "Service/app", "EndpointSlice/app"}
        assert await s.batch() == {"HTTPRoute/old"}


@pytest.mark.parametrize(
    "known",
    [
        d.backend("app", 8000),
        [d.service("app"), d.endpoint_slice("app", 8000) | {"ports": None, "endpoints": None}],
        [d.service("app", type="ExternalName", externalName="app.test")],
    ],
    ids=["with pods", "without pods", "external"],
)
@in_event_loop
async def test_with_a_known_service_and_no_crd_for_policies_a_route_goes_on_without_yielding(known):
    async with scene(known, without=["BackendTLSPolicy", "RoutePolicy"]) as s:
        s.write(ROUTE)
        await s.intake.filled()
        with pytest.raises(StopIteration) as done:
            s.batch().send(None)
        assert done.value.value == {"HTTPRoute/web"}


@in_event_loop
async def test_a_missing_service_is_asked_for_once():
    async with scene() as s:
        for route in ROUTE, ROUTE, d.route("web", d.rule("app", timeouts={"request": "1s"})):
            s.write(route)
            assert await s.batch() == {"HTTPRoute/web"}
        assert sorted(s.questions()) == ["backendtlspolicies", "routepolicies", "services"]


@in_event_loop
async def test_a_flood_of_broken_references_costs_few_questions():
    async with scene() as s:
        s.write([d.route(f"r{n}", d.rule(f"missing-{n}")) for n in range(100)])
        await until(lambda: len(s.intake.waiting) == 100)
        assert len(await s.batch()) == 100
        assert s.questions().count("services") == ordering.MAX_LOOKUPS == len(s.questions()) - 2


@pytest.mark.parametrize("fault", ["refused", "stalled"])
@in_event_loop
async def test_a_question_without_an_answer_holds_nothing_for_ever(gates, monkeypatch, fault):
    async with scene(without=["BackendTLSPolicy", "RoutePolicy"]) as s:
        if fault == "refused":
            s.server.intercept = lambda request: refuse(403) if "limit" in request.query else None
        else:
            monkeypatch.setattr(ordering, "LOOKUP_SECONDS", 0.05)
            hold_answers(monkeypatch)
        gates["Service"] = asyncio.Event()
        s.write(d.service("app"), ROUTE)
        assert await s.batch() == {"HTTPRoute/web"}


TLS_POLICY = f.tls_policy(wellKnownCACertificates="System")
FAR_BACKEND = [
    each | {"metadata": each["metadata"] | {"namespace": "far"}} for each in d.backend("app", 8000)
]
FAR_ROUTE = d.route("web", d.rule(backendRefs=[d.backend_ref("app", namespace="far")]))
FAR_POLICY = f.tls_policy("far/policy", wellKnownCACertificates="System")
FAR_SECRET = d.document("v1", "Secret", "far/tls")
GRANT = f.grant("far", "HTTPRoute", "Service")
DELEGATION = d.document(
    "projectcontour.io/v1",
    "TLSCertificateDelegation",
    "far/delegation",
    spec={"delegations": [{"secretName": "tls", "targetNamespaces": ["*"]}]},
)
INGRESS = d.document("networking.k8s.io/v1", "Ingress", "web", spec={"tls": [{"secretName": "tls"}]})
INGRESS["metadata"]["annotations"] = {"projectcontour.io/tls-cert-namespace": "far"}
SELECTIVE = d.gateway(
    d.listener(allowedRoutes={"namespaces": {"from": "Selector", "selector": {"matchLabels": {"a": "b"}}}})
)
NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "namespace": ""}}
APP = d.backend("app", 8000)


def gateway_class(name, controller):
    document = d.gateway_api("GatewayClass", name, controllerName=controller)
    return document | {"metadata": document["metadata"] | {"namespace": ""}}


THEIR_CLASS = gateway_class("theirs", "example.com/theirs")
THEIR_GATEWAY = d.gateway() | {"spec": d.gateway()["spec"] | {"gatewayClassName": "theirs"}}
THEIRS = [APP, THEIR_CLASS, THEIR_GATEWAY]
ORPHAN = d.route("web", d.rule("app"), parentRefs=[{"name": "later"}])


def names(*documents):
    return {f"{each['kind']}/{each['metadata']['name']}" for each in d.flatten(documents)}


DENY = {"ipDenyPolicy": p.addresses("10.0.0.0/8")}
BASELINE = p.attached(**DENY)
ON_FAR_ROUTE = p.attached("far/own", p.target("web", "HTTPRoute"), **DENY)
IN_SET = [{"kind": "ListenerSet", "name": "set"}]

ATTACHMENTS = {
    "a baseline": ([], [BASELINE, ON_FAR_ROUTE], d.route("far/web", d.rule())),
    "a baseline's ListenerSet": (
        [f.listener_set("far/set")],
        [BASELINE],
        d.route("far/web", parentRefs=IN_SET),
    ),
    "a baseline's child": ([d.route("parent")], [BASELINE], p.child("far/child")),
    "a baseline's Ingress": (
        [],
        [BASELINE],
        d.document("networking.k8s.io/v1", "Ingress", "far/web", spec={}),
    ),
    "a baseline's HTTPProxy": ([], [BASELINE], h.root(h.answer(200), name="far/web")),
    "a moving route": ([d.route("web")], [BASELINE], d.route("web", hostnames=["admin.test"])),
    "a new rule's name": ([d.route("far/web")], [ON_FAR_ROUTE], d.route("far/web", d.rule(name="admin"))),
    "a filter that gives way": (
        [p.policy(), d.route("web", p.ruled())],
        [BASELINE],
        d.route("web", d.rule()),
    ),
    "a route's late Gateway": ([], [ON_FAR_ROUTE], d.gateway(name="later")),
    "a new route": ([APP], [TLS_POLICY], ROUTE),
    "a new backend": ([APP, d.route("web", d.rule())], [TLS_POLICY], ROUTE),
    "a new parent": ([APP, d.route("web", d.rule("app"), parentRefs=[])], [TLS_POLICY], ROUTE),
    "a new listener": ([APP, ROUTE, d.gateway(d.listener(port=81))], [TLS_POLICY], d.gateway()),
    "a late Gateway": ([APP, ORPHAN], [TLS_POLICY], d.gateway(name="later")),
    "a Gateway's class": ([THEIRS, ROUTE], [TLS_POLICY], d.gateway()),
    "a class made anew": ([THEIRS, ROUTE], [TLS_POLICY], gateway_class("theirs", GATEWAY_CONTROLLER)),
    "a policy's authority": ([APP], [d.document("v1", "ConfigMap", "ca"), f.tls_policy()], ROUTE),
    "a route after its grant": ([FAR_BACKEND], [FAR_POLICY, GRANT], FAR_ROUTE),
    "a grant after its route": ([FAR_BACKEND, FAR_ROUTE], [FAR_POLICY], GRANT),
    "a global limit after its grant": ([], [GRANT], p.policy(rateLimitPolicy={"global": {}})),
    "a delegation": ([FAR_SECRET], [DELEGATION], INGRESS),
    "a namespace": ([APP, SELECTIVE], [NAMESPACE], ROUTE),
}


@pytest.mark.parametrize("namespaces", [(), ("default", "far")], ids=["cluster", "namespaces"])
@pytest.mark.parametrize(("before", "earlier", "change"), ATTACHMENTS.values(), ids=ATTACHMENTS)
@in_event_loop
async def test_a_change_comes_with_what_attaches_itself_though_that_watch_is_stuck(
    gates, before, earlier, change, namespaces
):
    async with scene(before, namespaces=namespaces) as s:
        gates.update({each["kind"]: asyncio.Event() for each in earlier})
        s.write(earlier, change)
        assert await s.batch() == names(earlier, change)


@pytest.mark.parametrize("fault", ["refused", "stalled"])
@in_event_loop
async def test_only_endpoints_go_ahead_while_the_policies_cannot_be_listed(gates, monkeypatch, fault):
    monkeypatch.setattr(ordering, "LOOKUP_SECONDS", 0.02)
    async with scene(APP) as s:
        answers = hold_answers(monkeypatch)
        if fault == "refused":
            answers.set()
            s.server.intercept = lambda request: refuse(500) if "limit" in request.query else None
        gates["BackendTLSPolicy"] = asyncio.Event()
        s.write(TLS_POLICY, ROUTE)
        batch = asyncio.create_task(s.batch())
        s.write(d.endpoint_slice("app", 9000))
        await until(lambda: s.endpoints)
        assert (s.endpoints, batch.done()) == (["app"], False)
        answers.set()
        s.server.intercept = lambda request: None
        assert await batch == names(TLS_POLICY, ROUTE)


@in_event_loop
async def test_a_service_brings_its_policy_only_if_a_route_waits_for_it(gates):
    async with scene(d.gateway(), ROUTE, compiled=True) as s:
        gates["BackendTLSPolicy"] = asyncio.Event()
        s.write(TLS_POLICY, d.service("unused"))
        assert await s.batch() == {"Service/unused"}
        s.write(d.service("app"))
        assert await s.batch() == {"Service/app", "BackendTLSPolicy/policy"}


@pytest.mark.parametrize("is_deleted", [False, True], ids=["moved", "deleted"])
@pytest.mark.parametrize("namespace", ["default", "far"])
@in_event_loop
async def test_a_policy_does_not_go_before_the_route_that_left_its_backend(gates, namespace, is_deleted):
    route, policy = (ROUTE, TLS_POLICY) if namespace == "default" else (FAR_ROUTE, FAR_POLICY)
    async with scene(APP, FAR_BACKEND, GRANT, route, policy, d.route("stays"), d.route("third/stays")) as s:
        gates["HTTPRoute"] = asyncio.Event()
        s.write(d.route("web", d.rule()))
        if is_deleted:
            s.server.remove("httproutes", "web")
        s.server.remove("backendtlspolicies", "policy", namespace)
        assert await s.batch() == {"HTTPRoute/web", "BackendTLSPolicy/policy"}
        assert (s.objects.get(BY_KIND["HTTPRoute"], "default", "web") is None) == is_deleted
        s.write(d.route("last"))
        gates["HTTPRoute"].set()
        assert await s.batch() == {"HTTPRoute/last"}


@pytest.mark.parametrize(
    ("policy", "edited"),
    [
        (BASELINE, None),
        (ON_FAR_ROUTE, None),
        (BASELINE, p.attached(retryPolicy={})),
        (BASELINE, p.attached(exceptions=[{"kind": "HTTPRoute", "namespace": "far", "name": "web"}], **DENY)),
    ],
    ids=["baseline", "own", "weaker", "exception"],
)
@in_event_loop
async def test_a_protection_does_not_go_before_the_route_that_it_covered(gates, policy, edited):
    async with scene(policy, d.route("far/web")) as s:
        gates["HTTPRoute"] = asyncio.Event()
        s.server.remove("httproutes", "web", "far")
        if edited:
            s.write(edited)
        else:
            s.server.remove("routepolicies", policy["metadata"]["name"], policy["metadata"]["namespace"])
        assert await s.batch() == {"HTTPRoute/web", *names(policy)}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ROUTE, d.route("web", d.rule("app"), d.rule("app", "/admin"))),
        (h.root(h.to("app")), h.root(h.to("app"), h.to("app", "/admin"))),
    ],
    ids=["HTTPRoute", "HTTPProxy"],
)
@in_event_loop
async def test_a_new_rule_of_an_old_route_waits_for_an_earlier_policy(gates, before, after):
    async with scene(APP, d.gateway(), before) as s:
        gates["RoutePolicy"] = asyncio.Event()
        s.write(BASELINE, after)
        assert await s.batch() == names(BASELINE, after)


@in_event_loop
async def test_an_ingress_waits_for_the_policy_of_a_listener_set_in_any_namespace(gates):
    on_set = p.attached("far/policy", p.target("set", "ListenerSet"), **DENY)
    async with scene(
        FAR_SECRET, DELEGATION, d.gateway(allowedListeners={"namespaces": {"from": "All"}})
    ) as s:
        gates["RoutePolicy"] = asyncio.Event()
        s.write(on_set, INGRESS)
        assert await s.batch() == names(on_set, INGRESS)


@in_event_loop
async def test_no_flood_hides_a_policy(gates):
    async with scene(APP) as s:
        gates["BackendTLSPolicy"] = asyncio.Event()
        s.write(TLS_POLICY, ROUTE, [d.route(f"team-{n}/r{n}", d.rule("app")) for n in range(250)])
        await until(lambda: len(s.intake.waiting) == 251)
        assert "BackendTLSPolicy/policy" in await s.batch()
        assert s.questions().count("backendtlspolicies") == 1


@pytest.mark.parametrize(
    ("before", "change", "asked"),
    [
        ([APP, ROUTE], d.route("web", d.rule("app", timeouts={"request": "1s"})), []),
        ([APP, ROUTE], d.endpoint_slice("app", 8001), []),
        ([FAR_SECRET, DELEGATION], INGRESS, ["routepolicies"]),
        ([BASELINE], p.attached(ipDenyPolicy=p.addresses("192.0.2.0/24")), []),
        ([APP, d.gateway()], ROUTE, ["backendtlspolicies", "routepolicies"]),
        ([FAR_BACKEND, GRANT], FAR_ROUTE, ["backendtlspolicies", "routepolicies"]),
        ([FAR_BACKEND], FAR_ROUTE, ["backendtlspolicies", "referencegrants", "routepolicies"]),
        (THEIRS, ROUTE, []),
        ([APP], ORPHAN, []),
    ],
    ids=["edit", "endpoints", "delegated", "baseline", "new route", "granted", "refused", "theirs", "orphan"],
)
@in_event_loop
async def test_only_a_new_route_or_backend_or_a_refusal_costs_a_call(before, change, asked):
    async with scene(before) as s:
        s.write(change)
        assert await s.batch() == names(change)
        assert sorted(s.questions()) == asked


@pytest.mark.parametrize(("policies", "lists"), [(0, 1), (30, 2)])
@in_event_loop
async def test_two_namespaces_cost_one_list_while_the_policies_are_few(gates, policies, lists):
    others = [f.tls_policy(f"third/p{n}", wellKnownCACertificates="System") for n in range(policies)]
    both = d.route("web", d.rule("app"), *FAR_ROUTE["spec"]["rules"])
    async with scene(APP, FAR_BACKEND, GRANT, others) as s:
        gates["BackendTLSPolicy"] = asyncio.Event()
        s.write(FAR_POLICY, both)
        assert await s.batch() == names(FAR_POLICY, both)
        assert s.questions().count("backendtlspolicies") == lists


@in_event_loop
async def test_a_watch_that_lags_does_not_undo_what_was_listed(gates):
    async with scene(APP) as s:
        gates["BackendTLSPolicy"] = asyncio.Event()
        s.write(f.tls_policy(hostname="old.internal"))
        s.server.remove("backendtlspolicies", "policy")
        s.write(TLS_POLICY, ROUTE)
        assert await s.batch() == names(TLS_POLICY, ROUTE)
        s.write(FAR_POLICY)
        gates["BackendTLSPolicy"].set()
        await until(lambda: any(ref.namespace == "far" for ref in s.intake.waiting))
        assert len(s.intake.waiting) == 1


async def break_the_route_watch(s):
    def refusals():
        return sum(each.path.endswith("/httproutes") for each in s.server.requests)

    before = refusals()
    s.server.intercept = lambda request: refuse(500) if request.path.endswith("/httproutes") else None
    s.server.end_watches()
    await until(lambda: refusals() > before + 1)


@in_event_loop
async def test_a_deletion_waits_for_a_watch_that_is_coming_back():
    async with scene(ROUTE, d.backend("app", 8000), d.backend("next", 8001)) as s:
        await break_the_route_watch(s)
        s.write(d.route("web", d.rule("next")))
        s.server.remove("services", "app")
        batch = asyncio.create_task(s.batch())
        await until(lambda: s.intake.waiting or batch.done())
        s.server.intercept = lambda request: None
        assert await batch == {"HTTPRoute/web", "Service/app"}


@in_event_loop
async def test_a_watch_that_stays_broken_stops_holding_the_others(monkeypatch):
    monkeypatch.setattr(source, "HOLD_SECONDS", 0.2)
    async with scene() as s:
        await break_the_route_watch(s)
        s.write(d.service("app"))
        assert await s.batch() == {"Service/app"}


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (d.gateway(d.https(secret="tls")), {"Secret/default/tls"}),
        (
            d.route(
                "web",
                d.rule(backendRefs=[d.backend_ref("a", namespace="x")], filters=[f.external_auth()]),
            ),
            {"Service/x/a", "Service/default/auth"},
        ),
        (
            d.document(
                "projectcontour.io/v1",
                "HTTPProxy",
                "web",
                spec={
                    "virtualhost": {
                        "fqdn": "web.test",
                        "tls": {"secretName": "x/tls"},
                        "authorization": {"extensionRef": {"name": "auth"}},
                    },
                    "routes": [{"services": [{"name": "a", "port": 80}]}],
                },
            ),
            {"Secret/x/tls", "ExtensionService/default/auth", "Service/default/a"},
        ),
        (
            d.document(
                "networking.k8s.io/v1",
                "Ingress",
                "web",
                spec={
                    "defaultBackend": {"service": {"name": "a", "port": {"name": "web"}}},
                    "tls": [{"secretName": "tls"}],
                },
            ),
            {"Service/default/a", "Secret/default/tls"},
        ),
        (INGRESS, {"Secret/far/tls"}),
        (
            d.document(
                "projectcontour.io/v1",
                "HTTPProxy",
                "web",
                spec={
                    "virtualhost": {
                        "fqdn": "web.test",
                        "tls": {"clientValidation": {"caSecret": "ca", "crlSecret": "x/crl"}},
                    }
                },
            ),
            {"Secret/default/ca", "Secret/x/crl"},
        ),
        (
            d.document(
                "isoline.dev/v1alpha1",
                "GatewayParameters",
                "own",
                spec={
                    "tracingPolicy": {"extensionService": "spans"},
                    "accessLogPolicy": {"extensionService": "logs"},
                    "rateLimitServicePolicy": {"extensionService": "limits"},
                },
            ),
            {f"ExtensionService/default/{name}" for name in ("spans", "logs", "limits")},
        ),
    ],
    ids=lambda each: each["kind"] if isinstance(each, dict) else "",
)
def test_what_an_object_needs(document, named):
    record = decode_json(BY_KIND[document["kind"]], json.dumps(document).encode())
    assert {str(each.ref) for each in dependencies(record)} == named
