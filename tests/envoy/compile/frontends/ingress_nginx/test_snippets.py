"""Snippets, with no ConfigMap named. Each request is also put to `explain`."""

import pytest
from msgspec.structs import replace

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.documents import backend
from tests.support.live import Live
from tests.support.nginx_controller import CLASS, UNNAMED, app
from tests.support.pki import Certificate
from tests.support.servers import HttpServer, Reply


@pytest.fixture(scope="module")
def live():
    with Live(**UNNAMED) as instance:
        yield instance


def serve(live, *more, **annotations):
    live.become(CLASS, live.backends("app"), app(**annotations), *more)
    assert live.findings("Ingress/web") == []


def status(live, path="/", host="example.com", method="GET", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    found = live.get(host, path, method=method, headers=headers).status
    request = replace(parse_request(host + path), method=method, headers=tuple(headers.items()))
    assert (explain(live.model, replace(request, client="127.0.0.1")).outcomes[0].status or 200) == found
    return found


def test_request_headers(live):
    snippet = """
        proxy_set_header X-Url $scheme://$http_host$request_uri;  # A comment; with a semicolon.
        proxy_set_header X-Where "${namespace}/$ingress_name/$service_name 100%";
        proxy_set_header X-Copy $http_x_source;
        proxy_set_header X-Gone "";
        proxy_set_header Connection "upgrade";
        more_clear_input_headers X-Cleared;
        proxy_buffering off;
    """
    serve(live, configuration_snippet=snippet)
    sent = dict.fromkeys(("x-gone", "x-cleared", "x-copy"), "forged")
    seen = live.get(path="/a?b", headers=sent).seen["headers"]
    assert (seen["x-url"], seen["x-where"]) == ("http://example.com/a?b", "default/web/app 100%")
    assert not sent.keys() & seen.keys()


def test_response_headers(live):
    own = {"vary": "accept", "x-powered-by": "php", "x-frame-options": "none", "cache-control": "private"}
    inner = """more_set_headers "X-Frame-Options: DENY" 'X-Two: 2'; proxy_hide_header X-Powered-By;
        add_header Vary origin always; expires 1h;"""
    outer = "more_set_headers 'X-Outer: 1' 'X-Two: 1'; add_header X-Not-Inherited 1;"
    with HttpServer("app", lambda request: Reply(int(request.path[1:]), own)) as server:
        live.become(
            CLASS, backend("app", server.port), app(configuration_snippet=inner, server_snippet=outer)
        )
        good, bad = live.get(path="/200").headers, live.get(path="/500").headers
    wanted = {"vary": "accept,origin", "x-frame-options": "DENY", "x-outer": "1", "x-two": "2"}
    assert good.items() >= wanted.items() <= bad.items()
    assert (good["cache-control"], bad.get("cache-control")) == ("max-age=3600", None)
    assert not {"x-powered-by", "x-not-inherited"} & good.keys()


def test_conditions(live):
    snippet = r"""
        if ($http_x_debug) { more_set_headers "X-Debug: on"; }
        if ($request_method = DELETE) { return 444; }
        if ($http_user_agent ~* "(bot|spider)") { return 429 "slow down"; }
        if ($uri ~ ^/private/.*\.txt$) { return 404; }
        if ($http_x_key != "open") { return 401; }
    """
    serve(live, configuration_snippet=snippet)
    assert [status(live), status(live, x_key="shut"), status(live, x_key="open")] == [401, 401, 200]
    assert status(live, method="DELETE", user_agent="bot") == 403
    assert status(live, user_agent="A GoodBot/1") == 429
    paths = "/private/a.txt?b", "/private%2fa.txt", "/private/a?b.txt", "/a?/private/a.txt"
    assert [status(live, each, x_key="open") for each in paths] == [404, 404, 200, 200]
    debugs = (live.get(headers={"x-key": "open", "x-debug": each}).headers.get("x-debug") for each in "10")
    assert list(debugs) == ["on", None]


def test_a_servers_locations(live):
    snippet = """
        location = /robots.txt { default_type text/x-robots; return 200 "Disallow: /\\n"; }
        location ~* /metrics { deny all; }
        location /actuator/env { return 404; }
        location /old { return 301 https://new.example.com$request_uri; }
        location /office { allow 192.0.2.0/24; deny all; }
    """
    serve(live, server_snippet=snippet)
    robots = live.get(path="/robots.txt")
    assert (robots.body, robots.headers["content-type"]) == (b"Disallow: /\n", "text/x-robots")
    paths = "/", "/a/METRICS/b", "/actuator/env", "/office", "/old/a?b"
    assert [status(live, each) for each in paths] == [200, 403, 404, 403, 301]
    assert status(live, "/actuator%2Fenv") == 400
    assert live.get(path="/old/a?b").headers["location"] == "https://new.example.com/old/a?b"


@pytest.mark.parametrize(
    "snippet",
    [
        'if ($uri ~ "^/(admin|@fs|café|a b)") { return 404; }',
        'location ~ "^/(admin|@fs|café|a b)" { return 302 /; }',
        'if ($uri !~* "^/[a-z?]+/[^/]+$") { return 200; }',
    ],
)
@pytest.mark.parametrize("name", ["configuration_snippet", "server_snippet"])
def test_no_spelling_of_a_path_gets_past_a_snippets_answer(live, name, snippet):
    serve(live, **{name: snippet})
    hidden = [
        "/admin",
        "/x/..%2Fadmin",
        "/%40fs",
        "/@fs",
        "/caf%C3%A9",
        "/caf%c3%a9",
        "/a%20b",
        "/admin/a%2Fb",
    ]
    assert [each for each in hidden if live.get(path=each).fate == "app"] == []
    assert [live.get(path=each).fate for each in ("/open/a", "/OPEN/a%40b?c/d")] == ["app", "app"]


def test_rewrites(live):
    snippet = r"""
        rewrite ^(/board)$ $1/ redirect;
        rewrite ^/blog/(.*)$ https://blog.example.com/$1 permanent;
        if ($http_x_old) { rewrite ^ https://old.example.com$request_uri? permanent; }
        if ($request_uri ~ /$) { rewrite ^/(.*)$ /site/$1index.html break; }
    """
    serve(live, configuration_snippet=snippet)
    assert [status(live, each) for each in ("/board", "/blog/a", "/a")] == [302, 301, 200]
    assert live.get(path="/board?a").headers["location"] == "http://example.com/board/?a"
    assert live.get(path="/blog/a?b").headers["location"] == "https://blog.example.com/a?b"
    assert live.get(path="/a?b", headers={"x-old": "1"}).headers["location"] == "https://old.example.com/a?b"
    assert [live.get(path=each).seen["path"] for each in ("/a/", "/a")] == ["/site/a/index.html", "/a"]


def test_a_backends_server_name(live):
    snippet = "proxy_ssl_name $host; proxy_ssl_server_name on;"
    with HttpServer("app", certificate=Certificate("any")) as server:
        live.become(
            CLASS, backend("app", server.port), app(configuration_snippet=snippet, backend_protocol="HTTPS")
        )
        assert (live.get().fate, server.server_names) == ("app", ["example.com"])


def test_a_servers_location_outlasts_its_closed_ingress(live):
    owner = app("owner", "/own", server_snippet="location /metrics { deny all; }", auth_type="basic")
    serve(live, owner)
    assert [status(live, each) for each in ("/own", "/metrics", "/")] == [503, 403, 200]


def test_a_return_comes_before_the_redirect_to_https_and_a_servers_covers_its_siblings(live):
    moved = "if ($host = 'example.com') { return 301 https://www.$host$request_uri; }"
    serve(
        live, Certificate("example.com").secret(), app("other", "/other"), secure=True, server_snippet=moved
    )
    for path in "/a", "/other":
        assert live.get("Example.com:80", path).headers["location"] == f"https://www.example.com{path}"


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        ("allow 127.0.0.0/8; deny all;", 200),
        ("allow 192.0.2.1; deny all;", 403),
        ("deny 127.0.0.0/9; allow 127.0.0.0/8; deny all;", 403),
        ("allow 127.0.0.0/9; deny 127.0.0.0/8;", 200),
        ("deny 127.0.0.0/8; allow 127.0.0.1;", 403),
        ("deny all; allow 127.0.0.1;", 403),
    ],
)
@pytest.mark.parametrize("name", ["configuration_snippet", "server_snippet"])
def test_the_first_address_that_matches_decides(live, name, lines, wanted):
    serve(live, **{name: lines})
    assert status(live) == wanted


