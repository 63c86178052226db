"""GatewayClass, Gateway and ListenerSet."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

import msgspec

from isoline.api.gateway.filters import ListenerFilters
from isoline.api.gateway.shared import (
    GROUP,
    GatewayDefaultScope,
    Group,
    Hostname,
    Kind,
    LocalObjectReference,
    ObjectName,
    ObjectReference,
    Options,
    ParentGatewayReference,
    SecretObjectReference,
    SectionName,
)
from isoline.api.kubernetes.core import LabelSelector
from isoline.api.schema.declarations import (
    EMPTY,
    AttachesTo,
    FrozenMap,
    Length,
    OneOf,
    Pattern,
    Record,
    Rule,
    Unique,
    Violation,
    repeats,
)
from isoline.api.schema.names import (
    SUBDOMAIN,
    WILDCARD_DNS_NAME,
    LabelValue,
    PortNumber,
    check_label_keys,
    ip_version,
)
from isoline.api.schema.resource import Resource

_DOMAIN_PATH = rf"{SUBDOMAIN}/[A-Za-z0-9/\-._~%!$&'()*+,;=:]+"

GatewayController = Annotated[
    str, Length(1, 253), Pattern(_DOMAIN_PATH, "a domain and a path, such as example.com/controller")
]
ProtocolType = Annotated[
    str,
    Length(1, 255),
    Pattern(
        rf"[a-zA-Z0-9](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?|{SUBDOMAIN}/[A-Za-z0-9]+",
        "a protocol name, such as HTTP or example.com/custom",
    ),
]
AddressType = Annotated[
    str,
    Length(1, 253),
    Pattern(
        f"Hostname|IPAddress|NamedAddress|{_DOMAIN_PATH}",
        "IPAddress, Hostname, NamedAddress or a name such as example.com/custom",
    ),
]


class GatewayClassSpec(Record, frozen=True, kw_only=True):
    controller_name: GatewayController
    parameters_ref: ObjectReference | None = None
    description: Annotated[str, Length(0, 64)] | None = None


class GatewayClass(Resource, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1", "v1beta1")
    plural = "gatewayclasses"
    namespaced = False

    spec: GatewayClassSpec


class RouteNamespaces(Record, frozen=True, kw_only=True):
    from_: Annotated[str, OneOf("All", "Selector", "Same")] = msgspec.field(default="Same", name="from")
    """Allows all namespaces, the namespaces that selector picks, or only the same namespace."""
    selector: LabelSelector | None = None


class RouteGroupKind(Record, frozen=True, kw_only=True):
    group: Group = GROUP
    kind: Kind


class AllowedRoutes(Record, frozen=True, kw_only=True):
    namespaces: RouteNamespaces = RouteNamespaces()
    kinds: Annotated[tuple[RouteGroupKind, ...], Length(0, 8)] = ()


SELF_SIGNED_OPTION = "isoline.dev/self-signed"
"""A listener with no certificateRefs uses a certificate that isoline makes."""
FALLBACK_OPTION = "isoline.dev/allow-fallback"
"""The listener's hosts are also served over the connections of the port's listener that has no hostname."""


class ListenerTLSConfig(Record, frozen=True, kw_only=True):
    mode: Annotated[str, OneOf("Terminate", "Passthrough")] = "Terminate"
    certificate_refs: Annotated[tuple[SecretObjectReference, ...], Length(0, 64)] = ()
    options: Options = EMPTY

    def check(self) -> Iterator[Violation]:
        if self.mode == "Terminate" and not self.certificate_refs and not self.options:
            yield ("certificateRefs",), "is required when mode is Terminate and there are no options"


class Listener(Record, frozen=True, kw_only=True):
    """A listener of a Gateway or of a ListenerSet."""

    name: SectionName
    hostname: Hostname | None = None
    port: PortNumber
    protocol: ProtocolType
    tls: ListenerTLSConfig | None = None
    allowed_routes: AllowedRoutes = AllowedRoutes()
    filters: ListenerFilters | None = None

    def check(self) -> Iterator[Violation]:
        if self.protocol not in ("HTTP", "HTTPS") and self.filters is not None:
            yield ("filters",), "is allowed only when protocol is HTTP or HTTPS"
        if self.protocol in ("HTTP", "TCP", "UDP") and self.tls is not None:
            yield ("tls",), f"is not allowed when protocol is {self.protocol}"
        if self.protocol == "HTTPS" and self.tls is not None and self.tls.mode != "Terminate":
            yield ("tls", "mode"), "must be Terminate when protocol is HTTPS"
        if self.protocol == "TLS" and self.tls is None:
            yield ("tls",), "is required when protocol is TLS"
        if self.protocol in ("TCP", "UDP") and self.hostname:
            yield ("hostname",), f"is not allowed when protocol is {self.protocol}"


def _check_listeners_differ(listeners: Sequence[Listener]) -> Iterator[Violation]:
    keys = ((each.port, each.protocol, each.hostname) if each.port else None for each in listeners)
    for position, first in repeats(keys):
        yield (position,), f"must differ from listeners[{first}] in port, protocol or hostname"


Listeners = Annotated[tuple[Listener, ...], Length(1, 64), Unique("name"), Rule(_check_listeners_differ)]


def _check_routability(value: str) -> Iterator[Violation]:
    domain, _, path = value.partition("/")
    is_prefixed = path and re.fullmatch(SUBDOMAIN, domain) and not f".{domain}".endswith(".k8s.io")
    if value not in ("", "Cluster") and not is_prefixed:
        yield (), "must be empty, Cluster, or a name such as example.com/vpc that is not under k8s.io"


class GatewaySpecAddress(Record, frozen=True, kw_only=True):
    type: AddressType = "IPAddress"
    value: Annotated[str, Length(0, 253)] | None = None
    routability: Annotated[str, Length(0, 253), Rule(_check_routability)] = ""

    def check(self) -> Iterator[Violation]:
        if self.value is None:
            return
        if self.type == "IPAddress" and ip_version(self.value) is None:
            yield ("value",), "must be an IPv4 or IPv6 address when type is IPAddress"
        if self.type == "Hostname" and not re.fullmatch(WILDCARD_DNS_NAME.regex, self.value):
            yield ("value",), f"must be {WILDCARD_DNS_NAME.meaning}"


def _check_addresses_differ(addresses: Sequence[GatewaySpecAddress]) -> Iterator[Violation]:
    keys = (
        (each.type, each.value) if each.value and each.type in ("IPAddress", "Hostname") else None
        for each in addresses
    )
    for position, first in repeats(keys):
        yield (position, "value"), f"must be unique, but addresses[{first}] has the same"


class GatewayInfrastructure(Record, frozen=True, kw_only=True):
    labels: Annotated[FrozenMap[LabelValue], Length(0, 8), Rule(check_label_keys)] = EMPTY
    annotations: Annotated[Options, Rule(check_label_keys)] = EMPTY
    parameters_ref: LocalObjectReference | None = None


class ListenerNamespaces(Record, frozen=True, kw_only=True):
    from_: Annotated[str, OneOf("All", "Selector", "Same", "None")] = msgspec.field(
        default="None", name="from"
    )
    selector: LabelSelector | None = None


class AllowedListeners(Record, frozen=True, kw_only=True):
    namespaces: ListenerNamespaces = ListenerNamespaces()


class FrontendTLSValidation(Record, frozen=True, kw_only=True):
    ca_certificate_refs: Annotated[tuple[ObjectReference, ...], Length(1, 16)]
    mode: Annotated[str, OneOf("AllowValidOnly", "AllowInsecureFallback")] = "AllowValidOnly"


class TLSConfig(Record, frozen=True, kw_only=True):
    validation: FrontendTLSValidation | None = None


class TLSPortConfig(Record, frozen=True, kw_only=True):
    port: PortNumber
    tls: TLSConfig


class FrontendTLSConfig(Record, frozen=True, kw_only=True):
    default: TLSConfig
    per_port: Annotated[tuple[TLSPortConfig, ...], Length(0, 64), Unique("port")] = ()


class GatewayBackendTLS(Record, frozen=True, kw_only=True):
    client_certificate_ref: SecretObjectReference | None = None


class GatewayTLSConfig(Record, frozen=True, kw_only=True):
    backend: GatewayBackendTLS | None = None
    frontend: FrontendTLSConfig | None = None


class GatewaySpec(Record, frozen=True, kw_only=True):
    gateway_class_name: ObjectName
    listeners: Listeners
    addresses: Annotated[tuple[GatewaySpecAddress, ...], Length(0, 16), Rule(_check_addresses_differ)] = ()
    infrastructure: GatewayInfrastructure | None = None
    allowed_listeners: AllowedListeners | None = None
    tls: GatewayTLSConfig | None = None
    default_scope: GatewayDefaultScope | None = None


class Gateway(Resource, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1", "v1beta1")
    plural = "gateways"
    kept_labels = ("",)  # Another product's policy can select it by them.

    spec: GatewaySpec


class ListenerSetSpec(Record, frozen=True, kw_only=True):
    parent_ref: Annotated[ParentGatewayReference, AttachesTo()]
    listeners: Listeners


class ListenerSet(Resource, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1",)
    plural = "listenersets"
    kept_labels = ("",)  # Another product's policy can select it by them.

    spec: ListenerSetSpec
