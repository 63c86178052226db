import pytest

from isoline.provision.state import workload_state


def service(*ingress, kind="LoadBalancer"):
    return {
        "metadata": {"name": "isoline-web"},
        "spec": {"type": kind, "clusterIPs": ["10.96.0.9"]},
        "status": {"loadBalancer": {"ingress": list(ingress)}},
    }


def deployment(replicas=1, **status):
    metadata = {"name": "isoline-web"}
    return {"kind": "Deployment", "metadata": metadata, "spec": {"replicas": replicas}, "status": status}


READY = deployment(readyReplicas=1)
ONE = service({"ip": "192.0.2.1"})


@pytest.mark.parametrize(
    ("requested", "held", "reason", "addresses"),
    [
        ([], ONE, "Programmed", ("192.0.2.1",)),
        ([], service({"hostname": "lb.example.com"}), "Programmed", ("lb.example.com",)),
        ([], service(kind="ClusterIP"), "Programmed", ("10.96.0.9",)),
        ([], service(), "AddressNotAssigned", ()),
        (["192.0.2.1"], service(), "AddressNotAssigned", ()),
        (["192.0.2.1"], ONE, "Programmed", ("192.0.2.1",)),
        (["2001:DB8:0::1"], service({"ip": "2001:db8::1"}), "Programmed", ("2001:db8::1",)),
        (["192.0.2.2"], ONE, "AddressNotUsable", ("192.0.2.1",)),
        (["192.0.2.1", "192.0.2.2"], ONE, "AddressNotUsable", ("192.0.2.1",)),
        (["192.0.2.1", "192.0.2.2"], service(), "AddressNotUsable", ()),
        ([], service(kind="NodePort"), "Programmed", ("203.0.113.5",)),
        (["192.0.2.1"], service(kind="NodePort"), "AddressNotUsable", ("203.0.113.5",)),
    ],
)
def test_addresses(requested, held, reason, addresses):
    state = workload_state(requested, {"Service": held, "Deployment": READY}, nodes=("203.0.113.5",))
    assert (state.reason, state.programmed, state.addresses) == (reason, reason == "Programmed", addresses)


@pytest.mark.parametrize(
    ("pods", "reason", "words"),
    [
        (deployment(), "Pending", "No Envoy pod"),
        (deployment(replicas=0), "NoResources", "scaled to zero"),
        (
            deployment(conditions=[{"type": "ReplicaFailure", "status": "True", "message": "quota"}]),
            "NoResources",
            "quota",
        ),
    ],
)
def test_without_a_ready_pod_the_address_stays(pods, reason, words):
    state = workload_state([], {"Service": ONE, "Deployment": pods})
    assert state[:3] == (("192.0.2.1",), False, reason)
    assert words in state.message
