"""What the webhook refuses, warns of and lets by."""

import re
from pathlib import Path

import pytest

from isoline.compile import compiler
from isoline.compile.settings import CompileSettings, ContourSettings, RateLimitService
from isoline.controller.admission.malformed import CONTEXT_CODES, MALFORMED_CODES, malformed_values
from isoline.files.manifests import Manifests
from isoline.identity import GATEWAY_CONTROLLER
from tests.support.admission import Cluster, bad_regex
from tests.support.documents import (
    backend_ref,
    document,
    gateway,
    gateway_api,
    https,
    listener,
    route,
    rule,
    service,
)
from tests.support.features import filter_, grant, listener_set, section
from tests.support.ingress import extension_service, simple_proxy
from tests.support.outputs import Outputs
from tests.support.policies import child, parent_ref, policy
from tests.support.upstream import UPSTREAM, needs_upstream
from tests.support.world import World, ref_of

SHARED = {"allowedRoutes": {"namespaces": {"from": "All"}}}


@pytest.fixture
def cluster():
    return Cluster(
        gateway_api("GatewayClass", "isoline", controllerName=GATEWAY_CONTROLLER),
        gateway_api("GatewayClass", "other", controllerName="other.example/controller"),
        gateway(listener(**SHARED)),
        gateway_api("Gateway", "theirs", gatewayClassName="other", listeners=[listener()]),
        service("app"),
        proxyless=True,
    )


def ingress(path, class_name="isoline"):
    backend = {"service": {"name": "app", "port": {"number": 80}}}
    paths = [{"path": path, "pathType": "ImplementationSpecific", "backend": backend}]
    spec = {"ingressClassName": class_name, "rules": [{"http": {"paths": paths}}]}
    return document("networking.k8s.io/v1", "Ingress", "i", spec=spec)


def test_a_sound_route_passes_in_silence(cluster):
    assert cluster.review(route("r", rule("app"))) == {"uid": "1", "allowed": True, "warnings": []}


def test_a_bad_regex_is_refused_with_its_field_and_cause(cluster):
    answer = cluster.review(route("r", rule("absent"), bad_regex()))
    assert not answer["allowed"]
    assert answer["status"]["message"] == (
        "spec.rules[1].matches[0].path.value: is not a valid RE2 regular expression: missing ): /("
    )
    assert answer["warnings"] == ["spec.rules[0].backendRefs[0].name: Service/default/absent does not exist"]


MALFORMED = {
    "ingress regex": ingress("/(a.*"),
    "host header": route("r", rule("app", filters=[filter_("RequestHeaderModifier", remove=["Host"])])),
    "on a listener that is not there": route("r", bad_regex(), parentRefs=section("absent")),
    "proxyless filter": route(
        "r",
        rule("app", filters=[filter_("RequestHeaderModifier", remove=["a"])]),
        kind="GRPCRoute",
        parentRefs=[{"group": "", "kind": "Service", "name": "app"}],
    ),
    "route policy": document(
        "isoline.dev/v1alpha1",
        "RoutePolicy",
        "p",
        spec={"ipAllowPolicy": [{"source": "Peer", "cidr": "10/x"}]},
    ),
}


@pytest.mark.parametrize("manifest", MALFORMED.values(), ids=MALFORMED)
def test_malformed_values_are_refused(cluster, manifest):
    answer = cluster.review(manifest)
    assert not answer["allowed"]
    assert answer["status"]["message"].startswith("spec.")


def proxy(*conditions, root=True, **spec):
    routes = [{"conditions": list(conditions), "services": [{"name": "absent", "port": 80}]}]
    spec = {"routes": routes} | ({"virtualhost": {"fqdn": "a.example"}} if root else {}) | spec
    return document("projectcontour.io/v1", "HTTPProxy", "p", spec=spec)


@pytest.mark.parametrize("root", [True, False], ids=["root", "not yet included"])
def test_an_httpproxy_with_a_bad_regex_is_refused(cluster, root):
    answer = cluster.review(proxy({"regex": "/("}, root=root))
    assert "spec.routes[0].conditions[0].regex: is not a valid RE2" in answer["status"]["message"]


