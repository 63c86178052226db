"""Enforces one declared constraint on a value of the right type."""

import re
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from isoline.api.schema.declarations import (
    Constraint,
    Length,
    OneOf,
    Pattern,
    Problem,
    ProblemKind,
    Range,
    Rule,
    Unique,
    Violation,
    repeats,
)
from isoline.api.schema.spelling import nearest
from isoline.identity import FieldPath

Check = Callable[[Any, FieldPath, list[Problem], int], None]
"""Takes a value, its path, the problems so far, and the position of the first one inside the value."""


def compile_check(constraint: Constraint) -> Check:
    match constraint:
        case Length():
            return _length(constraint)
        case Range():
            return _range(constraint)
        case Pattern():
            return _pattern(constraint)
        case OneOf():
            return _one_of(constraint)
        case Unique():
            return _unique(constraint)
        case Rule(check):
            return lambda value, path, problems, start: add_violations(check(value), path, problems, start)


def add_violations(
    violations: Iterable[Violation], path: FieldPath, problems: list[Problem], start: int
) -> None:
    """Adds the violations, except those in a field that already has a problem."""
    reported = None
    for steps, message in violations:
        if reported is None:
            reported = {problem.field for problem in problems[start:]}
        field = path + steps
        if not any(field[:end] in reported for end in range(len(path) + 1, len(field) + 1)):
            problems.append(Problem(field, message))


def _length(limits: Length) -> Check:
    minimum, maximum = limits.minimum, limits.maximum

    def check(value: Any, path: FieldPath, problems: list[Problem], start: int) -> None:
        size = len(value)
        if size < minimum:
            message = "must not be empty" if minimum == 1 else f"must have at least {_count(minimum, value)}"
            problems.append(Problem(path, message))
        elif maximum is not None and size > maximum:
            problems.append(Problem(path, f"must have at most {_count(maximum, value)}, not {size}"))

    return check


def _count(number: int, value: object) -> str:
    return f"{number} {'character' if isinstance(value, str) else 'item'}{'' if number == 1 else 's'}"


def _range(limits: Range) -> Check:
    def check(value: int, path: FieldPath, problems: list[Problem], start: int) -> None:
        if not limits.minimum <= value <= limits.maximum:
            problems.append(Problem(path, f"must be between {limits.minimum} and {limits.maximum}"))

    return check


def _pattern(pattern: Pattern) -> Check:
    matches = re.compile(pattern.regex).fullmatch

    def check(value: str, path: FieldPath, problems: list[Problem], start: int) -> None:
        if not matches(value):
            problems.append(Problem(path, f"must be {pattern.meaning}"))

    return check


def _one_of(choices: OneOf) -> Check:
    names = [str(value) for value in choices.values]

    def check(value: str | int, path: FieldPath, problems: list[Problem], start: int) -> None:
        if value not in choices.values:
            message = f"must be one of {', '.join(names)}, not {value!r:.80}"
            suggestion = nearest(value, names) if isinstance(value, str) else None
            problems.append(Problem(path, message, ProblemKind.UNKNOWN_VALUE, suggestion))

    return check


def _unique(unique: Unique) -> Check:
    key = attrgetter(*unique.keys) if unique.keys else None
    steps = unique.keys if len(unique.keys) == 1 else ()

    def check(items: tuple[Any, ...], path: FieldPath, problems: list[Problem], start: int) -> None:
        if len(items) > 1:
            violations = (
                ((position, *steps), f"must be unique, but {path[-1]}[{first}] has the same")
                for position, first in repeats(map(key, items) if key else items)
            )
            add_violations(violations, path, problems, start)

    return check
