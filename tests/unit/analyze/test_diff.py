"""What `diff` reports, and what it keeps quiet about. test_diff_covers checks that it misses nothing."""

import copy
import random

import pytest

from isoline.analyze.diff import regions
from isoline.analyze.diff.diff import diff
from isoline.analyze.diff.outcomes import OTHER_NAME, Change
from tests.support import httpproxy as h
from tests.support import ingress as i
from tests.support import policies as p
from tests.support.documents import backend, backend_ref, gateway, https, listener, route, rule, service
from tests.support.features import client_validation, external_auth, filter_, pairs
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.pki import Certificate
from tests.support.random_sites import Sites
from tests.support.world import World

EVERYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}
MISDIRECTED = "421 (misdirected)"
AUTHORITY = Certificate("authority")
CERTIFICATE = AUTHORITY.issue("*.example.com")
BASICS = [
    gateway(listener(**EVERYONE)),
    CERTIFICATE.secret(),
    [backend(name, 8080) for name in ("a", "b", "auth", "team/a")],
]


def compare(old, new):
    return diff(*(World(BASICS, each, contour=ON_THE_GATEWAY).model for each in (old, new)))


def summary(old, new):
    return [
        (each.example.arguments(), *((one.aspect, one.old, one.new) for one in each.changes))
        for each in compare(old, new)
    ]


def shop(*rules, name="shop", **spec):
    return route(name, *rules, hostnames=["shop.example.com"], **spec)


def at(backend_name, *paths, type_="RegularExpression", **fields):
    return rule(backend_name, matches=[{"path": {"type": type_, "value": path}} for path in paths], **fields)


def split(**weights):
    return rule(backendRefs=[backend_ref(name, weight=weight) for name, weight in weights.items()])


def rewrite(kind, value):
    return [filter_("URLRewrite", path={"type": f"Replace{kind}", f"replace{kind}": value})]


def setting(**headers):
    return [filter_("RequestHeaderModifier", set=pairs(**headers))]


PARTIAL = rule("auth", "/zz")
"""With it, both sides refuse hidden dot segments."""

REFACTORINGS = {
    "renamed": (shop(rule("a")), shop(rule("a", name="main"), name="store")),
    "split up": (shop(rule("a", "/a"), rule("b")), [shop(rule("b"), name="one"), shop(rule("a", "/a/"))]),
    "redundant rule": (
        shop(rule("a")),
        shop(rule("a"), rule("a", "/a"), rule("a", matches=[{"method": "PUT"}])),
    ),
    "weights scaled": (shop(split(a=1, b=2)), shop(split(b=200, a=100))),
    "idle backend": (shop(rule("a")), shop(split(a=5, b=0))),
    "regex for prefix": (shop(rule("a", "/a")), shop(at("a", "/a(/.*)?"))),
    "regex for exacts": (
        shop(at("a", "/v1", "/v2", type_="Exact"), PARTIAL),
        shop(at("a", "^/v[12]$"), PARTIAL),
    ),
    "regex respelt": (shop(at("a", r"/\d+")), shop(at("a", "/[0-9][[:digit:]]*"))),
    "headers reordered": (
        shop(rule("a", filters=setting(x="1", y="2"))),
        shop(rule("a", filters=setting(Y="2", X="1"))),
    ),
    "filter moved": (
        shop(rule("a", filters=setting(x="1"))),
        shop(rule(backendRefs=[backend_ref("a", filters=setting(x="1"))])),
    ),
    "same rewrite": (
        shop(rule("a", "/a", filters=rewrite("PrefixMatch", "/x"))),
        shop(
            rule("a", "/a", filters=rewrite("PrefixMatch", "/x")),
            rule("a", "/a/b", filters=rewrite("PrefixMatch", "/x/b")),
        ),
    ),
    "host spelt out": (route("all", rule("a")), [route("all", rule("a")), shop(rule("a"))]),
    "unreachable rule": (shop(rule("a"), PARTIAL), shop(rule("a"), PARTIAL, at("b", "/a//b", "/a/\\.\\./b"))),
    "listeners renamed": (
        [gateway(https("one", hostname="*.example.com"), https("two")), shop(rule("a"))],
        [gateway(https("any"), https("wide", hostname="*.example.com")), shop(rule("a"))],
    ),
    "secret renamed": (gateway(https()), [gateway(https(secret="new")), CERTIFICATE.secret("new")]),
    "pods replaced": (shop(rule("a")), [shop(rule("a")), backend("a", 9090)]),
}


@pytest.mark.parametrize("name", REFACTORINGS)
def test_a_refactoring_is_no_difference(name):
    old, new = REFACTORINGS[name]
    assert compare(old, new) == compare(new, old) == []


