"""Which host, listener and TLS chain a request reaches."""

import ssl

import pytest

from tests.support.client import exchange
from tests.support.documents import gateway, https, listener, route, rule
from tests.support.pki import Certificate

AUTHORITY = Certificate("authority")


def on(section):
    return [{"name": "gateway", "sectionName": section}]


@pytest.fixture
def three_levels(live):
    live.become(
        gateway(),
        live.backends("exact", "wild", "any"),
        route("exact", rule("exact", "/shared"), hostnames=["app.example.com"]),
        route("wild", rule("wild", "/shared/deep"), rule("wild", "/wild"), hostnames=["*.example.com"]),
        route("any", rule("any")),
    )
    return live


@pytest.mark.parametrize(
    ("host", "path", "fate"),
    [
        ("app.example.com", "/shared/deep", "exact"),
        ("app.example.com", "/wild", "wild"),
        ("app.example.com", "/else", "any"),
        ("APP.Example.com", "/shared/deep", "exact"),
        ("APP.Example.com:8443", "/wild", "wild"),
        ("a.b.example.com", "/shared/deep", "wild"),
        ("example.com", "/wild", "any"),
        ("[::1]:80", "/", "any"),
    ],
)
def test_the_narrowest_host_with_a_matching_rule_wins(three_levels, host, path, fate):
    answer = three_levels.get(host, path)
    assert answer.fate == fate
    assert answer.seen["headers"]["host"] == host


@pytest.mark.parametrize("host", ["app.example.com", "APP.example.com", "other.example.com"])
def test_internal_headers_are_neither_trusted_nor_passed_on(three_levels, host):
    forged = {"x-isoline-scope": "tcp-80/*", "x-isoline-chain": "*", "x-isoline-sni": "=x"}
    answer = three_levels.get(host, "/shared/deep", headers=forged)
    assert answer.fate == ("wild" if host.startswith("other") else "exact")
    assert not forged.keys() & answer.seen["headers"].keys()


def test_only_the_narrowest_listener_serves_a_host(live):
    live.become(
        gateway(
            listener("any"),
            listener("wild", hostname="*.example.com"),
            listener("app", hostname="app.example.com"),
        ),
        live.backends("any", "wild", "app"),
        route("any", rule("any"), parentRefs=on("any")),
        route("intruder", rule("any"), parentRefs=on("any"), hostnames=["app.example.com", "b.example.com"]),
        route("wild", rule("wild", "/wild"), parentRefs=on("wild")),
        route("app", rule("app", "/app"), parentRefs=on("app")),
    )
    fates = {
        host: [live.get(host, path).fate for path in ("/app", "/wild")]
        for host in ("app.example.com", "b.example.com", "b.org")
    }
    assert fates == {"app.example.com": ["app", 404], "b.example.com": [404, "wild"], "b.org": ["any", "any"]}


def test_ports_have_their_own_hosts(live):
    live.become(
        gateway(listener("one"), listener("two", 8080)),
        live.backends("a", "b"),
        route("a", rule("a"), parentRefs=on("one"), hostnames=["example.com"]),
        route("b", rule("b"), parentRefs=[{"name": "gateway", "port": 8080}], hostnames=["example.com"]),
    )
    assert [live.get(port=port).fate for port in (80, 8080)] == ["a", "b"]


def test_a_port_can_come_after_the_last_one_went(live):
    live.become(gateway(listener("tcp", 9000, "TCP")))
    live.become(
        gateway(listener(port=8081)), live.backends("a"), route("a", rule("a"), hostnames=["example.com"])
    )
    assert live.get(port=8081).fate == "a"


@pytest.fixture
def certificates(live):
    issued = {"app": AUTHORITY.issue("app.example.com"), "wild": AUTHORITY.issue("*.example.com")}
    live.become(
        gateway(
            https("app", "app", hostname="app.example.com"), https("wild", "wild", hostname="*.example.com")
        ),
        [certificate.secret(name) for name, certificate in issued.items()],
        live.backends("app", "wild"),
        route("app", rule("app"), parentRefs=on("app")),
        route("wild", rule("wild"), parentRefs=on("wild")),
    )
    return issued


@pytest.mark.parametrize(("sni", "name"), [("app.example.com", "app"), ("a.b.example.com", "wild")])
def test_the_server_name_picks_the_certificate(live, certificates, sni, name):
    with live.connect(443, tls=True, sni=sni) as connection:
        assert connection.getpeercert(binary_form=True) == certificates[name].der
        assert exchange(connection, sni).fate == name


@pytest.mark.parametrize("sni", ["example.org", None])
def test_an_unknown_server_name_gets_no_handshake(live, certificates, sni):
    with pytest.raises((ssl.SSLError, ConnectionError)):
        live.connect(443, tls=True, sni=sni)


@pytest.mark.parametrize(
    ("sni", "host", "fate"),
    [
        ("a.example.com", "b.example.com", "wild"),
        ("a.example.com", "app.example.com", 421),
        ("a.example.com", "APP.example.com:443", 421),
        ("app.example.com", "a.example.com", 421),
        ("app.example.com", "example.org", 404),
    ],
)
def test_a_host_of_another_listener_is_misdirected(live, certificates, sni, host, fate):
    forged = {"x-isoline-chain": "app.example.com", "x-isoline-sni": "=app.example.com"}
    assert live.get(host, tls=True, sni=sni, headers=forged).fate == fate
