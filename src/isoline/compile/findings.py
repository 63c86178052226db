"""What is wrong with an object, in a form that serves both its status and `isoline check`."""

from collections.abc import Iterable, Iterator, Sequence

from isoline.api.schema.resource import Problem, ProblemKind, Resource
from isoline.api.schema.spelling import hint
from isoline.identity import FieldPath, Ref, format_field
from isoline.model.record import Origin, Record
from isoline.model.reports import UNSUPPORTED, Condition, Finding, Severity

_MESSAGE_LIMIT = 4096

# Fields that narrow or protect. To read on past something unknown in or like one of them could widen access.
_GUARDS = frozenset(
    {"matches", "filters", "hostnames", "hostname", "parentRefs", "rules"}
    | {"allowedRoutes", "allowedListeners", "tls", "validation", "from", "to"}
)


class Flaw(Record, frozen=True):
    origin: Origin
    reason: str
    message: str
    missing: Ref | None = None

    def __str__(self) -> str:
        return f"{format_field(self.origin.field)}: {self.message}".removeprefix(": ")

    def finding(self, severity: Severity = Severity.ERROR) -> Finding:
        return Finding(severity, self.origin, self.message, self.missing, self.reason)


def failed(type_: str, flaws: Sequence[Flaw], status: bool = False) -> Condition:
    return Condition(type_, status, flaws[0].reason, summary(flaws))


def passed(type_: str, message: str) -> Condition:
    return Condition(type_, True, type_, message)


def verdict(type_: str, flaws: Sequence[Flaw], otherwise: str) -> Condition:
    return failed(type_, flaws) if flaws else passed(type_, otherwise)


def resolved_refs(unresolved: Sequence[Flaw]) -> Condition:
    return verdict("ResolvedRefs", unresolved, "All references are resolved")


def summary(parts: Iterable[object]) -> str:
    text = "; ".join(dict.fromkeys(map(str, parts)))
    return text if len(text) <= _MESSAGE_LIMIT else f"{text[: _MESSAGE_LIMIT - 3]}..."


def errors(*groups: Iterable[Flaw]) -> tuple[Finding, ...]:
    return tuple(dict.fromkeys(flaw.finding() for group in groups for flaw in group))


def warnings(*groups: Iterable[Flaw]) -> tuple[Finding, ...]:
    return tuple(dict.fromkeys(flaw.finding(Severity.WARNING) for group in groups for flaw in group))


def is_under(field: FieldPath, prefix: FieldPath) -> bool:
    return field[: len(prefix)] == prefix


def is_within_item(field: FieldPath, items: FieldPath) -> bool:
    return len(field) > len(items) and is_under(field, items)


def blockers(resource: Resource, reason: str = "Invalid") -> list[Flaw]:
    """The problems that make the part of the object that they are in unusable."""
    return [problem_flaw(resource, problem, reason) for problem in resource.problems if _blocks(problem)]


def syntax_findings(resource: Resource) -> tuple[Finding, ...]:
    return tuple(
        problem_flaw(resource, problem, "").finding(
            Severity.WARNING if problem.kind is ProblemKind.DUPLICATE_KEY else Severity.ERROR
        )
        for problem in resource.problems
    )


def unsupported(resource: Resource, ignored: Iterable[Flaw] = ()) -> Iterator[Condition]:
    """The condition that names what we do not implement, if there is any such thing."""
    reasons = {ProblemKind.UNKNOWN_FIELD: "UnknownField", ProblemKind.UNKNOWN_VALUE: "UnknownValue"}
    unknown = [
        problem_flaw(resource, each, reasons[each.kind]) for each in resource.problems if each.kind in reasons
    ]
    if flaws := [*unknown, *ignored]:
        yield failed(UNSUPPORTED, flaws, status=True)


def problem_flaw(resource: Resource, problem: Problem, reason: str) -> Flaw:
    return Flaw(Origin(resource.ref, problem.field), reason, problem.message + hint(problem.suggestion))


def _blocks(problem: Problem) -> bool:
    if problem.kind is ProblemKind.UNKNOWN_FIELD:
        enclosing = (step for step in problem.field[:-1] if step != "rules")
        return problem.suggestion in _GUARDS or not _GUARDS.isdisjoint(enclosing)
    return problem.kind is not ProblemKind.DUPLICATE_KEY