@pytest.mark.parametrize("seed", range(10))
def test_nor_is_giving_each_match_of_a_generated_site_a_rule_of_its_own(seed):
    sites = Sites(random.Random(seed))
    old = [*sites.fixtures(), sites.gateway()]
    for number in range(8):
        rules = [sites.plain_rule() | {"filters": [sites.header_filter()]} for _ in range(3)]
        old.append(route(f"r{number}", *rules, hostnames=sites.hostnames()))
    new = copy.deepcopy(old)
    for each in new[-8:]:
        each["metadata"]["name"] += "-moved"
        rules = each["spec"]["rules"]
        each["spec"]["rules"] = [
            one | {"matches": [match]} for one in rules for match in one["matches"] or [{}]
        ]
    assert compare(old, new) == []
    assert compare(old, new[:-8])


def test_a_backend_is_gained_lost_and_changed():
    assert summary(
        shop(rule("a", "/a"), rule("a", "/b")), shop(split(a=9, b=1) | rule(prefix="/b"), rule("b", "/c"))
    ) == [
        ("http://shop.example.com/a", ("answer", "default/a:80", "404 (no rule)")),
        ("http://shop.example.com/b", ("answer", "default/a:80", "90% default/a:80, 10% default/b:80")),
        ("http://shop.example.com/c", ("answer", "404 (no rule)", "default/b:80")),
    ]


def test_an_example_meets_every_condition_and_avoids_the_rules_before():
    narrow = {
        "path": {"value": "/a"},
        "method": "PUT",
        "queryParams": pairs(q="1"),
        "headers": [{"type": "RegularExpression", "name": "X-V", "value": "v[2-9]"}],
    }
    kept = at("a", "/a", "/a/", type_="Exact"), rule("a"), PARTIAL
    ((example, _),) = summary(shop(*kept), shop(*kept, rule("b", matches=[narrow])))
    assert example == "-X PUT 'http://shop.example.com/a/x?q=1' -H 'x-v: v2'"


def test_a_regex_that_widens_by_a_little():
    assert [each[0] for each in summary(shop(at("a", r"/id/\d{3}")), shop(at("a", r"/id/\d{3,4}")))] == [
        "http://shop.example.com/id/1111"
    ]


def test_rewrites_that_agree_on_the_obvious_path_still_differ():
    old, new = (shop(rule("a", "/a", filters=rewrite(kind, "/x"))) for kind in ("PrefixMatch", "FullPath"))
    assert summary(old, new) == [("http://shop.example.com/a/", ("path rewrite", "to /x/", "to /x"))]


def test_a_lost_protection_comes_first():
    old = shop(rule("a", "/a"), rule("a", "/admin", filters=[external_auth()]))
    first, *others = compare(old, shop(rule("b", "/a"), rule("a", "/admin")))
    (change,) = first.changes
    assert (change.aspect, change.old, change.new) == (
        "authorization",
        "asks default/auth:80 over HTTP",
        None,
    )
    assert (first.example.path, first.is_alarming) == ("/admin", True)
    assert not any(each.is_alarming for each in others)


def test_a_protection_that_goes_with_its_route_is_not_lost():
    assert summary(shop(rule("a", filters=[external_auth()])), []) == [
        ("http://shop.example.com/", ("answer", "default/a:80", "404 (no rule)")),
        ("http://shop.example.com/.%2f", ("refusal", "400 (hidden dot segment)", "404 (no rule)")),
    ]


def test_a_guard_is_one_entry_however_many_rules_are_behind_it():
    rules = [rule("a"), *(rule("a", f"/{number}") for number in range(5))]
    found = compare(shop(*rules), shop(*rules, rule("a", "/admin", filters=[external_auth()])))
    assert [each.changes[0].new for each in found].count("400 (hidden dot segment)") == 1


def test_refusals_come_last_and_each_kind_once_for_all_hosts_and_rules():
    def protected(host):
        rules = [rule("a", f"/{host}/{number}", filters=[external_auth()]) for number in range(3)]
        return route(host, *rules, hostnames=[f"{host}.example.com"])

    *served, one, other = compare([], [protected(host) for host in "xyz"])
    assert [each.is_refusal for each in served] == [False] * 9
    assert {(each.changes[0].old, each.changes[0].new, len(each.places)) for each in (one, other)} == {
        ("404 (no rule)", "400 (hidden dot segment)", 3),
        ("404 (no rule)", "400 (another spelling of a protected path)", 3),
    }


def test_a_host_that_gets_its_own_listener_is_misdirected_on_other_connections():
    site, wide = route("all", rule("a", "/a"), rule("b")), https(hostname="*.example.com")
    own = [https(f"own-{n}", hostname=f"h{n}.example.com") for n in range(30)]
    old, new = [gateway(wide), site], [gateway(wide, *own), site]
    for sides, texts in ((old, new), ("served", MISDIRECTED)), ((new, old), (MISDIRECTED, "served")):
        (found,) = compare(*sides)
        assert (found.changes, len(found.places)) == ((Change(OTHER_NAME, *texts),), 31)
        assert found.example.server_name not in ("", found.example.hostname)


