"""`isoline check` as a user runs it: its warnings and its formats."""

import datetime
import json
import random
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from isoline.analyze.explain.explain import explain
from isoline.analyze.lint.certificates import certificate_warnings
from isoline.analyze.lint.rules import _with_causes, unreachable_rules
from isoline.cli.main import main
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.record import Origin
from isoline.model.rules import Respond, Rule
from tests.support.documents import (
    backend_ref,
    document,
    flatten,
    gateway,
    https,
    listener,
    route,
    rule,
    service,
)
from tests.support.features import filter_, grant, section, tls_policy
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.pki import Certificate
from tests.support.random_sites import Sites
from tests.support.upstream import UPSTREAM, needs_upstream
from tests.support.world import World, ref_of


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*documents, output="json", options=(), file="site.yaml"):
        Path(file).write_text(yaml.safe_dump_all(flatten(documents)))
        return CliRunner().invoke(main, ["check", file, "-o", output, *options], catch_exceptions=False)

    return run


@pytest.fixture
def warnings(check):
    def run(*documents):
        result = check(service("app"), *documents)
        assert result.exit_code == 0, result.output
        return [f"{each['object']} {each['field']}: {each['message']}" for each in findings(result)]

    return run


def findings(result):
    return json.loads(result.stdout)["findings"]


def matching(kind, path, **fields):
    return rule("app", matches=[{"path": {"type": kind, "value": path}, **fields}])


@pytest.mark.parametrize(
    ("pattern", "prefix", "dead"),
    [
        ("/.*", "/api", True),
        ("/api(/.*)?", "/api/v1", True),
        ("^/a[a-z]+.*$", "/api", True),
        ("/api/.*", "/api", False),
        ("/api", "/api", False),
        (r"/api\.*", "/api", False),
        ("/api|/b.*", "/api", False),
        (r"/api\b$.*", "/api", False),
    ],
)
def test_a_regex_outranks_prefixes_and_may_leave_one_nothing(warnings, pattern, prefix, dead):
    found = warnings(gateway(), route("r", rule("app", prefix), matching("RegularExpression", pattern)))
    expected = "spec.rules[0]: can never match: HTTPRoute/default/r spec.rules[1] goes first"
    assert [expected in each for each in found] == [True] * dead


def test_a_rule_that_lives_on_one_host_or_for_one_method_is_not_dead(warnings):
    everything = matching("RegularExpression", "/.*")
    api = route("api", rule("app", "/api"), hostnames=["a.example", "b.example"])
    assert not warnings(gateway(), api, route("all", everything, hostnames=["a.example"]))
    posts = matching("RegularExpression", "/.*", method="POST")
    assert not warnings(gateway(), api, route("all", posts, hostnames=["a.example", "b.example"]))


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("api/.*", "starts with /"), (r"\.png$", "starts with /"), (r"/find\?q=.*", "without its query")],
)
def test_a_regex_that_no_path_can_match(warnings, pattern, cause):
    (found,) = warnings(gateway(), route("r", matching("RegularExpression", pattern)))
    assert "can never match" in found and cause in found


@pytest.mark.parametrize("pattern", [r".*\.png", "(?i)/API", "[^a]b", "(a|/b)", "x?/"])
def test_unusual_regexes_that_can_match(warnings, pattern):
    assert not warnings(gateway(), route("r", matching("RegularExpression", pattern)))


def header(kind, value="", **options):
    return ValueMatch("x", ValueKind(kind), value, **options)


@pytest.mark.parametrize(
    ("headers", "dead"),
    [
        ([header("exact", "a"), header("exact", "b")], False),
        ([header("exact", "a", ignore_case=True), header("exact", "a", negated=True)], False),
        ([header("exact", "ab"), header("contains", "b", negated=True)], True),
        ([header("exact", "ab"), header("regex", "a.")], False),
        ([header("contains", "a"), header("present", negated=True)], True),
        ([header("exact", "a", negated=True), header("exact", "b", negated=True)], False),
        ([header("exact", "a ")], True),
    ],
)
def test_header_conditions_that_exclude_each_other(headers, dead):
    match = Match(PathKind.PREFIX, "/", headers=tuple(headers))
    ((_, cause),) = _with_causes([Rule(Origin(ref_of("HTTPProxy/p")), match, Respond(200), ())])
    assert bool(cause) is dead


def test_no_request_is_won_by_a_rule_that_was_called_dead():
    dead_in_all = 0
    for seed in range(100):
        sites = Sites(random.Random(seed), lambda _: 1)
        model = World(list(sites.fixtures()), sites.site(), contour=ON_THE_GATEWAY).model
        dead = {each.origin for each in unreachable_rules(model)}
        dead_in_all += len(dead)
        for _ in range(100 if dead else 0):
            winner = explain(model, request := sites.probe()).rule
            assert not winner or winner.origin not in dead, (seed, request)
    assert dead_in_all > 10


def test_a_route_whose_host_belongs_to_a_narrower_listener(warnings):
    both = gateway(listener("wide", hostname="*.example"), listener("own", hostname="a.example"))
    (found,) = warnings(both, route("r", rule("app"), hostnames=["a.example"], parentRefs=section("wide")))
    assert found.startswith("HTTPRoute/default/r spec.hostnames: can never match")
    assert not warnings(both, route("r", rule("app"), hostnames=["a.example"]))


