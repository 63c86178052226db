"""Rate limits that a rate-limit service counts for all proxies."""

from envoy.extensions.filters.http.ratelimit.v3.rate_limit_pb2 import RateLimit
from msgspec.structs import replace

from isoline.model.policies.global_rate_limit import DescriptorEntry, EntryKind, GlobalRateLimit
from isoline.model.rules import Rule
from isoline.render.filters import counted_credentials, local_rate_limit
from isoline.render.filters.composite import slot
from isoline.render.protos import Fields, call_timeout, extension, grpc_server
from isoline.render.routes.matches import header_match


def _service_call(rule: Rule) -> Fields | None:
    if (limit := rule.policies.get(GlobalRateLimit)) is None:
        return None
    service, copies = limit.service, counted_credentials.copies(rule)
    settings = RateLimit(
        domain=service.domain,
        timeout=None if service.timeout is None else call_timeout(service.timeout),
        failure_mode_deny=not service.fail_open,
        rate_limited_as_resource_exhausted=service.resource_exhausted,
        enable_x_ratelimit_headers="DRAFT_VERSION_03" if service.limit_headers else "OFF",
        rate_limit_service={"grpc_service": grpc_server(service.upstream), "transport_api_version": "V3"},
        rate_limits=[{"actions": [_action(entry, copies) for entry in each]} for each in limit.descriptors],
    )
    return extension("envoy.filters.http.ratelimit", settings)


def _action(entry: DescriptorEntry, copies: dict[str, str]) -> Fields:
    match entry.kind:
        case EntryKind.CONSTANT:
            return {"generic_key": {"descriptor_key": entry.key, "descriptor_value": entry.value}}
        case EntryKind.HEADER:
            name = copies.get(entry.value, entry.value)
            return {"request_headers": {"descriptor_key": entry.key, "header_name": name}}
        case EntryKind.CLIENT_ADDRESS:
            return {"remote_address": {}}
        case EntryKind.MATCH | EntryKind.MISMATCH:
            headers = (replace(each, name=copies.get(each.name, each.name)) for each in entry.headers)
            test = {
                "descriptor_value": entry.value,
                "expect_match": {"value": entry.kind is EntryKind.MATCH},
                "headers": [header_match(header) for header in headers],
            }
            return {"header_value_match": test}


FILTERS = (
    *local_rate_limit.BY_CREDENTIAL,
    counted_credentials.COPYING_AGAIN,
    slot("global_limit", _service_call),
    counted_credentials.REMOVAL,
)
