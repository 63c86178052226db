"""Buckets and fetched keys: one of each for a policy's user, which no other edit resets."""

import functools
import itertools
import json
import re

import pytest

from isoline.provision import drain
from tests.support import httpproxy
from tests.support.client import exchange
from tests.support.documents import backend_ref, gateway, https, listener, route, rule
from tests.support.features import pairs
from tests.support.httpproxy import Issuer, include, proxy, root, to
from tests.support.live import Live, eventually
from tests.support.load import Load
from tests.support.pki import Certificate
from tests.support.policies import EVERYONE, addresses, child, policy, ruled, uses
from tests.support.servers import HttpServer, Reply, grpc_channel, grpc_fate
from tests.support.world import World

ISSUER = Issuer()
KEY_SET = Reply(body=json.dumps({"keys": [ISSUER.key]}).encode())
ANYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}
_serial = itertools.count()


def limit(requests, unit="hour", **fields):
    return {"rateLimitPolicy": {"local": {"requests": requests, "unit": unit, **fields}}}


def remote(server, **fields):
    keys = {"uri": f"http://127.0.0.1:{server.port}/keys", "timeout": "10s", "cacheDuration": "1h", **fields}
    return {"jwtProviders": [{"name": "main", "default": True, "remoteJWKS": keys}]}


def passed(live, times, *places, **options):
    """Of so many requests to each host and path."""
    answers = [live.get(*each, **options).status for each in places or [()] for _ in range(times)]
    assert set(answers) <= {200, 429}
    return answers.count(200)


@pytest.fixture
def name():
    """For a route. The Envoy of these tests may still have the buckets of an earlier one."""
    return f"route-{next(_serial)}"


def attached(document):
    document["spec"]["parentRefs"] = [{"name": "isoline", "namespace": "default"}]
    return document


def test_spent_buckets_and_fetched_keys_outlive_other_edits():
    tls = {"tls": {"secretName": "tls"}, "fqdn": "proxy.org"}
    guests = listener("guests", 443, "projectcontour.io/https", **ANYONE)
    with (
        Live() as live,
        HttpServer("keys", lambda _: KEY_SET) as keys,
    ):

        def own(backend, *first):
            rules = ruled(backend, "/limit", by="limit"), ruled(backend, "/token", by="token")
            return route("web", *(rule("app", each) for each in first), *rules, hostnames=["example.com"])

        def own_proxy(backend, *first):
            routes = (
                to(backend, "/host"),
                to(backend, "/limit", **limit(1)),
                to(backend, "/token", **limit(999)),
            )
            return root(*(to("app", each) for each in first), *routes, **tls, **limit(1), **remote(keys))

        live.become(
            gateway(listener(**ANYONE), guests, name="isoline"),
            [live.backends("app", "next", "team/app"), Certificate("proxy.org").secret()],
            [policy("limit", **limit(1)), policy("token", **remote(keys))],
            attached(own("app")),
            own_proxy("app"),
        )
        # Each of Envoy's workers has its own keys, and a connection stays with one.
        with live.connect() as plain, live.connect(443, tls=True, sni="proxy.org") as secure:

            def statuses():
                asked = [(plain, "example.com", path) for path in ("/limit", "/token")]
                asked += [(secure, "proxy.org", path) for path in ("/host", "/limit", "/token")]
                return [exchange(*each, headers=ISSUER.bearer()).status for each in asked]

            assert statuses() == [200] * 5
            keys.behaviour = lambda _: Reply(503)
            edits = [
                attached(route("team/same", rule("app", "/news"), hostnames=["example.com"])),
                attached(route("team/wide", rule("app"))),
                [
                    policy("team/policy", **limit(1), **remote(keys)),
                    attached(route("team/same", ruled("app", "/news"), hostnames=["example.com"])),
                ],
                policy("team/policy", **limit(2), **remote(keys, cacheDuration="1m")),
                [
                    Certificate("team.org").secret("team/tls"),
                    httpproxy.secure(to("app"), name="team/root", fqdn="team.org", **limit(1)),
                ],
                Certificate("proxy.org").secret(),
                [attached(own("app", "/first")), own_proxy("app", "/first")],
                [attached(own("next")), own_proxy("next")],
            ]
            for edit in edits:
                live.put(edit)
                assert statuses() == [429, 200, 429, 429, 200], edit
            live.put(policy("limit", **limit(2)), policy("token", **remote(keys, cacheDuration="2h")))
            assert statuses() == [200, 401, 429, 429, 200]


