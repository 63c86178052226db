"""The filters, in the order in which a request meets them."""

from envoy.extensions.filters.http.router.v3.router_pb2 import Router

from isoline.model.policies.kinds import KINDS
from isoline.model.rules import NO_CHANGES, Forward, HeaderValue, Rule
from isoline.render.filters import authorization, jwt_authn, login, rerouting, session
from isoline.render.filters.base import filters_of
from isoline.render.filters.composite import MARKS_AGAIN, MARKS_FILTER, marks_config
from isoline.render.filters.redirect_headers import UPSTREAM_FILTERS
from isoline.render.protos import Fields, extension, pack

# The filters that belong to no policy, by the kind that each goes before.
_BEFORE = {"jwt_authn": [MARKS_FILTER], "transcoding": [session.FILTER]}
_AFTER = {"login": [login.COOKIE_REMOVAL], "authorization": [login.HAND_OVER]}
_FILTERS = tuple(
    each for kind in KINDS for each in (*_BEFORE.get(kind, ()), *filters_of(kind), *_AFTER.get(kind, ()))
)
_ONE_ROUND = tuple(each for each in _FILTERS if each not in rerouting.SECOND_ROUND)
_OF_NO_POLICY = tuple(each for some in _BEFORE.values() for each in some)

IDLE_FILTERS = [extension(each.name, each.idle) for each in _FILTERS]
"""Each does nothing until a route configures it. Envoy gets those in use: see filter_list.py."""
ROUTER = extension("envoy.filters.http.router", Router(upstream_http_filters=UPSTREAM_FILTERS))


def rule_filters(rule: Rule, checks_again: bool) -> Fields:
    """The route's `typed_per_filter_config`. `checks_again` adds the second round of rerouting.py."""
    is_plain = not (rule.policies or rule.edge_features or _changes_request_headers(rule))
    filters = _FILTERS if checks_again else _OF_NO_POLICY if is_plain else _ONE_ROUND
    settings = {each.name: pack(config) for each in filters if (config := each.for_rule(rule)) is not None}
    marked = [
        *authorization.marks(rule),
        *([jwt_authn.mark(rule), *login.marks(rule)] if checks_again else []),
    ]
    if (response := _for_refusals(rule) if rule.policies else ()) or marked:
        settings[MARKS_FILTER.name] = pack(marks_config(marked, response))
    if checks_again:  # Envoy would skip an empty value, and the first rule's marks would stand.
        settings[MARKS_AGAIN.name] = pack(marks_config(authorization.marks(rule) or ["none"]))
    return settings


def _changes_request_headers(rule: Rule) -> bool:
    """A filter then removes the client's other spellings of those headers."""
    for backend in rule.action.backends if isinstance(rule.action, Forward) else ():
        if backend.request_headers != NO_CHANGES:
            return True
    return rule.request_headers != NO_CHANGES


def _for_refusals(rule: Rule) -> list[tuple[str, HeaderValue]]:
    """Envoy gives a filter's refusal the route's response headers only if the route forwards."""
    changes = NO_CHANGES if isinstance(rule.action, Forward) else rule.response_headers
    return [header for header in changes.set if header[0] not in dict(changes.add)]
