"""A policy's status, and the rules that it closes."""

import pytest

from tests.support.documents import gateway, route, rule
from tests.support.features import filter_
from tests.support.httpproxy import Issuer, provider
from tests.support.policies import addresses, policy, ruled
from tests.support.servers import grpc_channel, grpc_fate
from tests.support.world import World, ref_of

POLICY = "RoutePolicy/policy"
ROUTES = "HTTPRoute/web", "GRPCRoute/calls"
CLOSED = [500, "open", "UNAVAILABLE", "open"]


def site(live, *more):
    calls = ruled("app", matches=[{"method": {"service": "In"}}])
    live.become(
        [gateway(), live.backends("app", "open"), more],
        route("web", ruled("app", "/in"), rule("open")),
        route("calls", calls, rule("open"), kind="GRPCRoute"),
    )


def fates(live):
    with grpc_channel(live) as channel:
        calls = [grpc_fate(channel, each) for each in ("/In/Get", "/Out/Get")]
    return [live.get(path="/in").fate, live.get().fate, *calls]


def test_a_missing_policy_closes_its_rules_until_it_comes(live):
    site(live)
    assert fates(live) == CLOSED
    for each in ROUTES:
        assert live.verdicts(each) == {"Accepted": "True/Accepted", "ResolvedRefs": "False/PolicyNotFound"}
    live.put(policy())
    assert fates(live) == ["app", "open"] * 2
    assert live.verdicts(POLICY) == {"Accepted": "True/Accepted", "ResolvedRefs": "True/ResolvedRefs"}
    live.delete(POLICY)
    assert fates(live) == CLOSED


def test_a_policy_of_another_namespace_or_kind_does_not_count(live):
    site(live, policy("other/policy"))
    assert fates(live) == CLOSED
    unknown = filter_("ExtensionRef", group="example.com", kind="RoutePolicy", name="policy")
    live.put(policy(), route("web", rule("app", "/in", filters=[unknown]), rule("open")))
    assert (fates(live)[0], live.verdicts(ROUTES[0])["ResolvedRefs"]) == (500, "False/InvalidKind")


TWO = [provider("a"), provider("b")]
NO_KEYS = [provider(secret="absent")]
NO_DESCRIPTORS = {"transcoding": {"descriptorSet": {"configMapName": "absent", "key": "a"}}}
INVALID = {
    "spec.ipAlowPolicy": {"ipAlowPolicy": []},
    "spec.ipAllowPolicy[0].cidr": {"ipAllowPolicy": addresses("10.0.0.0/33")},
    "spec.ip": {"ipAllowPolicy": addresses("::1"), "ipDenyPolicy": addresses("::2")},
    "spec.jwtProviders:": {"jwtProviders": TWO},
    "spec.jwtProviders[0]:": {"jwtProviders": [{"name": "a"}]},
    "spec.jwtVerificationPolicy.require": {"jwtVerificationPolicy": {"require": "a"}},
    "spec.rateLimitPolicy.local.unit": {"rateLimitPolicy": {"local": {"requests": 1, "unit": "day"}}},
    "global.descriptors[0].entries[0]": {"rateLimitPolicy": {"global": {"descriptors": [{"entries": [{}]}]}}},
    "spec.corsPolicy.allowOrigin[0]": {"corsPolicy": {"allowOrigin": ["("], "allowMethods": ["GET"]}},
    "spec.cookieRewritePolicies": {"cookieRewritePolicies": [{"name": "a", "secure": True}] * 2},
    "spec.directResponsePolicy.body": {"directResponsePolicy": {"statusCode": 200, "body": "x" * 4097}},
    "spec.slowStartPolicy": {
        "slowStartPolicy": {"window": "1s"},
        "loadBalancerPolicy": {"strategy": "Random"},
    },
    "spec.healthCheckPolicy": {"healthCheckPolicy": {"path": "/", "intervalSeconds": -1}},
    "exactly one of path and grpc": {"healthCheckPolicy": {"path": "/", "grpc": {}}},
    "spec.healthCheckPolicy.grpc.service": {"healthCheckPolicy": {"grpc": {"service": "a\n"}}},
    "spec.outlierDetectionPolicy.interval": {"outlierDetectionPolicy": {"interval": "0s"}},
    "spec.circuitBreakerPolicy.maxRequests": {"circuitBreakerPolicy": {"maxRequests": -1}},
    "namespaces.selector": {"delegationPolicy": {"allowedRoutes": {"namespaces": {"from": "Selector"}}}},
}
UNRESOLVED = {
    "spec.authorization.extensionRef": {"authorization": {"extensionRef": {"name": "absent"}}},
    "spec.jwtProviders[0].localJWKS": {"jwtProviders": NO_KEYS},
    "spec.grpcPolicy.transcoding": {"grpcPolicy": NO_DESCRIPTORS},
}


@pytest.mark.parametrize("field", INVALID | UNRESOLVED)
def test_an_invalid_policy_names_its_field_and_closes_its_rules(live, field):
    site(live, Issuer().secret(), policy(**(INVALID | UNRESOLVED)[field]))
    assert fates(live) == CLOSED
    conditions = live.conditions(POLICY)
    assert (conditions["Accepted"]["status"], conditions["Accepted"]["reason"]) == ("False", "Invalid")
    assert field in conditions["Accepted"]["message"]
    assert conditions["ResolvedRefs"]["status"] == str(field in INVALID)
    for each in ROUTES:
        assert live.verdicts(each)["ResolvedRefs"] == "False/InvalidPolicy"


def test_what_is_ignored_is_said_and_closes_nothing(live):
    site(live, policy(loadBalancerPolicy={"strategy": "Fastest"}))
    assert fates(live) == ["app", "open"] * 2
    accepted = live.conditions(POLICY)["Accepted"]
    assert accepted["status"] == "True"
    assert "using RoundRobin" in accepted["message"]


def test_an_edit_rebuilds_only_the_hosts_that_use_the_policy():
    others = [route(f"r{n}", rule(), hostnames=[f"h{n}.org"]) for n in range(20)]
    world = World(gateway(), policy(), route("web", ruled(), hostnames=["example.com"]), others)
    changes = world.put(policy(ipAllowPolicy=addresses("::1")))
    assert [name for update in changes.updates.values() for _, name in update.parts] == ["example.com"]
    assert set(changes.reports) <= {ref_of(POLICY)}
