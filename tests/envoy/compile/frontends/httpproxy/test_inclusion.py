"""What inclusion costs, and where it stops."""

import pytest

from isoline.compile.frontends.httpproxy.includes.limits import MAX_INCLUDED
from isoline.compile.frontends.httpproxy.rules import RuleBuilder
from tests.support.documents import backend
from tests.support.httpproxy import header, include, networks, proxy, reasons, root, state, to
from tests.support.world import World

APP = backend("a", 1), backend("b", 2)


def forest(roots):
    trees = [
        [
            root(name=f"r{n}", fqdn=f"h{n}.org", includes=[include(f"mid{n}", "/m")]),
            proxy(f"mid{n}", includes=[include(f"leaf{n}"), *[include("shared", "/s")] * (n < 2)]),
            proxy(f"leaf{n}", to("a")),
        ]
        for n in range(roots)
    ]
    return World(APP, trees, proxy("shared", to("a")), proxy("orphan", to("a")), root(to("b")))


@pytest.mark.parametrize(
    ("child", "hosts"), [("leaf3", ["h3.org"]), ("shared", ["h0.org", "h1.org"]), ("orphan", [])]
)
def test_an_edit_to_a_child_recompiles_only_the_roots_above_it(child, hosts):
    calls = []
    for size in 5, 100:
        world = forest(size)
        before = world.pipeline.graph.calls
        updates = world.put(proxy(child, to("b"))).updates.values()
        calls.append(world.pipeline.graph.calls - before)
        assert sorted(hostname for update in updates for _, hostname in update.parts) == hosts
    assert calls[0] == calls[1]


def test_depth_has_no_limit(site):
    chain = [proxy(f"c{n}", includes=[include(f"c{n + 1}")]) for n in range(1200)]
    site.serve(root(includes=[include("c0", "/deep")]), chain, proxy("c1200", to("c")))
    assert site.fates("/deep", "/") == ["c", 404]


def test_an_include_that_would_explode_is_refused_on_the_root_and_the_rest_serves(site):
    doubling = [
        proxy(f"d{n}", includes=[include(f"d{n + 1}", each) for each in ("/a", "/b")]) for n in range(40)
    ]
    site.serve(
        root(to("a"), includes=[include("d0", "/many"), include("fine", "/fine")]),
        [*doubling, proxy("d40", to("c")), proxy("fine", to("b"))],
    )
    assert site.fates("/", "/fine", "/many") == ["a", "b", 502]
    assert reasons(site) == ["IncludeError/TooManyRoutes"]
    assert str(MAX_INCLUDED) in site.findings("HTTPProxy/root")[0]
    assert state(site, "d0") == "orphaned"


def test_a_cycle_is_cut_at_its_last_step(site):
    site.serve(
        root(to("a"), includes=[include("one", "/1")]),
        proxy("one", to("b"), includes=[include("two", "/2")]),
        proxy("two", to("c"), includes=[include("one", "/1")]),
    )
    assert site.fates("/1", "/1/2", "/1/2/1") == ["b", "c", "c"]
    assert [reasons(site, each) for each in ("root", "one", "two")] == [
        [],
        ["IncludeError/IncludeCreatesCycle"],
        [],
    ]
    assert "default/one -> default/two -> default/one" in site.findings("HTTPProxy/one")[0]


def test_duplicate_conditions_are_found_in_any_order_but_none_may_repeat():
    x, y = header("x", exact="1"), header("y", present=True)
    children = [proxy(name, to("a", f"/{name}")) for name in "pqrs"]
    includes = [include("p", x, y), include("q", y, x), include("r"), include("s", "/")]
    world = World(APP, children, root(includes=includes))
    assert reasons(world) == ["IncludeError/DuplicateMatchConditions"]
    assert [state(world, name) for name in "pqrs"] == ["valid", "orphaned", "valid", "valid"]


def test_a_child_is_an_orphan_just_while_no_served_root_reaches_it():
    world = World(APP, proxy("child", to("a")))
    states = [state(world, "child")]
    for change in root(includes=[include("child")], created=2021), root(to("a"), name="older", created=2020):
        world.put(change)
        states.append(state(world, "child"))
    world.delete("HTTPProxy/older")
    assert [*states, state(world, "child")] == ["orphaned", "valid", "orphaned", "valid"]


NOBODY = networks("192.0.2.1")
TWICE = [include("first", "/app"), include("second", "/app")]


def test_a_duplicate_include_leaves_no_protected_path_to_the_first(site):
    guarded = [to("b", each, ipAllowPolicy=NOBODY) for each in ("/admin", "/both")]
    site.serve(
        root(includes=TWICE),
        proxy("first", to("a"), to("a", "/both")),
        proxy("second", to("b", "/open"), *guarded, includes=[include("deeper", "/deep")]),
        proxy("deeper", to("c", ipAllowPolicy=NOBODY)),
    )
    assert site.fates("/app/admin", "/app/deep", "/app%2Fadmin") == [500, 500, 400]
    assert site.fates("/app", "/app/open", "/app/both") == ["a", "a", "a"]
    assert reasons(site) == ["IncludeError/DuplicateMatchConditions"]
    assert state(site, "second") == "orphaned"


def test_a_duplicate_include_closes_nothing_that_is_protected_as_well_without_it(site):
    local = networks("127.0.0.0/8")
    site.serve(
        root(includes=TWICE, ipAllowPolicy=local), proxy("first", to("a")), proxy("second", to("b", "/x"))
    )
    assert site.fates("/app", "/app/x") == ["a", "a"]

    site.serve(root(includes=TWICE[:1] * 2), proxy("first", to("a"), to("b", "/x", ipAllowPolicy=local)))
    assert site.fates("/app", "/app/x") == ["a", "b"]


def test_a_duplicate_include_closes_what_the_first_exempts_from_the_hosts_protection(site):
    exempt = to("a", ipAllowPolicy=networks("0.0.0.0/0"))
    site.serve(
        root(includes=TWICE, ipAllowPolicy=NOBODY), proxy("first", exempt), proxy("second", to("b", "/x"))
    )
    assert site.fates("/app", "/app/x") == ["a", 500]


@pytest.mark.parametrize("place", [0, 25, 50])
def test_one_more_include_or_an_edit_under_one_builds_only_that_ones_rules(place, monkeypatch):
    def including(names):
        return root(includes=[include(name, f"/{name}") for name in names])

    names = [f"c{n}" for n in range(50)]
    world = World(APP, including(names), [proxy(name, to("a")) for name in (*names, "new")])
    built, build = [], RuleBuilder.entries
    monkeypatch.setattr(RuleBuilder, "entries", lambda self, found: built.extend(found) or build(self, found))
    world.put(including([*names[:place], "new", *names[place:]]))
    world.put(proxy("c7", to("b")))
    assert [each.route.origin.ref.name for each in built] == ["new", "c7"]
