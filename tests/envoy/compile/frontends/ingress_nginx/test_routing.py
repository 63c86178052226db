"""ingress-nginx's defaults, paths, redirects, certificates and canaries."""

import random
import ssl
import threading
from collections import Counter
from dataclasses import replace

import pytest
from websockets.sync.client import connect

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.compile.settings import IngressNginxSettings
from isoline.identity import Ref
from isoline.model.gateways import ClientAddress
from tests.support.documents import backend, endpoint_slice, gateway, service
from tests.support.fates import fate
from tests.support.generate import SERVICES
from tests.support.generate_nginx import NginxGenerator
from tests.support.ingress import host, ingress, path, tls
from tests.support.live import Live
from tests.support.nginx_controller import CLASS, UNNAMED, app
from tests.support.pki import Certificate
from tests.support.policies import attached, target
from tests.support.random_sites import echo_name
from tests.support.servers import HttpServer, Reply, refusing_port
from tests.support.tls import handshake
from tests.support.wire import Wire, agrees, predictions

OWN, DEFAULT = Certificate("example.com", "www.example.com"), Certificate("*.example.net")


@pytest.fixture(scope="module")
def live():
    settings = IngressNginxSettings(default_certificate=Ref("Secret", "edge", "default"))
    with Live(**UNNAMED, ingress_nginx=settings) as instance:
        yield instance


def serve(live, *documents):
    live.become(CLASS, live.backends("app", "other", "team/app"), OWN.secret(), *documents)


def of_class(name, *rules, **spec):
    return ingress(name, *rules, ingressClassName="nginx", **spec)


def fates(live, *paths, hostname="example.com"):
    return {each: fate(live, hostname, each) for each in paths}


def redirect(live, asked="/", hostname="example.com", tls=False):
    """By Envoy and by `explain` at once."""
    answer = live.get(hostname, asked, tls=tls)
    request = parse_request(
        f"http{'s' * tls}://{hostname.partition(':')[0]}{asked}", None, [f"Host: {hostname}"]
    )
    foreseen = explain(live.model, request).likeliest
    assert (foreseen.status, foreseen.location) == (answer.status, answer.headers["location"])
    return answer.status, answer.headers["location"]


def test_the_backend_learns_who_the_client_is_and_the_client_cannot_say(live):
    serve(live, app(secure=True, upstream_vhost="inner.example.com"))
    forged = ("x-real-ip", "x-forwarded-for", "x-forwarded-host", "x-forwarded-port", "x-scheme")
    answer = live.get(tls=True, headers=dict.fromkeys((*forged, "proxy", "x_real_ip"), "192.0.2.9"))
    seen = answer.seen["headers"]
    assert [seen[each] for each in forged] == ["127.0.0.1", "127.0.0.1", "example.com", "443", "https"]
    assert seen["host"] == "inner.example.com"
    assert seen["x-original-forwarded-for"].startswith("192.0.2.9")
    assert not {"proxy", "x_real_ip"} & seen.keys()
    assert answer.headers["strict-transport-security"] == "max-age=31536000; includeSubDomains"
    assert "server" not in answer.headers


def test_websockets_need_no_annotation(live):
    serve(live, app())
    with connect("ws://example.com/", sock=live.connect()) as socket:
        assert socket.response.status_code == 101


@pytest.mark.parametrize(("size", "largest"), [("", 1 << 20), ("2K", 2048), ("10MB", 1 << 20), ("0", None)])
def test_the_body_has_a_limit(live, size, largest):
    with HttpServer("app") as server:
        live.become(CLASS, backend("app", server.port), app(proxy_body_size=size))
        assert live.get(method="POST", body=b"x" * (largest or 2 << 20)).status == 200
        if largest:
            assert live.get(method="POST", headers={"content-length": str(largest + 1)}).status == 413


def test_only_silence_is_limited(live):
    released = threading.Event()
    with HttpServer("app", lambda _: released.wait(10) and Reply()) as server:
        live.become(CLASS, backend("app", server.port), app(proxy_read_timeout="1"))
        assert live.get().status == 504
        released.set()
    serve(live, app(proxy_read_timeout="60s"))
    assert explain(live.model, parse_request("example.com")).rule.action.time_limit == 0
    assert "whole number" in str(live.findings("Ingress/web"))


