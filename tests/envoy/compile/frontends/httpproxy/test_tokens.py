"""JSON Web Tokens."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.support.httpproxy import (
    Issuer,
    answer,
    base64url,
    include,
    opaque,
    provider,
    proxy,
    reasons,
    secure,
    to,
)
from tests.support.live import eventually
from tests.support.pki import Certificate
from tests.support.servers import HttpServer, Reply

MAIN, OTHER = Issuer(), Issuer()
KEYS = MAIN.secret(), OTHER.secret("other")


def publishing(issuer):
    return lambda _: Reply(body=json.dumps({"keys": [issuer.key]}).encode())


def remote(port, scheme="http", host="127.0.0.1", **fields):
    keys = {"uri": f"{scheme}://{host}:{port}/keys?v=1", "timeout": "10s", **fields}
    return secure(to("a"), jwtProviders=[{"name": "main", "default": True, "remoteJWKS": keys}])


@pytest.mark.parametrize("fqdn", ["a.example.com", "*.example.com"])
def test_each_route_needs_the_token_of_its_provider(site, fqdn):
    site.serve(
        KEYS,
        secure(
            to("a"),
            to("b", "/other", jwtVerificationPolicy={"require": "other"}),
            to("c", "/open", jwtVerificationPolicy={"disabled": True}),
            to("c", "/unknown", jwtVerificationPolicy={"require": "unknown"}),
            includes=[include("child", "/child")],
            jwtProviders=[provider(default=True), provider("other", "other")],
            fqdn=fqdn,
        ),
        proxy("child", answer(204)),
    )
    paths = "/", "/child", "/other", "/open", "/unknown"
    assert [
        site.fates(*paths, host="A.example.com", tls=True, headers=each)
        for each in ({}, MAIN.bearer(), OTHER.bearer())
    ] == [
        [401, 401, 401, "c", 500],
        ["a", 204, 401, "c", 500],
        [401, 401, "b", "c", 500],
    ]
    assert reasons(site) == ["JWTVerificationError/JWTProviderNotDefined"]


def test_claims(site):
    site.serve(
        KEYS, secure(to("a"), jwtProviders=[provider(default=True, issuer="me", audiences=["x", "y"])])
    )
    claims = {"iss": "me", "aud": "y"}
    changes = {}, {"iss": "you"}, {"aud": "z"}, {"exp": 1000}
    assert [site.get(tls=True, headers=MAIN.bearer(**claims | each)).fate for each in changes] == [
        "a",
        401,
        403,
        401,
    ]


@pytest.mark.parametrize("forward", [False, True])
def test_the_token_is_removed_unless_forwarded(site, forward):
    site.serve(KEYS, secure(to("a"), jwtProviders=[provider(default=True, forwardJWT=forward)]))
    assert ("authorization" in site.get(tls=True, headers=MAIN.bearer()).seen["headers"]) == forward


def test_a_route_that_permits_plain_http_is_checked_there_too(site):
    site.serve(
        KEYS, secure(to("a", permitInsecure=True), to("a", "/tls"), jwtProviders=[provider(default=True)])
    )
    assert site.fates("/", "/tls") + site.fates("/", headers=MAIN.bearer()) == [401, 301, "a"]
    assert reasons(site, kind="warnings") == ["RouteError/InsecureRoute"]


def number(value):
    return base64url(value.to_bytes((value.bit_length() + 7) // 8))


def test_envoy_takes_every_key_set_that_is_not_reported(site):
    point = ec.generate_private_key(ec.SECP256R1()).public_key().public_numbers()
    modulus = rsa.generate_private_key(65537, 2048).public_key().public_numbers().n
    good = [
        {"kty": "RSA", "n": number(modulus), "e": "AQAB", "alg": "PS256", "kid": "1"},
        {"kty": "EC", "crv": "P-256", "x": number(point.x), "y": number(point.y)},
        {"kty": "oct", "k": "c2VjcmV0"},
        MAIN.key,
    ]
    damaged = [
        key | {name: value} for key in good for name in key for value in ("", "AA", "A", "é", 1, [], "AQAB=")
    ]
    for keys, is_good in [(good, True), ([*damaged, None, {}], False)]:
        hosts = [
            [
                opaque(f"k{n}", "jwks", json.dumps({"keys": [key]})),
                secure(
                    to("a"),
                    name=f"r{n}",
                    fqdn=f"h{n}.org",
                    jwtProviders=[provider(secret=f"k{n}", default=True)],
                ),
            ]
            for n, key in enumerate(keys)
        ]
        site.serve(hosts)
        fates = [(site.get(f"h{n}.org", tls=True).fate, *reasons(site, f"r{n}")) for n in range(len(keys))]
        assert set(fates) == {(401,)} | (
            set() if is_good else {(500, "JWTVerificationError/LocalJWKSInvalid")}
        )


def test_remote_keys_are_fetched_and_kept_for_a_while(site):
    with HttpServer("keys", publishing(MAIN)) as server:
        site.serve(remote(server.port))
        assert [site.get(tls=True, headers=each.bearer()).fate for each in (MAIN, OTHER, MAIN)] == [
            "a",
            401,
            "a",
        ]
        assert {each.path for each in server.requests} == {"/keys?v=1"}
        assert len(server.requests) <= 2  # Each of Envoy's workers may fetch once.
        site.serve(remote(server.port, cacheDuration="100ms"))
        assert site.get(tls=True, headers=MAIN.bearer()).fate == "a"
        server.behaviour = publishing(OTHER)
        eventually(lambda: site.get(tls=True, headers=OTHER.bearer()).fate == "a")


def test_a_fetch_that_takes_too_long_refuses_the_request(site, silent):
    with HttpServer("keys", silent) as server:
        site.serve(remote(server.port, timeout="50ms"))
        assert site.get(tls=True, headers=MAIN.bearer()).fate == 401


@pytest.mark.parametrize(("name", "fate"), [(None, 401), ("keys.internal", "a"), ("other.internal", 401)])
def test_the_key_server_is_verified_against_the_named_authority(site, name, fate):
    authority = Certificate("authority")
    validation = (
        {"validation": {"caSecret": "ca", "subjectName": name, "subjectNames": [name, "x.org"]}}
        if name
        else {}
    )
    with HttpServer("keys", publishing(MAIN), certificate=authority.issue("keys.internal")) as server:
        site.serve(opaque("ca", "ca.crt", authority.pem), remote(server.port, "https", **validation))
        assert site.get(tls=True, headers=MAIN.bearer()).fate == fate


@pytest.mark.parametrize(("family", "fate"), [("v4", "a"), ("v6", 401)])
def test_the_family_of_the_key_servers_address(site, family, fate):
    with HttpServer("keys", publishing(MAIN)) as server:
        site.serve(remote(server.port, host="localhost", dnsLookupFamily=family))
        assert site.get(tls=True, headers=MAIN.bearer()).fate == fate
