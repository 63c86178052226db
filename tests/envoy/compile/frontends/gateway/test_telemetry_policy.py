"""XTelemetryPolicy."""

import pytest

from isoline.model.telemetry import ATTRIBUTES
from tests.support.collectors import Collector
from tests.support.documents import backend, backend_ref, document, gateway, route, rule
from tests.support.features import (
    EXPERIMENTAL_GROUP,
    grant,
    pairs,
    telemetry_policy,
    tls_policy,
)
from tests.support.live import eventually
from tests.support.world import World

CALLERS = [{}, *({"traceparent": f"00-{'a1' * 16}-b7ad6b7169203331-{flags}"} for flags in ("01", "00"))]
POLICY = "XTelemetryPolicy/policy"


@pytest.fixture
def collector():
    with Collector() as running:
        yield running


def trace(live, collector, **tracing):
    site = gateway(), route("app", rule("app")), live.backends("app"), backend("collector", collector.port)
    live.become(site, telemetry_policy(**tracing))


def is_traced(live, headers):
    return live.get(headers=headers).seen["headers"].get("traceparent", "").endswith("-01")


def rate(numerator):
    return {"samplingRate": {"numerator": numerator}}


def test_spans_reach_the_collector_as_the_policy_describes_them(live, collector):
    attributes = [
        {"name": "zone", "sourceType": "Literal", "literalValue": "100%REQ(x)%"},
        {"name": "user", "sourceType": "Header", "headerName": "X-User"},
        {"name": "type", "sourceType": "Header", "headerName": "Content-Type"},
        {"name": "absent", "sourceType": "Header", "headerName": "X-Absent"},
        *(
            {"name": f"my.{key}", "sourceType": "Attribute", "attributeKey": key}
            for key in (*ATTRIBUTES, "http.request.header.x-user", "db.name")
        ),
    ]
    provider = {"backendRef": backend_ref("collector"), "headers": pairs(Authorization="Bearer 5")}
    trace(live, collector, provider=provider, serviceName="shop", spanName="at edge", attributes=attributes)

    def span():
        live.get(path="/cart?key=secret", headers={"x-user": "ann"})
        return next((each for each in collector.spans if "user" in each[2]), None)

    service, _, tags = eventually(span, pause=0.2)
    expected = {"zone": "100%REQ(x)%", "user": "ann", "type": "application/json", "my.url.path": "/cart"}
    expected |= {"my.http.request.method": "GET", "my.http.response.status_code": "200"}
    expected |= {"my.http.request.header.x-user": "ann", "my.server.address": "example.com"}
    assert {key: tags.get(key) for key in expected} == expected
    assert not tags.keys() & {"absent", "my.db.name"}
    assert (service, collector.export_headers["authorization"]) == ("shop", "Bearer 5")
    assert "at edge" in collector.span_names
    assert live.verdicts(POLICY) == {
        "Accepted": "True/Accepted",
        "ResolvedRefs": "True/ResolvedRefs",
        "isoline.dev/Unsupported": "True/UnsupportedValue",
    }


@pytest.mark.parametrize(
    ("tracing", "traced"),
    [
        ({}, [True, True, False]),
        (rate(0), [False, True, False]),
        ({"parentBasedSampling": {"mode": "Disabled"}}, [True, True, True]),
        ({"parentBasedSampling": {"mode": "Enabled"} | rate(0)}, [False, False, False]),
        ({"parentBasedSampling": {"mode": "Disabled"}} | rate(0), [False, False, False]),
    ],
)
def test_a_callers_decision_counts_as_the_policy_says(live, collector, tracing, traced):
    trace(live, collector, **tracing)
    eventually(lambda: [is_traced(live, each) for each in CALLERS] == traced)


def test_new_and_inherited_traces_each_have_their_share(live, collector):
    trace(live, collector, **rate(20), parentBasedSampling={"mode": "Enabled"} | rate(60))

    def has_shares():
        new, inherited, refused = (sum(is_traced(live, each) for _ in range(200)) for each in CALLERS)
        return 20 < new < 60 and 95 < inherited < 145 and refused == 0

    eventually(has_shares)


def test_a_lower_rate_for_inherited_traces_is_named_as_unsupported():
    policy = telemetry_policy(**rate(50), parentBasedSampling={"mode": "Enabled"} | rate(10))
    conditions = World(gateway(), backend("collector", 1), policy).conditions(POLICY)
    assert "parentBasedSampling.samplingRate" in conditions["isoline.dev/Unsupported"]["message"]


@pytest.mark.parametrize(("mode", "is_on"), [("Disabled", False), ("ImplementationDefault", True)])
def test_a_policy_can_turn_off_the_tracing_of_a_gateways_parameters(mode, is_on):
    parameters = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "own"}
    spec = {"tracingPolicy": {"extensionService": "spans"}}
    world = World(
        gateway(infrastructure={"parametersRef": parameters}),
        document("isoline.dev/v1alpha1", "GatewayParameters", "own", spec=spec),
        document(
            "projectcontour.io/v1alpha1",
            "ExtensionService",
            "spans",
            spec={"services": [backend_ref("collector")]},
        ),
        backend("collector", 1),
        telemetry_policy(mode=mode),
    )
    assert bool(dict(world.model.upstreams.items())) == is_on


def test_the_oldest_valid_policy_wins():
    bad_header = {"backendRef": backend_ref("collector"), "headers": pairs(Token="5%")}
    world = World(
        [gateway(), backend("collector", 1)],
        telemetry_policy("broken", 2020, provider=bad_header),
        telemetry_policy("old", 2021),
        telemetry_policy("new", 2022),
    )
    accepted = [world.verdicts(f"XTelemetryPolicy/{name}")["Accepted"] for name in ("broken", "old", "new")]
    assert accepted == ["False/Invalid", "True/Accepted", "False/Conflicted"]
    world.delete("XTelemetryPolicy/old")
    assert world.verdicts("XTelemetryPolicy/new")["Accepted"] == "True/Accepted"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [({}, "BackendNotFound"), ({"kind": "Pod"}, "InvalidKind"), ({"namespace": "ops"}, "RefNotPermitted")],
)
def test_a_collector_that_cannot_be_used_is_reported(fields, reason):
    world = World(gateway(), telemetry_policy(provider={"backendRef": backend_ref("collector", **fields)}))
    assert world.verdicts(POLICY) == {"Accepted": "True/Accepted", "ResolvedRefs": f"False/{reason}"}


def test_a_collector_elsewhere_is_reached_with_a_grant_and_under_its_tls_policy():
    allowed = grant("ops", "XTelemetryPolicy", "Service")
    allowed["spec"]["from"][0]["group"] = EXPERIMENTAL_GROUP
    world = World(
        [gateway(), allowed, backend("ops/collector", 1)],
        tls_policy("ops/tls", "collector", wellKnownCACertificates="System"),
        telemetry_policy(provider={"backendRef": backend_ref("collector", namespace="ops")}),
    )
    assert [each.tls.server_name for _, each in world.model.upstreams.items()] == ["app.internal"]
    assert world.verdicts("BackendTLSPolicy/ops/tls")["Accepted"] == "True/Accepted"
