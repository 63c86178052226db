from collections.abc import Iterator

from envoy.extensions.filters.http.cors.v3 import cors_pb2
from google.protobuf.message import Message

from isoline.model.policies.cors import Cors, origin_regex
from isoline.model.rules import NO_CHANGES, Forward, HeaderChanges, Rule
from isoline.render.filters import cors_everywhere
from isoline.render.filters.base import HttpFilter
from isoline.render.protos import NO_CLUSTER, Fields
from isoline.render.routes.headers import header_changes
from isoline.render.routes.matches import with_header

_ANYTHING = {"safe_regex": {"regex": ".+"}}
_PREFLIGHT = (
    {"name": ":method", "string_match": {"exact": "OPTIONS"}},
    {"name": "origin", "string_match": _ANYTHING},
    {"name": "access-control-request-method", "string_match": _ANYTHING},
)
_ECHO_ORIGIN = {"header": {"key": "access-control-allow-origin", "value": "%REQ(ORIGIN)%"}}


def local_reply_routes(cors: Cors, routes: list[Fields]) -> Iterator[Fields]:
    """Extra routes that do CORS for redirects and direct responses, which Envoy's CORS filter skips."""
    sharing = {
        "access-control-allow-credentials": "true" if cors.credentials else "",
        "access-control-expose-headers": ", ".join(cors.exposed_headers),
    }
    changes = HeaderChanges(set=tuple((name, value) for name, value in sharing.items() if value))
    added = [_ECHO_ORIGIN, *header_changes(NO_CHANGES, changes).get("response_headers_to_add", ())]

    # This route forwards, so the CORS filter answers the preflight. Its missing cluster is never reached.
    preflight = {
        key: value for key, value in routes[-1].items() if key not in ("redirect", "direct_response")
    }
    match = with_header(preflight["match"], *_PREFLIGHT)
    yield preflight | {"match": match, "route": {"cluster": NO_CLUSTER}}
    for route in routes:
        for origin in [_ANYTHING] if "*" in cors.origins else _origins(cors):
            from_origin = {"name": "origin", "string_match": origin}
            yield route | {
                "match": with_header(route["match"], from_origin),
                "response_headers_to_add": [*route.get("response_headers_to_add", ()), *added],
            }


def _policy(rule: Rule) -> Message | None:
    if (cors := rule.policies.get(Cors)) is None or cors.every_response:
        return None
    forwards = cors.forwards_other_preflights and isinstance(rule.action, Forward)
    policy: Message = cors_pb2.CorsPolicy(
        allow_origin_string_match=_origins(cors),
        allow_methods=", ".join(cors.methods),
        allow_headers=", ".join(cors.headers),
        expose_headers=", ".join(cors.exposed_headers),
        max_age="" if cors.max_age is None else str(cors.max_age),
        allow_credentials={"value": cors.credentials},
        allow_private_network_access={"value": True} if cors.private_network else None,
        forward_not_matching_preflights={"value": forwards},
    )
    return policy


def _origins(cors: Cors) -> list[Fields]:
    return [*map(_origin, cors.origins), *({"safe_regex": {"regex": each}} for each in cors.origin_patterns)]


def _origin(origin: str) -> Fields:
    if origin == "*" or "*" not in origin:
        return {"exact": origin, "ignore_case": True}
    return {"safe_regex": {"regex": f"(?i){origin_regex(origin)}"}}


FILTERS = (HttpFilter("envoy.filters.http.cors", cors_pb2.Cors(), _policy), *cors_everywhere.FILTERS)
