"""Logins through real Envoys, at a provider that others wrote."""

import base64
import hashlib
import itertools
import ssl
import time

import pytest

from tests.support.browser import Browser
from tests.support.credentials import secret
from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.features import external_auth, filter_
from tests.support.httpproxy import Issuer, opaque
from tests.support.live import Live, eventually
from tests.support.load import Load
from tests.support.logins import Provider, Visitor, ask, serving, with_claims
from tests.support.pki import Certificate
from tests.support.policies import attached, policy, ruled
from tests.support.servers import HttpServer, Reply

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

ORIGIN, PATHS = "http://example.com", "/.isoline/login/default/policy"
DISCOVERY, TOKEN = "/.well-known/openid-configuration", "/oauth2/token"
EMAIL = {"claimHeaders": [{"claim": "email", "header": "x-email"}]}
ADMINS = {"allow": [{"claims": [{"claim": "realm.roles", "values": ["admin"]}]}]}


@pytest.fixture
def provider():
    with Provider.running() as instance:
        instance.user("ann", email="ann@example.com", realm={"roles": ["staff", "admin"]})
        instance.user("bob", email="bob@example.com", realm={"roles": ["staff"]})
        yield instance


def site(live, *more):
    return [gateway(), live.backends("app"), route("web", ruled("app", "/app"), rule("app", "/open")), *more]


def protect(live, provider, options=EMAIL, **others):
    spec, client = provider.client(ORIGIN)
    live.become(site(live, client, policy(oidcPolicy=spec | options, **others)))
    return Visitor(live, provider)


def test_a_login_leads_back_to_the_page_and_the_backend_gets_claims_but_no_token(live, provider):
    ann = protect(live, provider)
    ann.cookies["theme"] = '"dark"'
    assert ann.get("/open") == 200
    assert ann.get("/app/data", **{"sec-fetch-mode": "cors"}) == 401
    assert ann.visit("/app/page?x=1") == 200
    assert ann.seen["path"].startswith("/app/page")

    assert ann.get("/app", "POST", **{"x-email": "eve", "x_email": "eve", "x-isoline-sessions": "a b"}) == 200
    headers = ann.seen["headers"]
    assert (headers["x-email"], headers["cookie"]) == ("ann@example.com", 'theme="dark"')
    assert not [name for name in headers if name in ("x_email", "authorization") or "isoline" in name]

    asked = dict(provider.requests)
    digest = hashlib.sha256(asked[TOKEN]["code_verifier"].encode()).digest()
    assert asked["/oauth2/authorize"]["code_challenge"] == base64.urlsafe_b64encode(digest).decode()[:-1]


@pytest.mark.parametrize(
    ("of_login", "of_other"),
    [
        ("a.example.com", "a.example.com"),
        ("a.example.com", "*.example.com"),
        ("*.example.com", "a.example.com"),
        ("*.com", "*.example.com"),
        ("*.example.com", "*.com"),
    ],
)
def test_no_other_server_on_a_logins_host_gets_its_cookies(live, provider, of_login, of_other):
    spec, client = provider.client("http://a.example.com")
    with HttpServer("mirror") as mirror, HttpServer("auth") as auth:
        copy = filter_("RequestMirror", backendRef={"name": "mirror", "port": 80})
        check = external_auth(allowedHeaders=["cookie"])
        others = rule("app", "/open", filters=[copy]), rule("app", "/checked", filters=[check])
        live.become(
            [gateway(), live.backends("app"), backend("mirror", mirror.port), backend("auth", auth.port)],
            [client, policy(oidcPolicy=spec), route("web", ruled("app", "/app"), hostnames=[of_login])],
            route("other", *others, hostnames=[of_other]),
        )
        ann = Visitor(live, provider, host="a.example.com")
        ann.cookies["theme"] = "dark"
        for path in "/app", "/open", "/checked":
            assert (ann.visit(path), ann.seen["headers"]["cookie"]) == (200, "theme=dark")
        eventually(lambda: mirror.requests)
        for seen in repr(mirror.requests), repr(auth.requests):
            assert "theme=dark" in seen
            assert "__Host-" not in seen


def test_the_backend_gets_the_access_token_if_the_policy_asks(live, provider):
    ann = protect(live, provider, {"forwardAccessToken": True})
    assert ann.visit("/app") == ann.get("/app", authorization="Bearer mine") == 200
    bearer = {"authorization": ann.seen["headers"]["authorization"]}
    assert provider.app.test_client().get("/userinfo", headers=bearer).json["sub"] == "ann"


