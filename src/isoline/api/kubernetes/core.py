"""Label selectors, and the fields that we use of Kubernetes' own kinds."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Self

import msgspec
from msgspec.structs import replace

from isoline.api.schema.declarations import (
    EMPTY,
    FrozenMap,
    IntOrString,
    Length,
    OneOf,
    Pattern,
    Range,
    Record,
    Unique,
    Value,
    Violation,
)
from isoline.api.schema.names import DNS_LABEL, DNS_NAME, LABEL, SUBDOMAIN, PortNumber, ip_version
from isoline.api.schema.resource import ObjectMeta, Resource

SERVICE_NAME_LABEL = "kubernetes.io/service-name"
XBACKEND_LABEL = "isoline.dev/xbackend"
"""On the Service that finds an XBackend's pods. Kubernetes copies it to that Service's EndpointSlices."""
NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"

Protocol = Annotated[str, OneOf("TCP", "UDP", "SCTP")]
PortName = Annotated[str, Length(0, 63), Pattern(f"(?:{LABEL})?", DNS_LABEL.meaning)]


class LabelSelectorRequirement(Record, frozen=True, kw_only=True):
    key: str
    """The label's key."""
    operator: Annotated[str, OneOf("In", "NotIn", "Exists", "DoesNotExist")]
    """How it is tested."""
    values: tuple[str, ...] = ()
    """The values for In and NotIn."""

    def check(self) -> Iterator[Violation]:
        if self.operator in ("In", "NotIn") and not self.values:
            yield ("values",), f"is required when operator is {self.operator}"
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            yield ("values",), f"must be empty when operator is {self.operator}"

    def matches(self, labels: Mapping[str, str]) -> bool:
        """A malformed requirement matches nothing, so that a typo never widens a selection."""
        if not self.key:
            return False
        match self.operator, bool(self.values):
            case "In", True:
                return labels.get(self.key) in self.values
            case "NotIn", True:
                return labels.get(self.key) not in self.values
            case "Exists", False:
                return self.key in labels
            case "DoesNotExist", False:
                return self.key not in labels
        return False


