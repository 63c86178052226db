"""What a client is sent, in which order and at what cost."""

import asyncio
import random

import grpc
import pytest
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryRequest, DiscoveryResponse

from isoline.api.decode import decode
from isoline.compile.frontends.gateway.proxyless.names import CLOSED
from isoline.render.output import Kind
from isoline.xds.delta.server import ADS_SERVICE
from isoline.xds.sotw.server import serve_clients
from isoline.xds.sotw.session import PRIMING_TIMEOUT, SotwSession
from tests.support.api_server import in_event_loop, until
from tests.support.documents import backend, endpoint_slice, gateway, rule, service
from tests.support.features import filter_, pairs
from tests.support.proxyless import service_parent, service_route, split
from tests.support.world import World

TARGET, A, B = "orders.default:80", "default/a/80", "default/b/80"


class Client:
    """Subscribes as gRPC's clients do: to the clusters that its tables name, and to their endpoints."""

    def __init__(self, world, *targets, namespace=""):
        self.wakes = []
        self.session = SotwSession(world.pipeline.client_catalog, namespace, lambda: self.wakes.append(True))
        self.held = {kind: {} for kind in (Kind.LISTENER, Kind.TABLE, Kind.CLUSTER, Kind.ENDPOINTS)}
        self.names = dict.fromkeys(self.held, ()) | dict.fromkeys((Kind.LISTENER, Kind.TABLE), targets)
        for kind, names in self.names.items():
            self.session.receive(kind, names)

    def step(self, now=0, fetches=True):
        """Take one round of responses, and return them as each kind's names."""
        states = self.session.flush(now)
        for kind, nonce, resources in states:
            self.held[kind] |= {each.name: each for each in resources}
            self.session.receive(kind, self.names[kind], nonce)
        if fetches:
            self._follow(
                Kind.CLUSTER, {name for each in self.held[Kind.TABLE].values() for name in each.clusters}
            )
            self._follow(Kind.ENDPOINTS, set(self.held[Kind.CLUSTER]))
        return [(kind, [each.name for each in resources]) for kind, _, resources in states]

    def settle(self):
        return [sent for states in iter(self.step, []) for sent in states]

    def _follow(self, kind, names):
        self.names[kind] = names
        self.held[kind] = {name: each for name, each in self.held[kind].items() if name in names}
        self.session.receive(kind, names)


@pytest.fixture
def world():
    return World(
        service("orders"), backend("a", 1), backend("b", 2), service_route("r", rule("a")), proxyless=True
    )


@pytest.fixture
def client(world):
    client = Client(world, TARGET)
    client.settle()
    return client


def test_a_new_backend_is_fetched_before_a_call_can_choose_it(world, client):
    world.put(service_route("r", rule("b")))
    assert client.step() == [(Kind.TABLE, [TARGET])]
    assert client.held[Kind.TABLE][TARGET].clusters == (A, B)
    assert client.settle() == [(Kind.CLUSTER, [A, B]), (Kind.ENDPOINTS, [B]), (Kind.TABLE, [TARGET])]
    assert client.held[Kind.TABLE][TARGET].clusters == (B,)


def test_a_client_that_fetches_nothing_gets_its_table_after_a_while(world, client):
    world.put(service_route("r", rule("b")))
    client.step(fetches=False)
    assert (client.step(fetches=False), client.session.next_deadline) == ([], PRIMING_TIMEOUT)
    client.step(PRIMING_TIMEOUT, fetches=False)
    assert (client.held[Kind.TABLE][TARGET].clusters, client.session.next_deadline) == ((B,), None)


def test_a_backend_being_left_keeps_its_endpoints_unless_the_route_returns(world, client):
    world.put(service_route("r", rule("b")), endpoint_slice("a", 9))
    assert client.step() == [(Kind.TABLE, [TARGET])]
    world.put(service_route("r", rule("a")))
    assert (Kind.ENDPOINTS, [A]) in client.step()


