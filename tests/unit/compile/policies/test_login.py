"""What is said about a login, and what never is."""

import base64
import json

import pytest

from isoline.analyze.diff.diff import diff
from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.compile.settings import ContourSettings
from isoline.compile.unused import Unused
from isoline.identity import GATEWAY_CONTROLLER
from isoline.model.policies.login import Login
from isoline.model.redaction import REDACTED
from isoline.render.dump import dump
from tests.support.credentials import secret
from tests.support.documents import backend, gateway, gateway_api, listener, route, rule, service
from tests.support.features import grant
from tests.support.httpproxy import opaque
from tests.support.pki import Certificate
from tests.support.policies import EVERYONE, attached, policy, ruled, target
from tests.support.world import World

SPEC = {"issuer": "https://login.example.com/", "clientID": "app", "secretName": "client"}
CLASS = gateway_api("GatewayClass", "isoline", controllerName=GATEWAY_CONTROLLER)
SITE = CLASS, gateway(), backend("app", 8080), route("web", ruled("app", "/app"))
SECRET = "hunter2-hunter2-hunter2"


def world(text=SECRET, others=None, **fields):
    client = secret("client", **{"client-secret": text} if text else {})
    return World(SITE, policy(oidcPolicy=SPEC | fields, **others or {}), client, from_files=False)


def explained(site, path, *headers, method="GET"):
    return explain(site.model, parse_request(f"example.com{path}", method=method, headers=headers))


@pytest.mark.parametrize(
    ("fields", "finding"),
    [
        ({"issuer": "http://localhost:8080"}, "issuer: localhost would reach the proxy's own pod or node"),
        ({"additionalOrigins": ["https://[fe80::1]"]}, "additionalOrigins[0]: fe80::1 would reach"),
        ({"additionalOrigins": ["http://a.example.com"]}, "must start with https://, since the issuer does"),
        ({"additionalOrigins": ["https://a.example.com/token"]}, "a URL without a path"),
        ({"issuer": "https://user@example.com"}, "without a user or a fragment"),
        ({"claimHeaders": [{"claim": "sub", "header": "host"}]}, "the proxy keeps for itself"),
        ({"secretName": "absent"}, "secretName: Secret/default/absent does not exist"),
        ({"text": None}, "Secret/default/client has no client-secret"),
        ({"text": "hunter2"}, "must have 16 to 1024 characters"),
    ],
)
def test_an_error_closes_the_rule(fields, finding):
    site = world(**fields)
    (found,) = site.findings("RoutePolicy/policy")
    assert finding in found
    assert site.conditions("RoutePolicy/policy")["Accepted"]["status"] == "False"
    assert explained(site, "/app").rule.action.closed


PRIVATE = {"validation": {"caSecret": "ca", "subjectName": "login.example.com"}}
GRANT = grant("other", "RoutePolicy", "Service", "team", name="granted")
GRANT["spec"]["from"][0]["group"] = "isoline.dev"


@pytest.mark.parametrize("is_attached", [False, True], ids=["named", "attached"])
@pytest.mark.parametrize(
    ("namespace", "fields", "called"),
    [
        ("team", {}, "login.example.com"),
        ("team", {"issuer": "http://own.team.svc"}, "Service/team/own"),
        ("team", {"issuer": "http://own.team.svc.example.com:80/realm"}, "Service/team/own"),
        ("team", {"issuer": "http://granted.other.svc.cluster.local"}, "Service/other/granted"),
        ("team", {"issuer": "https://own.team.svc:80"} | PRIVATE, "Service/team/own"),
        ("default", PRIVATE, "login.example.com"),
        ("team", PRIVATE, None),
        ("team", {"issuer": "https://private.other.svc:80"} | PRIVATE, None),
        ("team", {"issuer": "http://alias.team.svc"}, None),
        ("team", {"issuer": "http://own.team.svc", "additionalOrigins": ["http://private.other.svc"]}, None),
        ("team", {"issuer": "http://own.team.svc", "additionalOrigins": ["http://private.other"]}, None),
        ("team", {"issuer": "http://192.0.2.1"}, None),
        ("default", {"issuer": "http://login.example.com"}, None),
    ],
)
def test_without_external_names_a_login_calls_only_public_or_permitted_servers(
    namespace, fields, called, is_attached
):
    name, spec = f"{namespace}/policy", {"oidcPolicy": SPEC | fields}
    site = World(
        [CLASS, gateway(listener(**EVERYONE)), GRANT, backend(f"{namespace}/app", 8080)],
        [backend(each, 8080) for each in ("team/own", "other/granted", "other/private")],
        service("team/alias", type="ExternalName", externalName="private.other.svc"),
        opaque(f"{namespace}/ca", "ca.crt", Certificate("authority").pem),
        secret(f"{namespace}/client", **{"client-secret": SECRET}),
        attached(name, target("web", "HTTPRoute"), **spec) if is_attached else policy(name, **spec),
        route(f"{namespace}/web", rule("app") if is_attached else ruled("app")),
        from_files=False,
        external_names=False,
    )
    served = explained(site, "/").rule
    if called:
        (server,) = served.policies.get(Login).upstreams()
        assert (server.address.address if server.address else str(server.service)) == called
        assert bool(server.tls) == spec["oidcPolicy"]["issuer"].startswith("https:")
    else:
        assert served.action.closed
        assert "oidcPolicy" in str(
            [site.status(f"RoutePolicy/{name}"), site.status(f"HTTPRoute/{namespace}/web")]
        )


