"""The `Valid` condition of Contour's kinds."""

from collections.abc import Iterable
from typing import TypeVar

from isoline.api.schema.resource import ProblemKind, Resource
from isoline.compile.findings import (
    Findings,
    errors,
    problem_finding,
    summary,
    syntax_findings,
    unsupported,
    warnings,
)
from isoline.identity import Ref
from isoline.model.reports import Detail, Finding, ValidityReport, distinct

R = TypeVar("R", bound=ValidityReport)

FIELD_NOT_VALID = "SpecError/FieldNotValid"
_MOST_DETAILS = 64


def schema_errors(resource: Resource) -> list[Finding]:
    """What an API server would have refused. An unknown field counts, since it may be a protection."""
    return [
        problem_finding(resource, problem, FIELD_NOT_VALID)
        for problem in resource.problems
        if problem.kind is not ProblemKind.DUPLICATE_KEY
    ]


def validity(kind: type[R], resource: Resource, gateway: Ref, findings: Findings) -> R:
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
    return tuple(dict.fromkeys(details))[:_MOST_DETAILS]
