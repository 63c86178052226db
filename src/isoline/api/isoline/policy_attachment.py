"""What a RoutePolicy attaches to, and its status there. The docstrings are the CRD's descriptions."""

from collections.abc import Iterator
from typing import Annotated

from isoline.api.contour.status import Condition
from isoline.api.gateway.shared import GROUP, ObjectName, ReferencedName, SectionName
from isoline.api.schema.declarations import Length, OneOf, Record, Unique, Violation
from isoline.api.schema.names import DNSLabel

LISTENER_OWNERS = ("Gateway", "ListenerSet")
TARGET_KINDS = (*LISTENER_OWNERS, "HTTPRoute", "GRPCRoute")


class TargetReference(Record, frozen=True, kw_only=True):
    """An object of the policy's namespace."""

    group: Annotated[str, OneOf(GROUP)] = GROUP
    """The object's API group."""
    kind: Annotated[str, OneOf(*TARGET_KINDS)]
    """The object's kind."""
    name: ReferencedName
    """The object's name."""
    section_name: SectionName | None = None
    """The name of one listener or rule. The default is all of them."""


class PolicyException(Record, frozen=True, kw_only=True):
    """A part of a target that the policy does not cover."""

    kind: Annotated[str, OneOf(*TARGET_KINDS, "TLSRoute", "TCPRoute", "UDPRoute", "HTTPProxy", "Ingress")]
    """The object's kind."""
    namespace: DNSLabel | None = None
    """The object's namespace. The default is the policy's."""
    name: ObjectName
    """The object's name."""
    section_name: SectionName | None = None
    """The name of one listener or rule. The default is all of them."""

    def check(self) -> Iterator[Violation]:
        if self.section_name and self.kind not in TARGET_KINDS:
            yield ("sectionName",), f"is only for the kinds {', '.join(TARGET_KINDS)}"


class AncestorReference(Record, frozen=True, kw_only=True):
    """A Gateway, or a target that leads to none."""

    group: str = GROUP
    """The object's API group."""
    kind: str = "Gateway"
    """The object's kind."""
    namespace: str = ""
    """The object's namespace."""
    name: str
    """The object's name."""


class AncestorStatus(Record, frozen=True, kw_only=True):
    """The policy's state on one Gateway."""

    ancestor_ref: AncestorReference
    controller_name: str
    """The controller that wrote this entry."""
    conditions: Annotated[tuple[Condition, ...], Length(0, 8), Unique("type")] = ()
    """Accepted, ResolvedRefs, isoline.dev/Ready, and Conflicted if an older policy overrules it."""
