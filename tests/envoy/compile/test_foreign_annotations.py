"""Other controllers' protections on Ingresses close all that they would have covered."""

import pytest

from isoline.compile.frontends.ingress.foreign import is_harmless
from isoline.model.upstreams import Protocol
from tests.support.documents import backend
from tests.support.ingress import host, ingress, path, tls
from tests.support.world import World

HOST, NGINX = "example.com", "nginx.ingress.kubernetes.io/"
AUTH = {NGINX + "auth-url": "http://auth"}
OPEN = ingress("open", host(HOST, path("a")), created=2019)
CHALLENGE = "/.well-known/acme-challenge/token"


@pytest.mark.parametrize(
    ("snippet", "harmless"),
    [
        ('more_set_headers "X-Note: deny; {return 403}"; # deny all;\nexpires 1d;', True),
        ("if ($request_uri ~* \\.css$) { add_header Cache-Control public; }", True),
        ("proxy_set_header X-Original-Host ${host};", True),
        ("if ($http_user_agent ~ bot) { return 444; }", False),
        ("access_by_lua_block { ngx.exit(403) }", False),
        ("rewrite_by_lua_file /etc/check.lua;", False),
        ("location /admin { }", False),
        ("if ($cookie_user = '') { return 302 /login; }", False),
        ("limit_except GET { add_header A b; }", False),
        ('proxy_set_header X-User "";', False),
        ("add_header A b; include /etc/rules.conf;", False),
        ("http-request tarpit if { src 192.0.2.1 }", False),
        ("more_clear_headers X-Debug-*;", False),
        ("SecRuleEngine On", False),
    ],
)
def test_a_snippet_is_harmless_only_if_all_of_it_is_understood(site, snippet, harmless):
    assert is_harmless(snippet) == harmless
    annotations = {NGINX + "configuration-snippet": snippet}
    site.serve(OPEN, ingress("web", host(HOST, path("b", "/admin")), annotations=annotations))
    assert site.fates("/admin", "/") == ["b" if harmless else 500, "a"]


@pytest.mark.parametrize(
    ("key", "closes"),
    [
        ("k8s.apisix.apache.org/auth-type", True),
        ("k8s.apisix.apache.org/blocklist-source-range", True),
        ("haproxy.router.openshift.io/ip_whitelist", True),
        ("ingress.pomerium.io/allowed_users", True),
        ("zalando.org/skipper-filter", True),
        ("gate.example.com/require-oidc", True),
        ("example.com/author", False),
        ("auth.example.com/team", False),
        ("cert-manager.io/cluster-issuer", False),
    ],
)
def test_an_unknown_controllers_protection_is_known_by_its_name(site, key, closes):
    site.serve(OPEN, ingress("web", host(HOST, path("b", "/admin")), annotations={key: "staff"}))
    assert site.fates("/admin", "/") == [500 if closes else "b", "a"]
    assert [key in each for each in site.findings("Ingress/web")] == [True] * closes


@pytest.mark.parametrize(
    "annotation", [{"auth-tls-secret": "default/ca"}, {"server-snippet": "deny all;"}], ids=str
)
def test_a_host_wide_protection_closes_the_other_ingresses_of_that_host(site, annotation):
    annotations = {NGINX + name: value for name, value in annotation.items()}
    paths = path("a"), path("c", CHALLENGE)
    site.serve(
        ingress("web", host(HOST, path("b", "/admin")), annotations=annotations, created=2020),
        ingress("sibling", host(HOST, *paths), host("other.org", path("a")), tls=tls("tls", HOST)),
        ingress("team/shop", host(HOST, path("b", "/shop")), created=2019),
    )
    of_team = "b" if "server-snippet" in annotation else 500
    assert site.fates("/admin", "/", "/shop", CHALLENGE) == [500, 500, of_team, "c"]
    assert site.fates("/", CHALLENGE, tls=True) == [500, 500]
    assert site.get("other.org").fate == "a"
    (finding,) = site.findings("Ingress/sibling")
    assert finding.startswith("error: spec.rules[0]: answers 500, because Ingress/default/web metadata.")
    site.delete("Ingress/web")
    assert (site.fates("/", "/shop"), site.findings("Ingress/sibling")) == (["a", "b"], [])


def test_the_first_namespaces_server_snippet_closes_a_newcomer(site):
    web = ingress(
        "web", host(HOST, path("a")), annotations={NGINX + "server-snippet": "deny all;"}, created=2020
    )
    paths = path("b", "/shop"), path("b", CHALLENGE)
    site.serve(web, ingress("team/shop", host(HOST, *paths), created=2021))
    assert site.fates("/shop", CHALLENGE) == [500, "b"]
    assert "answers 500, because Ingress/default/web" in site.findings("Ingress/team/shop")[0]
    site.put(ingress("team/first", host(HOST, path("b", "/first")), created=2019))
    assert site.fates("/shop", "/first") == ["b", "b"]


