"""Address lists and rate limits."""

import pytest

from isoline.render.listeners.internal_listeners import INTERNAL
from isoline.render.output import Kind
from tests.envoy.compile.frontends.httpproxy.test_routing import HEADER_TESTS, HEADER_VALUES
from tests.support import proxy_samples as samples
from tests.support.configured import compiling
from tests.support.contour_site import Site
from tests.support.httpproxy import answer, extension, include, networks, reasons, root, secure, to
from tests.support.rate_limits import RateLimitServer
from tests.support.world import World

SETTINGS = """
network: {num-trusted-hops: 1}
rateLimitService:
  extensionService: default/limits
  domain: shop
  enableXRateLimitHeaders: true
  defaultGlobalRateLimitPolicy: {descriptors: [{entries: [{genericKey: {value: default}}]}]}
"""
LOOPBACK, ELSEWHERE = "127.0.0.0/8", "192.0.2.1"
NO_DEFAULT = {"global": {"disabled": True}}


@pytest.fixture(scope="module")
def configured():
    with Site(**compiling(SETTINGS)) as instance:
        yield instance


@pytest.fixture
def limits():
    with RateLimitServer(limit=1) as server:
        yield server


@pytest.mark.parametrize("fqdn", ["a.example.com", "*.example.com"])
def test_a_routes_list_replaces_the_hosts(site, fqdn):
    routes = [
        to("a"),
        answer(204, "/own"),
        to("b", "/allowed", ipAllowPolicy=networks("::1", "127.0.0.9/8")),
        to("b", "/not-denied", ipDenyPolicy=networks(ELSEWHERE)),
        to("b", "/denied", ipDenyPolicy=networks(LOOPBACK)),
        to("b", "/broken", ipAllowPolicy=networks("nonsense", LOOPBACK)),
    ]
    paths = "/", "/own", "/gone", "/allowed", "/not-denied", "/denied", "/broken"
    for lists in {"ipAllowPolicy": networks(ELSEWHERE)}, {"ipDenyPolicy": networks(LOOPBACK)}:
        site.serve(root(*routes, fqdn=fqdn, includes=[include("absent", "/gone")], **lists))
        assert site.fates(*paths, host="A.example.com") == [403, 403, 403, "b", "b", 403, 500]


def test_remote_honours_trusted_hops_and_peer_does_not(configured):
    routes = [
        to("a", f"/{source}", ipAllowPolicy=networks(ELSEWHERE, source=source))
        for source in ("Peer", "Remote")
    ]
    configured.serve(root(*routes, rateLimitPolicy=NO_DEFAULT))
    assert configured.fates("/Peer", "/Remote", headers={"x-forwarded-for": ELSEWHERE}) == [403, "a"]


def test_an_untrusted_client_cannot_name_its_address(site):
    site.serve(root(to("a"), ipAllowPolicy=networks(ELSEWHERE, source="Remote")))
    assert site.get(headers={"x-forwarded-for": ELSEWHERE}).fate == 403


@pytest.mark.parametrize("fqdn", ["a.example.com", "*.example.com"])
def test_a_host_has_one_bucket_and_a_route_may_have_its_own(site, fqdn):
    def bucket(name, status, **size):
        refusal = {"responseStatusCode": status, "responseHeadersToAdd": [{"name": "x-by", "value": name}]}
        return {"local": {"unit": "hour", **size, **refusal}}

    own = to("c", "/own", rateLimitPolicy=bucket("route", 402, requests=1, burst=1))
    of_host = bucket("host", 503, requests=2, burst=1)
    name = "wide" if "*" in fqdn else "exact"  # Buckets go by the object, and outlast the other case.
    site.serve(root(to("a"), to("b", "/b"), own, name=name, fqdn=fqdn, rateLimitPolicy=of_host))
    assert site.fates("/", "/b", "/", "/b", *["/own"] * 3, host="a.example.com") == [
        "a",
        "b",
        "a",
        503,
        "c",
        "c",
        402,
    ]
    assert [site.get("A.example.com", path).headers["x-by"] for path in ("/", "/own")] == ["host", "route"]


def counting(*entries):
    return {"global": {"descriptors": [{"entries": list(entries)}]}}


@pytest.fixture(params=["host", "route"])
def limited(request):
    if request.param == "host":
        return lambda policy: root(to("a"), rateLimitPolicy=policy)
    return lambda policy: root(to("a", rateLimitPolicy=policy))


