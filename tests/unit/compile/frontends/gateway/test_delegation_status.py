"""What a child is told, and what its edits cost."""

import pytest

from isoline.identity import Ref
from tests.support.documents import backend, document, gateway, listener, route, rule
from tests.support.features import external_auth
from tests.support.policies import EVERYONE, child, parent_ref, policy, ruled
from tests.support.world import World, ref_of

CART = "HTTPRoute/shop/cart"
TEAMS = {"allowedRoutes": {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"team": "yes"}}}}}


def world(*more, **settings):
    parent = route("parent", ruled(None, "/shop", name="shop"), rule(name="rest"), hostnames=["example.com"])
    cart = child("shop/cart", rule("cart", "/shop/cart"))
    return World(
        gateway(), policy(delegationPolicy=EVERYONE), parent, backend("shop/cart", 1), cart, *more, **settings
    )


def cart(*rules, **spec):
    return child("shop/cart", *rules or [rule("cart")], **spec)


def test_an_attached_child_has_an_entry_for_its_parent_and_is_not_counted_by_the_listener():
    site = world()
    (entry,) = site.status(CART)["parents"]
    assert entry["parentRef"] == parent_ref()
    assert site.verdicts(CART) == {"Accepted": "True/Accepted", "ResolvedRefs": "True/ResolvedRefs"}
    assert site.model.reports.get(ref_of(CART)).parents[0].gateway == Ref("Gateway", "default", "gateway")
    assert site.status("Gateway/gateway")["listeners"][0]["attachedRoutes"] == 1


REFUSALS = {
    "namespace": ([policy(delegationPolicy={})], "NotAllowedByParent", "allow routes from namespace shop"),
    "selector": ([policy(delegationPolicy=TEAMS)], "NotAllowedByParent", "allow routes from namespace shop"),
    "no delegation": ([policy()], "NotAllowedByParent", "does not delegate"),
    "bad policy": (
        [policy(delegationPolicy=EVERYONE, ipAlowPolicy=[])],
        "NotAllowedByParent",
        "not delegate",
    ),
    "other rule": ([cart(parentRefs=[parent_ref(section="rest")])], "NotAllowedByParent", "not delegate"),
    "no rule": ([cart(parentRefs=[parent_ref(section="shops")])], "NoMatchingParent", 'did you mean "shop"'),
    "no parent": ([cart(parentRefs=[parent_ref("absent")])], "NoMatchingParent", "does not exist"),
    "port": ([cart(parentRefs=[parent_ref() | {"port": 81}])], "NoMatchingParent", "port 81"),
    "hostname": ([cart(hostnames=["example.org"])], "NoMatchingListenerHostname", "serves example.com"),
    "path": ([cart(rule("cart", "/cart"))], "UnsupportedValue", "write the path in full"),
    "refused parent": ([gateway(listener(hostname="a.org"))], "NoMatchingParent", "is not accepted"),
    "two levels": (
        [
            policy("shop/policy", delegationPolicy=EVERYONE),
            child("shop/middle", ruled(name="shop")),
            cart(parentRefs=[parent_ref("middle", namespace="shop")]),
        ],
        "NotAllowedByParent",
        "only one level",
    ),
    "itself": ([cart(parentRefs=[parent_ref("cart", namespace="shop")])], "NotAllowedByParent", "one level"),
    "kind": (
        [
            route("parent", ruled(name="shop"), kind="GRPCRoute"),
            cart(parentRefs=[parent_ref(kind="GRPCRoute")]),
        ],
        "NotAllowedByParent",
        "only another HTTPRoute",
    ),
}


@pytest.mark.parametrize(("documents", "reason", "text"), REFUSALS.values(), ids=REFUSALS)
def test_a_refused_child_is_told_why_and_serves_nothing(documents, reason, text):
    site = world(documents)
    accepted = site.conditions(CART)["Accepted"]
    assert (accepted["status"], accepted["reason"]) == ("False", reason)
    assert text in accepted["message"]
    assert any(text in finding for finding in site.findings(CART))
    assert ref_of(CART) not in {
        each.origin.ref for _, host in site.model.hosts.items() for each in host.rules
    }


def test_a_label_lets_a_namespace_in():
    site = world(policy(delegationPolicy=TEAMS), document("v1", "Namespace", "shop", labels={"team": "yes"}))
    assert site.verdicts(CART)["Accepted"] == "True/Accepted"


def test_a_child_of_another_controllers_route_is_left_alone():
    assert world(route("parent", ruled(name="shop"), parentRefs=[{"name": "theirs"}])).status(CART) == {
        "parents": []
    }


def test_only_the_rule_outside_the_parent_is_dropped():
    site = world(cart(rule("cart", "/shop/cart"), rule("cart", "/admin", name="grab")))
    assert site.verdicts(CART)["Accepted"] == "True/Accepted"
    assert "Dropped Rule grab" in site.conditions(CART)["PartiallyInvalid"]["message"]


def test_a_childs_backends_are_its_own_namespaces():
    site = world(
        backend("home", 1), cart(rule(backendRefs=[{"name": "home", "namespace": "default", "port": 80}]))
    )
    assert site.verdicts(CART)["ResolvedRefs"] == "False/RefNotPermitted"


def test_too_many_authorizations_with_the_parents_close_the_rule():
    parent = route("parent", ruled(name="shop", filters=[external_auth()] * 2))
    site = world(parent, backend("auth", 1), cart(rule("cart", filters=[external_auth(server="cart")])))
    assert site.verdicts(CART)["Accepted"] == "False/IncompatibleFilters"
    ((_, host),) = site.model.hosts.items()
    assert [each.action.status for each in host.rules] == [500, 404]


def test_a_child_is_told_when_its_parent_loses():
    site = world(route("older", rule(None, "/shop"), hostnames=["example.com"], created=2020))
    assert "identical match in HTTPRoute/default/older" in site.conditions(CART)["Accepted"]["message"]


def test_a_parent_on_two_gateways_gives_one_entry():
    both = route("parent", ruled(name="shop"), parentRefs=[{"name": "gateway"}, {"name": "second"}])
    site = world(gateway(listener(port=81), name="second"), both)
    (entry,) = site.model.reports.get(ref_of(CART)).parents
    assert [each.name for each in (entry.gateway, *entry.other_gateways)] == ["gateway", "second"]
    assert len([host for _, host in site.model.hosts.items() if len(host.rules) == 2]) == 2


def test_a_childs_edit_costs_the_same_among_any_number_of_siblings_and_reports_only_itself():
    calls = []
    for size in 3, 100:
        siblings = [child(f"shop/s{n}", rule("cart", f"/shop/{n}")) for n in range(size)]
        others = [route(f"r{n}", rule(), hostnames=[f"h{n}.example.com"]) for n in range(size)]
        site = world(siblings, others)
        before = site.pipeline.graph.calls
        edited = cart(rule("cart", "/shop"), rule("absent", "/shop/new"))
        changes = site.put(edited)
        calls.append(site.pipeline.graph.calls - before)
        assert list(changes.reports) == [ref_of(CART)]
        assert [hostname for update in changes.updates.values() for _, hostname in update.parts] == [
            "example.com"
        ]
    assert calls[0] == calls[1]


def test_an_edit_to_the_parents_backends_reports_no_child():
    site = world()
    parent = route("parent", ruled("new", "/shop", name="shop"), rule(name="rest"), hostnames=["example.com"])
    assert list(site.put(parent).reports) == [ref_of("HTTPRoute/parent")]
