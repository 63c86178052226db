"""A request that starts with no route meets its final rule's filters, whichever way leads it there."""

import json
import random

import pytest

from isoline.render.filters.filter_list import ALL, OF_WILDCARDS
from isoline.render.names import COPY
from isoline.render.routes import hosts
from tests.support import client
from tests.support.documents import gateway, https, route, rule
from tests.support.generate import SERVICES
from tests.support.generate_proxy import ProxyGenerator
from tests.support.live import eventually
from tests.support.load import http_load
from tests.support.pki import Certificate
from tests.support.policies import addresses, policy, ruled

NOBODY = policy(ipAllowPolicy=addresses("192.0.2.0/24"))
BUSY = [
    policy(
        "busy",
        corsPolicy={"allowOrigin": ["*"], "allowMethods": ["GET"]},
        csrfPolicy={},
        compressionPolicy={},
        requestBodyPolicy={"maxBytes": 8},
        rateLimitPolicy={"local": {"requests": 1000, "unit": "second"}},
    ),
    route("busy", ruled("a", "/", "busy"), hostnames=["busy.example.net"]),
]


def paths(count, backend="a", **spec):
    rules = [rule(backend, f"/p{number}") for number in range(count)]
    return [route(f"paths-{at}", *rules[at : at + 10], **spec) for at in range(0, count, 10)]


def filters_of_a_miss(live, name=ALL):
    configs = json.loads(live.admin("/config_dump?resource=ecds_filters"))["configs"]
    (config,) = (
        each["ecds_filter"]["typed_config"] for each in configs if each["ecds_filter"]["name"] == name
    )
    return [each["name"] for each in config.get("default_filter_chain", {"filters": []})["filters"]]


def uses_alias(live):
    """Whether new connections get a chain's alias."""
    configs = json.loads(live.admin("/config_dump?resource=dynamic_listeners"))["configs"]
    active = (each["active_state"]["listener"] for each in configs if "active_state" in each)
    return any("alias" in str(each.get("filter_chain_matcher")) for each in active)


@pytest.fixture(params=[[], BUSY], ids=["alone", "beside many filters"])
def beside(request):
    return request.param


def test_it_meets_only_the_filters_that_some_route_uses(live):
    site = gateway(), live.backends("a"), route("wild", rule("a"), hostnames=["*.example.com"])
    live.become(site)
    before = filters_of_a_miss(live)
    live.become(site, NOBODY, route("closed", ruled("a"), hostnames=["*.example.org"]))
    assert filters_of_a_miss(live) == [*before, "addresses"]
    assert len(before) == 1
    live.become(site)
    eventually(lambda: filters_of_a_miss(live) == before)


@pytest.mark.parametrize("tls", [False, True])
def test_a_wildcard_is_spared_the_filters_of_exact_hosts_which_keep_them_in_any_case(live, tls):
    edge = (
        [gateway(https(hostname="*.example.net")), Certificate("*.example.net").secret()]
        if tls
        else gateway()
    )
    site = edge, live.backends("a"), route("wild", rule("a"), hostnames=["*.example.net"])
    live.become(site)
    with live.connect(443 if tls else 80, tls=tls, sni="any.example.net") as earlier:
        assert client.exchange(earlier, "any.example.net").fate == "a"
        live.become(site, BUSY)
        assert uses_alias(live)
        assert filters_of_a_miss(live, OF_WILDCARDS) == []
        with live.connect(443 if tls else 80, tls=tls, sni="any.example.net") as later:
            live.become(site, BUSY, NOBODY, route("closed", ruled("a"), hostnames=["closed.example.net"]))
            hosts = "any.example.net", "ANY.example.net", "closed.example.net", "Closed.example.net"
            for connection in earlier, later:
                assert [client.exchange(connection, each).fate for each in hosts] == ["a", "a", 403, 403]
            live.become(site)
            assert not uses_alias(live)
            assert [client.exchange(each, "any.example.net").fate for each in (earlier, later)] == ["a", "a"]


def test_no_text_of_a_wildcard_puts_the_way_to_exact_hosts_in_its_list(live):
    named = rule("a") | {"matches": [{"headers": [{"name": "isoline.lower_case", "value": "x"}]}]}
    live.become(gateway(), live.backends("a"), route("wild", named), BUSY)
    eventually(lambda: filters_of_a_miss(live, OF_WILDCARDS) == [])
    assert live.get(headers={"isoline.lower_case": "x"}).fate == "a"


def test_route_tables_have_no_statistics(live):
    live.become(gateway(), live.backends("a"), BUSY)
    assert "cluster_manager." in (stats := live.admin("/stats"))
    assert ".rds." not in stats


