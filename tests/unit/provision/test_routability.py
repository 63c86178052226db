"""A Gateway's `addresses[].routability`, from its manifest to its Service and its status."""

import pytest

from isoline.api.isoline.parameters import ParametersSpec, ServicePolicy
from isoline.api.schema.declarations import FrozenMap
from isoline.provision.addresses import with_assignment
from isoline.provision.manifests import manifests
from isoline.provision.pod import Installation
from isoline.provision.state import workload_state
from isoline.provision.writes import update_of
from isoline.status.merge import status_patch
from tests.support.documents import gateway
from tests.support.world import World, ref_of

CLUSTER, UNKNOWN = {"routability": "Cluster"}, {"routability": "example.com/vpc"}
SENTINEL = "testing.x-k8s.io/sentinel"
PRIVATE, PUBLIC = "10.96.0.9", "192.0.2.1"
BALANCED = ParametersSpec(
    service_policy=ServicePolicy(type="LoadBalancer", annotations=FrozenMap({"lb": "on"}))
)


def proxy_of(*addresses):
    return World(gateway(addresses=list(addresses))).model.proxies.get(ref_of("Gateway/gateway"))


def objects(proxy):
    return manifests(proxy, BALANCED, Installation("xds", 1, "envoy", "drain"), "")


def state_of(proxy, kind):
    service = {
        "metadata": {"name": "web"},
        "spec": {"type": kind, "clusterIPs": [PRIVATE]},
        "status": {"loadBalancer": {"ingress": [{"ip": PUBLIC}]}},
    }
    state = workload_state(
        proxy.addresses, {"Service": service, "Deployment": {"status": {"readyReplicas": 1}}}
    )
    return with_assignment(state, proxy.address_requests, service)


@pytest.mark.parametrize(
    ("addresses", "kind", "listed", "reason"),
    [
        ([], "LoadBalancer", {PUBLIC: ""}, "AddressesAssigned"),
        ([CLUSTER], "ClusterIP", {PRIVATE: "Cluster"}, "AddressesAssigned"),
        ([CLUSTER | {"value": PRIVATE}], "ClusterIP", {PRIVATE: "Cluster"}, "AddressesAssigned"),
        ([CLUSTER | {"value": PUBLIC}], "ClusterIP", {}, "NotAssigned"),
        ([CLUSTER, CLUSTER], "ClusterIP", {PRIVATE: "Cluster"}, "PartiallyAssigned"),
        ([UNKNOWN], "ClusterIP", {}, "NotAssigned"),
        ([{"routability": "testing.x-k8s.io/other"}], "ClusterIP", {}, "NotAssigned"),
        ([UNKNOWN, CLUSTER], "ClusterIP", {PRIVATE: "Cluster"}, "PartiallyAssigned"),
        (
            [{"type": "IPAddress"}, CLUSTER],
            "LoadBalancer",
            {PUBLIC: "", PRIVATE: "Cluster"},
            "AddressesAssigned",
        ),
        ([{"routability": SENTINEL}], "LoadBalancer", {PUBLIC: SENTINEL}, "AddressesAssigned"),
    ],
)
def test_each_entry_gets_an_address_of_its_routability_or_none(addresses, kind, listed, reason):
    proxy = proxy_of(*addresses)
    service = objects(proxy)["Service"]
    assert service["spec"]["type"] == kind
    assert ("lb" in service["metadata"]["annotations"]) == (kind == "LoadBalancer")
    state = state_of(proxy, kind)
    assert {each: dict(state.routabilities).get(each, "") for each in state.addresses} == listed
    assert state.assignment.reason == reason
    assert state.reason == ("Programmed" if listed else "AddressNotAssigned")


@pytest.mark.parametrize(
    "entry", [{"routability": "cluster"}, {"routability": "a.k8s.io/b"}, {"routabilty": "Cluster"}]
)
def test_a_mistake_gets_no_service(entry):
    assert proxy_of(entry) is None


def test_an_unknown_value_is_named():
    conditions = World(gateway(addresses=[UNKNOWN])).conditions("Gateway/gateway")
    assert "addresses[0].routability" in conditions["isoline.dev/Unsupported"]["message"]


def test_a_load_balancer_that_is_still_there_stays_listed():
    assert state_of(proxy_of(CLUSTER), "LoadBalancer").addresses == (PRIVATE, PUBLIC)


def test_a_cluster_ip_that_cannot_change_does_not_keep_the_load_balancer():
    wanted = objects(proxy_of(CLUSTER | {"value": "10.96.0.1"}))
    assert wanted["Service"]["spec"]["clusterIP"] == "10.96.0.1"
    live = {
        "kind": "Service",
        "metadata": {"uid": "1"},
        "spec": {"type": "LoadBalancer", "clusterIP": PRIVATE},
    }
    spec = update_of(live, wanted)["spec"]
    assert (spec["type"], spec["clusterIP"]) == ("ClusterIP", PRIVATE)


def test_a_crd_that_drops_the_field_causes_no_further_write():
    def patch(value):
        current = {"addresses": [{"type": "IPAddress", "value": PUBLIC}]}
        wanted = {"addresses": [{"type": "IPAddress", "value": value, "routability": ""}]}
        return status_patch(current, wanted, namespace="default", generation=1, now="")

    assert not patch(PUBLIC)
    assert patch(PRIVATE)