def test_a_rule_has_one_bucket_whatever_leads_to_it():
    paths, hosts = ("/a", "/b"), ("a.org", "b.org", "x.c.org", "own.c.org")
    shares = [backend_ref("app"), backend_ref("app", filters=[uses("office")])]
    limited = ruled(matches=[{"path": {"value": each}} for each in paths], backendRefs=shares)
    with Live() as live:
        live.become(
            [gateway(listener(), listener("other", 81), https()), Certificate("a.org").secret()],
            [live.backends("app"), policy(**limit(7)), policy("office", ipDenyPolicy=addresses("192.0.2.1"))],
            route("web", limited, ruled("app", "/apart"), hostnames=["a.org", "b.org", "*.c.org"]),
            route("narrow", rule("app", "/narrow"), hostnames=["own.c.org"]),
        )
        places = list(itertools.product(hosts, paths))
        assert sum(passed(live, 2, *places, **way) for way in ({}, {"port": 81}, {"tls": True})) == 7
        assert passed(live, 8, ("a.org", "/apart")) == 7


def test_calls_and_their_grpc_web_form_share_a_bucket(live, name):
    calls = ruled("app", matches=[{"method": {"service": "In"}}])
    live.become(
        [gateway(), live.backends("app"), policy(**limit(1), grpcPolicy={"web": True})],
        route(name, calls, kind="GRPCRoute"),
    )
    with grpc_channel(live) as channel:
        assert [grpc_fate(channel, "/In/Get") for _ in range(2)] == ["app", "UNAVAILABLE"]
    web = live.get(path="/In/Get", method="POST", headers={"content-type": "application/grpc-web"})
    assert web.headers["grpc-status"] == "14"


def test_children_share_their_parents_bucket_and_spend_none_of_it_past_their_own(live):
    live.become(
        [
            gateway(),
            live.backends("app"),
            policy(delegationPolicy=EVERYONE, **limit(5)),
            policy("own", **limit(2)),
        ],
        route("parent", ruled("app", name="shop")),
        child("one", ruled("app", "/one", by="own")),
        child("two", rule("app", "/two"), rule("app", "/three")),
    )
    assert passed(live, 9, ("example.com", "/one")) == 2
    assert passed(live, 2, *(("example.com", path) for path in ("/two", "/three", "/"))) == 3


def test_a_proxys_host_and_its_included_route_each_have_one_bucket():
    includes = [include("part", "/one"), include("part", "/two")]
    open_ = {"permitInsecure": True}
    with Live() as live:
        live.become(
            [live.backends("app"), Certificate("example.com").secret()],
            httpproxy.secure(
                to("app", "/a", **open_), to("app", "/b", **open_), includes=includes, **limit(3)
            ),
            proxy("part", to("app", **open_, **limit(5))),
        )
        for paths, tokens in (("/a", "/b"), 3), (("/one", "/two"), 5):
            places = [("example.com", path) for path in paths]
            assert passed(live, 2, *places) + passed(live, 2, *places, tls=True) == tokens


def test_two_limits_both_hold_and_each_refuses_in_its_own_way(live, name):
    by_client = pairs(x_client="%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%")
    live.become(
        [gateway(), live.backends("app")],
        policy("quick", **limit(1, "second")),
        policy("slow", **limit(3, responseStatusCode=503, responseHeadersToAdd=by_client)),
        route(name, ruled("app", by="slow", filters=[uses("quick"), uses("quick")])),
    )
    answers = []
    eventually(lambda: answers.append(live.get()) or answers[-1].status == 503, "the slow limit", pause=0.05)
    statuses = [each.status for each in answers]
    assert (statuses.count(200), set(statuses)) == (3, {200, 429, 503})
    assert answers[-1].headers["x-client"].startswith("127.")


