"""The order of the conversation, against a proxy that answers only when told to."""

import copy
import random

import pytest

from isoline.render.output import Kind, Resource, Update, Warming
from isoline.xds.delta.session import CLUSTER_LINGER, Request, Session
from isoline.xds.progress import PendingChange, condensed
from isoline.xds.snapshot import Snapshot
from tests.support.documents import backend, document, gateway, https, route, rule, service
from tests.support.pki import Certificate
from tests.support.world import World

HOST = "app.example.com"


class Conversation:
    """Subscribes as Envoy does, and acknowledges everything but the kinds in `silent`."""

    def __init__(self, *documents, render=None):
        self.world, self.snapshot, self.change, self.now = World(render=render), Snapshot(), 0, 0.0
        self.held = {kind: {} for kind in Kind}
        self.silent, self.unanswered = set(), []
        self.session = None
        self.publish(documents)
        self.first = self.connect()

    def connect(self, **options):
        self.session, self.subscribed = Session(self.snapshot, "envoy", **options), set()
        for kind, held in self.held.items():
            if held or kind in (Kind.CLUSTER, Kind.LISTENER, Kind.SCOPE):
                self.subscribed |= {(kind, name) for name in held}
                self.session.receive(Request(kind, subscribe=list(held), versions=dict(held)))
        return self.talk()

    def become(self, *documents):
        self.publish(documents)
        return self.talk()

    def talk(self):
        """Returns what was sent, in order, as (kind, name), with a minus before a removed name."""
        sent = []
        while True:
            due = [each for each in self.unanswered if each.kind not in self.silent]
            self.unanswered = [each for each in self.unanswered if each.kind in self.silent]
            for response in due:
                self.session.receive(Request(response.kind, nonce=response.nonce))
            responses = self.session.flush(self.now)
            if not responses and not due:
                return sent
            self.unanswered += responses
            for response in responses:
                sent += [
                    (response.kind, name if each else f"-{name}") for name, each in response.changes.items()
                ]
                self._take(response)

    def lags(self):
        return [
            lag.activity for lag in self.session.pending_changes() if lag.blocks(self.change, self.change)
        ]

    def publish(self, documents):
        self.change += 1
        for update in self.world.become(*documents).updates.values():
            self.snapshot.apply(update)
            if self.session:
                self.session.changed(update, self.change)

    def _take(self, response):
        for name, resource in response.changes.items():
            if resource is None:
                del self.held[response.kind][name]
                continue
            self.held[response.kind][name] = resource.version
            if response.kind is Kind.CLUSTER and resource.warming is Warming.ENDPOINTS:
                self._subscribe(Kind.ENDPOINTS, name)
            elif response.kind is Kind.SCOPE:
                self._subscribe(Kind.TABLE, next(self._tables_of(resource)))
            elif response.kind in (Kind.LISTENER, Kind.CHAIN):
                for chain in resource.chains or ():
                    self._subscribe(Kind.CHAIN, chain)
                for secret in self.snapshot.resources[Kind.SECRET]:
                    self._subscribe(Kind.SECRET, secret)
                for shared in self.snapshot.resources[Kind.FILTER]:
                    if shared.encode() in resource.wire:
                        self._subscribe(Kind.FILTER, shared)

    def _tables_of(self, scope):
        return (part.table.name for part in self.snapshot.parts.values() if part.scope == scope)

    def _subscribe(self, kind, name):
        if (kind, name) not in self.subscribed:
            self.subscribed.add((kind, name))
            self.session.receive(Request(kind, subscribe=[name]))


def site(name, host=HOST):
    return [gateway(), route(host, rule(name), hostnames=[host]), backend(name, 8080)]


def kinds(sent):
    return [kind for kind, _ in sent]


@pytest.fixture
def conversation():
    return Conversation(site("old"))


def test_the_first_listeners_come_together_after_the_clusters_are_warm(conversation):
    order = kinds(conversation.first)
    first = order.index(Kind.LISTENER)
    assert order[first : first + 2] == [Kind.LISTENER] * 2
    assert {Kind.CLUSTER, Kind.ENDPOINTS, Kind.SCOPE} <= set(order[:first])
    assert conversation.session.settled
    assert not conversation.lags()


