"""API keys, as clients and backends see them."""

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.render.output import Kind
from tests.support.client import exchange
from tests.support.credentials import secret
from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.features import external_auth
from tests.support.live import Live
from tests.support.load import Load
from tests.support.policies import addresses, policy, ruled, uses
from tests.support.servers import HttpServer, Reply, grpc_channel, grpc_fate

KEYS = secret("keys", ann="apple\n", bob="pear\r\nplum")
ANN = {"x-api-key": "apple"}


def keys(name="policy", secretName="keys", **fields):  # noqa: N803
    return policy(name, apiKeyPolicy={"secretName": secretName, **fields})


def serve(live, *documents, **spec):
    web = route("web", ruled("app"), rule("app", prefix="/plain"), **spec)
    live.become(gateway(), live.backends("app"), web, KEYS, *documents)


def seen(live, headers, *names):
    """Those of the named headers that the backend gets, which `explain` must know too."""
    got = {name.lower(): value for name, value in live.get(headers=headers).seen["headers"].items()}
    request = parse_request("example.com", headers=[f"{name}: {value}" for name, value in headers.items()])
    told = dict(explain(live.model, request).likeliest.sent.headers)
    assert not [name for name in got if name.startswith("x-isoline-")]
    assert [told.get(name) for name in names] == [got.get(name) for name in names]
    return {name: got[name] for name in names if name in got}


@pytest.mark.parametrize(
    ("headers", "fate"),
    [
        *(({"X-Api-Key": key}, "app") for key in ("apple", "pear", "plum")),
        *(({"x-api-key": key}, 401) for key in ("", "ann", "appl", "APPLE", "Bearer apple", "settings", "é")),
        ({}, 401),
        ({"x_api_key": "apple"}, 401),
        ({"x-api-key": "apple", "X-API-KEY": "apple"}, 401),
        ({"content-type": "text/plain", "x-isoline-clients": "credentials-"}, 401),
        ({"x-api-key": "x" * 59_000}, 401),
    ],
    ids=lambda each: str(each)[:40],
)
def test_only_a_whole_key_gets_in(live, headers, fate):
    serve(live, keys())
    assert live.get(headers=headers).fate == fate
    assert live.get(path="/plain").fate == "app"
    request = parse_request("example.com", headers=[f"{name}: {value}" for name, value in headers.items()])
    assert explain(live.model, request).status == (None if fate == "app" else fate)


def test_the_backend_gets_the_key_only_if_the_policy_asks(live):
    sent, names = ANN | {"x_api_key": "other"}, ("x-api-key", "x_api_key")
    serve(live, keys())
    assert seen(live, sent, "x-api-key") == {}
    live.put(keys(forwardKey=True))
    assert seen(live, sent, *names) == ANN


def test_the_clients_name_replaces_every_copy(live):
    serve(live, keys(clientHeader="X-Client"))
    forged = dict.fromkeys(("x-client", "x_client", "x.client", "x_clients"), "bob")
    assert seen(live, ANN | forged, *forged) == {"x-client": "ann", "x_clients": "bob"}


@pytest.mark.parametrize("value", ["apple", "Bearer apple", "bearer apple"])
def test_a_key_may_be_a_bearer_token(live, value):
    serve(live, keys(header="Authorization"))
    assert seen(live, {"authorization": value}, "authorization") == {}
    assert live.get(headers=ANN).fate == 401


def test_a_grpc_call_needs_a_key(live):
    calls = route("calls", ruled("app"), kind="GRPCRoute")
    live.become(gateway(), live.backends("app"), calls, KEYS, keys())
    with grpc_channel(live) as channel:
        assert [grpc_fate(channel, "/a.B/C", **each) for each in (ANN, {})] == ["app", "UNAUTHENTICATED"]


def test_two_policies_must_both_pass_and_the_outer_one_vouches(live):
    web = route("web", ruled("app", by="outer", filters=[uses("inner")]))
    inner = keys("inner", "others", clientHeader="x-client", forwardKey=True)
    others = secret("others", eve="apple\nfig")
    live.become(
        gateway(), live.backends("app"), web, KEYS, others, keys("outer", clientHeader="x-client"), inner
    )
    assert [live.get(headers={"x-api-key": key}).fate for key in ("pear", "fig")] == [401, 401]
    assert seen(live, ANN, "x-client", "x-api-key") == {"x-client": "ann"}


def test_addresses_and_preflights_come_first(live):
    cors = {"allowOrigin": ["*"], "allowMethods": ["PUT"]}
    serve(live, policy(apiKeyPolicy={"secretName": "keys"}, corsPolicy=cors))
    preflight = {"origin": "https://a.org", "access-control-request-method": "PUT"}
    assert live.get(method="OPTIONS", headers=preflight).headers["access-control-allow-methods"] == "PUT"
    live.put(policy(apiKeyPolicy={"secretName": "keys"}, ipAllowPolicy=addresses("10.0.0.0/8")))
    assert live.get().fate == 403


def test_a_missing_secret_closes_the_rule(live):
    serve(live, keys())
    live.delete("Secret/keys")
    assert live.get(headers=ANN).fate == 500
    live.put(KEYS)
    assert live.get(headers=ANN).fate == "app"


def test_the_rule_that_an_authorization_server_selects_needs_its_key(live):
    matches = [{"headers": [{"name": "x-user", "value": "staff"}]}]
    web = route("web", ruled("app", matches=matches), rule("app"))
    check = external_auth(allowedHeaders=["x-as"], allowedResponseHeaders=["x-user"])
    with HttpServer("auth", lambda request: Reply(headers={"x-user": request.headers["x-as"]})) as server:
        edge = gateway(listener(filters={"requests": [check]}))
        live.become(edge, live.backends("app"), backend("auth", server.port), web, KEYS, keys())
        assert live.get(headers={"x-as": "guest"}).fate == "app"
        for claimed in {"x-as": "staff"}, {"x-as": "staff", "x-user": "staff"}:
            assert [live.get(headers=claimed | each).fate for each in ({}, ANN)] == [401, "app"]


def test_adding_the_policy_and_rotating_keys_fails_no_request():
    with Live() as live:
        live.become(gateway(), live.backends("app"), route("web", rule("app"), hostnames=["*.com"]), keys())
        live.put(KEYS)
        sent = dict(ANN)
        with live.connect() as client, Load(lambda: exchange(client, "a.com", headers=sent).fate) as load:
            live.put(route("web", ruled("app"), hostnames=["*.com"]))
            for turn in range(5):
                old, new = sent["x-api-key"], f"key-{turn}"
                (update,) = live.put(secret("keys", ann=f"{old}\n{new}")).updates.values()
                assert [name.partition("-")[0] for _, name in update.parts] == ["credentials"]
                assert Kind.LISTENER not in dict(update.resources.keys())
                sent["x-api-key"] = new
                load.let_run()
                live.put(secret("keys", ann=new), keys(clientHeader=f"x-client-{turn}"))
                assert live.get("a.com", headers={"x-api-key": old}).fate == 401
            live.put(route("web", rule("app"), hostnames=["*.com"]))
        assert set(load.fates) == {"app"}
