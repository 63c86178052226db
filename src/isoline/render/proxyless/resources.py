"""The four kinds of resource that a gRPC client asks for, as its proposals A27, A28 and A37 describe them."""

from collections.abc import Iterable, Sequence

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (
    HttpConnectionManager,
)
from envoy.service.discovery.v3.discovery_pb2 import DiscoveryResponse
from google.protobuf.message import Message
from msgspec.structs import replace

from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.tables import CallRule
from isoline.model.upstreams import Endpoint
from isoline.render.output import Resource, Warming, digest
from isoline.render.protos import ADS, Fields, extension, pack, serialize, socket_address
from isoline.render.routes.matches import route_match

# A client fails its 1,025th concurrent call unless told otherwise, which it never does without xDS.
_UNLIMITED = {"thresholds": [{"max_requests": {"value": 2**32 - 1}}]}
# Clients skip a route with an impossible path, and grpc-go takes a fraction of 0 as one in a million.
_NO_CALL = Match(headers=tuple(ValueMatch("isoline-never", ValueKind.EXACT, value) for value in "ab"))


def listener(name: str) -> Resource:
    manager = HttpConnectionManager(
        rds={"route_config_name": name, "config_source": ADS},
        http_filters=[extension("router", Router())],
    )
    return _resource(name, Listener(name=name, api_listener={"api_listener": pack(manager)}))


def table(name: str, rules: Sequence[CallRule]) -> Resource:
    host = {"name": name, "domains": ["*"], "routes": [_route(rule) for rule in rules]}
    clusters = (cluster for rule in rules for cluster, _ in rule.shares)
    return _resource(name, RouteConfiguration(name=name, virtual_hosts=[host]), clusters)


def primed(held: Resource, clusters: Sequence[str]) -> Resource:
    """The route table `held`, plus a route that matches no call and makes the client fetch `clusters`."""
    message = RouteConfiguration.FromString(DiscoveryResponse.FromString(held.wire).resources[0].value)
    message.virtual_hosts[0].routes.add(**_route(CallRule(_NO_CALL, tuple((each, 1) for each in clusters))))
    return _resource(held.name, message, [*held.clusters, *clusters])


def cluster(name: str, endpoints: Sequence[Endpoint]) -> Resource:
    if needs_dns := any(each.needs_dns for each in endpoints):
        discovery = {"type": "LOGICAL_DNS", "load_assignment": _assignment(name, endpoints)}
    else:
        discovery = {"type": "EDS", "eds_cluster_config": {"eds_config": ADS}}
    warming = Warming.CLUSTER if needs_dns else Warming.ENDPOINTS
    return _resource(name, Cluster(name=name, circuit_breakers=_UNLIMITED, **discovery), warming=warming)


def assignment(name: str, endpoints: Sequence[Endpoint]) -> Resource:
    addresses = [each for each in endpoints if not each.needs_dns]
    return _resource(name, ClusterLoadAssignment(**_assignment(name, addresses)))


def _route(rule: CallRule) -> Fields:
    match = route_match(replace(rule.match, grpc_only=False))
    if rule.match.path_kind is PathKind.SEGMENTS:  # Clients know no segments, and a method always follows.
        match = {"prefix": f"{rule.match.path}/", "headers": match.get("headers")}
    clusters = [{"name": name, "weight": {"value": weight}} for name, weight in rule.shares]
    total = {"value": sum(weight for _, weight in rule.shares)}  # Older clients insist on it.
    return {"match": match, "route": {"weighted_clusters": {"clusters": clusters, "total_weight": total}}}


def _assignment(name: str, endpoints: Sequence[Endpoint]) -> Fields:
    # Clients refuse a locality with no identity, and skip one with no weight.
    members = [{"endpoint": {"address": socket_address(each.address, each.port)}} for each in endpoints]
    locality = {"locality": {}, "load_balancing_weight": {"value": 1}, "lb_endpoints": members}
    return {"cluster_name": name, "endpoints": [locality] if endpoints else []}


def _resource(
    name: str, message: Message, clusters: Iterable[str] = (), warming: Warming = Warming.ENDPOINTS
) -> Resource:
    """Here `wire` is a state-of-the-world response with only this resource."""
    wire = serialize(DiscoveryResponse(resources=[pack(message)]))
    return Resource(name, digest(wire), wire, tuple(sorted(set(clusters))), warming)
