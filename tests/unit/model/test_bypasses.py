"""Which hosts get guards against other spellings, and what finding them costs."""

import sys

import pytest
from msgspec.structs import replace

from isoline.model.routes import host_routes
from isoline.model.rules import RouteKind
from tests.support.documents import backend, gateway, route, rule
from tests.support.nginx_controller import CLASS, UNNAMED, app
from tests.support.policies import EVERYONE, addresses, child, policy, ruled
from tests.support.world import World

HOST = "example.com"
GUARDS = (RouteKind.HIDDEN_DOT_SEGMENT, RouteKind.OTHER_SPELLING)


def host_of(world):
    return next(each for key, each in world.model.hosts.items() if key.hostname == HOST)


def guards(world):
    return tuple(each.kind for each in host_routes(HOST, host_of(world)) if each.kind in GUARDS)


@pytest.mark.parametrize(
    ("own", "broader", "expected"),
    [
        ({}, {}, ()),
        ({}, {"proxy_body_size": "0"}, ()),
        ({"proxy_body_size": "9m"}, {}, ()),
        ({"proxy_body_size": "1k"}, {}, GUARDS),
        ({"limit_rps": "1"}, {}, GUARDS),
        ({"limit_rps": "1", "use_regex": "true"}, {}, GUARDS),
    ],
)
def test_an_ingress_is_guarded_only_for_a_limit_that_it_sets(own, broader, expected):
    world = World(CLASS, backend("app", 8080), app("own", "/a/b", **own), app(**broader), **UNNAMED)
    assert guards(world) == expected


def test_a_gateways_limits_need_no_guards():
    baseline = policy(
        targetRefs=[
            {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": gateway()["metadata"]["name"]}
        ],
        csrfPolicy={},
        requestBodyPolicy={"maxBytes": 10},
        rateLimitPolicy={"local": {"requests": 1, "unit": "hour"}},
    )
    world = World(
        gateway(), backend("a", 1), baseline, route("r", rule("a", "/a"), rule("a"), hostnames=[HOST])
    )
    assert all(len(each.policies) == 3 for each in host_of(world).rules)
    assert guards(world) == ()


def test_a_childs_regex_for_every_path_publishes_only_its_parents_prefix():
    parent = route("parent", ruled("b", "/shop", name="shop"), hostnames=[HOST])
    every = child("all", rule("a", matches=[{"path": {"type": "RegularExpression", "value": ".*"}}]))
    world = World(
        gateway(), backend("a", 1), backend("b", 2), policy(delegationPolicy=EVERYONE), parent, every
    )
    host = host_of(world)
    alone = replace(host, rules=tuple(each for each in host.rules if each.within))
    assert [each.kind for each in host_routes(HOST, alone)][:2] == [GUARDS[0], RouteKind.RULE]


def calls_for(count, broader):
    rules = [ruled("a", f"/p{at}") for at in range(count)]
    rules += (broader("a", matches=[{"headers": [{"name": "t", "value": str(at)}]}]) for at in range(count))
    routes = [route(f"r{at}", *rules[at : at + 10], hostnames=[HOST]) for at in range(0, len(rules), 10)]
    host = host_of(World(gateway(), backend("a", 1), policy(ipAllowPolicy=addresses("192.0.2.0/24")), routes))
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        list(host_routes(HOST, host))
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize("broader", [rule, ruled])
def test_the_work_is_linear_in_the_rules(broader):
    assert calls_for(100, broader) < 2.2 * calls_for(50, broader)
