"""A policy's `status.ancestors` holds 16 entries, and it is refused to a Gateway that finds no room."""

import json

import pytest

from isoline.api.decode import decode_json
from isoline.api.kinds import BY_KIND
from isoline.status.merge import status_patch
from tests.support.documents import backend, gateway, route, rule
from tests.support.features import tls_policy, traffic_policy
from tests.support.pki import Certificate
from tests.support.world import World


class Cluster(World):
    """Stores the policy's status and hands it back to the compiler, as an API server does."""

    def __init__(self, policy, foreign=0):
        super().__init__(backend("app", 1), Certificate("authority").config_map())
        others = [
            {"ancestorRef": {"name": f"g{i}"}, "controllerName": "other.test/c"} for i in range(foreign)
        ]
        self.name, self.stored = f"{policy['kind']}/policy", policy | {"status": {"ancestors": others}}

    def add(self, *names):
        for name in names:
            self.put(gateway(name=name), route(name, rule("app"), parentRefs=[{"name": name}]))
        self.settle()

    def settle(self):
        for _ in range(3):
            policy = decode_json(BY_KIND[self.stored["kind"]], json.dumps(self.stored).encode())
            self.pipeline.apply({policy.ref: policy})
            current, wanted = self.stored["status"], self.status(self.name)
            if not (patch := status_patch(current, wanted, namespace="default", generation=1, now="now")):
                return
            current |= patch
        raise AssertionError("the status never settles")

    def refused(self):
        routes = (ref for ref, _ in self.model.reports.items() if ref.kind == "HTTPRoute")
        return sorted(ref.name for ref in routes if "no room" in str(self.status(f"HTTPRoute/{ref.name}")))


@pytest.mark.parametrize("policy", [tls_policy(), traffic_policy(retryConstraint={})])
@pytest.mark.parametrize("foreign", [0, 15])
def test_a_newcomer_waits_for_a_place_and_takes_nobodys(policy, foreign):
    cluster = Cluster(policy, foreign)
    cluster.add(*(f"listed-{i}" for i in range(16 - foreign)))
    assert cluster.refused() == []
    assert "holds only" not in str(cluster.findings(cluster.name))
    cluster.add("g0")
    assert cluster.refused() == ["g0"]
    assert "holds only 16 Gateways" in cluster.findings(cluster.name)[-1]
    cluster.delete("HTTPRoute/listed-0")
    cluster.settle()
    assert cluster.refused() == []
    assert cluster.stored["status"]["ancestors"][-1]["ancestorRef"]["name"] == "g0"


def test_a_gateway_without_a_place_cannot_use_the_service():
    cluster = Cluster(tls_policy(), foreign=16)
    cluster.add("edge")
    assert cluster.verdicts("HTTPRoute/edge")["ResolvedRefs"] == "False/InvalidPolicy"
    ((_, host),) = cluster.model.hosts.items()
    assert "Service" not in repr(host.rules)