@pytest.mark.parametrize(
    ("name", "host", "fits"),
    [
        ("a.example", "a.example", True),
        ("*.example", "a.example", True),
        ("a.example", "*.example", True),
        ("*.example", "a.b.example", False),
        ("b.example", "a.example", False),
    ],
)
def test_a_certificate_must_name_its_hosts(warnings, name, host, fits):
    found = warnings(gateway(https()), Certificate(name).secret(), route("r", rule("app"), hostnames=[host]))
    assert [f"for {host}, but it is valid only for {name}" in each for each in found] == [True] * (not fits)


@pytest.mark.parametrize(
    ("days", "complaint"), [(-1, "not valid before"), (0, None), (70, "expires soon"), (91, "expired on")]
)
def test_a_certificate_has_its_time(days, complaint):
    model = World(gateway(https()), Certificate("a.example").secret()).model
    then = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=days)
    found = [complaint in each.message for each in certificate_warnings(model, then)]
    assert found == [True] * bool(complaint)


def test_a_grant_is_used_by_any_controllers_route(warnings):
    site = [gateway(), service("data/db"), grant("data", "HTTPRoute", "Service")]
    (found,) = warnings(site, route("r", rule("app")))
    assert found.startswith("ReferenceGrant/data/grant spec: is unused")
    across = {"backendRefs": [backend_ref("db", namespace="data")]}
    assert not warnings(site, route("r", across))
    assert not warnings(site, route("r", across, parentRefs=[{"group": "a.b", "kind": "Mesh", "name": "m"}]))
    assert not warnings(gateway(), grant("data", "FooRoute", "Service"))
    assert not warnings(grant("data", "HTTPRoute", "Service"))


def test_policies_that_nothing_uses(warnings):
    policy = document("isoline.dev/v1alpha1", "RoutePolicy", "cors", spec={})
    site = [gateway(), policy, tls_policy(wellKnownCACertificates="System")]
    assert sorted(each.split("/")[0] for each in warnings(site) if "is unused" in each) == [
        "BackendTLSPolicy",
        "RoutePolicy",
    ]
    named = filter_("ExtensionRef", group="isoline.dev", kind="RoutePolicy", name="cors")
    assert not warnings(site, route("r", rule("app", filters=[named]), parentRefs=[]))


def test_a_delegation_that_nothing_uses(warnings):
    spec = {"delegations": [{"secretName": "tls", "targetNamespaces": ["default"]}]}
    site = [gateway(), document("projectcontour.io/v1", "TLSCertificateDelegation", "certs/all", spec=spec)]
    (found,) = warnings(site)
    assert "spec.delegations[0]: is unused" in found
    spec = {
        "ingressClassName": "other",
        "tls": [{"secretName": "certs/tls"}],
        "rules": [{"host": "a.example"}],
    }
    assert not warnings(site, document("networking.k8s.io/v1", "Ingress", "i", spec=spec))


@needs_upstream
def test_the_upstream_examples_get_none_of_these_warnings():
    for file in sorted(UPSTREAM.parent.glob("*/examples/**/*.yaml")):
        result = CliRunner().invoke(main, ["check", str(file), "--all-classes"], catch_exceptions=False)
        assert not any(each in result.stdout for each in ("never match", "is unused", "the certificate")), (
            file
        )


BROKEN = [gateway(), route("r", matching("RegularExpression", "/100%(\n::error::x")), service("app")]


def test_github_annotations_keep_text_as_text(check):
    result = check(BROKEN, output="github", file="a,b.yaml")
    annotation, summary = result.stdout.splitlines()
    line = findings(check(BROKEN))[0]["line"]
    assert annotation.startswith(f"::error file=a%2Cb.yaml,line={line},title=HTTPRoute/default/r::HTTPRoute")
    assert "100%25(" in annotation
    assert (summary, result.exit_code) == ("3 objects, 1 error, 0 warnings", 1)


def test_sarif(check):
    log = json.loads(check(BROKEN, output="sarif", file="a b.yaml").stdout)
    (run,) = log["runs"]
    (result,) = run["results"]
    assert (log["version"], result["level"]) == ("2.1.0", "error")
    assert [each["id"] for each in run["tool"]["driver"]["rules"]] == [result["ruleId"]]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b.yaml"},
        "region": {"startLine": findings(check(BROKEN))[0]["line"]},
    }


def test_the_pre_commit_hook_checks_the_whole_folder(check):
    (hook,) = yaml.safe_load((Path(__file__).parents[3] / ".pre-commit-hooks.yaml").read_text())
    command = [*hook["entry"].split()[1:], *hook["args"]]
    check(gateway(), route("r", rule("app")))
    assert CliRunner().invoke(main, command).exit_code == 1
    check(service("app"), file="other.yaml")
    assert CliRunner().invoke(main, command).exit_code == 0


def test_a_policy_of_an_unknown_kind_is_reported_if_it_targets_what_we_serve(check):
    def unknown(name, target):
        targets = [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": target}]
        return document("example.org/v1", "LoginPolicy", name, spec={"targetRefs": targets})

    site = gateway(), service("app"), route("shop", rule("app"))
    findings = json.loads(check(site, unknown("on-ours", "shop"), unknown("on-none", "x")).stdout)["findings"]
    (told,) = (each for each in findings if each["object"].startswith("LoginPolicy"))
    assert (told["object"], told["field"]) == ("LoginPolicy/default/on-ours", "spec.targetRefs")
    assert "no effect on HTTPRoute/default/shop" in told["message"]
