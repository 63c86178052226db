"""BackendTLSPolicy, XBackend and XBackendTrafficPolicy."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Self

import msgspec
from msgspec.structs import replace

from isoline.api.gateway.shared import (
    EXPERIMENTAL_GROUP,
    GROUP,
    Duration,
    Hostname,
    LocalObjectReference,
    Options,
    PreciseHostname,
    SecretObjectReference,
    SectionName,
    SessionPersistence,
    seconds,
)
from isoline.api.kubernetes.core import PortName
from isoline.api.schema.declarations import (
    EMPTY,
    AttachesTo,
    FrozenMap,
    Length,
    OneOf,
    Pattern,
    Range,
    Record,
    Rule,
    Unique,
    Violation,
    check_union,
    repeats,
)
from isoline.api.schema.names import QUALIFIED_PART, SUBDOMAIN, LabelValue, PortNumber, check_label_keys
from isoline.api.schema.resource import Resource
from isoline.identity import GATEWAY_CONTROLLER, Ref

MAX_ANCESTORS = 16

AbsoluteURI = Annotated[
    str, Length(1, 253), Pattern(r"[^:/?#]+://[\s\S]*", "an absolute URI, such as spiffe://example.com/shop")
]
WellKnownCACertificatesType = Annotated[
    str,
    Length(1, 253),
    Pattern(f"System|{SUBDOMAIN}/{QUALIFIED_PART}", "System or a name such as example.com/bundle"),
]


class _AncestorRef(msgspec.Struct):
    name: str
    kind: str = "Gateway"
    namespace: str = ""


class _Ancestor(msgspec.Struct, rename="camel"):
    ancestor_ref: _AncestorRef
    controller_name: str


class _Status(msgspec.Struct):
    ancestors: tuple[_Ancestor, ...] = ()


class Policy(Resource, frozen=True, kw_only=True):
    """What Gateway API's policies share: a `status.ancestors` that has room for only so many Gateways."""

    only_ancestors: frozenset[Ref] | None = None
    """Our entries, if `status.ancestors` is full. Otherwise None, so a status write causes no compile."""

    derived = Resource.derived | {"only_ancestors"}

    def has_room_for(self, gateway: Ref | None) -> bool:
        """The specification calls a policy unimplementable on a Gateway that its status cannot list."""
        if gateway is None or gateway.kind != "Gateway" or self.only_ancestors is None:
            return True
        return gateway in self.only_ancestors

    def with_status(self, status: bytes) -> Self:
        try:
            ancestors = msgspec.json.decode(status, type=_Status).ancestors
        except msgspec.DecodeError:
            return self
        if len(ancestors) < MAX_ANCESTORS:
            return self
        ours = (each.ancestor_ref for each in ancestors if each.controller_name == GATEWAY_CONTROLLER)
        refs = (Ref(each.kind, each.namespace or self.metadata.namespace, each.name) for each in ours)
        return replace(self, only_ancestors=frozenset(refs))


class LocalPolicyTargetReferenceWithSectionName(LocalObjectReference, frozen=True, kw_only=True):
    section_name: SectionName | None = None


def _check_targets(targets: Sequence[LocalPolicyTargetReferenceWithSectionName]) -> Iterator[Violation]:
    for position, first in repeats(targets):
        yield (position,), f"must differ from targetRefs[{first}] in its target or sectionName"
    for position, first in repeats((ref.group, ref.kind, ref.name) for ref in targets):
        if bool(targets[position].section_name) != bool(targets[first].section_name):
            yield (position,), f"has the same target as targetRefs[{first}], so both must set sectionName"


class SubjectAltName(Record, frozen=True, kw_only=True):
    type: Annotated[str, OneOf("Hostname", "URI")]
    hostname: Hostname | None = None
    uri: AbsoluteURI | None = None

    def check(self) -> Iterator[Violation]:
        return check_union(
            "type", self.type, (("Hostname", "hostname", self.hostname), ("URI", "uri", self.uri))
        )


class BackendTLSPolicyValidation(Record, frozen=True, kw_only=True):
    ca_certificate_refs: Annotated[tuple[LocalObjectReference, ...], Length(0, 8)] = ()
    well_known_ca_certificates: WellKnownCACertificatesType | None = msgspec.field(
        default=None, name="wellKnownCACertificates"
    )
    hostname: PreciseHostname
    subject_alt_names: Annotated[tuple[SubjectAltName, ...], Length(0, 5)] = ()

    def check(self) -> Iterator[Violation]:
        if bool(self.ca_certificate_refs) == bool(self.well_known_ca_certificates):
            yield (), "must have either caCertificateRefs or wellKnownCACertificates, and not both"


class BackendTLSPolicySpec(Record, frozen=True, kw_only=True):
    target_refs: Annotated[
        tuple[LocalPolicyTargetReferenceWithSectionName, ...],
        Length(1, 16),
        Rule(_check_targets),
        AttachesTo(),
    ]
    validation: BackendTLSPolicyValidation
    options: Options = EMPTY


