"""ingress-nginx's address lists, CORS, authentication, limits and error pages."""

import ssl

import pytest

from isoline.compile.settings import ContourSettings, IngressNginxSettings
from isoline.identity import Ref
from tests.support.credentials import basic, htpasswd, secret, sha1
from tests.support.documents import backend, document, service
from tests.support.ingress import host, ingress, ingress_class, path, tls
from tests.support.live import Live, eventually
from tests.support.pki import Certificate
from tests.support.servers import HttpServer, Reply

AUTH_URL = "http://auth.login.svc.cluster.local/check"
AUTHORITY = Certificate("authority")
INTERMEDIATE = AUTHORITY.issue("intermediate", is_authority=True)
USERS = htpasswd(ann=sha1("apple"))
PASSWORD = {"auth_type": "basic", "auth_secret": "users"}


@pytest.fixture(scope="module")
def live():
    settings = IngressNginxSettings(
        config_map=Ref("ConfigMap", "default", "controller"), default_backend=Ref("Service", "edge", "pages")
    )
    with Live(contour=ContourSettings(class_names=("nginx",)), ingress_nginx=settings) as instance:
        yield instance


@pytest.fixture
def auth():
    """Answers as x-answer says."""

    def answer(request):
        return Reply(int(request.headers.get("x-answer", 200)), {"x-user": "ann", "set-cookie": "a=1"})

    with HttpServer("auth", answer) as server:
        server.manifests = backend("login/auth", server.port)
        yield server


def dashed(values, prefix=""):
    return {prefix + name.replace("_", "-"): value for name, value in values.items()}


def app(prefix="/", hostname="example.com", to="app", secure=False, created=None, **annotations):
    return ingress(
        prefix.strip("/.").replace("/", "-") or "root",
        host(hostname, path(to, prefix)),
        created=created,
        annotations=dashed(annotations, "nginx.ingress.kubernetes.io/"),
        ingressClassName="nginx",
        tls=tls("tls", hostname) if secure else [],
    )


def serve(live, *manifests, **entries):
    entries["allow_snippet_annotations"] = "true"
    settings = document("v1", "ConfigMap", "controller", data=dashed(entries))
    live.become(ingress_class("nginx", "k8s.io/ingress-nginx"), settings, live.backends("app"), *manifests)


def fates(live, *paths, **options):
    return [live.get(path=each, **options).fate for each in paths]


def test_an_address_list_replaces_the_config_maps_and_a_bad_one_closes(live):
    serve(
        live,
        app(),
        app("/own", allowlist_source_range="127.0.0.0/8", whitelist_source_range="192.0.2.1"),
        app("/denied", whitelist_source_range="0.0.0.0/0", denylist_source_range="192.0.2.1, 127.0.0.1"),
        app("/bad", whitelist_source_range="127.0.0.1, office"),
        app("/empty", whitelist_source_range=","),
        whitelist_source_range="192.0.2.0/24",
    )
    assert fates(live, "/", "/own", "/denied", "/bad", "/empty") == [403, "app", 403, 503, 503]
    assert live.findings("Ingress/own") == []


def test_a_protected_regex_beyond_ascii_does_not_fall_to_a_broader_path(live):
    guarded = app("/café", use_regex="true", whitelist_source_range="192.0.2.1")
    guarded["metadata"]["name"] = "guarded"
    serve(live, app(), guarded)
    opened, hidden = fates(live, "/caf%C3%BC", "/caf%C3%A9")
    assert opened == "app" and hidden in (400, 403)


def test_a_malformed_cors_origin_allows_nobody(live):
    serve(
        live,
        USERS,
        app(enable_cors="true", cors_allow_origin="https://a.test/, https://*.b.test", **PASSWORD),
    )
    origins = "https://x.b.test", "https://a.test", "https://x.y.b.test", "evil-https://x.b.test"
    assert [live.get(method="OPTIONS", headers={"origin": each}).status for each in origins] == [
        204,
        401,
        401,
        401,
    ]
    assert live.get(headers={"origin": origins[0]}).headers["access-control-allow-origin"] == origins[0]
    (finding,) = live.findings("Ingress/root")
    assert "'https://a.test/', which is no origin" in finding


