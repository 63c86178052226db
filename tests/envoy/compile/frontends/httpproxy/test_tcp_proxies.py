"""A `tcpproxy` keeps its host's protections, or closes."""

import contextlib
import socket
import ssl
import threading

import pytest

from isoline.analyze.diff.diff import diff
from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.compile.settings import ContourSettings
from isoline.model.gateways import ClientAddress
from tests.support.contour_site import Site
from tests.support.documents import backend
from tests.support.httpproxy import HOST, Issuer, extension, networks, provider, reasons, root, service
from tests.support.live import eventually
from tests.support.pki import client_context
from tests.support.servers import stream_fate
from tests.support.world import World

TERMINATED, PASSTHROUGH = {"secretName": "tls"}, {"passthrough": True}
LOCAL, ELSEWHERE = "127.0.0.0/8", "192.0.2.0/24"


def tcp(tls=TERMINATED, target="a", **virtualhost):
    return root(tls=tls, tcpproxy={"services": [service(target)]}, **virtualhost)


def fate(site, preamble=b"", read=stream_fate):
    with site.connect(443) as plain, contextlib.suppress(ssl.SSLError, ConnectionError):
        plain.sendall(preamble)
        with client_context(None).wrap_socket(plain, server_hostname=HOST) as connection:
            return read(connection)
    return None


@pytest.mark.parametrize("tls", [TERMINATED, PASSTHROUGH], ids=["terminated", "passthrough"])
@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"ipAllowPolicy": networks(ELSEWHERE, "2001:db8::/32")}, None),
        ({"ipAllowPolicy": networks(ELSEWHERE) + networks(LOCAL, source="Remote")}, "a"),
        ({"ipDenyPolicy": networks(LOCAL)}, None),
        ({"ipDenyPolicy": networks("0.0.0.0/0", source="Remote")}, None),
        ({"ipDenyPolicy": networks(ELSEWHERE, "::/0")}, "a"),
        ({"ipAllowPolicy": networks("nonsense")}, None),
    ],
)
def test_the_hosts_address_list_holds(site, tls, lists, expected):
    site.serve(tcp(tls, **lists))
    assert fate(site) == expected
    assert explain(site.model, parse_request(f"tls://{HOST}", client="127.0.0.1")).forwards == bool(expected)


def test_a_backend_that_speaks_first_is_not_heard(site):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def greet():
            with server.accept()[0] as connection:
                connection.sendall(b"hello")

        (greeter := threading.Thread(target=greet, daemon=True)).start()
        heard = []
        for cidr in ELSEWHERE, LOCAL:
            site.serve(backend("db", server.getsockname()[1]), tcp(target="db", ipAllowPolicy=networks(cidr)))
            heard.append(fate(site, read=lambda connection: connection.recv(5) or None))
        assert heard == [None, b"hello"]
        greeter.join()


@pytest.fixture
def fresh():
    with Site() as instance:
        yield instance


def test_a_new_list_drains_no_chain(fresh):
    site = fresh
    site.serve(tcp())
    with site.connect(443, tls=True, sni=HOST) as connection:
        assert stream_fate(connection) == "a"
        site.put(tcp(ipDenyPolicy=networks(LOCAL)))
        eventually(lambda: fate(site) is None)
        connection.sendall(b"more")
        assert connection.recv(1024)
        stats = site.admin("/stats?filter=listener_manager.total_.*draining")
        assert [line.split()[-1] for line in stats.splitlines()] == ["0", "0"]


def test_a_refused_client_does_not_go_on_to_a_wildcard(site):
    wildcard = root(name="wildcard", fqdn="*.com", tls=TERMINATED, tcpproxy={"services": [service("b")]})
    site.serve(wildcard, tcp(ipDenyPolicy=networks(LOCAL)))
    with site.connect(443, tls=True, sni="other.com") as connection:
        assert (stream_fate(connection), fate(site)) == ("b", None)


def test_remote_is_the_proxy_protocols_address_and_peer_is_not():
    def fates(site):
        return [
            fate(site, f"PROXY TCP4 {each} 192.0.2.1 4000 443\r\n".encode())
            for each in ("192.0.2.7", "198.51.100.7")
        ]

    with Site(contour=ContourSettings(client_address=ClientAddress(proxy_protocol=True))) as site:
        site.serve(tcp(ipAllowPolicy=networks(ELSEWHERE, source="Remote")))
        assert fates(site) == ["a", None]
        site.serve(tcp(ipAllowPolicy=networks(ELSEWHERE)))
        assert fates(site) == [None, None]
        site.serve(tcp(ipAllowPolicy=networks(LOCAL)))
        assert fates(site) == ["a", "a"]


def test_diff_shows_a_list_that_is_lost():
    sides = tcp(PASSTHROUGH, ipAllowPolicy=networks(ELSEWHERE)), tcp(PASSTHROUGH)
    (difference,) = diff(*(World(backend("a", 1), each).model for each in sides))
    assert [(each.aspect, each.new) for each in difference.changes] == [("address filter", None)]


SERVER = {"extensionRef": {"name": "auth"}}


@pytest.mark.parametrize(
    ("virtualhost", "expected"),
    [
        ({"authorization": SERVER}, None),
        ({"authorization": SERVER | {"authPolicy": {"disabled": True}}}, "a"),
        ({"jwtProviders": [provider(default=True)]}, None),
        ({"jwtProviders": [provider()]}, "a"),
    ],
)
def test_a_demand_for_credentials_closes_it(site, virtualhost, expected):
    site.serve(extension("auth", 1), Issuer().secret(), tcp(**virtualhost))
    assert fate(site) == expected
    assert reasons(site) == ([] if expected else ["TCPProxyError/UnsupportedProtection"])