def test_a_refused_connection_is_tried_elsewhere_even_for_a_post(live):
    with refusing_port() as closed:
        slices = endpoint_slice("app", closed, suffix="down"), endpoint_slice("app", live.echo_port("app"))
        live.become(CLASS, service("app", {"name": "web", "port": 80}), slices, app())
        assert {live.get(method="POST", body=b"x").status for _ in range(6)} == {200}


def test_a_port_may_be_the_services_target_port(live):
    found = (
        service("app", {"name": "web", "port": 81, "targetPort": 80}),
        endpoint_slice("app", live.echo_port("app")),
    )
    live.become(CLASS, found, app())
    assert fate(live, "example.com") == "app"


def test_implementation_specific_is_a_prefix_of_segments(live):
    paths = (
        path("app", "/a", "ImplementationSpecific"),
        path("app", "/b/"),
        path("app", "/c.*"),
        path("other"),
    )
    serve(live, of_class("web", host("example.com", *paths)))
    assert fates(live, "/a", "/a/x", "/ab", "/A", "/b/x", "/cx") == {
        **dict.fromkeys(("/a", "/a/x", "/b/x"), "app"),
        **dict.fromkeys(("/ab", "/A", "/cx"), "other"),
    }
    assert redirect(live, "/b?q") == (301, "http://example.com/b/?q")
    live.put(app("bare", "/b", to="other"))
    assert fates(live, "/b", "/b/") == {"/b": "other", "/b/": "app"}


def test_one_regex_makes_regexes_of_the_hosts_paths_for_as_long_as_it_is_there(live):
    exact = of_class("team/exact", host("example.com", path("app", "/a/ops", "Exact")))
    serve(live, exact, app("regex", "/a/[a-z]{3}$", to="other", use_regex="true"))
    assert fates(live, "/a/ops", "/A/OPSX") == {"/a/ops": "other", "/A/OPSX": "app"}
    policies = explain(live.model, parse_request("example.com/A/OPSX")).likeliest.policies
    assert any("use-regex" in str(each.origin) for each in policies)
    live.delete("Ingress/regex")
    assert fates(live, "/a/ops", "/A/OPSX") == {"/a/ops": "app", "/A/OPSX": 404}


@pytest.mark.parametrize(("annotations", "wanted"), [({}, "other"), ({"denylist_source_range": "::1"}, 503)])
def test_a_regex_that_re2_lacks_closes_its_start_only_if_it_is_protected(live, annotations, wanted):
    serve(live, app("root", to="other"), app(prefix="/a/(?!b)", use_regex="true", **annotations))
    assert fates(live, "/A/x", "/b") == {"/A/x": wanted, "/b": "other"}
    assert "RE2" in str(live.findings("Ingress/web"))


def test_a_regex_that_re2_lacks_spares_another_namespaces_narrower_paths(live):
    guarded = app(prefix="/(?!shop).*", use_regex="true", denylist_source_range="::1")
    theirs = live.backends("b/other"), app("b/shop", "/shop", to="other"), app("b/root", to="other")
    serve(live, guarded, app("own", "/shop/a"), *theirs)
    assert fates(live, "/shop", "/shop/a", "/x") == {"/shop": "other", "/shop/a": 500, "/x": 503}
    assert "is closed, because Ingress/default/web" in str(live.findings("Ingress/own"))


@pytest.mark.parametrize(
    ("prefix", "target", "asked", "sent"),
    [
        ("/a(/|$)(.*)", "/$2", "/A/b?q=1", "/b?q=1"),
        ("/a", "/", "/a/b", "/"),
        ("/a/(.*)", "/$1/$3", "/a/b", "/b/"),
        ("/a", "/a", "/a/b", "/a/b"),
        ("/a", "/b?c", "/a", "/a"),
    ],
)
def test_a_rewrite_replaces_the_whole_path(live, prefix, target, asked, sent):
    serve(live, app(prefix=prefix, rewrite_target=target, x_forwarded_prefix="/a"))
    seen = live.get(path=asked).seen
    assert (seen["path"], seen["headers"].get("x-forwarded-prefix")) == (
        sent,
        "/a" if sent != asked else None,
    )


