"""Holes that Contour or Envoy once had. Each test is named for what must hold instead."""

import h2.connection
import pytest

from isoline.compile.settings import ContourSettings
from isoline.identity import Ref
from tests.envoy.compile.frontends.httpproxy.test_tls import ALICE, CA, FALLBACK, NEIGHBOUR, over_tls
from tests.support import documents as d
from tests.support import httpproxy as h
from tests.support.configured import configured
from tests.support.contour_site import CERTIFICATE, Site
from tests.support.docs import DOCS
from tests.support.ingress import host, ingress, path, tls
from tests.support.live import eventually
from tests.support.servers import GrpcAuthServer, HttpServer, Reply
from tests.support.world import World

NOBODY = h.networks("192.0.2.1")
OWN_POD = ["localhost", "localhost.", "a.localhost", "localhost.localdomain", "127.0.0.1", "127.1", "0.0.0.0"]


@pytest.fixture(scope="module")
def site():
    with Site(contour=ContourSettings(fallback_certificate=Ref("Secret", "default", "fallback"))) as instance:
        yield instance


@pytest.mark.parametrize("name", [*OWN_POD, "169.254.0.1", "2130706433"])
def test_nothing_in_a_cluster_can_be_pointed_at_the_proxys_own_pod(name):
    """CVE-2021-32783. This only compiles: nothing is sent anywhere."""
    keys = {"name": "main", "default": True, "remoteJWKS": {"uri": f"http://{name}/keys"}}
    world = World(
        CERTIFICATE.secret(),
        d.service("outside", type="ExternalName", externalName=name),
        h.root(h.to("outside")),
        h.secure(h.answer(204), name="keys", fqdn="keys.org", jwtProviders=[keys]),
        from_files=False,
    )
    assert h.reasons(world) == ["ServiceError/ServiceUnresolvedReference"]
    assert h.reasons(world, "keys") == ["JWTVerificationError/RemoteJWKSURIInvalid"]
    assert not [
        key for each in world.first_changes.updates.values() for key in each.resources if "Cluster" in key[0]
    ]


@pytest.mark.parametrize(("enabled", "state"), [(False, "invalid"), (True, "valid")])
def test_external_names_are_off_until_enabled(enabled, state):
    service = d.service("outside", type="ExternalName", externalName="app.example.org")
    assert h.state(World(service, h.root(h.to("outside")), from_files=False, external_names=enabled)) == state


@pytest.mark.parametrize("text", ['/"..(1+1).."', "/'..(1+1)..'", "/]]..(1+1)..[[", "/%1%%\\", "/{{.}}"])
def test_a_cookies_path_is_data_and_never_code(site, text):
    """CVE-2026-41246."""
    policy = {"cookieRewritePolicies": [{"name": "id", "pathRewrite": {"value": text}}]}
    with HttpServer("app", lambda _: Reply(200, {"set-cookie": "id=1"})) as app:
        site.serve(
            d.backend("app", app.port), h.root(h.to("app", **policy), h.to(h.service("app", **policy), "/s"))
        )
        assert [site.get(path=each).headers["set-cookie"] for each in ("/", "/s")] == [
            f"id=1; Path={text}"
        ] * 2


@pytest.mark.parametrize("sni", [None, "unknown.org", "neighbour.org"])
def test_the_fallback_certificate_is_no_way_around_a_protection(site, sni):
    """GHSA-g3xr-5w5j-w4q4."""
    fallback, providers = {"enableFallbackCertificate": True}, [h.provider(default=True)]
    site.serve(
        NEIGHBOUR,
        FALLBACK.secret("fallback"),
        h.Issuer().secret(),
        h.secure(h.to("a"), tls=fallback, jwtProviders=providers),
        h.secure(h.to("a"), name="tokens", fqdn="tokens.org", jwtProviders=providers),
        h.secure(h.to("a"), name="listed", fqdn="listed.org", tls=fallback, ipAllowPolicy=NOBODY),
    )
    assert h.reasons(site) == ["TLSError/TLSIncompatibleFeatures"]
    fates = [over_tls(site, name, sni=sni) for name in (h.HOST, "tokens.org", "listed.org")]
    assert fates[0] in (404, 421)
    assert fates[1:] == [421, 421 if sni == "neighbour.org" else 403]


def test_a_route_can_turn_on_the_authorization_that_its_host_turned_off(site):
    """GHSA-cf57-xf33-fg5h."""
    with GrpcAuthServer(lambda _: Reply(401)) as auth:
        site.serve(
            h.extension("auth", auth.port),
            h.secure(
                h.to("a"),
                h.to("a", "/on", authPolicy={"disabled": False}),
                h.to("a", "/context", authPolicy={"context": {"k": "v"}}),
                authorization={"extensionRef": {"name": "auth"}, "authPolicy": {"disabled": True}},
            ),
        )
        assert site.fates("/", "/on", "/context", tls=True) == ["a", 401, 401]


def test_a_route_gets_only_the_endpoints_of_its_own_namespace(site):
    """CVE-2021-25740. What an EndpointSlice may hold is up to RBAC, as the manual says."""
    site.serve(h.root(h.to("a")), d.endpoint_slice("team/a", site.echo_port("c")))
    assert set(site.fates(*["/"] * 10)) == {"a"}
    assert "Write EndpointSlices" in (DOCS / "security.md").read_text()


