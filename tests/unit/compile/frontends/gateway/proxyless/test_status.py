"""What a route with a Service parent is told, in its status and by `isoline check`."""

import json

import pytest
from click.testing import CliRunner

from isoline.cli.commands.bootstrap import bootstrap
from isoline.cli.commands.check import check
from tests.support.documents import backend, backend_ref, flatten, gateway, route, rule
from tests.support.features import filter_, pairs, tls_policy, xbackend, xbackend_ref
from tests.support.proxyless import service_parent, service_route
from tests.support.world import World

BASICS = [gateway(), backend("orders", 1), backend("a", 2)]
BOTH = [{"name": "gateway"}, service_parent()]
WELL = {"Accepted": "True/Accepted", "ResolvedRefs": "True/ResolvedRefs"}
TAGGING = filter_("RequestHeaderModifier", set=pairs(tag="1"))


def world(*documents):
    return World(BASICS, documents, proxyless=True)


def matching(**match):
    return rule("a", matches=[match])


def regex_header(pattern):
    return matching(headers=[{"type": "RegularExpression", "name": "a", "value": pattern}])


def test_each_parent_has_an_entry():
    both = world(service_route("r", rule("a"), parents=BOTH))
    assert [each["parentRef"] for each in both.status("GRPCRoute/r")["parents"]] == [
        {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "gateway"},
        service_parent(),
    ]
    assert (both.verdicts("GRPCRoute/r", parent=1), both.findings("GRPCRoute/r")) == (WELL, [])


def test_when_off_a_service_parent_is_another_controllers():
    off = World(BASICS, service_route("r", rule("absent", filters=[TAGGING])))
    assert (off.status("GRPCRoute/r"), off.findings("GRPCRoute/r")) == ({"parents": []}, [])
    assert off.pipeline.client_catalog is None


def test_other_kinds_of_route_are_left_to_a_mesh():
    http = world(route("r", rule("a"), parentRefs=[service_parent()]))
    assert (http.status("HTTPRoute/r"), http.findings("HTTPRoute/r")) == ({"parents": []}, [])


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        (rule("a", filters=[TAGGING]), "filters[0]"),
        (rule("a", filters=[filter_("RequestMirror", backendRef=backend_ref("a"))]), "filters[0]"),
        (
            rule("a", filters=[filter_("ExtensionRef", group="isoline.dev", kind="RoutePolicy", name="p")]),
            "filters[0]",
        ),
        ({"backendRefs": [backend_ref("a", filters=[TAGGING])]}, "backendRefs[0].filters[0]"),
        ({"backendRefs": [xbackend_ref()]}, "backendRefs[0].kind"),
        (rule("a", sessionPersistence={"type": "Header"}), "sessionPersistence"),
        (matching(headers=pairs(Host="a")), "matches[0].headers[0].name"),
        (matching(headers=pairs(**{"trace-bin": "a"})), "matches[0].headers[0].name"),
        (regex_header(r"a\C"), "matches[0].headers[0].value"),
        (regex_header("[ü-é]"), "matches[0].headers[0].value"),
        (matching(method={"type": "RegularExpression", "method": r"\C+"}), "matches[0].method.method"),
    ],
)
def test_what_clients_cannot_do_is_refused_for_the_service_alone(fields, field):
    both = world(xbackend("example.com", 80), service_route("r", rule("a"), fields, parents=BOTH))
    accepted = both.conditions("GRPCRoute/r", parent=1)["Accepted"]
    assert (accepted["status"], accepted["reason"]) == ("False", "UnsupportedValue")
    assert accepted["message"].startswith(f"spec.rules[1].{field}: ")
    assert f"error: {accepted['message']}" in both.findings("GRPCRoute/r")
    alone = world(xbackend("example.com", 80), service_route("r", rule("a"), fields, parents=BOTH[:1]))
    assert both.conditions("GRPCRoute/r") == alone.conditions("GRPCRoute/r")
    assert dict(both.model.hosts.items()) == dict(alone.model.hosts.items())


