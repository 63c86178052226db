"""GatewayParameters: how a Gateway's Envoy runs. The docstrings here are the CRD's descriptions.

An unset field is None, so that a Gateway's parameters can fill in and override those of its class.
"""

import ipaddress
from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated

from isoline.api.isoline.extension_policies import AccessLogPolicy, RateLimitServicePolicy, TracingPolicy
from isoline.api.isoline.log_format import LogFormatPolicy
from isoline.api.schema.declarations import (
    NOT_LEFT_EMPTY,
    FrozenMap,
    Length,
    OneOf,
    Pattern,
    Range,
    Record,
    Rule,
    Unique,
    Violation,
)
from isoline.api.schema.names import QUALIFIED_PART, SUBDOMAIN, DNSName, LabelValue, check_label_keys
from isoline.api.schema.resource import Resource

_BYTES = {"k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}

Cores = Annotated[
    str, Pattern(r"[0-9]{1,4}(?:\.[0-9]{1,3})?|[0-9]{1,7}m", "a CPU amount such as 250m or 1.5")
]
Size = Annotated[
    str,
    Pattern(rf"[1-9][0-9]{{0,8}}(?:\.[0-9]{{1,3}})?(?:{'|'.join(_BYTES)})", "a size such as 512Mi or 2Gi"),
]
QualifiedName = Annotated[
    str, Length(1, 317), Pattern(rf"(?:{SUBDOMAIN}/)?{QUALIFIED_PART}", "a name such as example.com/zone")
]


def count_of_cores(cores: str) -> Fraction:
    return Fraction(int(cores[:-1]), 1000) if cores.endswith("m") else Fraction(cores)


def size_in_bytes(size: str) -> int:
    number = size.rstrip("kKMGi")
    return int(Fraction(number) * _BYTES[size.removeprefix(number)])


def _check_network(text: str) -> Iterator[Violation]:
    try:
        if "/" in text and "%" not in text and ipaddress.ip_network(text):
            return
    except ValueError:
        pass
    yield (), "must be a network such as 192.0.2.0/24"


class Autoscaling(Record, frozen=True, kw_only=True):
    """Scales the pods with a HorizontalPodAutoscaler."""

    min_replicas: Annotated[int, Range(1, 1000)] | None = None
    """The fewest pods. The default is 2, if maxReplicas allows."""
    max_replicas: Annotated[int, Range(1, 1000)]
    """The most pods."""
    cpu_percent: Annotated[int, Range(1, 10_000)] = 80
    """The CPU use to aim for, as a share of the pods' request."""

    def check(self) -> Iterator[Violation]:
        if self.max_replicas < (self.min_replicas or 1):
            yield ("maxReplicas",), "must not be less than minReplicas"


class ScalingPolicy(Record, frozen=True, kw_only=True):
    """Sets how many pods run. Set at most one field. By default, two run until something scales them."""

    replicas: Annotated[int, Range(0, 1000)] | None = None
    """A fixed number of pods."""
    autoscaling: Autoscaling | None = None
    every_node: bool | None = None
    """Run a DaemonSet in place of a Deployment."""

    def check(self) -> Iterator[Violation]:
        if (self.replicas is not None) + (self.autoscaling is not None) + bool(self.every_node) > 1:
            yield (), "must set only one of replicas, autoscaling and everyNode"


class Amounts(Record, frozen=True, kw_only=True, omit_defaults=True):
    cpu: Cores | None = None
    """Cores, such as 250m or "2"."""
    memory: Size | None = None
    """A size, such as 512Mi."""


class Resources(Record, frozen=True, kw_only=True, omit_defaults=True):
    """The Envoy container's resources. The default is a request for 50m of CPU and 64Mi, with no limits.
    Envoy runs one worker for each core of the CPU limit. Without a limit, it follows the request and runs at
    least two."""

    requests: Amounts | None = None
    """What the scheduler reserves."""
    limits: Amounts | None = None
    """What Envoy may not exceed."""


class Toleration(Record, frozen=True, kw_only=True, omit_defaults=True):
    key: QualifiedName | None = None
    """The taint's key. Leave it out, with Exists, to tolerate every taint."""
    operator: Annotated[str, OneOf("Equal", "Exists")] | None = None
    """How the taint is matched. The default is Equal."""
    value: LabelValue | None = None
    """The taint's value, for Equal."""
    effect: Annotated[str, OneOf("NoSchedule", "PreferNoSchedule", "NoExecute")] | None = None
    """The taint's effect. The default is every effect."""
    toleration_seconds: int | None = None
    """How long a pod stays after a NoExecute taint appears."""


class PlacementPolicy(Record, frozen=True, kw_only=True):
    """Where the pods run."""

    node_selector: Annotated[FrozenMap[LabelValue], Rule(check_label_keys)] | None = None
    """Labels that a node must have."""
    spread_across: Annotated[tuple[QualifiedName, ...], Length(0, 8), Unique()] | None = None
    """The node labels to spread the pods across, where possible. The default is nodes and zones."""
    tolerations: Annotated[tuple[Toleration, ...], Length(0, 32)] | None = None
    """The pods' tolerations."""
    priority_class_name: DNSName | None = None
    """The pods' PriorityClass."""


class ImagePolicy(Record, frozen=True, kw_only=True):
    """Which Envoy runs."""

    image: Annotated[str, Length(1, 512), Pattern(r"[!-~]+", "an image's name")] | None = None
    """An image with Envoy at /usr/local/bin/envoy. The default is the controller's envoy.image."""
    pull_policy: Annotated[str, OneOf("Always", "IfNotPresent", "Never")] | None = None
    """The image pull policy."""
    pull_secrets: Annotated[tuple[DNSName, ...], Length(0, 8), Unique()] | None = None
    """Secrets in the Gateway's namespace, for all of the pod's images."""


class ServicePolicy(Record, frozen=True, kw_only=True):
    """How traffic reaches the pods."""

    type: Annotated[str, OneOf("LoadBalancer", "NodePort", "ClusterIP")] | None = None
    """The Service's type. The default is LoadBalancer."""
    external_traffic_policy: Annotated[str, OneOf("Local", "Cluster")] | None = None
    """The default is Local, which keeps the client IP."""
    ip_families: (
        Annotated[tuple[Annotated[str, OneOf("IPv4", "IPv6")], ...], Length(1, 2), Unique()] | None
    ) = None
    """List both for dual stack. The default is the cluster's first family."""
    load_balancer_class: QualifiedName | None = None
    """The Service's load balancer class. It cannot change once the Service exists."""
    source_ranges: (
        Annotated[tuple[Annotated[str, Rule(_check_network)], ...], Length(0, 256), NOT_LEFT_EMPTY] | None
    ) = None
    """The networks that the load balancer lets in."""
    annotations: Annotated[FrozenMap[str], Rule(check_label_keys)] | None = None
    """Annotations for the Service. The class's annotations outrank the Gateway's."""


class ClientAddressPolicy(Record, frozen=True, kw_only=True):
    """How Envoy learns a client's address behind another proxy."""

    proxy_protocol: bool | None = None
    """Require a PROXY protocol header on every TCP connection."""
    trusted_hops: Annotated[int, Range(0, 16)] | None = None
    """How many proxies in front of Envoy append to X-Forwarded-For."""
    trusted_networks: Annotated[tuple[Annotated[str, Rule(_check_network)], ...], Length(0, 256)] | None = (
        None
    )
    """The networks of trusted proxies. If this is set, trustedHops is ignored."""
    header: Annotated[str, Pattern("[-A-Za-z0-9]{1,256}", "the name of a header")] | None = None
    """The header in which trusted proxies name the client. It replaces X-Forwarded-For."""


class ProtocolPolicy(Record, frozen=True, kw_only=True):
    """What clients may speak beside HTTP/1.1 and HTTP/2."""

    http3: bool | None = None
    """Serve HTTP/3 on the UDP port of each HTTPS listener, and offer it in Alt-Svc. Hosts that validate
    client certificates stay on TCP. It has no effect if clientAddressPolicy puts Envoy behind a proxy."""


class OverloadPolicy(Record, frozen=True, kw_only=True):
    """When an Envoy turns work away rather than fail."""

    max_connections: Annotated[int, Range(1)] | None = None
    """The most client connections of one pod. The default is 1000000."""
    max_heap: Size | None = None
    """Near this heap size, silent requests and the largest HTTP/2 streams are ended, and then new requests
    get 503. The default is 80% of the memory limit, or else of the node's memory."""


class DrainPolicy(Record, frozen=True, kw_only=True):
    """Sets how long connections drain when a pod stops or a listener changes."""

    delay_seconds: Annotated[int, Range(0, 3600)] | None = None
    """How long a stopping pod keeps serving while load balancers drop it. The default is 65. A rollout also
    waits this long for each new pod, up to 30 seconds."""
    timeout_seconds: Annotated[int, Range(0, 86_400)] | None = None
    """How long the pod then waits for its connections to end. The default is 60."""
    listener_seconds: Annotated[int, Range(1, 86_400)] | None = None
    """How long the connections of a removed or changed listener may go on. The default is 600."""


class TenantPolicy(Record, frozen=True, kw_only=True):
    """What the owners of this class's Gateways may choose. Only a GatewayClass's parameters can set it."""

    allow: Annotated[tuple[Annotated[str, OneOf("Image", "Scheduling", "Exposure")], ...], Unique()] = ()
    """Image allows imagePolicy. Scheduling allows tolerations, priorityClassName and replacing the class's
    nodeSelector. Exposure allows replacing the class's Service type, loadBalancerClass and sourceRanges."""
    metadata_domains: Annotated[tuple[DNSName, ...], Length(0, 64)] = ()
    """A Gateway's owner may put labels and annotations of these domains on its pods, ServiceAccount and
    Service, even if a load balancer or a DNS controller acts on them."""


class ParametersSpec(Record, frozen=True, kw_only=True):
    """A Gateway's parameters override those of its class field by field; scalingPolicy, resources,
    logFormatPolicy and the policies that name a server are replaced whole."""

    scaling_policy: ScalingPolicy | None = None
    resources: Resources | None = None
    placement_policy: PlacementPolicy | None = None
    image_policy: ImagePolicy | None = None
    service_policy: ServicePolicy | None = None
    client_address_policy: ClientAddressPolicy | None = None
    protocol_policy: ProtocolPolicy | None = None
    overload_policy: OverloadPolicy | None = None
    drain_policy: DrainPolicy | None = None
    tracing_policy: TracingPolicy | None = None
    log_format_policy: LogFormatPolicy | None = None
    access_log_policy: AccessLogPolicy | None = None
    rate_limit_service_policy: RateLimitServicePolicy | None = None
    tenant_policy: TenantPolicy | None = None

    @property
    def serves_ipv6(self) -> bool:
        return bool(self.service_policy and "IPv6" in (self.service_policy.ip_families or ()))


class GatewayParameters(Resource, frozen=True, kw_only=True):
    """GatewayParameters set how a Gateway's Envoys run. A GatewayClass or Gateway names them in
    parametersRef."""

    group = "isoline.dev"
    versions = ("v1alpha1",)
    plural = "gatewayparameters"

    spec: ParametersSpec = ParametersSpec()
