"""What `explain` says beyond the request's fate, which test_explain_agrees checks."""

import shlex

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.identity import format_field
from tests.support import ingress as i
from tests.support import policies as p
from tests.support.documents import backend, backend_ref, gateway, https, listener, route, rule, service
from tests.support.features import external_auth, filter_, pairs
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.pki import Certificate
from tests.support.world import World

EVERYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}
SECRET = Certificate("authority").issue("*.example.com").secret()
BASICS = [
    gateway(listener(**EVERYONE)),
    SECRET,
    [backend(name, 8080) for name in ("a", "b", "auth", "team/a")],
]


def ask(url, *documents, method=None, headers=(), **options):
    model = World(BASICS, documents, contour=ON_THE_GATEWAY).model
    return explain(model, parse_request(url, method, headers, **options))


def named(origin):
    return f"{origin.ref.name} {format_field(origin.field)}"


def matching(backend_name="a", path="/", type_="PathPrefix", **match):
    return rule(backend_name, matches=[{"path": {"type": type_, "value": path}, **match}])


@pytest.mark.parametrize(
    ("loser", "reason"),
    [
        (matching(), "the winner's path is longer"),
        (matching(path="/api/v1"), "the winner also matches the method"),
        (matching(path="/api/v1", method="GET"), "HTTPRoute/default/winner has the same match, and"),
        (matching(path="/api", method="POST"), "it needs that method is POST, but the method is GET"),
        (matching(headers=pairs(x_tier="gold")), "header x-tier is gold, but the request has no x-tier"),
        (matching(queryParams=pairs(q="2")), "query parameter q is 2, but q is 1"),
        (matching(path="/api/v1/users/", type_="Exact"), "the path differs by a trailing slash"),
        (matching(path="/API"), "the path differs in case"),
        (matching(path="/ap"), "/ap matches whole segments only"),
        (matching(path="/api", type_="Exact"), "it takes that very path"),
        (matching(path="/api/v[0-9]", type_="RegularExpression"), "must match the whole path"),
    ],
)
def test_a_near_miss_says_why_it_lost(loser, reason):
    winner = route("winner", matching(path="/api/v1", method="GET"), created=2020)
    found = ask("example.com/api/v1/users?q=1", winner, route("loser", loser, matching(path="/far")))
    misses = {named(each.origin): each.reason for each in found.near_misses}
    assert named(found.rule.origin) == "winner spec.rules[0]"
    assert list(misses) == ["loser spec.rules[0]"]
    assert reason in misses["loser spec.rules[0]"]


def test_rules_of_broader_hosts_lose_to_narrower_ones():
    routes = route("own", rule("a"), hostnames=["a.example.com"]), route("all", rule("b", "/api"))
    (miss,) = ask("a.example.com/api", routes).near_misses
    assert miss.reason == "the rules of a.example.com go before those of *"


def test_a_host_that_does_not_fall_through_names_the_rule_that_it_hides():
    ingresses = i.ingress("own", i.host("a.example.com", i.path("a", "/a"))), i.ingress("all", default="b")
    found = ask("a.example.com/b", ingresses)
    assert found.status == 404
    assert [each.reason for each in found.near_misses] == ["a.example.com does not fall through to *"]


def test_an_identical_match_goes_by_api():
    found = ask(
        "a.example.com",
        route("r", rule("a"), hostnames=["a.example.com"]),
        i.ingress("i", i.host("a.example.com", i.path("b"))),
    )
    assert found.near_misses[0].reason.endswith("Gateway API outranks Ingress")


def test_a_grpc_method_and_its_neighbours():
    def method(name):
        return rule("a", matches=[{"method": {"service": "shop.Cart", "method": name}}])

    cart = route("cart", method("Add"), method("List"), kind="GRPCRoute")
    found = ask("grpc://example.com/shop.Cart/List", cart, route("web", rule("b")))
    assert named(found.rule.origin) == "cart spec.rules[1]"
    assert [each.reason for each in found.near_misses] == [
        "gRPC rules go first for a gRPC request",
        "it is for another method of the service",
    ]
    assert ask("grpc://example.com/shop.Cart/Drop", cart).grpc_status == "UNIMPLEMENTED"


def test_a_child_has_its_parents_protections_and_outranks_it():
    policy = p.policy(delegationPolicy=p.EVERYONE, ipDenyPolicy=p.addresses("10.0.0.0/8"))
    parent = route("parent", p.ruled("b", "/shop", name="shop"))
    found = ask(
        "example.com/shop/cart",
        policy,
        parent,
        p.child("team/cart", rule("a", "/shop/cart"), rule("a", "/shop")),
    )
    assert (named(found.rule.origin), named(found.rule.within.origin)) == (
        "cart spec.rules[0]",
        "parent spec.rules[0]",
    )
    assert found.outcomes[0].steps[0][:2] == ("address filter", "denies 10.0.0.0/8 (peer)")
    assert [each.reason for each in found.near_misses] == [
        "the winner's path is longer",
        "it delegates these requests to the winner",
    ]


def test_steps_come_in_the_proxys_order_and_end_at_a_refusal():
    limit = {"local": {"requests": 5, "unit": "second"}}
    rewrite = filter_("URLRewrite", path={"type": "ReplacePrefixMatch", "replacePrefixMatch": "/v2"})
    guarded = route("r", p.ruled("a", "/api", filters=[rewrite, external_auth()]))
    documents = p.policy(ipAllowPolicy=p.addresses("10.0.0.0/8"), rateLimitPolicy=limit), guarded
    (allowed,) = ask("example.com/api/x", documents, client="10.1.2.3").outcomes
    assert [each.name for each in allowed.steps] == [
        "address filter",
        "local rate limit",
        "authorization",
        "path rewrite",
        "backend connection",
    ]
    assert (allowed.sent.target, allowed.sent.values("x-forwarded-for")) == ("/v2/x", ["10.1.2.3"])
    (refused,) = ask("example.com/api/x", documents, client="192.0.2.1").outcomes
    assert (refused.status, refused.steps[-1].name) == (403, "address filter")
    assert refused.cause.text == "the address filter keeps out 192.0.2.1"


