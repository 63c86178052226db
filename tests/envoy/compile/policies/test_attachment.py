"""RoutePolicies that attach by `targetRefs`, through a real Envoy."""

import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import httpproxy as h
from tests.support import ingress as i
from tests.support.client import exchange
from tests.support.documents import backend, backend_ref, gateway, https, listener, route, rule
from tests.support.features import filter_, listener_set, pairs, section
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.live import Live
from tests.support.pki import Certificate
from tests.support.policies import (
    EVERYONE,
    addresses,
    attached,
    child,
    policy,
    ruled,
    setting,
    target,
    uses,
)
from tests.support.servers import HttpServer, Reply, stream_fate

EDITS = int(os.environ.get("ISOLINE_TEST_EDITS", "60"))
ISSUER = h.Issuer()
CERTIFICATE = Certificate("example.com").secret()
DENY = {"ipDenyPolicy": addresses("127.0.0.0/8")}
LOGIN = {"jwtProviders": [h.provider()]}
HSTS = {"responseHeadersPolicy": setting(strict_transport_security="max-age=60")}
HOSTS = "route.test", "ingress.test", "proxy.test"
TO_HTTPS = filter_("RequestRedirect", scheme="https")


@pytest.fixture(scope="module")
def live():
    with Live(contour=ON_THE_GATEWAY) as instance:
        yield instance


def site(live, *more, app=None):
    """One host in each API."""
    live.become(
        [gateway(listener(**EVERYONE)), app or live.backends("app"), ISSUER.secret(), CERTIFICATE],
        route("web", rule("app", "/open", name="open"), rule("app"), hostnames=["route.test"]),
        i.ingress("web", i.host("ingress.test", i.path("app"))),
        h.root(h.to("app"), name="web", fqdn="proxy.test"),
        more,
    )


def fates(live, path="/", **options):
    return [live.get(host, path, **options).fate for host in HOSTS]


def limit(requests):
    return {"rateLimitPolicy": {"local": {"requests": requests, "unit": "hour"}}}


@pytest.mark.parametrize("where", [target(), target(section="http")], ids=["Gateway", "listener"])
def test_a_baseline_covers_all_three_apis_but_for_its_exceptions(live, where):
    site(live, attached("baseline", where, **LOGIN))
    assert fates(live) == [401] * 3
    assert fates(live, headers=ISSUER.bearer()) == ["app"] * 3
    for position, kind in enumerate(("HTTPRoute", "Ingress", "HTTPProxy")):
        live.put(attached("baseline", where, exceptions=[{"kind": kind, "name": "web"}], **LOGIN))
        assert fates(live) == ["app" if each == position else 401 for each in range(3)]
    one_rule = {"kind": "HTTPRoute", "name": "web", "sectionName": "open"}
    live.put(attached("baseline", where, exceptions=[one_rule, {**one_rule, "namespace": "x"}], **LOGIN))
    assert (fates(live), fates(live, "/open")) == ([401] * 3, ["app", 401, 401])
    live.delete("RoutePolicy/baseline")
    assert fates(live) == ["app"] * 3


def test_no_inner_layer_lifts_a_protection(live):
    everyone = {"ipAllowPolicy": addresses("0.0.0.0/0"), "jwtVerificationPolicy": {"disabled": True}}
    lifting = attached("own", target("web", "HTTPRoute"), exceptions=[{"kind": "HTTPRoute", "name": "web"}])
    site(
        live,
        [attached(**LOGIN), policy(**everyone), lifting],
        route("team", ruled("app"), rule("app", "/.well-known/acme-challenge"), hostnames=["team.test"]),
        h.root(h.to("app", **everyone), name="web", fqdn="proxy.test"),
    )
    assert fates(live) == [401] * 3
    assert [live.get("team.test", path).fate for path in ("/", "/.well-known/acme-challenge/x")] == [401] * 2