@pytest.mark.parametrize(
    ("keys", "called"),
    [
        ({"uri": "https://login.example.com/keys"}, "login.example.com"),
        ({"uri": "http://granted.other.svc/keys"}, "Service/other/granted"),
        ({"uri": "http://private.other.svc/keys"}, None),
        ({"uri": "http://192.0.2.1/keys"}, None),
        ({"uri": "https://private.other.svc:80/keys"} | PRIVATE, None),
    ],
)
def test_a_key_server_must_be_public_or_permitted_too(keys, called):
    site = World(
        [CLASS, gateway(listener(**EVERYONE)), GRANT],
        [backend(each, 8080) for each in ("team/app", "other/granted", "other/private")],
        opaque("team/ca", "ca.crt", Certificate("authority").pem),
        policy("team/policy", jwtProviders=[{"name": "keys", "remoteJWKS": keys}]),
        route("team/web", ruled("app")),
        from_files=False,
        external_names=False,
    )
    served = explained(site, "/").rule
    servers = [each for policy in served.policies for each in policy.upstreams()]
    assert [each.address.address if each.address else str(each.service) for each in servers] == [
        called
    ] * bool(called)
    assert called or served.action.closed


def test_a_grant_for_a_logins_service_is_in_use():
    site = World(GRANT, policy("team/policy", oidcPolicy=SPEC | {"issuer": "http://granted.other.svc"}))
    resources = {ref: site.pipeline.objects.find(ref) for ref in site._refs}
    unused = Unused(resources, ContourSettings())
    found = unused.findings(site.pipeline.graph, site.pipeline.objects, site.model)
    assert "ReferenceGrant" not in {each.origin.ref.kind for each in found}


def test_explain_follows_a_login():
    admins = {"allow": [{"methods": ["GET"], "claims": [{"claim": "groups", "values": ["admin"]}]}]}
    site = world(others={"accessPolicy": admins})
    login = explained(site, "/app").rule.policies.get(Login)
    cookie = f"Cookie: {login.cookie('hmac')}=any"

    def status(*request, **options):
        return explained(site, *request, **options).likeliest.status

    assert (status("/app"), status("/app", "Sec-Fetch-Mode: cors")) == (302, 401)
    assert (status("/app", cookie), status("/app", cookie, method="PUT")) == (None, 403)
    assert status(login.logout_path) == status(f"{login.callback_path}?code=a&state=b") == 302
    assert (status(login.callback_path), status("/.isoline/login")) == (401, 404)


def test_no_output_shows_the_secret():
    site = world()
    (update,) = site.first_changes.updates.values()
    dumped = dump(update)
    assert [each["generic_secret"]["secret"] for each in dumped["secrets"]] == [
        {"inline_bytes": REDACTED}
    ] * 2
    changes = diff(world("another-long-secret").model, site.model)
    assert changes
    for text in json.dumps(dumped), repr(changes), repr(explained(site, "/app")):
        assert "hunter2" not in text
        assert base64.b64encode(SECRET.encode()).decode() not in text


def test_only_hosts_that_can_get_a_logins_cookies_pay_for_removing_them():
    def removing():
        return {
            key.hostname for key, _ in site.model.hosts.items() if removes(site.pipeline._renderer.part(key))
        }

    def removes(part):
        return "isoline.filters/login_hand_over" in part.clusters

    names = "a.example.com", "b.example.com", "*.example.com", "*.example.org"
    others = [route(f"r{n}", rule("app"), hostnames=[name]) for n, name in enumerate(names)]
    client = secret("client", **{"client-secret": SECRET})
    site = World(SITE[:3], others, client, policy(oidcPolicy=SPEC))
    assert removing() == set()
    site.put(route("web", ruled("app", "/app"), hostnames=["a.example.com"]))
    assert removing() == {"a.example.com", "*.example.com"}
    site.delete("HTTPRoute/web")
    assert removing() == set()
