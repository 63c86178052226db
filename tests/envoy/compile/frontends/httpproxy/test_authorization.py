"""External authorization, against real servers of both protocols."""

import time

import pytest

from isoline.render.output import Kind
from tests.support.configured import compiling
from tests.support.contour_site import Site
from tests.support.httpproxy import (
    HOST,
    Issuer,
    answer,
    extension,
    header,
    networks,
    provider,
    reasons,
    root,
    secure,
    to,
)
from tests.support.ingress import host, ingress, path, tls
from tests.support.servers import GrpcAuthServer, HttpServer, Reply

ALICE = {"authorization": "alice"}
SERVER = {"extensionRef": {"name": "auth"}}
CONTEXTS = pytest.mark.parametrize(
    "policy", [{}, {"authPolicy": {"context": {"k": "v"}}}], ids=["plain", "context"]
)


def only_alice(request):
    return (
        Reply(200, {"x-user": "alice", "x-role": "admin"})
        if request.headers.get("authorization") == "alice"
        else Reply(401)
    )


@pytest.fixture
def auth():
    with GrpcAuthServer(only_alice) as server:
        yield server


@CONTEXTS
@pytest.mark.parametrize("fqdn", ["a.example.com", "*.example.com"])
def test_the_server_decides_for_every_kind_of_route(site, auth, fqdn, policy):
    reference = {"apiVersion": "projectcontour.io/v1alpha1", "namespace": "admin", "name": "auth"}
    routes = to("a"), answer(204, "/own"), to("b", "/open", authPolicy={"disabled": True})
    site.serve(
        extension("admin/auth", auth.port),
        secure(*routes, fqdn=fqdn, authorization={"extensionRef": reference, **policy}),
    )
    for name in "a.example.com", "A.example.com:443":
        forged = {"x-isoline-marks": "0=open/text"}
        assert site.fates("/", "/own", host=name, tls=True, headers=forged) == [401, 401]
        assert site.fates("/open", host=name, tls=True) + site.fates("/", host=name) == ["b", 301]
        assert site.fates("/own", host=name, tls=True, headers=ALICE) == [204]
        seen = site.get(name, tls=True, headers=ALICE).seen["headers"]
        assert seen["x-user"] == "alice"
        assert not [each for each in seen if each.startswith("x-isoline")]
    assert len(auth.requests) == 8


def test_a_routes_context_goes_over_the_hosts(site, auth):
    routes = to("a"), answer(204, "/own", authPolicy={"context": {"role": "admin", "page": "own"}})
    policy = {"context": {"role": "any", "site": "shop"}}
    site.serve(extension("auth", auth.port), secure(*routes, authorization=SERVER | {"authPolicy": policy}))
    site.fates("/", "/own", tls=True)
    assert [each.context for each in auth.requests] == [
        policy["context"],
        {"role": "admin", "site": "shop", "page": "own"},
    ]


@CONTEXTS
@pytest.mark.parametrize(("fail_open", "fate"), [(False, 403), (True, "a")])
@pytest.mark.parametrize("where", ["host", "service"])
def test_a_server_that_takes_too_long(site, auth, silent, policy, fail_open, fate, where):
    auth.behaviour = silent
    own, inherited = ({"responseTimeout": "50ms"}, "1h") if where == "host" else ({}, "50ms")
    server = SERVER | policy | own | {"failOpen": fail_open}
    site.serve(
        extension("auth", auth.port, timeoutPolicy={"response": inherited}),
        secure(to("a"), authorization=server),
    )
    assert site.get(tls=True).fate == fate


@CONTEXTS
def test_a_slow_server_gets_the_time_that_was_set(site, auth, policy):
    auth.behaviour = lambda _: time.sleep(0.3) or Reply()
    site.serve(extension("auth", auth.port), secure(to("a"), authorization=SERVER | policy))
    assert site.get(tls=True).fate == "a"


@CONTEXTS
@pytest.mark.parametrize(
    ("body", "fates", "sent"),
    [
        ({}, ["a", 413], [(b"", "1234")]),
        ({"allowPartialMessage": True, "packAsBytes": True}, ["a", "a"], [(b"1234", "")] * 2),
    ],
    ids=["text", "partial bytes"],
)
def test_the_request_body(site, auth, policy, body, fates, sent):
    server = SERVER | policy | {"withRequestBody": {"maxRequestBytes": 4, **body}}
    site.serve(extension("auth", auth.port), secure(to("a"), authorization=server))
    assert [
        site.get(tls=True, method="POST", body=each, headers=ALICE).fate for each in (b"1234", b"12345")
    ] == fates
    assert [(each.body, each.text) for each in auth.requests] == sent


