"""The `Valid` condition of Contour's kinds."""

from collections.abc import Iterable
from typing import TypeVar

from isoline.api.schema.resource import ProblemKind, Resource
from isoline.compile.findings import Flaw, errors, summary, syntax_findings, unsupported, warnings
from isoline.compile.policies.faults import Remarks
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.reports import Detail, ValidityReport

R = TypeVar("R", bound=ValidityReport)

SCHEMA_FLAW = "SpecError/FieldNotValid"
_MOST_DETAILS = 64


def schema_flaws(resource: Resource) -> list[Flaw]:
    """What an API server would have refused. An unknown field counts, since it may be a protection."""
    return [
        Flaw(Origin(resource.ref, problem.field), SCHEMA_FLAW, finding.message)
        for problem, finding in zip(resource.problems, syntax_findings(resource), strict=True)
        if problem.kind is not ProblemKind.DUPLICATE_KEY
    ]


def validity(kind: type[R], resource: Resource, gateway: Ref, remarks: Remarks) -> R:
    syntax = syntax_findings(resource)
    told = {(each.origin, each.message) for each in syntax}
    others = (*errors(remarks.errors), *warnings(remarks.warnings))
    findings = (*syntax, *(each for each in others if (each.origin, each.message) not in told))
    return kind(
        gateway,
        _details(remarks.errors),
        _details(remarks.warnings),
        tuple(unsupported(resource)),
        generation=resource.metadata.generation,
        findings=tuple(dict.fromkeys(findings)),
    )


def _details(flaws: Iterable[Flaw]) -> tuple[Detail, ...]:
    details = (Detail(*flaw.reason.partition("/")[::2], summary([flaw])) for flaw in flaws)
    return tuple(dict.fromkeys(details))[:_MOST_DETAILS]