def test_a_client_from_an_earlier_stream_keeps_the_endpoints_of_a_backend_that_has_gone(world):
    session = SotwSession(world.pipeline.client_catalog, "", lambda: None)
    session.receive(Kind.ENDPOINTS, [A, "default/gone/80"], version="earlier")
    assert session.flush(0) == []
    session.receive(Kind.TABLE, [TARGET], version="earlier")
    assert [[each.name for each in state.resources] for state in session.flush(0)] == [[A], [TARGET]]


def test_a_shift_between_known_backends_or_a_pod_change_is_one_message(world, client):
    world.put(service_route("r", split(a=9, b=1)))
    client.settle()
    world.put(service_route("r", split(a=1, b=9)))
    assert client.settle() == [(Kind.TABLE, [TARGET])]
    world.put(endpoint_slice("b", 3))
    assert client.settle() == [(Kind.ENDPOINTS, [B])]


def test_changes_merge_while_a_client_is_slow_to_answer(world, client):
    world.put(endpoint_slice("a", 3))
    (unanswered,) = client.session.flush(0)
    for port in 4, 5:
        world.put(endpoint_slice("a", port))
        assert client.step() == []
    client.session.receive(Kind.ENDPOINTS, [A], unanswered.nonce)
    assert client.settle() == [(Kind.ENDPOINTS, [A])]


def test_what_a_client_refuses_is_reported_once_and_not_sent_again(world, client):
    world.put(service_route("r", split(a=5)))
    (state,) = client.session.flush(0)
    assert client.session.receive(Kind.TABLE, [TARGET], state.nonce, "no").resource.name == TARGET
    assert client.session.receive(Kind.TABLE, [TARGET], state.nonce, "no") is None
    assert client.settle() == []
    world.put(service_route("r", split(a=6)))
    assert client.settle() == [(Kind.TABLE, [TARGET])]


def test_work_and_memory_follow_subscriptions_and_not_the_number_of_services():
    costs = []
    for size in 3, 300:
        services = [backend(f"s{number}", 1) for number in range(size)]
        on, off = World(services, proxyless=True), World(services)
        assert on.pipeline.graph.size == off.pipeline.graph.size
        before = on.pipeline.graph.calls
        first, second, other = (Client(on, f"s{number}.default:80") for number in (0, 0, 1))
        for each in first, second, other:
            each.settle()
            each.wakes.clear()
        on.put(endpoint_slice("s0", 2), endpoint_slice("s2", 2))
        assert [len(each.wakes) for each in (first, second, other)] == [1, 1, 0]
        costs.append(on.pipeline.graph.calls - before)
        for each in first, second, other:
            each.session.close()
        assert on.pipeline.graph.size == off.pipeline.graph.size
    assert costs[0] == costs[1]


def anything(chance):
    def parent():
        port = chance.choice([{}, {"port": 80}, {"sectionName": "admin"}])
        return service_parent(chance.choice("ab"), namespace="default", **port)

    def some_rule():
        method = {"service": chance.choice(["A", "B", "not valid"])}
        guard = filter_("ExtensionRef", group="a.org", kind="Guard", name="a")
        return split(**{name: chance.randrange(3) for name in chance.sample("abc", 2)}) | {
            "matches": chance.choice([[], [{"method": method}], [{"headers": pairs(tag="1")}]]),
            "filters": [guard] if chance.random() < 0.1 else [],
        }

    name, kind = chance.choice("abc"), chance.randrange(4)
    if kind == 0:
        return service(name, {"name": "web", "port": 80}, {"name": "admin", "port": chance.choice([81, 82])})
    if kind == 1:
        return endpoint_slice(name, chance.randrange(1, 4), suffix=chance.choice("xy"))
    return service_route(
        f"{chance.choice(['default', 'team'])}/{name}",
        *(some_rule() for _ in range(chance.randrange(3))),
        parents=[parent(), chance.choice([parent(), {"name": "gateway"}])],
        created=chance.choice([None, 2020, 2021]),
    )


def clients_of(world):
    return [
        Client(world, "a.default:80", "a.default:81", "b.default:80", namespace=each) for each in ("", "team")
    ]