def test_make_before_break(conversation):
    conversation.silent = {Kind.ENDPOINTS}
    assert kinds(conversation.become(site("new"))) == [Kind.CLUSTER, Kind.ENDPOINTS]
    assert f"waits for the backends of host {HOST} on tcp-80" in conversation.lags()

    conversation.silent = {Kind.TABLE}
    assert kinds(conversation.talk()) == [Kind.TABLE]
    conversation.now += 100 * CLUSTER_LINGER
    assert conversation.talk() == []

    conversation.silent = set()
    assert conversation.talk() == []
    conversation.now += CLUSTER_LINGER
    assert conversation.talk() == [(Kind.CLUSTER, "-default/old/80/http")]


def test_a_slow_cluster_holds_back_only_its_own_host(conversation):
    slow = [
        route("slow", rule("slow"), hostnames=["slow.example.com"]),
        service("slow", type="ExternalName", externalName="localhost"),
    ]
    conversation.silent = {Kind.CLUSTER}
    assert kinds(conversation.become(site("old"), slow)) == [Kind.CLUSTER]
    assert conversation.lags()

    assert kinds(conversation.become(site("new"), slow)) == [Kind.CLUSTER, Kind.ENDPOINTS, Kind.TABLE]
    assert not conversation.lags()

    conversation.silent = set()
    assert (Kind.SCOPE, "tcp-80/slow.example.com") in conversation.talk()


def test_an_acknowledged_listener_lags_until_its_certificate_is_in(conversation):
    conversation.silent = {Kind.SECRET}
    conversation.become(site("old"), gateway(https()), Certificate("x").secret())
    assert "tcp-443" in conversation.held[Kind.LISTENER]
    assert conversation.lags() == ["is taking secret default/tls"]


def test_a_proxy_that_is_up_to_date_is_sent_nothing_when_it_reconnects(conversation):
    assert conversation.connect() == []
    assert conversation.session.settled
    assert not conversation.lags()


def test_a_proxy_that_missed_a_change_gets_it_in_order(conversation):
    conversation.session = None
    conversation.publish([site("new")])
    assert kinds(conversation.connect()) == [Kind.CLUSTER, Kind.ENDPOINTS, Kind.TABLE]
    conversation.now += CLUSTER_LINGER
    assert conversation.talk() == [(Kind.CLUSTER, "-default/old/80/http")]


def test_a_running_proxy_of_another_release_gets_only_endpoints(conversation):
    assert conversation.connect(is_of_other_release=True) == []
    sent = conversation.become(site("old"), site("new", "new.example.com"), backend("old", 9090))
    assert sent == [(Kind.ENDPOINTS, "default/old/80/http")]
    assert conversation.lags() == ["keeps its routes until it restarts with this release's bootstrap"]

    conversation.held = {kind: {} for kind in Kind}
    assert Kind.LISTENER in kinds(conversation.connect(is_of_other_release=True))


def test_a_gateway_that_turns_invalid_keeps_its_listeners_and_follows_its_routes(conversation):
    sent = conversation.become(site("new"), gateway(addresses=[{"type": "NamedAddress", "value": "x"}]))
    assert kinds(sent) == [Kind.CLUSTER, Kind.ENDPOINTS, Kind.TABLE]
    assert conversation.held[Kind.TABLE] == Conversation(site("new")).held[Kind.TABLE]
    assert conversation.become(site("new")) == []


def test_a_change_that_leaves_a_table_as_it_was_needs_no_answer(conversation):
    spare = {"name": "spare", "port": 80, "weight": 0}
    with_spare = route(HOST, rule(backendRefs=[{"name": "old", "port": 80}, spare]), hostnames=[HOST])
    conversation.become(site("old"), with_spare, backend("spare", 8080))
    assert conversation.become(site("old")) == []
    assert not conversation.lags()


def test_nothing_is_sent_for_a_gateway_that_is_not_known():
    assert Conversation().first == []


def test_a_cluster_that_changes_in_place_lags_until_it_is_warm_again(conversation):
    cluster = conversation.snapshot.resources[Kind.CLUSTER]["default/old/80/http"]
    update = Update({(Kind.CLUSTER, cluster.name): Resource(cluster.name, "tuned", b"")})
    conversation.silent = {Kind.CLUSTER, Kind.ENDPOINTS}
    conversation.snapshot.apply(update)
    conversation.session.changed(update, conversation.change)
    conversation.talk()
    assert conversation.lags() == [f"is taking cluster {cluster.name}"]
    conversation.silent = {Kind.CLUSTER}
    conversation.talk()
    assert not conversation.lags()


