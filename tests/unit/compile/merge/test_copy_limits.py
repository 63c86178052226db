"""What Envoy holds for each route is limited for each namespace."""

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from isoline.model.rules import Forward
from tests.support import httpproxy as h
from tests.support import ingress as i
from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.library import config_map, descriptor_set, transcoding
from tests.support.policies import EVERYONE, policy, ruled
from tests.support.world import World

PARENT = [{"name": "gateway", "namespace": "default"}]


def forwarding(world):
    hosts = world.model.hosts.items()
    return {
        key.hostname for key, host in hosts if any(isinstance(each.action, Forward) for each in host.rules)
    }


def team(namespace, hosts):
    descriptors = FileDescriptorSet.FromString(descriptor_set())
    descriptors.file[-1].source_code_info.location.add(leading_comments="x" * (900 << 10))
    return [
        backend(f"{namespace}/app", 1),
        config_map(descriptors.SerializeToString(), f"{namespace}/library"),
        policy(f"{namespace}/policy", grpcPolicy=transcoding()),
        [
            route(f"{namespace}/r{n:02}", ruled("app"), hostnames=[f"{n}.{namespace}.org"], parentRefs=PARENT)
            for n in range(hosts)
        ],
    ]


def test_descriptor_sets_add_up_over_hosts_and_close_only_the_excess():
    world = World(gateway(listener(**EVERYONE)), team("big", 80), team("small", 2))
    served = forwarding(world)
    assert {"0.small.org", "1.small.org", "0.big.org"} <= served
    assert 64 + 2 <= len(served) <= 72 + 2
    assert "79.big.org" not in served
    assert "over the limit on descriptor sets" in world.findings("HTTPRoute/big/r79")[0]
    world.delete(*(f"HTTPRoute/big/r{n:02}" for n in range(20)))
    assert len(forwarding(world)) == 60 + 2
    assert world.findings("HTTPRoute/big/r79") == []


def test_a_host_of_too_many_routes_that_deny_repeats_is_closed_alone():
    def root(name, routes):
        once = {"denyRepeatedRouteRedirect": True}
        own = (h.to("app", f"/{n}", internalRedirectPolicy=once) for n in range(routes))
        return h.root(*own, name=name, fqdn=f"{name}.org")

    world = World(backend("app", 1), root("big", 1100), root("small", 100))
    assert forwarding(world) == {"small.org"}
    assert "redirect lists" in world.findings("HTTPProxy/big")[0]


def test_roots_that_include_another_teams_child_spend_only_their_own_budget():
    once = {"denyRepeatedRouteRedirect": True}
    child = h.proxy("a/child", *(h.to("app", f"/{n}/", internalRedirectPolicy=once) for n in range(300)))
    includes = [h.include("a/child")]
    own = h.root(name="a/root", fqdn="z.org", includes=includes)
    others = [h.root(name=f"b/r{n:02}", fqdn=f"b{n:02}.org", includes=includes) for n in range(13)]
    world = World(backend("a/app", 1), child, own, others)
    assert forwarding(world) == {"z.org", *(f"b{n:02}.org" for n in range(11))}
    assert world.findings("HTTPProxy/a/child") == world.findings("HTTPProxy/a/root") == []
    assert "includes HTTPProxy/a/child" in world.findings("HTTPProxy/b/r12")[0]


@pytest.mark.parametrize("covering", [["*.z.org"], []], ids=str)
def test_a_refused_wildcard_ingress_closes_nothing_on_the_hosts_that_it_covers(covering):
    exact = [route(f"e{n}", rule("app", "/e"), hostnames=[f"{n}.z.org"]) for n in range(80)]
    site = gateway(), team("default", 5), route("a", ruled("app"), hostnames=covering), exact
    refused = backend("guest/app", 1), i.ingress("guest/wide", i.host("*.org", i.path("app")))
    world = World(site, refused, contour=ON_THE_GATEWAY)
    assert dict(world.model.hosts.items()) == dict(World(site, contour=ON_THE_GATEWAY).model.hosts.items())
    assert world.findings("HTTPRoute/default/a") == []
    assert "is not served" in world.findings("Ingress/guest/wide")[0]

    world.delete(*(f"HTTPRoute/default/e{n}" for n in range(20, 80)))
    assert "*.org" in forwarding(world)
    assert "is not served" not in repr(world.findings("Ingress/guest/wide"))
    assert all(
        isinstance(each.action, Forward)
        for _, host in world.model.hosts.items()
        for each in host.rules
        if each.origin.ref.kind == "HTTPRoute"
    )
