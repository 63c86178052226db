"""The status of attached RoutePolicies, what the tools say of them, and what they cost."""

import random

import pytest

from isoline.analyze.diff.diff import diff
from isoline.analyze.documents import Sources, explanation_document
from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.compile.settings import ContourSettings, RateLimitService
from isoline.model.counted_credentials import counted_headers
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.reports import AFFECTED
from tests.support import httpproxy as h
from tests.support import ingress as i
from tests.support.admission import Cluster
from tests.support.documents import backend, document, gateway, listener, route, rule
from tests.support.features import external_auth, section
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.policies import addresses, attached, policy, ruled, setting, target
from tests.support.random_sites import Sites
from tests.support.world import World, ref_of

DENY = {"ipDenyPolicy": addresses("10.0.0.0/8")}
LIMIT = {"rateLimitPolicy": {"local": {"requests": 1, "unit": "hour"}}}
WEB = target("web", "HTTPRoute")
SITE = [gateway(), backend("app", 8080), route("web", rule("app", "/a", name="a"), hostnames=["example.com"])]


def world(*more):
    return World(SITE, more, contour=ON_THE_GATEWAY)


def ancestors(site, name="baseline"):
    return {
        each["ancestorRef"]["name"]: {
            one["type"]: f"{one['status']}/{one['reason']}" for one in each["conditions"]
        }
        for each in site.status(f"RoutePolicy/{name}")["ancestors"]
    }


def explained(site, url="example.com/a"):
    return explanation_document(explain(site.model, parse_request(url)), Sources(lambda *_: ("", 0)))


def test_each_gateway_is_an_ancestor_with_its_own_verdict():
    web = route("web", rule("app"), parentRefs=[{"name": "gateway"}, {"name": "other"}])
    targets = WEB, target("other", section="htp"), target("absent")
    site = world(gateway(listener(port=81), name="other"), web, attached("baseline", *targets, **DENY))
    verdicts = {name: each["Accepted"] for name, each in ancestors(site).items()}
    assert verdicts == {
        "gateway": "True/Accepted",
        "other": "False/TargetNotFound",
        "absent": "False/TargetNotFound",
    }
    error, warning = site.findings("RoutePolicy/baseline")
    assert error.startswith(
        "error: spec.targetRefs[1].sectionName: Gateway/default/other has no listener htp"
    )
    assert warning == "warning: spec.targetRefs[2].name: Gateway/default/absent does not exist"


def test_a_policy_that_a_rule_names_has_that_rules_gateway_as_an_ancestor():
    site = world(policy(**DENY))
    assert ancestors(site, "policy") == {}
    site.put(route("web", ruled("app")))
    assert list(ancestors(site, "policy")) == ["gateway"]


def test_a_policy_reaches_no_other_namespace():
    site = world(attached("team/baseline", **DENY))
    assert explained(site)["outcomes"][0]["policies"] == []


def test_the_newer_policy_is_told_what_it_loses():
    older = attached(
        "older", created=2020, timeoutPolicy={"response": "1s"}, responseHeadersPolicy=setting(a="1")
    )
    site = world(older, attached(created=2021, timeoutPolicy={"response": "2s", "idle": "9s"}, **DENY))
    assert site.findings("RoutePolicy/older") == []
    assert site.findings("RoutePolicy/baseline") == [
        "warning: spec.timeoutPolicy.response: "
        "the older RoutePolicy/default/older wins on Gateway/default/gateway"
    ]
    assert (
        ancestors(site)["gateway"].items()
        >= {"Accepted": "True/Accepted", "Conflicted": "True/Conflicted"}.items()
    )
    assert "1s in all, 9s idle" in [each["detail"] for each in explained(site)["outcomes"][0]["steps"]]
    site.put(attached(created=2021, responseHeadersPolicy=setting(A=None)))
    assert ancestors(site)["gateway"]["Accepted"] == "False/Conflicted"


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ({"ipDenyPolicy": addresses("typo")}, 500),
        ({"ipDenyPolicies": addresses("10.0.0.0/8")}, 500),
        ({"somethingNew": {}}, 500),
        ({"timeoutPolicy": {"response": "soon"}, "jwtProviders": [h.provider()]}, 500),
        ({"timeoutPolicy": {"response": "soon"}, **DENY}, None),
        ({"responseHeaderPolicy": setting(a="1"), **DENY}, None),
        ({"loadBalancerPolicy": {"strategy": "Random"}}, None),
        (
            {
                "exceptions": [{"kind": "HTTPRoute", "name": "web", "section": "b"}],
                "ipAllowPolicy": addresses("10.0.0.0/8"),
            },
            403,
        ),
    ],
    ids=str,
)
def test_an_error_closes_only_if_it_may_be_in_a_protection(spec, status):
    site = world(attached(**spec))
    assert explained(site)["status"] == status
    assert ancestors(site)["gateway"]["Accepted"] == "False/Invalid"
    message = site.conditions("RoutePolicy/baseline")["Accepted"]["message"]
    assert message.endswith("is closed" if status == 500 else "the rest of the policy applies")
    assert ("PartiallyInvalid" in site.conditions("HTTPRoute/web")) == (status == 500)
    if status == 500:
        cause = explained(site)["outcomes"][0]["cause"]
        assert cause["findings"][0]["object"] == "RoutePolicy/default/baseline"


