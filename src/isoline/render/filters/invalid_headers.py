"""Drops request headers by name, before any check or server sees them."""

from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import (
    HeaderMutation,
    HeaderMutationPerRoute,
)
from google.protobuf.message import Message

from isoline.model.policies.invalid_headers import INVALID_NAME, InvalidHeaders
from isoline.model.rules import Rule
from isoline.render.filters.base import HttpFilter

_REMOVAL = {"remove_on_match": {"key_matcher": {"safe_regex": {"regex": INVALID_NAME}}}}
_DROP: Message = HeaderMutationPerRoute(mutations={"request_mutations": [_REMOVAL]})


def _for_rule(rule: Rule) -> Message | None:
    return _DROP if rule.policies.of(InvalidHeaders) else None


FILTERS = (HttpFilter("invalid_headers", HeaderMutation(), _for_rule),)
