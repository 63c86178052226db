"""An invalid route closes the requests that its protected rules would have won, and no others."""

import pytest

from tests.support import httpproxy
from tests.support.documents import gateway, listener, route, rule
from tests.support.httpproxy import header, include, networks, proxy, root, to
from tests.support.policies import EVERYONE, addresses, child, policy, ruled
from tests.support.world import World

HOST = "example.com"
OFFICE = policy(ipAllowPolicy=addresses("192.0.2.0/24"))
BROAD = route("broad", rule("a"), hostnames=[HOST, "other.org"], created=2020)
PARENT = {"name": "gateway"}
NOBODY = networks("192.0.2.1")


def fates(site, *paths):
    return [*site.fates(*paths), site.get("other.org", paths[0]).fate]


@pytest.mark.parametrize(
    "spec",
    [
        {"hostnames": [HOST, "Not A Name"]},
        {"hostnames": [HOST, 5]},
        {"hostnames": ["Example.COM"]},
        {"hostnames": ["https://example.com.:8443/"]},
        {"hostnames": [HOST, *(f"h{n}.org" for n in range(16))]},
        {"hostnames": HOST},
        {"hostname": HOST},
        {"hostnames": [HOST], "parentRefs": [PARENT, {"name": ""}]},
        {"hostnames": [HOST], "parentRefs": [PARENT, PARENT]},
        {"hostnames": [HOST], "parentRefs": [PARENT | {"colour": "red"}]},
        {"hostnames": [HOST], "parentRefs": PARENT},
        {"hostnames": [HOST], "useDefaultGateways": "Some"},
    ],
    ids=lambda spec: str(spec)[:70],
)
def test_a_fault_outside_the_rules_leaves_the_protected_ones_closed(site, spec):
    site.serve(gateway(), OFFICE, BROAD, route("admin", ruled("b", "/admin"), rule("b", "/open"), **spec))
    assert fates(site, "/admin", "/open", "/") == [500, "a", "a", "a"]
    assert site.verdicts("HTTPRoute/admin")["Accepted"] == "False/UnsupportedValue"


@pytest.mark.parametrize("key", ["rules", "parentRefs"])
def test_so_does_a_misspelt_list(site, key):
    admin = route("admin", ruled("b", "/admin"), hostnames=[HOST])
    admin["spec"][key[:-1]] = admin["spec"].pop(key)
    site.serve(gateway(), OFFICE, BROAD, admin)
    assert fates(site, "/admin", "/") == [500, "a", "a"]


def test_hostnames_that_no_request_can_have_close_nothing(site):
    admin = route("admin", ruled("b", "/admin"), hostnames=["Not A Name"])
    site.serve(gateway(), OFFICE, route("broad", rule("a")), admin)
    assert site.fates("/admin") == ["a"]


def test_an_invalid_route_closes_nothing_where_it_could_not_attach(site):
    typo = [PARENT | {"sectionname": "inner"}]
    site.serve(
        gateway(listener(), listener("inner", 81)),
        OFFICE,
        BROAD,
        route("admin", ruled("b", "/admin"), hostnames=[HOST], parentRefs=typo),
        route("team/grab", ruled("b", "/shop"), hostnames=[HOST, "Not A Name"]),
    )
    assert [*site.fates("/admin", "/shop"), site.get(path="/admin", port=81).fate] == ["a", "a", 500]


def test_a_child_with_a_bad_hostname_is_closed_within_its_parent(site):
    parent = route("parent", ruled("a", "/shop", by="shared", name="shop"), hostnames=[HOST])
    admin = child("admin", ruled("b", "/shop/admin"), hostnames=["Example.com"])
    site.serve(gateway(), OFFICE, policy("shared", delegationPolicy=EVERYONE), parent, admin)
    assert site.fates("/shop/admin", "/shop") == [500, "a"]


