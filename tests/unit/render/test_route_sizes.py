"""A host's routes grow in proportion to its rules."""

from tests.support.documents import backend
from tests.support.httpproxy import HOST, secure, to
from tests.support.pki import Certificate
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