def test_access_rules_and_limits_read_the_claims(live, provider):
    limit = {"local": {"requests": 2, "unit": "hour", "per": {"credential": {}}}}
    provider.user("cat", realm={"roles": "admin"})
    ann = protect(live, provider, accessPolicy=ADMINS, rateLimitPolicy=limit)
    assert [ann.visit("/app") for _ in range(3)] == [200, 200, 429]
    assert [Visitor(live, provider, name).visit("/app") for name in ("bob", "cat")] == [403, 200]


def test_claims_of_any_shape_and_a_token_too_large_for_one_cookie(live, provider):
    name, groups = 'Zoë "Z" \\ 李 😀', [f"group-{number}" for number in range(400)]
    provider.user("ann", nick=name, teams=groups, odd=[None, {}, [], -1.5e3, False, "a"], cut="admin\0x")
    claims = [{"claim": each, "header": f"x-{each}"} for each in ("nick", "teams", "odd", "cut")]
    ann = protect(live, provider, {"claimHeaders": claims})
    assert ann.visit("/app") == 200
    headers = ann.seen["headers"]
    assert headers["x-nick"] in (name, name.encode().decode("latin-1"))
    assert (headers["x-teams"], headers["x-odd"]) == (",".join(groups), "-1500,false,a")
    assert "x-cut" not in headers
    assert max(len(name + value) for name, value in ann.cookies.items()) < 4096


@pytest.mark.parametrize("brings_id_token", [False, True])
def test_a_refresh_brings_the_current_claims_until_the_provider_revokes_it(live, provider, brings_id_token):
    first = {}
    provider.changes[TOKEN] = lambda answer: first.update(answer) or answer
    ann = protect(live, provider)
    assert ann.visit("/app") == 200
    provider.changes.clear()
    if brings_id_token:
        newer = with_claims(email="new@example.com")(first)["id_token"]
        provider.changes[TOKEN] = lambda answer: answer | {"id_token": newer}
    else:
        provider.user("ann", email="new@example.com")
    for _ in range(2):
        ann.expire()
        for _ in range(2):
            assert ann.get("/app") == 200
            assert ann.seen["headers"]["x-email"] == "new@example.com"
    assert provider.grants() == ["authorization_code", "refresh_token", "refresh_token"]
    provider.revoke("ann")
    ann.expire()
    assert ann.get("/app") == 302


@pytest.mark.parametrize(
    "change",
    [
        with_claims(iss="https://other.example.com"),
        with_claims(aud="other"),
        with_claims(azp="other"),
        with_claims(exp=1),
        lambda answer: answer | {"id_token": None},
        lambda answer: [answer],
    ],
)
def test_a_wrong_id_token_begins_no_session(live, provider, change):
    provider.changes[TOKEN] = change
    ann = protect(live, provider)
    assert (ann.visit("/app"), provider.grants()) == (401, ["authorization_code"])
    assert ann.get("/app") == 302


def test_a_callback_counts_only_in_the_browser_that_began_the_login(live, provider):
    ann = protect(live, provider)
    assert ann.get("/app") == 302
    callback = provider.authorize(ann.location, "ann").removeprefix(ORIGIN)
    assert Visitor(live, provider).get(callback) == ann.get(f"{PATHS}/callback") == 401
    assert ann.visit(callback) == 200


def test_without_discovery_nobody_gets_in_until_it_works(live, provider):
    ann = protect(live, provider)
    for change in (lambda _: "down", lambda answer: answer | {"issuer": "https://other.example.com"}):
        provider.changes[DISCOVERY] = change
        assert (ann.get("/app"), ann.location, ann.get("/open")) == (500, None, 200)
    provider.changes.clear()
    assert ann.visit("/app") == 200


def test_envoy_calls_only_the_origins_that_the_policy_names(live, provider):
    spec, client = provider.client(ORIGIN)
    provider.changes[TOKEN] = with_claims(iss=provider.url)
    with serving(provider.app) as port:
        other = f"http://127.0.0.1:{port}"
        provider.changes[DISCOVERY] = lambda answer: answer | {"token_endpoint": other + TOKEN}
        live.become(site(live, client, policy(oidcPolicy=spec)))
        assert (Visitor(live, provider).visit("/app"), provider.grants()) == (401, [])
        live.put(policy(oidcPolicy=spec | {"additionalOrigins": [other]}))
        assert Visitor(live, provider).visit("/app") == 200


