"""When Envoy refuses what the compiler let through, only the rule at fault stops working."""

import socket

import pytest
from envoy.config.cluster.v3.cluster_pb2 import Cluster

from isoline.compile.frontends.gateway.routes import matches
from isoline.render import clusters
from isoline.render.output import Kind, resource
from isoline.render.protos import serialize
from isoline.render.routes import forwarding
from isoline.render.routes.routes import rule_routes
from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.live import Live, accepts, eventually
from tests.support.load import http_load
from tests.support.policies import EVERYONE

HOST = "app.example.com"
REWRITE = [
    {"type": "URLRewrite", "urlRewrite": {"path": {"type": "ReplaceFullPath", "replaceFullPath": "/x"}}}
]
BAD_REGEX = [{"path": {"type": "RegularExpression", "value": "/bad("}}]


@pytest.fixture
def live(monkeypatch):
    """With two bugs put in: regexes go unchecked, and rewrites are rendered wrongly."""
    monkeypatch.setattr(matches, "regex_error", lambda pattern: None)
    monkeypatch.setattr(forwarding, "path_change", lambda *_: {"regex_rewrite": {"pattern": {"regex": "(("}}})
    rule_routes.cache_clear()
    with Live() as instance:
        instance.expect_refusals = True
        yield instance
    rule_routes.cache_clear()


def site(live):
    others = [route(f"r{n}", rule("a", f"/{n}"), hostnames=[HOST, f"h{n}.example.com"]) for n in range(6)]
    return [gateway(), live.backends("a", "b"), route("rest", rule("a"), hostnames=[HOST]), others]


def culprit(*rules):
    return route("culprit", rule("b", "/fine"), *rules, hostnames=[HOST])


def fates(live, *paths):
    eventually(lambda: accepts(live.address, 80 + live.offset))
    return [live.get(HOST, path).fate for path in paths]


def test_a_refused_rule_is_closed_and_named_while_traffic_flows(live):
    live.become(site(live))
    fates(live)
    with http_load(live.connect, HOST, "/1") as load:
        live.put(culprit(rule("b", "/bad", filters=REWRITE)))
        live.put(route("later", rule("b", "/later"), hostnames=[HOST]))
    assert set(load.fates) == {"a"}
    assert fates(live, "/bad", "/fine", "/later") == [500, "b", "b"]
    [refusal] = live.refusals
    assert "HTTPRoute/default/culprit" in refusal
    assert "missing )" in refusal

    live.put(culprit(rule("b", "/bad")))
    assert (fates(live, "/bad"), live.refusals) == (["b"], [])


def test_a_refused_rule_that_comes_back_is_named_again(live):
    for _ in range(2):
        live.become(site(live))
        live.put(culprit(rule("b", "/bad", filters=REWRITE)))
        assert fates(live, "/bad", "/fine") == [500, "b"]
        assert ["HTTPRoute/default/culprit" in refusal for refusal in live.refusals] == [True]


@pytest.mark.parametrize(
    ("length", "reason"), [(1, "PrefixRewrite: value does not match"), (999, "is invalid")]
)
def test_a_refusal_gives_the_reason_without_the_configuration(live, monkeypatch, length, reason):
    monkeypatch.setattr(forwarding, "path_change", lambda *_: {"prefix_rewrite": "private\n" * length})
    live.become(site(live), culprit(rule("b", "/bad", filters=REWRITE)))
    assert fates(live, "/bad", "/fine") == [500, "b"]
    [refusal] = live.refusals
    assert reason in refusal
    assert "private" not in refusal


def test_several_refused_rules_at_the_start(live):
    live.become(site(live), culprit(rule("b", "/bad", filters=REWRITE), rule("b", matches=BAD_REGEX)))
    assert fates(live, "/bad", "/fine", "/3", "/") == [500, "b", "a", "a"]
    assert len(live.refusals) == 2


def test_a_protected_rule_with_a_refused_match_does_not_fall_through(live):
    auth = {"protocol": "HTTP", "http": {}, "backendRef": {"name": "b", "port": 80}}
    protected = rule("b", matches=BAD_REGEX, filters=[{"type": "ExternalAuth", "externalAuth": auth}])
    live.become(site(live), culprit(protected))
    assert fates(live, "/bad") == [500]


def test_a_taken_port_spares_the_others_and_opens_once_it_is_free(live):
    live.become(site(live))
    with socket.create_server((live.address, 81 + live.offset)):
        live.put(gateway(listener(), listener("other", 81)))
        assert ["cannot bind" in refusal for refusal in live.refusals] == [True]
        assert fates(live, "/") == ["a"]
    eventually(lambda: not live.refusals and accepts(live.address, 81 + live.offset))
    assert live.get(HOST, port=81).fate == "a"


def test_a_refused_cluster_is_blamed_on_its_users_alone(live, monkeypatch):
    """The name of the refused one is a part of the other's."""
    render, refused = clusters.cluster, "default/a/80/http"

    def spoil(name, *rest):
        if name != refused:
            return render(name, *rest)
        return resource(Kind.CLUSTER, name, serialize(Cluster(name=name, connect_timeout={"seconds": -1})))

    monkeypatch.setattr(clusters, "cluster", spoil)
    longer = backend("non-default/a", live.echo_port("a"))
    live.become(
        gateway(listener(**EVERYONE)),
        live.backends("a"),
        longer,
        route("user", rule("a", "/user")),
        route("non-default/neighbour", rule("a", "/neighbour")),
    )
    [refusal] = live.refusals
    assert f"cluster {refused} of HTTPRoute/default/user: " in refusal
    assert fates(live, "/neighbour") == ["a"]
