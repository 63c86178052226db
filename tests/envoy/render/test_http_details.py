"""Methods, numbers of headers, and what the proxy itself does to a response."""

import http.client

import pytest

from isoline.analyze.diff.diff import diff
from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.model.matching.matches import MAX_HEADERS
from tests.support import policies
from tests.support.configured import configured
from tests.support.documents import backend, backend_ref, gateway, https, listener, route, rule
from tests.support.edge import CERTIFICATE, raw
from tests.support.features import filter_, pairs
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.httpproxy import header, root, to
from tests.support.live import Live
from tests.support.servers import HttpServer, Reply
from tests.support.wire import Wire
from tests.support.world import World


@pytest.fixture(scope="module")
def live():
    with Live(contour=ON_THE_GATEWAY) as instance:
        yield instance


def changing(**changes):
    return [filter_("ResponseHeaderModifier", **changes)]


@pytest.mark.parametrize("method", ["LIST", "BAN", "PROPFIND"])
def test_any_method_reaches_the_backend(live, method):
    with HttpServer("app") as server:
        live.become(gateway(), backend("app", server.port), route("app", rule("app")))
        assert method.encode() in live.get(method=method).body  # It names the method that it lacks.
    assert explain(live.model, parse_request("example.com", method)).forwards


@pytest.mark.parametrize("prefix", ["/", "/cart"])
def test_a_method_in_another_case_does_not_get_around_a_protection(live, prefix):
    office = policies.policy("office", ipAllowPolicy=[{"source": "Peer", "cidr": "10.0.0.0/8"}])
    posts = rule(
        "app", matches=[{"path": {"value": prefix}, "method": "POST"}], filters=[policies.uses("office")]
    )
    live.become(gateway(), live.backends("app"), office, route("app", posts, rule("app")))
    for method, status in ("POST", 403), ("post", 400), ("Post", 400), ("GET", None):
        assert live.get(path=prefix, method=method).fate == (status or "app")
        assert explain(live.model, parse_request(f"example.com{prefix}", method)).status == status


def test_the_proxy_keeps_an_expectation_of_100_to_itself(live):
    live.become(gateway(), live.backends("app"), route("app", rule("app")))
    seen = live.get(method="POST", headers={"expect": "100-Continue"}, body=b"text").seen
    assert (seen["body"], seen["headers"].get("expect")) == ("text", None)
    request = parse_request("example.com", "POST", headers=["expect: 100-Continue"])
    assert not explain(live.model, request).likeliest.sent.values("expect")


def test_each_cookie_may_be_a_header_of_its_own(live):
    live.become(gateway(), live.backends("app"), route("app", rule("app")))
    cookies = [f"c{number}=1" for number in range(180)]
    with Wire(live, http2=True) as wire:
        seen = wire.send(parse_request("example.com", headers=[f"cookie: {each}" for each in cookies]))
    assert seen.headers["cookie"] == "; ".join(cookies)


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        (["x: 1"] * (MAX_HEADERS - 2), 200),
        (["x: 1"] * (MAX_HEADERS - 1), 431),
        (["x: " + "1" * 59 * 1024], 200),
        (["x: " + "1" * 60 * 1024], 431),
    ],
)
def test_where_the_limits_on_headers_lie(live, lines, status):
    live.become(gateway(), root({"directResponsePolicy": {"statusCode": 200}}))
    lines = [*lines, "connection: close"]
    answer = raw(live, "\r\n".join(["GET / HTTP/1.1", "host: example.com", *lines, "", ""]).encode())
    assert int(answer.split()[1]) == status
    assert explain(live.model, parse_request("example.com", headers=lines)).status == status


def test_a_response_may_have_many_headers(live, monkeypatch):
    monkeypatch.setattr(http.client, "_MAXHEADERS", 1000)
    headers = {f"x-{number}": "1" for number in range(300)}
    with HttpServer("app", lambda _: Reply(headers=headers)) as server:
        live.become(gateway(), backend("app", server.port), route("app", rule("app")))
        assert live.get().headers.items() >= headers.items()


