"""Local rate limits with a bucket for each client."""

import itertools

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.render.state import client_buckets
from tests.support.credentials import basic, htpasswd, secret, sha1
from tests.support.documents import backend, document, gateway, route, rule
from tests.support.features import external_auth, pairs
from tests.support.httpproxy import Issuer, provider
from tests.support.policies import attached, policy, uses
from tests.support.servers import HttpServer, Reply

ISSUER = Issuer()
SECRETS = [
    secret("clients", ann="apple\napricot", bob="pear"),
    htpasswd(ann=sha1("apple"), bob=sha1("pear")),
    ISSUER.secret(),
]
ADDRESS, CREDENTIAL, TENANT = {"clientAddress": {}}, {"credential": {}}, {"header": {"name": "X-Tenant"}}
API_KEYS = {"apiKeyPolicy": {"secretName": "clients"}}
ANN, BOB = {"x-api-key": "apple"}, {"x-api-key": "pear"}
BEHIND_A_PROXY = [
    gateway(
        infrastructure={
            "parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": "edge"}
        }
    ),
    document(
        "isoline.dev/v1alpha1", "GatewayParameters", "edge", spec={"clientAddressPolicy": {"trustedHops": 1}}
    ),
]
_serial = itertools.count()


def limit(requests, per=None, **fields):
    local = {"requests": requests, "unit": "hour", **({"per": per} if per else {}), **fields}
    return {"rateLimitPolicy": {"local": local}}


def serve(live, *specs, filters=(), more=()):
    """One rule with a policy for each spec. Its name is new, and so are its buckets."""
    named = [uses(f"policy-{position}") for position in range(len(specs))]
    policies = [policy(f"policy-{position}", **spec) for position, spec in enumerate(specs)]
    web = route(f"clients-{next(_serial)}", rule("app", filters=[*named, *filters]))
    live.become(BEHIND_A_PROXY, live.backends("app"), SECRETS, web, policies, more)


def statuses(live, *requests):
    return [live.get(headers=each).status for each in requests]


def coming_from(*addresses):
    return [{"x-forwarded-for": each} for each in addresses]


def test_each_address_and_each_ipv6_network_has_a_bucket(live):
    serve(live, limit(1, ADDRESS))
    first = coming_from("192.0.2.1", "192.0.2.2", "2001:db8:0:1::1", "2001:db8:0:2::1")
    again = coming_from("192.0.2.1", "192.0.2.9, 192.0.2.2", "2001:db8:0:1:f::2")
    assert statuses(live, *first, *again) == [200] * 4 + [429] * 3


def test_addresses_that_a_proxy_writes_as_ipv6_stay_apart(live):
    serve(live, limit(1, ADDRESS))
    assert statuses(live, *coming_from("::ffff:192.0.2.1", "::ffff:192.0.2.2")) == [200, 200]


@pytest.mark.parametrize("start", ["", "%REQ(a)%", "é", "x" * 8000], ids=len)
def test_each_value_of_a_header_has_a_bucket(live, start):
    serve(live, limit(1, TENANT))
    assert statuses(live, *({"x-tenant": start + each} for each in "abab")) == [200, 200, 429, 429]


def test_the_longest_header_is_counted_by_several_limits(live):
    answers = {"directResponsePolicy": {"statusCode": 200}}
    serve(live, limit(1, TENANT) | answers, limit(2, TENANT), limit(3, TENANT))
    assert statuses(live, *[{"x-tenant": "~" * 60_000}] * 2) == [200, 429]


@pytest.mark.parametrize("per", [TENANT, CREDENTIAL], ids=str)
def test_a_request_that_lacks_it_counts_by_address(live, per):
    serve(live, limit(1, per))
    one, other = coming_from("192.0.2.1", "192.0.2.2")
    forged = {"x-tenant": "", "x-isoline-clients": "a b=c"}
    assert statuses(live, one, other, one, one | forged) == [200, 200, 429, 429]


@pytest.mark.parametrize(
    ("check", "ann", "ann_again", "bob"),
    [
        (API_KEYS, ANN, {"x-api-key": "apricot"}, BOB),
        ({"basicAuthPolicy": {"secretName": "users"}}, *[basic("ann", "apple")] * 2, basic("bob", "pear")),
        (
            {"jwtProviders": [provider()]},
            *(ISSUER.bearer(sub="änn", jti=each) for each in "12"),
            ISSUER.bearer(sub="bob"),
        ),
    ],
    ids=["key", "password", "token"],
)
@pytest.mark.parametrize("together", [True, False], ids=["one policy", "two policies"])
def test_each_credential_has_a_bucket(live, together, check, ann, ann_again, bob):
    serve(live, *([limit(1, CREDENTIAL) | check] if together else [limit(1, CREDENTIAL), check]))
    assert statuses(live, {}, {}, ann, ann_again) == [401, 401, 200, 429]
    assert not [name for name in live.get(headers=bob).seen["headers"] if name.startswith("x-isoline-")]


