"""What `isoline convert` writes, what it leaves alone, and what it says."""

import asyncio
import json
import re

import pytest
import yaml

from isoline.files.dump import dump
from isoline.files.parse import parse
from tests.support import documents as d
from tests.support import ingress as i
from tests.support.api_server import ApiServer, in_event_loop
from tests.support.controller import write_kubeconfig
from tests.support.conversion import convert, isoline
from tests.support.docs import examples
from tests.support.httpproxy import (
    HOST,
    delegation,
    extension,
    header,
    include,
    networks,
    proxy,
    root,
    secure,
    service,
    setting,
    to,
)
from tests.support.pki import Certificate
from tests.support.world import World
from tests.unit.cli.test_check_cluster import CLASS, fill
from tests.unit.convert.test_examples import CRDS

CERTIFICATE = Certificate(HOST)
OFFICE = networks("10.0.0.0/8")


def errors(result):
    world = World(result.documents)
    reports = (report for _, report in world.model.reports.items())
    return [each.message for report in reports for each in report.findings if each.severity == "error"]


def test_the_manuals_example():
    given, written = examples("convert.md")[:2]
    result = isoline("convert", "-", stdin=given)
    assert (result.stdout, result.stderr) == (written, examples("convert.md", "text")[0])


def test_other_objects_pass_through_and_a_second_run_changes_nothing():
    others = [d.document("apps/v1", "Deployment", "a", spec={"replicas": 2}), d.service("a")]
    result = convert(others, root(to("a")))
    assert (result.status, result.documents[:2], result.kept) == (0, others, [])
    note, verdict = result.report.splitlines()
    assert "has no hostname on its listener http" in note
    assert verdict == "Converted 1 of 1 HTTPProxies and Ingresses; every request has the same outcome."
    assert convert(result.documents).documents == result.documents


def test_text_stays_text():
    values = {
        "texts": ["y", "no", "1e3", "0o7", "1_0", "", "~", "<<", "a\nb\n", " x", "2025-01-01", "=", "é"]
    }
    assert [each.value for each in parse(dump([values]).encode())] == [values]


def test_unusable_input_writes_nothing(tmp_path):
    (tmp_path / "bad.yaml").write_text("a: [")
    for arguments in [tmp_path], [tmp_path / "absent"], []:
        result = isoline("convert", *arguments)
        assert (result.exit_code, result.stdout) == (2, "")


