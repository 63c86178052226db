"""No generated child changes the fate of a request that its parent's rule does not take.

Envoy itself says which those are: with no children, they are the ones that do not reach that rule's backend.
"""

import random

import pytest

from tests.support.documents import backend_ref, gateway, listener, route, rule
from tests.support.features import filter_, pairs
from tests.support.live import Live
from tests.support.policies import EVERYONE, addresses, child, parent_ref, policy, ruled, uses
from tests.support.servers import grpc_channel, grpc_fate

SEEDS = 10
HOSTNAMES = "example.com", "a.example.com", "*.example.com", "*.com"
HOSTS = "example.com", "a.example.com", "A.example.com:80", "b.a.example.com", "example.org"
PATHS = "/", "/shop", "/shop/", "/shop/a", "/shop/a/b", "/shops", "/a", "/a/shop"
REGEXES = (
    ".*",
    "/shop.*",
    "/shop/a|/.*",
    "/shop/.*|.*a",
    "(?i)/SHOP/.*",
    "/[a-z]+",
    ".*/a",
    r"/shop/\.\..*",
    "(",
)
ESCAPES = (
    "/shop/../a",
    "/shop/%2e%2e/a",
    "/shop/..%2fa",
    "/shop/..;/a",
    "//shop",
    "/SHOP/a",
    "/a?/shop/a",
    "/shop%2fa",
)
SERVICES, METHODS = (
    ("Shop", "Shops", "a.Shop", "grpc.reflection.v1.ServerReflection"),
    ("Get", "GetAll", "Add"),
)
CHILD_POLICIES = {
    "answer": {"directResponsePolicy": {"statusCode": 418}},
    "deny": {"ipDenyPolicy": addresses("0.0.0.0/0")},
    "cors": {"corsPolicy": {"allowOrigin": ["*"], "allowMethods": ["*"]}},
    "grpc": {"grpcPolicy": {"reflection": True, "web": True}},
    "allow": {"ipAllowPolicy": addresses("127.0.0.0/8")},
    "edge": {"compatibilityPolicy": {"edgeFeatures": True, "refuseWebsockets": True}},
    "onward": {"delegationPolicy": EVERYONE},
}
PREFLIGHT = {"origin": "https://a.org", "access-control-request-method": "GET"}
VOLATILE = {"date", "x-envoy-upstream-service-time", "content-length"}