class LabelSelector(Record, frozen=True, kw_only=True):
    """Picks objects by their labels."""

    match_labels: FrozenMap[str] = EMPTY
    """Labels that they must have."""
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()
    """Tests that they must all pass."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        """An empty selector matches everything."""
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )


def _check_name_is_label(metadata: ObjectMeta) -> Iterator[Violation]:
    if "." in metadata.name or len(metadata.name) > 63:
        yield ("metadata", "name"), "must have no dots and at most 63 characters"


class Namespace(Resource, frozen=True, kw_only=True):
    group = ""
    versions = ("v1",)
    plural = "namespaces"
    namespaced = False
    kept_labels = ("",)
    ignored = Resource.ignored | {"spec"}

    def check(self) -> Iterator[Violation]:
        return _check_name_is_label(self.metadata)

    def normalized(self) -> Self:
        labels = FrozenMap({**self.metadata.labels, NAMESPACE_NAME_LABEL: self.metadata.name})
        return replace(self, metadata=replace(self.metadata, labels=labels))


class ServicePort(Record, frozen=True, kw_only=True):
    name: PortName = ""
    port: PortNumber
    protocol: Protocol = "TCP"
    app_protocol: str | None = None
    target_port: IntOrString = IntOrString()

    ignored = frozenset({"nodePort"})
    default_if_empty = frozenset({"protocol"})


class ServiceSpec(Record, frozen=True, kw_only=True):
    type: Annotated[str, OneOf("ClusterIP", "NodePort", "LoadBalancer", "ExternalName")] = "ClusterIP"
    cluster_ip: str = msgspec.field(default="", name="clusterIP")
    cluster_ips: tuple[str, ...] = msgspec.field(default=(), name="clusterIPs")
    external_name: Annotated[str, Length(0, 254), Pattern(rf"(?:{SUBDOMAIN}\.?)?", DNS_NAME.meaning)] = ""
    ports: Annotated[tuple[ServicePort, ...], Unique("name"), Unique("port", "protocol")] = ()
    ip_families: tuple[Annotated[str, OneOf("IPv4", "IPv6")], ...] = ()
    traffic_distribution: str = ""

    ignored = frozenset(
        {"selector", "externalIPs", "ipFamilyPolicy", "publishNotReadyAddresses"}
        | {"sessionAffinity", "sessionAffinityConfig", "healthCheckNodePort"}
        | {"externalTrafficPolicy", "internalTrafficPolicy", "allocateLoadBalancerNodePorts"}
        | {"loadBalancerIP", "loadBalancerClass", "loadBalancerSourceRanges"}
    )
    default_if_empty = frozenset({"type"})

    def check(self) -> Iterator[Violation]:
        if self.type == "ExternalName" and not self.external_name:
            yield ("externalName",), "is required when type is ExternalName"
        if self.cluster_ip not in ("", "None") and ip_version(self.cluster_ip) is None:
            yield ("clusterIP",), "must be an IP address or None"
        for position, address in enumerate(self.cluster_ips):
            if address != "None" and ip_version(address) is None:
                yield ("clusterIPs", position), "must be an IP address or None"


class Service(Resource, frozen=True, kw_only=True):
    group = ""
    versions = ("v1",)
    plural = "services"
    kept_annotations = ("projectcontour.io/",)

    spec: ServiceSpec = ServiceSpec()

    def check(self) -> Iterator[Violation]:
        return _check_name_is_label(self.metadata)


class EndpointConditions(Record, frozen=True, kw_only=True):
    """Kubernetes tells consumers to read an absent condition as these defaults."""

    ready: bool = True
    serving: bool = True
    terminating: bool = False


class Endpoint(Record, frozen=True, kw_only=True):
    addresses: Annotated[tuple[str, ...], Length(1, 100)]
    conditions: EndpointConditions = EndpointConditions()
    zone: str = ""

    ignored = frozenset({"hostname", "nodeName", "targetRef", "hints", "deprecatedTopology"})


class EndpointPort(Record, frozen=True, kw_only=True):
    name: PortName = ""
    port: Annotated[int, Range(0, 65535)] | None = None
    protocol: Protocol = "TCP"
    app_protocol: str | None = None


class EndpointSlice(Resource, frozen=True, kw_only=True):
    group = "discovery.k8s.io"
    versions = ("v1",)
    plural = "endpointslices"
    derived = Resource.derived | {"service_name", "xbackend"}

    address_type: Annotated[str, OneOf("IPv4", "IPv6", "FQDN")]
    endpoints: tuple[Endpoint, ...] = ()
    ports: Annotated[tuple[EndpointPort, ...], Unique("name")] = ()
    service_name: str | None = None
    xbackend: str | None = None
    """The values of two labels. A map of them would be the largest part of most slices."""

    def normalized(self) -> Self:
        labels = self.metadata.labels
        return replace(self, service_name=labels.get(SERVICE_NAME_LABEL), xbackend=labels.get(XBACKEND_LABEL))

    def check(self) -> Iterator[Violation]:
        for i, endpoint in enumerate(self.endpoints):
            for j, address in enumerate(endpoint.addresses):
                if not self._fits(address):
                    yield ("endpoints", i, "addresses", j), f"must be an {self.address_type} address"

    def _fits(self, address: str) -> bool:
        match self.address_type:
            case "IPv4":
                return ip_version(address) == 4
            case "IPv6":
                return ip_version(address) == 6
            case "FQDN":
                return len(address) <= 254 and re.fullmatch(rf"{SUBDOMAIN}\.?", address) is not None
        return True


UNREAD_SECRET_TYPES = (
    "bootstrap.kubernetes.io/token",
    "helm.sh/release.v1",
    "kubernetes.io/dockercfg",
    "kubernetes.io/dockerconfigjson",
    "kubernetes.io/service-account-token",
)
"""The controller does not even watch these, so they count as absent from files too."""


class SecretData(FrozenMap[Value]):
    """A mapping that prints only its keys."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<secret {sorted(self)}>"


class Secret(Resource, frozen=True, kw_only=True):
    group = ""
    versions = ("v1",)
    plural = "secrets"
    ignored = Resource.ignored | {"immutable"}
    default_if_empty = frozenset({"type"})

    type: str = "Opaque"
    data: SecretData[bytes] = SecretData()
    string_data: SecretData[str] = SecretData()
    """Empty once decoded: its entries move to `data`."""

    def normalized(self) -> Self:
        written = {key: text.encode(errors="replace") for key, text in self.string_data.items()}
        return replace(self, data=SecretData(self.data | written), string_data=SecretData())


class ConfigMap(Resource, frozen=True, kw_only=True):
    group = ""
    versions = ("v1",)
    plural = "configmaps"
    ignored = Resource.ignored | {"immutable"}

    data: FrozenMap[str] = EMPTY
    binary_data: FrozenMap[bytes] = EMPTY

    def entries(self) -> dict[str, bytes]:
        """kubectl files a value under `data` or `binaryData` by whether it happens to be UTF-8."""
        return {key: text.encode(errors="replace") for key, text in self.data.items()} | self.binary_data
