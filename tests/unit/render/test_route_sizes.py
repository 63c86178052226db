"""A host's routes grow in proportion to its rules."""

from envoy.config.route.v3.route_components_pb2 import VirtualHost
from envoy.config.route.v3.route_pb2 import RouteConfiguration

from isoline.render.filters.filter_list import ALL
from tests.support.documents import backend, gateway, route, rule
from tests.support.httpproxy import HOST, secure, to
from tests.support.pki import Certificate
from tests.support.policies import addresses, policy, ruled
from tests.support.world import World


def rendered(count, **fields):
    routes = [to("app", f"/p{number}", **fields) for number in range(count)]
    world = World(Certificate(HOST).secret(), backend("app", 1), secure(*routes))
    (update,) = world.first_changes.updates.values()
    routes = b"".join(part.routes for (_, hostname), part in update.parts.items() if hostname == HOST)
    assert f"/p{count - 1}".encode() in routes
    return routes


def test_internal_redirects():
    small, large = (len(rendered(count, internalRedirectPolicy={})) for count in (20, 200))
    assert large < 11 * small


def test_only_a_route_with_a_filter_turns_the_list_of_filters_on():
    rules = rule("app", "/open"), ruled("app", "/closed")
    closed = policy(ipAllowPolicy=addresses("192.0.2.0/24"))
    changes = World().become(gateway(), backend("app", 1), closed, route("web", *rules, hostnames=[HOST]))
    (update,) = changes.updates.values()
    part = update.parts["tcp-80", HOST]
    assert RouteConfiguration.FromString(part.table.head).typed_per_filter_config[ALL].value == b"\x18\x01"
    forwards = [each for each in VirtualHost.FromString(part.routes).routes if each.HasField("route")]
    is_on = {each.match.path_separated_prefix: ALL in each.typed_per_filter_config for each in forwards}
    assert is_on == {"/open": False, "/closed": True}
