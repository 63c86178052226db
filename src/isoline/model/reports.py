"""What the compiler has to say about each object."""

import enum

from msgspec.structs import astuple

from isoline.identity import Ref
from isoline.model.record import Origin, Record

READY = "isoline.dev/Ready"
UNSUPPORTED = "isoline.dev/Unsupported"


class Severity(enum.StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Finding(Record, frozen=True, eq=False):
    severity: Severity
    origin: Origin
    message: str
    missing: Ref | None = None
    """An object that was named and not found, so that a similar name can be suggested."""
    reason: str = ""
    """As in status. One fault can have several, so findings that differ in it alone are equal."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Finding) and astuple(self)[:-1] == astuple(other)[:-1]

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.origin, self.message))


class Condition(Record, frozen=True):
    type: str
    status: bool
    reason: str
    message: str


class Report(Record, frozen=True, kw_only=True):
    """An object of ours has one of the subclasses. This class alone carries findings and no status."""

    generation: int
    findings: tuple[Finding, ...] = ()


class ClassReport(Report, frozen=True):
    conditions: tuple[Condition, ...]
    features: tuple[str, ...]


class ConditionsReport(Report, frozen=True):
    """For a RoutePolicy, which is the same on every Gateway."""

    conditions: tuple[Condition, ...]


class ListenerReport(Record, frozen=True):
    name: str
    kinds: tuple[str, ...]
    attached_routes: int
    conditions: tuple[Condition, ...]


class GatewayReport(Report, frozen=True):
    """For a Gateway or a ListenerSet."""

    gateway: Ref
    conditions: tuple[Condition, ...]
    listeners: tuple[ListenerReport, ...]
    attached_sets: int | None = None


class Parent(Record, frozen=True):
    """A reference to a parent, as the object wrote it."""

    kind: str
    name: str
    namespace: str | None = None
    section: str | None = None
    port: int | None = None


class ParentReport(Record, frozen=True):
    parent: Parent
    gateway: Ref
    conditions: tuple[Condition, ...]
    idle_listeners: tuple[str, ...] = ()
    """Those that the route is attached to, but that serve nothing yet."""
    other_gateways: tuple[Ref, ...] = ()
    """A parent route can lead to several."""


class RouteReport(Report, frozen=True):
    parents: tuple[ParentReport, ...]


class PolicyReport(Report, frozen=True):
    ancestors: tuple[ParentReport, ...]


class IngressReport(Report, frozen=True):
    gateway: Ref


class Detail(Record, frozen=True):
    type: str
    reason: str
    message: str


class ValidityReport(Report, frozen=True):
    """For the kinds whose status is one `Valid` condition."""

    gateway: Ref
    errors: tuple[Detail, ...] = ()
    warnings: tuple[Detail, ...] = ()
    unsupported: tuple[Condition, ...] = ()


class ExtensionReport(ValidityReport, frozen=True):
    pass


class HTTPProxyReport(ValidityReport, frozen=True):
    orphaned: bool = False
