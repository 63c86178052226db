"""Parents and children, through a real Envoy."""

import pytest

from tests.support.documents import backend, backend_ref, gateway, listener, route, rule
from tests.support.features import external_auth, filter_, pairs
from tests.support.httpproxy import extension
from tests.support.live import eventually
from tests.support.policies import EVERYONE, addresses, child, parent_ref, policy, ruled, uses
from tests.support.servers import GrpcAuthServer, HttpServer, Reply, grpc_channel, grpc_fate

STRIP = filter_("URLRewrite", path={"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"})


def site(live, *others, backend="home", filters=(), hostnames=("example.com",), **spec):
    shop = ruled(backend, "/shop", name="shop", filters=filters)
    return [
        gateway(),
        live.backends("home", "admin", "shop/cart", "shop/other"),
        policy(delegationPolicy=EVERYONE, **spec),
        route("parent", shop, *others, hostnames=list(hostnames)),
    ]


def on(kind, value, backend="cart", **fields):
    return rule(backend, matches=[{"path": {"type": kind, "value": value}}], **fields)


def fates(live, *paths, **options):
    return [live.get(path=path, **options).fate for path in paths]


@pytest.mark.parametrize(("own", "rest"), [("home", "home"), (None, 404)])
def test_a_child_takes_its_paths_and_leaves_the_rest_to_the_parent(live, own, rest):
    live.become(site(live, rule("admin"), backend=own), child("shop/cart", rule("cart", "/shop/cart")))
    assert fates(live, "/shop/cart/1", "/shop/carts", "/shop", "/cart") == ["cart", rest, rest, "admin"]


def test_siblings_merge_by_the_usual_precedence(live):
    live.become(
        site(live),
        child("shop/old", rule("other"), rule("other", "/shop/same"), created=2020),
        child("shop/new", rule("cart", "/shop/cart"), rule("cart", "/shop/same"), created=2021),
        child("shop/tagged", rule("cart", matches=[{"headers": pairs(tag="1")}])),
    )
    assert fates(live, "/shop/cart", "/shop/same", "/shop/x", "/x") == ["cart", "other", "other", 404]
    assert fates(live, "/shop/x", "/shop/same", headers={"tag": "1"}) == ["cart", "other"]
    assert (
        "identical match in HTTPRoute/shop/old"
        in live.conditions("HTTPRoute/shop/new")["Accepted"]["message"]
    )
    assert live.findings("HTTPRoute/parent") == []


@pytest.mark.parametrize(
    "grab",
    [on("RegularExpression", ".*"), on("RegularExpression", "/shop/x|/.*"), rule("cart", "/")],
    ids=["regex", "alternatives", "prefix"],
)
def test_a_broad_child_gets_only_what_the_parent_rule_would(live, grab):
    live.become(site(live, rule("admin", "/shop/admin"), rule("home")), child("shop/cart", grab))
    outside = ["/", "/shops", "/shop/../x", "/shop/%2e%2e/x", "/x?/shop", "/x?a=/shop/"]
    assert fates(live, *outside) == ["home"] * len(outside)
    assert fates(live, "/shop/admin", "/shop/x", "/shop?q", "/shop/..%2fx") == ["admin", "cart", "cart", 400]


def test_a_child_outranks_no_other_rule_by_path_or_hostname(live):
    grabs = on("Exact", "/shop/admin/users"), rule("cart", "/shop")
    live.become(
        site(live, rule("admin", "/shop/admin"), hostnames=["*.example.com"]),
        child("shop/any", rule("other", "/shop/x")),
        child("shop/cart", *grabs, hostnames=["a.example.com", "example.org"]),
    )
    assert fates(live, "/shop/admin/users", "/shop/x", host="A.example.com:80") == ["admin", "cart"]
    assert fates(live, "/shop/x", "/shop", host="b.example.com") == ["other", "home"]
    assert fates(live, "/shop", host="example.org") == [404]


def test_a_child_cannot_undo_the_parents_filters(live):
    own = [
        filter_("RequestHeaderModifier", set=pairs(tenant="shop"), remove=["admin"]),
        filter_("ResponseHeaderModifier", set=pairs(frame="deny")),
        filter_("URLRewrite", hostname="inside"),
    ]
    undo = [
        filter_("RequestHeaderModifier", set=pairs(admin="1", extra="1", host="x"), remove=["tenant"]),
        filter_("ResponseHeaderModifier", remove=["frame"]),
    ]
    split = [backend_ref("cart", filters=undo), backend_ref("other", weight=0)]
    live.become(
        site(live, filters=own),
        child("shop/cart", rule("cart", "/shop/a", filters=undo), rule(None, "/shop/b", backendRefs=split)),
    )
    for path in "/shop/a", "/shop/b":
        answer = live.get(path=path)
        seen = answer.seen["headers"]
        assert (answer.fate, answer.headers["frame"], seen["host"]) == ("cart", "deny", "inside")
        assert (seen["tenant"], seen["extra"], seen.get("admin")) == ("shop", "1", None)


