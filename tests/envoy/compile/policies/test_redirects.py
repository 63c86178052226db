"""RoutePolicy's path rewrites and redirects. `explain` must foresee each result."""

import json

import pytest

from isoline.analyze.diff.diff import diff
from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.documents import backend, gateway, route, rule
from tests.support.policies import EVERYONE, child, policy, ruled, setting
from tests.support.world import World


def serve(live, **spec):
    live.become(gateway(), live.backends("app"), route("web", ruled("app")), policy(**spec))
    assert live.findings("RoutePolicy/policy") == []


def foreseen(live, host, target):
    request = parse_request(f"http://example.com{target}", headers=[f"Host: {host}"])
    return explain(live.model, request).likeliest


def rewrite(regex, replacement):
    return {"pathRewritePolicy": {"regex": regex, "replacement": replacement}}


@pytest.mark.parametrize(
    ("regex", "replacement", "paths"),
    [
        ("/a/(.*)/(.*)", "/$2/$1", {"/a/b/c?x=/1": "/c/b?x=/1", "/x/a/b/c": "/x/a/b/c"}),
        ("/a|/b", "/c", {"/a": "/c", "/ab": "/ab"}),
        ("/a(/x)?(.*)", "/b$1$2", {"/a/y": "/b/y", "/a/x%2Fy": "/b/x%2Fy"}),
        ("/a(.*)", "$1", {"/a/y": "/y", "/a": "/a"}),
        ("/a", r"/\0$0%41%", {"/a": "/%5C0$0%41%25"}),
    ],
)
def test_a_rewrite_replaces_a_path_that_matches_whole(live, regex, replacement, paths):
    serve(live, **rewrite(regex, replacement))
    assert {each: live.get(path=each).seen["path"] for each in paths} == paths
    assert {each: foreseen(live, "example.com", each).sent.target for each in paths} == paths


@pytest.mark.parametrize(
    ("redirect", "locations"),
    [
        ({"url": "https://b.example/100%25%REQ(a)%", "statusCode": 300}, {"/a?x": None}),
        ({"path": "/b"}, {"/a?x": "http://example.com:81/b?x"}),
        ({"path": "/b", "removeQuery": True}, {"/a?x": "http://example.com:81/b"}),
        ({"hostname": "b.example"}, {"/a?x": "http://b.example/a?x"}),
        (
            {"scheme": "https", "removeTrailingSlash": True, "statusCode": 308},
            {
                "/a/": "https://example.com/a",
                "/a/?x": "https://example.com/a/?x",
                "/": "https://example.com/",
            },
        ),
    ],
)
def test_a_redirect_changes_only_what_it_names(live, redirect, locations):
    serve(live, redirectPolicy=redirect)
    for target, location in locations.items():
        wanted = redirect.get("statusCode", 302), location or redirect["url"]
        answer, outcome = live.get("example.com:81", target), foreseen(live, "example.com:81", target)
        assert (answer.status, answer.headers["location"]) == (outcome.status, outcome.location) == wanted


def test_a_redirect_takes_its_policys_rewrite(live):
    serve(live, redirectPolicy={"scheme": "https", "hostname": "b.example"}, **rewrite("/a(.*)", "$1"))
    for target, location in {"/a/b?x": "https://b.example/b?x", "/a.evil": "https://b.example/.evil"}.items():
        assert live.get(path=target).headers["location"] == location
        assert foreseen(live, "example.com", target).location == location


@pytest.mark.parametrize("redirect", [{"statusCode": 301}, {"scheme": "https"}])
def test_a_redirect_to_an_empty_path_goes_to_the_root(live, redirect):
    serve(live, redirectPolicy=redirect, responseHeadersPolicy=setting(x_a="b"), **rewrite("/a(.*)", "$1"))
    base = "https://example.com" if "scheme" in redirect else "http://example.com:81"
    for target, path in {"/a": "/", "/a?x=//": "/?x=//", "/a/": "/", "/a/b%20": "/b%20", "/ab": "/b"}.items():
        location = live.get("example.com:81", target).headers["location"]
        assert location == foreseen(live, "example.com:81", target).location == base + path


def answers(live, targets):
    """The status for each target, which `explain` must foresee."""
    found = {each: live.get(path=each).status for each in targets}
    assert {each: foreseen(live, "example.com", each).status or 200 for each in targets} == found
    return found