def test_a_listener_and_a_listener_set_have_their_own_layers(live):
    own = gateway(
        listener(), listener("admin", hostname="admin.test"), allowedListeners={"namespaces": {"from": "All"}}
    )
    parents = [*section("http"), *section("admin"), {"kind": "ListenerSet", "name": "set"}]
    web = route("web", rule("app"), parentRefs=parents)
    base = [own, listener_set("set", listener(hostname="set.test")), live.backends("app"), web]

    def denied(*policies):
        live.become(base, policies)
        found = {name: live.get(f"{name}.test").fate for name in ("other", "admin", "set")}
        assert set(found.values()) <= {403, "app"}
        return [name for name, fate in found.items() if fate == 403]

    assert denied(attached(**DENY)) == ["other", "admin", "set"]
    assert denied(attached("p", target(section="admin"), **DENY)) == ["admin"]
    assert denied(attached("p", target(section="http"), **DENY)) == ["other"]
    assert denied(attached("p", target("set", "ListenerSet"), **DENY)) == ["set"]
    lifted = [
        {"kind": "ListenerSet", "name": "set"},
        {"kind": "Gateway", "name": "gateway", "sectionName": "admin"},
    ]
    assert denied(attached(exceptions=lifted, **DENY)) == ["other"]


def test_hosts_with_their_own_certificates_are_covered(live):
    hosts = [
        i.ingress("web", i.host("ingress.test", i.path("app")), tls=i.tls("tls", "ingress.test")),
        h.secure(h.to("app"), fqdn="proxy.test"),
    ]
    base = [live.backends("app"), CERTIFICATE, hosts]
    contour = listener("https", 443, "projectcontour.io/https")
    for own, where in (
        (gateway(listener(), https(hostname="other.test")), target()),
        (gateway(listener(), contour), target(section="https")),
        ([], target()),  # The built-in listeners.
    ):
        live.become(base, own, attached("baseline", where, **DENY))
        assert [live.get(host, tls=True).fate for host in HOSTS[1:]] == [403, 403]
        assert live.verdicts("RoutePolicy/baseline")["Accepted"] == "True/Accepted"


def test_a_parent_covers_its_children_and_a_root_its_includes(live):
    family = [
        policy(delegationPolicy={}),
        route("parent", ruled("app", "/shop", name="shop"), hostnames=["shop.test"]),
        *(child(name, rule("app", f"/shop/{name}")) for name in "ab"),
        h.root(name="web", fqdn="proxy.test", includes=[h.include("leaf")]),
        h.proxy("leaf", h.to("app")),
    ]

    def shop():
        return [live.get("shop.test", f"/shop/{name}").fate for name in "abc"]

    site(
        live,
        family,
        attached("p", target("parent", "HTTPRoute"), exceptions=[{"kind": "HTTPRoute", "name": "a"}], **DENY),
    )
    assert shop() == ["app", 403, 403]
    parents = [
        {"kind": "HTTPRoute", "name": "parent", "sectionName": "shop"},
        {"kind": "HTTPProxy", "name": "web"},
    ]
    live.put(attached("p", exceptions=parents, **DENY))
    assert (shop(), fates(live)) == (["app"] * 3, [403, 403, "app"])


def test_each_target_has_one_bucket_and_two_limits_both_hold(live):
    site(live, attached("one", **limit(4)))
    assert live.get("nowhere.test").fate == 404
    assert fates(live) + fates(live) == ["app"] * 4 + [429] * 2

    other = route("other", rule("app"), hostnames=["other.test"])
    routes = target("web", "HTTPRoute"), target("other", "HTTPRoute")
    site(live, other, attached("two", **limit(5)), attached("each", *routes, **limit(2)))
    assert [live.get("route.test", path).fate for path in ("/", "/open", "/")] == ["app", "app", 429]
    live.put(route("new", rule("app"), hostnames=["new.test"]))  # An edit refills nothing.
    assert [live.get("other.test").fate for _ in range(3)] == ["app", "app", 429]
    assert [live.get("new.test").fate for _ in range(2)] == ["app", 429]