class Site(random.Random):
    """Routes and requests from a few words, so that they often meet."""

    def some(self, make, most):
        return [make() for _ in range(self.randint(1, most))]

    def maybe(self, odds, **fields):
        return {name: value for name, value in fields.items() if self.random() < odds}

    def hostnames(self, odds):
        return self.maybe(odds, hostnames=self.sample(HOSTNAMES, self.randint(1, 2)))

    def match(self, kind):
        headers = self.maybe(
            0.2, headers=self.choice([pairs(tag="1"), pairs(tag="2"), pairs(host="example.org")])
        )
        if kind == "GRPCRoute":
            service, method = self.choice(SERVICES), self.choice(METHODS)
            regex = {"type": "RegularExpression", "service": self.choice([".*", "Shop.*", "Shop/Get|.*"])}
            forms = {"service": service}, {"method": method}, {"service": service, "method": method}, regex
            return self.maybe(0.85, method=self.choice(forms)) | headers
        type_ = self.choice(["PathPrefix"] * 3 + ["Exact", "RegularExpression"])
        value = self.choice(REGEXES if type_ == "RegularExpression" else PATHS + ESCAPES[:1])
        others = self.maybe(0.15, method=self.choice(["GET", "POST"]), queryParams=pairs(q="1"))
        return {"path": {"type": type_, "value": value}} | headers | others

    def matches(self, kind):
        return self.some(lambda: self.match(kind), 2)

    def owners(self, kind):
        """The delegating rule, whose backend is `home`, among rules that may outrank it or lose to it."""
        shop = {"method": {"service": "Shop"}} if kind == "GRPCRoute" else {"path": {"value": "/shop"}}
        delegating = ruled("home", name="shop", matches=[shop, *self.matches(kind)][self.randrange(2) :])
        rules = [delegating, rule("sibling", name="other", matches=self.matches(kind))]
        self.shuffle(rules)
        yield route("parent", *rules, kind=kind, created=2020, **self.hostnames(0.6))
        for number in range(3):
            other = self.choice([kind, "HTTPRoute"])
            own = rule("rival", matches=self.matches(other))
            yield route(
                f"rival{number}", own, kind=other, created=self.randint(2019, 2021), **self.hostnames(0.6)
            )

    def child_rule(self, kind):
        filters = [
            uses(self.choice([*CHILD_POLICIES, "absent"])),
            filter_("ResponseHeaderModifier", set=pairs(a="1")),
        ]
        if kind == "HTTPRoute":
            filters += [filter_("URLRewrite", path={"type": "ReplaceFullPath", "replaceFullPath": "/a"})]
        fields = self.maybe(0.85, matches=self.matches(kind)) | self.maybe(
            0.5, filters=[self.choice(filters)]
        )
        return {"backendRefs": [backend_ref(self.choice(["cart"] * 5 + ["absent"]))], **fields}

    def children(self, kind):
        for number in range(4):
            parent = parent_ref(section=self.choice(["shop"] * 4 + [None, "other"]), kind=kind)
            own = self.choice([kind] * 9 + ["HTTPRoute"])
            rules = self.some(lambda own=own: self.child_rule(own), 3)
            yield child(
                f"shop/child{number}",
                *rules,
                kind=own,
                parentRefs=[parent],
                created=2010,
                **self.hostnames(0.3),
            )

    def request(self):
        method = self.choice(["GET", "GET", "POST", "OPTIONS"])
        headers = self.maybe(0.4, tag=self.choice("12")) | (PREFLIGHT if method == "OPTIONS" else {})
        path = self.choice(PATHS * 2 + ESCAPES + ("/Shop/Get",)) + self.choice(["", "", "?q=1"])
        return {"host": self.choice(HOSTS), "path": path, "method": method, "headers": headers}

    def call(self):
        method = f"/{self.choice(SERVICES + SERVICES[:1])}/{self.choice(METHODS)}"
        return self.choice(HOSTS), method, self.maybe(0.4, tag=self.choice("12"))


@pytest.fixture(scope="module")
def envoy():
    with Live() as instance:
        yield instance


def outcomes(live, requests, calls):
    """Each starts with the backend's name or the status."""
    found = []
    for request in requests:
        answer = live.get(**request)
        seen = (
            (answer.seen["path"], set(answer.seen["headers"]))
            if isinstance(answer.fate, str)
            else answer.body
        )
        found.append((answer.fate, seen, {k: v for k, v in answer.headers.items() if k not in VOLATILE}))
    for host in HOSTS:
        with grpc_channel(live, host) as channel:
            found += [(grpc_fate(channel, method, **tags),) for to, method, tags in calls if to == host]
    return found


@pytest.mark.parametrize("kind", ["HTTPRoute", "GRPCRoute"])
def test_children_change_nothing_outside_the_parents_rule(envoy, kind):
    constants = [
        gateway(listener()),
        envoy.backends("home", "sibling", "rival", "shop/cart"),
        [policy(f"shop/{name}", **spec) for name, spec in CHILD_POLICIES.items()],
    ]
    outside = taken = 0
    for seed in range(SEEDS):
        site = Site(f"{kind} {seed}")
        owners = list(site.owners(kind))
        requests = [site.request() for _ in range(60 if kind == "HTTPRoute" else 15)]
        calls = sorted(
            (site.call() for _ in range(40 * (kind == "GRPCRoute"))), key=lambda c: HOSTS.index(c[0])
        )
        protection = CHILD_POLICIES["allow"] if seed % 2 else {}
        envoy.become(constants, owners, policy(delegationPolicy=EVERYONE, **protection))
        before = outcomes(envoy, requests, calls)
        envoy.put(list(site.children(kind)))
        for request, old, new in zip(requests + calls, before, outcomes(envoy, requests, calls), strict=True):
            if old[0] == "home":
                taken += new[0] == "cart"
            else:
                outside += 1
                assert new == old, (seed, request)
    print(f"{outside} requests outside the rule kept their fate; children took {taken} inside it")
    assert min(outside, taken) > SEEDS
