"""Enforces one declared constraint on a value of the right type."""

import re
from collections.abc import Callable, Iterable
from functools import partial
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
            return partial(_length, constraint)
        case Range():
            return partial(_range, constraint)
        case Pattern(regex, meaning):
            return partial(_pattern, re.compile(regex), meaning)
        case OneOf():
            return partial(_one_of, constraint)
        case Unique():
            return partial(_unique, constraint)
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


def _length(limits: Length, value: Any, path: FieldPath, problems: list[Problem], start: int) -> None:
    size, minimum, maximum = len(value), limits.minimum, limits.maximum
    if size < minimum:
        message = "must not be empty" if minimum == 1 else f"must have at least {_count(minimum, value)}"
        problems.append(Problem(path, message))
    elif maximum is not None and size > maximum:
        problems.append(Problem(path, f"must have at most {_count(maximum, value)}, not {size}"))


def _count(number: int, value: object) -> str:
    return f"{number} {'character' if isinstance(value, str) else 'item'}{'' if number == 1 else 's'}"


def _range(limits: Range, value: int, path: FieldPath, problems: list[Problem], start: int) -> None:
    if not limits.minimum <= value <= limits.maximum:
        problems.append(Problem(path, f"must be between {limits.minimum} and {limits.maximum}"))


def _pattern(
    regex: re.Pattern[str], meaning: str, value: str, path: FieldPath, problems: list[Problem], start: int
) -> None:
    if not regex.fullmatch(value):
        problems.append(Problem(path, f"must be {meaning}"))


def _one_of(choices: OneOf, value: str | int, path: FieldPath, problems: list[Problem], start: int) -> None:
    if value not in choices.values:
        names = [str(each) for each in choices.values]
        message = f"must be one of {', '.join(names)}, not {value!r:.80}"
        suggestion = nearest(value, names) if isinstance(value, str) else None
        problems.append(Problem(path, message, ProblemKind.UNKNOWN_VALUE, suggestion))


def _unique(unique: Unique, items: Any, path: FieldPath, problems: list[Problem], start: int) -> None:
    if len(items) > 1:
        steps = unique.keys if len(unique.keys) == 1 else ()
        violations = (
            ((position, *steps), f"must be unique, but {path[-1]}[{first}] has the same")
            for position, first in repeats(map(attrgetter(*unique.keys), items) if unique.keys else items)
        )
        add_violations(violations, path, problems, start)
