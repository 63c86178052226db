"""A snippet is translated only if all of it is understood."""

import ipaddress
import random

import pytest

from isoline.compile.frontends.ingress_nginx.snippets.addresses import address_list
from isoline.compile.frontends.ingress_nginx.snippets.syntax import Directive, parse
from tests.support.documents import backend
from tests.support.nginx_controller import CLASS, UNNAMED, app
from tests.support.world import World

FRAGMENTS = [
    *("if", "location", "return", "allow", "deny", "add_header", "more_set_headers", "proxy_set_header"),
    *("expires", "rewrite", "(", ")", "($uri", "($http_a)", "~", "=", "!~*", "{", "}", "}", ";", ";", ";"),
    *("/a", "all", "403", "301", "'a: b'", '""', "$host", "$", "é", "\\", "#", "\n", "'", "[", "\0", "last"),
]


def findings(**annotations):
    return World(CLASS, backend("app", 80), app(**annotations), **UNNAMED).findings("Ingress/web")


def test_quotes_escapes_and_comments():
    text = r"""a "b;\"c" 'd#' e#f ${g}h \. ; # i;
        if ($j ~ "k{2}") {l;}"""
    assert parse(text) == (
        Directive("a", ('b;"c', "d#", "e#f", "${g}h", r"\."), None),
        Directive("if", ("($j", "~", "k{2}", ")"), (Directive("l", (), None),)),
    )


@pytest.mark.parametrize(
    ("snippet", "cause"),
    [
        ("location /a { deny all;", "lacks a final }"),
        ("} location /a {", "line 1 has an unexpected }"),
        ('add_header a "b;', 'unexpected "'),
        ("proxy_pass http://secret;", "it has proxy_pass"),
        ("proxy_ssl_verify on;", "it has proxy_ssl_verify"),
        ("limit_except GET { deny all; }", "a block of limit_except"),
        ("more_set_headers -s 404 'a: b';", "an option or a wildcard"),
        ("add_header a $upstream_status;", "it uses $upstream_status"),
        ("add_header a %REQ(cookie)%;", "Envoy would read as a variable"),
        ("add_header x-isoline-a b;", "keeps for itself"),
        ("if ($arg_a = secret) { return 403; }", "tests $arg_a"),
        ("if ($http_a = $http_b) { return 403; }", "does not compare"),
        ("if (-f /a) { return 403; }", "does not compare"),
        ("location ~ ^/(?!a) { return 403; }", "not a valid RE2"),
        ("return 200 $remote_addr;", "has a variable"),
        (f"return 200 {'a' * 5000};", "at most 4096 bytes"),
        ("allow example.com;", "not an address"),
        ("".join(f"deny {each:x}::1;" for each in range(64)) + "allow ::/0; deny all;", "too many networks"),
        ("a " * 40_000, "longer than"),
    ],
    ids=lambda text: text[:30],
)
@pytest.mark.parametrize("name", ["configuration_snippet", "server_snippet"])
def test_what_is_not_understood_is_told(name, snippet, cause):
    (finding,) = findings(**{name: snippet})
    assert cause in finding
    assert finding.startswith("error")
    assert "503" in finding
    assert "secret" not in finding


def test_blocks_are_limited():
    def tests(count):
        return "".join(f"if ($http_a = {number}) {{ return 403; }}" for number in range(count))

    assert (
        findings(server_snippet=tests(64))
        == findings(server_snippet=tests(8), configuration_snippet=tests(8))
        == []
    )
    assert "more than 64 blocks" in findings(server_snippet=f"location /a {{ {tests(64)} }}")[0]
    assert "64 combinations" in findings(server_snippet=tests(9), configuration_snippet=tests(8))[0]


def test_no_snippet_raises():
    choose = random.Random(1)
    world = World(CLASS, backend("app", 80), **UNNAMED)
    for _ in range(300):
        text = " ".join(choose.choices(FRAGMENTS, k=choose.randint(1, 4)))
        text = choose.choice(["{};", "location ~ {} {{}}", "if ($uri ~ {}) {{return 403;}}"]).format(text)
        world.put(app(**{choose.choice(["configuration_snippet", "server_snippet"]): text}))
        assert len(world.findings("Ingress/web")) <= 1


def test_one_list_decides_like_the_first_line_that_matches():
    choose = random.Random(1)
    networks = [f"10.0.0.{start}/{length}" for start in (0, 4, 6) for length in (29, 30, 32)] + ["all", "::1"]

    def covers(text, client):
        return text == "all" or client in ipaddress.ip_network(text, strict=False)

    for _ in range(200):
        lines = [(choose.choice(["allow", "deny"]), choose.choice(networks)) for _ in range(4)]
        spec = address_list(lines)
        for client in ipaddress.ip_network("10.0.0.0/28"):
            wanted = next((verdict for verdict, text in lines if covers(text, client)), "allow") == "allow"
            listed = spec and any(
                covers(each.cidr, client) for each in spec.ip_allow_policy + spec.ip_deny_policy
            )
            assert (not spec or listed == bool(spec.ip_allow_policy)) == wanted