def test_blocked_addresses_and_preflights_spend_no_tokens(live, name):
    shared = limit(2) | {"corsPolicy": {"allowOrigin": ["*"], "allowMethods": ["GET"]}}
    preflight = {
        "method": "OPTIONS",
        "headers": {"origin": "https://a.org", "access-control-request-method": "GET"},
    }
    live.become(
        [gateway(), live.backends("app"), route(name, ruled("app"))],
        policy(ipAllowPolicy=addresses("192.0.2.1"), **shared),
    )
    assert [live.get(**each).status for each in ({}, preflight) * 3] == [403] * 6
    live.put(policy(ipAllowPolicy=addresses("127.0.0.0/8"), **shared))
    assert [live.get(**preflight).status for _ in range(3)] == [200] * 3
    assert passed(live, 3) == 2


def test_requests_that_reach_no_route_spend_none_of_a_hosts_tokens():
    with Live() as live:
        live.become(live.backends("app"), root(to("app", "/a"), **limit(1)))
        assert [live.get(path=path).status for path in ("/x", "/x", "/a", "/a")] == [404, 404, 200, 429]


def test_a_limit_is_counted_once_and_shows_nobody_its_workings():
    with Live() as live:
        live.become(gateway(), live.backends("app"), policy(**limit(2)), route("web", ruled("app")))
        (bucket,) = set(re.findall("bucket-[0-9a-f]{32}", live.admin("/config_dump")))
        first = live.get(path=f"/{bucket}")
        second = live.get(bucket, method="POST", body="x" * 100_000)
        refused = live.get(headers={"x-isoline-empty-bucket": "none"})
        assert (first.fate, second.fate, refused.fate) == ("app", "app", 429)
        assert "bucket-" not in str([first.headers, refused.headers, first.seen["headers"]])
        counts = dict(
            re.findall(r"local\.http_local_rate_limit\.(\w+): (\d+)", live.admin("/stats?usedonly"))
        )
        assert counts == {"enabled": "3", "ok": "2", "rate_limited": "1", "enforced": "1"}


def test_a_websocket_takes_one_token(live, name):
    upgrade = {"connection": "upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    upgrade["sec-websocket-key"] = "A" * 22 + "=="
    live.become(gateway(), live.backends("app"), policy(**limit(1)), route(name, ruled("app")))
    assert [live.get(headers=upgrade).status for _ in range(2)] == [101, 429]


def test_a_draining_pod_does_not_wait_for_its_internal_listeners():
    with Live() as live:
        live.become(gateway(), live.backends("app"), policy(**limit(2)), route("web", ruled("app")))
        assert live.get().fate == "app"
        eventually(lambda: not drain._OPEN_CLIENT_CONNECTIONS.search(live.admin(drain._CONNECTIONS)))
        assert re.search(r"isoline-limits\.downstream_cx_active: [1-9]", live.admin(drain._CONNECTIONS))


def test_no_request_fails_while_limits_and_key_servers_come_change_and_go():
    with Live() as live, HttpServer("keys", lambda _: KEY_SET) as keys:
        live.become(gateway(), live.backends("app"), policy(), route("web", ruled("app")))
        with live.connect() as one, live.connect() as other:
            ask = functools.partial(exchange, host="example.com", headers=ISSUER.bearer())
            with Load(lambda: ask(one).fate, lambda: ask(other).fate) as load:
                for step in range(12):
                    live.put(policy(**[limit(10**6 + step), remote(keys), limit(10**7 + step), {}][step % 4]))
                    load.let_run()
        assert set(load.fates) == {"app"}


def test_an_edit_beside_a_limit_sends_nothing_of_its_bucket():
    world = World(gateway(), policy(**limit(1)), route("web", ruled("app", "/a")))
    (update,) = world.put(route("web", rule("app", "/b"), ruled("app", "/a"))).updates.values()
    assert (list(update.parts), update.resources) == ([("tcp-80", "*")], {})


@pytest.mark.parametrize("failure", [Reply(503), Reply(body=b"<h1>Soon</h1>"), Reply(body=b'{"keys": []}')])
def test_a_failed_fetch_is_not_kept(live, name, failure):
    with HttpServer("keys", lambda _: failure) as keys:
        live.become(gateway(), live.backends("app"), policy(**remote(keys)), route(name, ruled("app")))
        with live.connect() as connection:
            assert exchange(connection, "example.com", headers=ISSUER.bearer()).fate == 401
            keys.behaviour = lambda _: KEY_SET
            assert exchange(connection, "example.com", headers=ISSUER.bearer()).fate == "app"
        assert keys.requests[-1].headers["host"] == f"127.0.0.1:{keys.port}"