def test_the_parents_prefix_rewrite_holds_for_every_kind_of_match(live):
    whole = filter_("URLRewrite", path={"type": "ReplaceFullPath", "replaceFullPath": "/mine"})
    rules = [rule("cart", "/shop/a"), on("Exact", "/shop/b"), on("Exact", "/shop")]
    rules += [on("RegularExpression", ".*/c[0-9]"), rule("cart", "/shop/d", filters=[whole])]
    live.become(site(live, filters=[STRIP]), child("shop/cart", *rules))
    wanted = {"/shop/a/1?q": "/a/1?q", "/shop/b?q": "/b?q", "/shop": "/", "/shop/x/c1?q": "/x/c1?q"}
    for path, seen in (wanted | {"/shop/d": "/d"}).items():
        answer = live.get(path=path)
        assert (answer.fate, answer.seen["path"]) == ("cart", seen)
    assert "path rewrite has no effect" in live.findings("HTTPRoute/shop/cart")[0]


def test_a_child_meets_the_parents_protections_and_then_its_own(live):
    def allows(name):
        return lambda request: Reply(200 if name in request.headers["authorization"] else 403)

    with HttpServer("outer", allows("a")) as outer, HttpServer("inner", allows("b")) as inner:
        live.become(
            site(live, filters=[external_auth()]),
            [backend("auth", outer.port), backend("shop/auth", inner.port)],
            child("shop/cart", rule("cart", "/shop/cart", filters=[external_auth()])),
        )
        got = [live.get(path="/shop/cart", headers={"authorization": each}).fate for each in ("a", "b", "ab")]
    assert got == [403, 403, "cart"]


HIDE = filter_("RequestHeaderModifier", remove=["Cookie"], set=pairs(authorization="the gateway's"))
SENT = {"cookie": "private", "authorization": "private", "x-other": "public"}


@pytest.mark.parametrize("protocol", ["HTTP", "GRPC"])
def test_a_childs_servers_do_not_see_what_the_parent_takes_out(live, protocol):
    asking = external_auth(protocol, allowedHeaders=list(SENT))
    mirror = filter_("RequestMirror", backendRef=backend_ref("copy"))
    with (
        HttpServer("outer") as outer,
        HttpServer("inner") if protocol == "HTTP" else GrpcAuthServer(lambda _: Reply()) as inner,
        HttpServer("copy") as copy,
    ):
        live.become(
            site(live, filters=[HIDE, external_auth(allowedHeaders=list(SENT))]),
            [backend("auth", outer.port), backend("shop/auth", inner.port), backend("shop/copy", copy.port)],
            child("shop/cart", rule("cart", "/shop", filters=[asking, mirror])),
        )
        assert live.get(path="/shop", headers=SENT).fate == "cart"
        eventually(lambda: copy.requests)
    assert {name: outer.requests[0].headers[name] for name in SENT} == SENT
    for server in inner, copy:
        assert {"private", "public"} & set(server.requests[0].headers.values()) == {"public"}


def test_a_childs_context_cannot_be_had_where_the_parent_takes_out_a_header(live):
    asking = {"extensionRef": {"name": "auth"}, "authPolicy": {"context": {"k": "v"}}}
    with GrpcAuthServer(lambda _: Reply()) as server:
        shop = [extension("shop/auth", server.port), policy("shop/policy", authorization=asking)]
        live.become(site(live), shop, child("shop/cart", ruled("cart")))
        assert fates(live, "/shop") == ["cart"]
        live.put(site(live, filters=[HIDE]))
        assert fates(live, "/shop", headers=SENT) == [500]
    assert "cannot have a context" in live.findings("HTTPRoute/shop/cart")[0]


def test_a_childs_policy_cannot_loosen_the_parents(live):
    def limit(requests):
        return {"rateLimitPolicy": {"local": {"requests": requests, "unit": "hour"}}}

    loose = policy("shop/policy", ipAllowPolicy=addresses("0.0.0.0/0"), **limit(100))
    live.become(site(live, **limit(2)), loose, child("shop/cart", ruled("cart")))
    assert fates(live, *["/shop"] * 3) == ["cart", "cart", 429]
    live.put(site(live, **limit(3)), policy("shop/policy", **limit(1)))
    assert fates(live, *["/shop"] * 2) == ["cart", 429]
    live.put(loose, policy(delegationPolicy=EVERYONE, ipDenyPolicy=addresses("127.0.0.0/8")))
    assert fates(live, "/shop") == [403]