@pytest.mark.parametrize(("allowed", "fate"), [("true", "app"), ("false", 503)])
def test_another_namespaces_passwords_need_the_config_maps_consent(live, allowed, fate):
    site = app(auth_type="basic", auth_secret="login/users"), htpasswd("login/users", ann=sha1("apple"))
    serve(live, site, allow_cross_namespace_resources=allowed)
    assert live.get(headers=basic("ann", "apple")).fate == fate
    assert live.get().status in (401, 503)


def test_satisfy_any_takes_an_address_or_credentials(live, auth):
    here, elsewhere = (
        {"satisfy": "any", "whitelist_source_range": each} for each in ("127.0.0.1", "192.0.2.1")
    )
    serve(
        live,
        USERS,
        auth.manifests,
        app("/a", **here, **PASSWORD),
        app("/b", **here, auth_url=AUTH_URL),
        app("/c", **elsewhere, **PASSWORD),
        app("/d", **elsewhere, auth_url=AUTH_URL),
        app("/e", **elsewhere),
        app("/open", **elsewhere, **PASSWORD),
        no_auth_locations="/open",
    )
    paths = "/a", "/b", "/c", "/d", "/e", "/open"
    assert fates(live, *paths, headers={"x-answer": 401}) == ["app", "app", 401, 401, 403, 403]
    assert fates(live, *paths, headers=basic("ann", "apple")) == ["app", "app", "app", "app", 403, 403]


def test_auth_url_asks_as_nginx_does(live, auth):
    annotations = {
        "auth_url": AUTH_URL + "?host=$host",
        "auth_signin": "https://$host/start?a=b",
        "auth_response_headers": "X-User, X-Groups",
        "auth_proxy_set_headers": "default/more",
        "auth_snippet": "proxy_set_header X-Forwarded-Host $http_host; # For authentik.",
    }
    more = document("v1", "ConfigMap", "more", data={"X-Agent": "as $http_user_agent"})
    serve(live, auth.manifests, more, app(**annotations))
    answer = live.get(path="/a?b", headers={"x-groups": "admin", "user-agent": "me", "x-forwarded-uri": "/x"})
    assert (answer.seen["headers"]["x-user"], answer.headers["set-cookie"]) == ("ann", "a=1")
    assert "x-groups" not in answer.seen["headers"]
    (asked,) = auth.requests
    expected = {
        "host": "auth.login.svc.cluster.local",
        "x-original-url": "http://example.com/a?b",
        "x-auth-request-redirect": "/a?b",
        "x-forwarded-host": "example.com",
        "x-agent": "as me",
    }
    assert asked.path == "/check?host=example.com" and asked.headers.items() >= expected.items()
    assert "x-forwarded-uri" not in asked.headers
    location = live.get(path="/a?b", headers={"x-answer": 401}).headers["location"]
    assert location == "https://example.com/start?a=b&rd=http://example.com%2Fa%3Fb"
    assert live.findings("Ingress/root") == []


@pytest.mark.parametrize(
    "annotations",
    [
        {"auth_url": "auth.login.svc/check"},
        {"auth_url": "https://invalid..example/check"},
        {"auth_url": AUTH_URL + "?$cookie_id"},
        {"auth_url": "https://$host/check", "hostname": "*.com"},
        {"auth_url": AUTH_URL, "auth_method": "ASK"},
        {"auth_url": AUTH_URL, "auth_snippet": "return 200;"},
        {"auth_url": AUTH_URL, "auth_proxy_set_headers": "absent"},
        {"auth_type": "digest", "auth_secret": "users"},
        {"auth_type": "basic"},
        {"auth_tls_secret": "default/absent"},
        {"limit_rps": "ten"},
        {"limit_connections": "10"},
        {"allowlist_source_range": ""},
        {"denylist_source_range": ""},
    ],
    ids=str,
)
def test_a_protection_that_cannot_be_built_closes_its_paths(live, auth, annotations):
    serve(live, USERS, auth.manifests, app(**annotations))
    assert live.get().status == 503
    assert live.findings("Ingress/root")[0].startswith("error: metadata.annotations")


