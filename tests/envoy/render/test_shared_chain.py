"""`tlsChains: shared`."""

import json
import ssl

import pytest

from isoline.render.bootstrap.monitoring import USUAL_QUERY
from isoline.render.output import Kind, Update
from isoline.xds.delta.secrets import SecretRepair
from isoline.xds.delta.session import Session
from tests.support import client
from tests.support.documents import gateway, https, listener, route, rule
from tests.support.features import client_validation
from tests.support.live import Live, eventually
from tests.support.load import Load
from tests.support.pki import Certificate
from tests.support.tls import handshake
from tests.support.world import ref_of

NAMES = {"a": "a.example.com", "b": "b.example.com", "wild": "*.example.com", "any": None}
CERTIFICATES = {name: Certificate(hostname or "default") for name, hostname in NAMES.items()}


@pytest.fixture
def live(monkeypatch):
    monkeypatch.setattr("isoline.xds.delta.session.CLUSTER_LINGER", 0.2)
    with Live(render={"share_tls_chains": True}) as instance:
        yield instance


def listen(live, *names, more=(), **spec):
    listeners = [https(name, name, **{"hostname": NAMES[name]} if NAMES[name] else {}) for name in names]
    secrets = [certificate.secret(name) for name, certificate in CERTIFICATES.items()]
    live.become(gateway(*listeners, *more, **spec), secrets, live.backends("app"), route("app", rule("app")))


def presented(live, server_name):
    found = handshake(live, server_name)
    return found and next(name for name, each in CERTIFICATES.items() if each.der == found.certificate)


def chains(live):
    dumped = json.loads(live.admin("/config_dump?resource=dynamic_listeners"))["configs"]
    (listener,) = (each["active_state"]["listener"] for each in dumped if each["name"] == "tcp-443")
    return {chain["name"] for chain in listener["filter_chains"]}


def loaded(live):
    dumped = json.loads(live.admin("/config_dump?resource=dynamic_active_secrets"))
    return {each["name"] for each in dumped.get("configs", ())}


def session_of(live):
    return next(iter(live.fleet.discovery.sessions_of(ref_of("Gateway/gateway"))), None)


def test_each_server_name_gets_its_own_certificate(live):
    listen(live, "a", "b", "wild", "any")
    assert chains(live) == {"(shared)", "*.example.com", "*"}
    expected = {
        "a.example.com": "a",
        "b.example.com": "b",
        "c.example.com": "wild",
        "deep.a.example.com": "wild",
        "example.com": "any",
        None: "any",
    }
    assert {name: presented(live, name) for name in expected} == expected


def test_the_narrower_of_two_wildcards_wins(live):
    listen(live, "a", "wild", more=[https("narrow", "b", hostname="*.sub.example.com")])
    assert [presented(live, name) for name in ("x.sub.example.com", "x.example.com")] == ["b", "wild"]


def test_passthrough_works_beside_the_shared_chain(live):
    passing = listener("passing", 443, "TLS", hostname="b.example.com", tls={"mode": "Passthrough"})
    listen(live, "a", more=[passing])
    live.put(route("passing", rule("app"), kind="TLSRoute", hostnames=["b.example.com"]))
    assert presented(live, "a.example.com") == "a"
    assert handshake(live, "b.example.com").certificate not in {each.der for each in CERTIFICATES.values()}


def test_holders_are_not_scraped_as_backends(live):
    listen(live, "a")
    scraped = live.admin(f"/stats/prometheus{USUAL_QUERY}")
    assert 'envoy_cluster_name="default/app' in scraped
    assert 'envoy_cluster_name="certificates' not in scraped


def test_a_name_that_nobody_has_is_refused(live):
    listen(live, "a")
    assert [presented(live, name) for name in ("b.example.com", None, "a.example.com")] == [None, None, "a"]


def test_a_first_handshake_needs_no_controller(live, monkeypatch):
    listen(live, "a")
    listen(live, "a", "b")
    eventually(lambda: loaded(live) == {"a.example.com", "b.example.com"})
    monkeypatch.setattr(Session, "flush", lambda *_: [])
    eventually(lambda: presented(live, "b.example.com") == "b")


def test_a_connection_reaches_only_its_own_host(live):
    listen(live, "a", "b")
    assert live.get("a.example.com", tls=True).fate == "app"
    assert live.get("b.example.com", tls=True, sni="a.example.com").status == 421


def test_a_rotated_certificate_is_presented(live):
    listen(live, "a")
    assert presented(live, "a.example.com") == "a"
    live.put(CERTIFICATES["b"].secret("a"))
    eventually(lambda: presented(live, "a.example.com") == "b")