@pytest.mark.parametrize(
    ("annotations", "wanted"),
    [
        ({}, (308, "https://example.com/a")),
        ({"preserve_trailing_slash": "true"}, (308, "https://example.com/a/")),
        ({"permanent_redirect": "https://b.example"}, (301, "https://b.example")),
        ({"permanent_redirect": "https://b.example/x$request_uri"}, (301, "https://b.example/x/a/")),
        ({"temporal_redirect": "/b", "temporal_redirect_code": "307"}, (307, "http://example.com:81/b")),
        ({"temporal_redirect": "/b", "relative_redirects": "true"}, (302, "/b")),
        ({"rewrite_target": "https://b.example/$1"}, (302, "https://b.example/")),
    ],
)
def test_redirects_need_no_allowed_address(live, annotations, wanted):
    serve(live, app(secure=True, allowlist_source_range="192.0.2.0/24", **annotations))
    assert redirect(live, "/a/", "example.com:81") == wanted
    assert live.findings("Ingress/web") == []


def test_the_redirect_to_https_follows_the_hosts_certificate_and_spares_challenges(live):
    challenge = "/.well-known/acme-challenge/token"
    others = app("team/b", "/b"), app("c", "/c", ssl_redirect="false"), app("solver", challenge, to="other")
    serve(live, app(prefix="/a", secure=True, created=2020), others, app("plain", hostname="example.org"))
    wanted = {"/a": 308, "/b": 308, "/c": "app", "/unmatched": 308, challenge: "other"}
    assert fates(live, *wanted) == wanted
    assert [fate(live, "example.com", each, tls=True) for each in ("/b", "/unmatched")] == ["app", 404]
    assert [fate(live, "example.org", tls=each) for each in (False, True)] == ["app", "app"]


def test_a_trusted_proxy_that_took_the_request_over_tls_is_not_redirected():
    contour = replace(UNNAMED["contour"], client_address=ClientAddress(trusted_hops=1))
    with Live(contour=contour) as live:
        serve(live, app(force_ssl_redirect="true", allowlist_source_range="192.0.2.0/24"))
        for scheme, client, wanted in (
            ("http", "192.0.2.1", 308),
            ("https", "192.0.2.1", "app"),
            ("https", "10.0.0.1", 403),
        ):
            assert live.get(headers={"x-forwarded-proto": scheme, "x-forwarded-for": client}).fate == wanted


def test_a_gateways_policy_outranks_the_defaults_but_not_an_annotation(live):
    edge = gateway(name="isoline"), attached("edge", target("isoline"), timeoutPolicy={"idle": "7s"})
    serve(live, edge, app(), app("own", "/own", proxy_read_timeout="9"))
    rules = (explain(live.model, parse_request(f"example.com{each}")).rule for each in ("/", "/own"))
    assert [each.action.handling.idle_timeout for each in rules] == [7, 9]


def test_another_spelling_does_not_get_around_a_protected_paths_redirect(live):
    admin = app("admin", "/admin", secure=True, allowlist_source_range="192.0.2.0/24")
    serve(live, admin, app(ssl_redirect="false"))
    assert fates(live, "/admin", "/admin;x", "/x/..%2fadmin") == {
        "/admin": 308,
        "/admin;x": 400,
        "/x/..%2fadmin": 400,
    }


def test_a_certificate_that_cannot_serve_gives_way_to_the_default_and_then_to_a_self_signed_one(live):
    names = "example.com", "www.example.com", "a.example.net", "b.example.net", "c.example.net"
    entries = tls("tls", names[0], names[2]) + tls("absent", names[3]) + tls("", names[4])
    serve(
        live,
        DEFAULT.secret("edge/default"),
        of_class("web", *(host(each, path("app")) for each in names), tls=entries),
    )

    def shown():
        return [
            ssl.DER_cert_to_PEM_cert(handshake(live, each).certificate) for each in (*names, "unknown.test")
        ]

    assert shown() == [OWN.pem] * 2 + [DEFAULT.pem] * 4
    assert {fate(live, each) for each in names} == {308}
    assert {live.get(each, tls=True, sni=None).fate for each in names} == {"app"}
    assert len(live.findings("Ingress/web")) == 2
    live.delete("Secret/edge/default")
    assert len(set(shown()) - {OWN.pem, DEFAULT.pem}) == 1
    assert "self-signed" in str(live.findings("Ingress/web"))


def test_names_of_a_host_cover_all_its_ingresses_and_yield_to_real_hosts(live):
    named = app(
        prefix="/a", secure=True, server_alias="a.test, B.test", from_to_www_redirect="true", app_root="/a"
    )
    serve(live, named, app("b", "/b", to="other"), app("real", hostname="b.test", to="other"))
    assert fates(live, "/a", "/b", hostname="a.test") == {"/a": "app", "/b": "other"}
    assert fate(live, "b.test", "/a") == "other"
    live.put(app("team/c", "/c"))
    assert [fate(live, each, "/c", tls=True) for each in ("example.com", "a.test")] == ["app", 404]
    assert redirect(live, "/?q") == (302, "http://example.com/a")
    assert redirect(live, "/x/", "www.example.com") == (308, "http://example.com/x")
    assert redirect(live, "/x?q", "www.example.com", tls=True) == (308, "https://example.com/x?q")
    live.put(app("www", hostname="www.example.com", to="other"))
    assert fate(live, "www.example.com") == "other"