def test_what_a_proxy_lacked_on_connecting_holds_back_every_change(conversation):
    conversation.session = None
    conversation.publish([site("new")])
    conversation.silent = {Kind.ENDPOINTS}
    conversation.connect()
    assert f"waits for the backends of host {HOST} on tcp-80" in conversation.lags()


def test_a_starting_proxy_opens_with_every_change_that_did_not_wait_for_it():
    conversation = Conversation(site("old"))
    conversation.held, conversation.subscribed = {kind: {} for kind in Kind}, set()
    session = conversation.session = Session(conversation.snapshot, "new")
    session.receive(Request(Kind.CLUSTER))
    conversation.talk()
    conversation.silent = {Kind.ENDPOINTS}
    conversation.become(site("old"), site("new", "new.example.com"))
    assert not session.may_take_traffic

    session.receive(Request(Kind.LISTENER))
    assert session.may_take_traffic
    assert Kind.LISTENER not in kinds(conversation.talk())
    conversation.silent = set()
    assert Kind.LISTENER in kinds(conversation.talk())


def test_a_rollback_is_sent_for_a_table_that_was_in_a_refused_batch():
    """Envoy keeps the good part of such a batch."""
    other = site("old", "other.example.com")
    conversation = Conversation(site("old"), other, backend("new", 8080))
    before = dict(conversation.held[Kind.TABLE])
    conversation.silent = {Kind.TABLE}
    conversation.become(site("new"), site("new", "other.example.com"))
    (batch,), conversation.unanswered = conversation.unanswered, []
    assert len(batch.changes) == 2
    conversation.become(site("old"), other)
    conversation.session.receive(Request(Kind.TABLE, nonce=batch.nonce, error="one of them is bad"))
    conversation.talk()
    assert conversation.held[Kind.TABLE] == before
    assert conversation.lags()
    conversation.silent = set()
    conversation.talk()
    assert not conversation.lags()


def test_a_stalled_proxy_keeps_the_cluster_of_a_host_that_it_has_yet_to_be_sent(conversation):
    conversation.silent = {Kind.TABLE}
    conversation.become(site("sent"))
    conversation.become(site("staged"))
    conversation.silent = {Kind.TABLE, Kind.ENDPOINTS}
    conversation.become(site("cold"))
    conversation.now += CLUSTER_LINGER
    assert conversation.talk() == []


def test_a_slow_cluster_that_comes_after_a_reconnection_keeps_no_removed_host_alive():
    conversation = Conversation(site("old"), site("old", "gone.example.com"))
    conversation.session = None
    conversation.publish([site("new")])
    conversation.silent = {Kind.CLUSTER, Kind.TABLE}
    conversation.connect()
    assert "still has host tcp-80/gone.example.com" in conversation.lags()
    slow = route("slow", rule("slow"), hostnames=["slow.example.com"])
    conversation.become(site("new"), slow, service("slow", type="ExternalName", externalName="localhost"))
    conversation.silent = {Kind.CLUSTER}
    assert (Kind.SCOPE, "-tcp-80/gone.example.com") in conversation.talk()


def test_condensed_lags_hold_back_at_least_as_much():
    chance = random.Random(6)
    spans = [(first, last) for last in range(60) for first in range(last + 1)]
    for count in range(40):
        starts = [chance.randrange(1, 60) for _ in range(count)]
        lags = [
            PendingChange(n, None if chance.random() < 0.03 else n + chance.randrange(2), "") for n in starts
        ]
        before, after = (
            {span for span in spans if any(lag.blocks(*span) for lag in each)}
            for each in (lags, condensed(lags))
        )
        assert len(condensed(lags)) <= 16
        assert after == before if count < 16 else after >= before


def test_a_proxy_that_comes_back_with_a_warming_cluster_gets_its_endpoints_again(conversation):
    """Such a proxy does not ask for clusters."""
    session, held = Session(conversation.snapshot, "envoy"), conversation.held[Kind.ENDPOINTS]
    session.receive(Request(Kind.ENDPOINTS, subscribe=[*held, "gone"], versions=held | {"gone": "1"}))
    told = {name: bool(each) for response in session.flush(0) for name, each in response.changes.items()}
    assert told == dict.fromkeys(held, True) | {"gone": False}
    assert session.flush(0) == []


