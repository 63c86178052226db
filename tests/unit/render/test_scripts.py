"""Envoy starts Lua interpreters for each copy of a script."""

from tests.support.documents import backend
from tests.support.httpproxy import root, service, to
from tests.support.world import World

SCRIPT = b"function envoy_on_response"


def test_cookie_rewrites_share_the_listeners_script():
    rewriting = {"cookieRewritePolicies": [{"name": "visitor", "secure": True}]}
    routes = to("app", "/route", **rewriting), to(service("app", **rewriting), "/service")
    (update,) = World(backend("app", 1), root(*routes)).first_changes.updates.values()
    rendered = b"".join(part.routes for part in update.parts.values())
    assert rendered.count(b"visitor") == 2
    assert SCRIPT not in rendered
    assert any(SCRIPT in each.wire for each in update.resources.values())
