"""`convert` on ingress-nginx's Ingresses. tests/envoy/convert has their traffic."""

import json

import pytest
import yaml

from tests.support.conversion import convert, isoline
from tests.support.documents import backend, document, flatten, gateway, service
from tests.support.nginx_controller import CLASS, app, config_map
from tests.support.pki import Certificate
from tests.support.upstream import NEWEST
from tests.unit.convert.test_examples import OWN_CRDS

CRDS = NEWEST / "crds"
CERTIFICATE = Certificate("example.com", "*.example.com")
TO_CHECK = {"auth_url": "http://auth.default.svc/check", "auth_signin": "https://login.test/"}


@pytest.fixture
def converted(tmp_path):
    """Once `diff` has found no difference, and the output is known to be valid."""

    def converted(*documents, **keys):
        old, new, config = (tmp_path / f"{name}.yaml" for name in ("old", "new", "config"))
        config.write_text(json.dumps({"ingressClassNames": ["nginx"], "ingressNginx": keys}))
        old.write_text(yaml.safe_dump_all(flatten([CLASS, documents])))
        result = convert(CLASS, documents, options=["--config", config])
        new.write_text(result.text)
        differences = isoline("diff", old, new, "--config", config)
        assert differences.exit_code == 0, differences.output
        assert "until it is deleted" not in result.report
        if CRDS.exists() and not result.kept:
            checked = isoline("check", new, "--config", config, "--crds", CRDS, "--crds", OWN_CRDS)
            assert checked.exit_code == 0, checked.output
        return result

    return converted


def listeners(result):
    return {each["name"]: each for each in result.of("Gateway")["default/isoline"]["spec"]["listeners"]}


def specs(result):
    return [each["spec"] for each in result.of("RoutePolicy").values()]


@pytest.mark.parametrize(
    "annotations",
    [
        {"ssl_redirect": "false", "proxy_body_size": "0", "proxy_read_timeout": "3600"},
        {"from_to_www_redirect": "true", "temporal_redirect": "https://new.test/$request_uri"},
        {"allowlist_source_range": "10.0.0.0/8", "denylist_source_range": "10.1.0.0/16", "limit_rps": "5"},
        {"affinity": "cookie", "session_cookie_max_age": "600", "session_cookie_samesite": "Lax"},
        {"upstream_hash_by": "$request_uri", "proxy_next_upstream": "http_502", "enable_access_log": "false"},
        {"configuration_snippet": 'more_set_headers "X-A: $host"; if ($http_x_b = 1) { return 403; }'},
        {"ssl_passthrough": "true", "backend_protocol": "HTTPS"},
        TO_CHECK,
    ],
    ids=lambda each: next(iter(each)),
)
def test_annotations_are_carried_with_no_difference(converted, annotations):
    objects = CERTIFICATE.secret(), backend("app", 8080), backend("auth", 8080)
    result = converted(objects, app(secure=True, **annotations))
    assert (result.status, result.kept) == (0, []), result.report
    assert "nginx.ingress.kubernetes.io" not in result.text


def test_the_config_maps_protections_and_the_default_certificate_come_along(converted):
    result = converted(
        *(CERTIFICATE.secret("edge/any"), service("app"), app()),
        config_map(whitelist_source_range="10.0.0.0/8"),
        config_map("edge/tcp", **{"9000": "default/app:80"}),
        config_map("edge/udp", **{"53": "default/dns:80"}),
        backend("dns", 5353, "UDP"),
        configMap="edge/controller",
        defaultCertificate="edge/any",
        tcpServices="edge/tcp",
        udpServices="edge/udp",
    )
    assert result.kept == [], result.report
    assert any("10.0.0.0/8" in str(each.get("ipAllowPolicy")) for each in specs(result))
    assert listeners(result)["https"]["tls"]["certificateRefs"] == [{"name": "any", "namespace": "edge"}]
    assert "the ports of ConfigMap/edge/tcp are not converted" in result.report


def test_a_listener_that_only_kept_the_port_open_is_replaced(converted):
    edge = gateway(name="isoline")
    edge["spec"]["listeners"].append({"name": "open", "port": 443, "protocol": "projectcontour.io/https"})
    result = converted(edge, service("app"), app())
    assert (result.kept, listeners(result)["open"]["protocol"]) == ([], "HTTPS")


def test_a_services_app_protocol_still_does_not_count(converted):
    result = converted(backend("app", 8080, appProtocol="kubernetes.io/h2c"), app())
    assert {"compatibilityPolicy": {"backendProtocol": "http/1.1"}} in specs(result)


def test_a_server_of_another_namespace_gets_the_grant_that_a_cluster_demands(converted):
    result = converted(service("app"), service("login/auth"), app(auth_url="http://auth.login.svc/check"))
    assert result.of("ReferenceGrant")["login/routepolicy-in-default"]["spec"]["to"][0]["name"] == "auth"


def test_a_secret_that_the_files_lack_is_still_named():
    ingress = app(secure=True, auth_type="basic", auth_secret="users")
    del ingress["spec"]["tls"][0]["hosts"]
    result = convert(CLASS, ingress, options=["--ingress-class-name=nginx"])
    assert listeners(result)["https-example.com"]["tls"]["certificateRefs"] == [{"name": "tls"}]
    assert any(each.get("basicAuthPolicy", {}).get("secretName") == "users" for each in specs(result))


@pytest.mark.parametrize(
    ("ingresses", "reason"),
    [
        ([app(enable_modsecurity="true")], "may be a protection"),
        ([app(secure=True, auth_tls_secret="default/ca")], "validates clients for a whole port"),
        (
            [app(backend_protocol="HTTPS", proxy_ssl_secret="default/ca", proxy_ssl_verify="on")],
            "write a BackendTLSPolicy",
        ),
        ([app(), app("next", to="idle", canary="true", canary_weight="5")], "gets no requests now"),
        ([app(to="idle", default_backend="app")], "now stands in for a Service"),
    ],
)
def test_what_cannot_be_carried_over_stays_and_harms_no_neighbour(converted, ingresses, reason):
    authority = document("v1", "Secret", "ca", stringData={"ca.crt": CERTIFICATE.pem})
    objects = CERTIFICATE.secret(), authority, backend("app", 8080), service("idle")
    result = converted(objects, ingresses, app("other", hostname="other.test"))
    assert sorted(result.kept) == sorted(f"default/{each['metadata']['name']}" for each in ingresses)
    assert reason in result.report


def test_a_rate_limit_is_carried_only_while_it_keeps_one_bucket(converted):
    ingress = app(secure=True, limit_rps="5")
    objects = CERTIFICATE.secret(), backend("app", 8080), ingress
    assert converted(objects).kept == []
    paths = ingress["spec"]["rules"][0]["http"]["paths"]
    paths.append(paths[0] | {"path": "/more"})
    assert converted(objects).kept == ["default/web"]


def test_what_diff_cannot_show_is_listed(converted):
    ingress = app(default_backend="app", auth_url="http://auth.test/check")
    ingress["metadata"]["annotations"]["cert-manager.io/cluster-issuer"] = "public"
    result = converted(backend("app", 8080), ingress)
    assert (result.status, result.kept) == (1, [])
    for loss in "no longer stands in", "stops renewing", "enableExternalNameService":
        assert loss in result.report
