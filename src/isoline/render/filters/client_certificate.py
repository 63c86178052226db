"""Client certificates. Only a script can read whether one was verified, and only RBAC has RE2."""

from envoy.extensions.filters.http.lua.v3.lua_pb2 import LuaPerRoute
from envoy.extensions.filters.http.rbac.v3.rbac_pb2 import RBAC, RBACPerRoute
from google.protobuf.message import Message

from isoline.model.policies.client_certificate import ClientCertificate
from isoline.model.rules import Rule
from isoline.model.vouched_headers import hyphenated
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.lua import idle_script
from isoline.render.lua_requests import FAIL_CLOSED, REMOVE_SPELLINGS
from isoline.render.protos import Fields

_NOTES = "isoline.client_certificate"
"""The script's namespace of dynamic metadata."""

_SCRIPT = f"""\
{REMOVE_SPELLINGS}
local readers = {{
  subject = "subjectPeerCertificate",
  issuer = "issuerPeerCertificate",
  certificate = "urlEncodedPemEncodedPeerCertificate",
}}

local function refusal(handle)
  local context, tls = handle:filterContext(), handle:streamInfo():downstreamSslConnection()
  local is_presented = tls and tls:peerCertificatePresented()
  local is_verified = is_presented and tls:peerCertificateValidated()
  if not is_verified and context:get("refusal") then return context:get("refusal") end
  if is_verified then
    handle:streamInfo():dynamicMetadata():set("{_NOTES}", "subject", tls:subjectPeerCertificate())
  end
  local headers = handle:headers()
  remove_spellings(headers, context:get("vouched"))
  for name, part in pairs(context:get("headers")) do
    if part == "verification" then
      headers:add(name, is_verified and "SUCCESS" or is_presented and "FAILED:not verified" or "NONE")
    elseif is_presented then
      headers:add(name, tls[readers[part]](tls))
    end
  end
end

{FAIL_CLOSED}"""


def _verification(rule: Rule) -> Message | None:
    if not (checks := rule.policies.of(ClientCertificate)):
        return None
    headers = dict(header for each in reversed(checks) for header in each.headers)
    context: Fields = {"headers": headers, "vouched": dict.fromkeys(map(hyphenated, headers), True)}
    if first := next((each for each in checks if not each.optional), None):
        redirect = first.redirect
        context["refusal"] = {":status": "302", "location": redirect} if redirect else {":status": "400"}
    settings: Message = LuaPerRoute(name="run", filter_context=context)
    return settings


def _subjects(rule: Rule) -> Message | None:
    patterns = filter(None, (each.subject_pattern for each in rule.policies.of(ClientCertificate)))
    subject = {"filter": _NOTES, "path": [{"key": "subject"}]}
    tests = [subject | {"value": {"string_match": {"safe_regex": {"regex": each}}}} for each in patterns]
    if not tests:
        return None
    allowed = {"and_ids": {"ids": [{"sourced_metadata": {"metadata_matcher": each}} for each in tests]}}
    policy = {"permissions": [{"any": True}], "principals": [allowed]}
    settings: Message = RBACPerRoute(rbac={"rules": {"action": "ALLOW", "policies": {"subjects": policy}}})
    return settings


FILTERS = (
    HttpFilter("client_certificate", idle_script(_SCRIPT), _verification),
    HttpFilter("client_certificate.subject", RBAC(), _subjects),
)
