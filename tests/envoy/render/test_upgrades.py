"""Offers to upgrade a connection."""

import itertools
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import re2

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.config.file import ConfigError
from isoline.model.edge import Edge
from isoline.render.listeners.connection_manager import ignored_upgrades
from tests.support.client import TIMEOUT, exchange
from tests.support.configured import config_of, configured
from tests.support.documents import backend, gateway, route, rule
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.httpproxy import root, to
from tests.support.live import Live

SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n"
SITES = {
    "host": route("app", rule("app"), hostnames=["example.com"]),
    "wildcard": route("app", rule("app")),
    "no-websockets": root(to("app")),
}


@pytest.fixture(scope="module")
def live():
    with Live(contour=ON_THE_GATEWAY) as instance:
        yield instance


def offering(protocols):
    return {"connection": "Upgrade", "upgrade": protocols}


def explained(live, protocols, edge=None):
    request = parse_request("example.com", headers=map(": ".join, offering(protocols).items()))
    return explain(live.model, request, edge=edge).likeliest


@pytest.mark.parametrize("site", SITES)
def test_an_offer_that_is_not_taken_is_ignored(live, site):
    live.become(gateway(), live.backends("app"), SITES[site])
    with live.connect() as connection:
        for offer in "TLS/1.2", "h2c", "H2C", "SPDY/3.1", "web", "websockets", "TLS/1.3, h2c", "é":
            seen = exchange(connection, "example.com", "/", "POST", offering(offer), b"hello").seen
            assert (seen["body"], {"upgrade", "connection"} & seen["headers"].keys()) == ("hello", set())
            assert not explained(live, offer).sent.values("upgrade")


def test_a_websocket_is_picked_from_several_offers(live):
    live.become(gateway(), live.backends("app"), SITES["host"])
    handshake = {"sec-websocket-key": "A" * 22 + "==", "sec-websocket-version": "13"}
    assert live.get(headers=offering("TLS/1.2, WebSocket") | handshake).status == 101
    assert explained(live, "TLS/1.2, WebSocket").sent.values("upgrade") == ["WebSocket"]


@pytest.mark.parametrize("site", SITES)
def test_an_offer_may_be_repeated(live, site):
    live.become(gateway(), live.backends("app"), SITES[site])
    twice, status = "websocket, WebSocket", 403 if site == "no-websockets" else None
    assert live.get(headers=offering(twice)).fate == (status or "app")
    assert explained(live, twice).status == status


def test_three_offers_are_too_many(live):
    live.become(gateway(), live.backends("app"), SITES["host"])
    thrice = "websocket, websocket, websocket"
    assert live.get(headers=offering(thrice)).status == explained(live, thrice).status == 403


def test_a_listed_protocol_is_taken_wherever_websockets_are():
    def switch_and_echo():
        with server.accept()[0] as peer:
            head = peer.recv(4096)
            peer.sendall(SWITCHING)
            peer.sendall(peer.recv(4096))
        return head

    edge = Edge(upgrades=("spdy/3.1", "websocket"))
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        configured("{upgradeProtocols: [SPDY/3.1], defaultGateway: default/gateway}") as live,
        ThreadPoolExecutor() as pool,
    ):
        server.settimeout(TIMEOUT)
        app = backend("app", server.getsockname()[1])
        for site in "host", "wildcard":
            live.become(gateway(), app, SITES[site])
            head = pool.submit(switch_and_echo)
            with live.connect() as connection:
                assert exchange(connection, "example.com", "/", "POST", offering("SPDY/3.1")).status == 101
                connection.sendall(b"\x80\x03frame")
                assert connection.recv(4096) == b"\x80\x03frame"
            assert b"upgrade: SPDY/3.1" in head.result()
            assert explained(live, "SPDY/3.1", edge).sent.values("upgrade") == ["SPDY/3.1"]
        live.become(gateway(), app, SITES["no-websockets"])
        assert (
            live.get(headers=offering("SPDY/3.1")).status == explained(live, "SPDY/3.1", edge).status == 403
        )


@pytest.mark.parametrize("protocol", ["h2c", "CONNECT", "a, b", ""])
def test_a_protocol_that_cannot_be_passed_on_is_an_error(protocol):
    with pytest.raises(ConfigError, match=r"upgradeProtocols\[0\]"):
        config_of(f"upgradeProtocols: ['{protocol}']")


def test_exactly_the_other_protocols_are_ignored():
    listed = ("a", "a.-", "-a", "--")
    (matcher,) = ignored_upgrades(listed)
    for text in map("".join, itertools.product(["", *"aAb.-"], repeat=4)):
        assert bool(re2.fullmatch(matcher["safe_regex"]["regex"], text)) == (text.lower() not in listed)