def test_a_session_is_for_one_policy_and_one_host_and_outlives_edits(live, provider):
    spec, client = provider.client(ORIGIN, "policy", "other")
    other = route("other", ruled("app", "/other", by="other")), policy("other", oidcPolicy=spec)
    live.become(site(live, client, policy(oidcPolicy=spec), other))
    ann, copy = Visitor(live, provider), Visitor(live, provider)
    assert (ann.visit("/app"), copy.get("/other")) == (200, 302)
    own, others = (next(iter(each.cookies)).rpartition("-")[0] for each in (ann, copy))
    copy.cookies = {name.replace(own, others): value for name, value in ann.cookies.items()}
    assert (ann.get("/other"), copy.get("/other")) == (302, 302)
    copy.cookies = {name: value for name, value in ann.cookies.items() if "refresh" not in name}
    assert copy.get("/app") == 302
    assert ann.get("/app", host="other.example.com", cookie=_cookie(ann, but="refresh")) == 302

    live.put(policy(oidcPolicy=spec | EMAIL | {"scopes": ["email"]}), route("more", ruled("app", "/more")))
    assert (ann.get("/more"), ann.seen["headers"]["x-email"]) == (200, "ann@example.com")
    live.put(secret("client", **{"client-secret": "another-long-secret"}))
    assert ann.get("/app") == 302
    live.put(secret("client", other="entry"))
    assert ann.get("/app") == 500
    live.put(client)
    assert ann.get("/app") == 200


def _cookie(visitor, but):
    return "; ".join(f"{name}={value}" for name, value in visitor.cookies.items() if but not in name)


def test_a_gateways_login_and_a_rules_both_hold(live, provider):
    spec, client = provider.client(ORIGIN, "policy", "baseline")
    live.become(site(live, client, policy(oidcPolicy=spec | EMAIL), attached(oidcPolicy=spec)))
    ann = Visitor(live, provider)
    assert (ann.get("/open"), ann.visit("/open"), ann.get("/app"), ann.visit("/app")) == (302, 200, 302, 200)
    ann.expire()
    assert (ann.get("/app"), ann.get("/app"), ann.seen["headers"]["x-email"]) == (200, 200, "ann@example.com")
    assert provider.grants() == ["authorization_code"] * 2 + ["refresh_token"] * 2
    assert (ann.get("/.isoline/login/default/baseline/logout"), ann.get("/app")) == (302, 302)


def test_the_rule_that_an_authorization_server_selects_needs_its_login(live, provider):
    spec, client = provider.client(ORIGIN, "policy", "other")
    staff = [{"headers": [{"name": "x-user", "value": "staff"}]}]
    web = route("web", ruled("app", matches=staff), ruled("app", by="other"), hostnames=["example.com"])
    policies = policy(oidcPolicy=spec | EMAIL, accessPolicy=ADMINS), policy("other", oidcPolicy=spec)
    check = external_auth(allowedHeaders=["x-as"], allowedResponseHeaders=["x-user"])
    with HttpServer("auth", lambda got: Reply(headers={"x-user": got.headers.get("x-as", "-")})) as server:
        edge = gateway(listener(filters={"requests": [check]}))
        live.become(edge, live.backends("app"), backend("auth", server.port), web, policies, client)
        ann, as_staff = Visitor(live, provider), {"x-as": "staff"}
        assert (ann.visit("/"), ann.get(**as_staff)) == (200, 302)
        assert ann.visit(provider.authorize(ann.location, "ann").removeprefix(ORIGIN)) == 200
        assert (ann.get(**as_staff), ann.seen["headers"]["x-email"]) == (200, "ann@example.com")
        assert "cookie" not in ann.seen["headers"]
        ann.expire()
        assert ann.get(**as_staff, **{"x-user": "staff"}) == 200
        assert provider.grants().count("refresh_token") == 1


def test_a_token_of_the_rules_own_does_not_stand_in_for_the_logins_claims(live, provider):
    issuer, (spec, client) = Issuer(), provider.client(ORIGIN, "baseline")
    tokens = [{"name": "own", "localJWKS": {"secretName": "own", "key": "jwks"}}]
    baseline = attached(oidcPolicy=spec, accessPolicy=ADMINS)
    live.become(site(live, client, baseline, policy(jwtProviders=tokens), issuer.secret("own")))
    for name, status in ("ann", 200), ("bob", 403):
        user = Visitor(live, provider, name)
        assert (user.visit("/open"), user.get("/app")) == (status, 401)
        assert user.get("/app", **issuer.bearer(realm={"roles": ["admin"]})) == status


