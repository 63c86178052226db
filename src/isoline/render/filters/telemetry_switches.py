"""Keeps a rule's requests out of logs and traces. Logs cannot see a route, so a filter marks the request."""

from envoy.extensions.filters.http.header_to_metadata.v3.header_to_metadata_pb2 import Config
from google.protobuf.message import Message

from isoline.model.policies.telemetry_switches import TelemetrySwitches
from isoline.model.rules import Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.protos import Fields

_NAME, _KEY = "telemetry", "unlogged"
LOGGED: Fields = {
    "metadata_filter": {
        "matcher": {"filter": _NAME, "path": [{"key": _KEY}], "value": {"present_match": False}},
        "match_if_key_not_found": {"value": True},
    }
}
"""A filter for access logs."""


def route_fields(rule: Rule) -> Fields:
    switches = rule.policies.get(TelemetrySwitches)
    return {"tracing": {"overall_sampling": {"numerator": 0}}} if switches and not switches.traces else {}


def _for_rule(rule: Rule) -> Message | None:
    if not (switches := rule.policies.get(TelemetrySwitches)) or switches.logs:
        return None
    mark = {"metadata_namespace": _NAME, "key": _KEY, "value": "true"}
    settings: Message = Config(request_rules=[{"header": ":method", "on_header_present": mark}])
    return settings


FILTERS = (HttpFilter(_NAME, Config(), _for_rule),)
