"""The automata agree with RE2, and find every way in which patterns can agree."""

import itertools
import random

import pytest

from isoline.analyze.diff.example_texts import TooComplexError, example_texts
from isoline.analyze.simulate.matching import compiled

ALPHABET = "abA1/."
DOMAIN = "[abA1/.]{0,4}"
TEXTS = ["".join(each) for length in range(5) for each in itertools.product(ALPHABET, repeat=length)]
ATOMS = [
    *"abA1/.",
    r"\.",
    r"\d",
    r"\w",
    r"\W",
    "[^/]",
    "[]a]",
    "[a-b1]",
    "[[:upper:]/]",
    r"[\]b]",
    r"\pL",
    r"\p{Lu}",
]
ATOMS += [r"\x61", r"\x{62}", r"\141", r"\Qa.\E", "^", "$", r"\b", r"\B", r"\A", r"\z", "a{,2}"]
GROUPS = ["({})", "(?:{})", "(?i:{})", "((?i){})", "(?P<name>{})", "(?s-i:{})"]
REPEATS = ["*", "+", "?", "*?", "{2}", "{0,2}", "{2,}", "{0}", "{1,2}?"]


def pattern(chance, depth=2):
    def piece():
        inner = (
            chance.choice(GROUPS).format(pattern(chance, depth - 1))
            if depth and chance.random() < 0.3
            else None
        )
        return (inner or chance.choice(ATOMS)) + (chance.choice(REPEATS) if chance.random() < 0.4 else "")

    options = ("".join(piece() for _ in range(chance.randint(0, 3))) for _ in range(chance.choice([1, 1, 2])))
    return "|".join(options)


def verdicts(patterns, text):
    return frozenset(i for i, each in enumerate(patterns) if compiled(each.encode()).fullmatch(text.encode()))


@pytest.mark.parametrize("seed", range(40))
def test_every_combination_has_a_true_example(seed):
    chance = random.Random(seed)
    patterns = tuple(chance.choice(["", "", "(?i)"]) + pattern(chance) for _ in range(4))
    found = example_texts(DOMAIN, patterns)
    assert found == {text: verdicts(patterns, text) for text in found}, patterns
    assert set(found.values()) == {verdicts(patterns, text) for text in TEXTS}, patterns


def test_examples_are_short_and_can_be_limited_to_some_patterns():
    patterns = (r"/v[0-9]+/users", "/v2/.*", "/other")
    assert list(example_texts("/.*", patterns, frozenset({0}))) == ["/v1/users", "/v2/users"]


def test_bytes_beyond_ascii_are_matched_one_by_one():
    assert example_texts("é|x", ("..", "é")) == {"x": frozenset(), "é": {0, 1}}


def test_an_explosion_is_given_up():
    with pytest.raises(TooComplexError):
        example_texts("[ab]*", (".*a.{20}",))
