"""The findings and the status that the compiler produces for each object."""

import enum
from collections.abc import Hashable, Iterable

from isoline.identity import Ref, format_field
from isoline.model.record import Origin, Record

READY = "isoline.dev/Ready"
UNSUPPORTED = "isoline.dev/Unsupported"
AFFECTED = "isoline.dev/RoutePolicyAffected"


class Severity(enum.StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Finding(Record, frozen=True):
    """An error or a warning about one field of one object."""

    origin: Origin
    reason: str
    """As in a status condition. Empty for a finding that no status shows."""
    message: str
    missing: Ref | None = None
    """An object that was named and not found, so that a similar name can be suggested."""
    severity: Severity = Severity.ERROR

    @property
    def code(self) -> str:
        """What code tests, in place of the message: the reason, without the `Type/` of Contour's kinds."""
        return self.reason.rpartition("/")[2]

    @property
    def key(self) -> Hashable:
        """All but the reason. Status can give one error several reasons, but a person is told of it once."""
        return self.origin, self.message, self.missing, self.severity

    def __str__(self) -> str:
        return f"{format_field(self.origin.field)}: {self.message}".removeprefix(": ")


def warning(origin: Origin, message: str, missing: Ref | None = None) -> Finding:
    """A warning that no status shows."""
    return Finding(origin, "", message, missing, Severity.WARNING)


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The first finding with each `key`."""
    first: dict[Hashable, Finding] = {}
    for each in findings:
        first.setdefault(each.key, each)
    return tuple(first.values())


class Condition(Record, frozen=True):
    type: str
    status: bool
    reason: str
    message: str


class Report(Record, frozen=True, kw_only=True):
    """Objects whose status we write have a subclass. The base class has only findings."""

    generation: int
    findings: tuple[Finding, ...] = ()


class ClassReport(Report, frozen=True):
    conditions: tuple[Condition, ...]
    features: tuple[str, ...]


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
    """The listeners that the route is attached to, but that serve nothing yet."""
    other_gateways: tuple[Ref, ...] = ()
    """A parent route can lead to several."""


class RouteReport(Report, frozen=True):
    parents: tuple[ParentReport, ...]


class PolicyReport(Report, frozen=True):
    ancestors: tuple[ParentReport, ...]


class RoutePolicyReport(Report, frozen=True):
    conditions: tuple[Condition, ...]
    """Those that are the same on every Gateway."""
    ancestors: tuple[ParentReport, ...]
    closes_listeners: bool = False
    """It targets a Gateway or a ListenerSet of ours, and has a protection that cannot be built there."""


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
    others: tuple[Condition, ...] = ()
    """The conditions besides `Valid`."""


class ExtensionReport(ValidityReport, frozen=True):
    pass


class HTTPProxyReport(ValidityReport, frozen=True):
    orphaned: bool = False
