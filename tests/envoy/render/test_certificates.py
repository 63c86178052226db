"""A certificate for each host."""

import json
import re
import ssl

import pytest

from isoline.local import envoy as local_envoy
from isoline.model.routes import alias
from isoline.render.bootstrap.monitoring import USUAL_QUERY
from isoline.render.output import Kind, Update
from isoline.xds.delta.chains import ChainRollout
from isoline.xds.delta.session import Session
from tests.support import client
from tests.support.documents import gateway, https, listener, route, rule
from tests.support.features import client_validation
from tests.support.live import Live, eventually
from tests.support.load import Load
from tests.support.pki import Certificate
from tests.support.tls import handshake, resumes
from tests.support.world import ref_of

GATEWAY = ref_of("Gateway/gateway")
NAMES = {"a": "a.example.com", "b": "b.example.com", "wild": "*.example.com", "any": None}
CERTIFICATES = {name: Certificate(hostname or "default") for name, hostname in NAMES.items()}


@pytest.fixture
def live(monkeypatch):
    """A drained connection closes after its next request, or within a second."""
    arguments = [{"30": "1"}.get(each, each) for each in local_envoy._ARGUMENTS]
    monkeypatch.setattr(local_envoy, "_ARGUMENTS", (*arguments, "--drain-strategy", "immediate"))
    with Live() as instance:
        yield instance


def listen(live, *names, more=(), **spec):
    listeners = [https(name, name, **{"hostname": NAMES[name]} if NAMES[name] else {}) for name in names]
    secrets = [certificate.secret(name) for name, certificate in CERTIFICATES.items()]
    live.become(gateway(*listeners, *more, **spec), secrets, live.backends("app"), route("app", rule("app")))


def presented(live, server_name):
    found = handshake(live, server_name)
    return found and next(name for name, each in CERTIFICATES.items() if each.der == found.certificate)


def statistic(live, name):
    return int(live.admin(f"/stats?filter=^{name}$").split()[-1])


def draining(live):
    return statistic(live, "listener_manager.total_filter_chains_draining")


def own_chains(live):
    dumped = json.loads(live.admin("/config_dump?resource=dynamic_listeners"))["configs"]
    (found,) = (each["active_state"]["listener"] for each in dumped if each["name"] == "tcp-443")
    return {chain["name"].removeprefix(alias("")) for chain in found["filter_chains"]}


def session_of(live):
    return next(iter(live.fleet.discovery.sessions_of(GATEWAY)), None)


def reconnect(live, monkeypatch, meanwhile=lambda: None):
    """Returns the names of the resources that Envoy is sent on its new stream."""
    first, flush, sent = live.on_loop(session_of, live), Session.flush, []

    def hang_up_or_record(session, now):
        if session is first:
            raise ConnectionAbortedError
        responses = flush(session, now)
        sent.extend(name for response in responses for name, each in response.changes.items() if each)
        return responses

    def has_reconnected():
        session = session_of(live)
        return session not in (None, first) and session.settled and not any(session.pending_changes())

    with monkeypatch.context() as patch:
        patch.setattr(Session, "flush", hang_up_or_record)
        meanwhile()
        live.on_loop(live.fleet.discovery.publish, {GATEWAY: Update()})
        eventually(lambda: live.on_loop(has_reconnected))
    return sent


def test_each_server_name_gets_its_own_certificate_in_any_case(live):
    passing = listener("passing", 443, "TLS", hostname="d.example.com", tls={"mode": "Passthrough"})
    listen(live, "a")
    assert [presented(live, name) for name in ("b.example.com", None, "a.example.com")] == [None, None, "a"]
    listen(live, "a", "b", "wild", "any", more=[https("narrow", "b", hostname="*.sub.example.com"), passing])
    expected = {
        "a.example.com": "a",
        "A.Example.COM": "a",
        "B.example.com": "b",
        "C.example.com": "wild",
        "deep.a.example.com": "wild",
        "x.sub.example.com": "b",
        "d.example.com": None,
        "example.com": "any",
        "NONE (refused)": "any",
        None: "any",
    }
    eventually(lambda: presented(live, "b.example.com") == "b")
    assert {name: presented(live, name) for name in expected} == expected
    assert live.get("a.example.com", tls=True, sni="A.Example.COM").fate == "app"
    assert live.get("b.example.com", tls=True, sni="a.example.com").status == 421


def test_a_session_is_resumed_on_its_own_host_alone(live):
    listen(live, "a")
    listen(live, "a", more=[https("twin", "a", hostname="twin.example.com")])
    eventually(lambda: presented(live, "twin.example.com"))
    for version in ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3:
        assert resumes(lambda: live.connect(443), "a.example.com", version=version)
        assert resumes(lambda: live.connect(443), "twin.example.com", version=version)
        assert not resumes(lambda: live.connect(443), "a.example.com", "twin.example.com", version)


def test_one_more_host_adds_no_lua_vm_and_no_statistics_for_its_chain(live):
    listen(live, "a")
    before = statistic(live, "lua.lua_vm_count")
    listen(live, "a", "b", "wild")
    eventually(lambda: presented(live, "b.example.com") == "b")
    assert statistic(live, "lua.lua_vm_count") == before > 0
    assert not re.search(r"tcp-443/b\.example|sds\.default/b", live.admin("/stats"))
    assert "envoy_ssl_handshake{" in live.admin(f"/stats/prometheus{USUAL_QUERY}")


