"""Clients that a password or a limit spares, told by a trusted proxy's X-Forwarded-For."""

import pytest

from isoline.compile.settings import ContourSettings
from isoline.model.gateways import ClientAddress
from tests.support.credentials import basic, secret, sha1
from tests.support.documents import gateway, route
from tests.support.live import Live
from tests.support.policies import policy, ruled

NETWORKS = ["192.0.2.64/26", "198.51.100.7", "2001:db8::/33", "::5", "3fff::1:0:0:0/80"]
EXEMPT = [
    "192.0.2.64",
    "192.0.2.127",
    "198.51.100.7",
    "2001:db8:7fff::1",
    "2001:db8::",
    "::5",
    "3fff::1:a:b:c",
]
OTHERS = ["192.0.2.128", "198.51.100.70", "2001:db8:8000::1", "c000:240::", "5::", "3fff::2:a:b:c"]


@pytest.fixture(scope="module")
def behind_proxy():
    with Live(contour=ContourSettings(client_address=ClientAddress(trusted_hops=1))) as live:
        yield live


def serve(live, *others, **spec):
    live.become(gateway(), live.backends("app"), route("web", ruled("app")), policy(**spec), *others)


def test_an_exempt_client_needs_no_password_and_has_no_name(behind_proxy):
    fields = {"secretName": "users", "entryPerUser": True, "userHeader": "x-user", "realm": ""}
    serve(
        behind_proxy,
        secret("users", ann=sha1("a") + "\n"),
        basicAuthPolicy=fields | {"exemptClients": NETWORKS},
    )
    for address in EXEMPT:
        answer = behind_proxy.get(headers={"x-forwarded-for": address, "x-user": "eve"})
        assert answer.fate == "app" and b"eve" not in answer.body, address
    for address in OTHERS:
        assert (
            behind_proxy.get(headers={"x-forwarded-for": address}).headers["www-authenticate"]
            == 'Basic realm=""'
        )
    assert behind_proxy.get(headers=basic("ann", "a")).seen["headers"]["x-user"] == "ann"


def test_an_exempt_client_has_no_limit(behind_proxy):
    local = {"requests": 1, "unit": "hour", "per": {"clientAddress": {"exemptClients": NETWORKS}}}
    serve(behind_proxy, rateLimitPolicy={"local": local})
    for address in EXEMPT + OTHERS:
        fates = [behind_proxy.get(headers={"x-forwarded-for": address}).fate for _ in range(2)]
        assert fates == ["app", "app" if address in EXEMPT else 429], address