class BackendTLSPolicy(Policy, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1", "v1alpha3")
    plural = "backendtlspolicies"

    spec: BackendTLSPolicySpec


class ExternalHostnameBackend(Record, frozen=True, kw_only=True):
    hostname: PreciseHostname

    def check(self) -> Iterator[Violation]:
        if self.hostname.endswith(".cluster.local"):
            yield ("hostname",), "must not end with .cluster.local"


class EndpointSelectorBackend(Record, frozen=True, kw_only=True):
    match_labels: Annotated[FrozenMap[LabelValue], Length(1, 64), Rule(check_label_keys)]


class BackendPort(Record, frozen=True, kw_only=True):
    """Empty if it was stored under Gateway API 1.6 and is read under 1.7, which drops the older fields."""

    number: PortNumber | None = None
    name: PortName | None = None
    """Only in Gateway API 1.6."""
    port: PortNumber | None = None
    """`number`, in Gateway API 1.6."""

    @property
    def value(self) -> int | None:
        return self.number or self.port

    def check(self) -> Iterator[Violation]:
        if self.number and self.port:
            yield ("port",), "cannot be combined with number, which replaces it"


class BackendTLS(Record, frozen=True, kw_only=True):
    mode: Annotated[str, OneOf("None", "ServerOnly", "ClientAndServer")]
    client_certificate_ref: SecretObjectReference | None = None
    validation: BackendTLSPolicyValidation | None = None

    def check(self) -> Iterator[Violation]:
        member = ("ClientAndServer", "clientCertificateRef", self.client_certificate_ref)
        return check_union("mode", self.mode, [member])


class BackendSpec(Record, frozen=True, kw_only=True):
    type: Annotated[str, OneOf("ExternalHostname", "EndpointSelector")]
    external_hostname: ExternalHostnameBackend | None = None
    endpoint_selector: EndpointSelectorBackend | None = None
    port: BackendPort
    protocol: Annotated[str, OneOf("TCP", "HTTP", "HTTP2", "HTTP11", "H2C", "MCP", "GRPC", "WSS")] | None = (
        None
    )
    tls: BackendTLS | None = None
    session_persistence: SessionPersistence | None = None

    def check(self) -> Iterator[Violation]:
        members = (
            ("ExternalHostname", "externalHostname", self.external_hostname),
            ("EndpointSelector", "endpointSelector", self.endpoint_selector),
        )
        yield from check_union("type", self.type, members)
        if self.session_persistence and self.type != "EndpointSelector":
            yield ("sessionPersistence",), "is allowed only when type is EndpointSelector"
        has_tls = self.tls is not None and self.tls.mode != "None"
        if self.protocol == "WSS" and not has_tls:
            yield ("tls",), "must be on when protocol is WSS"
        if not self.port.number:
            return  # Gateway API 1.6 lacks the rules below.
        if self.protocol == "HTTP2" and not has_tls:
            yield ("tls",), "must be on when protocol is HTTP2; H2C is HTTP/2 without TLS"
        if self.protocol == "H2C" and has_tls:
            yield ("tls",), "must be off when protocol is H2C; HTTP2 is HTTP/2 with TLS"
        if self.tls and has_tls != (self.tls.validation is not None):
            yield ("tls", "validation"), "is required unless mode is None, and is not allowed then"


def xbackend_label(name: str) -> str:
    """An XBackend's name as a label's value, which holds only 63 characters."""
    return name if len(name) <= 63 else f"{name[:46]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


class XBackend(Resource, frozen=True, kw_only=True):
    group = EXPERIMENTAL_GROUP
    versions = ("v1alpha1",)
    plural = "xbackends"

    spec: BackendSpec


class BudgetDetails(Record, frozen=True, kw_only=True):
    percent: Annotated[int, Range(0, 100)] = 20
    interval: Duration = "10s"

    def check(self) -> Iterator[Violation]:
        if (interval := seconds(self.interval)) is not None and not 1 <= interval <= 3600:
            yield ("interval",), "must be between 1s and 1h"


class RequestRate(Record, frozen=True, kw_only=True):
    count: Annotated[int, Range(1, 1_000_000)] | None = None
    interval: Duration | None = None

    def check(self) -> Iterator[Violation]:
        if (interval := seconds(self.interval)) is not None and not 0 < interval <= 3600:
            yield ("interval",), "must be over 0s and at most 1h"


class RetryConstraint(Record, frozen=True, kw_only=True):
    budget: BudgetDetails = BudgetDetails()
    min_retry_rate: RequestRate = RequestRate(count=10, interval="1s")


class BackendTrafficPolicySpec(Record, frozen=True, kw_only=True):
    target_refs: Annotated[
        tuple[LocalObjectReference, ...], Length(1, 16), Unique("group", "kind", "name"), AttachesTo()
    ]
    retry_constraint: RetryConstraint | None = None
    session_persistence: SessionPersistence | None = None


class XBackendTrafficPolicy(Policy, frozen=True, kw_only=True):
    group = EXPERIMENTAL_GROUP
    versions = ("v1alpha1",)
    plural = "xbackendtrafficpolicies"

    spec: BackendTrafficPolicySpec