FOR_STATUS = {
    "absent backend": route("r", rule("absent")),
    "absent parent, so whose is unknown": route("r", bad_regex(), parentRefs=[{"name": "absent"}]),
    "no grant": route("r", {"backendRefs": [backend_ref("db", namespace="data")]}),
    "unknown backend kind": route("r", {"backendRefs": [backend_ref("a", group="a.b", kind="Bucket")]}),
    "unknown filter": route(
        "r", rule("app", filters=[filter_("ExtensionRef", group="a.b", kind="F", name="f")])
    ),
    "unknown filter type": route("r", rule("app", filters=[{"type": "Novel"}])),
    "field of a newer CRD": route("r", rule("app", matches=[{"novel": 1}])),
    "unknown protocol": gateway(listener(protocol="a.example/quic")),
    "unknown route kind": gateway(listener(allowedRoutes={"kinds": [{"kind": "FooRoute"}]})),
    "unknown address type": gateway(addresses=[{"type": "a.example/pool", "value": "x"}]),
    "absent certificate": gateway(https()),
    "conflicting listeners": gateway(listener(), listener("raw", protocol="TCP")),
    "set that is not allowed": listener_set("s", listener()),
    "proxy with an absent backend": proxy(),
    "proxy with an absent include": proxy(includes=[{"name": "absent"}]),
    "proxy with an undelegated secret": proxy(
        virtualhost={"fqdn": "a.example", "tls": {"secretName": "x/y"}}
    ),
    "orphan": proxy(root=False),
    **{
        f"undelegated {key}": proxy(
            virtualhost={
                "fqdn": "a.example",
                "tls": {"secretName": "tls", "clientValidation": {"caSecret": "ca"} | {key: "x/y"}},
            }
        )
        for key in ("caSecret", "crlSecret")
    },
    "undelegated backend authority": proxy(
        routes=[
            {
                "services": [
                    {
                        "name": "app",
                        "port": 80,
                        "protocol": "tls",
                        "validation": {"caSecret": "x/y", "subjectName": "a"},
                    }
                ]
            }
        ]
    ),
    "absent parent route": route("r", rule("app"), parentRefs=section("api", "absent", kind="HTTPRoute")),
    "empty proxy": proxy(routes=[]),
    "child that leans on its root": proxy(
        root=False,
        routes=[
            {
                "services": [{"name": "app", "port": 80}],
                "jwtVerificationPolicy": {"require": "of-the-root"},
                "pathRewritePolicy": {"replacePrefix": [{"replacement": "/"}]},
            }
        ],
    ),
    "policy with an absent server": document(
        "isoline.dev/v1alpha1", "RoutePolicy", "p", spec={"authorization": {"extensionRef": {"name": "a"}}}
    ),
}


@pytest.mark.parametrize("manifest", FOR_STATUS.values(), ids=FOR_STATUS)
def test_references_conflicts_and_unknowns_get_warnings(cluster, manifest):
    answer = cluster.review(manifest)
    assert answer["allowed"], answer
    assert answer["warnings"]


@pytest.mark.parametrize(
    "manifest",
    [
        route("r", bad_regex(), parentRefs=[{"name": "theirs"}]),
        gateway_api("Gateway", "g", gatewayClassName="other", listeners=[listener(protocol="a.b/c")]),
        ingress("/(a.*", "nginx"),
        proxy({"regex": "/("}, ingressClassName="contour"),
        document("networking.istio.io/v1", "Gateway", "g", spec={"servers": []}),
    ],
    ids=lambda manifest: manifest["kind"],
)
def test_other_controllers_objects_pass_in_silence(cluster, manifest):
    assert cluster.review(manifest) == {"uid": "1", "allowed": True, "warnings": []}


def test_only_a_change_of_the_spec_is_judged(cluster):
    broken = route("r", bad_regex())
    relabelled = broken | {"metadata": broken["metadata"] | {"labels": {"a": "b"}}}
    assert cluster.review(relabelled, operation="UPDATE", oldObject=broken)["allowed"]
    assert cluster.review(broken, operation="DELETE", object=None, oldObject=broken)["allowed"]
    assert cluster.review(broken, operation="UPDATE", subResource="status")["allowed"]
    assert not cluster.review(broken, operation="UPDATE", oldObject=route("r", rule("app")))["allowed"]


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_review_changes_nothing_that_is_served(cluster, dry_run):
    cluster.put(route("r", rule("app")))
    for manifest in route("r", rule("absent")), route("new", rule("app", "/a")), gateway(listener(port=81)):
        assert cluster.review(manifest, dryRun=dry_run)["allowed"]
        assert Outputs(cluster.put()).everything == {}
    assert cluster.findings("HTTPRoute/r") == []


