"""Random HTTPProxies and Ingresses, converted, and then asked the same questions through a real Envoy."""

import functools
import itertools
import os
import random

import pytest

from isoline.api.decode import decode
from isoline.cli.commands.check import CrdCheck
from isoline.compile.settings import CompileSettings
from isoline.convert import converter
from isoline.convert.sources import KINDS
from isoline.files.manifests import Manifests
from tests.support import httpproxy as p
from tests.support import ingress as i
from tests.support.conversion import convert
from tests.support.documents import backend, flatten
from tests.support.generate_proxy import ON_THE_GATEWAY, ProxyGenerator
from tests.support.pki import Certificate
from tests.support.world import World
from tests.unit.convert.test_examples import CRDS, OWN_CRDS

SEEDS = range(int(os.environ.get("CONVERT_SEEDS", "15")))
HOSTS = ["a.example", "b.example", "c.w.example", "*.w.example"]
PREFIXES = ["/", "/a", "/a/", "/ab", "/a/b", "/b"]
PATHS = ["/", "/a", "/a/", "/ab", "/abc", "/a/b", "/a/b/7", "/a/bc", "/b", "/b/a", "/b/ab", "/a%2fb", "/%2fa"]
SERVICES = [f"{namespace}/{name}" for namespace in ("default", "team") for name in "abc"]
SECRETS = [Certificate("a.example").secret(name) for name in ("tls", "team/tls")]


class Generator(random.Random):
    def maybe(self, chance, **fields):
        return fields if self.random() < chance else {}

    def route(self):
        path = self.choice([*PREFIXES, *PREFIXES, {"exact": "/a/b"}, {"regex": "/a.*[0-9]"}])
        tests = [p.header("x-a", exact="1"), p.header("x-b", contains="1"), p.header("x-a", present=True)]
        when = [path, *self.sample(tests, self.choice([0, 0, 0, 1]))]
        protection = self.maybe(0.15, ipDenyPolicy=p.networks("127.0.0.0/8"))
        if self.random() < 0.1:
            return p.answer(418, *when, **protection)
        rewrite = {"replacePrefix": [{"replacement": "/new/"}]}
        return p.to(
            self.choice("abc"),
            *when,
            **protection,
            **self.maybe(0.1 * isinstance(path, str), pathRewritePolicy=rewrite),
            **self.maybe(0.2, permitInsecure=True),
            **self.maybe(0.2, enableWebsockets=True),
            **self.maybe(0.2, requestHeadersPolicy=p.setting(x_in=self.choice("12"))),
            **self.maybe(0.1, retryPolicy={"count": 2}),
            **self.maybe(0.1, loadBalancerPolicy={"strategy": "Random"}),
        )

    def routes(self, most):
        return [self.route() for _ in range(self.randint(1, most))]

    def tree(self, number, fqdn):
        children = [
            f"{self.choice(['default', 'team'])}/part-{number}-{n}" for n in range(self.randint(0, 2))
        ]
        prefixes = self.sample(PREFIXES[1:], len(children))
        yield from (p.proxy(name, *self.routes(2)) for name in children)
        yield p.root(
            *self.routes(self.choice([3, 3, 20])),
            name=f"root-{number}",
            fqdn=fqdn,
            includes=[*map(p.include, children, prefixes)],
            **self.maybe(0.4, tls={"secretName": "tls"}),
        )

    def ingress(self, number, hosts):
        hosts = self.sample(hosts, self.randint(1, 2))
        types = ["Prefix", "Prefix", "Exact", "ImplementationSpecific"]
        rules = [
            i.host(
                name,
                *(i.path(self.choice("abc"), path, self.choice(types)) for path in self.sample(PREFIXES, 2)),
            )
            for name in hosts
        ]
        return i.ingress(
            f"{self.choice(['default', 'team'])}/ingress-{number}",
            *rules,
            annotations=self.maybe(0.2, **{"ingress.kubernetes.io/force-ssl-redirect": "true"}),
            **self.maybe(0.2, default="c"),
            **self.maybe(0.4 * bool(hosts[0]), tls=i.tls("tls", hosts[0])),
        )

    def site(self):
        hosts = self.sample(HOSTS, len(HOSTS))
        roots = self.randint(0, 2)
        shared = hosts[max(0, roots - self.choice([0, 0, 0, 1])) :]
        return [
            [list(self.tree(number, fqdn)) for number, fqdn in enumerate(hosts[:roots])],
            [self.ingress(number, [*shared, ""]) for number in range(self.randint(not roots, 2))],
        ]