@pytest.mark.parametrize("broad", [3, 40], ids=["copied", "shared"])
def test_a_host_in_any_case_gets_its_own_rule_and_protections(live, broad, beside):
    names = "own.a.example.com", "*.a.example.com", "*.example.com"
    live.become(
        gateway(),
        live.backends("a", "b"),
        NOBODY,
        [
            route(f"level-{at}", rule("b", f"/open{at}"), ruled("b", f"/closed{at}"), hostnames=[name])
            for at, name in enumerate(names)
        ],
        route("hostless", ruled("a", "/closed3")),
        paths(broad),
        beside,
    )
    assert uses_alias(live) == bool(beside)
    for host in "own.a.example.com", "OWN.a.Example.com:80", "own.a.example.com:A", "Own.a.example.com:A":
        assert [live.get(host, f"/open{at}").fate for at in range(4)] == ["b", "b", "b", 404]
        assert [live.get(host, f"/closed{at}").fate for at in range(4)] == [403] * 4
        assert live.get(host, "/p1").seen["headers"]["host"] == host
    for host in "x.a.example.com", "X.A.EXAMPLE.COM":
        assert [live.get(host, path).fate for path in ("/open0", "/open1", "/p2")] == [404, "b", "a"]
        assert live.get(host, "/closed3").fate == 403


@pytest.mark.parametrize("host", ["*", "*:80", "*:as_sent", "*.example.com", "A.example.com..", "x@a.org"])
def test_a_host_header_cannot_pick_a_scope(live, host, beside):
    wildcard = route("w", rule("a", "/w"), hostnames=["*.a.org"])
    live.become(gateway(), live.backends("a"), paths(40), wildcard, beside)
    assert live.get("any.org", "/p1").fate == "a"
    assert live.get(host, "/p1").fate == 400


def test_a_rule_is_never_served_before_its_first_filter_or_after_its_last(live, beside):
    site = gateway(), live.backends("a"), NOBODY, route("open", rule("a", "/open")), beside
    closed = route("closed", ruled("a", "/closed"), hostnames=["*.example.com"])
    live.become(site)
    with http_load(live.connect, "x.example.com", "/closed") as load:
        for n in range(1, 21):
            live.become(site, [closed] * (n % 2))
            load.let_run()
    assert set(load.fates) == {403, 404}


def test_no_request_fails_while_a_shared_copy_comes_and_goes_and_a_rule_moves(live):
    def step(n):
        shop = route("shop", rule("b", "/shop"), hostnames=["*.example.com"] * (n % 2))
        narrow = [route("narrow", rule("a", "/narrow"), hostnames=["*.example.com"])] * (n % 5 > 0)
        live.become(gateway(), live.backends("a", "b"), shop, narrow, paths(40 if n % 7 < 4 else 3))

    step(0)
    with http_load(live.connect, "x.example.com", "/shop") as load:
        for n in range(1, 36):
            step(n)
            load.let_run()
    assert set(load.fates) == {"b"}


@pytest.mark.parametrize("seed", range(5))
def test_a_shared_copy_answers_as_each_wildcards_own_does(live, seed, monkeypatch):
    chance = random.Random(seed)
    generate = ProxyGenerator(chance, {name: live.echo_port(name) for name in SERVICES})
    site = [generate.basics(), [generate.http_route(generate.plain_rule) for _ in range(16)]]
    site += [generate.ingress() for _ in range(seed % 3 * 2)]
    requests = [generate.request() for _ in range(100)]
    outcomes = []
    for most in 0, 1000:
        monkeypatch.setattr(hosts, "_MOST_RULES_TO_COPY", most)
        live.become(gateway())
        (update,) = live.become(site).updates.values()
        assert any(name.startswith(COPY) for _, name in update.parts) == (most == 0)
        outcomes.append([live.get(**request).fate for request in requests])
    assert outcomes[0] == outcomes[1]
    assert len(set(outcomes[0])) > 1


def test_a_late_tls_host_falls_through_with_its_filters(live):
    certificate = Certificate("*.example.com").secret()
    site = [certificate, live.backends("a"), NOBODY, route("all", rule("a"), ruled("a", "/closed"))]
    listeners = [https(hostname="*.example.com")]
    for late in [], [https("late", hostname="late.example.com")]:
        live.become(gateway(*listeners, *late), site)
        for host in "late.example.com", "LATE.example.com":
            assert [live.get(host, path, tls=True).fate for path in ("/", "/closed")] == ["a", 403]