def test_a_stream_meets_address_lists_and_is_closed_by_other_access_controls(live):
    base = [gateway(listener("db", 5432, "TCP")), live.backends("db"), ISSUER.secret()]
    base.append(route("db", rule("db"), kind="TCPRoute"))

    def fate(**spec):
        live.become(base, attached(**spec))
        with live.connect(5432) as connection:
            return stream_fate(connection)

    assert fate(**HSTS, **limit(1), ipDenyPolicy=addresses("192.0.2.0/24")) == "db"
    assert fate(**DENY) is None
    assert fate(**LOGIN) is None
    assert "RoutePolicy/default/baseline" in live.findings("TCPRoute/db")[0]
    assert fate(exceptions=[{"kind": "TCPRoute", "name": "db"}], **LOGIN) == "db"


def test_a_broken_protection_closes_and_a_broken_setting_does_not(live):
    bad_header = {"responseHeadersPolicy": setting(host="x")}
    site(
        live,
        attached(exceptions=[{"kind": "Ingress", "name": "web"}], jwtProviders=[h.provider(secret="typo")]),
    )
    assert fates(live) == [500, "app", 500]
    live.put(attached(**bad_header, requestHeadersPolicy=setting(x_edge="1")))
    assert [live.get(host).seen["headers"]["x-edge"] for host in HOSTS] == ["1"] * 3
    live.put(attached(**bad_header, **LOGIN))
    assert (fates(live), fates(live, headers=ISSUER.bearer())) == ([401] * 3, ["app"] * 3)
    live.put(attached("baseline", target("web", "HTTPRoute", "open"), ipDenyPolicy=addresses("typo")))
    assert [live.get("route.test", path).fate for path in ("/open", "/")] == [500, "app"]


def test_a_bad_header_entry_spoils_no_other(live):
    bad = [{"name": "x-role", "value": "a\nb"}, {"name": "x-team"}]
    headers = {"remove": ["x-user"], "set": [*bad, {"name": "x-edge", "value": "1"}]}
    site(live, attached(requestHeadersPolicy=headers))
    forged = dict.fromkeys(("x-user", "x-role", "x-team", "x-edge"), "admin")
    for host in HOSTS:
        seen = live.get(host, headers=forged).seen["headers"]
        assert {name: seen[name] for name in forged if name in seen} == {"x-edge": "1"}
    found = " ".join(live.findings("RoutePolicy/baseline"))
    assert all(each in found for each in ("set[0].value", "set[1]"))


@pytest.mark.parametrize(
    "spec",
    [
        {"corsPolicy": {"allowOrigin": ["https://a.example.com"], "allowMethods": ["GET"], "maxAge": 600}},
        {"cookieRewritePolicies": [{"name": "session", "secure": True}, {"name": "idle"}]},
    ],
    ids=["cors", "cookies"],
)
def test_an_error_that_could_loosen_what_browsers_allow_closes(live, spec):
    site(live, attached(**spec))
    assert fates(live) == [500] * 3


def test_an_error_that_could_let_a_clients_header_through_closes(live):
    site(live)
    for spec in (
        {"requestHeadersPolicy": {"remvoe": ["x-user"]}},
        {"requestHeaderPolicy": {"remove": ["x-user"]}},
        {"requestHeadersPolicy": ["x-user"]},
        {"requestHeadersPolicy": {"remove": "x-user"}},
        {"requestHeadersPolicy": {"remove": ["x-user, x-role"]}},
        {"requestHeadersPolicy": {"set": {"x-user": "nobody"}}},
        {"requestHeadersPolicy": {"set": ["x-user", {"name": "x-edge", "value": "1"}]}},
        {"requestHeadersPolicy": {"set": [{"nmae": "x-user", "value": "nobody"}]}},
        {"requestHeadersPolicy": {"set": [{"name": "x-user:", "value": "nobody"}]}},
    ):
        live.put(attached(**spec))
        assert fates(live) == [500] * 3, spec


