"""Header changes, redirects, rewrites and mirrors, on a rule and on one backend."""

import pytest

from tests.support.documents import backend, backend_ref, gateway, https, listener, route, rule
from tests.support.features import filter_, pairs
from tests.support.live import eventually
from tests.support.pki import Certificate
from tests.support.servers import HttpServer, Reply

DRAWS = 40
SITE = (gateway(listener(), listener("high", 8080), https()), Certificate("example.com").secret())


def serve(live, *rules, **spec):
    live.become(SITE, live.backends("a", "b"), route("app", *rules, **spec))


def prefix(value):
    return {"type": "ReplacePrefixMatch", "replacePrefixMatch": value}


def whole(value):
    return {"type": "ReplaceFullPath", "replaceFullPath": value}


def test_request_headers_change_and_stay_text(live):
    changes = {"set": pairs(X_Set="%REQ(x-add)% 100%"), "add": pairs(x_add="2"), "remove": ["X-Gone"]}
    serve(live, rule("a", filters=[filter_("RequestHeaderModifier", **changes)]))
    seen = live.get(headers={"x-set": "old", "x-add": "1", "x-gone": "1"}).seen["headers"]
    assert [seen.get(name) for name in ("x-set", "x-add", "x-gone")] == ["%REQ(x-add)% 100%", "1,2", None]


def test_response_headers_change(live):
    changes = {"set": pairs(x_set="new"), "add": pairs(x_add="2"), "remove": ["X-Gone"]}
    with HttpServer("a", lambda _: Reply(200, {"x-set": "old", "x-add": "1", "x-gone": "1"})) as server:
        serve(live, rule("a", filters=[filter_("ResponseHeaderModifier", **changes)]))
        live.put(backend("a", server.port))
        headers = live.get().headers
    assert [headers.get(name) for name in ("x-set", "x-add", "x-gone")] == ["new", "1,2", None]


@pytest.mark.parametrize(
    "change",
    [filter_("URLRewrite", hostname="b.org"), filter_("RequestHeaderModifier", set=pairs(Host="b.org"))],
)
def test_the_host_can_be_rewritten(live, change):
    serve(live, rule("a", filters=[change]))
    assert live.get().seen["headers"]["host"] == "b.org"


@pytest.mark.parametrize(
    ("matched", "change", "paths"),
    [
        ("/foo", prefix("/xyz"), {"/foo/bar?q=/foo": "/xyz/bar?q=/foo", "/foo": "/xyz", "/foo/": "/xyz/"}),
        ("/foo/", prefix("/xyz/"), {"/foo/bar": "/xyz/bar", "/foo": "/xyz"}),
        ("/f.o", prefix("/"), {"/f.o/bar": "/bar", "/f.o": "/", "/f.o/": "/", "/f.o?q": "/?q"}),
        ("/foo", prefix(""), {"/foo/bar": "/bar", "/foo": "/"}),
        ("/", prefix("/xyz"), {"/bar": "/xyz/bar", "/": "/xyz/"}),
        ("/", prefix("/"), {"/bar": "/bar"}),
        ("/foo", whole("/a b\\1"), {"/foo/bar?q": "/a%20b%5C1?q"}),
    ],
)
def test_rewrites_and_redirects_change_paths_alike(live, matched, change, paths):
    serve(live, rule("a", matched, filters=[filter_("URLRewrite", path=change)]))
    assert {path: live.get(path=path).seen["path"] for path in paths} == paths
    serve(live, rule(prefix=matched, filters=[filter_("RequestRedirect", path=change)]))
    locations = {path: live.get(path=path).headers["location"] for path in paths}
    assert locations == {path: f"http://example.com{new}" for path, new in paths.items()}


@pytest.mark.parametrize("hostname", ["a.example.com", "*.example.com"])
@pytest.mark.parametrize(
    ("redirect", "port", "location"),
    [
        ({}, 80, "http://a.example.com"),
        ({}, 443, "https://a.example.com"),
        ({}, 8080, "http://a.example.com:8080"),
        ({"scheme": "https"}, 80, "https://a.example.com"),
        ({"scheme": "http"}, 443, "http://a.example.com"),
        ({"scheme": "https", "port": 8443}, 8080, "https://a.example.com:8443"),
        ({"port": 443}, 80, "http://a.example.com:443"),
        ({"hostname": "b.org"}, 8080, "http://b.org:8080"),
        ({"hostname": "b.org", "port": 80}, 8080, "http://b.org"),
        ({"hostname": "b.org", "scheme": "https"}, 8080, "https://b.org"),
    ],
)
def test_where_a_redirect_leads(live, hostname, redirect, port, location):
    serve(live, rule(filters=[filter_("RequestRedirect", **redirect)]), hostnames=[hostname])
    host = "a.example.com:8080" if port == 8080 else "a.example.com"
    assert live.get(host, "/p?q", port, tls=port == 443).headers["location"] == f"{location}/p?q"