def test_global_auth_covers_all_but_those_who_opt_out_and_challenges(live, auth):
    challenge = "/.well-known/acme-challenge/token"
    site = app(), app("/own", enable_global_auth="false"), app(challenge)
    serve(live, auth.manifests, site, global_auth_url=AUTH_URL, global_auth_signin="/start")
    assert fates(live, "/", "/own", challenge, headers={"x-answer": 401}) == [302, "app", "app"]


def test_a_limit_has_nginxs_burst_and_covers_one_ingress(live):
    limited = {"limit_rpm": "1", "limit_burst_multiplier": "2"}
    serve(live, app("/a", **limited), app("/b", **limited), app("/c", **limited, limit_whitelist="127.0.0.1"))
    for each, last in ("/a", 503), ("/b", 503), ("/c", "app"):
        assert fates(live, *[each] * 4) == ["app", "app", "app", last]


def with_chain(issuer, *above):
    leaf = issuer.issue("ann")
    leaf.pem += "".join(each.pem for each in (issuer, *above))
    return leaf


def serve_secure(live, **annotations):
    serve(
        live,
        AUTHORITY.issue("example.com").secret(),
        secret("ca", **{"ca.crt": AUTHORITY.pem}),
        app(secure=True, created=2020, auth_tls_secret="default/ca", **annotations),
        app("/sibling", secure=True, created=2021),
    )


def test_a_client_certificate_is_needed_on_the_whole_host(live):
    serve_secure(live, auth_tls_match_cn="CN=(ann|eve)", auth_tls_pass_certificate_to_upstream="true")
    deep = with_chain(INTERMEDIATE.issue("deeper", is_authority=True), INTERMEDIATE)
    clients = with_chain(INTERMEDIATE), AUTHORITY.issue("bob"), Certificate("other").issue("eve"), deep, None
    eventually(lambda: live.get(tls=True, certificate=clients[0]).fate == "app")
    for each in "/", "/sibling":
        assert [live.get(path=each, tls=True, certificate=one).fate for one in clients] == [
            "app",
            403,
            400,
            400,
            400,
        ]
    seen = live.get(tls=True, certificate=clients[0]).seen["headers"]
    assert (seen["ssl-client-verify"], seen["ssl-client-subject-dn"]) == ("SUCCESS", "CN=ann")
    assert seen["ssl-client-cert"].startswith("-----BEGIN%20CERTIFICATE")
    assert live.get().status == 308


@pytest.mark.parametrize(
    ("theirs", "authority", "wanted"),
    [
        ({}, AUTHORITY, ["app", 400]),
        ({}, Certificate("other"), [503, 503]),
        ({"auth_tls_verify_client": "optional_no_ca"}, AUTHORITY, [503, 503]),
    ],
)
def test_another_namespaces_older_check_does_not_replace_a_different_one(live, theirs, authority, wanted):
    older = app("/b", created=2020, auth_tls_secret="b/ca", **theirs)
    older["metadata"]["namespace"] = "b"
    authorities = secret("ca", **{"ca.crt": AUTHORITY.pem}), secret("b/ca", **{"ca.crt": authority.pem})
    serve(live, authorities, older, app(created=2021, auth_tls_secret="default/ca"))
    clients = authority.issue("ann"), None
    eventually(lambda: [live.get(tls=True, certificate=each).fate for each in clients] == wanted)
    assert any("cannot hold" in each for each in live.findings("Ingress/root")) == (503 in wanted)


def test_an_optional_certificate_may_be_missing_but_not_wrong(live):
    def verdict(certificate):
        try:
            answer = live.get(tls=True, certificate=certificate, headers={"ssl-client-verify": "SUCCESS"})
        except (ssl.SSLError, ConnectionError):
            return None
        return answer.seen["headers"]["ssl-client-verify"]

    serve_secure(live, auth_tls_verify_client="optional")
    clients = AUTHORITY.issue("ann"), None, Certificate("other").issue("eve")
    eventually(lambda: list(map(verdict, clients)) == ["SUCCESS", "NONE", None])


