"""Limits on the size of a request's body. The filter counts what passes, and buffers nothing."""

from isoline.model.policies.body_limit import BodyLimit
from isoline.model.rules import Rule
from isoline.render.filters.composite import ANY_VALUE, choice, has_header
from isoline.render.protos import Fields, extension, typed_struct

# The filter would count a WebSocket's messages. Envoy sends a backend nothing but the headers until it has
# accepted the upgrade, and removes this header from any other request.
_IS_NO_UPGRADE = {"not_matcher": has_header("upgrade", ANY_VALUE)}


def _limit(rule: Rule) -> list[tuple[Fields, Fields]]:
    if not (limits := rule.policies.of(BodyLimit)):
        return []
    fields = {"max_request_bytes": str(min(each.max_bytes for each in limits))}
    settings = typed_struct("filters.http.body_size_limit.v3.BodySizeLimit", fields)
    return [(_IS_NO_UPGRADE, extension("envoy.filters.http.body_size_limit", settings))]


FILTERS = (choice("body_limit", _limit),)
