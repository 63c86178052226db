"""ClusterTrustBundles as the authorities of backends and of clients."""

import ssl

import pytest

from tests.support.documents import backend, gateway, https, route, rule
from tests.support.features import tls_policy, trust_bundle, trust_bundle_ref
from tests.support.live import eventually
from tests.support.pki import Certificate
from tests.support.servers import HttpServer
from tests.support.world import World

AUTHORITY, STRANGER = Certificate("authority"), Certificate("stranger")
POLICY = tls_policy(caCertificateRefs=[trust_bundle_ref()])


def validating(**fields):
    validation = {"caCertificateRefs": [trust_bundle_ref(**fields)]}
    site = gateway(https(), tls={"frontend": {"default": {"validation": validation}}})
    return site, AUTHORITY.issue("example.com").secret()


def test_a_backend_is_checked_against_the_bundle_as_it_changes(live):
    with HttpServer("app", certificate=AUTHORITY.issue("app.internal")) as server:
        site = gateway(), route("app", rule("app")), backend("app", server.port), POLICY
        live.become(site, trust_bundle(AUTHORITY.pem, version="v1beta1"))
        assert live.get().fate == "app"
        live.put(trust_bundle(STRANGER.pem))
        assert live.get().fate == 503
        for broken in [trust_bundle("")], [trust_bundle("not PEM")], []:
            live.become(site, broken)
            assert live.get().fate == 500
            assert live.verdicts("BackendTLSPolicy/policy") == {
                "Accepted": "False/NoValidCACertificate",
                "ResolvedRefs": "False/InvalidCACertificateRef",
            }


def test_clients_are_checked_against_the_bundle(live):
    clients = {"trusted": AUTHORITY.issue("client"), "untrusted": STRANGER.issue("client"), "none": None}

    def is_served(certificate):
        try:
            return live.get(tls=True, certificate=certificate).fate == "app"
        except (ssl.SSLError, ConnectionError):
            return False

    site = validating(), live.backends("app"), route("app", rule("app"))
    for bundle, admitted in ([trust_bundle(AUTHORITY.pem)], ["trusted"]), ([], []):
        live.become(site, bundle)
        eventually(lambda want=admitted: [name for name, each in clients.items() if is_served(each)] == want)


@pytest.mark.parametrize("fields", [{"namespace": "default"}, {"name": "absent"}])
def test_a_bad_reference_closes_the_listener(fields):
    world = World(validating(**fields), trust_bundle(AUTHORITY.pem))
    verdicts = world.verdicts("Gateway/gateway", listener="https")
    assert verdicts["Accepted"] == "False/NoValidCACertificate"
    assert verdicts["ResolvedRefs"] == "False/InvalidCACertificateRef"
