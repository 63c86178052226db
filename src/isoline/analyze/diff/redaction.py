"""Takes the credentials that rules match on out of a difference."""

import re

from msgspec.structs import replace

from isoline.analyze.diff.differences import Difference, Side
from isoline.model.matching.matches import ValueMatch
from isoline.model.redaction import REDACTED, names_a_credential

_PARAMETER = re.compile(r"(?<=[?&])([^\s&=?]+)=[^\s&]*[^\s&,]")


def redacted(difference: Difference) -> Difference:
    if example := difference.example:
        headers = tuple((name, _value(name, value)) for name, value in example.headers)
        example = replace(example, headers=headers, target=_in_queries(example.target))
    changes = tuple(  # A redirect repeats the example's query.
        replace(each, old=each.old and _in_queries(each.old), new=each.new and _in_queries(each.new))
        for each in difference.changes
    )
    return replace(
        difference, old=_side(difference.old), new=_side(difference.new), changes=changes, example=example
    )


def _side(side: Side) -> Side:
    match = side.match
    return replace(side, match=replace(match, headers=_tests(match.headers), query=_tests(match.query)))


def _tests(tests: tuple[ValueMatch, ...]) -> tuple[ValueMatch, ...]:
    return tuple(replace(each, value=_value(each.name, each.value)) for each in tests)


def _in_queries(text: str) -> str:
    return _PARAMETER.sub(
        lambda found: f"{found[1]}={REDACTED}" if names_a_credential(found[1]) else found[0], text
    )


def _value(name: str, value: str) -> str:
    return REDACTED if value and names_a_credential(name) else value
