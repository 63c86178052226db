"""A fourth front end, added by listing it. It reads Ingresses of its own class and adds policy layers."""

import pytest

from isoline.api.kubernetes.ingress import Ingress
from isoline.compile.claims import HostSemantics, PolicyLayer
from isoline.compile.compiler import FRONT_ENDS
from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.default_gateway.precedence import rank
from isoline.compile.objects import seniority
from isoline.compile.settings import ContourSettings
from isoline.model.gateways import HostKey, PortKey
from isoline.model.matching.matches import Match
from isoline.model.policies.address_filter import AddressFilter, Network
from isoline.model.policies.base import Policies
from isoline.model.record import Origin
from isoline.model.reports import Finding, Report
from isoline.model.rules import Respond, Rule
from tests.support.documents import backend, gateway, route, rule
from tests.support.ingress import host, ingress, path, simple_proxy
from tests.support.world import World, ref_of

GATEWAY = ref_of("Gateway/gateway")
PORT = PortKey(GATEWAY, 80)
APP = "app.example.com"
OF_GATEWAY, OF_PORT, BY_DEFAULT, OF_HOST = (f"192.0.2.{number}" for number in range(4))


def denying(ref, address, **fields):
    policies = Policies([AddressFilter(False, (Network(address, 32, False),))])
    return PolicyLayer(Origin(ref, (address,)), policies, **fields)


class Dialect:
    kinds = (Ingress,)

    def __init__(self, inputs):
        graph, layers = inputs.graph, inputs.claims.layers
        self.ingresses = inputs.objects.of(Ingress)
        self.ours = graph.map(self.ingresses, self.claim)
        inputs.default_gateway.attach(self.ours, lambda claim: [claim])
        graph.group(self.ours, lambda ref, _: [(PORT, denying(ref, OF_PORT))], into=layers)
        graph.group(self.ours, lambda ref, _: [(GATEWAY, denying(ref, OF_GATEWAY))], into=layers)
        inputs.default_gateway.add_layer(lambda: denying(GATEWAY, BY_DEFAULT, is_default=True))

    def claim(self, ref, resource):
        if resource.spec.ingress_class_name != "dialect":
            return None
        return HostClaim(
            Origin(ref),
            HostSemantics(rank=3),
            seniority(resource),
            APP,
            plain=(Rule(Origin(ref), Match(), Respond(418), rank(Match())),),
            host_layer=denying(ref, OF_HOST),
        )

    def after_merge(self, merge):
        def report(ref, _):
            lost = [each for some in merge.conflicts.members(ref) for each in some]
            found = tuple(Finding(each.loser, "Lost", each.message) for each in lost)
            return Report(generation=1, findings=found) if self.ours.get(ref) else None

        return {self.ingresses: report}


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr("isoline.compile.compiler.FRONT_ENDS", [*FRONT_ENDS, Dialect])
    own = ingress("own", host(APP, path("a")), ingressClassName="dialect")
    return World(gateway(), backend("a", 8001), own, contour=ContourSettings(default_gateway=GATEWAY))


def denied(world, hostname):
    first = world.model.hosts.get(HostKey(PORT, hostname)).rules[0]
    return [each.networks[0].address for each in first.policies]


@pytest.mark.parametrize(
    "claim",
    [
        lambda hostname: route("web", rule("a"), hostnames=[hostname]),
        lambda hostname: simple_proxy("web", hostname, {"/": "a"}),
        lambda hostname: ingress("web", host(hostname, path("a"))),
    ],
    ids=["HTTPRoute", "HTTPProxy", "Ingress"],
)
def test_layers_cover_the_rules_of_every_api_outermost_first(world, claim):
    world.put(claim(APP))
    assert denied(world, APP) == [OF_GATEWAY, OF_PORT, OF_HOST]


def test_a_default_layer_covers_the_hosts_that_have_no_layer(world):
    world.put(route("web", rule("a"), hostnames=["other.example.com"]))
    assert denied(world, "other.example.com") == [OF_GATEWAY, BY_DEFAULT, OF_PORT]
    world.delete("Ingress/own")
    assert denied(world, "other.example.com") == [BY_DEFAULT]


def test_two_front_ends_report_on_one_kind(world):
    world.put(ingress("web", host(APP, path("a"))))
    assert "loses to an identical match in Ingress/default/web" in world.findings("Ingress/own")[0]
    assert "host-wide policies of Ingress/default/own" in world.findings("Ingress/web")[0]