def test_a_misspelt_list_of_targets_still_protects():
    assert (
        explained(world(policy(targetRef=target(), ipAllowPolicy=addresses("10.0.0.0/8"))))["status"] == 403
    )


def test_an_invalid_rule_under_a_protection_is_closed_rather_than_dropped():
    invalid = route("web", rule("app", "/a", timeouts={"request": "soon"}), rule("app"))
    assert explained(world(invalid, attached("p", WEB, **DENY)))["status"] == 500
    assert explained(world(invalid, attached("p", WEB, retryPolicy={})))["status"] is None


def test_too_many_authorizations_close_the_rule():
    filters = [external_auth(server="app", path=path) for path in ("/1", "/2")]
    baseline = attached(authorization={"extensionRef": {"name": "server"}})
    site = world(h.extension("server", 8081), baseline, route("web", rule("app", filters=filters)))
    assert explained(site)["status"] == 500
    assert "authorization servers than fit" in site.findings("HTTPRoute/web")[0]


def test_a_route_cannot_hide_the_header_that_a_baseline_counts():
    entry = {"requestHeader": {"headerName": "authorization", "descriptorKey": "token"}}
    baseline = attached(rateLimitPolicy={"global": {"descriptors": [{"entries": [entry]}]}})
    service = RateLimitService(extension=ref_of("ExtensionService/server"))
    others = SITE, baseline, h.extension("server", 8081), h.Issuer().secret(), route("web", ruled("app"))

    def served(**spec):
        site = World(others, policy(**spec), contour=ContourSettings(rate_limit_service=service))
        return explain(site.model, parse_request("example.com")).rule

    checked = served(jwtProviders=[h.provider()])
    assert not checked.policies.get(JwtAuthn).forward
    assert counted_headers(checked.policies) == ("authorization",)
    server = {"extensionRef": {"name": "server"}}
    assert served(authorization=server).policies.get(Authorization).fixed_headers == ("authorization",)
    assert served(authorization=server | {"authPolicy": {"context": {"a": "b"}}}).action.closed


def test_a_route_names_its_policies_on_each_parent_and_an_edit_changes_no_route():
    two = gateway(listener(), listener("other", 81))
    web = route("web", rule("app"), parentRefs=section("http") + section("other"))
    others = h.root(h.to("app"), fqdn="proxy.test"), i.ingress("web", i.host("ingress.test", i.path("app")))
    site = world(two, web, others, attached(**DENY), attached("second", target(section="other"), **LIMIT))
    names = [site.conditions("HTTPRoute/web", parent=each)[AFFECTED]["message"] for each in (0, 1)]
    baseline = "Covered by RoutePolicy/default/baseline"
    assert names == [baseline, f"{baseline}, RoutePolicy/default/second"]
    assert site.conditions("HTTPProxy/root")[AFFECTED]["message"] == baseline
    assert [site.findings(each) for each in ("HTTPRoute/web", "HTTPProxy/root", "Ingress/web")] == [[]] * 3
    assert site.put(attached(**LIMIT)).reports.keys() <= {ref_of("RoutePolicy/baseline")}
    site.put(attached(exceptions=[{"kind": "HTTPProxy", "name": "root"}], **LIMIT))
    assert AFFECTED not in site.conditions("HTTPProxy/root")


