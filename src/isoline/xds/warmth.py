"""The test behind make before break, for Envoy and for gRPC clients: nothing routes to a cold cluster."""

from collections.abc import Mapping

from isoline.render.output import Kind, Resource
from isoline.xds.delta.ledger import Ledger


def is_warm(cluster: Resource, ledgers: Mapping[Kind, Ledger]) -> bool:
    name, clusters, endpoints = cluster.name, ledgers[Kind.CLUSTER], ledgers[Kind.ENDPOINTS]
    if name in clusters.refused:
        return True  # It never will be, and its requests fail alone.
    if cluster.slow:
        return name in clusters.held and name not in clusters.in_flight
    return name in endpoints.held or name in endpoints.refused
