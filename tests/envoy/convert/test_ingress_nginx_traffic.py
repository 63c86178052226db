"""A real Envoy answers alike before and after ingress-nginx's Ingresses are converted."""

import pytest

from tests.envoy.convert.test_traffic import outcome
from tests.support.conversion import convert
from tests.support.credentials import basic, htpasswd, sha1
from tests.support.documents import gateway, route, rule
from tests.support.live import Live
from tests.support.nginx_controller import CLASS, UNNAMED, app
from tests.support.pki import Certificate

CERTIFICATE = Certificate("example.com")
SECURE = {"tls": True}


@pytest.fixture(scope="module")
def live():
    with Live(**UNNAMED) as instance:
        yield instance


def alike(live, documents, requests):
    """The fates of requests, once they are known to be the same with the old objects, both, and the new."""
    documents = [CLASS, CERTIFICATE.secret(), live.backends("app", "b", "team/b"), documents]
    result = convert(documents, options=["--ingress-class-name=nginx"])
    assert result.kept == [], result.report
    assert result.report.endswith("every request has the same outcome.\n")

    def answers():
        found = [live.get(**each) for each in requests]
        return [(*outcome(each), each.headers.get("strict-transport-security")) for each in found]

    live.become(documents)
    before = answers()
    live.put(result.documents)
    assert answers() == before
    live.become(result.documents)
    assert answers() == before
    return [each[0] for each in before]


def test_defaults_and_certificates(live):
    forged = {"x-real-ip": "192.0.2.1", "x_user": "root", "x-forwarded-for": "192.0.2.1"}
    requests = [
        {"path": "/a/"},
        SECURE | {"headers": forged},
        SECURE | {"sni": None},
        SECURE | {"sni": "unknown.test"},
        SECURE | {"host": "plain.test"},
        SECURE | {"host": "unknown.test"},
        {"host": "plain.test", "method": "POST", "headers": {"content-length": str(2**20 + 1)}},
    ]
    ingresses = app(secure=True), app("team/plain", hostname="plain.test", to="b")
    assert alike(live, ingresses, requests) == [308, "app", "app", "app", "b", 404, 413]


def test_regexes_rewrites_and_redirects_across_namespaces(live):
    ingresses = (
        app(
            prefix="/api(/|$)(.*)",
            created=2020,
            rewrite_target="/$2",
            app_root="/home",
            server_alias="alias.test",
        ),
        app("team/status", "/status", to="b", upstream_vhost="inner.test"),
        app("moved", "/old", permanent_redirect="https://new.test/"),
    )
    requests = [{"path": each} for each in ("/API/x?q=1", "/STATUSES", "/old/x", "/", "/other")]
    requests.append({"host": "alias.test", "path": "/api"})
    assert alike(live, ingresses, requests) == ["app", "b", 301, 302, 404, "app"]


def test_protections(live):
    objects = (
        htpasswd(ann=sha1("apple")),
        app(auth_type="basic", auth_secret="users", enable_cors="true"),
        app("inner", "/inner/", to="b", allowlist_source_range="192.0.2.0/24"),
    )
    preflight = {"origin": "https://a.test", "access-control-request-method": "PUT"}
    requests = [
        {},
        {"headers": basic("ann", "apple")},
        {"method": "OPTIONS", "headers": preflight},
        *({"path": each, "headers": basic("ann", "apple")} for each in ("/inner/x", "/inner%2Fx", "/inner")),
    ]
    assert alike(live, objects, requests) == [401, "app", 204, 403, 400, 301]


def test_a_canary(live):
    ingresses = app(), app("next", to="b", canary="true", canary_by_header="x-next", canary_weight="100")
    assert alike(live, ingresses, [{}, {"headers": {"x-next": "never"}}]) == ["b", "app"]


@pytest.mark.parametrize("protocol", ["HTTPS", "GRPC", "GRPCS"])
def test_a_backends_protocol(live, protocol):
    assert alike(live, [app(backend_protocol=protocol)], [{}]) == ["app"]


@pytest.mark.parametrize(("value", "fate"), [("true", "app"), ("false", 421)])
def test_a_listener_serves_clients_without_sni_only_if_it_says_so(live, value, fate):
    own = {"certificateRefs": [{"name": "tls"}], "options": {"isoline.dev/allow-fallback": value}}
    edge = gateway()
    edge["spec"]["listeners"] = [
        {"name": "own", "hostname": "example.com", "port": 443, "protocol": "HTTPS", "tls": own},
        {
            "name": "any",
            "port": 443,
            "protocol": "HTTPS",
            "tls": {"options": {"isoline.dev/self-signed": "true"}},
        },
    ]
    web = route("web", rule("app"), hostnames=["example.com"])
    web["spec"]["parentRefs"][0]["sectionName"] = "own"
    live.become(CERTIFICATE.secret(), live.backends("app"), edge, web)
    assert (live.get(tls=True).fate, live.get(tls=True, sni=None).fate) == ("app", fate)