@pytest.mark.parametrize(
    ("parent", "message"),
    [
        (service_parent("absent"), "name: Service/default/absent does not exist"),
        (service_parent(port=81), "port: Service/default/orders has no such TCP port; it has web (80)"),
        (service_parent(sectionName="web", port=81), "sectionName: Service/default/orders has no such"),
    ],
)
def test_a_parent_that_is_not_there_is_named(parent, message):
    lost = world(service_route("r", rule("a"), parents=[parent]))
    assert lost.verdicts("GRPCRoute/r")["Accepted"] == "False/NoMatchingParent"
    assert lost.findings("GRPCRoute/r")[0].startswith(f"error: spec.parentRefs[0].{message}")


@pytest.mark.parametrize(
    ("rules", "verdicts"),
    [
        ([rule("absent")], {"ResolvedRefs": "False/BackendNotFound"}),
        ([{"backendRefs": [backend_ref("a", kind="Pod")]}], {"ResolvedRefs": "False/InvalidKind"}),
        ([regex_header("("), rule("a")], {"PartiallyInvalid": "True/UnsupportedValue"}),
        ([regex_header("(")], {"Accepted": "False/UnsupportedValue"}),
        ([regex_header(r"a\\C")], {}),
    ],
)
def test_broken_rules_and_backends(rules, verdicts):
    assert world(service_route("r", *rules)).verdicts("GRPCRoute/r") == WELL | verdicts


def test_only_the_gateway_needs_a_grant():
    far = {"backendRefs": [backend_ref("b", namespace="far")]}
    both = world(backend("far/b", 3), service_route("r", far, parents=BOTH))
    assert both.verdicts("GRPCRoute/r")["ResolvedRefs"] == "False/RefNotPermitted"
    assert both.verdicts("GRPCRoute/r", parent=1) == WELL


def test_the_loser_of_an_equal_match_is_told_until_the_winner_goes():
    rivals = world(service_route("old", rule("a"), created=2020), service_route("new", rule("a")))
    message = "spec.rules[0]: is shadowed on Service/default/orders by GRPCRoute/default/old spec.rules[0]"
    assert message in rivals.conditions("GRPCRoute/new")["Accepted"]["message"]
    assert (rivals.findings("GRPCRoute/old"), rivals.findings("GRPCRoute/new")) == (
        [],
        [f"warning: {message}"],
    )
    rivals.delete("GRPCRoute/old")
    assert rivals.findings("GRPCRoute/new") == []


def test_a_backend_policy_is_said_not_to_bind_clients():
    secured = world(tls_policy(target="a"), service_route("r", rule("a")))
    assert "BackendTLSPolicy" in secured.conditions("GRPCRoute/r")["isoline.dev/Unsupported"]["message"]


def test_a_forgotten_group_is_pointed_out():
    slip = world(service_route("r", rule("a"), parents=[{"kind": "Service", "name": "orders"}]))
    assert slip.findings("GRPCRoute/r") == ['warning: spec.parentRefs[0].group: must be "" for a Service']


@pytest.mark.parametrize(("config", "status"), [("proxyless: {enabled: true}", 1), ("{}", 0)])
def test_check_fails_unless_the_configuration_leaves_it_off(tmp_path, config, status):
    manifests = flatten([BASICS, service_route("r", rule("a", filters=[TAGGING]))])
    (tmp_path / "all.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
    (tmp_path / "config").write_text(config or "")
    options = ["--config", str(tmp_path / "config")] if config else []
    result = CliRunner().invoke(check, [str(tmp_path / "all.yaml"), "-o", "json", *options])
    assert result.exit_code == status
    found = [each["field"] for each in json.loads(result.stdout)["findings"] if each["severity"] == "error"]
    assert found == ["spec.rules[0].filters[0]"] * status


def test_the_bootstrap_names_the_server_and_the_namespace():
    printed = CliRunner().invoke(bootstrap, ["--proxyless", "--server=[::1]:9", "--namespace=team"]).stdout
    assert json.loads(printed)["xds_servers"][0]["server_uri"] == "[::1]:9"
    assert json.loads(printed)["node"]["metadata"] == {"isoline.dev/namespace": "team"}


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--proxyless", "--gateway=a/b"],
        ["--gateway=a/b", "--namespace=a"],
        ["--proxyless", "--namespace=A"],
    ],
)
def test_a_bootstrap_is_for_one_kind_of_client(options):
    result = CliRunner().invoke(bootstrap, options)
    assert (result.exit_code, result.stdout) == (2, "")
