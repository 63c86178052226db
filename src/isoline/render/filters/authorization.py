"""External authorization.

A rule normally fills a slot with a whole ext_authz filter. But Envoy reads `context_extensions` only from
per-route settings, and a route has one entry for the slot: either the filter or those settings. So a rule
with a context puts its server in the settings, and a mark selects a filter that is ready on the listener.
"""

import functools
import re
from collections.abc import Sequence

from envoy.extensions.filters.http.ext_authz.v3.ext_authz_pb2 import ExtAuthz, ExtAuthzPerRoute
from google.protobuf.message import Message

from isoline.model.matching.matches import ValueMatch
from isoline.model.policies.authorization import MAX_AUTHORIZATIONS, Authorization
from isoline.model.rules import Rule
from isoline.model.vouched_headers import (
    CONTROL_HEADERS,
    FRAMING_HEADERS,
    INTERNAL_PREFIX,
    Vouched,
    vouched_by,
)
from isoline.render.filters import local_rate_limit
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.composite import MARKS_AGAIN, slot
from isoline.render.filters.login import COOKIE_REMOVAL_AGAIN
from isoline.render.filters.rerouting import SECOND_ROUND
from isoline.render.filters.vouched_headers import removal
from isoline.render.protos import NO_CLUSTER, Fields, call_timeout, duration, extension, grpc_server
from isoline.render.routes.matches import string_match

_FIRST, _LAST = 0, MAX_AUTHORIZATIONS - 1
_EMPTY_SLOTS = (None,) * MAX_AUTHORIZATIONS
_INTERNAL_HEADERS = {"prefix": INTERNAL_PREFIX}
# The server may close an idle connection just as it is reused. Asking twice changes nothing.
_RAW_BODY = {"with_request_body": {"max_request_bytes": 1, "pack_as_bytes": True}}  # The route has the size.


def marks(rule: Rule) -> list[str]:
    """The marks that select the listener's ready filters for this rule."""
    slots = enumerate(_in_slots(rule))
    return [
        _mark(position, each.fail_open, bool(each.body_bytes) and not each.body_as_text)
        for position, each in slots
        if each and each.context
    ]


def _mark(position: int, fail_open: bool, raw_body: bool) -> str:
    """Encodes the two settings that Envoy has no per-route form of."""
    return f"{position}={'open' if fail_open else 'closed'}/{'bytes' if raw_body else 'text'}"


def _in_slots(rule: Rule) -> Sequence[Authorization | None]:
    """The rule's server for each slot.

    A server that reroutes takes the first slot, so that the later slots get the new rule's servers. Any
    other server with a context takes the last, since only those two slots have ready filters.
    """
    if not (servers := rule.policies.of(Authorization)):
        return _EMPTY_SLOTS
    first = [each for each in servers if each.reroutes]
    later = sorted((each for each in servers if not each.reroutes), key=lambda each: bool(each.context))
    assert len(first) <= 1 and len(later) <= _LAST and not any(each.context for each in later[:-1])
    return [first[0] if first else None, *[None] * (_LAST - len(later)), *later]


def _slot(position: int) -> HttpFilter:
    reroutes = position == _FIRST
    defaults = {
        _mark(position, fail_open, raw_body): _filter(
            fail_open, reroutes, _grpc_fields(reroutes) | (_RAW_BODY if raw_body else {})
        )
        for fail_open in (False, True)
        for raw_body in (False, True)
        if position in (_FIRST, _LAST)
    }
    plain = slot(f"authorization.{position}", functools.partial(_check_at, position), defaults=defaults)

    def for_rule(rule: Rule) -> Message | None:
        server = _in_slots(rule)[position]
        return _with_context(server) if server and server.context else plain.for_rule(rule)

    return HttpFilter(plain.name, plain.idle, for_rule)


def _check_at(position: int, rule: Rule) -> Fields | None:
    authorization = _in_slots(rule)[position]
    if authorization is None:
        return None
    if authorization.grpc:
        fields = _grpc_fields(authorization.reroutes, authorization.fixed_headers)
        fields["grpc_service"] = _grpc_server(authorization)
    else:
        fields = _http_server(authorization)
    if authorization.request_headers or authorization.request_patterns:
        fields["allowed_headers"] = _names(authorization.request_headers, authorization.request_patterns)
    fields |= _body(authorization)
    return _filter(authorization.fail_open, authorization.reroutes, fields, authorization.withheld_headers)


