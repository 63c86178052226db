"""Where an Ingress sends requests, on the built-in listeners unless a test says otherwise."""

import pytest

from tests.support.documents import gateway, listener
from tests.support.ingress import host, ingress, path, to

APP = "app.example.com"


def fates(live, *paths, at=APP):
    return [live.get(at, each).fate for each in paths]


def test_the_longest_path_wins_and_exact_beats_prefix(live):
    paths = (
        path("root"),
        path("prefix", "/v1/"),
        path("exact", "/v1", "Exact"),
        path("deep", "/v1/a", port="web"),
    )
    live.become(live.backends("root", "prefix", "exact", "deep"), ingress("web", host(APP, *paths)))
    assert fates(live, "/v1", "/v1?a=b", "/v1/", "/v1/ab", "/v1/a/b") == [
        "exact",
        "exact",
        "prefix",
        "prefix",
        "deep",
    ]
    assert fates(live, "/v11", "/V1") == ["root", "root"]
    assert live.findings("Ingress/web") == []


def test_an_implementation_specific_path_is_a_regex_or_a_prefix_of_characters(live):
    paths = [
        path(name, value, "ImplementationSpecific")
        for name, value in (("regex", "/items/[0-9]+"), ("characters", "/it"), ("empty", ""))
    ]
    live.become(live.backends("regex", "characters", "empty"), ingress("web", host(APP, *paths)))
    assert fates(live, "/items/12", "/items/12/a", "/itself", "/i") == [
        "regex",
        "characters",
        "characters",
        "empty",
    ]


def test_a_wildcard_covers_one_label_and_a_named_host_keeps_its_misses(live):
    rules = (
        host("*.example.com", path("wild", "/", "Exact")),
        host(APP, path("app", "/app")),
        host("", path("any")),
    )
    live.become(live.backends("wild", "app", "any"), ingress("web", *rules))
    assert [live.get(name).fate for name in ("a.example.com", "A.Example.com:80")] == ["wild", "wild"]
    assert [live.get(name).fate for name in ("example.com", "a.b.example.com")] == ["any", "any"]
    assert fates(live, "/other", at="a.example.com") == [404]
    assert fates(live, "/app", "/other") == ["app", 404]


def test_a_default_backend_takes_unknown_hosts_and_the_misses_of_its_own(live):
    live.become(
        live.backends("app", "other", "default"),
        ingress(
            "web", host(APP, path("app", "/app")), host("*.wild.test", path("app", "/app")), default="default"
        ),
        ingress("other", host("other.example.com", path("other", "/other"))),
    )
    assert fates(live, "/app", "/else") == ["app", "default"]
    assert fates(live, "/app", at="unknown.test") == ["default"]
    assert fates(live, "/app", at="a.b.wild.test") == ["default"]
    assert fates(live, "/other", "/else", at="other.example.com") == ["other", 404]


def test_a_default_backend_gives_way_quietly_even_to_a_newer_rule(live):
    live.become(
        live.backends("app", "root", "default"),
        ingress("old", host(APP, path("app", "/app")), default="default", created=2020),
        ingress("new", host(APP, path("root")), host("", path("root")), created=2024),
    )
    assert fates(live, "/else") == fates(live, "/", at="unknown.test") == ["root"]
    assert live.findings("Ingress/old") == []


def test_ingresses_share_a_host_and_the_oldest_wins_a_conflict(live):
    live.become(
        live.backends("old", "new"),
        ingress("a-new", host(APP, path("new", "/both"), path("new", "/new")), default="new", created=2024),
        ingress("z-old", host(APP, path("old", "/both/")), default="old", created=2020),
    )
    assert fates(live, "/both", "/new", "/else") == ["old", "new", "old"]
    assert live.findings("Ingress/a-new") == [
        "warning: spec.defaultBackend: loses to an identical match in Ingress/default/z-old "
        "spec.defaultBackend",
        "warning: spec.rules[0].http.paths[0]: loses to an identical match in Ingress/default/z-old "
        "spec.rules[0].http.paths[0]",
    ]
    live.delete("Ingress/z-old")
    assert fates(live, "/both", "/else") == ["new", "new"]
    assert live.findings("Ingress/a-new") == []


@pytest.mark.parametrize(
    ("backend", "finding"),
    [
        (to("absent"), "backend.service.name: Service/default/absent does not exist"),
        (to("app", 81), "backend.service.port: Service/default/app has no port 81; it has 80"),
        (to("app", "grpc"), "backend.service.port: Service/default/app has no port named grpc"),
        (
            {"resource": {"kind": "Bucket", "name": "files"}},
            "backend.resource: only a Service can be a backend",
        ),
        ({}, "backend: must have either a service or a resource"),
    ],
)
def test_a_broken_backend_answers_503_rather_than_pass_to_a_broader_path(live, backend, finding):
    broken = path("app", "/broken") | {"backend": backend}
    live.become(live.backends("app"), ingress("web", host(APP, broken, path("app"))))
    assert fates(live, "/broken/a", "/") == [503, "app"]
    assert live.findings("Ingress/web") == [f"error: spec.rules[0].http.paths[0].{finding}"]


@pytest.mark.parametrize(
    ("value", "type_"),
    [
        ("/a[", "ImplementationSpecific"),
        ("/a?b", "Prefix"),
        ("/a#", "Exact"),
        ("a", "Prefix"),
        ("/a", "Regex"),
    ],
)
def test_a_bad_path_spares_the_others(live, value, type_):
    paths = path("bad", value, type_), path("app", "/app")
    live.become(live.backends("app", "bad"), ingress("web", host(APP, *paths)))
    assert fates(live, "/a", "/app") == [404, "app"]
    (finding,) = live.findings("Ingress/web")
    assert finding.startswith("error: spec.rules[0].http.paths[0].path")


def test_a_rule_with_a_misspelt_host_does_not_take_every_host(live):
    misspelt = {"hots": "private.example.com", "http": {"paths": [path("private")]}}
    live.become(live.backends("app", "private"), ingress("web", misspelt, host(APP, path("app"))))
    assert [live.get(name).fate for name in (APP, "any.test")] == ["app", 404]
    assert live.findings("Ingress/web") == ['error: spec.rules[0].hots: unknown field (did you mean "host"?)']


def test_the_default_gateway_supplies_the_port(live):
    web = live.backends("app"), ingress("web", host(APP, path("app")))
    live.become(web, gateway(listener(port=8080, hostname="elsewhere.test"), name="isoline"))
    assert live.get(APP, port=8080).fate == "app"
    live.become(web, gateway(listener("a", 8080), listener("b", 8081), name="isoline"))
    assert live.get(APP, port=8080).fate == 404
    assert live.findings("Ingress/web") == [
        "error: spec: Gateway/default/isoline must have one HTTP port, or port 80 among several"
    ]
