"""One team cannot spend another's count in a rate-limit service."""

import pytest

from tests.support.documents import document, gateway, listener, route
from tests.support.httpproxy import extension, root, to
from tests.support.live import Live
from tests.support.policies import EVERYONE, policy, ruled
from tests.support.rate_limits import RateLimitServer, limits_grant

ORDERS = {"genericKey": {"value": "orders"}}
FORGED = {"requestHeader": {"headerName": "x-team", "descriptorKey": "isoline_namespace"}}


def own(namespace, key="isoline_namespace"):
    return {"genericKey": {"key": key, "value": namespace}}


def counting(*descriptors):
    return {"rateLimitPolicy": {"global": {"descriptors": [{"entries": each} for each in descriptors]}}}


def team(name, *descriptors):
    parent = {"name": "isoline", "namespace": "default"}
    web = route(f"{name}/web", ruled("app"), hostnames=[f"{name}.org"], parentRefs=[parent])
    return web, policy(f"{name}/policy", **counting(*descriptors))


@pytest.fixture(scope="module")
def live():
    """The shared one serves a Gateway of another name."""
    with Live() as instance:
        yield instance


@pytest.fixture
def serve(live):
    service = {"rateLimitServicePolicy": {"extensionService": "limits"}}
    reference = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "own"}
    with RateLimitServer() as limits:
        platform = [
            document("isoline.dev/v1alpha1", "GatewayParameters", "own", spec=service),
            gateway(listener(**EVERYONE), name="isoline", infrastructure={"parametersRef": reference}),
            extension("limits", limits.port),
            live.backends("app", "a/app", "b/app"),
        ]
        yield lambda *more: live.become(platform, more)


def statuses(live, *teams):
    return [live.get(f"{each}.org", headers={"x-team": "a"}).status for each in teams]


def test_descriptors_that_start_with_their_namespace_count_apart(live, serve):
    serve(team("a", [own("a"), ORDERS]), team("b", [own("b"), ORDERS]))
    assert statuses(live, *"bbaa") == [200, 429, 200, 429]


@pytest.mark.parametrize("entries", [[ORDERS], [ORDERS, own("b")], [{"remoteAddress": {}}]], ids=str)
def test_any_other_descriptor_needs_the_services_consent(live, serve, entries):
    serve(team("default", entries), team("b", [own("b")], entries))
    assert statuses(live, "b", "default") == [500, 200]
    assert "descriptors[1]" in repr(live.findings("HTTPRoute/b/web") + live.findings("RoutePolicy/b/policy"))
    live.put(limits_grant("b"))
    assert statuses(live, "b") == [429]


@pytest.mark.parametrize("first", [own("a"), FORGED, own("x", "isoline_namespace_a")], ids=str)
@pytest.mark.parametrize("api", ["RoutePolicy", "HTTPProxy"])
def test_nobody_can_start_with_another_namespace(live, serve, api, first):
    proxy = root(to("app"), name="b/root", fqdn="b.org", **counting([first]))
    serve(team("a", [own("a")]), proxy if api == "HTTPProxy" else team("b", [first]), limits_grant("b"))
    assert statuses(live, *"ba") == [500, 200]