@pytest.mark.parametrize(("name", "of_sibling"), [("configuration_snippet", 200), ("server_snippet", 503)])
def test_a_snippet_that_is_not_understood_closes_what_it_covered(live, name, of_sibling):
    snippet = "add_header A b; access_by_lua_block { ngx.exit(403) }"
    others = app("other", "/other"), app("apart", hostname="apart.com")
    live.become(CLASS, live.backends("app"), app(**{name: snippet}), others)
    assert [status(live), status(live, "/other"), status(live, host="apart.com")] == [503, of_sibling, 200]
    assert "it runs Lua" in live.findings("Ingress/web")[0]


@pytest.mark.parametrize(
    ("snippet", "own"),
    [
        ("return 302 https://example.net/;", 302),
        ("location ~ /a { return 302 https://example.net/; }", 302),
        ("location / { return 200; } location /b/a { return 204; }", 204),
        ("rewrite ^ https://example.net/ permanent; more_set_headers 'x-b: 1';", 301),
        ("deny all;", 403),
        ("if ($uri ~ /a) { return 403; }", 403),
        ("location /b/a { internal; }", 404),
        ("access_by_lua_block { ngx.exit(403) }", 503),
    ],
)
@pytest.mark.parametrize("created", [2010, 2024])
def test_a_server_snippet_keeps_to_its_namespace(live, snippet, own, created):
    ours = app(created=2020, server_snippet="location /private { return 204; }")
    live.become(
        CLASS, live.backends("app"), ours, app("b/web", "/b", created=created, server_snippet=snippet)
    )
    answer = live.get(path="/a")
    assert (answer.headers.get("x-b"), live.get(path="/b/a").fate) == (None, own)
    if created < 2020 and own in (403, 404, 503):
        assert answer.fate == 503
    else:
        assert (answer.fate, live.get(path="/private").fate) == ("app", 204)
        (finding,) = live.findings("Ingress/web")
        assert "is not applied to other namespaces' paths" in finding


OFFICE = "allow 192.0.2.0/24; deny all;"


@pytest.mark.parametrize(
    ("snippet", "newcomer", "wanted"),
    [
        (OFFICE, {}, 503),
        ("access_by_lua_file check.lua;", {}, 503),
        (OFFICE, {"server_snippet": OFFICE}, 403),
        ("add_header X-A b;", {}, "app"),
    ],
)
def test_the_first_namespaces_server_snippet_closes_a_newcomer(live, snippet, newcomer, wanted):
    challenge = "/.well-known/acme-challenge/token"
    theirs = app("b/web", "/b", created=2021, **newcomer), app("b/solver", challenge, created=2022)
    live.become(CLASS, live.backends("app", "b/app"), app(created=2020, server_snippet=snippet), *theirs)
    assert live.get(path="/b").fate == wanted
    assert any(each.startswith("error") for each in live.findings("Ingress/b/web")) == (wanted == 503)
    assert newcomer or live.get(path=challenge).fate == "app"
