from ipaddress import ip_address

import pytest

from testcluster.addresses import LOAD_BALANCERS, UNUSABLE_STATIC_ADDRESS, USABLE_STATIC_ADDRESS
from testcluster.loadbalancer import reassignments


def service(uid="a", held=(), **spec):
    return {
        "metadata": {"uid": uid},
        "spec": {"type": "LoadBalancer", "ipFamilies": ["IPv4"], **spec},
        "status": {"loadBalancer": {"ingress": [{"ip": address} for address in held]}},
    }


def changes(*services):
    return {each["metadata"]["uid"]: addresses for each, addresses in reassignments(list(services))}


def test_every_service_gets_an_address_of_its_own_and_never_the_static_one():
    assigned = changes(*(service(str(number)) for number in range(500)))
    addresses = {address for (address,) in assigned.values()}
    assert len(addresses) == 500
    assert USABLE_STATIC_ADDRESS not in addresses


def test_a_dual_stack_service_gets_an_address_of_each_family_in_its_order():
    first, second = changes(service(ipFamilies=["IPv6", "IPv4"]))["a"]
    assert ip_address(first) in LOAD_BALANCERS[1]
    assert ip_address(second) in LOAD_BALANCERS[0]


def test_an_address_is_kept():
    assert changes(service(held=["10.201.0.7"])) == {}


def test_a_requested_address_replaces_the_held_one():
    requesting = service(held=["10.201.0.7"], loadBalancerIP=USABLE_STATIC_ADDRESS)
    assert changes(requesting) == {"a": [USABLE_STATIC_ADDRESS]}


@pytest.mark.parametrize("requested", [UNUSABLE_STATIC_ADDRESS, "10.201.0.8", "fd00:201::1", "nonsense"])
def test_a_request_that_cannot_be_met_leaves_no_address(requested):
    requesting = service(held=["10.201.0.7"], loadBalancerIP=requested)
    assert changes(requesting, service("b", held=["10.201.0.8"])) == {"a": []}


def test_other_services_are_left_alone():
    assert changes(service(type="ClusterIP"), service("b", loadBalancerClass="example.com/other")) == {}
