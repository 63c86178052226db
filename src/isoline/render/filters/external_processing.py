"""External processing. The filter is written as JSON, so that the controller need not load its messages."""

import functools
import re

from msgspec.structs import replace

from isoline.model.policies.external_processing import MAX_PROCESSORS, ExternalProcessing, Sent
from isoline.model.rules import Rule
from isoline.model.vouched_headers import FRAMING_HEADERS, INTERNAL_PREFIX, vouched_by_processors
from isoline.render.filters.composite import ANY_VALUE, IS_UPGRADE, choice, has_header
from isoline.render.filters.vouched_headers import removal
from isoline.render.protos import Fields, extension, grpc_server, typed_struct

_ALWAYS = has_header(":method", ANY_VALUE)
_BODY_MODES = {Sent.BUFFERED_BODY: "BUFFERED", Sent.STREAMED_BODY: "STREAMED"}

# The rule is chosen and its protections have run. With another path, method, host or framing, the backend
# could read the request as one that another rule protects.
_MUTATION_RULES = {
    "disallow_system": True,
    "disallow_expression": {"regex": "|".join((f"{INTERNAL_PREFIX}.*", *map(re.escape, FRAMING_HEADERS)))},
    "disallow_is_error": True,
}


def _choices(position: int, rule: Rule) -> list[tuple[Fields, Fields]]:
    processors = rule.policies.of(ExternalProcessing)
    assert len(processors) <= MAX_PROCESSORS
    if position >= len(processors):
        return []
    processor = processors[position]
    if processor.request is Sent.HEADERS:
        return [(_ALWAYS, _filter(processor))]
    # A client's WebSocket messages are no body. The response is not spared: it may be an ordinary one.
    for_upgrades = replace(processor, request=Sent.HEADERS)
    return [(IS_UPGRADE, _filter(for_upgrades)), (_ALWAYS, _filter(processor))]


@functools.lru_cache(maxsize=64)  # All the routes under a Gateway's policy share it.
def _filter(processor: ExternalProcessing) -> Fields:
    mode = {}
    for side, sent in ("request", processor.request), ("response", processor.response):
        mode[f"{side}_header_mode"] = "SKIP" if sent is Sent.NOTHING else "SEND"
        if sent in _BODY_MODES:
            # Without the trailers, the server could not tell that a body which has them has ended.
            mode |= {f"{side}_body_mode": _BODY_MODES[sent], f"{side}_trailer_mode": "SEND"}
    hidden = [{"prefix": INTERNAL_PREFIX}, *({"exact": name} for name in processor.withheld_headers)]
    fields = {
        "grpc_service": grpc_server(processor.upstream),
        "processing_mode": mode,
        "message_timeout": f"{processor.timeout:.3f}s",
        "request_attributes": ["source.address"],
        "forward_rules": {"disallowed_headers": {"patterns": hidden}},
        "mutation_rules": _MUTATION_RULES,
        "route_cache_action": "RETAIN",
    }
    settings = typed_struct("filters.http.ext_proc.v3.ExternalProcessor", fields)
    return extension("envoy.filters.http.ext_proc", settings)


_SLOTS = tuple(
    choice(f"processor.{position}", functools.partial(_choices, position))
    for position in range(MAX_PROCESSORS)
)
FILTERS = (*_SLOTS, removal("vouched_headers.processors", vouched_by_processors, reroutes=False))