@pytest.mark.parametrize(
    ("annotations", "spec"),
    [
        ({NGINX + "server-snippet": "gzip on;"}, {}),
        ({NGINX + "auth-tls-secret": "default/ca", NGINX + "auth-tls-verify-client": "off"}, {}),
        ({NGINX + "auth-tls-secret": "default/ca"}, {"ingressClassName": "theirs"}),
    ],
)
def test_what_protects_nothing_here_closes_no_sibling(site, annotations, spec):
    site.serve(OPEN, ingress("web", host(HOST, path("b", "/admin")), annotations=annotations, **spec))
    assert site.fates("/") == ["a"]


def test_an_older_canary_is_no_way_around_its_main_ingress(site):
    paths = path("b", "/admin"), path("b", "/admin/new")
    canary = ingress("canary", host(HOST, *paths), created=2020, annotations={NGINX + "canary": "True"})
    site.serve(canary, ingress("web", host(HOST, path("a", "/admin")), created=2021, annotations=AUTH))
    assert site.fates("/admin", "/admin/new") == [500, 500]
    assert "serves nothing" in site.findings("Ingress/canary")[0]
    site.put(ingress("web", host(HOST, path("a", "/admin")), created=2021))
    assert site.fates("/admin") == ["a"]


@pytest.mark.parametrize(
    ("rule_", "annotations"),
    [
        (host("Example.com", path("b", "/admin")), AUTH),
        (host(HOST, path("b", "admin")), AUTH),
        (host(HOST, path("b", "/admin", "prefix")), AUTH),
        (host(HOST, path("b", "/admin(/|$)(.*)?")), AUTH),
        (host(HOST, path("b", "/admin")), AUTH | {NGINX + "enable-cors": True}),
        (host(HOST, path("b", "/admin")), {NGINX + "whitelist-source-range": ["192.0.2.0/24"]}),
    ],
)
def test_an_invalid_protected_ingress_leaves_nothing_to_a_broader_path(site, rule_, annotations):
    site.serve(OPEN, ingress("web", rule_, annotations=annotations))
    assert site.fates("/admin/users", "/") == [500, "a"]


def test_a_path_that_nginx_reads_as_a_regex_closes_all_that_it_took_there(site):
    paths = path("b", "/admin"), path("b", "/(staff|boss)")
    web = ingress("web", host(HOST, *paths), annotations=AUTH | {NGINX + "use-regex": "true"})
    site.serve(OPEN, web, ingress("help", host(HOST, path("c", "/admin/help"))))
    assert site.fates("/ADMIN", "/admins", "/boss/x", "/admin/help", "/") == [500, 500, 500, "c", "a"]


@pytest.mark.parametrize(
    ("name", "value", "fates"),
    [
        ("force-ssl-redirect", "true", [301, 301]),
        ("force-ssl-redirect", "yes", [301, 301]),
        ("force-ssl-redirect", "false", ["a", "a"]),
        ("ssl-redirect", "true", [301, "a"]),
        ("enable-modsecurity", "true", [500, 500]),
        ("enable-modsecurity", "false", ["a", "a"]),
        ("proxy-ssl-verify", "on", [500, 500]),
        ("backend-protocol", "HTTP", ["a", "a"]),
        ("backend-protocol", "HTTPS2", [500, 500]),
    ],
)
def test_a_protection_of_the_transport_is_honoured_or_closes(site, name, value, fates):
    hosts = host(HOST, path("a")), host("other.org", path("a"))
    site.serve(ingress("web", *hosts, tls=tls("tls", HOST), annotations={NGINX + name: value}))
    assert [site.get(each).fate for each in (HOST, "other.org")] == fates


@pytest.mark.parametrize(
    ("value", "protocol", "has_tls"),
    [("HTTPS", Protocol.HTTP1, True), ("grpcs", Protocol.HTTP2, True), ("GRPC", Protocol.HTTP2, False)],
)
def test_a_backend_protocol_holds(value, protocol, has_tls):
    web = ingress("web", host(HOST, path("a")), annotations={NGINX + "backend-protocol": value})
    upstreams = World(backend("a", 1), web).model.upstreams.items()
    assert [(each.protocol, bool(each.tls)) for _, each in upstreams] == [(protocol, has_tls)]