def test_the_default_backend_serves_errors_and_stands_in(live):
    def page(request):
        told = (
            request.headers.get(f"x-{name}") for name in ("code", "ingress-name", "service-name", "format")
        )
        return Reply(int(request.headers["x-code"]), {}, " ".join((request.path, *told)).encode())

    def seen(target):
        answer = live.get(path=target, headers={"accept": "a/b"})
        return answer.status, answer.body.decode()

    with HttpServer("pages", page) as pages, HttpServer("lost", lambda _: Reply(404, {}, b"raw")) as lost:
        serve(
            live,
            backend("lost", lost.port),
            backend("own", pages.port),
            backend("edge/pages", pages.port),
            service("idle"),
            app("/global", to="lost"),
            app("/own", to="lost", custom_http_errors="404", default_backend="own"),
            app("/other", to="lost", custom_http_errors="418"),
            app("/idle", to="idle", default_backend="own"),
            custom_http_errors="404",
        )
        assert seen("/global") == (404, "/ 404 global lost a/b")
        assert seen("/own") == (404, "/ 404 own lost a/b")
        assert seen("/other") == (404, "raw")
        assert seen("/idle/x") == (503, "/idle/x 503 idle idle a/b")
        live.put(live.backends("idle"))
        assert live.get(path="/idle").fate == "idle"


def test_a_snippet_can_pass_on_a_header_of_the_answer_but_never_the_clients(live, auth):
    snippet = "auth_request_set $who $upstream_http_x_user; proxy_set_header X-Who $who;"
    asking = {"auth_url": AUTH_URL, "configuration_snippet": snippet}
    site = app(**asking), app("/open", **asking), app("/none", configuration_snippet=snippet)
    serve(live, auth.manifests, site, no_auth_locations="/open")
    forged = {"x-user": "eve", "x-who": "eve"}
    told = [
        live.get(path=each, headers=forged).seen["headers"].get("x-who") for each in ("/", "/open", "/none")
    ]
    assert told == ["ann", None, None]


def test_satisfy_any_takes_a_password_in_place_of_auth_url(live, auth):
    both = PASSWORD | {"auth_url": AUTH_URL, "auth_response_headers": "x-user"}
    serve(live, USERS, auth.manifests, app("/any", satisfy="any", **both), app("/all", **both))
    refused, right = {"x-answer": 403}, basic("ann", "apple")
    assert fates(live, "/any", "/all") == ["app", 401]
    assert fates(live, "/any", "/all", headers=right | refused) == ["app", 403]
    assert fates(live, "/any", headers=refused) + fates(live, "/any", headers=basic("ann", "x")) == [403, 401]
    assert "x-user" not in live.get(path="/any", headers=right | {"x-user": "eve"}).seen["headers"]


@pytest.mark.parametrize("other", ["other.example.com", "*.example.com"])
def test_a_certificate_that_another_host_trusts_opens_no_door(live, other):
    theirs = Certificate("theirs")
    serve(
        live,
        secret("ca", **{"ca.crt": AUTHORITY.pem}),
        secret("theirs", **{"ca.crt": theirs.pem}),
        app(hostname="a.example.com", auth_tls_secret="ca"),
        app("/theirs", hostname=other, auth_tls_secret="theirs"),
    )
    eventually(lambda: live.get("a.example.com", tls=True, certificate=AUTHORITY.issue("ann")).fate == "app")
    eve = theirs.issue("eve")
    eventually(lambda: live.get("other.example.com", "/theirs", tls=True, certificate=eve).fate == "app")
    for name in "a.example.com", "other.example.com", None:
        assert live.get("a.example.com", tls=True, sni=name, certificate=eve).status in (400, 421)
    assert live.get("a.example.com").status == 400


def test_a_challenge_needs_no_client_certificate_over_plain_http(live):
    challenge = "/.well-known/acme-challenge/token"
    serve_secure(live)
    live.put(app(challenge))
    assert live.get(path=challenge).fate == "app"
    eventually(lambda: live.get(path=challenge, tls=True).status == 400)
