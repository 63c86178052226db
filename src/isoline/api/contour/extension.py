"""ExtensionService."""

from typing import Annotated

from isoline.api.contour.policies import CircuitBreakerPolicy, LoadBalancerPolicy, TimeoutPolicy
from isoline.api.contour.shared import GROUP, Count, UpstreamValidation
from isoline.api.schema.declarations import Length, OneOf, Record, RefersTo
from isoline.api.schema.names import PortNumber
from isoline.api.schema.resource import Resource


class ExtensionTarget(Record, frozen=True, kw_only=True):
    """A Service of the same namespace."""

    name: Annotated[str, RefersTo("Service")]
    """Its name."""
    port: PortNumber
    """One of its TCP ports."""
    weight: Count = 0
    """Its share of the calls. With no weights the split is even."""


class ExtensionServiceSpec(Record, frozen=True, kw_only=True):
    """Where the server is, and how to talk to it."""

    services: Annotated[tuple[ExtensionTarget, ...], Length(1)]
    """Where calls go."""
    protocol: Annotated[str, OneOf("http/1.1", "h2", "h2c")] | None = None
    """The default, h2, is HTTP/2 over TLS. The others are in the clear."""
    protocol_version: Annotated[str, OneOf("v3")] | None = None
    """The version of Envoy's protocols that it speaks."""
    validation: UpstreamValidation | None = None
    timeout_policy: TimeoutPolicy | None = None
    load_balancer_policy: LoadBalancerPolicy | None = None
    circuit_breaker_policy: CircuitBreakerPolicy | None = None


class ExtensionService(Resource, frozen=True, kw_only=True):
    """A server that Envoy calls: for authorization, rate limits, access logs or tracing."""

    group = GROUP
    versions = ("v1alpha1",)
    plural = "extensionservices"

    spec: ExtensionServiceSpec = ExtensionServiceSpec(services=())
