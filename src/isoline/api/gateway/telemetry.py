"""XTelemetryPolicy."""

from collections.abc import Iterator
from typing import Annotated

from isoline.api.gateway.backends import Policy
from isoline.api.gateway.filters import Fraction, HTTPHeader
from isoline.api.gateway.shared import (
    EXPERIMENTAL_GROUP,
    BackendObjectReference,
    HeaderName,
    LocalObjectReference,
)
from isoline.api.schema.declarations import (
    AttachesTo,
    Length,
    OneOf,
    Pattern,
    Record,
    Unique,
    Violation,
    check_union,
)

_WORD = "[a-zA-Z0-9_.:/-]+"
_NAME = Pattern(_WORD, "letters, digits and _.:/-")
_WORDS = Pattern(f"{_WORD}(?: {_WORD})*", "words of letters, digits and _.:/-, with one space between them")
_KEY = Pattern("[a-z0-9_.-]+", "an OpenTelemetry attribute, such as http.request.method")

Mode = Annotated[str, OneOf("Enabled", "Disabled", "ImplementationDefault")]


def _only_when_enabled(mode: str, **fields: object) -> Iterator[Violation]:
    for key, value in fields.items():
        if value and mode != "Enabled":
            yield (key,), "is allowed only when mode is Enabled"


class Attribute(Record, frozen=True, kw_only=True):
    name: Annotated[str, Length(1, 256), _NAME]
    source_type: Annotated[str, OneOf("Header", "Literal", "Attribute")]
    header_name: HeaderName | None = None
    literal_value: Annotated[str, Length(1, 1024)] | None = None
    attribute_key: Annotated[str, Length(1, 256), _KEY] | None = None

    def check(self) -> Iterator[Violation]:
        members = (
            ("Header", "headerName", self.header_name),
            ("Literal", "literalValue", self.literal_value),
            ("Attribute", "attributeKey", self.attribute_key),
        )
        return check_union("sourceType", self.source_type, members)


class ParentBasedSampling(Record, frozen=True, kw_only=True):
    mode: Mode = "ImplementationDefault"
    sampling_rate: Fraction | None = None

    def check(self) -> Iterator[Violation]:
        return _only_when_enabled(self.mode, samplingRate=self.sampling_rate)


class TracingProvider(Record, frozen=True, kw_only=True):
    backend_ref: BackendObjectReference
    headers: Annotated[tuple[HTTPHeader, ...], Length(0, 16), Unique("name")] = ()


class TracingConfig(Record, frozen=True, kw_only=True):
    mode: Mode = "ImplementationDefault"
    provider: TracingProvider | None = None
    sampling_rate: Fraction | None = None
    parent_based_sampling: ParentBasedSampling | None = None
    service_name: Annotated[str, Length(1, 253), _NAME] | None = None
    span_name: Annotated[str, Length(1, 256), _WORDS] | None = None
    attributes: Annotated[tuple[Attribute, ...], Unique("name")] = ()

    def check(self) -> Iterator[Violation]:
        yield from check_union("mode", self.mode, [("Enabled", "provider", self.provider)])
        yield from _only_when_enabled(
            self.mode,
            samplingRate=self.sampling_rate,
            parentBasedSampling=self.parent_based_sampling,
            serviceName=self.service_name,
            spanName=self.span_name,
            attributes=self.attributes,
        )


class TelemetryPolicySpec(Record, frozen=True, kw_only=True):
    target_refs: Annotated[tuple[LocalObjectReference, ...], Length(1, 16), AttachesTo()]
    tracing: TracingConfig | None = None

    def check(self) -> Iterator[Violation]:
        if self.tracing is None:
            yield ("tracing",), "is required"


class XTelemetryPolicy(Policy, frozen=True, kw_only=True):
    group = EXPERIMENTAL_GROUP
    versions = ("v1alpha1",)
    plural = "xtelemetrypolicies"

    spec: TelemetryPolicySpec