def test_a_rule_that_left_a_wildcard_during_an_absence_loads_at_its_new_host_first():
    conversation = Conversation(
        gateway(), backend("app", 8080), route("wide", rule("app"), hostnames=["*.example.com"])
    )
    (wildcards,) = conversation.held[Kind.TABLE]
    conversation.session = None
    conversation.publish([site("app")])
    conversation.silent = {Kind.TABLE}
    sent = conversation.connect()
    assert Kind.TABLE in kinds(sent)
    assert (Kind.TABLE, wildcards) not in sent
    conversation.silent = set()
    assert conversation.talk() == [(Kind.TABLE, wildcards)]
    assert conversation.session.settled


def test_a_new_host_is_pending_until_envoy_has_its_chain_and_its_secret():
    secret, first = Certificate(HOST).secret(), https(hostname=HOST)
    proxy = Conversation(gateway(first), secret)
    proxy.silent = {Kind.CHAIN, Kind.SECRET}
    proxy.become(
        gateway(first, https("new", "new", hostname="new.org")), secret, Certificate("x").secret("new")
    )
    chain, *others = sorted(proxy.lags())
    assert chain.startswith("is taking chain tcp-443/new.org/")
    assert others == ["is taking listener tcp-443", "is taking secret default/new"]
    proxy.silent = set()
    proxy.talk()
    assert proxy.lags() == []


def test_after_a_burst_of_changes_to_a_large_listener_the_next_go_together(monkeypatch):
    def hosts(count):
        return gateway(*(https(f"l{n}", hostname=f"h{n}.example.com") for n in range(count))), secret

    monkeypatch.setattr("isoline.xds.delta.chains._NAMES_PER_SECOND", 0.1)
    secret = Certificate(HOST).secret()
    proxy = Conversation(hosts(10))
    listeners = [kinds(proxy.become(hosts(count))).count(Kind.LISTENER) for count in range(11, 16)]
    assert listeners == [1, 1, 0, 0, 0]
    assert "is taking listener tcp-443" in proxy.lags()
    proxy.now = proxy.session.next_deadline
    sent = kinds(proxy.talk())
    assert (proxy.now, sent.count(Kind.LISTENER), sent.count(Kind.CHAIN)) == (30, 1, 3)
    assert (proxy.lags(), proxy.session.next_deadline) == ([], None)


def test_a_large_quic_listener_waits_too_but_holds_back_no_other(monkeypatch):
    def hosts(count):
        named = {"parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": "edge"}}
        listeners = (https(f"l{n}", hostname=f"h{n}.example.com") for n in range(count))
        return gateway(*listeners, infrastructure=named), parameters, secret

    monkeypatch.setattr("isoline.xds.delta.chains._NAMES_PER_SECOND", 0.1)
    spec = {"protocolPolicy": {"http3": True}}
    parameters = document("isoline.dev/v1alpha1", "GatewayParameters", "edge", spec=spec)
    secret = Certificate(HOST).secret()
    proxy = Conversation(hosts(10))
    proxy.become(hosts(11))
    assert proxy.lags() == ["is taking listener quic-443"]
    proxy.now = proxy.session.next_deadline
    assert kinds(proxy.talk()) == [Kind.LISTENER]
    assert (proxy.lags(), proxy.session.next_deadline) == ([], None)


def test_proxies_share_a_table_until_one_falls_behind():
    def site(*names):
        rules = [rule(name, prefix=f"/{name}") for name in names]
        return gateway(), [backend(name, 8080) for name in names], route("web", *rules, hostnames=[HOST])

    quick = Conversation(*site("old"))
    slow = copy.copy(quick)
    slow.held = {kind: {} for kind in Kind}
    slow.connect()

    def table_of(proxy):
        held = proxy.session._subscriptions[Kind.TABLE].held.values()
        return next(each for each in held if any(part.hostname == HOST for part in each.parts))

    assert table_of(slow) is table_of(quick)
    slow.silent = {Kind.ENDPOINTS}
    for update in quick.world.become(*site("old", "new")).updates.values():
        quick.snapshot.apply(update)
        quick.session.changed(update, 2)
        slow.session.changed(update, 2)
    slow.talk()
    quick.talk()
    assert (b"/new" in table_of(quick).wire, b"/new" in table_of(slow).wire) == (True, False)
    slow.silent = set()
    slow.talk()
    assert table_of(slow) is table_of(quick)