@pytest.mark.parametrize("name", [h.HOST, "EXAMPLE.com", "example.com:443"])
def test_another_hosts_connection_is_no_way_around_client_certificates(site, name):
    site.serve(
        CA,
        NEIGHBOUR,
        h.secure(h.to("a"), tls={"clientValidation": {"caSecret": "ca"}}),
        h.secure(h.to("c"), name="wild", fqdn="*.com"),
        ingress("guest", host(h.HOST, path("b", "/guest")), tls=tls("tls", h.HOST)),
    )
    for each in "/", "/guest":
        assert over_tls(site, name, path=each, sni=h.HOST) is None
        assert [over_tls(site, name, path=each, sni=sni) for sni in ("neighbour.org", "a.com")] == [
            421,
            421,
        ]
        assert site.get(name, each).fate not in ("a", "b")
    assert over_tls(site, name, sni=h.HOST, certificate=ALICE) == "a"


def guarded(live):
    return live.backends("a"), h.root(h.to("a"), h.to("a", "/admin", ipAllowPolicy=NOBODY))


def test_dots_and_slashes_are_no_way_around_a_path_rule(site):
    """CVE-2019-9901."""
    site.become(guarded(site))
    assert set(site.fates("/x/../admin", "/./admin", "//admin", "/x/%2e%2e/admin", "/%61dmin")) == {403}


def test_parameters_and_escapes_are_no_way_around_a_prefix(site):
    prefixes = "/admin", "/a/b", "/files/", "/users:purge"
    site.serve(h.root(h.to("a"), *(h.to("a", each, ipAllowPolicy=NOBODY) for each in prefixes)))
    checked = ["/admin;x", "/a/bc", "/files/;x", "/users:purge"]
    refused = ["/;x/admin", "/a;x/b", "/a/;/bc", "/a;x%2fb", "/files;x/secret", "/users%3Apurge"]
    others = ["/a;x/c", "/a;b", "/files;x", "/x;/admin"]
    paths = checked + refused + others
    assert site.fates(*paths) == [403] * len(checked) + [400] * len(refused) + ["a"] * len(others)


@pytest.mark.parametrize("by", ["token", "certificate"])
def test_plain_http_is_no_way_around_a_path_rule(site, by):
    """There the protected route is only a redirect, and an open one leads to the same backend."""
    admin = h.to("a", "/admin", jwtVerificationPolicy={"require": "main"} if by == "token" else {})
    checks = {"clientValidation": {"caSecret": "ca"}} if by == "certificate" else {}
    secrets = h.Issuer().secret(), CA
    fields = {"jwtProviders": [h.provider()], "tls": checks}
    site.serve(*secrets, h.secure(h.to("a", permitInsecure=True), admin, **fields))
    assert site.fates("/", "/admin", "/x/..%2Fadmin", "/%2Fadmin") == ["a", 301, 400, 400]

    challenges = "/.well-known/acme-challenge"
    site.serve(*secrets, h.secure(admin, **fields), ingress("solver", host(h.HOST, path("a", challenges))))
    assert site.fates(f"{challenges}/token", f"{challenges}/..%2F..%2Fadmin") == ["a", 400]


@pytest.mark.parametrize(("action", "status"), [("keep", 400), ("reject", 400), ("redirect", 307)])
def test_escaped_slashes_are_no_way_around_a_path_rule(action, status):
    """CVE-2021-29492."""
    with configured(f"escapedSlashes: {action}") as live:
        live.become(guarded(live))
        assert [live.get(path=f"/x{each}..{each}admin").fate for each in ("%2F", "%5c")] == [status] * 2
        assert {live.get(path=each).fate for each in ("/x/..;/admin", "/%2Fadmin")} <= {status, 400, 403}


@pytest.mark.parametrize(
    ("guard", "status"),
    [(h.answer(403, "/admin"), 403), (h.to("a", "/admin", ipAllowPolicy=h.networks("nonsense")), 500)],
    ids=["a plain refusal", "a broken protection"],
)
def test_escaped_slashes_are_no_way_around_a_rule_that_lets_nobody_in(site, guard, status):
    site.become(site.backends("a"), h.root(h.to("a"), guard))
    assert site.fates("/admin", "/%2Fadmin", "/x/..%2Fadmin", "/x%2Fadmin") == [status, 400, 400, "a"]


def test_a_connection_that_only_resets_its_requests_is_closed():
    """CVE-2023-44487, with a few hundred requests."""
    with configured("listener: {http2-max-concurrent-streams: 10, max-requests-per-io-cycle: 5}") as live:
        live.become(guarded(live))
        client = h2.connection.H2Connection()
        client.initiate_connection()
        request = {":method": "GET", ":scheme": "http", ":authority": h.HOST, ":path": "/"}
        for stream in range(1, 1200, 2):
            client.send_headers(stream, request.items())
            client.reset_stream(stream)
        with live.connect() as connection:
            connection.sendall(client.data_to_send())
            eventually(lambda: ": 1" in live.admin("/stats?filter=too_many_premature_resets"))
        assert live.get().fate == "a"
