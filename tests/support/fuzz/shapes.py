"""Documents derived from the records, so that a new kind or field is fuzzed without a word here.

A trail names a field by its keys alone. It passes through the first item of each list.
"""

import base64
import copy
import re
import typing
from typing import NamedTuple

from isoline.api.schema.declarations import FrozenMap, Length, OneOf, Pattern, Range, Record
from isoline.api.schema.reading import Field, fields_of, unwrap
from tests.support.fuzz.words import ORDINARY, hints


class Leaf(NamedTuple):
    trail: tuple[str, ...]
    field: Field

    def __str__(self):
        return ".".join(self.trail)


def _is_a(bare, base):
    bare = typing.get_origin(bare) or bare
    return isinstance(bare, type) and issubclass(bare, base)


def element(field):
    """The type and constraints of the field's value or, for a list, of its items."""
    if typing.get_origin(field.type) is tuple:
        return unwrap(typing.get_args(field.type)[0], "")[:2]
    return field.type, field.constraints


def choices(field):
    return next((each.values for each in element(field)[1] if isinstance(each, OneOf)), ())


def leaves(record, trail=()):
    for field in fields_of(record, ""):
        bare, here = element(field)[0], (*trail, field.key)
        if _is_a(bare, Record) and fields_of(bare, ""):
            yield from leaves(bare, here)
        elif here != ("apiVersion",):
            yield Leaf(here, field)


def locate(document, trail):
    """The container of a trail's value, its key there, and the value's whole path."""
    container, key, path = {"": document}, "", ()
    for step in trail:
        container, key, path = container[key], step, (*path, step)
        if isinstance(container.get(key), list) and container[key]:
            container, key, path = container[key], 0, (*path, 0)
    return container, key, path


def changed(document, trail, value):
    document = copy.deepcopy(document)
    container, key, _ = locate(document, trail)
    container[key] = value
    return document


class Shapes:
    """Makes likely values. Whether a whole document is valid is for the compiler to say."""

    def __init__(self, random, kind, richness=0.0):
        self.random, self.kind, self.richness = random, kind, richness

    def grafted(self, document, trail):
        """A copy that has this field, and whatever the records on the way to it require."""
        return self._record(self.kind, (), trail, copy.deepcopy(document))

    def _record(self, record, at, trail=(), made=None):
        made = made if isinstance(made, dict) else {}
        fields = {field.key: field for field in fields_of(record, "")}
        for key, field in fields.items():
            needed = field.required or (key == "port" and "sectionName" not in fields)
            toggled = len(at) > 1 and self.random.random() < self.richness
            if trail and key == trail[0]:
                made[key] = self._field(field, at, trail[1:], made.get(key))
            elif key not in made and (needed or toggled):
                made[key] = self._field(field, at)
            elif toggled and not needed:
                del made[key]  # It may exclude the field that is wanted.
        self._agree(fields, made, at, trail)
        return made

    def _agree(self, fields, made, at, trail):
        """In a union, a selector such as `type: CORS` goes with the one member of that name."""
        by_word = {key.lower(): key for key in fields}
        for selector in fields.values():
            members = {by_word[str(v).lower()]: v for v in choices(selector) if str(v).lower() in by_word}
            if trail and trail[0] in members:
                made[selector.key] = members[trail[0]]
            for key, choice in members.items():
                if made.get(selector.key) != choice:
                    made.pop(key, None)
                elif key not in made:
                    made[key] = self._field(fields[key], at)

    def _field(self, field, at, trail=(), old=None):
        bare, constraints = element(field)
        at = (*at, field.key)
        if typing.get_origin(field.type) is not tuple:
            return self._value(bare, constraints, at, trail, old)
        first, *rest = old or [None]
        return [self._value(bare, constraints, at, trail, first), *rest]

    def _value(self, bare, constraints, at, trail=(), old=None):
        if _is_a(bare, Record):
            return self._record(bare, at, trail, old)
        if known := hints(self.kind.kind, at):
            fitting = [each for each in known if type(each) is bare or _is_a(bare, FrozenMap)]
            if fitting := [each for each in fitting if _fits(each, constraints)]:
                return copy.deepcopy(self.random.choice(fitting))
        if _is_a(bare, FrozenMap):
            return {"key": self._value(*unwrap(typing.get_args(bare)[0], "")[:2], (*at, "key"))}
        if bare is bytes:
            return base64.b64encode(b"bytes").decode()
        listed = next((each.values for each in constraints if isinstance(each, OneOf)), ORDINARY[bare])
        return self.random.choice([each for each in listed if _fits(each, constraints)] or listed)


def _fits(value, constraints):
    for constraint in constraints:
        match constraint:
            case OneOf(values=values) if value not in values:
                return False
            case Pattern(regex) if not re.fullmatch(regex, value):
                return False
            case Range(least, most) if not least <= value <= most:
                return False
            case Length(least, most) if not least <= len(value) <= (most or len(value)):
                return False
    return True
