import itertools
import random

import pytest
import re2

from isoline.compile.regexes import literal_start, regex_error


@pytest.mark.parametrize(
    ("pattern", "start"),
    [
        ("/a/(b|c)", "/a/"),
        (r"/a\|[|]", "/a"),
        ("/a/(?!b|c).*", "/a/"),
        ("/a+(?i)?", "/"),
        ("/a|/b", ""),
        ("/a/(b|/c", ""),
        ("/a[(]|/b[)]", ""),
        (r"/a\(|/b\)", ""),
        (r"/a\Q(\E|/b\Q)\E", ""),
        ("/a[[:alpha:](]|/b[[:alpha:])]", ""),
        ("/a[](]|/b[])]", ""),
    ],
)
def test_the_start_is_as_long_as_is_sure(pattern, start):
    assert literal_start(pattern) == start


def test_all_that_a_regex_matches_has_its_literal_start():
    chance = random.Random(1)
    pieces = [*"ab|||(())[]^*?\\", r"\Q", r"\E", "[:alpha:]", "(?i)", "(b|a)"]
    texts = ["".join(each) for size in range(4) for each in itertools.product("abA()", repeat=size)]
    checked = 0
    for _ in range(20_000):
        pattern = "a" + "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        if "|" in pattern and (start := literal_start(pattern)) and not regex_error(pattern):
            checked += 1
            assert all(each.startswith(start) for each in filter(re2.compile(pattern).fullmatch, texts)), (
                pattern
            )
    assert checked > 300
