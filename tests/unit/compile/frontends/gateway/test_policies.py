"""The status and findings of backend policies and XBackends."""

import pytest

from tests.support.documents import backend, gateway, route, rule
from tests.support.features import core_ref, tls_policy, traffic_policy, xbackend, xbackend_ref
from tests.support.pki import Certificate
from tests.support.world import World

SITE = (gateway(), backend("app", 1), route("app", rule("app")), Certificate("authority").config_map())
POLICY = "BackendTLSPolicy/policy"
WELL = {"Accepted": "True/Accepted", "ResolvedRefs": "True/ResolvedRefs"}
NO_AUTHORITY = {"Accepted": "False/NoValidCACertificate"}
ABSENT = core_ref("ConfigMap", "absent")


@pytest.mark.parametrize(
    ("fields", "verdicts"),
    [
        ({}, {}),
        ({"caCertificateRefs": [ABSENT]}, NO_AUTHORITY | {"ResolvedRefs": "False/InvalidCACertificateRef"}),
        (
            {"caCertificateRefs": [core_ref("Pod", "ca")]},
            NO_AUTHORITY | {"ResolvedRefs": "False/InvalidKind"},
        ),
        (
            {"caCertificateRefs": [ABSENT, core_ref("ConfigMap", "ca")]},
            {"ResolvedRefs": "False/InvalidCACertificateRef"},
        ),
        ({"wellKnownCACertificates": "a.org/bundle"}, {"Accepted": "False/Invalid"}),
        ({"port_name": "absent"}, {"Accepted": "False/TargetNotFound"}),
    ],
)
def test_a_tls_policys_conditions(fields, verdicts):
    assert World(SITE, tls_policy(**fields)).verdicts(POLICY) == WELL | verdicts


def test_ancestors_are_the_gateways_whose_routes_use_the_target():
    second = route("second", rule("app"), parentRefs=[{"name": "edge"}])
    world = World(SITE, tls_policy(), gateway(name="edge"), gateway(name="idle"), second)
    assert [each["ancestorRef"]["name"] for each in world.status(POLICY)["ancestors"]] == ["edge", "gateway"]
    world.delete("HTTPRoute/app", "HTTPRoute/second")
    assert world.status(POLICY) == {"ancestors": []}


@pytest.mark.parametrize("policy", [tls_policy, traffic_policy])
def test_the_older_of_two_policies_wins(policy):
    world, kind = World(SITE, policy("a", created=2021), policy("b", created=2020)), policy()["kind"]
    assert [world.verdicts(f"{kind}/{name}")["Accepted"] for name in "ab"] == [
        "False/Conflicted",
        "True/Accepted",
    ]
    world.delete(f"{kind}/b")
    assert world.verdicts(f"{kind}/a") == WELL


@pytest.mark.parametrize("policy", [tls_policy, traffic_policy])
@pytest.mark.parametrize(
    ("target", "finding"),
    [
        (core_ref("Service", "apq"), "name: Service/default/apq does not exist"),
        (core_ref("Pod", "app"), "kind: must name a Service or an XBackend, not Pod"),
    ],
)
def test_a_target_that_is_not_there_is_a_warning(policy, target, finding):
    manifest = policy()
    manifest["spec"]["targetRefs"] = [target]
    assert World(SITE, manifest).findings(f"{manifest['kind']}/policy") == [
        f"warning: spec.targetRefs[0].{finding}"
    ]


def test_a_route_says_when_a_broken_policy_stops_its_traffic():
    world = World(SITE, tls_policy(caCertificateRefs=[ABSENT]))
    resolved = world.conditions("HTTPRoute/app")["ResolvedRefs"]
    assert (resolved["status"], "BackendTLSPolicy/default/policy" in resolved["message"]) == ("False", True)


def test_a_retry_budget_says_that_it_has_no_interval():
    conditions = World(SITE, traffic_policy(retryConstraint={})).conditions("XBackendTrafficPolicy/policy")
    assert "intervals are ignored" in conditions["isoline.dev/Unsupported"]["message"]


@pytest.mark.parametrize(
    ("host", "accepted"),
    [("a.org", True), ("10.0.0.1", False), ("a.b.svc", False), ("a.b.svc.cluster.local", False)],
)
def test_an_xbackend_must_be_a_name_outside_the_cluster(host, accepted):
    world = World(gateway(), xbackend(host, 443), route("app", {"backendRefs": [xbackend_ref()]}))
    assert world.verdicts("XBackend/outside") == {
        "Accepted": "True/Accepted" if accepted else "False/Invalid"
    }
    assert world.conditions("HTTPRoute/app")["ResolvedRefs"]["status"] == str(accepted)


def test_an_xbackend_is_off_wherever_external_names_are():
    site = gateway(), xbackend("a.org", 443), route("app", {"backendRefs": [xbackend_ref()]})
    world = World(site, external_names=False)
    assert world.verdicts("XBackend/outside") == {"Accepted": "False/Invalid"}
    assert "enableExternalNameService" in world.conditions("HTTPRoute/app")["ResolvedRefs"]["message"]
    assert not dict(world.model.upstreams.items())
