"""The controller's ConfigMap, and those of TCP and UDP services."""

import contextlib
import socket
import ssl

import pytest

from tests.support.client import exchange
from tests.support.documents import backend, gateway, listener, route
from tests.support.live import Live, eventually
from tests.support.nginx_controller import CLASS, NAMED, UNNAMED, app, config_map
from tests.support.pki import Certificate
from tests.support.policies import policy, ruled
from tests.support.servers import stream_fate, udp_flow

USUAL = "ingress-nginx/ingress-nginx-controller"
SNIPPETS = {"allow_snippet_annotations": "true"}


@pytest.fixture(scope="module")
def live():
    with Live(**NAMED) as instance:
        yield instance


def serve(live, *more, ingress=None, **entries):
    live.become(CLASS, live.backends("app"), ingress or app(), config_map(**entries), *more)


def test_a_missing_config_map_closes_every_ingress_until_it_is_there(live):
    live.become(CLASS, live.backends("app"), app())
    assert live.get().fate == 503
    assert "ConfigMap/edge/controller is missing" in live.findings("Ingress/web")[0]
    live.put(config_map(worker_processes="4"))
    assert live.get().fate == "app"
    assert live.findings("Ingress/web") == live.findings("ConfigMap/edge/controller") == []


def test_the_usual_config_map_protects_without_the_class_and_makes_no_other_route_believe_a_client():
    other = route("other", ruled("app"), hostnames=["other.org"], parentRefs=[{"name": "isoline"}])
    inside = policy(ipAllowPolicy=[{"source": "Remote", "cidr": "10.0.0.0/8"}])
    with Live(**UNNAMED) as live:
        site = gateway(name="isoline"), live.backends("app"), app(), other, inside
        live.become(site, config_map(USUAL, use_forwarded_headers="true"))
        assert live.get().fate == 503
        live.put(CLASS)
        assert live.get("other.org", headers={"x-forwarded-for": "10.1.1.1"}).fate == 403


def test_the_usual_config_map_needs_a_name_only_if_it_holds_a_protection():
    tuning = {"proxy_body_size": "8m", "use_proxy_protocol": "false", "allow_snippet_annotations": "false"}
    protections = [
        {"whitelist_source_range": "127.0.0.0/8"},
        {"block_user_agents": "~bot"},
        {"use_forwarded_headers": "true"},
        {"proxy_body_size": "64k"},
    ]
    with Live(**UNNAMED) as live:
        live.become(CLASS, live.backends("app"), app(), config_map(USUAL, **tuning))
        assert live.get(method="POST", body=b"x" * (2 << 20)).fate == "app"
        for entries in protections:
            live.put(config_map(USUAL, **entries))
            assert live.get().fate == 503
            assert f"set ingressNginx.configMap to {USUAL}" in live.findings("Ingress/web")[0]


@pytest.mark.parametrize(
    "entries",
    [
        {"modsecurity_snippet": "SecRuleEngine On", "enable_modsecurity": "true"},
        {"block_cidrs": "192.0.2.0/24, nonsense"},
        {"block_user_agents": "~(?<!good)bot"},
        {"http_snippet": "limit_req zone=all;"},
        {"location_snippet": "auth_request /check;"},
        {"proxy_set_headers": "edge/absent"},
        {"proxy_real_ip_cidr": "10.0.0.0/33", "enable_real_ip": "true"},
    ],
    ids=lambda entries: next(iter(entries)),
)
def test_a_protection_that_cannot_be_honoured_closes_every_ingress(live, entries):
    serve(live, **entries)
    assert live.get().fate == 503
    key = next(iter(entries)).replace("_", "-")
    assert live.findings("ConfigMap/edge/controller")[0].startswith(f"error: data.{key}:")
    assert key in live.findings("Ingress/web")[0]


def test_blocked_clients(live):
    serve(live, block_user_agents="~*crawler,Exact Name", block_referers=r"~spam\.example")
    sent = [{"user-agent": each} for each in ("A Crawler", "exact name", "Exact Name 2")]
    fates = [live.get(headers=each).fate for each in (*sent, {"referer": "http://spam.example/"}, {})]
    assert fates == [403, 403, "app", 403, "app"]
    serve(live, block_cidrs="192.0.2.1,127.0.0.0/8")
    assert live.get().fate == 403


def test_headers_and_compression_for_every_ingress(live):
    sent = config_map("edge/sent", x_start="t=${msec}", x_country="$geoip2_country_code")
    added = config_map("edge/added", x_edge="$request_id")
    entries = {"proxy_set_headers": "edge/sent", "add_headers": "edge/added", "hide_headers": "Date"}
    serve(live, sent, added, use_gzip="true", **entries)
    answer = live.get(headers={"x-country": "forged"})
    seen = answer.seen["headers"]
    assert (answer.headers["x-edge"], seen.get("x-country")) == (seen["x-request-id"], None)
    assert float(seen["x-start"].removeprefix("t=")) > 1e9
    assert "cannot set x-country" in live.findings("ConfigMap/edge/controller")[0]
    assert live.get(headers={"accept-encoding": "gzip"}).headers["content-encoding"] == "gzip"


