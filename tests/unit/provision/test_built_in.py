import pytest
from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.gateways import AddressRequest, Proxy
from isoline.provision.built_in import source_ranges, what_makes_private
from tests.support.parameters import spec

INTERNAL = "networking.gke.io/load-balancer-type"
OFFICE = "sourceRanges: [192.0.2.0/24]"
BY_KEY = f"annotations: {{{INTERNAL}: Internal}}"


@pytest.mark.parametrize(
    ("of_gateway", "policy", "built_in", "found"),
    [
        ({}, "", "", []),
        ({}, "annotations: {example.com/team: a, external-dns.alpha.kubernetes.io/ttl: '5'}", "", []),
        ({}, "sourceRanges: [10.0.0.0/8]", "", []),
        ({}, "sourceRanges: [10.0.0.0/8]", "type: NodePort", ["sourceRanges"]),
        ({}, BY_KEY, "", [INTERNAL]),
        ({}, BY_KEY, f"annotations: {{{INTERNAL}: External}}", [INTERNAL]),
        ({}, BY_KEY, BY_KEY, []),
        ({}, BY_KEY, OFFICE, [INTERNAL]),
        ({}, "type: ClusterIP", OFFICE, ["type ClusterIP"]),
        ({}, f"{BY_KEY}, sourceRanges: [0.0.0.0/0]", OFFICE, [INTERNAL]),
        ({}, f"{BY_KEY}, {OFFICE}", OFFICE, []),
        ({}, OFFICE, f"type: NodePort, {OFFICE}", ["sourceRanges"]),
        ({}, "sourceRanges: [10.0.0.0/8]", OFFICE, ["sourceRanges"]),
        ({}, BY_KEY, "type: ClusterIP", []),
        ({"annotations": ((INTERNAL, "Internal"),)}, "", "", [INTERNAL]),
        ({"labels": (("lbipam.cilium.io/pool", "office"),)}, "", "", ["lbipam.cilium.io/pool"]),
        ({"addresses": ("10.0.0.1",)}, "", "", ["address 10.0.0.1"]),
        ({"address_requests": (AddressRequest(routability="Cluster"),)}, "", "", ["type ClusterIP"]),
        ({}, "loadBalancerClass: a.test/b", "", ["loadBalancerClass"]),
        ({}, "loadBalancerClass: a.test/b", "loadBalancerClass: a.test/b", []),
        ({}, "type: NodePort", "", ["type NodePort"]),
        ({}, "type: NodePort", "type: NodePort", []),
    ],
)
def test_what_closes_the_built_in_service(of_gateway, policy, built_in, found):
    gateway = replace(Proxy(Ref("Gateway", "system", "isoline"), "uid", ()), **of_gateway)
    own = spec(f"servicePolicy: {{{built_in}}}").service_policy
    assert what_makes_private(gateway, spec(f"servicePolicy: {{{policy}}}"), own) == found


def test_the_built_in_service_admits_only_the_clients_that_both_name():
    gateway = Proxy(Ref("Gateway", "system", "isoline"), "uid", ())
    own = spec("servicePolicy: {sourceRanges: [10.0.0.0/8, 192.0.2.0/25, '2001:db8::/32']}").service_policy
    theirs = spec("servicePolicy: {sourceRanges: [10.1.0.0/16, 192.0.2.0/24, 198.51.100.0/24]}")
    assert source_ranges(gateway, theirs, own) == ("10.1.0.0/16", "192.0.2.0/25")