def test_without_its_policy_the_parent_rule_is_closed_to_all(live):
    live.become(site(live, rule("admin")), child("shop/cart", rule("cart", "/shop/cart")))
    live.delete("RoutePolicy/policy")
    assert fates(live, "/shop/cart", "/shop", "/") == [500, 500, "admin"]


def test_a_child_under_a_regex(live):
    versions = [{"path": {"type": "RegularExpression", "value": "/v[12]/.*"}, "method": "GET"}]
    live.become(
        site(live),
        route("parent", ruled("home", name="shop", matches=versions)),
        child(
            "shop/cart", rule("cart", "/v1/cart", filters=[STRIP]), rule("other", "/v3"), on("Exact", "/v2/a")
        ),
    )
    assert fates(live, "/v1/cart/1", "/v1/carts", "/v3/a", "/v2/a") == ["cart", "home", 404, "cart"]
    assert (live.get(path="/v1/cart/1").seen["path"], live.get(path="/v2/a", method="POST").fate) == (
        "/1",
        404,
    )


def test_a_child_keeps_to_the_parents_listeners(live):
    live.become(
        site(live),
        gateway(listener(), listener("other", 81), listener("third", 82)),
        route(
            "parent",
            ruled("home", name="shop"),
            parentRefs=[{"name": "gateway", "port": n} for n in (80, 81)],
        ),
        child("shop/cart", rule("cart"), parentRefs=[parent_ref() | {"port": 81}]),
        child("shop/other", rule("other", "/other")),
    )
    assert [fates(live, "/", "/other", port=port) for port in (80, 81, 82)] == [
        ["home", "other"],
        ["cart", "other"],
        [404, 404],
    ]


def test_grpc_routes_delegate_too(live):
    def calls(**method):
        return {"matches": [{"method": method}]}

    live.become(
        site(live),
        route("parent", ruled(name="shop", **calls(service="Shop")), rule("home"), kind="GRPCRoute"),
        child("shop/cart", rule("cart", **calls(method="Add")), kind="GRPCRoute"),
        child("shop/other", rule("other", **calls(service="Shop", method="Get")), kind="GRPCRoute"),
    )
    live.delete("HTTPRoute/parent")
    with grpc_channel(live) as channel:
        got = [grpc_fate(channel, each) for each in ("/Shop/Add", "/Shop/Get", "/Shop/Pay", "/Bank/Add")]
    assert got == ["cart", "other", "UNIMPLEMENTED", "home"]


def test_a_childs_protection_refuses_no_other_spelling_outside_a_regex(live):
    versions = [{"path": {"type": "RegularExpression", "value": "/v[12]/.*"}}]
    live.become(
        site(live),
        policy("shop/policy", ipAllowPolicy=addresses("192.0.2.0/24")),
        route("parent", ruled("home", name="shop", matches=versions), rule("admin")),
        child("shop/cart", on("Exact", "/v2/a", filters=[uses()])),
    )
    assert fates(live, "/v2/a", "/v2/a;x", "/v3/a;x") == [403, 400, "admin"]


def test_what_no_child_takes_can_get_the_parents_direct_response(live):
    answer = {"statusCode": 410}
    live.become(site(live, directResponsePolicy=answer), child("shop/cart", rule("cart", "/shop/cart")))
    assert fates(live, "/shop/cart", "/shop") == ["cart", 410]


def test_only_the_parent_turns_on_edge_features_and_either_refuses_websockets(live):
    def upgrades(*paths):
        return fates(live, *paths, headers={"connection": "upgrade", "upgrade": "websocket"})

    both = {"compatibilityPolicy": {"edgeFeatures": True, "refuseWebsockets": True}}
    live.become(site(live, backend=None), policy("shop/policy", **both), child("shop/cart", ruled("cart")))
    assert upgrades("/shop", "/") == [403, 404]
    assert "x-request-start" not in live.get(path="/shop").seen["headers"]
    assert "edgeFeatures setting has no effect" in live.findings("HTTPRoute/shop/cart")[0]
    live.put(policy(delegationPolicy=EVERYONE, **both), policy("shop/policy"))
    assert upgrades("/shop", "/") == [403, 404]
    assert "x-request-start" in live.get(path="/shop").seen["headers"]