def test_a_new_tls_host_was_unknown_on_other_connections():
    first, second = (https(name, hostname=f"{name}.example.com") for name in ("blog", "shop"))
    assert summary(gateway(first), [gateway(first, second), shop(rule("a"))]) == [
        (
            "https://shop.example.com/",
            ("answer", "TLS handshake fails (unknown server name)", "default/a:80"),
        ),
        ("https://blog.example.com/ -H 'host: shop.example.com'", ("refusal", "404 (no rule)", MISDIRECTED)),
    ]


def test_a_change_that_the_summary_does_not_show_is_named():
    old, new = (shop(rule("a", filters=[external_auth(path=path)])) for path in ("/one", "/two"))
    assert summary(old, new)[0][1][2].endswith("with different path prefix")


def test_changes_to_connections():
    validating = [
        gateway(https(), tls={"frontend": {"default": client_validation("ca")}}),
        AUTHORITY.config_map(),
    ]
    assert summary(validating, gateway(https()))[0][1] == ("client certificate", "required, verified", None)
    assert (
        summary(gateway(https()), [gateway(https()), AUTHORITY.issue("x").secret()])[0][1][0] == "certificate"
    )
    assert summary([], gateway(listener(), listener("tcp", 9000, "TCP"))) == [
        ("tcp://any.invalid:9000", ("answer", "connection refused", "connection closed (no usable backend)"))
    ]


def test_a_service_that_loses_its_endpoints():
    ((_, change),) = summary([shop(rule("c")), backend("c", 80)], [shop(rule("c")), service("c")])
    assert change == ("answer", "default/c:80", "default/c:80 (no ready endpoint)")


@pytest.mark.parametrize(
    ("old", "new", "taken"),
    [
        ([], shop(rule("a", "/pay"), name="team/new"), True),
        ([], i.ingress("team/new", i.host("shop.example.com", i.path("a", "/pay"))), True),
        ([], shop(rule("b", "/pay"), name="new"), False),
        (shop(rule("b", "/pay"), name="old"), [], False),
        (shop(rule("a", "/pay"), name="team/old"), shop(rule("a", "/pay/x"), name="team/old"), False),
    ],
)
def test_requests_taken_from_another_namespace(old, new, taken):
    found = compare([shop(rule("a")), old], [shop(rule("a")), new])
    assert found
    assert {each.taken for each in found if not each.new.is_guard} == {taken}


def test_a_child_takes_nothing_from_the_parent_that_invited_it():
    family = [p.policy(delegationPolicy=p.EVERYONE), route("parent", p.ruled("b", "/shop", name="shop"))]
    (found,) = compare(family, [family, p.child("team/cart", rule("a", "/shop/cart"))])
    assert (found.example.path, found.taken) == ("/shop/cart", False)


def test_hosts_that_change_alike_share_an_entry_and_the_others_cost_no_search():
    hosts = [route(f"r{n}", rule("a", f"/{n}"), hostnames=[f"h{n}.example.com"]) for n in range(50)]
    (found,) = compare([hosts, route("all", rule("a"))], [hosts, route("all", rule("b"))])
    assert len(found.places) == 51
    regions.regions.cache_clear()
    assert [each.is_refusal for each in compare(hosts, hosts[1:])] == [False, True]
    assert regions.regions.cache_info().misses == 1


def test_many_protected_paths_on_one_host_are_not_too_intricate():
    guarded = [rule("a", f"/{name}/admin", filters=[external_auth()]) for name in "abcdefghijklmn"]
    assert summary(shop(*guarded, rule("auth")), shop(*guarded, rule("b"))) == [
        ("http://shop.example.com/", ("answer", "default/auth:80", "default/b:80"))
    ]
    assert len(summary(shop(*guarded, rule("a")), shop(*guarded, rule("b")))) == 1 + len(guarded)
    ((example, _),) = summary(shop(*guarded), shop(*guarded, at("b", "/x;[^/]*%2f")))
    assert example == "'http://shop.example.com/x;%2f'"


def test_matches_too_intricate_to_compare_count_as_a_difference():
    (found,) = compare(shop(rule("a"), PARTIAL), shop(rule("a"), at("b", "/.*a.{20}"), PARTIAL))
    assert (found.example, found.changes[0].aspect, found.new.origin.field) == (
        None,
        "undecided",
        ("spec", "rules", 1),
    )


def test_so_does_a_condition_that_ties_the_path_to_the_query():
    (found,) = compare(h.root(h.to("a")), h.root(h.to("a"), h.to("b", h.header(":path", contains="?beta"))))
    assert (found.example, found.changes[0].aspect) == (None, "undecided")


def test_a_listener_that_loses_its_certificate_passes_nothing_through():
    old, new = (
        gateway(https("own", secret, hostname="shop.example.com"), https()) for secret in ("tls", "absent")
    )
    found = {(one.aspect, one.new) for each in compare(old, new) for one in each.changes}
    assert ("TLS", "no handshake") in found