def test_hosts_come_and_go_without_closing_a_connection(live):
    listen(live, "wild")
    with live.connect(443, tls=True, sni="c.example.com") as on_its_own:
        listen(live, "wild", "a")
        eventually(lambda: presented(live, "a.example.com") == "a")
        with live.connect(443, tls=True, sni="a.example.com") as shared:
            for names, certificate in [(("a", "b"), "b"), (("a",), "wild")] * 3:
                listen(live, "wild", *names)
                eventually(lambda expected=certificate: presented(live, "b.example.com") == expected)
                assert client.exchange(shared, "a.example.com").fate == "app"
                assert client.exchange(on_its_own, "c.example.com").fate == "app"


def test_no_handshake_fails_while_a_host_moves_between_chains(live):
    listen(live, "wild")
    with Load(lambda: presented(live, "a.example.com")) as load:
        for names, certificate in [(("a",), "a"), ((), "wild")] * 5:
            listen(live, "wild", *names)
            eventually(lambda expected=certificate: presented(live, "a.example.com") == expected)
    assert set(load.fates) == {"a", "wild"}


def test_a_host_that_leaves_has_its_certificate_while_the_listener_waits(live, monkeypatch):
    listen(live, "a", "wild")
    monkeypatch.setattr(Session, "_can_open", lambda *_: False)  # As for another host's slow backend.
    monkeypatch.setattr(Session, "settled", True)
    listen(live, "wild")
    eventually(lambda: "a.example.com" not in loaded(live))
    assert presented(live, "a.example.com") == "a"


def test_a_host_that_goes_before_it_is_loaded_and_comes_back_is_loaded(live, monkeypatch):
    listen(live, "a")
    monkeypatch.setattr("isoline.xds.delta.session.CLUSTER_LINGER", 60)
    with monkeypatch.context() as slow:
        slow.setattr(SecretRepair, "flush", lambda _: [])
        slow.setattr(Session, "settled", True)
        listen(live, "a", "b")
        eventually(
            lambda: "b.example.com" in live.on_loop(session_of, live)._subscriptions[Kind.SECRET].awaited
        )
        listen(live, "a")
        eventually(lambda: "b.example.com" not in live.admin("/config_dump?resource=dynamic_listeners"))
    listen(live, "a", "wild")
    listen(live, "a", "b")
    eventually(lambda: "b.example.com" in loaded(live), seconds=5)


def test_a_proxy_that_reconnects_is_sent_nothing(live, monkeypatch):
    listen(live, "a", "b", "wild")
    assert presented(live, "a.example.com") == "a"
    first, flush, sent = live.on_loop(session_of, live), Session.flush, []

    def hang_up_or_record(session, now):
        if session is first:
            raise ConnectionAbortedError
        responses = flush(session, now)
        sent.extend(name for response in responses for name in response.changes)
        return responses

    def has_reconnected():
        session = session_of(live)
        return session not in (None, first) and session.settled and not any(session.pending_changes())

    monkeypatch.setattr(Session, "flush", hang_up_or_record)
    live.on_loop(live.fleet.discovery.publish, {ref_of("Gateway/gateway"): Update({}, {}, exists=True)})
    eventually(lambda: live.on_loop(has_reconnected))
    assert sent == []
    assert presented(live, "b.example.com") == "b"


def test_envoy_forgets_the_key_of_a_host_that_is_gone(live):
    listen(live, "a", "b")
    assert presented(live, "b.example.com") == "b"
    listen(live, "a")
    eventually(lambda: loaded(live) == {"a.example.com"})
    listen(live, "a", "b")
    eventually(lambda: presented(live, "b.example.com") == "b")


def test_a_host_with_another_certificate_on_each_port_keeps_its_own_chains(live):
    listen(live, "a", "b", more=[https("other", "any", port=8443, hostname="a.example.com")])
    assert chains(live) == {"(shared)", "a.example.com"}
    assert presented(live, "a.example.com") == "a"
    with live.connect(8443, tls=True, sni="a.example.com") as connection:
        assert connection.getpeercert(binary_form=True) == CERTIFICATES["any"].der


def test_an_open_connection_does_not_escape_new_client_validation(live):
    listen(live, "a")
    with live.connect(443, tls=True, sni="a.example.com") as earlier:
        assert client.exchange(earlier, "a.example.com").fate == "app"
        listen(live, "a", tls={"frontend": {"default": client_validation("ca")}})
        live.put(CERTIFICATES["any"].config_map("ca"))
        eventually(lambda: chains(live) == {"a.example.com"})
        with pytest.raises((ssl.SSLError, ConnectionError)):
            live.get("a.example.com", tls=True)
        assert client.exchange(earlier, "a.example.com").status == 421