@pytest.mark.parametrize("seed", range(20))
def test_any_sequence_of_edits_leaves_clients_with_the_bytes_of_a_fresh_compile(seed):
    chance, present = random.Random(seed), {}
    world = World(gateway(), proxyless=True)
    clients = clients_of(world)
    for step in range(1, 61):
        if present and chance.random() < 0.15:
            del present[chance.choice(sorted(present))]
        else:
            document = anything(chance)
            present[decode(document).ref] = document
        world.become(gateway(), *present.values())
        for _ in range(chance.randrange(4)):  # So that edits also come in the middle of a switch.
            chance.choice(clients).step()
        if step % 10 == 0:
            fresh = World(gateway(), chance.sample(list(present.values()), len(present)), proxyless=True)
            assert dict(world.model.reports.items()) == dict(fresh.model.reports.items())
            for old, new in zip(clients, clients_of(fresh), strict=True):
                old.settle()
                new.settle()
                assert old.held == new.held
    for each in clients:
        each.session.close()
    world.become()
    assert world.pipeline.graph.size == 0


def test_a_client_that_leaves_does_not_finish_a_paused_compile(world, client):
    pipeline, edited = world.pipeline, decode(service_route("r", rule("b")))
    pipeline.objects.apply({edited.ref: edited})
    steps = pipeline.graph.settling()
    next(steps)
    client.session.close()
    assert not pipeline.graph.is_settled
    list(steps)
    assert not dict(pipeline.client_catalog.resources.items())


@in_event_loop
async def test_a_new_subscription_waits_for_a_paused_compile(world):
    pipeline, edited, compiling = world.pipeline, decode(service_route("r", rule("b"))), asyncio.Lock()
    async with (
        serve_clients(pipeline.client_catalog, "127.0.0.1", 0, compiling) as port,
        grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        method = channel.stream_stream(f"/{ADS_SERVICE}/StreamAggregatedResources")
        async with compiling:
            pipeline.objects.apply({edited.ref: edited})
            call = method(timeout=30)
            await call.write(
                DiscoveryRequest(type_url=Kind.TABLE, resource_names=[TARGET]).SerializeToString()
            )
            await until(lambda: compiling._waiters)
            assert not pipeline.graph.is_settled
            pipeline.apply({})
        assert B.encode() in await call.read()
        call.cancel()


@in_event_loop
async def test_a_long_compile_does_not_use_up_the_patience_for_priming(world, monkeypatch):
    monkeypatch.setattr("isoline.xds.sotw.session.PRIMING_TIMEOUT", 2)
    compiling = asyncio.Lock()
    async with (
        serve_clients(world.pipeline.client_catalog, "127.0.0.1", 0, compiling) as port,
        grpc.aio.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        codecs = DiscoveryRequest.SerializeToString, DiscoveryResponse.FromString
        call = channel.stream_stream(f"/{ADS_SERVICE}/StreamAggregatedResources", *codecs)(timeout=30)

        async def ask(kind, *names, nonce=""):
            await call.write(DiscoveryRequest(type_url=kind, resource_names=names, response_nonce=nonce))

        await ask(Kind.TABLE, TARGET)
        await ask(Kind.TABLE, TARGET, nonce=(await call.read()).nonce)
        world.put(service_route("r", rule("b")))
        await ask(Kind.TABLE, TARGET, nonce=(await call.read()).nonce)
        await ask(Kind.LISTENER, TARGET)
        assert (await call.read()).type_url == Kind.LISTENER  # So the primed table's answer is in.
        async with compiling:
            await ask(Kind.CLUSTER, A, B)
            await asyncio.sleep(2.5)
        assert (await call.read()).type_url == Kind.CLUSTER
        await ask(Kind.ENDPOINTS, A, B)
        assert (await call.read()).type_url == Kind.ENDPOINTS
        call.cancel()


def test_filters_in_the_wrong_place_close_the_rule(world):
    misplaced = {"method": {"service": "Shop"}, "filters": [{"type": "ExtensionRef"}]}
    world.put(service_route("r", rule("a", matches=[misplaced]), rule("b")))
    shop, rest = world.model.proxyless.rules(TARGET, "default")
    assert (shop.match.path, shop.shares, rest.shares) == ("/Shop", ((CLOSED, 1),), ((B, 1),))
