"""One namespace's regular expressions and child routes cannot make a host costly for others."""

import random

import pytest

from isoline.compile.merge.regex_limits import MAX_REQUEST_COST, MAX_TOTAL_COST
from isoline.compile.merge.regex_states import has_few_states
from isoline.compile.regexes import program_size
from isoline.model.matching.matches import PathKind, ValueKind
from tests.support import httpproxy, ingress
from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.policies import EVERYONE, addresses, child, policy, ruled
from tests.support.world import World

HOST = "example.com"
SHARED = gateway(listener(**EVERYONE), name="isoline")
ON_HOST = {"parentRefs": [{"name": "isoline", "namespace": "default"}], "hostnames": [HOST]}
OFFICE = policy("team/policy", ipAllowPolicy=addresses("192.0.2.0/24"))
APP = backend("a", 1), backend("team/b", 1)


def heavy(n, start="/"):
    return f"{start}.*[a-m].{{20}}x{n}"


def regex(*values):
    return [{"path": {"type": "RegularExpression", "value": each}} for each in values]


def costs(world):
    (host,) = (host for key, host in world.model.hosts.items() if key.hostname == HOST)
    matches = [each.match for each in host.rules if each.origin.ref.namespace == "team"]
    patterns = [each.path for each in matches if each.path_kind is PathKind.REGEX]
    patterns += [test.value for each in matches for test in each.headers if test.kind is ValueKind.REGEX]
    return sum(map(program_size, patterns))


def by_header(n):
    return [{"headers": [{"type": "RegularExpression", "name": "user-agent", "value": heavy(n)}]}]


SPREAD = {
    "HTTPRoute": lambda n: route(f"team/r{n}", rule("b", matches=regex(heavy(n))), **ON_HOST),
    "headers": lambda n: route(f"team/r{n}", rule("b", matches=by_header(n)), **ON_HOST),
    "Ingress": lambda n: ingress.ingress(
        f"team/r{n}", ingress.host(HOST, ingress.path("b", heavy(n), "ImplementationSpecific"))
    ),
    "HTTPProxy": lambda n: httpproxy.proxy(f"team/r{n}", httpproxy.to("b", {"regex": heavy(n)})),
    "child": lambda n: child(f"team/r{n}", rule("b", matches=regex(heavy(n)))),
}
PARENTS = (
    policy("shared", delegationPolicy=EVERYONE),
    route("parent", ruled("a", by="shared", name="shop"), **ON_HOST),
    httpproxy.root(includes=[httpproxy.include(f"team/r{n}") for n in range(8)]),
)


@pytest.mark.parametrize("shape", SPREAD)
def test_regexes_spread_over_many_objects_share_one_limit(site, shape):
    objects = [SPREAD[shape](n) for n in range(8)]
    neighbour = route("neighbour", rule("c", matches=regex("/shop/[0-9]+", heavy(0, "/z"))), **ON_HOST)
    site.serve(SHARED, PARENTS, neighbour, objects)
    assert costs(site) == 3 * program_size(heavy(0))
    assert (site.fates("/shop/1", "/"), site.findings("HTTPRoute/neighbour")) == (["c", "a"], [])
    told = [site.findings(f"{each['kind']}/team/r{n}") for n, each in enumerate(objects)]
    refused = [any(line.startswith("error") and "over the limit" in line for line in each) for each in told]
    assert refused == [False] * 3 + [True] * 5


def test_the_order_of_events_does_not_choose_who_is_refused():
    objects = [make(n + 10 * place) for place, make in enumerate(SPREAD.values()) for n in range(4)]
    fresh, world = World(APP, SHARED, PARENTS, objects), World(APP, SHARED, PARENTS)
    for each in random.Random(1).sample(objects, len(objects)):
        world.put(each)
    assert dict(world.model.hosts.items()) == dict(fresh.model.hosts.items())