@pytest.mark.parametrize(
    ("entries", "fate"),
    [
        ({}, 503),
        (SNIPPETS, 418),
        (SNIPPETS | {"annotations_risk_level": "Critical"}, 418),
        (SNIPPETS | {"annotations_risk_level": "High"}, 503),
        (SNIPPETS | {"annotation_value_word_blocklist": "lua, return"}, 503),
    ],
)
def test_a_forbidden_snippet_closes_only_its_own_ingress(live, entries, fate):
    serve(live, app("other", "/other"), ingress=app(server_snippet="return 418;"), **entries)
    assert (live.get().fate, live.get(path="/other").fate) == (fate, "app" if fate == 503 else fate)
    assert any("is forbidden by" in each for each in live.findings("Ingress/web")) == (fate == 503)


def test_an_allowed_server_snippet_covers_other_namespaces(live):
    serve(live, app("b/other", "/other", server_snippet="return 418;"), **SNIPPETS)
    assert live.get().fate == 418


@pytest.mark.parametrize(("own", "fate"), [("location /admin { deny all; }", 503), ("expires 1h;", "app")])
def test_a_protection_that_another_namespaces_server_snippet_displaces_closes(live, own, fate):
    older = app("b/other", "/other", created=2020, server_snippet="add_header x y;")
    serve(live, older, ingress=app(created=2021, server_snippet=own), **SNIPPETS)
    assert live.get(path="/admin").fate == fate


@pytest.mark.parametrize(("entries", "fate"), [({}, "app"), (SNIPPETS, 500)])
def test_in_another_class_only_an_allowed_server_snippet_closes_other_namespaces(live, entries, fate):
    ours, other = app(), app("b/other", "/other", server_snippet="deny all;")
    for each in ours, other:
        each["spec"]["ingressClassName"] = "isoline"
    serve(live, other, ingress=ours, **entries)
    assert [live.get(path=each).fate for each in ("/other", "/")] == [500, fate]


def test_an_ingress_can_move_between_the_classes(live):
    serve(live)
    for name in "isoline", "nginx", "isoline", "nginx":
        moved = app()
        moved["spec"]["ingressClassName"] = name
        live.put(moved)
        assert live.get().fate == "app"


def test_a_snippet_that_nginx_dropped_is_ignored(live):
    serve(live, ingress=app(server_snippet="return 418;"), annotations_risk_level="Critical")
    assert live.get().fate == "app"
    assert "allow-snippet-annotations is off" in live.findings("Ingress/web")[0]


def test_passthrough_bypasses_no_list_that_another_ingress_inherits(live):
    passed = app(ssl_passthrough="true", whitelist_source_range="0.0.0.0/0")
    serve(live, app("other", "/other"), ingress=passed, whitelist_source_range="192.0.2.1")
    assert live.get(path="/other", tls=True).fate == 403


def test_custom_headers_must_be_allowed(live):
    more = config_map("headers", x_own="a $b")
    serve(live, more, ingress=app(custom_headers="default/headers"))
    assert live.get().fate == 503
    live.put(config_map(global_allowed_response_headers="x-other,x-own"))
    assert live.get().headers["x-own"] == "a $b"


def test_tls_versions_and_ciphers(live):
    def cipher():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        try:
            with context.wrap_socket(live.connect(443), server_hostname="example.com") as connection:
                return connection.cipher()[0]
        except OSError:
            return None

    secret = Certificate("example.com").secret()
    serve(live, secret, ingress=app(secure=True, ssl_ciphers="ECDHE+AES256:!SHA1"), ssl_ciphers="CHACHA20")
    eventually(lambda: cipher() == "ECDHE-ECDSA-AES256-GCM-SHA384")
    serve(live, secret, ingress=app(secure=True), ssl_ciphers="CHACHA20")
    eventually(lambda: cipher() == "ECDHE-ECDSA-CHACHA20-POLY1305")
    serve(live, secret, ingress=app(secure=True), ssl_protocols="TLSv1.3")
    eventually(lambda: cipher() is None)
    assert live.get(tls=True).fate == "app"


def test_tcp_and_udp_services(live):
    tcp = config_map("edge/tcp", **{"5432": "default/app:web", "80": "default/app:80", "7000": "app"})
    serve(live, live.backends("dns", protocol="UDP"), tcp, config_map("edge/udp", **{"53": "default/dns:80"}))
    with live.connect(5432) as connection, udp_flow(live, 53) as flow:
        assert (stream_fate(connection), stream_fate(flow), live.get().fate) == ("app", "dns", "app")
    assert [each.split(": ")[1] for each in live.findings("ConfigMap/edge/tcp")] == ["data.7000", "data.80"]


