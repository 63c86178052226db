"""What is said of a key pair is what a real Envoy, and a peer that verifies, make of it."""

import http.client
import ssl
from datetime import UTC, datetime

from isoline.analyze.lint.certificates import certificate_warnings
from isoline.identity import Ref
from tests.support import client
from tests.support.bare_envoy import bare_envoy, key_pair
from tests.support.documents import document, gateway, route
from tests.support.features import tls_policy, xbackend, xbackend_ref
from tests.support.httpproxy import secure, state, to
from tests.support.key_pair_kinds import ROOT, key_pairs
from tests.support.live import Live
from tests.support.pki import Certificate, client_context
from tests.support.servers import HttpServer

PAIRS = key_pairs(seed=1, mixtures=60)
OTHER_PEERS_REFUSE = ("many peers refuse", "browsers refuse", "not followed by its issuer")
"""Warnings of what OpenSSL, the peer in these tests, may let pass."""


def secret(position, pair):
    return document("v1", "Secret", f"n{position}", stringData={"tls.crt": pair.chain, "tls.key": pair.key})


def works(connect, position, context=None):
    host = f"n{position}.example.com"
    try:
        with (
            connect(position) as plain,
            context.wrap_socket(plain, server_hostname=host) if context else plain as connection,
        ):
            return client.exchange(connection, host).fate == "app"
    except (OSError, http.client.HTTPException):
        return False


def warnings_of(live):
    found = {position: [] for position in range(len(PAIRS))}
    for each in live.on_loop(lambda: list(certificate_warnings(live.model, datetime.now(UTC)))):
        found[int(each.origin.ref.name[1:])].append(each.message)
    return found


def disagreement(loaded, accepted, verified, warnings):
    """More is accepted than Envoy loads, since a key pair is written afresh for it."""
    if loaded and not accepted:
        return "is refused, though Envoy can use it"
    if accepted and not verified and not warnings:
        return "gets no warning, though it does not verify"
    if verified and (wrong := [w for w in warnings if not any(text in w for text in OTHER_PEERS_REFUSE)]):
        return f"verifies, despite {wrong}"
    return None


def test_towards_clients():
    anyone, verifier = client_context(), ssl.create_default_context(cadata=ROOT.pem)
    verifier.hostname_checks_common_name = False
    contexts = [key_pair(each.chain, each.key) for each in PAIRS]
    with HttpServer("app") as server, bare_envoy(server.port, contexts) as connect:
        loaded = [works(connect, position, anyone) for position in range(len(PAIRS))]
    assert 0 < sum(loaded) < len(PAIRS)

    with Live() as live:
        hosts = [
            secure(to("app"), name=f"n{n}", fqdn=f"n{n}.example.com", tls={"secretName": f"n{n}"})
            for n in range(len(PAIRS))
        ]
        live.become(live.backends("app"), hosts, [secret(*each) for each in enumerate(PAIRS)])
        warnings, wrong = warnings_of(live), {}
        for n, pair in enumerate(PAIRS):
            accepted = state(live, f"n{n}") == "valid"
            assert works(lambda _: live.connect(443), n, anyone) == accepted, pair.kind
            verified = works(lambda _: live.connect(443), n, verifier)
            wrong[pair.kind] = disagreement(loaded[n], accepted, verified, warnings[n])
    assert {kind: why for kind, why in wrong.items() if why} == {}


def test_towards_backends():
    authority = Certificate("authority")
    contexts = [key_pair(each.chain, each.key) for each in PAIRS]
    with (
        HttpServer("app", certificate=authority.issue("app.internal"), clients=ROOT) as server,
        Live() as live,
    ):
        with bare_envoy(server.port, contexts, "Upstream") as connect:
            loaded = [works(connect, position) for position in range(len(PAIRS))]
        assert 0 < sum(loaded) < len(PAIRS)

        site = [gateway(), authority.config_map()]
        for n, pair in enumerate(PAIRS):
            tls = {"mode": "ClientAndServer", "clientCertificateRef": {"name": f"n{n}"}}
            tls["validation"] = tls_policy()["spec"]["validation"]
            outside = xbackend("localhost", server.port, tls=tls)
            outside["metadata"]["name"] = f"n{n}"
            rule = {"backendRefs": [xbackend_ref() | {"name": f"n{n}"}]}
            site += secret(n, pair), outside, route(f"n{n}", rule, hostnames=[f"n{n}.example.com"])
        live.become(site)
        in_use = {key[1] for key, _ in live.model.key_pairs.items()}
        warnings, wrong = warnings_of(live), {}
        for n, pair in enumerate(PAIRS):
            accepted, verified = (
                Ref("Secret", "default", f"n{n}") in in_use,
                works(lambda _: live.connect(), n),
            )
            wrong[pair.kind] = disagreement(loaded[n], accepted, verified, warnings[n])
    assert {kind: why for kind, why in wrong.items() if why} == {}