@HEADER_TESTS
def test_the_header_tests_of_a_descriptor(configured, limits, limited, test, taken):
    limits.limit = 0
    entry = {"requestHeaderValueMatch": {"headers": [{"name": "X-Tier", **test}], "value": "v"}}
    configured.serve(extension("limits", limits.port), limited(counting(entry)))
    assert {
        v for v in HEADER_VALUES if configured.get(headers={"x-tier": v} if v else {}).fate == 429
    } == taken


def test_each_kind_of_descriptor_entry_reaches_the_service(configured, limits, limited):
    tier = {"headers": [{"name": "x-tier", "exact": "gold"}]}
    policy = counting(
        {"genericKey": {"value": "one"}},
        {"genericKey": {"key": "named", "value": "100%"}},
        {"requestHeader": {"headerName": "X-User", "descriptorKey": "user"}},
        {"remoteAddress": {}},
    )
    policy["global"]["descriptors"] += [
        {"entries": [{"requestHeaderValueMatch": tier | {"value": "gold"}}]},
        {"entries": [{"requestHeaderValueMatch": tier | {"value": "other", "expectMatch": False}}]},
    ]
    configured.serve(extension("limits", limits.port), limited(policy))
    headers = {"x-user": "alice", "x-tier": "gold", "x-forwarded-for": ELSEWHERE}
    replies = [configured.get(headers=each) for each in (headers, {}, headers)]
    assert [(each.fate, each.headers["x-ratelimit-remaining"]) for each in replies] == [
        ("a", "0"),
        ("a", "0"),
        (429, "0"),
    ]
    first = [("generic_key", "one"), ("named", "100%"), ("user", "alice"), ("remote_address", ELSEWHERE)]
    assert limits.requests[:2] == [
        ("shop", [first, [("header_match", "gold")]]),
        ("shop", [[("header_match", "other")]]),
    ]


def test_the_narrowest_descriptors_count(configured, limits):
    routes = (
        to("a"),
        to("a", "/own", rateLimitPolicy=counting({"genericKey": {"value": "route"}})),
        to("a", "/free", rateLimitPolicy=NO_DEFAULT),
    )
    configured.serve(
        extension("limits", limits.port),
        root(*routes, fqdn="*.example.com", rateLimitPolicy=counting({"genericKey": {"value": "host"}})),
        root(to("a"), name="usual", fqdn="usual.org"),
        root(to("a"), name="exempt", fqdn="exempt.org", rateLimitPolicy=NO_DEFAULT),
    )
    assert configured.fates(*["/", "/own", "/free"] * 2, host="a.example.com") == ["a"] * 3 + [429, 429, "a"]
    assert [configured.get(name).fate for name in ("usual.org", "exempt.org") * 2] == ["a", "a", 429, "a"]
    assert [descriptors[0][0][1] for _, descriptors in limits.requests] == ["host", "route"] * 2 + [
        "default"
    ] * 2


def test_without_its_service_a_limited_route_is_closed(configured):
    configured.serve(root(to("a"), to("b", "/free", rateLimitPolicy=NO_DEFAULT)))
    assert configured.fates("/", "/free") == [500, "b"]
    assert reasons(configured) == ["VirtualHostError/RateLimitPolicyNotValid"]


def test_adding_limits_changes_no_listener(configured, limits):
    configured.serve(extension("limits", limits.port), secure(to("a"), rateLimitPolicy=NO_DEFAULT))
    policy = counting({"remoteAddress": {}}) | {"local": {"requests": 5, "unit": "minute"}}
    limited = secure(to("a"), rateLimitPolicy=policy, ipAllowPolicy=networks(LOOPBACK))
    (update,) = configured.put(limited).updates.values()
    assert {kind for kind, name in update.resources if name not in INTERNAL} == {Kind.CLUSTER, Kind.ENDPOINTS}
    assert configured.fates("/", "/", tls=True) == ["a", 429]


@pytest.mark.parametrize("tls", [{}, {"tls": {"secretName": "tls"}}], ids=["plain", "tls"])
def test_no_policy_of_a_host_or_a_route_changes_a_listener(tls):
    world = World(samples.surroundings(), root(to("one"), **tls), **compiling(samples.SETTINGS))
    hosts = [root(to("one"), **tls, **each) for each in samples.HOST_POLICIES]
    routes = [root(to("one", **each), **tls) for each in samples.ROUTE_POLICIES]
    for each in hosts + routes:
        updates = world.put(each).updates.values()
        changed = {kind for update in updates for kind, name in update.resources if name not in INTERNAL}
        assert changed <= {Kind.CLUSTER, Kind.ENDPOINTS}, each
