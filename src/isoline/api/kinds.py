"""The registry of the kinds that we read. To add one, declare its record and list it here."""

from isoline.api.contour.delegation import TLSCertificateDelegation
from isoline.api.contour.extension import ExtensionService
from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.foreign_policies import FOREIGN_POLICIES
from isoline.api.gateway.backends import BackendTLSPolicy, XBackend, XBackendTrafficPolicy
from isoline.api.gateway.gateway import Gateway, GatewayClass, ListenerSet
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.l4routes import TCPRoute, TLSRoute, UDPRoute
from isoline.api.gateway.referencegrant import ReferenceGrant
from isoline.api.gateway.telemetry import XTelemetryPolicy
from isoline.api.isoline.parameters import GatewayParameters
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.kubernetes.certificates import ClusterTrustBundle
from isoline.api.kubernetes.core import ConfigMap, EndpointSlice, Namespace, Secret, Service
from isoline.api.kubernetes.ingress import Ingress, IngressClass
from isoline.api.schema.resource import Resource

KINDS: tuple[type[Resource], ...] = (
    Namespace,
    Service,
    EndpointSlice,
    Secret,
    ConfigMap,
    ClusterTrustBundle,
    GatewayClass,
    Gateway,
    ListenerSet,
    HTTPRoute,
    GRPCRoute,
    TLSRoute,
    TCPRoute,
    UDPRoute,
    ReferenceGrant,
    BackendTLSPolicy,
    XBackend,
    XBackendTrafficPolicy,
    XTelemetryPolicy,
    GatewayParameters,
    RoutePolicy,
    IngressClass,
    Ingress,
    HTTPProxy,
    TLSCertificateDelegation,
    ExtensionService,
)

READ_KINDS = (*KINDS, *FOREIGN_POLICIES)
"""With other products' policies, which get no status and no validation."""

BY_KIND: dict[str, type[Resource]] = {resource.kind: resource for resource in READ_KINDS}
"""A `Ref` has no group, so no two of our kinds may share a name."""