def test_a_tcp_service_with_the_proxy_protocol_on_a_gateways_listener(live):
    header = b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 2000\r\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        tcp = config_map("edge/tcp", **{"2222": "default/git:80:PROXY:PROXY", "2223": "default/git:80"})
        default = gateway(listener(), listener("git", 2222, "TCP"), name="isoline")
        serve(live, backend("git", server.getsockname()[1]), tcp, default)
        with live.connect(2222) as connection:
            connection.sendall(header + b"hello")
            with server.accept()[0] as accepted, accepted.makefile("rb") as received:
                assert received.readline() == header
    assert "needs a TCP listener on port 2223" in live.findings("ConfigMap/edge/tcp")[0]


@pytest.mark.parametrize(
    ("entries", "client"),
    [
        ({"use_forwarded_headers": "true"}, "10.0.0.1"),
        ({"use_forwarded_headers": "true", "proxy_real_ip_cidr": "127.0.0.0/8,10.0.0.0/8"}, "192.0.2.2"),
        ({"use_forwarded_headers": "true", "proxy_real_ip_cidr": "0.0.0.0/0"}, "10.0.0.1"),
        ({"enable_real_ip": "true", "forwarded_for_header": "X-Client"}, "192.0.2.3"),
        ({"enable_real_ip": "true", "proxy_real_ip_cidr": "10.0.0.0/8"}, "127.0.0.1"),
    ],
)
def test_who_the_client_is(live, entries, client):
    serve(live, location_snippet="proxy_set_header X-Who $remote_addr;", **entries)
    headers = {"x-forwarded-for": "192.0.2.1, 192.0.2.2, 10.0.0.1", "x-client": "192.0.2.3"}
    eventually(lambda: live.get(headers=headers).seen["headers"]["x-who"] == client, seconds=10)
    assert bool(live.findings("ConfigMap/edge/controller")) != ("/8" in str(entries))


@pytest.mark.parametrize(("key", "fate"), [("use_forwarded_headers", "app"), ("enable_real_ip", 308)])
def test_whether_the_scheme_is_believed(live, key, fate):
    serve(live, ingress=app(force_ssl_redirect="true"), **{key: "true"})
    eventually(lambda: live.get(headers={"x-forwarded-proto": "https"}).fate == fate, seconds=10)
    assert live.get().fate == 308


def test_the_port_is_the_proxys_or_else_the_listeners(live):
    def seen(**headers):
        return live.get(headers=headers).seen["headers"].get("x-forwarded-port")

    serve(live, use_forwarded_headers="true")
    eventually(lambda: (seen(), seen(**{"x-forwarded-port": "8443"})) == ("80", "8443"), seconds=10)


def test_a_proxy_header_names_the_client_and_by_its_port_the_scheme():
    def get(port):
        with live.connect() as connection:
            connection.sendall(f"PROXY TCP4 192.0.2.1 192.0.2.2 1000 {port}\r\n".encode())
            forged = {"x-forwarded-proto": "https", "x-forwarded-for": "192.0.2.3"}
            return exchange(connection, "example.com", headers=forged)

    with Live(**NAMED) as live:
        serve(live, ingress=app(force_ssl_redirect="true"), use_proxy_protocol="true")
        assert get(80).fate == 308
        seen = get(443).seen["headers"]
    assert [seen[f"x-forwarded-{each}"] for each in ("for", "proto", "port")] == ["192.0.2.1", "https", "443"]


def test_only_a_listed_peer_may_send_a_proxy_header():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE

    def fate(port):
        with contextlib.suppress(OSError), live.connect(port) as plain:
            plain.sendall(f"PROXY TCP4 192.0.2.1 192.0.2.2 1000 {port}\r\n".encode())
            with context.wrap_socket(plain, server_hostname="example.com") if port == 443 else plain as ready:
                return exchange(ready, "example.com").fate

    secret = Certificate("example.com").secret()
    web = app(secure=True, ssl_redirect="false", whitelist_source_range="192.0.2.1")
    with Live(**NAMED) as live:
        # The address in the header does not make its sender a proxy.
        for peers, wanted in ("127.0.0.0/8", "app"), ("192.0.2.0/24", None), ("127.0.0.1,::/0", "app"):
            serve(live, secret, ingress=web, use_proxy_protocol="true", proxy_real_ip_cidr=peers)
            eventually(lambda wanted=wanted: fate(80) == fate(443) == wanted, seconds=10)


@pytest.mark.parametrize(("trusted", "fate"), [("", 403), ("0.0.0.0/0", 403), ("192.0.2.1,127.0.0.1", "app")])
def test_the_client_that_a_proxy_header_names_is_no_proxy_unless_it_is_listed(trusted, fate):
    entries = {"use_proxy_protocol": "true", "use_forwarded_headers": "true", "proxy_real_ip_cidr": trusted}
    with Live(**NAMED) as live:
        serve(live, ingress=app(whitelist_source_range="192.0.2.3"), **entries)
        with live.connect() as connection:
            connection.sendall(b"PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\n")
            assert exchange(connection, "example.com", headers={"x-forwarded-for": "192.0.2.3"}).fate == fate
