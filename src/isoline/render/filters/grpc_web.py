"""Envoy's gRPC-Web filter has no settings, so it sits behind a matcher that a route can replace."""

from envoy.extensions.common.matching.v3.extension_matcher_pb2 import (
    ExtensionWithMatcher,
    ExtensionWithMatcherPerRoute,
)
from envoy.extensions.filters.common.matcher.action.v3.skip_action_pb2 import SkipFilter
from envoy.extensions.filters.http.grpc_web.v3 import grpc_web_pb2
from google.protobuf.message import Message

from isoline.model.policies.grpc_web import GrpcWeb
from isoline.model.rules import Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.protos import extension

_SKIPPED = ExtensionWithMatcher(
    extension_config=extension("envoy.filters.http.grpc_web", grpc_web_pb2.GrpcWeb()),
    xds_matcher={"on_no_match": {"action": extension("skip", SkipFilter())}},
)
_NOT_SKIPPED = ExtensionWithMatcherPerRoute(xds_matcher={})


def _for_rule(rule: Rule) -> Message | None:
    return _NOT_SKIPPED if rule.edge_features or rule.policies.of(GrpcWeb) else None


FILTERS = (HttpFilter("grpc_web", _SKIPPED, _for_rule),)
