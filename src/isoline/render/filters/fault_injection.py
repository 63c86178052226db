"""Delays and errors on purpose. They are fixed, so Envoy reads no `x-envoy-fault-*` header."""

from envoy.extensions.filters.http.fault.v3.fault_pb2 import HTTPFault
from google.protobuf.message import Message

from isoline.model.policies.fault_injection import FaultInjection
from isoline.model.rules import Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.protos import Fields, duration


def _for_rule(rule: Rule) -> Message | None:
    if not (fault := rule.policies.get(FaultInjection)):
        return None
    fields: Fields = {}
    if delay := fault.delay:
        fields["delay"] = {"fixed_delay": duration(delay.seconds), "percentage": _percent(delay.percentage)}
    if abort := fault.abort:  # Envoy turns the status into a code for a gRPC client.
        fields["abort"] = {"http_status": abort.status, "percentage": _percent(abort.percentage)}
    # Otherwise each value of a request header, x-envoy-downstream-service-cluster, gets its own counters.
    settings: Message = HTTPFault(**fields, disable_downstream_cluster_stats=True)
    return settings


def _percent(percentage: int) -> Fields:
    return {"numerator": percentage, "denominator": "HUNDRED"}


FILTERS = (HttpFilter("fault_injection", HTTPFault(), _for_rule),)