def test_a_new_route_under_a_baseline_costs_the_same_at_any_size():
    def numbered(number):
        return route(f"r{number}", ruled("app"), hostnames=[f"r{number}.test"])

    def calls(size):
        site = world(attached(**DENY, **LIMIT), policy(retryPolicy={}), [*map(numbered, range(size))])
        before = site.pipeline.graph.calls
        changes = site.put(numbered("new"))
        return site.pipeline.graph.calls - before, set(changes.reports)

    assert calls(5) == calls(100)


def test_explain_lists_the_policies_in_order_and_says_whose_each_step_is():
    site = world(
        route("web", ruled("app", name="a")),
        [policy(retryPolicy={}), attached("rule", target("web", "HTTPRoute", "a"), **LIMIT)],
        attached("lifted", target(section="http"), exceptions=[{"kind": "HTTPRoute", "name": "web"}], **DENY),
        attached(**DENY, **LIMIT),
    )
    (outcome,) = explained(site)["outcomes"]
    assert [
        (each["object"].split("/")[2], each["layer"], each["excepted"]) for each in outcome["policies"]
    ] == [
        ("baseline", "Gateway", False),
        ("lifted", "listener", True),
        ("rule", "rule", False),
        ("policy", "rule", False),
    ]
    steps = [(each["name"], each["layer"]) for each in outcome["steps"] if each["policy"]]
    assert steps == [
        ("address filter", "Gateway"),
        *(("local rate limit", each) for each in ("Gateway", "rule")),
    ]


def test_a_baseline_does_not_hide_why_a_host_is_not_found():
    plain, covered = (
        explained(site, "other.test")["outcomes"][0] for site in (world(), world(attached(**DENY)))
    )
    assert covered["cause"] == plain["cause"]


def test_diff_says_which_requests_gain_or_lose_a_policy():
    covered, lifted = (
        world(attached(exceptions=each, **DENY)) for each in ([], [{"kind": "HTTPRoute", "name": "web"}])
    )
    name = "RoutePolicy/default/baseline on Gateway/default/gateway"
    for old, new, expected in (covered, lifted, (name, None)), (lifted, covered, (None, name)):
        (found,) = (each for each in diff(old.model, new.model) if each.example.path == "/a")
        assert [(each.old, each.new) for each in found.changes if each.aspect == "policy"] == [expected]
        assert found.is_alarming == (new is lifted)


def test_the_webhook_keeps_the_last_good_baseline():
    def login(secret, *targets):
        return attached("baseline", *targets, jwtProviders=[h.provider(secret=secret)])

    spec = {"controllerName": "isoline.dev/gateway-controller"}
    cluster = Cluster(document("gateway.networking.k8s.io/v1", "GatewayClass", "isoline", spec=spec), SITE)
    assert not cluster.review(attached(ipDenyPolicy=addresses("typo")))["allowed"]
    assert not cluster.review(attached("baseline", target(), grpcPolicy={"web": True}))["allowed"]
    assert cluster.review(login("keys"))["allowed"]  # Its Secret may come next.
    cluster.put(login("keys"), h.Issuer().secret())
    edit = {"operation": "UPDATE", "oldObject": login("keys")}
    assert "Secret/default/typo" in cluster.review(login("typo"), **edit)["status"]["message"]
    assert cluster.review(login("typo", WEB), **edit)["allowed"]
    assert cluster.review(login("keys", target(), target(section="soon")), **edit)["allowed"]


@pytest.mark.parametrize("seed", range(6))
def test_any_edits_of_policies_end_as_a_fresh_compile_does(seed):
    def tables(model):
        return [dict(each.items()) for each in (model.hosts, model.streams, model.ports, model.reports)]

    sites = Sites(random.Random(seed))
    fixtures, objects, edited = list(sites.fixtures()), sites.site(), World(contour=ON_THE_GATEWAY)
    for _ in range(6):
        routes = [each for each in objects if each["kind"].endswith(("Route", "Proxy", "Ingress"))]
        policies = [sites.attached_policy(f"attached-{sites.pick(range(5))}", routes) for _ in range(4)]
        objects = sites.edited(objects) + policies
        edited.become(fixtures, objects)
        assert tables(edited.model) == tables(World(fixtures, objects, contour=ON_THE_GATEWAY).model)
    edited.become()
    assert edited.pipeline.graph.size == World(contour=ON_THE_GATEWAY).pipeline.graph.size