@pytest.mark.parametrize("hostnames", [[], ["example.com"]], ids=str)
def test_a_filter_changes_the_server_header(live, hostnames):
    named, removed = changing(set=pairs(server="shop")), changing(remove=["Server"])
    redirect = filter_("RequestRedirect", scheme="https")
    each_its_own = [backend_ref("app", filters=named), backend_ref("other", filters=removed)]
    rules = [
        rule("app", "/set", filters=named),
        rule("app", "/remove", filters=removed),
        rule("absent", "/broken", filters=removed),
        rule(prefix="/redirect", filters=[*named, redirect]),
        rule(prefix="/plain-redirect", filters=[redirect]),
        rule("app", "/plain"),
        rule(prefix="/split", backendRefs=each_its_own),
    ]
    live.become(gateway(), live.backends("app", "other"), route("app", *rules, hostnames=hostnames))
    wanted = {"/set": "shop", "/remove": None, "/broken": None, "/redirect": "shop"}
    wanted |= dict.fromkeys(["/plain", "/plain-redirect", "/no-rule"], "envoy")
    assert {path: live.get(path=path).headers.get("server") for path in wanted} == wanted
    answers = [live.get(path="/split") for _ in range(40)]
    assert {(each.fate, each.headers.get("server")) for each in answers} == {("app", "shop"), ("other", None)}


def test_envoy_names_itself_only_where_the_backend_does_not_if_told_so():
    with configured("serverHeaderTransformation: append_if_absent") as live:
        live.become(gateway(), live.backends("app"), route("app", rule("app", "/a"), rule("absent", "/b")))
        assert "aiohttp" in live.get(path="/a").headers["server"]
        assert live.get(path="/b").headers["server"] == "envoy"


def test_a_part_of_a_resource_is_not_compressed(live):
    text = b"words " * 100
    headers = {"content-type": "text/plain", "content-range": "bytes 0-599/6000"}
    with HttpServer("app", lambda request: Reply(int(request.path[1:]), headers, text)) as server:
        live.become(gateway(), backend("app", server.port), root(to("app")))
        whole, part = (live.get(path=path, headers={"accept-encoding": "gzip"}) for path in ("/200", "/206"))
    assert whole.headers["content-encoding"] == "gzip"
    assert (part.body, part.headers.get("content-encoding")) == (text, None)


def test_only_the_named_cookie_is_rewritten(live):
    policy = policies.policy("cookies", cookieRewritePolicies=[{"name": "id", "secure": True}])
    wanted = {"id=1": "id=1; Secure", "id =": "id =; Secure"}
    wanted |= {each: each for each in ("id", "id; Path=/", "=id", "id x=1")}
    with HttpServer("app", lambda request: Reply(headers={"set-cookie": request.headers["x-set"]})) as server:
        site = route("app", rule("app", filters=[policies.uses("cookies")]))
        live.become(gateway(), backend("app", server.port), policy, site)
        assert {each: live.get(headers={"x-set": each}).headers["set-cookie"] for each in wanted} == wanted


@pytest.mark.parametrize("hostnames", [[], ["example.com"]], ids=str)
def test_the_proxys_own_cookies_are_secure_on_https(live, hostnames):
    policy = policies.policy("hashed", loadBalancerPolicy={"strategy": "Cookie"})
    rules = rule("app", "/kept", sessionPersistence={}), rule("app", filters=[policies.uses("hashed")])
    site = route("app", *rules, hostnames=hostnames)
    live.become(gateway(listener(), https()), CERTIFICATE.secret(), live.backends("app"), policy, site)
    for path in "/kept", "/hashed":
        for tls in False, True:
            attributes = live.get(path=path, tls=tls).headers["set-cookie"].split("; ")
            assert ("HttpOnly" in attributes, "Secure" in attributes) == (True, tls)


def test_a_cookie_rewrite_can_take_secure_away(live):
    insecure = [{"name": "X-Contour-Session-Affinity", "secure": False}]
    policy = policies.policy(
        "hashed", loadBalancerPolicy={"strategy": "Cookie"}, cookieRewritePolicies=insecure
    )
    site = route("app", rule("app", filters=[policies.uses("hashed")]))
    live.become(gateway(https()), CERTIFICATE.secret(), live.backends("app"), policy, site)
    assert "Secure" not in live.get(tls=True).headers["set-cookie"].split("; ")


def test_diff_sees_a_rule_for_an_extension_method():
    def model(*routes):
        services = [backend(name, 8080) for name in ("app", "cache")]
        return World(gateway(), services, root(*routes, to("app")), contour=ON_THE_GATEWAY).model

    (difference,) = diff(model(), model(to("cache", header(":method", exact="BAN"))))
    assert difference.example.method == "BAN"