_MOVED = {"redirectPolicy": {"statusCode": 301}, **rewrite(r"/old/(.*)\.html", "/new/$1")}


@pytest.mark.parametrize(
    ("kind", "path", "statuses"),
    [
        ("PathPrefix", "/", {"/old/a.html?x": 301, "/new/a": 200, "/old/a?x=.html": 200}),
        ("PathPrefix", "/old/a", {"/old/a/b.html": 301, "/old/a/b": 200, "/old/ab.html": 404}),
        ("Exact", "/old/a.html", {"/old/a.html?x": 301, "/old/b.html": 404}),
        ("Exact", "/old/a", {"/old/a": 200, "/old/a.html": 404}),
        ("RegularExpression", "/old/a.*", {"/old/a.html?x": 301, "/old/a": 200, "/old/b.html": 404}),
        ("RegularExpression", "/old/.*", {"/old/a?x=.html": 200, "/old/a.html?x=.html": 301}),
    ],
)
def test_only_a_path_that_the_rewrite_matches_is_redirected(live, kind, path, statuses):
    web = route("web", ruled("app", matches=[{"path": {"type": kind, "value": path}}]))
    live.become(gateway(), live.backends("app"), web, policy(**_MOVED))
    assert answers(live, statuses) == statuses


@pytest.mark.parametrize("regex", [r"/a\?b", r"/a\Q?\Eb", "(?i)/a[^B]*b", "/a[?x]b", r"/a\S+|/é"])
def test_a_query_does_not_complete_the_rewrites_regex(live, regex):
    web = route("web", ruled("app", matches=[{"path": {"type": "RegularExpression", "value": "/.*"}}]))
    live.become(gateway(), live.backends("app"), web, policy(redirectPolicy={}, **rewrite(regex, "/new")))
    statuses = {"/a?b": 200, "/axb?b": 200 if regex.startswith((r"/a\?", r"/a\Q")) else 302}
    assert answers(live, statuses) == statuses


def test_a_path_that_is_not_redirected_goes_to_a_child_or_gets_404(live):
    live.become(
        gateway(),
        live.backends("app"),
        route("parent", ruled(None, "/old", name="shop")),
        child("child", rule("app", "/old/a")),
        policy(delegationPolicy=EVERYONE, **_MOVED),
    )
    statuses = {"/old/a/b.html": 301, "/old/a/b": 200, "/old/b.html": 301, "/old/b": 404}
    assert answers(live, statuses) == statuses
    assert live.findings("HTTPRoute/child") == []


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (rewrite("/(a)", "/$2"), "has $2, but the regex has no such group"),
        (rewrite("/(?!a)", "/"), "is not a valid RE2"),
        (rewrite(r"/\Qa", "/"), "is not a valid RE2"),
        (rewrite("/a", "b"), "must start with '/'"),
        ({"redirectPolicy": {"url": "/a", "port": 1}}, "can be combined only with statusCode"),
        ({"redirectPolicy": {"statusCode": 304}}, "without url"),
        ({"redirectPolicy": {"path": "/a"}, **rewrite("/a", "/b")}, "cannot be combined"),
    ],
)
def test_bad_values_are_refused(spec, message):
    world = World(gateway(), backend("app", 1), route("web", ruled("app")), policy(**spec))
    assert message in str(world.findings("RoutePolicy/policy"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (rewrite("/a/(.*)", "/$1"), rewrite("/a/(.*)", "/")),
        ({"redirectPolicy": {"port": 1}}, {"redirectPolicy": {"port": 1, "removeTrailingSlash": True}}),
        ({"redirectPolicy": {"port": 1}}, {"redirectPolicy": {"port": 1, "removeQuery": True}}),
    ],
)
def test_diff_finds_a_request_that_shows_the_change(old, new):
    site = gateway(), backend("app", 1), route("web", ruled("app"))
    assert diff(World(site, policy(**old)).model, World(site, policy(**new)).model)


def test_invalid_headers_are_dropped(live):
    serve(live, compatibilityPolicy={"dropInvalidHeaders": True}, requestHeadersPolicy=setting(x_user="ann"))
    seen = live.get(headers={"X_User": "eve", "x.user": "eve", "_a": "eve", "X-Other2": "kept"}).seen
    assert "eve" not in json.dumps(seen)
    assert "kept" in json.dumps(seen)
