"""A gRPC server for Envoy's rate-limit protocol."""

from collections import Counter

import grpc
from envoy.service.ratelimit.v3.rls_pb2 import RateLimitRequest, RateLimitResponse

from tests.support.documents import gateway_api
from tests.support.servers import GrpcServer


def limits_grant(namespace):
    """Lets the namespace's RoutePolicies send any descriptor to an ExtensionService in `default`."""
    source = {"group": "isoline.dev", "kind": "RoutePolicy", "namespace": namespace}
    spec = {"from": [source], "to": [{"group": "projectcontour.io", "kind": "ExtensionService"}]}
    return gateway_api("ReferenceGrant", "limits", **spec)


class RateLimitServer(GrpcServer):
    """Allows each descriptor `limit` times. Keeps `requests` as (domain, descriptors as lists of pairs)."""

    def __init__(self, limit=1):
        self.limit, self.requests, self._hits = limit, [], Counter()
        decide = grpc.unary_unary_rpc_method_handler(
            self._decide, RateLimitRequest.FromString, RateLimitResponse.SerializeToString
        )
        handler = grpc.method_handlers_generic_handler(
            "envoy.service.ratelimit.v3.RateLimitService", {"ShouldRateLimit": decide}
        )
        super().__init__([handler], threads=1)

    def _decide(self, message, _context):
        descriptors = [[(entry.key, entry.value) for entry in each.entries] for each in message.descriptors]
        self.requests.append((message.domain, descriptors))
        statuses = [self._hit(tuple(each)) for each in descriptors]
        is_over = any(each["code"] == "OVER_LIMIT" for each in statuses)
        return RateLimitResponse(overall_code="OVER_LIMIT" if is_over else "OK", statuses=statuses)

    def _hit(self, descriptor):
        self._hits[descriptor] += 1
        left = self.limit - self._hits[descriptor]
        return {
            "code": "OVER_LIMIT" if left < 0 else "OK",
            "current_limit": {"requests_per_unit": self.limit, "unit": "HOUR"},
            "limit_remaining": max(left, 0),
        }