def test_a_rival_is_named_only_in_the_same_namespace(cluster):
    cluster.put(route("first", rule("app", "/a"), created=2020), service("team/app"))
    (near,) = cluster.review(route("r", rule("app", "/a")))["warnings"]
    assert near.endswith("loses to an identical match in HTTPRoute/default/first spec.rules[0]")
    (far,) = cluster.review(route("team/first", rule("app", "/a")))["warnings"]
    assert far.endswith("loses to an identical match in an object in another namespace")


def test_a_second_root_is_not_told_who_has_its_host(cluster):
    first = simple_proxy("secret-project", "a.example", {"/": "app"})
    cluster.put(first | {"metadata": first["metadata"] | {"creationTimestamp": "2020-01-01T00:00:00Z"}})
    answer = cluster.review(simple_proxy("team/p", "a.example", {"/": "app"}))
    assert answer["allowed"] and "in another namespace" in str(answer)
    assert "secret-project" not in str(answer)


def test_answers_are_the_same_whatever_a_closed_namespace_holds(cluster):
    probes = [
        route("r", {"backendRefs": [backend_ref("db", namespace="data")]}),
        route("r", rule("db")),
        route("r", rule("app"), parentRefs=section("guess", "private", namespace="data")),
        gateway(listener(protocol="HTTPS", tls={"certificateRefs": [{"name": "key", "namespace": "data"}]})),
        child("r", rule("app"), parentRefs=[parent_ref("site", "guess", namespace="data")]),
        policy(authorization={"extensionRef": {"name": "auth", "namespace": "data"}}),
        simple_proxy("p", "a.example", {"/": "app"}, secret="data/key"),
    ]
    before = list(map(cluster.review, probes))
    assert all(each["warnings"] for each in before)
    cluster.put(route("data/site", rule("db", "/site")), extension_service("data/auth", "db"))
    cluster.put(service("data/db"), gateway(name="data/private"), document("v1", "Secret", "data/key"))
    assert list(map(cluster.review, probes)) == before
    cluster.put(grant("data", "HTTPRoute", "Service"))
    assert cluster.review(probes[0])["warnings"] == []


def test_a_configured_service_that_is_absent_is_no_ground_for_refusal():
    contour = ContourSettings(
        rate_limit_service=RateLimitService(extension=ref_of("ExtensionService/limits"))
    )
    limit = {"global": {"descriptors": [{"entries": [{"remoteAddress": {}}]}]}}
    answer = Cluster(contour=contour).review(
        proxy(virtualhost={"fqdn": "a.example", "rateLimitPolicy": limit})
    )
    assert answer["allowed"] and "rate-limit service" in str(answer["warnings"])


@needs_upstream
def test_no_sound_example_is_refused_for_coming_first():
    settings, sound = CompileSettings(), 0
    for file in sorted(UPSTREAM.parent.glob("*/examples/**/*.yaml")):
        resources = Manifests([file]).load()
        whole = World(all_classes=True)
        whole.pipeline.apply(resources)
        for ref, resource in resources.items():
            report = whole.model.reports.get(ref)
            assert set(malformed_values(resource, settings)) <= set(report.findings if report else ()), file
            sound += not malformed_values(resource, settings)
    assert sound > 150


def test_the_codes_that_decide_a_refusal_are_the_compilers():
    source = "".join(file.read_text() for file in Path(compiler.__file__).parent.rglob("*.py"))
    assert [code for code in CONTEXT_CODES | MALFORMED_CODES if f'{code}"' not in source] == []
    about_other_objects = re.findall(
        r'[/}](\w*(?:Not(?:Found|Delegated|Permitted|Allowed)|Unresolved)\w*)"', source
    )
    assert about_other_objects and set(about_other_objects) <= CONTEXT_CODES


def test_a_bug_lets_the_object_in(cluster, monkeypatch, caplog):
    monkeypatch.setattr(cluster.pipeline, "dry_run", lambda _: 1 / 0)
    assert cluster.review(route("r", bad_regex()))["allowed"]
    assert "This is a bug" in caplog.text
