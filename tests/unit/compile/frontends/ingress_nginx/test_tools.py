"""Which Ingresses are ingress-nginx's, what a change costs, and what the tools say of them."""

import json

import pytest

from isoline.analyze.diff.diff import diff
from isoline.api.decode import decode
from isoline.api.references import dependencies
from isoline.model.upstreams import Endpoint
from tests.support.admission import Cluster
from tests.support.api_server import in_event_loop
from tests.support.conversion import isoline
from tests.support.documents import backend, flatten, service
from tests.support.ingress import annotated, host, ingress, path
from tests.support.nginx_controller import CLASS, NAMED, UNNAMED, app, config_map
from tests.support.pki import Certificate
from tests.support.world import World
from tests.unit.view.test_survey import Watched

SITE = CLASS, backend("app", 8080), backend("other", 8081)


def is_nginx(world):
    rules = [rule for _, each in world.model.hosts.items() for rule in each.rules]
    return any(rule.applied for rule in rules) if rules else None


def test_the_class_must_be_given_and_be_ingress_nginxs():
    assert is_nginx(World(SITE, app(), **UNNAMED))
    assert is_nginx(World(SITE, app())) is None
    assert is_nginx(World(SITE[1:], app(), **UNNAMED)) is False
    both = annotated(app(), {"kubernetes.io/ingress.class": "isoline"})
    assert is_nginx(World(SITE, both, **UNNAMED))
    only_annotated = ingress(
        "web", host("example.com", path("app")), annotations={"kubernetes.io/ingress.class": "nginx"}
    )
    assert is_nginx(World(SITE, only_annotated, **UNNAMED))


def test_the_config_map_still_protects_when_the_class_is_deleted():
    world = World(SITE[1:], app(), config_map(whitelist_source_range="192.0.2.0/24"), **NAMED)
    rules = [rule for _, each in world.model.hosts.items() for rule in each.rules]
    assert rules
    assert all(rule.access_controls for rule in rules)


@pytest.mark.parametrize(
    ("annotations", "told"),
    [
        ({"proxy_buffer_size": "8k", "set_real_ip_from": "10.0.0.0/8", "canary_weight": "1"}, None),
        ({"rewrite_targt": "/"}, 'did you mean "rewrite-target"'),
        ({"rate_limit": "10"}, "no such annotation"),
        ({"backend_protocol": "FCGI"}, "answer 503"),
        ({"rewrite_target": "/$host"}, "answer 503"),
    ],
)
def test_an_annotation_is_reported_if_its_author_would_be_surprised(annotations, told):
    findings = World(SITE, app(**annotations), **UNNAMED).findings("Ingress/web")
    assert told in str(findings) if told else findings == []


def test_a_canarys_protection_is_reported_while_its_main_ingress_lacks_it():
    office = "192.0.2.0/24"
    canary = app("canary", to="other", canary="true", whitelist_source_range=office, limit_rps="0")
    world = World(SITE, app(), canary, config_map(), **NAMED)
    (finding,) = world.findings("Ingress/canary")
    assert "only the protections of Ingress/default/web" in str(finding)
    world.put(app(allowlist_source_range=office))
    assert world.findings("Ingress/canary") == []
    world.put(app(), config_map(whitelist_source_range=office))
    assert world.findings("Ingress/canary") == []


@pytest.mark.parametrize(
    "spec", [{"rulse": []}, {"rules": [{"hosst": "a.test", "http": {"paths": [path("app")]}}]}]
)
def test_a_misspelling_does_not_take_every_host(spec):
    world = World(SITE, app() | {"spec": {"ingressClassName": "nginx", **spec}}, **UNNAMED)
    assert is_nginx(world) is None
    assert world.findings("Ingress/web")


def test_an_ingress_costs_the_same_among_any_number():
    calls = []
    for size in 5, 100:
        certificate = Certificate("*.example.com").secret()
        hosts = [app(f"h{n}", hostname=f"h{n}.example.com", secure=True) for n in range(size)]
        paths = [app(f"p{n}", f"/{n}") for n in range(size)]
        world = World(SITE, certificate, hosts, paths, **UNNAMED)
        before = world.pipeline.graph.calls
        world.put(app("new", hostname="new.example.com", secure=True), app("p1", "/1", proxy_body_size="0"))
        world.put(app("path", "/new"), app("canary", hostname="h1.example.com", to="other", canary="false"))
        calls.append(world.pipeline.graph.calls - before)
    assert calls[0] == calls[1]


def test_the_objects_that_annotations_name_are_looked_up_before_the_ingress_is_served():
    named = app(proxy_ssl_secret="default/client", custom_headers="default/headers", default_backend="pages")
    assert {str(each.ref) for each in dependencies(decode(named))} == {
        *(
            "Secret/default/client",
            "ConfigMap/default/headers",
            "Service/default/pages",
            "Service/default/app",
        )
    }


def test_the_webhook_judges_annotations_as_ingress_nginx_would_read_them():
    cluster, old = Cluster(SITE, **UNNAMED), app(prefix="/a/?(.*)", to="absent", use_regex="true")
    assert cluster.review(old)["allowed"]
    broken = app(prefix="/a/?(.*)", to="absent", use_regex="true", allowlist_source_range="10.0.0.0/33")
    answer = cluster.review(broken, operation="UPDATE", oldObject=old)
    assert "allowlist-source-range" in answer["status"]["message"]
    assert cluster.review(broken, operation="UPDATE", oldObject=broken)["allowed"]


def test_diff_shows_what_one_annotation_does_to_other_ingresses():
    old, new = (
        World(SITE, app("a", "/a"), app("b", "/b", use_regex=each), **UNNAMED) for each in ("false", "true")
    )
    assert "Ingress/default/a" in {
        str(each.new.origin.ref) for each in diff(old.model, new.model) if each.new.origin
    }


@in_event_loop
async def test_the_live_view_shows_an_ingress_with_only_the_self_signed_certificate():
    overview = json.dumps(await Watched(SITE, app(), **UNNAMED).look())
    assert "Ingress/default/web" in overview
    assert "PRIVATE KEY" not in overview


@in_event_loop
async def test_explain_and_the_live_view_name_the_annotation_behind_each_step(tmp_path):
    site = (
        SITE,
        app(rewrite_target="/b", proxy_body_size="2k", proxy_read_timeout="90", upstream_vhost="b.test"),
    )
    (file := tmp_path / "site.yaml").write_text("\n---\n".join(map(json.dumps, flatten(site))))
    text = isoline("explain", "http://example.com/a", file, "--ingress-class-name", "nginx").stdout
    steps = (await Watched(site, **UNNAMED).explain(url="http://example.com/a"))["outcomes"][0]["steps"]
    for step, name in {
        "body limit": "proxy-body-size",
        "path rewrite": "rewrite-target",
        "host rewrite": "upstream-vhost",
        "timeouts": "proxy-read-timeout",
        "invalid headers": "spec.controller",
    }.items():
        assert any(f"{step}:" in line and name in line for line in text.splitlines()), text
        assert name in next(each["field"] for each in steps if each["name"] == step)


@pytest.mark.parametrize(
    ("cluster_ip", "wanted"), [("10.96.0.7", Endpoint("10.96.0.7", 80)), ("None", None), ("127.0.0.1", None)]
)
def test_in_a_cluster_service_upstream_takes_only_a_real_cluster_address(cluster_ip, wanted):
    objects = CLASS, service("app", clusterIP=cluster_ip), app(service_upstream="true")
    world = World(objects, from_files=False, external_names=False, **UNNAMED)
    assert [each.address for _, each in world.model.upstreams.items()] == [wanted]
