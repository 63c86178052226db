"""Carries a credential that a check removes to the global rate limit that counts by it.

It travels in an internal header, which no authorization server gets, and goes before the next filter.
"""

from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import (
    HeaderMutation,
    HeaderMutationPerRoute,
)
from google.protobuf.message import Message

from isoline.model.counted_credentials import counted_headers
from isoline.model.policies.authorization import Authorization
from isoline.model.rules import Rule
from isoline.model.vouched_headers import INTERNAL_PREFIX
from isoline.render.filters.base import HttpFilter

_PREFIX = f"{INTERNAL_PREFIX}counted-"


def copies(rule: Rule) -> dict[str, str]:
    """For each such header, the name of its copy."""
    return {name: _PREFIX + name for name in counted_headers(rule.policies)}


def _copying(rule: Rule) -> Message | None:
    """An empty value changes nothing, so the copy stays when the original has gone."""
    if not (names := copies(rule)):
        return None
    headers = ({"key": copy, "value": f"%REQ({name})%"} for name, copy in names.items())
    action = "OVERWRITE_IF_EXISTS_OR_ADD"
    mutations = [{"append": {"header": each, "append_action": action}} for each in headers]
    settings: Message = HeaderMutationPerRoute(mutations={"request_mutations": mutations})
    return settings


COPYING = HttpFilter("counted_credentials", HeaderMutation(), _copying)
COPYING_AGAIN = HttpFilter(
    "counted_credentials.from_servers",
    HeaderMutation(),
    lambda rule: _copying(rule) if rule.policies.of(Authorization) else None,
)
"""A gRPC server may have set the header since, and then its value counts."""
# The listener's configuration does the work, since a request may be rerouted to a rule that counts nothing.
REMOVAL = HttpFilter(
    "counted_credentials.removal",
    HeaderMutation(
        mutations={"request_mutations": [{"remove_on_match": {"key_matcher": {"prefix": _PREFIX}}}]}
    ),
    lambda rule: HeaderMutationPerRoute() if copies(rule) else None,
)
