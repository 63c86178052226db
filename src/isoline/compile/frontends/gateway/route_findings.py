from collections.abc import Container, Sized
from dataclasses import dataclass, field

from isoline.api.schema.resource import Resource
from isoline.compile.findings import Findings, blockers, is_under, is_within_item
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.sidecars import MESH

RULES = ("spec", "rules")


@dataclass(slots=True)
class RouteFindings(Findings):
    """Collects while a route is built for one Gateway. An error invalidates the rule that it is in."""

    gateway: Ref | None = None
    """None for a route that is only being checked."""
    protected: Container[Origin] = ()
    """The rules that another product's policy protects."""
    unresolved: list[Finding] = field(default_factory=list)
    """For the ResolvedRefs condition."""
    ignored: list[Finding] = field(default_factory=list)
    """For the Unsupported condition."""
    uses: dict[Ref, bool] = field(default_factory=dict)
    """Policies and XBackends that bear on the route, and whether each takes effect somewhere in it."""

    @property
    def is_for_sidecars(self) -> bool:
        return self.gateway is not None and self.gateway.kind == MESH

    def read_schema_errors(self, route: Resource) -> list[Finding]:
        """Collects the errors that are inside a rule. Returns the others, which reject the whole route."""
        errors = blockers(route, "UnsupportedValue")
        self.errors = [finding for finding in errors if is_within_item(finding.origin.field, RULES)]
        return [finding for finding in errors if finding not in self.errors]

    def is_invalid(self, origin: Origin) -> bool:
        return any(is_under(finding.origin.field, origin.field) for finding in self.errors)

    def are_all_invalid(self, rules: Sized) -> bool:
        return bool(self.errors) and len({finding.origin.field[2] for finding in self.errors}) == len(rules)

    def reject(self, origin: Origin, message: str, reason: str = "UnsupportedValue") -> None:
        self.fail(origin, reason, message)

    def ignore(self, origin: Origin, message: str) -> None:
        self.ignored.append(Finding(origin, "UnsupportedValue", message))

    def use(self, ref: Ref, takes_effect: bool = True) -> None:
        self.uses[ref] = self.uses.get(ref, False) or takes_effect