def test_a_subject_that_no_header_can_carry_harms_nobody_else(live):
    serve(live, limit(9, CREDENTIAL) | {"jwtProviders": [provider()]})
    tokens = (ISSUER.bearer(sub=each) for each in ("a\r\nb: c", " a ", "ann"))
    assert statuses(live, *tokens) == [500, 200, 200]
    assert "http.isoline-limits.downstream_cx_protocol_error: 0" in live.admin("/stats?filter=protocol_error")


def test_another_policys_credentials_multiply_no_limit(live):
    serve(live, limit(1, CREDENTIAL) | API_KEYS, {"jwtProviders": [provider()]})
    assert statuses(live, *(ANN | ISSUER.bearer(sub=each) for each in "ab")) == [200, 429]


def test_addresses_count_before_the_checks_and_credentials_after_them(live):
    with HttpServer("auth", lambda request: Reply(int(request.headers.get("x-verdict", 200)))) as server:
        specs = limit(1, CREDENTIAL, responseStatusCode=503) | API_KEYS, limit(4, ADDRESS)
        check = external_auth(allowedHeaders=["x-verdict"])
        serve(live, *specs, filters=[check], more=backend("auth", server.port))
        assert statuses(live, {}, ANN | {"x-verdict": "403"}, ANN, ANN, BOB) == [401, 403, 200, 503, 429]
    steps = explain(live.model, parse_request("example.com", headers=["x-api-key: pear"])).likeliest.steps
    assert [each.name for each in steps][:4] == [
        "local rate limit",
        "credentials",
        "authorization",
        "local rate limit",
    ]
    assert "for each credential on each proxy" in steps[3].text


def test_a_client_over_its_limit_empties_no_shared_bucket(live):
    serve(live, limit(3), limit(1, TENANT, burst=1), limit(9, ADDRESS))
    assert statuses(live, *({"x-tenant": each} for each in "aaaabb")) == [200, 200, 429, 429, 200, 429]


@pytest.mark.parametrize(
    "specs",
    [
        [limit(2, ADDRESS)],
        [limit(9), limit(5, TENANT), limit(2, ADDRESS)],
        [limit(9, ADDRESS), limit(2, CREDENTIAL) | API_KEYS],
    ],
    ids=["one", "several", "two steps"],
)
def test_the_client_is_told_what_is_left(live, specs):
    serve(live, *specs)
    first, second, refused = (live.get(headers=ANN).headers for _ in range(3))
    told = [[each[name] for name in client_buckets.QUOTA_HEADERS[:2]] for each in (first, second, refused)]
    assert told == [["2", "1"], ["2", "0"], ["2", "0"]]
    assert "retry-after" not in first | second
    assert 1700 < int(refused["retry-after"]) == int(refused["x-ratelimit-reset"]) <= 1800


def test_the_policys_own_header_wins(live):
    serve(live, limit(1, ADDRESS, responseHeadersToAdd=pairs(retry_after="7")))
    assert [live.get().headers.get("retry-after") for _ in range(2)] == [None, "7"]


def test_buckets_outlive_new_keys_and_other_edits(live):
    serve(live, limit(1, CREDENTIAL) | API_KEYS)
    assert statuses(live, ANN) == [200]
    edited = {"apiKeyPolicy": {"secretName": "clients", "clientHeader": "x-client"}}
    live.put(policy("policy-0", **limit(1, CREDENTIAL), **edited), secret("clients", ann="fig", bob="pear"))
    live.put(route("other", rule("app", "/other")))
    assert statuses(live, {"x-api-key": "fig"}, BOB) == [429, 200]


def test_the_longest_unused_bucket_makes_room(live, monkeypatch):
    monkeypatch.setattr(client_buckets, "MAX_CLIENTS", 2)
    serve(live, limit(1, TENANT))
    assert statuses(live, *({"x-tenant": each} for each in "abacab")) == [200, 200, 429, 200, 429, 200]


@pytest.mark.parametrize("per", [{"header": {}}, {"header": {"name": "a)%"}}, ADDRESS | CREDENTIAL], ids=str)
def test_a_bad_per_closes_the_rule(live, per):
    serve(live, limit(1, per))
    assert statuses(live, {}) == [500]
    assert "spec.rateLimitPolicy.local.per" in live.findings("RoutePolicy/policy-0")[0]


def test_a_gateways_keys_and_limit_cover_all_its_routes_together(live):
    routes = [route(name, rule("app"), hostnames=[f"{name}.org"]) for name in "ab"]
    baseline = attached(f"baseline-{next(_serial)}", **API_KEYS, **limit(1, CREDENTIAL))
    live.become(gateway(), live.backends("app"), SECRETS, routes, baseline)
    asked = ("a.org", {}), ("a.org", ANN), ("b.org", ANN), ("b.org", BOB)
    assert [live.get(host, headers=each).status for host, each in asked] == [401, 200, 429, 200]
    (update,) = live.put(secret("clients", ann="fig")).updates.values()
    assert [name.partition("-")[0] for _, name in update.parts] == ["credentials"]
