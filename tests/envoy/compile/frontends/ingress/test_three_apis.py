"""Each pair of Gateway API, HTTPProxy and Ingress on one host."""

import itertools

import pytest

from tests.support.documents import gateway, https, listener, route, rule
from tests.support.ingress import host, ingress, path, simple_proxy, tls
from tests.support.pki import Certificate
from tests.support.tls import handshake

APP = "app.example.com"
TOKEN = "/.well-known/acme-challenge/token"
APIS = ("HTTPRoute", "HTTPProxy", "Ingress")
"""From the highest rank down."""
RANKED_PAIRS = list(itertools.combinations(APIS, 2))
AUTHORITY = Certificate("authority")
CERTIFICATES = {api: AUTHORITY.issue(APP) for api in APIS}
PARENT = [{"name": "isoline"}]
OWN_CERTIFICATES = listener("https", 443, "projectcontour.io/https")


def claim(api, hostname, *prefixes, secure=False):
    """An object named `web` that sends the prefixes to the Service named for its API."""
    service = secret = api.lower()
    if api == "HTTPRoute":
        return route(
            "web", *(rule(service, each) for each in prefixes), hostnames=[hostname], parentRefs=PARENT
        )
    if api == "HTTPProxy":
        return simple_proxy("web", hostname, dict.fromkeys(prefixes, service), secret if secure else None)
    paths = (path(service, each) for each in prefixes)
    return ingress("web", host(hostname, *paths), tls=tls(secret, hostname) if secure else [])


def stage(live, *documents, secure=OWN_CERTIFICATES):
    secrets = [certificate.secret(api.lower()) for api, certificate in CERTIFICATES.items()]
    services = live.backends("solver", *map(str.lower, APIS))
    live.become(gateway(listener(), secure, name="isoline"), services, secrets, documents)


@pytest.mark.parametrize(("winner", "loser"), RANKED_PAIRS)
def test_rules_merge_and_the_higher_api_wins_an_identical_match(live, winner, loser):
    stage(live, claim(winner, APP, "/", "/a/deep"), claim(loser, APP, "/", "/a"))
    assert [live.get(APP, each).fate for each in ("/", "/a/deep/x", "/a/x")] == [
        api.lower() for api in (winner, winner, loser)
    ]
    (told,) = live.findings(f"{loser}/web")
    assert f"loses to an identical match in {winner}/default/web" in told
    assert live.findings(f"{winner}/web") == []


@pytest.mark.parametrize(("exact", "wild"), list(itertools.permutations(APIS, 2)))
def test_an_exact_host_goes_before_a_wildcard(live, exact, wild):
    stage(live, claim(exact, APP, "/shared"), claim(wild, "*.example.com", "/", "/shared/deep"))
    assert live.get(APP, "/shared/deep").fate == exact.lower()
    assert live.get("other.example.com", "/shared/deep").fate == wild.lower()
    falls_through = "HTTPRoute" in (exact, wild) and exact != "HTTPProxy"
    assert live.get(APP, "/else").fate == (wild.lower() if falls_through else 404)


@pytest.mark.parametrize(("higher", "lower"), RANKED_PAIRS)
def test_only_gateway_api_takes_more_than_one_label_of_a_shared_wildcard(live, higher, lower):
    stage(live, claim(higher, "*.example.com", "/higher"), claim(lower, "*.example.com", "/lower"))
    assert [live.get(APP, each).fate for each in ("/higher", "/lower")] == [higher.lower(), lower.lower()]
    deeper = [live.get(f"a.{APP}", each).fate for each in ("/higher", "/lower")]
    assert deeper == ["httproute" if higher == "HTTPRoute" else 404, 404]


@pytest.mark.parametrize(("winner", "loser"), RANKED_PAIRS)
def test_the_higher_api_has_the_certificate_and_both_are_served_under_it(live, winner, loser):
    secure = https(secret="httproute", hostname=APP) if winner == "HTTPRoute" else OWN_CERTIFICATES
    stage(live, claim(winner, APP, "/a", secure=True), claim(loser, APP, "/b", secure=True), secure=secure)
    assert handshake(live, APP).certificate == CERTIFICATES[winner].der
    assert [live.get(APP, each, tls=True).fate for each in ("/a", "/b")] == [winner.lower(), loser.lower()]
    assert any("loses this host's TLS connections" in each for each in live.findings(f"{loser}/web"))


def redirecting(api):
    if api == "HTTPRoute":
        to_https = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 301}}
        return route("web", rule(filters=[to_https]), hostnames=[APP], parentRefs=PARENT)
    if api == "HTTPProxy":
        return claim(api, APP, "/", secure=True)
    annotations = {"ingress.kubernetes.io/force-ssl-redirect": "true"}
    return ingress("web", host(APP, path("ingress")), tls=tls("ingress", APP), annotations=annotations)


SOLVERS = {
    "exact Ingress": ingress("solver", host(APP, path("solver", TOKEN, "Exact"))),
    "older Ingress": ingress("solver", host(APP, path("solver", TOKEN, "ImplementationSpecific"))),
    "HTTPRoute": route(
        "solver",
        rule("solver", matches=[{"path": {"type": "Exact", "value": TOKEN}}]),
        hostnames=[APP],
        parentRefs=PARENT,
    ),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("site", APIS)
def test_the_solver_of_cert_manager_beats_the_redirect_to_https(live, site, solver):
    stage(live, redirecting(site), SOLVERS[solver])
    assert [live.get(APP, each).fate for each in (TOKEN, "/")] == ["solver", 301]


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_solver_works_before_the_certificate_exists(live, solver):
    stage(live, simple_proxy("web", APP, {"/": "httpproxy"}, "not-yet-issued"), SOLVERS[solver])
    assert live.get(APP, TOKEN).fate == "solver"
    assert live.get(APP, "/").fate != "httpproxy"


@pytest.mark.parametrize("guest", ["HTTPRoute", "Ingress"])
def test_the_protections_of_an_httpproxy_cover_the_other_rules_on_its_host(live, guest):
    nobody = [{"source": "Peer", "cidr": "192.0.2.1"}]
    stage(
        live, simple_proxy("web", APP, {"/": "httpproxy"}, ipAllowPolicy=nobody), claim(guest, APP, "/guest")
    )
    assert live.get(APP, "/guest").fate == 403
    assert any("is covered by the host-wide policies" in each for each in live.findings(f"{guest}/web"))