def test_response_headers_cover_redirects_and_refusals(live):
    elsewhere = filter_("RequestRedirect", hostname="elsewhere.test")
    rules = [
        rule(None, "/https", filters=[TO_HTTPS]),
        ruled("app", "/denied"),
        ruled(None, "/denied-redirect", filters=[elsewhere]),
        ruled("app", "/limited", by="limit"),
        ruled("app", "/login", by="login"),
        ruled("app", "/closed", by="absent"),
        rule("absent", "/broken"),
    ]
    policies = policy(**DENY), policy("login", **LOGIN), policy("limit", **limit(1))
    site(live, attached(**HSTS), policies, route("more", *rules, hostnames=["more.test"]))
    live.get("more.test", "/limited")
    expected = {(host, "/"): 200 for host in HOSTS} | {
        ("nowhere.test", "/"): 404,
    }
    statuses = {"/https": 302, "/denied": 403, "/denied-redirect": 403, "/limited": 429, "/login": 401}
    statuses |= {"/closed": 500, "/broken": 500, "/missing": 404, "/a/..%2fb": 400, "/denied;x": 400}
    expected |= {("more.test", path): status for path, status in statuses.items()}
    answers = {request: live.get(*request) for request in expected}
    assert {request: each.status for request, each in answers.items()} == expected
    assert [
        key for key, each in answers.items() if each.headers.get("strict-transport-security") != "max-age=60"
    ] == []


def test_a_redirect_to_https_asks_for_no_credentials(live):
    rules = (
        rule(filters=[TO_HTTPS]),
        rule(None, "/away", filters=[filter_("RequestRedirect", hostname="a.test")]),
    )
    site(live, attached(**LOGIN), route("more", *rules, hostnames=["more.test"]))
    assert [live.get("more.test", path).status for path in ("/", "/away")] == [302, 401]
    live.put(attached(**DENY))
    assert live.get("more.test").status == 403


def test_the_innermost_header_wins_name_by_name(live):
    layers = ["gateway", "listener", "route", "rule", "named", "filter", "backend"]

    def of(layer):
        """Sets its own header, and those of all layers further in."""
        headers = {f"x_{each}": layer for each in layers[layers.index(layer) :]}
        return {"requestHeadersPolicy": setting(**headers), "responseHeadersPolicy": setting(**headers)}

    own = pairs(x_filter="filter", x_backend="filter")
    filters = [filter_(f"{side}HeaderModifier", set=own) for side in ("Request", "Response")]
    to_app = backend_ref("app", filters=[uses("backend")])
    site(
        live,
        route(
            "web",
            ruled(by="named", name="all", filters=filters, backendRefs=[to_app]),
            hostnames=["route.test"],
        ),
        [policy("named", **of("named")), policy("backend", **of("backend"))],
        attached("rule", target("web", "HTTPRoute", "all"), created=2020, **of("rule")),
        attached(
            "newer",
            target("web", "HTTPRoute", "all"),
            created=2021,
            requestHeadersPolicy=setting(x_rule="newer"),
            responseHeadersPolicy=setting(x_rule=None),
        ),
        attached("route", target("web", "HTTPRoute"), **of("route")),
        attached("listener", target(section="http"), **of("listener")),
        attached("gateway", **of("gateway")),
        h.root(
            h.to(h.service("app", requestHeadersPolicy=setting(x_rule="service"))),
            fqdn="proxy.test",
            name="web",
        ),
    )
    assert live.findings("HTTPRoute/web") == []
    answer = live.get("route.test")
    for headers in answer.headers, answer.seen["headers"]:
        assert [headers[f"x-{each}"] for each in layers] == layers
    seen = live.get("proxy.test").seen["headers"]
    assert [seen[f"x-{each}"] for each in layers[:4]] == ["gateway", "listener", "listener", "service"]