@pytest.mark.parametrize(
    "copied",
    [{"exact": "X-USER", "ignoreCase": True}, {"prefix": "x-u"}, {"suffix": "er"}, {"contains": "us"}],
    ids=str,
)
def test_an_http_server(site, copied):
    settings = {
        "pathPrefix": "/check",
        "allowedAuthorizationHeaders": [
            {"exact": "X-One", "ignoreCase": True},
            {"prefix": "x-tw"},
            {"suffix": "ree"},
            {"contains": "ou"},
        ],
        "allowedUpstreamHeaders": [copied],
    }
    sent = dict.fromkeys(("x-one", "x-two", "x-three", "x-four", "x-five"), "1")
    with HttpServer("auth", only_alice) as auth:
        server = SERVER | {"serviceType": "http", "httpSettings": settings}
        site.serve(extension("auth", auth.port, protocol="http/1.1"), secure(to("a"), authorization=server))
        assert site.get(tls=True).fate == 401
        seen = site.get(path="/x", tls=True, headers=ALICE | sent).seen["headers"]
        assert seen.keys() & {"x-user", "x-role"} == {"x-user"}
        assert (auth.requests[1].path, sent.keys() - auth.requests[1].headers.keys()) == (
            "/check/x",
            {"x-five"},
        )
        site.put(secure(to("a"), authorization=SERVER | {"serviceType": "http"}))
        assert "x-user" not in site.get(tls=True, headers=ALICE).seen["headers"]


def test_a_missing_server_closes_the_routes_that_need_it(site):
    site.serve(secure(to("a"), to("b", "/open", authPolicy={"disabled": True}), authorization=SERVER))
    assert site.fates("/", "/open", tls=True) == [500, "b"]
    assert reasons(site) == ["AuthError/ExtensionServiceNotFound"]


@CONTEXTS
def test_a_request_that_the_server_sends_elsewhere_meets_that_routes_protections(site, auth, policy):
    issuer = Issuer()
    auth.behaviour = lambda request: Reply(200, {"x-to": request.path[1:], "host": "other.org"})
    require = {"jwtVerificationPolicy": {"require": "main"}}
    site.serve(
        extension("auth", auth.port),
        issuer.secret(),
        secure(to("c"), name="other", fqdn="other.org"),
        secure(
            to("a"),
            to("b", header("x-to", exact="moved")),
            to("b", header("x-to", exact="listed"), ipAllowPolicy=networks("192.0.2.1")),
            to("b", header("x-to", exact="token"), **require),
            to("c", "/stays", **require),
            jwtProviders=[provider()],
            authorization=SERVER | policy,
        ),
    )
    assert site.fates("/", "/moved", "/listed", "/token", "/stays", tls=True) == ["a", "b", 403, 401, 401]
    assert site.fates("/token", "/stays", tls=True, headers=issuer.bearer()) == ["b", "c"]


@CONTEXTS
def test_adding_it_to_one_of_the_plain_hosts_changes_no_listener(site, auth, policy):
    site.serve(extension("auth", auth.port), root(to("a")), root(to("b"), name="other", fqdn="other.org"))
    (update,) = site.put(root(to("a"), authorization=SERVER | policy)).updates.values()
    assert {kind for kind, _ in update.resources} == {Kind.CLUSTER, Kind.ENDPOINTS}
    assert [site.get(name).fate for name in (HOST, "other.org")] == [401, "b"]
    assert (reasons(site), reasons(site, kind="warnings")) == ([], ["AuthError/AuthNotPermitted"])


def test_the_configured_server_covers_https_and_another_namespaces_root_does_not_lift_it(auth):
    with Site(**compiling("globalExtAuth: {extensionService: default/auth}")) as site:
        exempt = {"authPolicy": {"disabled": True}}
        site.serve(
            extension("auth", auth.port),
            ingress("site", host(HOST, path("a")), tls=tls("tls", HOST)),
            root(answer(200, "/guest"), name="team/guest", authorization=exempt),
        )
        for over_tls in False, True:
            assert site.fates("/", tls=over_tls) == [401]
        assert site.fates("/guest") == [200]


@pytest.mark.parametrize("solver", ["/.well-known/acme-challenge", "/.well-known/acme-challenge/token"])
def test_the_exemption_for_acme_leads_to_no_other_path(auth, solver):
    with Site(**compiling("globalExtAuth: {extensionService: default/auth}")) as site:
        annotations = {"kubernetes.io/ingress.allow-http": "false"}
        rules = host(HOST, path("a"), path("a", solver))
        site.serve(extension("auth", auth.port), ingress("site", rules, annotations=annotations))
        token = "/.well-known/acme-challenge/token"
        assert site.fates(token, f"{token}/..%2f..%2f..%2fadmin") == ["a", 400]


def test_the_configured_server_covers_roots_and_ingresses(auth):
    text = "globalExtAuth: {extensionService: default/auth, authPolicy: {context: {k: v}}}"
    with Site(**compiling(text)) as site:
        site.serve(
            extension("auth", auth.port),
            secure(to("a"), to("b", "/open", authPolicy={"disabled": True})),
            root(to("b"), name="exempt", fqdn="exempt.org", authorization={"authPolicy": {"disabled": True}}),
            ingress("other", host("other.org", path("c"))),
        )
        assert site.fates("/", "/open", tls=True) == [401, "b"]
        assert [site.get(name).fate for name in (HOST, "exempt.org", "other.org")] == [301, "b", 401]
        assert [each.context for each in auth.requests] == [{"k": "v"}] * 2
        site.delete("ExtensionService/auth")
        assert [site.get("other.org").fate, site.get(tls=True).fate] == [500, 500]
