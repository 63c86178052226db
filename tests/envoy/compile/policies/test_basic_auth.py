"""Passwords, as clients and backends see them."""

import itertools
import os
import signal
import sys

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.client import exchange
from tests.support.credentials import APR1_PEAR, basic, bcrypted, htpasswd, secret, sha1
from tests.support.documents import gateway, route, rule
from tests.support.live import Live
from tests.support.load import Load
from tests.support.policies import policy, ruled
from tests.support.run import children_of, command_of

LONG = "long " * 20
PASSWORDS = {"ann": "apple", "bob": "pear", "cy": "a:b c", "zoë m": "pæra", "dee": LONG, "eve": ""}
USERS = htpasswd(
    ann=sha1("apple"),
    bob=APR1_PEAR,
    **{user: bcrypted(password) for user, password in list(PASSWORDS.items())[2:]},
)


def serve(live, users=USERS, **fields):
    web = route("web", ruled("app"), rule("app", prefix="/plain"))
    passwords = policy(basicAuthPolicy={"secretName": "users", **fields})
    live.become(gateway(), live.backends("app"), web, users, passwords)


def verifier_socket(live):
    (path,) = live.fleet._folder.glob("*/verify.sock")
    return path


@pytest.mark.parametrize(("user", "password"), PASSWORDS.items(), ids=list(PASSWORDS))
def test_only_the_right_password_gets_in(live, user, password):
    serve(live)
    tries = [f"x{password}", password, password, f"x{password}", "fig"]
    assert [live.get(headers=basic(user, each)).fate for each in tries] == [401, "app", "app", 401, 401]
    request = parse_request(
        "example.com", headers=["Authorization: " + basic(user, password)["Authorization"]]
    )
    assert explain(live.model, request).status is None


@pytest.mark.parametrize(
    "headers",
    [
        {},
        *(basic(user, "apple") for user in ("nobody", "", "Ann", "ann\0", "ann\0x", "settings")),
        *({"Authorization": each} for each in ("Basic", "Basic !", "Basic Y", "Basic YW5u", "Basic /w==")),
        {"Authorization": "Bearer YW5uOmFwcGxl"},
        basic("ann", "apple") | {"AUTHORIZATION": "Basic YW5uOmFwcGxl"},
    ],
    ids=str,
)
def test_a_request_with_no_known_user_is_asked_for_one(live, headers):
    serve(live, realm="Staff 100%")
    answer = live.get(headers=headers)
    assert (answer.status, answer.headers["www-authenticate"]) == (401, 'Basic realm="Staff 100%"')
    request = parse_request("example.com", headers=[f"{name}: {value}" for name, value in headers.items()])
    assert explain(live.model, request).status == 401


@pytest.mark.parametrize("password", ["", "apple\0", "x" * 40_000, sha1("apple")], ids=len)
def test_an_odd_password_is_wrong(live, password):
    serve(live)
    assert [live.get(headers=basic(user, password)).fate for user in ("ann", "bob", "cy")] == [401] * 3


def test_the_backend_gets_the_name_and_the_password_only_if_the_policy_asks(live):
    def seen():
        headers = live.get(headers=basic("ann", "apple") | {"x_user": "bob"}).seen["headers"]
        return {name.lower() for name in headers} & {"authorization", "x-user", "x_user"}, headers.get(
            "x-user"
        )

    serve(live)
    assert seen() == ({"x_user"}, None)
    serve(live, userHeader="x-user", forwardPassword=True)
    assert seen() == ({"authorization", "x-user"}, "ann")


@pytest.mark.parametrize(
    "hashed", [sha1("pear"), APR1_PEAR, bcrypted("pear")], ids=["sha1", "apr1", "bcrypt"]
)
def test_an_unknown_user_does_not_get_in_with_a_known_users_password(live, hashed):
    serve(live, htpasswd(bob=hashed))
    assert [live.get(headers=basic(user, "pear")).fate for user in ("x", "bob", "x")] == [401, "app", 401]


def test_a_changed_password_is_not_remembered(live):
    serve(live)
    assert {live.get(headers=basic("ann", "apple")).fate for _ in range(10)} == {"app"}
    live.put(htpasswd(ann=bcrypted("fig")))
    assert {live.get(headers=basic("ann", "apple")).fate for _ in range(10)} == {401}
    assert [live.get(headers=each).fate for each in (basic("ann", "fig"), basic("bob", "pear"))] == [
        "app",
        401,
    ]


def test_a_password_and_a_key_must_both_pass(live):
    serve(live)
    both = policy(basicAuthPolicy={"secretName": "users"}, apiKeyPolicy={"secretName": "keys"})
    live.put(both, secret("keys", app="fig"))
    password, key = basic("ann", "apple"), {"x-api-key": "fig"}
    assert [live.get(headers=each).fate for each in (password, key, password | key)] == [401, 401, "app"]


def test_guessing_keeps_nobody_else_out(live):
    serve(live, htpasswd(ann=bcrypted("apple", 7), **{f"user{n}": bcrypted("fig") for n in range(3)}))
    guesses = map(str, itertools.count())
    with Load(*[lambda: live.get(headers=basic("ann", next(guesses))).fate] * 6) as load:
        assert live.get(path="/plain").fate == "app"
        assert [live.get(headers=basic(f"user{n}", "fig")).fate for n in range(3)] == ["app"] * 3
    assert set(load.fates) == {401}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_verifier_runs_only_when_needed_and_without_it_nobody_new_gets_in():
    def verifiers():
        return {pid for pid in children_of(os.getpid()) if "provision.verifier" in command_of(pid)}

    others = verifiers()
    with Live() as live:
        serve(live)
        assert live.get().fate == 401
        assert verifiers() == others
        with live.connect() as client:  # A connection stays with the worker that remembers its password.
            assert exchange(client, "example.com", headers=basic("ann", "apple")).fate == "app"
            (first,) = verifiers() - others
            os.kill(first, signal.SIGKILL)
            assert live.get(headers=basic("bob", "pear")).fate == "app"
            verifier_socket(live).unlink()
            assert live.get(headers=basic("cy", "a:b c")).fate == 500
            assert live.get(headers=basic("nobody", "a:b c")).fate == 500  # It is verified like any user.
            assert exchange(client, "example.com", headers=basic("ann", "apple")).fate == "app"
    assert verifiers() == others