def test_the_provider_is_verified_against_the_named_authority(live):
    authority = Certificate("authority")
    context = authority.issue("login.internal").load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    with Provider.running(ssl_context=context) as provider:
        spec, client = provider.client(ORIGIN)
        ca = opaque("ca", "ca.crt", authority.pem)
        for name, status in (None, 500), ("other.internal", 500), ("login.internal", 200):
            validation = {"validation": {"caSecret": "ca", "subjectName": name}} if name else {}
            live.become(site(live, client, ca, policy(oidcPolicy=spec | validation)))
            assert Visitor(live, provider).visit("/app") == status


def test_adding_editing_and_removing_logins_fails_no_request(live, provider):
    ann, (spec, client) = Visitor(live, provider), provider.client(ORIGIN)
    live.become(site(live, policy()))
    with Load(lambda: Visitor(live, provider).get("/app")) as load:
        for turn in range(5):
            live.become(site(live, client, policy(oidcPolicy=spec | {"clientID": f"client-{turn}"})))
            load.let_run()
        live.become(site(live, policy()))
        load.let_run()
        live.put(client, policy(oidcPolicy=spec))
    assert set(load.fates) == {200, 302}

    assert ann.visit("/app") == 200
    with Load(lambda: ann.get("/app")) as load:
        for turn in range(5):
            live.put(policy(oidcPolicy=spec | {"scopes": [f"s{turn}"]}), route(f"r{turn}", rule("app", "/r")))
            load.let_run()
    assert set(load.fates) == {200}


def test_logout_leads_home_if_the_provider_has_none(live, provider):
    provider.changes[DISCOVERY] = lambda answer: answer | {"end_session_endpoint": None}
    ann = protect(live, provider)
    assert ann.visit("/app") == 200
    assert (ann.get(f"{PATHS}/logout"), ann.location, ann.cookies) == (302, "/", {})


@pytest.mark.timeout(900)  # In CI the first to need Chromium installs it.
def test_a_browser_logs_in_refreshes_and_logs_out_across_two_envoys(live, provider, tmp_path):
    def balancer(environ, start):
        """Hands a page's requests to each Envoy in turn."""
        if environ["PATH_INFO"] == "/favicon.ico":
            start("204 -", [])
            return []
        headers = {name[5:].replace("_", "-"): value for name, value in environ.items() if "HTTP_" in name}
        status, answer, body = ask(next(envoys), environ["RAW_URI"], headers)
        start(f"{status} -", answer.items())
        return [body]

    provider.changes[TOKEN] = lambda answer: answer | {"expires_in": 3}
    with Live() as second, serving(balancer) as port, Browser(tmp_path) as browser:
        origin, envoys = f"http://localhost:{port}", itertools.cycle([live, second])
        spec, client = provider.client(origin)
        for each in live, second:
            each.become(site(each, client, policy(oidcPolicy=spec | EMAIL, accessPolicy=ADMINS)))

        browser.open(f"{origin}/app/page")
        browser.type("input[type=text][name=sub]", "ann")
        browser.click("button[type=submit]:not([name])")
        browser.shows("body", "ann@example.com")
        assert browser.run("return [location.href, document.cookie]") == [f"{origin}/app/page", ""]

        expiry, before = time.time() + 3, len(provider.grants())
        provider.changes.clear()
        eventually(lambda: time.time() > expiry, "the token to expire")
        for _ in range(3):
            browser.open(f"{origin}/app/page")
            browser.shows("body", "ann@example.com")
        assert provider.grants()[before:] == ["refresh_token"]

        browser.open(f"{origin}{PATHS}/logout")
        browser.shows("button", "End session")
        browser.open(f"{origin}/app/page")
        browser.shows("button", "Authorize")


def test_without_external_names_a_provider_is_called_through_its_service(provider):
    port = int(provider.url.rpartition(":")[2])
    spec, client = provider.client(ORIGIN)
    login = policy(oidcPolicy=spec | {"issuer": "http://login.default.svc"})
    with Live(external_names=False) as live:
        live.become(site(live, client, login, backend("login", port)))
        answer = live.get(path="/app")
    assert answer.status == 302
    assert answer.headers["location"].startswith("http://login.default.svc/oauth2/authorize?")