def test_a_default_backend_serves_its_own_hosts_or_else_all_others(live):
    serve(live, of_class("web", host("example.com", path("app", "/a")), default="other"))
    assert [fate(live, each) for each in ("example.com", "unknown.test")] == ["other", 404]
    live.put(of_class("all", default="app"))
    assert [fate(live, "unknown.test", tls=each) for each in (False, True)] == ["app", "app"]


def test_a_protection_that_is_not_supported_closes_its_paths(live):
    serve(live, app("root", to="other"), app(prefix="/a", enable_modsecurity="true"))
    assert fates(live, "/a/b", "/b") == {"/a/b": 503, "/b": "other"}


def test_a_closed_host_still_solves_challenges(live):
    challenge = "/.well-known/acme-challenge/token"
    serve(live, app(server_snippet="lua;"), app("b", "/b"), app("solver", challenge, to="other"))
    assert fates(live, "/", "/b", challenge) == {"/": 503, "/b": 503, challenge: "other"}


def canary(name="canary", **annotations):
    return app(name, to="other", canary="true", **annotations)


def test_a_canary_goes_by_header_then_cookie_then_weight(live):
    serve(live, app(), canary(canary_by_header="X-New", canary_by_cookie="new", canary_weight="100"))
    for headers, wanted in (
        ({"x-new": "never", "cookie": "new=always"}, "app"),
        ({"x-new": "always", "cookie": "new=never"}, "other"),
        ({"x-new": "maybe", "cookie": "a=b; new=never"}, "app"),
        ({"cookie": "renew=never"}, "other"),
    ):
        assert live.get(headers=headers).fate == wanted
    live.put(canary(canary_weight="100", canary_weight_total="200"))
    assert {live.get().fate for _ in range(40)} == {"app", "other"}
    live.delete("EndpointSlice/other")
    assert {live.get().fate for _ in range(10)} == {"app"}


def test_a_session_stays_with_a_canary_that_has_no_weight(live):
    serve(live, app(affinity="cookie"), canary(canary_by_header="x-new"))
    cookie = live.get(headers={"x-new": "always"}).headers["set-cookie"].partition(";")[0]
    assert live.get(headers={"cookie": cookie}).fate == "other"
    assert {live.get().fate for _ in range(10)} == {"app"}


def test_a_canary_has_its_main_ingresss_protections_and_namespace(live):
    serve(live, app(allowlist_source_range="192.0.2.0/24"), canary(canary_weight="100"))
    assert fate(live, "example.com") == 403
    serve(live, app(to="other"), app("team/canary", canary="true", canary_weight="100"))
    assert fate(live, "example.com") == "other"
    assert "serves nothing" in str(live.findings("Ingress/team/canary"))


def test_envoy_takes_any_site_and_explain_foresees_its_answers(live):
    seen, names = Counter(), [f"{namespace}/{name}" for namespace in ("default", "team") for name in SERVICES]
    backends = [backend(each, live.echo_port(echo_name(each))) for each in names]
    for seed in range(24):
        generate = NginxGenerator(random.Random(seed), hostility=0.05 * (seed % 2))
        site = [generate.nginx_ingress() for _ in range(8)]
        live.become(CLASS, backends, Certificate("*.example.com").secret(), site)
        with Wire(live, http2=seed % 3 == 2) as wire:
            for _ in range(30):
                asked = generate.request()
                url = f"{generate.pick(['http', 'https'])}://{asked['host'].partition(':')[0]}{asked['path']}"
                request = parse_request(
                    url, None, [f"{name}: {value}" for name, value in asked["headers"].items()]
                )
                observed, expected = wire.send(request), predictions(explain(live.model, request))
                assert any(agrees(observed, each, request) for each in expected), (
                    f"{seed} {url}: {observed}, not {expected}"
                )
                seen["forwarded" if observed.backend else observed.status] += 1
    assert {"forwarded", 301, 302, 308, 403, 404, 503} <= seen.keys()