@pytest.mark.parametrize(
    ("pattern", "few"),
    [
        (r"(?i)/api/v[0-9]+/(users|orders)(/|$)(.*)", True),
        (r".*/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(/.*)?", True),
        (r"^.*\.[0-9a-f]{20}\.(js|css)$", True),
        (r"/[a-z0-9-]{1,63}/\Q.*\E+(|a*)*", True),
        (f"(?i).*({'|'.join(f'{each}bot{n}' for n, each in enumerate('abcdefghijklmnopqrst'))}).*", True),
        (r"/.*a.{20}", False),
        (r"/(a|[^a])+a" + "." * 12, False),
        (r"/(.?){1000}(.?){900}x", False),
        ("(" * 400 + "a" + ")*" * 400, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_expressions_that_explode_have_many_states(pattern, few):
    assert has_few_states(pattern) == few


def routes_of(patterns):
    chunks = [patterns[at : at + 50] for at in range(0, len(patterns), 50)]
    return [route(f"team/r{n}", rule("b", matches=regex(*each)), **ON_HOST) for n, each in enumerate(chunks)]


@pytest.mark.parametrize(
    ("pattern", "count"), [("/api/v[0-9]+/svc{}/[^/]+", 800), ("/svc{}/v[0-9]+/[^/]+", 5000)]
)
def test_many_ordinary_regexes_fit(pattern, count):
    world = World(APP, SHARED, routes_of([pattern.format(n) for n in range(count)]))
    assert not any(report.findings for _, report in world.model.reports.items())


def test_regexes_with_different_starts_have_a_limit_in_all():
    world = World(APP, SHARED, routes_of([f"/p{n}/" + "[a-z]{1000}" * 6 for n in range(50)]))
    assert MAX_REQUEST_COST < costs(world) <= MAX_TOTAL_COST
    assert world.verdicts("HTTPRoute/team/r0")["PartiallyInvalid"] == "True/UnsupportedValue"


def test_a_refused_protected_rule_closes_its_start_but_not_a_neighbours_paths(site):
    guarded = ruled("b", matches=regex(*(f"/admin/(?:.*[a-m].{{20}})?x{n}" for n in range(8))))
    site.serve(
        SHARED,
        OFFICE,
        route("team/admin", guarded, rule("b", "/admin/a"), rule("b", "/open"), **ON_HOST),
        route("neighbour", rule("a"), rule("c", "/admin/help"), **ON_HOST),
    )
    assert site.fates("/admin/x0", "/admin/x7", "/admin/a/x7") == [403, 500, 500]
    assert site.fates("/admin/help", "/open", "/") == ["c", "b", "a"]


def test_a_child_that_would_multiply_is_refused_alone_and_stays_closed(site):
    tenants = [
        {"path": {"value": "/shop"}, "headers": [{"name": "x-tenant", "value": str(n)}]} for n in range(63)
    ]
    shop = ruled("a", by="shared", name="shop", matches=[*tenants, {"path": {"value": "/shop"}}])

    def paths(folder, count):
        return [{"path": {"value": f"/shop/{folder}/{n}"}} for n in range(count)]

    site.serve(
        SHARED,
        OFFICE,
        policy("shared", delegationPolicy=EVERYONE),
        route("parent", shop, **ON_HOST),
        child("team/large", rule("b", matches=paths("open", 64)), ruled("b", matches=paths("admin", 2))),
        child("team/small", rule("b", "/shop/cart")),
    )
    assert site.fates("/shop/admin/1", "/shop/open/1", "/shop/cart") == [500, "a", "b"]
    assert site.verdicts("HTTPRoute/team/large")["Accepted"] == "False/UnsupportedValue"
    assert "over 4096 matches" in site.findings("HTTPRoute/team/large")[0]


def test_the_regex_of_a_redirect_counts_beside_a_regex_path():
    moved = {"redirectPolicy": {}, "pathRewritePolicy": {"regex": heavy(0), "replacement": "/new"}}
    routes = [route(f"team/r{n}", ruled("b", matches=regex(f"/{n}/.*")), **ON_HOST) for n in range(8)]
    world = World(APP, SHARED, policy("team/policy", **moved), routes)
    refused = ["over the limit" in str(world.findings(f"HTTPRoute/team/r{n}")) for n in range(8)]
    assert refused == [False] * 3 + [True] * 5
