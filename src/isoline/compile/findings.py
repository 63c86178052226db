"""What is wrong with an object, in a form that serves both its status and `isoline check`."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self, TypeVar

from msgspec.structs import replace

from isoline.api.schema.resource import Problem, ProblemKind, Resource
from isoline.api.schema.spelling import hint
from isoline.identity import FieldPath, Ref
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.record import Origin
from isoline.model.reports import (
    AFFECTED,
    UNSUPPORTED,
    Condition,
    Detail,
    Finding,
    Report,
    Severity,
    ValidityReport,
    distinct,
)

IGNORED_FIELD = "SpecError/IgnoredField"
"""Reasons for Contour's kinds are `Type/Reason`, as HTTPProxy's status has them."""

_MESSAGE_LIMIT = 4096

# An unknown field inside one of these, or a misspelling of one, is an error: ignoring it may widen access.
_SENSITIVE_FIELDS = frozenset(
    {"matches", "filters", "hostnames", "hostname", "parentRefs", "rules"}
    | {"allowedRoutes", "allowedListeners", "tls", "validation", "from", "to", "routability"}
)

R = TypeVar("R", bound=ValidityReport)

FIELD_NOT_VALID = "SpecError/FieldNotValid"
_MAX_DETAILS = 64


class PolicyError(Exception):
    """Something cannot be built. The code that catches this decides how much of the object is invalid."""

    def __init__(self, origin: Origin, reason: str, message: str, missing: Ref | None = None) -> None:
        super().__init__(message)
        self.finding = Finding(origin, reason, message, missing)

    @classmethod
    def of(cls, finding: Finding, reason: str) -> Self:
        return cls(finding.origin, reason, finding.message, finding.missing)


@dataclass(slots=True)
class Findings:
    """Collects errors and warnings while an object is compiled."""

    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    def fail(self, origin: Origin, reason: str, message: str, missing: Ref | None = None) -> None:
        self.errors.append(Finding(origin, reason, message, missing))

    def warn(self, origin: Origin, reason: str, message: str) -> None:
        self.warnings.append(Finding(origin, reason, message, severity=Severity.WARNING))

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        """Ends the block at a PolicyError, and records the error."""
        try:
            yield
        except PolicyError as error:
            self.errors.append(error.finding)


def failed(type_: str, findings: Sequence[Finding], status: bool = False) -> Condition:
    return Condition(type_, status, findings[0].reason, summary(findings))


def passed(type_: str, message: str) -> Condition:
    return Condition(type_, True, type_, message)


def condition_of(type_: str, findings: Sequence[Finding], otherwise: str) -> Condition:
    return failed(type_, findings) if findings else passed(type_, otherwise)


def resolved_refs(unresolved: Sequence[Finding]) -> Condition:
    return condition_of("ResolvedRefs", unresolved, "All references are resolved")


def affected(conflicts: Iterable[Conflict]) -> tuple[Condition, ...]:
    """The condition that names the attached policies. It has only names, so most edits leave it alone."""
    names = sorted({str(each.winner.ref) for each in conflicts if each.kind is ConflictKind.ATTACHED_POLICY})
    return (
        (Condition(AFFECTED, True, "Affected", summary([f"Covered by {', '.join(names)}"])),) if names else ()
    )


def summary(parts: Iterable[object]) -> str:
    text = "; ".join(dict.fromkeys(map(str, parts)))
    return text if len(text) <= _MESSAGE_LIMIT else f"{text[: _MESSAGE_LIMIT - 3]}..."


def errors(*groups: Iterable[Finding]) -> tuple[Finding, ...]:
    return distinct(chain(*groups)) if any(groups) else ()


def warnings(*groups: Iterable[Finding]) -> tuple[Finding, ...]:
    found = [replace(each, severity=Severity.WARNING) for each in chain(*groups)]
    return distinct(found) if found else ()


def is_under(path: FieldPath, prefix: FieldPath) -> bool:
    return path[: len(prefix)] == prefix


def is_within_item(path: FieldPath, items: FieldPath) -> bool:
    return len(path) > len(items) and is_under(path, items)


def blockers(resource: Resource, reason: str = "Invalid") -> list[Finding]:
    """The problems that make the part of the object that they are in unusable."""
    return [problem_finding(resource, problem, reason) for problem in resource.problems if _blocks(problem)]


def syntax_findings(resource: Resource) -> tuple[Finding, ...]:
    return tuple(problem_finding(resource, problem, "") for problem in resource.problems)


def syntax_report(_: Ref, resource: Resource) -> Report | None:
    if not resource.problems:
        return None
    return Report(generation=resource.metadata.generation, findings=syntax_findings(resource))


def unsupported(resource: Resource, ignored: Iterable[Finding] = ()) -> Iterator[Condition]:
    """The condition that names what we do not implement, if there is any such thing."""
    reasons = {ProblemKind.UNKNOWN_FIELD: "UnknownField", ProblemKind.UNKNOWN_VALUE: "UnknownValue"}
    unknown = [
        problem_finding(resource, each, reasons[each.kind])
        for each in resource.problems
        if each.kind in reasons
    ]
    if findings := [*unknown, *ignored]:
        yield failed(UNSUPPORTED, findings, status=True)


def problem_finding(resource: Resource, problem: Problem, reason: str) -> Finding:
    severity = Severity.WARNING if problem.kind is ProblemKind.DUPLICATE_KEY else Severity.ERROR
    message = problem.message + hint(problem.suggestion)
    return Finding(Origin(resource.ref, problem.field), reason, message, severity=severity)


def _blocks(problem: Problem) -> bool:
    if problem.kind is ProblemKind.UNKNOWN_FIELD:
        enclosing = (step for step in problem.field[:-1] if step != "rules")
        return problem.suggestion in _SENSITIVE_FIELDS or not _SENSITIVE_FIELDS.isdisjoint(enclosing)
    return problem.kind is not ProblemKind.DUPLICATE_KEY


def schema_errors(resource: Resource, reason: str = FIELD_NOT_VALID) -> list[Finding]:
    """What an API server would have refused. An unknown field counts, since it may be a protection."""
    return [
        problem_finding(resource, problem, reason)
        for problem in resource.problems
        if problem.kind is not ProblemKind.DUPLICATE_KEY
    ]


def validity(kind: type[R], resource: Resource, gateway: Ref, findings: Findings) -> R:
    """The report of one of Contour's kinds, with its `Valid` condition."""
    syntax = syntax_findings(resource)
    reported = {(each.origin, each.message) for each in syntax}
    others = (*errors(findings.errors), *warnings(findings.warnings))
    merged = (*syntax, *(each for each in others if (each.origin, each.message) not in reported))
    return kind(
        gateway,
        _details(findings.errors),
        _details(findings.warnings),
        tuple(unsupported(resource)),
        generation=resource.metadata.generation,
        findings=distinct(merged),
    )


def _details(findings: Iterable[Finding]) -> tuple[Detail, ...]:
    details = (Detail(*finding.reason.partition("/")[::2], summary([finding])) for finding in findings)
    return tuple(dict.fromkeys(details))[:_MAX_DETAILS]
