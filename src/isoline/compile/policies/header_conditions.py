"""A test of one request header, for routes and for rate-limit descriptors."""

from isoline.api.contour.shared import HeaderCondition
from isoline.compile.findings import PolicyError
from isoline.compile.http_text import is_token
from isoline.compile.regexes import regex_error
from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.record import Origin


def header_name(origin: Origin, name: str, reason: str) -> str:
    """The name of a header to read, which may be a pseudo-header such as `:method`."""
    if not is_token(name.removeprefix(":")):
        raise PolicyError(origin, reason, "must be the name of a header")
    return name.lower()


def header_match(origin: Origin, spec: HeaderCondition, reason: str) -> ValueMatch | None:
    """None if the condition tests nothing."""
    name = header_name(origin.at("name"), spec.name, reason)
    if spec.present or spec.notpresent:
        return ValueMatch(name, ValueKind.PRESENT, "", negated=not spec.present)
    for kind, value, negated in (
        (ValueKind.CONTAINS, spec.contains, False),
        (ValueKind.CONTAINS, spec.notcontains, True),
        (ValueKind.EXACT, spec.exact, False),
        (ValueKind.EXACT, spec.notexact, True),
    ):
        if value:
            return ValueMatch(
                name, kind, value, spec.ignore_case, negated, negated and spec.treat_missing_as_empty
            )
    if spec.regex and (error := regex_error(spec.regex)):
        raise PolicyError(origin.at("regex"), reason, error)
    return ValueMatch(name, ValueKind.REGEX, spec.regex) if spec.regex else None