def _with_context(authorization: Authorization) -> Message:
    check = {"context_extensions": dict(authorization.context), "grpc_service": _grpc_server(authorization)}
    settings: Message = ExtAuthzPerRoute(check_settings=check | _body(authorization))
    return settings


def _filter(fail_open: bool, reroutes: bool, fields: Fields, withheld: tuple[str, ...] = ()) -> Fields:
    settings = ExtAuthz(
        transport_api_version="V3",
        include_peer_certificate=True,
        disallowed_headers={"patterns": [_INTERNAL_HEADERS, *({"exact": name} for name in withheld)]},
        failure_mode_allow=fail_open,
        clear_route_cache=reroutes,
        **fields,
    )
    return extension("envoy.filters.http.ext_authz", settings)


def _body(authorization: Authorization) -> Fields:
    buffering = {
        "max_request_bytes": authorization.body_bytes,
        "allow_partial_message": authorization.partial_body,
        "pack_as_bytes": not authorization.body_as_text,
    }
    return {"with_request_body": buffering} if authorization.body_bytes else {}


def _grpc_fields(reroutes: bool, fixed: tuple[str, ...] = ()) -> Fields:
    rules = {
        **_never_changed(*FRAMING_HEADERS, *fixed),
        "allow_envoy": {"value": True},
        "allow_all_routing": {"value": not (reroutes or fixed)},  # A new Host could select other rules.
    }
    service = {"envoy_grpc": {"cluster_name": NO_CLUSTER}}
    return {"grpc_service": service, "decoder_header_mutation_rules": rules}


def _never_changed(*names: str) -> Fields:
    return {"disallow_expression": {"regex": "|".join((f"{INTERNAL_PREFIX}.*", *map(re.escape, names)))}}


def _grpc_server(authorization: Authorization) -> Fields:
    return {**grpc_server(authorization.upstream), "timeout": call_timeout(authorization.timeout)}


def _http_server(authorization: Authorization) -> Fields:
    upstream = authorization.upstream
    named, patterns = authorization.response_headers, authorization.response_patterns
    response = {"allowed_client_headers_on_success": _names(("set-cookie",), ())}
    if named or patterns:
        response["allowed_upstream_headers"] = _names(named, patterns)
        # The next filter reads this metadata to tell the server's headers from the client's.
        response["dynamic_metadata_from_headers"] = _names((*named, "connection"), patterns)
    uri, timeout = f"http://{upstream.service.name}", call_timeout(authorization.timeout)
    return {
        "http_service": {
            "server_uri": {"uri": uri, "cluster": upstream.name, "timeout": timeout},
            "path_prefix": authorization.path_prefix,
            "authorization_response": response,
            "retry_policy": _retry_policy(authorization),
        },
        "decoder_header_mutation_rules": _never_changed(*CONTROL_HEADERS, *authorization.fixed_headers),
    }


def _retry_policy(authorization: Authorization) -> Fields:
    """For a connection that the server closes. Envoy also takes `max_interval` as the limit on each try."""
    back_off = {"base_interval": duration(0.001), "max_interval": call_timeout(authorization.timeout)}
    return {"retry_on": "reset", "retry_back_off": back_off}


def _names(names: tuple[str, ...], patterns: tuple[ValueMatch, ...]) -> Fields:
    exact = ({"exact": name, "ignore_case": True} for name in names)
    return {"patterns": [*exact, *map(string_match, patterns)]}


def _vouched_at(position: int, rule: Rule) -> Vouched:
    """The headers that the rule itself changes count in the last slot, when rerouting is over."""
    server = _in_slots(rule)[position]
    return vouched_by(server, rule if position == _LAST else None)


def _step(position: int) -> tuple[HttpFilter, HttpFilter]:
    vouched = functools.partial(_vouched_at, position)
    return _slot(position), removal(f"vouched_headers.{position}", vouched, reroutes=position == _FIRST)


_LATER = (each for position in range(_FIRST + 1, MAX_AUTHORIZATIONS) for each in _step(position))
FILTERS = (
    *_step(_FIRST),
    *SECOND_ROUND,
    COOKIE_REMOVAL_AGAIN,
    MARKS_AGAIN,
    *local_rate_limit.AFTER_REROUTING,
    *_LATER,
)