@pytest.mark.parametrize(
    "filters", [[], [filter_("URLRewrite", path={"type": "ReplaceFullPath", "replaceFullPath": "/x"})]]
)
def test_weights_and_shares(filters):
    backends = [
        backend_ref("a", weight=1, filters=filters),
        backend_ref("b", weight=2),
        backend_ref("absent", weight=3),
    ]
    found = ask("example.com", route("r", rule(backendRefs=backends)))
    assert found.status is None
    assert [(each.weight, round(float(each.share), 3), each.status) for each in found.outcomes] == [
        (1, 0.167, None),
        (2, 0.333, None),
        (3, 0.5, 500),
    ]


@pytest.mark.parametrize(
    ("documents", "status", "cause", "finding"),
    [
        (
            [route("r", rule("absent"))],
            500,
            "a backend cannot be used",
            "Service/default/absent does not exist",
        ),
        ([route("r", rule("idle")), service("idle")], 503, "default/idle:80 has no ready endpoint", None),
        ([route("r", rule())], 500, "no backend with a weight", None),
        ([route("r", p.ruled("a", by="absent"))], 500, "cannot be built", "RoutePolicy/default/absent"),
        ([i.ingress("i", default="absent")], 503, "cannot be built", "Service/default/absent does not exist"),
        ([route("r", rule("a", "/x"))], 404, "no rule of * matches GET /", None),
        (
            [route("r", rule("a"), hostnames=["shops.example.com"])],
            404,
            "did you mean shops.example.com?",
            None,
        ),
        (
            [gateway(listener(hostname="example.org"))],
            404,
            "no listener or route serves shop.example.com",
            None,
        ),
        (
            [
                gateway(listener(), https()),
                route("r", rule("a"), parentRefs=[{"name": "gateway", "port": 443}]),
            ],
            404,
            "port 443 has a rule for it",
            None,
        ),
        ([gateway(listener(port=8080))], None, "the open ports are 8080/TCP", None),
        ([gateway(https(port=80))], None, "port 80 expects TLS", None),
    ],
)
def test_a_failure_has_a_cause_and_a_fix(documents, status, cause, finding):
    found = ask("shop.example.com", documents)
    told = found.likeliest.cause
    assert (found.status, found.forwards) == (status, False)
    assert cause in told.text
    assert told.fix
    assert [finding in each.message for each in told.findings] == [True] * bool(finding)


def test_a_misdirected_request_names_both_listeners():
    two = gateway(https("a", hostname="a.example.com"), https("b", hostname="b.example.com"))
    found = ask("https://a.example.com", two, route("r", rule("a")), headers=["Host: b.example.com"])
    assert (found.status, named(found.listener)) == (421, "gateway spec.listeners[1]")
    assert "made for a.example.com" in found.likeliest.cause.text
    assert "Connect with b.example.com" in found.likeliest.cause.fix


@pytest.mark.parametrize(
    ("url", "name", "position"),
    [("tls://db.example.com", "tls", 0), ("tcp://x:9000", "tcp", 1), ("udp://x:9000", "udp", 2)],
)
def test_streams(url, name, position):
    streams = gateway(
        listener("tls", 443, "TLS", tls={"mode": "Passthrough"}),
        listener("tcp", 9000, "TCP"),
        listener("udp", 9000, "UDP"),
    )
    routes = [
        route("tls", rule("a"), kind="TLSRoute", hostnames=["*.example.com"]),
        route("tcp", rule("a"), kind="TCPRoute"),
        route("udp", rule("udp"), kind="UDPRoute"),
    ]
    found = ask(url, streams, routes, backend("udp", 53, "UDP"))
    assert (found.rule.origin.ref.name, named(found.listener)) == (
        name,
        f"gateway spec.listeners[{position}]",
    )
    assert found.forwards
    assert found.likeliest.upstream.service.name == ("udp" if name == "udp" else "a")


@pytest.mark.parametrize(
    "url",
    [
        "example.com",
        "https://a.example.com:8443/x?y=1",
        "grpc://example.com/a.B/C",
        "wss://example.com/",
        "https://127.0.0.1/",
        "http://[::1]:81/",
    ],
)
def test_a_requests_arguments_read_back_as_that_request(url):
    request = parse_request(url, None, ["X-A: it's $HOME", "X-B;", "Host: other.example.com"])
    words = shlex.split(request.arguments())
    method, (again, *flags) = (words[1], words[2:]) if words[0] == "-X" else (None, words)
    assert parse_request(again, method, flags[1::2]) == request


def test_a_request_with_no_rule_meets_its_listeners_filters_and_is_told_what_it_missed():
    documents = gateway(listener(filters={"requests": [external_auth()]})), route("app", rule("a", "/api"))
    missed = ask("http://example.com/API", documents)
    assert (missed.status, missed.rule) == (404, None)
    assert [each.value.label for each in missed.likeliest.steps] == ["authorization"]
    assert [named(each.origin) for each in missed.near_misses] == ["app spec.rules[0]"]
    assert ask("http://example.com/api", documents).near_misses == ()
