"""Every kind of policy is declared in full, and every field of RoutePolicy's spec has an effect."""

import functools
import importlib.util

import msgspec
import pytest

from isoline.analyze.diff.diff import diff
from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.api.contour.httpproxy import Route, VirtualHost
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import policy_compilers
from isoline.compile.settings import ContourSettings, RateLimitService
from isoline.model.policies.base import NO_POLICIES, Policies, Policy, Role, policy_kinds
from isoline.model.policies.kinds import KINDS
from isoline.model.upstreams import Upstream
from isoline.render.filters.base import filters_of
from isoline.render.filters.chain import IDLE_FILTERS
from tests.support.credentials import secret, sha1
from tests.support.documents import backend, gateway, route
from tests.support.httpproxy import extension
from tests.support.library import config_map, transcoding
from tests.support.policies import EVERYONE, addresses, policy, ruled, target, uses
from tests.support.world import World, ref_of

PROVIDER = {"name": "main", "remoteJWKS": {"uri": "https://keys.example.com/jwks"}}

EXAMPLES = [  # Each is a spec. Its first field is the one under test, and has at most one kind of policy.
    {"ipAllowPolicy": addresses("10.0.0.0/8")},
    {"ipDenyPolicy": addresses("10.0.0.0/8")},
    {"apiKeyPolicy": {"secretName": "keys"}},
    {"basicAuthPolicy": {"secretName": "users"}},
    {"oidcPolicy": {"issuer": "https://login.example.com", "clientID": "app", "secretName": "client"}},
    {"jwtProviders": [PROVIDER]},
    {"jwtVerificationPolicy": {"disabled": True}, "jwtProviders": [PROVIDER]},
    {"authorization": {"extensionRef": {"name": "server"}}},
    {"forwardAuthPolicy": {"url": "https://login.example.com/auth"}},
    {"clientCertificatePolicy": {"subjectPattern": "CN=.*"}},
    {"rateLimitPolicy": {"local": {"requests": 1, "unit": "hour"}}},
    {"rateLimitPolicy": {"local": {"requests": 1, "unit": "hour", "per": {"credential": {}}}}},
    {"rateLimitPolicy": {"global": {"descriptors": [{"entries": [{"remoteAddress": {}}]}]}}},
    {"requestBodyPolicy": {"maxBytes": 1024}},
    {"externalProcessingPolicy": {"extensionRef": {"name": "server"}}},
    {"accessPolicy": {"allow": [{"methods": ["GET"]}]}},
    {"csrfPolicy": {}},
    {"corsPolicy": {"allowOrigin": ["*"], "allowMethods": ["GET"]}},
    {"cookieRewritePolicies": [{"name": "session", "secure": True}]},
    {"directResponsePolicy": {"statusCode": 418}},
    {"redirectPolicy": {"url": "https://example.org"}},
    {"pathRewritePolicy": {"regex": "/a(.*)", "replacement": "/b$1"}},
    {"compatibilityPolicy": {"dropInvalidHeaders": True}},
    {"timeoutPolicy": {"connect": "5s"}},
    {"compressionPolicy": {}},
    {"telemetryPolicy": {"disableAccessLog": True}},
    {"responseRewritePolicy": {"cookiePath": {"match": "/", "replacement": "/shop/"}}},
    {"errorPagePolicy": {"pages": [{"statuses": [503], "service": {"name": "app", "port": 80}}]}},
    {"faultInjectionPolicy": {"delay": {"duration": "1s", "percentage": 10}}},
    {"loadBalancerPolicy": {"strategy": "Random"}},
    {"slowStartPolicy": {"window": "10s"}},
    {"healthCheckPolicy": {"path": "/healthz"}},
    {"outlierDetectionPolicy": {}},
    {"circuitBreakerPolicy": {"maxRequests": 10}},
    {"delegationPolicy": EVERYONE},
    {"grpcPolicy": {"web": True}},
    {"grpcPolicy": transcoding()},
    {"compatibilityPolicy": {"edgeFeatures": True}},
    {"requestHeadersPolicy": {"remove": ["x-debug"]}},
    {"responseHeadersPolicy": {"remove": ["x-debug"]}},
    {"timeoutPolicy": {"response": "1s"}},
    {"retryPolicy": {}},
    {"targetRefs": [target()], "ipDenyPolicy": addresses("10.0.0.0/8")},
    {
        "exceptions": [{"kind": "HTTPRoute", "name": "web"}],
        "targetRefs": [target()],
        "ipDenyPolicy": addresses("10.0.0.0/8"),
    },
]
LIMITS = ContourSettings(rate_limit_service=RateLimitService(extension=ref_of("ExtensionService/server")))


@functools.cache
def surroundings():
    """The objects that the examples name."""
    secrets = secret("keys", ann="key"), secret("users", auth=f"ann:{sha1('apple')}")
    client = secret("client", **{"client-secret": "a-long-enough-secret"})
    return [gateway(), backend("app", 8080), extension("server", 8081), config_map(), secrets, client]


