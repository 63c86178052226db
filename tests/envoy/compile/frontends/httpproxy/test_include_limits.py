"""Includes cannot multiply a few objects into more than a proxy can hold."""

import random

import pytest

from isoline.compile.frontends.httpproxy.includes import inclusion, limits
from tests.support.documents import backend
from tests.support.httpproxy import include, networks, proxy, reasons, root, to
from tests.support.world import World

APP = backend("a", 1), backend("team/a", 1)
NOBODY = networks("192.0.2.1")
TOO_MANY = ["IncludeError/TooManyRoutes"]


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPEATED", 1500)
    for module in limits, inclusion:
        monkeypatch.setattr(module, "MAX_INCLUDED", 1000)


def diamond(depth, *routes, name="d"):
    steps = [
        proxy(f"{name}{n}", includes=[include(f"{name}{n + 1}", each) for each in ("/a", "/b")])
        for n in range(depth)
    ]
    return [*steps, proxy(f"{name}{depth}", *routes)]


def roots(count, *includes):
    return [
        root(name=f"r{n}", fqdn=f"h{n}.org", created=2000 + n, includes=list(includes)) for n in range(count)
    ]


def rules_by_host(world):
    return {key.hostname: len(host.rules) for key, host in world.model.hosts.items()}


def test_thirty_roots_over_one_diamond_stay_within_the_limit():
    world = World(APP, diamond(12, to("a")), roots(30, include("d0", "/many")))
    assert [reasons(world, f"r{n}") for n in range(30)] == [[]] * 2 + [TOO_MANY] * 28
    assert sum(rules_by_host(world).values()) == 2 * 2**12 + 28


def test_a_flat_child_behind_many_wrappers_counts_too(small_limits):
    flat = proxy("flat", *(to("a", f"/p{n}") for n in range(600)))
    wrapped = [
        (proxy(f"w{n}", includes=[include("flat")]), roots(n + 1, include(f"w{n}", "/x"))[n])
        for n in range(6)
    ]
    world = World(APP, flat, wrapped)
    assert [bool(reasons(world, f"r{n}")) for n in range(6)] == [False] * 3 + [True] * 3


def test_routes_that_are_written_out_and_small_shared_children_are_not_limited(small_limits):
    own = [proxy(f"c{n}", *(to("a", f"/p{m}") for m in range(500))) for n in range(5)]
    large = [root(name=f"l{n}", fqdn=f"l{n}.org", includes=[include(f"c{n}")]) for n in range(5)]
    shared = proxy("shared", *(to("a", f"/p{m}") for m in range(100)))
    world = World(APP, own, large, shared, roots(30, include("shared")))
    assert sum(rules_by_host(world).values()) == 5 * 500 + 30 * 100


def test_the_order_of_events_does_not_choose_who_is_refused(small_limits):
    objects = [*diamond(8, to("a")), *roots(5, include("d0", "/many"))]
    fresh, world = World(APP, objects), World(APP)
    for each in random.Random(1).sample(objects, len(objects)):
        world.put(each)
    assert dict(world.model.hosts.items()) == dict(fresh.model.hosts.items())
    assert reasons(world, "r1") == TOO_MANY
    world.delete("HTTPProxy/r0")
    assert reasons(world, "r1") == []


def test_one_teams_diamond_spares_another_under_the_same_include(site):
    hub = proxy("hub", includes=[include("greedy/d0", "/many"), include("team/fine", "/fine")])
    site.serve(
        root(includes=[include("hub")]), hub, diamond(40, name="greedy/d"), proxy("team/fine", to("b"))
    )
    assert (site.fates("/fine", "/many"), reasons(site, "hub")) == (["b", 502], TOO_MANY)


def test_a_refused_include_without_conditions_keeps_its_protected_routes_closed(site):
    first = proxy(
        "first", to("b", "/admin", ipAllowPolicy=NOBODY), to("b", "/open"), includes=[include("d0")]
    )
    site.serve(root(to("a"), includes=[include("first")]), first, diamond(40, to("b", ipAllowPolicy=NOBODY)))
    assert site.fates("/admin", "/a/b", "/open", "/") == [500, 502, "a", "a"]


def test_many_protected_routes_are_closed_by_their_common_prefix(site, small_limits):
    flat = proxy("flat", *(to("b", f"/admin/{n}", ipAllowPolicy=NOBODY) for n in range(1001)))
    site.serve(root(to("a"), to("a", "/admin/"), includes=[include("flat")]), flat)
    assert site.fates("/admin/7", "/") == [502, "a"]
