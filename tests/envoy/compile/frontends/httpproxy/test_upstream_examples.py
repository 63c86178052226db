"""Contour's examples serve as written, with echoes for the Services and Secrets that they leave out."""

import pytest

from isoline.files.manifests import Manifests
from isoline.model.reports import Severity
from tests.envoy.compile.frontends.httpproxy.test_forwarding import UPGRADE
from tests.support.client import exchange
from tests.support.contour_site import Site
from tests.support.contour_upstream import UPSTREAM, needs_upstream
from tests.support.servers import stream_fate

pytestmark = needs_upstream

EXAMPLES = UPSTREAM / "examples"
FILES = {file.stem.removeprefix("httpproxy-"): file for file in sorted(EXAMPLES.glob("0[1-9]*/*.yaml"))}
FATES = {
    "basic-httpproxy": {"foo-basic.bar.com/": "s1"},
    "name": {"foo1.bar.com/": "s1", "bar1.bar.com/": "s2"},
    "tls": {"https://foo2.bar.com/": "s1", "foo2.bar.com/": "301"},
    "tls-cert-delegation": {"https://foo2.bar.com/": "s1"},
    "tls-upstream": {"www.example.com/": "service"},
    "externalname": {},
    "header-rewrite": {"rewrite.bar.com/": "s1", "rewrite.bar.com/rewrite": "s1 s2"},
    "health-checks": {"health.bar.com/": "s1-health s2-health"},
    "lb-request-hash": {"request-hash.bar.com/": "httpbin"},
    "lb-strategy": {"strategy.bar.com/": "s1-strategy s2-strategy"},
    "multiple-headers": {"multi-path.bar.com/": "s3"},
    "multiple-paths": {"multi-path.bar.com/": "s1", "multi-path.bar.com/blog/1": "s2"},
    "multiple-upstreams": {"multi.bar.com/": "s1 s2"},
    "response-timeout": {"timeout.bar.com/": "s1"},
    "sticky-sessions": {"httpbin.davecheney.com/": "httpbin"},
    "tls-permitinsecure": {"foo2.bar.com/": "301", "foo2.bar.com/blog": "s2", "https://foo2.bar.com/": "s1"},
    "websockets": {"chat.example.com/": "chat-app"},
    "weight-shfiting": {"weights.bar.com/": "s1 s2"},
    "inclusion-across-namespaces": {"ns-root.bar.com/": "s1", "ns-root.bar.com/blog": "s2"},
    "inclusion-mutipleroots": {"bar.com/": "s2", "www.bar.com/": "s2"},
    "inclusion-samenamespace": {
        "root.bar.com/": "s1",
        "root.bar.com/service2": "s2",
        "root.bar.com/service2/blog": "blog",
    },
    "tls-passthrough": {},
    "tls-termination": {},
}
"""Those with none have a test of their own, but for a Service that nothing routes to."""
MISSPELT = "lb-request-hash", "response-timeout"
"""In `headerName` and `apiVersion`. They are served, and told that an API server would refuse them."""


class Examples(Site):
    def load(self, name):
        manifests = Manifests([EXAMPLES / "00-common", FILES[name]])
        resources = dict(manifests.load())
        assert not manifests.errors
        gone, self._refs = self._refs - resources.keys(), set(resources)
        self._apply(dict.fromkeys(gone) | resources)
        return [each for _, report in self.model.reports.items() for each in report.findings]


@pytest.fixture(scope="module")
def site():
    with Examples(echo_backends=True) as instance:
        yield instance


@pytest.mark.parametrize("name", FILES)
def test_an_example_serves(site, name):
    errors = [each for each in site.load(name) if each.severity is Severity.ERROR]
    assert bool(errors) == (name in MISSPELT)
    for url, expected in FATES[name].items():
        host, _, path = url.removeprefix("https://").partition("/")
        tls, wanted, seen = url.startswith("https:"), set(expected.split()), set()
        with site.connect(443 if tls else 80, tls=tls, sni=host) as connection:
            for _ in range(300):
                seen.add(str(exchange(connection, host, f"/{path}").fate))
                if seen >= wanted:
                    break
        assert seen - ({"504"} if name == "response-timeout" else set()) == wanted  # A try has 150ms.


def test_what_the_examples_do_to_a_request(site):
    site.load("multiple-headers")
    fates = [site.get("multi-path.bar.com", headers={"x-os": each}).fate for each in ("ios 9", "android")]
    assert fates == ["s1", "s2"]
    site.load("header-rewrite")
    assert site.get("rewrite.bar.com").seen["headers"]["host"] == "route-host"
    site.load("websockets")
    assert site.fates("/", "/websocket", host="chat.example.com", headers=UPGRADE) == [403, 101]
    site.load("sticky-sessions")
    assert "set-cookie" in site.get("httpbin.davecheney.com").headers
    site.load("inclusion-across-namespaces")
    assert site.get("ns-root.bar.com", "/blog").seen["namespace"] == "marketing"


@pytest.mark.parametrize("name", ["tls-passthrough", "tls-termination"])
def test_the_tcp_proxies(site, name):
    site.load(name)
    with site.connect(443, tls=True, sni="tcp.example.com") as connection:
        assert stream_fate(connection) == "otherservice"