def world(spec):
    return World(surroundings(), route("web", ruled("app")), policy(**spec), contour=LIMITS)


def explanation(spec):
    return explain(world(spec).model, parse_request("example.com"))


def field_of(spec):
    return next(iter(spec))


@functools.cache
def example_of(kind):
    """A spec that compiles to a policy of this kind, and that policy."""
    for spec in EXAMPLES:
        if found := explanation(spec).rule.policies.get(policy_kinds()[kind]):
            return spec, found
    pytest.fail(f"no spec in EXAMPLES compiles to a policy of the kind {kind}")


def upstreams_within(value):
    if isinstance(value, Upstream):
        return {value}
    parts = msgspec.structs.astuple(value) if isinstance(value, msgspec.Struct) else value
    return set().union(*map(upstreams_within, parts)) if isinstance(parts, tuple) else set()


@pytest.mark.parametrize("field", RoutePolicySpec.__struct_encode_fields__)
def test_a_field_has_an_example(field):
    assert field in map(field_of, EXAMPLES), f"add a spec with {field} to EXAMPLES"


@pytest.mark.parametrize("spec", EXAMPLES, ids=field_of)
def test_a_field_changes_what_envoy_gets_and_what_diff_says(spec):
    field, *others = spec
    before, after = world({each: spec[each] for each in others}), world(spec)
    assert after.findings("RoutePolicy/policy") == []
    assert before.first_changes.updates != after.first_changes.updates, f"nothing reads or renders {field}"
    assert diff(before.model, after.model), f"diff does not notice {field}"


@pytest.mark.parametrize("kind", KINDS)
class TestKind:
    @pytest.mark.parametrize("package", ["model.policies", "compile.policies", "render.filters"])
    def test_has_its_module(self, kind, package):
        assert importlib.util.find_spec(f"isoline.{package}.{kind}"), f"{package}.{kind} is missing"

    def test_has_a_whole_record(self, kind):
        record = policy_kinds()[kind]
        abstract = [name for name, each in vars(Policy).items() if getattr(each, "__isabstractmethod__", 0)]
        missing = [name for name in ("label", "role", *abstract) if name not in vars(record)]
        assert not missing, f"{record.__name__} lacks {missing}"
        assert [each.label for each in policy_kinds().values()].count(record.label) == 1

    def test_turns_on_a_filter_that_every_listener_has(self, kind):
        rule, plain = explanation(example_of(kind)[0]).rule, explanation({}).rule
        filters, names = filters_of(kind), [each["name"] for each in IDLE_FILTERS]
        assert any(each.for_rule(rule) is not None for each in filters), f"{kind} has no effect on a route"
        assert all(each.for_rule(plain) is None for each in filters), f"{kind} affects rules that lack it"
        assert all(names.count(each.name) == 1 for each in filters)

    def test_is_described_by_explain_and_diff(self, kind):
        spec, found = example_of(kind)
        text = found.normalized().describe()
        assert text, f"{kind} has no description"
        assert (found.label, text) in [(each.name, each.text) for each in explanation(spec).likeliest.steps]
        changes = [change for each in diff(world({}).model, world(spec).model) for change in each.changes]
        marked = {each.is_protection for each in changes if each.aspect == found.label}
        assert marked == {found.role is not Role.SETTING}

    def test_names_its_upstreams(self, kind):
        _, found = example_of(kind)
        assert set(found.upstreams()) == upstreams_within(found), f"{kind} must implement upstreams()"

    def test_survives_a_merge(self, kind):
        _, found = example_of(kind)
        own, others = Policies([found]), Policies(example_of(each)[1] for each in KINDS if each != kind)
        assert own.then(others) == others.then(own) == Policies((*own, *others))
        merged = own.then(own)
        assert set(merged) == {found}
        assert len(merged) == 2 or found.role is not Role.ACCESS_CONTROL, "access controls must add up"

    def test_is_converted_if_httpproxy_has_it(self, kind):
        in_httpproxy = Route.__struct_encode_fields__ + VirtualHost.__struct_encode_fields__
        convert = policy_compilers()[KINDS.index(kind)].convert
        assert convert or field_of(example_of(kind)[0]) not in in_httpproxy, f"{kind} needs convert"


def test_rules_without_policies_share_one_empty_collection():
    assert explanation({}).rule.policies is NO_POLICIES


@pytest.mark.parametrize("spec", EXAMPLES, ids=field_of)
def test_a_second_policy_on_the_rule_drops_nothing(spec):
    alone = world(spec).first_changes.updates
    for first, second in ("policy", "empty"), ("empty", "policy"):
        web = route("web", ruled("app", by=first, filters=[uses(second)]))
        both = World(surroundings(), web, policy(**spec), policy("empty"), contour=LIMITS)
        assert both.first_changes.updates == alone
