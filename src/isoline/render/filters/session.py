from envoy.extensions.filters.http.stateful_session.v3.stateful_session_pb2 import (
    StatefulSession,
    StatefulSessionPerRoute,
)
from envoy.extensions.http.stateful_session.cookie.v3.cookie_pb2 import CookieBasedSessionState
from envoy.extensions.http.stateful_session.header.v3.header_pb2 import HeaderBasedSessionState
from google.protobuf.message import Message

from isoline.model.rules import Forward, Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.protos import Fields, duration, extension, pack

SECURE = {"name": "Secure"}


def over_https(rule: Rule) -> Fields:
    """Per-route settings with a Secure cookie, which replace those that the chain gives the route."""
    persistence = _persistence(rule, secure=True)
    return {} if persistence is None else {FILTER.name: pack(persistence)}


def _persistence(rule: Rule, secure: bool = False) -> Message | None:
    if not isinstance(rule.action, Forward) or (session := rule.action.session) is None:
        return None
    if session.in_cookie:
        cookie = {
            "name": session.name,
            "path": session.path,
            "ttl": duration(session.lifetime or 0),
            "attributes": [SECURE] * secure,
        }
        state = extension("envoy.http.stateful_session.cookie", CookieBasedSessionState(cookie=cookie))
    else:
        state = extension("envoy.http.stateful_session.header", HeaderBasedSessionState(name=session.name))
    persistence: Message = StatefulSessionPerRoute(stateful_session={"session_state": state})
    return persistence


FILTER = HttpFilter("envoy.filters.http.stateful_session", StatefulSession(), _persistence)
