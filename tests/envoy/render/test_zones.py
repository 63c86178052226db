"""A Service's `trafficDistribution`, with an Envoy in the zone `north`."""

from unittest import mock

import pytest

from isoline.local import envoy
from tests.support import policies as p
from tests.support.documents import endpoint_slice, gateway, route, rule, service
from tests.support.live import Live
from tests.support.load import http_load
from tests.support.servers import refusing_port


@pytest.fixture(scope="module")
def live():
    with (
        mock.patch.object(envoy, "_ARGUMENTS", (*envoy._ARGUMENTS, "--service-zone", "north")),
        Live() as live,
    ):
        yield live


def pod(live, zone, port=None, ready=True):
    """An echo that is named for its zone."""
    endpoint = {"addresses": ["127.0.0.1"], "zone": zone, "conditions": {"ready": ready}}
    return endpoint_slice("app", port or live.echo_port(zone), endpoint, suffix=f"-{zone}")


def site(*pods, distribution="PreferSameZone", action=None):
    return (
        gateway(),
        service("app", trafficDistribution=distribution),
        route("web", action or rule("app")),
        pods,
    )


def fates(live):
    return {live.get(headers={"x-user": str(each)}).fate for each in range(40)}


@pytest.mark.parametrize(
    ("distribution", "zones", "expected"),
    [
        ("PreferSameZone", ["north", "south", "west"], {"north"}),
        ("PreferClose", ["north", "south"], {"north"}),
        ("PreferSameZone", ["south", "west"], {"south", "west"}),
        (None, ["north", "south"], {"north", "south"}),
    ],
)
def test_requests_stay_in_the_zone_if_the_service_asks_and_it_has_a_pod(live, distribution, zones, expected):
    live.become(site(*(pod(live, each) for each in zones), distribution=distribution))
    assert fates(live) == expected


def test_no_request_fails_while_the_zones_last_pod_comes_and_goes(live):
    live.become(site(pod(live, "north"), pod(live, "south")))
    with http_load(live.connect, "example.com") as load:
        for ready in [False, True] * 10:
            live.put(pod(live, "north", ready=ready))
            assert live.get().fate == ("north" if ready else "south")
    assert set(load.fates) == {"north", "south"}


@pytest.mark.parametrize("retry", [{}, {"retry": {"attempts": 1}}], ids=["by default", "with retry"])
def test_a_retry_leaves_a_zone_whose_only_pod_has_died(live, retry):
    with refusing_port() as port:
        live.become(site(pod(live, "north", port), pod(live, "south"), action=rule("app", **retry)))
        assert fates(live) == {"south"}


def test_a_hash_ignores_zones_so_that_all_envoys_agree(live):
    hashed = {
        "strategy": "RequestHash",
        "requestHashPolicies": [{"headerHashOptions": {"headerName": "x-user"}}],
    }
    pods = pod(live, "north"), pod(live, "south")
    live.become(site(*pods, action=p.ruled("app")), p.policy(loadBalancerPolicy=hashed))
    assert fates(live) == {"north", "south"}
