"""The tokens of a valid RE2 expression."""

import functools
import re
from collections.abc import Iterator

import re2

from isoline.model.matching.matches import REGEX_OPTIONS

_TOKEN = re.compile(
    r"""(?P<quoted>\\Q.*?(?:\\E|\Z))
    | (?P<flags>\(\?[-imsU]*[:)]) | (?P<open>\((?:\?P?<\w+>)?) | (?P<close>\)) | (?P<bar>\|)
    | (?P<repeat>(?:[*+?]|\{(?:0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\})\??)
    | (?P<anchor>[$^]|\\[AzbB])
    | (?P<set>\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^]])*\]
        | \\[pPx]\{.*?\} | \\[pP]. | \\x.. | \\[0-7]{1,3} | \\. | .)""",
    re.VERBOSE | re.DOTALL,
)


def tokens(pattern: str) -> Iterator[re.Match[str]]:
    """`lastgroup` is a token's kind. Its text has a character for each byte, and a `set` matches one byte."""
    return _TOKEN.finditer(pattern.encode().decode("latin-1"))


def quoted_sets(quoted: str) -> list[str]:
    return [rf"\x{ord(each):02x}" for each in quoted[2:].removesuffix(r"\E")]


@functools.lru_cache(maxsize=1024)
def members(one_byte: str, ignore_case: bool = False) -> int:
    """The bytes that a set matches, as a bit for each."""
    if len(one_byte) == 1 and one_byte != "." and not ignore_case:
        return 1 << ord(one_byte)
    expression = re2.compile(f"(?{'i' * ignore_case}:{one_byte})".encode("latin-1"), REGEX_OPTIONS)
    return sum(1 << byte for byte in range(256) if expression.fullmatch(bytes([byte])))