@functools.cache
def converted(seed):
    site = Generator(seed).site()
    return site, convert(SECRETS, [backend(name, 9000) for name in SERVICES], site)


def outcome(live, request):
    try:
        answer = live.get(**request)
    except OSError:
        return "no connection"
    if isinstance(answer.fate, int):
        return answer.status, answer.headers.get("location")
    seen = answer.seen
    return answer.fate, seen["path"], seen["headers"].get("x-in")


@pytest.mark.parametrize("seed", SEEDS)
def test_envoy_answers_alike_or_refuses_as_the_report_says(live, seed):
    site, result = converted(seed)
    every = itertools.product(
        [*HOSTS[:3], "d.w.example", "e.d.w.example", "other.example"],
        PATHS,
        [False, False, True],
        [{}, {}, {"x-a": "1"}, {"x-b": "012"}, {"x-a": "2", "x-b": "1"}],
    )
    picked = random.Random(seed).sample(list(every), 100)
    requests = [dict(zip(("host", "path", "tls", "headers"), each, strict=True)) for each in picked]
    given = [SECRETS, live.backends(*SERVICES)]
    live.become(given, site)
    before = [outcome(live, each) for each in requests]
    live.become(given, [each for each in result.documents if each["kind"] != "EndpointSlice"])
    for request, old in zip(requests, before, strict=True):
        if (new := outcome(live, request)) != old:
            assert new[0] in (400, 404), (request, old, new, result.report)
            assert f"-> {new[0]}" in result.report, (request, old, new, result.report)


def test_the_output_has_no_errors_and_most_objects_convert():
    count = total = 0
    for seed in SEEDS:
        _, result = converted(seed)
        world = World(result.documents)
        new = [
            f"{kind}/{name}" for kind in ("Gateway", "HTTPRoute", "RoutePolicy") for name in result.of(kind)
        ]
        assert [each for name in new for each in world.findings(name) if each.startswith("error")] == []
        words = result.report.splitlines()[-1].split()
        assert int(words[3]) - int(words[1]) == len(result.kept)
        count, total = count + int(words[1]), total + int(words[3])
    assert count > total * 0.6


@pytest.mark.skipif(not CRDS.exists(), reason="the upstream CRDs are not here")
def test_the_output_is_valid_under_the_upstream_crds(tmp_path):
    for seed in SEEDS:
        (tmp_path / f"{seed}.yaml").write_text(converted(seed)[1].text)
    check = CrdCheck([str(CRDS), str(OWN_CRDS)])
    Manifests([tmp_path], check.inspect).load()
    assert check.found == []


@pytest.mark.parametrize("seed", range(20))
def test_among_hostile_objects_each_is_replaced_or_stays_with_a_reason(seed):
    generator = ProxyGenerator(random.Random(seed), hostility=0.02)
    given = [*generator.basics(), generator.root(steady=True), *(generator.anything() for _ in range(8))]
    read = [(resource, each) for each in flatten(given) if (resource := decode(each))]
    resources, documents = {each.ref: each for each, _ in read}, {each.ref: text for each, text in read}
    result = converter.convert(resources, documents, CompileSettings(from_files=True, contour=ON_THE_GATEWAY))
    assert sorted([*result.replaced, *result.kept]) == sorted(ref for ref in resources if ref.kind in KINDS)
    assert all(result.kept.values())
    assert not any(decode(each).problems for ref, each in result.documents.items() if ref not in resources)
