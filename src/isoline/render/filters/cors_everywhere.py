"""CORS headers on every response. Envoy's own filter needs an Origin, echoes it, and answers 200."""

from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutation
from envoy.extensions.filters.http.lua.v3.lua_pb2 import LuaPerRoute
from google.protobuf.message import Message

from isoline.model.policies.cors import Cors
from isoline.model.rules import HeaderValue, Rule, Template
from isoline.model.vouched_headers import INTERNAL_PREFIX
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.composite import choice, has_header, matching
from isoline.render.filters.lua import idle_script
from isoline.render.protos import Fields, extension
from isoline.render.routes.headers import headers_to_add

_ALLOWED_HEADER = f"{INTERNAL_PREFIX}allowed-origin"
_ANSWER = f"""\
function envoy_on_request(handle)
  local headers = handle:headers()
  if not headers:get("{_ALLOWED_HEADER}") then return end
  headers:remove("{_ALLOWED_HEADER}")
  if headers:get(":method") == "OPTIONS" then handle:respond({{[":status"] = "204"}}, nil) end
end
"""


def _cors(rule: Rule) -> Cors | None:
    return cors if (cors := rule.policies.get(Cors)) and cors.every_response else None


def _for_allowed_origins(rule: Rule) -> list[tuple[Fields, Fields]]:
    if (cors := _cors(rule)) is None:
        return []
    if "*" in cors.origins:
        return [(has_header(":method", matching(".+")), _adding(cors, "*"))]
    tests = [has_header("origin", matching(each)) for each in cors.origin_regexes()]
    any_of = [{"or_matcher": {"predicate": tests}}] if tests[1:] else tests
    return [(test, _adding(cors, Template(("", "REQ(origin)", "")))) for test in any_of]


def _adding(cors: Cors, origin: HeaderValue) -> Fields:
    values = {
        "allow-origin": origin,
        "allow-credentials": "true" * cors.credentials,
        "allow-private-network": "true" * cors.private_network,
        "allow-methods": ", ".join(cors.methods),
        "allow-headers": ", ".join(cors.headers),
        "expose-headers": ", ".join(cors.exposed_headers),
        "max-age": "" if cors.max_age is None else str(cors.max_age),
    }
    response = headers_to_add((f"access-control-{name}", value) for name, value in values.items() if value)
    mutations = {
        "request_mutations": [{"append": each} for each in headers_to_add([(_ALLOWED_HEADER, "true")])],
        "response_mutations": [{"append": each} for each in response],
    }
    return extension("cors.headers", HeaderMutation(mutations=mutations))


def _answering(rule: Rule) -> Message | None:
    return LuaPerRoute(name="run") if _cors(rule) else None


FILTERS = (
    choice("cors.origins", _for_allowed_origins),
    HttpFilter("cors.options", idle_script(_ANSWER), _answering),
)