@pytest.mark.parametrize(
    ("hostname", "host", "location"),
    [
        ("a.example.com", "a.example.com:8080", "https://a.example.com/"),
        ("*.example.com", "a.example.com:80", "https://a.example.com/"),
        ("*.example.com", "a.example.com:8080", "https://a.example.com/"),
        ("*.example.com", "a.example.com:443", "https://a.example.com/"),
        (None, "[::1]:8080", "https://[::1]/"),
    ],
)
def test_the_requests_port_never_reaches_a_redirect(live, hostname, host, location):
    serve(
        live,
        rule(filters=[filter_("RequestRedirect", scheme="https")]),
        hostnames=[hostname] if hostname else [],
    )
    for rest in "", "a:1/b%20?to=http://c:2/":
        assert live.get(host, f"/{rest}").headers["location"] == location + rest


def test_a_redirect_that_drops_the_port_keeps_its_header_changes(live):
    for name in "x", "location":
        change = filter_("ResponseHeaderModifier", set=pairs(**{name: "http://b.org:1/"}))
        serve(live, rule(filters=[filter_("RequestRedirect"), change]), hostnames=["*.com"])
        wanted = {"location": "http://example.com/", name: "http://b.org:1/"}
        assert wanted.items() <= live.get("example.com:8080").headers.items()


def test_a_redirect_has_its_status_and_headers(live):
    statuses, header = (301, 302, 303, 307, 308), filter_("ResponseHeaderModifier", set=pairs(x="1"))
    serve(
        live,
        *(rule(prefix=f"/{s}", filters=[filter_("RequestRedirect", statusCode=s), header]) for s in statuses),
    )
    for status in statuses:
        answer = live.get(path=f"/{status}")
        assert (answer.status, answer.headers["x"]) == (status, "1")


def mirror(name, **share):
    return filter_("RequestMirror", backendRef=backend_ref(name), **share)


def test_mirrors_get_copies_and_a_broken_one_is_dropped(live):
    with HttpServer("one", lambda _: Reply(500)) as one, HttpServer("two") as two:
        changes = filter_("RequestHeaderModifier", set=pairs(x="1"))
        serve(live, rule("a", filters=[changes, mirror("one"), mirror("absent"), mirror("two")]))
        live.put(backend("one", one.port), backend("two", two.port))
        assert live.get(path="/p", method="POST", body=b"text").fate == "a"
        for server in one, two:
            (copy,) = eventually(lambda server=server: server.requests)
            assert (copy.path, copy.body, copy.headers["host"], copy.headers["x"]) == (
                "/p",
                b"text",
                "example.com",
                "1",
            )
            assert "x-isoline-scope" not in copy.headers


@pytest.mark.parametrize(
    "share", [{"percent": 50}, {"fraction": {"numerator": 1, "denominator": 2}}], ids=str
)
def test_a_mirror_takes_its_share_of_each_backends_requests(live, share):
    with HttpServer("copy") as copies:
        own = [
            backend_ref(
                name, filters=[filter_("URLRewrite", path=whole(f"/{name}")), mirror("copy", **share)]
            )
            for name in "ab"
        ]
        serve(live, rule(backendRefs=own))
        live.put(backend("copy", copies.port))
        fates = [live.get().fate for _ in range(3 * DRAWS)]
        eventually(lambda: len(copies.requests) > DRAWS // 2)
    for name in "ab":
        assert 0 < sum(each.path == f"/{name}" for each in copies.requests) < fates.count(name) * 0.9


def test_a_backends_filters_follow_the_rules_and_spare_other_backends(live):
    own = [
        filter_("RequestHeaderModifier", set=pairs(x="own")),
        filter_("ResponseHeaderModifier", add=pairs(y="own")),
        filter_("URLRewrite", hostname="own.org"),
    ]
    shared = [
        filter_("RequestHeaderModifier", set=pairs(x="all")),
        filter_("ResponseHeaderModifier", set=pairs(y="all")),
    ]
    serve(live, rule(filters=shared, backendRefs=[backend_ref("a", filters=own), backend_ref("b")]))
    answers = [live.get() for _ in range(DRAWS)]
    assert {(a.fate, a.seen["headers"]["x"], a.seen["headers"]["host"], a.headers["y"]) for a in answers} == {
        ("a", "own", "own.org", "all,own"),
        ("b", "all", "example.com", "all"),
    }


def test_backends_with_different_actions_keep_their_weights(live):
    references = [
        backend_ref("a", filters=[filter_("URLRewrite", path=whole("/new"))]),
        backend_ref("b", weight=0, filters=[filter_("RequestRedirect", statusCode=301)]),
        backend_ref("b", filters=[filter_("RequestRedirect", hostname="b.org")]),
        backend_ref("b", weight=2),
    ]
    serve(live, rule(backendRefs=references))
    answers = [live.get() for _ in range(200)]
    fates = [each.seen["path"] if each.status == 200 else each.status for each in answers]
    assert set(fates) == {"/new", 302, "/"}
    assert 65 <= fates.count("/") <= 135