@pytest.mark.parametrize(
    ("site", "reason"),
    [
        (secure(to("a"), tls={"clientValidation": {"caSecret": "ca"}}), "validates clients for a whole port"),
        (secure(to("a"), tls={"minimumProtocolVersion": "1.3"}), "TLS versions"),
        (
            root(to("a"), to("b", header("x-staff", notpresent=True), ipAllowPolicy=OFFICE)),
            "no negated match",
        ),
        (root(to("a", header("x", contains="1"), header("x", contains="2"))), "cannot match x twice"),
        (root(to("a", requestHeadersPolicy=setting(x_ip="%DOWNSTREAM_REMOTE_ADDRESS%"))), "no variables"),
        (root(to("a", requestHeadersPolicy=setting(host="%REQ(x-host)%"))), "Host from a header"),
        (root(to("a", internalRedirectPolicy={})), "no internal redirects"),
        (root(to(service("a", protocol="tls"))), "without verifying it"),
        (root(to(service("a", protocol="h2c"))), "needs appProtocol"),
        (root(to("a"), authorization={"extensionRef": {"name": "absent"}}), "does not exist"),
        (root(to("a", ipAlowPolicy=OFFICE)), "unknown field"),
        (root(to([f"s{n}" for n in range(17)])), "would be invalid"),
        (root(to("a", pathRewritePolicy={"replacePrefix": [{"replacement": "/v"}]})), "path rewrite"),
        (proxy("orphan", to("a")), "no root that is served includes it"),
        (proxy("theirs", to("a"), ingressClassName="other"), "--all-classes"),
        *(
            (i.ingress("i", i.host(HOST, i.path("a")), annotations={key: "x"}), f"{key}: may be a protection")
            for key in (
                "nginx.ingress.kubernetes.io/auth-url",
                "nginx.ingress.kubernetes.io/limit-rps",
                "alb.ingress.kubernetes.io/inbound-cidrs",
                "haproxy.org/allow-list",
                "konghq.com/plugins",
                "nginx.org/basic-auth-secret",
                "nginx.com/jwt-key",
            )
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_cannot_be_carried_over_stays_and_harms_no_neighbour(site, reason):
    result = convert(site, root(to("c"), name="neighbour", fqdn="neighbour.example"))
    assert result.status == 1
    assert site in result.documents
    assert re.search(rf"stays as it is:\n  <stdin>:[0-9]+: .*{re.escape(reason)}", result.report), (
        result.report
    )
    assert list(result.of("HTTPRoute")) == ["default/neighbour"]


def test_a_root_stays_if_it_protects_a_route_of_gateway_api():
    gateway = d.gateway(name="isoline")
    theirs = d.route("theirs", d.rule("b", "/b"), hostnames=[HOST], parentRefs=[{"name": "isoline"}])
    result = convert(gateway, theirs, d.service("b"), root(to("a"), ipAllowPolicy=OFFICE))
    assert result.kept == ["default/root"]
    assert "would change the address filter" in result.report


def test_a_root_stays_while_a_rival_waits_for_its_host():
    result = convert(root(to("a"), created=2020), root(to("b"), name="rival", created=2021))
    assert result.kept == ["default/root", "default/rival"]


def test_a_child_stays_for_the_root_that_stays():
    includes = [include("child", "/c")]
    stays = root(to("a", internalRedirectPolicy={}), name="stays", fqdn="b.example", includes=includes)
    result = convert(stays, root(to("a"), includes=includes), proxy("child", to("c")))
    assert result.kept == ["default/stays", "default/child"]
    assert result.of("HTTPRoute")[f"default/child-{HOST}"]["spec"]["hostnames"] == [HOST]


def test_an_ingress_stays_with_all_its_hosts():
    both = i.ingress("both", i.host("a.example", i.path("a")), i.host("b.example", i.path("b")))
    broken = i.ingress("broken", i.host("b.example", i.path("b", "/(*", "ImplementationSpecific")))
    result = convert(both, broken)
    assert (result.kept, result.of("HTTPRoute")) == (["default/both", "default/broken"], {})


def test_fields_without_effect_are_listed():
    redirect = {"requestRedirectPolicy": {"hostname": "b.example"}, "timeoutPolicy": {"response": "1s"}}
    hosts = to(
        service("a", requestHeadersPolicy=setting(host="a")), "/a", requestHeadersPolicy=setting(host="b")
    )
    site = root(redirect, hosts, to("a", "/b", loadBalancerPolicy={"strategy": "Maglev"}))
    site["metadata"] |= {"labels": {"team": "x"}, "annotations": {"cert-manager.io/issuer": "i"}}
    result = convert(site)
    assert (result.status, result.kept) == (1, [])
    for field in "[0].timeoutPolicy", "[0].requestHeadersPolicy", ".strategy", "cert-manager.io/issuer":
        assert f"{field}: " in result.report
    assert result.of("HTTPRoute")["default/root"]["metadata"] == site["metadata"]


def test_a_host_whose_bucket_would_be_split_stays():
    limit = {"rateLimitPolicy": {"local": {"requests": 5, "unit": "second"}}}
    for site in root(to("a", **limit)), root(to("a", "/a", **limit)), root(to("a"), **limit):
        assert convert(site).status == 0
    twice = [root(includes=[include("part", "/a"), include("part", "/b")]), proxy("part", to("a", **limit))]
    for site in root(to("a"), to("b", "/b"), **limit), twice:
        result = convert(site)
        assert result.status == 1 and "default/root" in result.kept
        assert not result.of("HTTPRoute") and "more requests would pass" in result.report


def test_policies_come_over_with_an_empty_diff(tmp_path):
    descriptors = {"descriptors": [{"entries": [{"remoteAddress": {}}, {"genericKey": {"value": "v"}}]}]}
    cookie = [{"name": "id", "secure": False, "pathRewrite": {"value": "/"}}]
    routes = [
        to(
            [
                service("a", weight=1, slowStartPolicy={"window": "90s"}),
                service("b", weight=3, healthPort=81),
            ],
            healthCheckPolicy={"path": "/healthy"},
            cookieRewritePolicies=cookie,
            timeoutPolicy={"response": "infinity"},
        ),
        to("c", {"exact": "/c"}, rateLimitPolicy={"global": descriptors}, ipDenyPolicy=OFFICE),
        to("c", {"exact": "/d"}, loadBalancerPolicy={"strategy": "Cookie"}),
    ]
    site = root(*routes, corsPolicy={"allowOrigin": ["https://.*\\.example"], "allowMethods": ["GET"]})
    limited = i.annotated(d.service("c"), {"max-requests": "7"})
    (tmp_path / "config.yaml").write_text("rateLimitService: {extensionService: default/limits}")
    result = convert(site, limited, extension("limits", 9000), options=["--config", tmp_path / "config.yaml"])
    assert result.status == 0, result.report
    for text in "remoteAddress", "maxRequests: 7", "1m30s", "port: 81", "secure: false", "request: 0s":
        assert text in result.text


def test_a_global_limit_gets_a_grant_so_that_its_descriptors_stay(tmp_path):
    limit = {"global": {"descriptors": [{"entries": [{"remoteAddress": {}}]}]}}
    (tmp_path / "config.yaml").write_text("rateLimitService: {extensionService: edge/limits}")
    site = root(to("a", rateLimitPolicy=limit)), extension("edge/limits", 9000)
    result = convert(*site, options=["--config", tmp_path / "config.yaml"])
    assert result.status == 0, result.report
    assert list(result.of("ReferenceGrant")) == ["edge/routepolicy-in-default"]


def test_keys_at_a_url_are_no_difference():
    keys = {"name": "main", "default": True, "remoteJWKS": {"uri": "https://keys.example/jwks"}}
    result = convert(secure(to("a"), jwtProviders=[keys]))
    assert result.kept == []
    assert "JWT: " not in result.report
    assert "https://keys.example/jwks" in result.text


def test_http2_goes_into_the_service():
    result = convert(d.service("a"), root(to(service("a", protocol="h2c"))))
    assert result.status == 0
    assert result.of("Service")["default/a"]["spec"]["ports"][0]["appProtocol"] == "kubernetes.io/h2c"


def test_two_hosts_that_talk_to_one_port_differently():
    plain = root(to("a"), name="plain", fqdn="plain.example")
    result = convert(d.service("a"), root(to(service("a", protocol="h2c"))), plain)
    assert result.kept == ["default/root", "default/plain"]
    assert result.of("Service")["default/a"] == d.service("a")
    assert "other TLS or protocol settings" in result.report
    assert result.report.endswith("Converted 0 of 2 HTTPProxies and Ingresses; see above for why.\n")


def test_an_input_with_nothing_to_convert_says_so():
    assert convert(d.service("a")).report.endswith("the input has none that isoline serves.\n")


@pytest.mark.parametrize(("name", "kept"), [("a.internal", []), ("other.internal", ["default/root"])])
def test_a_backend_tls_policy_of_the_input_is_used_if_it_agrees(name, kept):
    validation = {"caCertificateRefs": [{"group": "", "kind": "Secret", "name": "ca"}], "hostname": name}
    targets = [{"group": "", "kind": "Service", "name": "a"}]
    policy = d.gateway_api("BackendTLSPolicy", "theirs", targetRefs=targets, validation=validation)
    target = service("a", protocol="tls", validation={"caSecret": "ca", "subjectName": "a.internal"})
    result = convert(policy, d.service("a"), root(to(target)))
    assert (result.kept, list(result.of("BackendTLSPolicy"))) == (kept, ["default/theirs"])


def test_an_owner_is_mentioned():
    site = root(to("a"))
    site["metadata"]["ownerReferences"] = [{"kind": "Shop", "name": "shop"}]
    assert "metadata.ownerReferences: is left out" in convert(site).report


def test_an_existing_gateway_gains_listeners_and_admits_no_more_on_its_own():
    gateway = d.gateway(d.listener(), d.listener("guests", 443, "projectcontour.io/https"), name="isoline")
    site = secure(to("a"), name="team/site", tls={"secretName": "admin/tls"})
    given = [CERTIFICATE.secret("admin/tls"), delegation("admin/tls", "team"), d.service("team/a")]
    result = convert(gateway, site, given)
    listeners = result.of("Gateway")["default/isoline"]["spec"]["listeners"]
    assert listeners[:2] == gateway["spec"]["listeners"]
    assert [(each["hostname"], each["port"]) for each in listeners[2:]] == [(HOST, 80), (HOST, 443)]
    assert "has no hostname" not in result.report
    (grant,) = result.of("ReferenceGrant").values()
    assert grant["spec"]["to"] == [{"group": "", "kind": "Secret", "name": "tls"}]
    assert (result.kept, errors(result)) == ([], [])


def test_the_limits_of_the_crds_hold(tmp_path):
    sites = [secure(to("a"), name=f"s{n}", fqdn=f"s{n}.example") for n in range(70)]
    wide = root(*(to("a", f"/p{n}/q") for n in range(40)))
    many = i.ingress("many", *(i.host(f"h{n}.example", i.path("a")) for n in range(20)))
    result = convert(CERTIFICATE.secret(), d.service("a"), sites, wide, many)
    assert (result.kept, errors(result)) == ([], [])
    assert len(result.of("Gateway")["default/isoline"]["spec"]["listeners"]) == 64
    assert len(result.of("ListenerSet")) == 1
    assert " and 67 more\n  outcome: 301" in result.report
    assert [len(result.of("HTTPRoute")[f"default/root-{n}"]["spec"]["rules"]) for n in "123"] == [16, 16, 8]
    if CRDS.exists():
        (tmp_path / "new.yaml").write_text(result.text)
        found = json.loads(isoline("check", tmp_path, "--crds", CRDS, "-o", "json").stdout)["findings"]
        assert [each for each in found if each["severity"] == "error"] == []


@in_event_loop
async def test_a_cluster_gives_only_what_is_new_or_changed(tmp_path):
    config = d.document("v1", "ConfigMap", "ops/isoline", data={"config.yaml": "{}"})
    site = secure(to(service("a", protocol="h2c")))
    async with ApiServer() as server:
        fill(server, CLASS, config, CERTIFICATE.secret(), d.service("a"), d.service("b"), site)
        kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", {"server": server.url}, {})
        result = await asyncio.to_thread(isoline, "convert", "--cluster", "--kubeconfig", kubeconfig)
        assert {request.method for request in server.requests} == {"GET"}
    written = {(each["kind"], *each["metadata"].values()) for each in yaml.safe_load_all(result.stdout)}
    assert written == {
        ("Gateway", "isoline", "ops"),
        ("HTTPRoute", "root", "default"),
        ("HTTPRoute", "root-http", "default"),
        ("RoutePolicy", "converted", "default"),
        ("ReferenceGrant", "gateway-in-ops", "default"),
        ("Service", "a", "default"),
    }, result.stderr
    assert "Delete these once the output is applied:\n  HTTPProxy/default/root\n" in result.stderr


@pytest.mark.parametrize("conditions", [("/blog",), ()])
def test_a_namespace_that_may_have_no_root_is_admitted_to_no_listener(conditions):
    result = convert(
        root(to("a", "/a"), includes=[include("team/blog", *conditions)]),
        proxy("team/blog", to("b")),
        root(to("b"), name="team/own", fqdn="own.org"),
        options=["--root-namespaces", "default"],
    )
    assert result.kept == ["team/own"]
    listeners = result.of("Gateway")["default/isoline"]["spec"]["listeners"]
    assert listeners and not any("allowedRoutes" in each for each in listeners)


def test_another_controllers_body_size_becomes_a_policy():
    sized = {"nginx.ingress.kubernetes.io/proxy-body-size": "8m"}
    result = convert(d.service("a"), i.ingress("i", i.host(HOST, i.path("a")), annotations=sized))
    sizes = [each["spec"].get("requestBodyPolicy") for each in result.documents if "spec" in each]
    assert (result.kept, list(filter(None, sizes))) == ([], [{"maxBytes": 8 << 20}])
