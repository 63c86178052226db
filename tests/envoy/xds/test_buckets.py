"""Buckets and internal listeners come before the routes that ask them, and go after."""

import pytest

from isoline.local import envoy
from isoline.render.listeners.internal_listeners import LIMITS
from isoline.render.output import Kind
from isoline.xds.delta.session import CLUSTER_LINGER, Request
from tests.support.documents import backend, gateway, route, rule
from tests.support.live import Live
from tests.support.policies import policy, ruled
from tests.unit.xds.test_session import Conversation


def site(requests=None):
    limit = {"rateLimitPolicy": {"local": {"requests": requests, "unit": "hour"}}} if requests else {}
    return [gateway(), policy(**limit), route("web", ruled("app")), backend("app", 8080)]


def buckets(conversation):
    return {name for name in conversation.held[Kind.SCOPE] if name.startswith("bucket-")}


def changes_routes(sent):
    return any(kind is Kind.TABLE and name.startswith("tcp-80") for kind, name in sent)


@pytest.mark.parametrize("slow", [Kind.LISTENER, Kind.ENDPOINTS, Kind.SCOPE, Kind.TABLE])
def test_a_route_and_ready_wait_for_all_that_a_first_limit_needs(slow):
    conversation = Conversation(site())
    conversation.silent = {slow}
    assert not changes_routes(conversation.become(site(1)))
    assert conversation.lags()
    conversation.silent = set()
    assert changes_routes(conversation.talk())
    assert not conversation.lags()


def test_an_old_bucket_goes_well_after_its_last_route_and_delays_nothing():
    conversation = Conversation(site(1))
    (old,) = buckets(conversation)
    conversation.silent = {Kind.TABLE}
    conversation.become(site())
    conversation.now += 2 * CLUSTER_LINGER
    conversation.talk()
    conversation.silent = set()
    conversation.talk()
    assert buckets(conversation) == {old}
    assert conversation.session.settled and not conversation.lags()
    conversation.now = conversation.session.next_deadline
    assert (Kind.SCOPE, f"-{old}") in conversation.talk()
    assert conversation.session.settled and conversation.session.next_deadline is None


def test_a_bucket_that_is_wanted_again_in_time_stays_as_it_is():
    conversation = Conversation(site(1))
    sent = conversation.become(site()) + conversation.become(site(1))
    conversation.now += 2 * CLUSTER_LINGER
    assert not [name for _, name in sent + conversation.talk() if "bucket-" in name]
    assert len(buckets(conversation)) == 1


def test_another_server_sends_a_bucket_no_second_time_and_removes_one_that_has_gone():
    conversation = Conversation(site(1))
    (old,) = buckets(conversation)
    assert conversation.connect() == []
    conversation.session = None
    conversation.publish(site(2))
    sent = conversation.connect()
    (new,) = buckets(conversation)
    steps = (Kind.TABLE, new), (Kind.TABLE, "tcp-80/wildcards"), (Kind.SCOPE, f"-{old}")
    assert tuple(each for each in sent if each in steps) == steps


def test_a_proxy_that_refuses_the_listener_keeps_the_routes_that_it_came_with():
    conversation = Conversation(site())
    conversation.session, conversation.silent = None, {Kind.LISTENER}
    conversation.publish(site(1))
    sent = conversation.connect()
    (response,) = conversation.unanswered
    assert list(response.changes) == [LIMITS]
    conversation.session.receive(Request(Kind.LISTENER, nonce=response.nonce, error="no such extension"))
    assert not changes_routes(sent + conversation.talk())
    assert [each.message for each in conversation.session.refusals()] == ["no such extension"]


def test_without_its_bucket_a_limited_rule_is_closed_and_no_other(monkeypatch):
    whole = envoy.bootstrap
    monkeypatch.setattr(envoy, "bootstrap", lambda *given: whole(*given) | {"bootstrap_extensions": []})
    with Live() as live:
        live.become(gateway(), live.backends("app"), route("open", rule("app", "/open")))
        live.expect_refusals = True
        live.put(site(5)[1:3])
        assert [live.get(path=path).fate for path in ("/", "/open")] == [500, "app"]
        assert LIMITS in live.refusals[0]
