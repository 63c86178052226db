"""A conversion under a Gateway's baseline."""

from tests.support.conversion import convert
from tests.support.documents import gateway, service
from tests.support.httpproxy import root, to
from tests.support.policies import addresses, attached, setting, target

SITE = [gateway(name="isoline"), service("app"), root(to("app"))]
SPEC = {"ipDenyPolicy": addresses("192.0.2.0/24"), "responseHeadersPolicy": setting(x_edge="1")}


def test_the_baseline_is_not_copied_into_the_new_routes():
    converted = convert(SITE, attached("baseline", target("isoline"), **SPEC))
    assert (converted.status, converted.kept) == (0, [])
    assert converted.text.count("192.0.2.0/24") == converted.text.count("x-edge") == 1


def test_an_object_that_would_lose_its_exception_stays():
    lifted = [{"kind": "HTTPProxy", "name": "root"}]
    converted = convert(SITE, attached("baseline", target("isoline"), exceptions=lifted, **SPEC))
    assert converted.kept == ["default/root"]