def test_a_starting_proxy_gets_its_secrets_together(live, monkeypatch):
    flush, sizes = Session.flush, []

    def record(session, now):
        responses = flush(session, now)
        sizes.extend(len(each.changes) for each in responses if each.kind is Kind.SECRET)
        return responses

    monkeypatch.setattr(Session, "flush", record)
    names = [f"h{number}" for number in range(60)]
    listeners = (https(name, name, hostname=f"{name}.example.com") for name in names)
    live.become(gateway(*listeners), [CERTIFICATES["a"].secret(name) for name in names])
    assert sum(sizes) == 60
    assert len(sizes) < 8  # Its ACKs of other types may come in between.


def test_a_first_handshake_needs_no_controller(live, monkeypatch):
    listen(live, "a")
    listen(live, "a", "b")
    monkeypatch.setattr(Session, "flush", lambda *_: [])
    eventually(lambda: presented(live, "B.example.com") == "b")


def test_a_certificate_is_renewed_with_no_drain_after_its_loader_has_gone(live):
    listen(live, "wild")
    listen(live, "wild", "a")
    listen(live, "wild", "a", "any")
    eventually(lambda: own_chains(live) == {"(refused)", "*.example.com", "*"})
    eventually(lambda: not draining(live))
    with live.connect(443, tls=True, sni="a.example.com") as earlier:
        live.put(CERTIFICATES["b"].secret("a"))
        eventually(lambda: presented(live, "a.example.com") == "b")
        assert [client.exchange(earlier, "a.example.com").fate for _ in range(2)] == ["app", "app"]


def test_no_handshake_fails_and_no_other_connection_closes_while_a_host_comes_and_goes(live):
    listen(live, "wild", "b")
    with (
        live.connect(443, tls=True, sni="b.example.com") as exact,
        live.connect(443, tls=True, sni="c.example.com") as wild,
        Load(
            lambda: presented(live, "a.example.com"),
            lambda: client.exchange(exact, "b.example.com").fate,
            lambda: client.exchange(wild, "c.example.com").fate,
        ) as load,
    ):
        moved = https("a", "any", hostname="a.example.com")
        for names, more, certificate in [(["a"], [], "a"), ([], [moved], "any"), ([], [], "wild")] * 4:
            listen(live, "wild", "b", *names, more=more)
            eventually(lambda expected=certificate: presented(live, "a.example.com") == expected)
            load.let_run()
    assert set(load.fates) == {"a", "any", "wild", "app"}


@pytest.mark.parametrize("away", ["never", "during the change", "before the removal"])
def test_a_host_that_goes_is_drained_and_never_freed_under_its_connections(live, monkeypatch, away):
    listen(live, "a", "b")
    with live.connect(443, tls=True, sni="b.example.com") as leaving:
        assert client.exchange(leaving, "b.example.com").fate == "app"
        if away == "never":
            listen(live, "a")
        elif away == "during the change":
            reconnect(live, monkeypatch, lambda: listen(live, "a"))
        else:
            with monkeypatch.context() as patch:
                patch.setattr(ChainRollout, "finish", lambda *_: [])
                listen(live, "a")
                listen(live, "a", "wild")
                listen(live, "a", "any")
                eventually(lambda: own_chains(live) == {"(refused)", "*"} and not draining(live))
                subscribed = live.on_loop(session_of, live)._subscriptions[Kind.CHAIN].subscribed
                assert any("/b.example.com/" in name for name in subscribed)
            reconnect(live, monkeypatch)
        assert leaving.recv(1) == b""
    listen(live, "a", "b")
    eventually(lambda: presented(live, "b.example.com") == "b")


def test_a_listener_serves_only_after_its_new_chain_has_been_acked(live, monkeypatch):
    """If the chain itself let the listener go, a handshake could come between the two."""
    listen(live, "wild")
    with monkeypatch.context() as patch:
        patch.setattr(ChainRollout, "finish", lambda *_: [])
        listen(live, "wild", "a")
        assert presented(live, "a.example.com") == "wild"
        lags = live.on_loop(lambda: [each.activity for each in session_of(live).pending_changes()])
        assert lags == ["is taking listener tcp-443"]
    live.on_loop(live.fleet.discovery.publish, {GATEWAY: Update()})
    eventually(lambda: presented(live, "a.example.com") == "a")


def test_a_proxy_that_reconnects_is_sent_nothing(live, monkeypatch):
    listen(live, "a", "wild")
    listen(live, "a", "b", "wild")
    assert reconnect(live, monkeypatch) == []
    assert presented(live, "b.example.com") == "b"


def test_many_new_hosts_leave_no_loaders_behind(live, monkeypatch):
    monkeypatch.setattr("isoline.xds.delta.chains._FEW_LOADERS", 1)
    listen(live, "wild")
    listen(live, "wild", "a", "b")
    eventually(lambda: presented(live, "b.example.com") == "b")
    eventually(lambda: own_chains(live) == {"(refused)", "*.example.com"})


def test_a_running_proxy_that_seems_to_be_starting_gets_its_certificates(live, monkeypatch):
    listen(live, "wild")
    completed, lies = ChainRollout.completed, iter([True])
    monkeypatch.setattr(ChainRollout, "completed", lambda *given: completed(*given[:3], next(lies, False)))
    listen(live, "wild", "a")
    eventually(lambda: presented(live, "a.example.com") == "a")


def test_an_open_connection_does_not_escape_new_client_validation(live):
    listen(live, "a")
    with live.connect(443, tls=True, sni="a.example.com") as earlier:
        assert client.exchange(earlier, "a.example.com").fate == "app"
        listen(live, "a", tls={"frontend": {"default": client_validation("ca")}})
        live.put(CERTIFICATES["any"].config_map("ca"))
        eventually(lambda: "a.example.com" in own_chains(live))
        with pytest.raises((ssl.SSLError, ConnectionError)):
            live.get("a.example.com", tls=True)
        assert client.exchange(earlier, "a.example.com").status == 421
