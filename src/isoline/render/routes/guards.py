"""Routes that turn away what a host's own rules must not see."""

from isoline.model.guards import HIDDEN_DOT_SEGMENT, MALFORMED_HOST, other_spellings
from isoline.model.rules import Rule
from isoline.render.protos import Fields
from isoline.render.routes.matches import route_match, with_header

HIDDEN_DOT_SEGMENTS: Fields = {
    "name": "hidden-dot-segment",
    "match": route_match(HIDDEN_DOT_SEGMENT),
    "direct_response": {"status": 400},
}
MALFORMED_HOSTS: Fields = {
    "name": "malformed-host",
    "match": route_match(MALFORMED_HOST),
    "direct_response": {"status": 400},
}


def spelling_refusal(rule: Rule) -> list[Fields]:
    """To follow a protected route."""
    if (spellings := other_spellings(rule)) is None:
        return []
    return [
        {
            "name": "other-spelling",
            "match": route_match(spellings, rule.up_to),
            "direct_response": {"status": 400},
        }
    ]


def websocket_refusal(match: Fields) -> Fields:
    """A route's own setting would not do: Envoy reads it before a request has fallen through."""
    return {
        "name": "no-websockets",
        "match": with_header(match, {"name": "upgrade", "present_match": True}),
        "direct_response": {"status": 403},
    }
