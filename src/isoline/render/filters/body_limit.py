"""Limits on the size of a request's body. The filter counts what passes, and buffers nothing."""

from isoline.model.policies.body_limit import BodyLimit
from isoline.model.rules import Rule
from isoline.render.filters.composite import IS_UPGRADE, choice
from isoline.render.protos import Fields, extension, typed_struct

_IS_NO_UPGRADE = {"not_matcher": IS_UPGRADE}  # The filter would count a WebSocket's messages.


def _limit(rule: Rule) -> list[tuple[Fields, Fields]]:
    if not (limits := rule.policies.of(BodyLimit)):
        return []
    fields = {"max_request_bytes": str(min(each.max_bytes for each in limits))}
    settings = typed_struct("filters.http.body_size_limit.v3.BodySizeLimit", fields)
    return [(_IS_NO_UPGRADE, extension("envoy.filters.http.body_size_limit", settings))]


FILTERS = (choice("body_limit", _limit),)