@pytest.mark.parametrize(
    "path",
    [{"value": "admin"}, {"value": "//admin"}, {"type": "Prefix", "value": "/admin"}, {"vaule": "/admin"}],
    ids=str,
)
def test_a_bad_prefix_closes_that_prefix_and_keeps_its_place(site, path):
    others = route("others", rule("a"), rule("a", "/admin/help"), rule("a", "/administrator"))
    site.serve(gateway(), OFFICE, others, route("admin", ruled("b", matches=[{"path": path}])))
    assert site.fates("/admin/x", "/admin/help", "/administrator", "/") == [500, "a", "a", "a"]


BROKEN = {"name": "x-staff", "type": "RegularExpression", "value": "("}


@pytest.mark.parametrize(
    ("match", "meant"),
    [
        ({"headers": [BROKEN]}, {"headers": {"x-staff": "1"}}),
        ({"queryParams": [BROKEN]}, {"path": "/?x-staff=1"}),
        ({"method": "delete"}, {"method": "DELETE"}),
    ],
    ids=["header", "query", "method"],
)
@pytest.mark.parametrize("created", [2019, 2021])
def test_a_bad_test_closes_only_the_requests_that_it_may_mean(site, match, meant, created):
    staff = route("staff", ruled("b", matches=[match]), hostnames=[HOST], created=created)
    site.serve(gateway(), OFFICE, BROAD, staff)
    assert (site.get(**meant).fate, site.get().fate) == (500, "a")


def test_a_bad_grpc_method_closes_its_own_service():
    calls = ruled("b", matches=[{"method": {"service": "shop.Orders", "method": "not a name"}}])
    world = World(gateway(), OFFICE, route("calls", calls, kind="GRPCRoute"))
    assert [
        each.match.path
        for _, host in world.model.hosts.items()
        for each in host.rules
        if each.match.grpc_only
    ] == ["/shop.Orders"]


@pytest.mark.parametrize("rewrite", [{}, {"pathRewritePolicy": {"replacePrefix": [{"replacement": "/"}]}}])
def test_a_duplicate_include_leaves_the_first_its_paths(site, rewrite):
    site.serve(
        root(includes=[include("first", "/app"), include("second", "/app")]),
        proxy("first", to("a", **rewrite)),
        proxy("second", to("b", ipAllowPolicy=NOBODY), to("b", "/admin", ipAllowPolicy=NOBODY)),
    )
    assert site.fates("/app", "/app/x", "/app/admin") == ["a", "a", 500]


def test_an_include_with_a_bad_header_regex_closes_only_requests_with_that_header(site):
    staff = include("second", "/app", header("x-staff", regex="("))
    site.serve(
        root(includes=[include("first", "/app"), staff]),
        proxy("first", to("a")),
        proxy("second", to("b", ipAllowPolicy=NOBODY)),
    )
    assert [*site.fates("/app"), *site.fates("/app", headers={"x-staff": "1"})] == ["a", 500]


def test_an_unreadable_child_without_conditions_keeps_its_protected_routes_closed(site):
    unreadable = proxy("child", to("b", "/admin", ipAllowPolicy=NOBODY), to("b", "/open"), includes=5)
    site.serve(root(to("a"), includes=[include("child")]), unreadable)
    assert site.fates("/admin", "/open") == [500, "a"]


def test_a_root_with_a_misspelt_name_leaves_no_protected_route_to_a_wildcard(site):
    wildcard = root(to("a"), name="wildcard", fqdn="*.com")
    site.serve(wildcard, root(to("b", "/admin", ipAllowPolicy=NOBODY), fqdn="Example.com"))
    assert (site.fates("/admin"), httpproxy.state(site)) == ([500], "invalid")
    site.put(root(to("c"), name="valid"))
    assert site.fates("/admin") == ["c"]


def test_a_childs_regex_under_its_parents_closes_only_its_own_start(site):
    def regex(value):
        return [{"path": {"type": "RegularExpression", "value": value}}]

    parent = route("parent", ruled("a", by="shared", name="shop", matches=regex("/shop/.*")))
    admin = child("admin", ruled("b", matches=regex("/shop/admin/[0-9]+")))
    site.serve(gateway(), OFFICE, policy("shared", delegationPolicy=EVERYONE), parent, admin)
    assert site.fates("/shop/admin/1", "/shop/cart") == [500, "a"]