def test_time_limits_and_retries_are_inherited_field_by_field(live):
    def behaviour(request):
        time.sleep(0.5 * ("slow" in request.path))
        return Reply(503 if "failing" in request.path else 200)

    def tries(host, method="GET"):
        server.requests.clear()
        live.get(host, "/failing", method=method)
        return len(server.requests)

    with HttpServer("app", behaviour) as server:
        patient = route("patient", rule("app", timeouts={"request": "10s"}), hostnames=["patient.test"])
        own = h.root(
            h.to("app", timeoutPolicy={"response": "15s"}, retryPolicy={"count": 3}), fqdn="own.test"
        )
        site(
            live, patient, own, attached(timeoutPolicy={"response": "100ms"}), app=backend("app", server.port)
        )
        assert fates(live, "/slow") == [504] * 3
        assert [live.get(host, "/slow").fate for host in ("patient.test", "own.test")] == ["app"] * 2

        inner = attached("inner", target("web", "HTTPRoute"), retryPolicy={"perTryTimeout": "5s"})
        live.put(attached(retryPolicy={"count": 2}), inner)
        assert [tries(host) for host in (*HOSTS, "own.test")] == [3, 3, 3, 4]
        assert [tries(host, "POST") for host in (*HOSTS, "own.test")] == [1, 1, 1, 4]
        live.put(attached(retryPolicy={"count": 2, "retryOn": ["5xx"]}))
        assert [tries(host, "POST") for host in (*HOSTS, "own.test")] == [1, 1, 1, 4]
        assert [tries(host) for host in HOSTS] == [3] * 3
        live.put(attached(retryPolicy={"count": 2, "retryOn": ["5xx"], "idempotentOnly": False}))
        assert [tries(host, "POST") for host in HOSTS] == [3] * 3
        live.put(attached(retryPolicy={"count": 2, "retryOn": ["reset"]}))
        assert [tries(host) for host in (*HOSTS, "own.test")] == [1] * 4


def test_a_gateway_can_answer_in_place_of_its_backends(live):
    lifted = [{"kind": "Ingress", "name": "web"}]
    site(live, attached(exceptions=lifted, directResponsePolicy={"statusCode": 503, "body": "Back soon"}))
    assert (fates(live), live.get("route.test").body) == ([503, "app", 503], b"Back soon")


@pytest.mark.timeout(120 + EDITS)
def test_no_request_fails_or_slips_through_while_policies_move_between_layers(live):
    draw, done, token = random.Random(1), threading.Event(), ISSUER.bearer()
    layers = [
        target(),
        target(section="http"),
        *(target("web", "HTTPRoute", each) for each in (None, "open")),
    ]
    extras = [HSTS, limit(10**6), {"requestHeadersPolicy": setting(x_edge="1")}, {"retryPolicy": {}}]
    extras += [{"ipDenyPolicy": addresses("192.0.2.0/24")}, {"timeoutPolicy": {"idleConnection": "1m"}}]

    def ask():
        seen = Counter()
        with live.connect() as connection:
            while not done.is_set():
                for headers in {}, token:
                    seen[
                        bool(headers), exchange(connection, "route.test", "/open", headers=headers).fate
                    ] += 1
        return seen

    site(live, attached("login-0", **LOGIN))
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            for number in range(1, EDITS // 3 + 1):
                live.put(attached(f"login-{number}", draw.choice(layers), **LOGIN, **draw.choice(extras)))
                live.delete(f"RoutePolicy/login-{number - 1}")
                live.put(attached(f"extra-{number % 3}", draw.choice(layers), **draw.choice(extras)))
        finally:
            done.set()
    print(f"{EDITS} edits: {asking.result()}")
    assert asking.result().keys() == {(False, 401), (True, "app")}
