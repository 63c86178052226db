"""The syntax of nginx's configuration."""

import re
from typing import NamedTuple

URL_STARTS = ("http://", "https://", "$scheme")
"""A target that starts with one of these is a redirect."""
_LONGEST, _DEEPEST = 65_536, 4
_TOKEN = re.compile(
    r"""(?P<skipped>\s+|\#[^\n]*)|(?P<mark>[;{}])"""
    r"""|(?P<quoted>"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+')(?=[\s;{)]|\Z)"""
    r"""|(?P<word>(?!["'])(?:\\.|\$\{|[^\s;{\\])++)|(?P<stray>.)""",
    re.DOTALL | re.ASCII,
)
_ESCAPE = re.compile(r"""\\(["'\\trn])""")
_ESCAPED = {"t": "\t", "r": "\r", "n": "\n"}


class SnippetError(Exception):
    """Says what in a snippet is not understood. It quotes no arguments, since they may hold credentials."""


class Directive(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    block: "tuple[Directive, ...] | None"


def parse(text: str) -> tuple[Directive, ...]:
    if len(text) > _LONGEST:
        raise SnippetError(f"it is longer than {_LONGEST} characters")
    blocks: list[list[Directive]] = [[]]
    heads: list[list[str]] = []
    words: list[str] = []
    for token in _TOKEN.finditer(text):
        kind, found = token.lastgroup, token[0]
        if kind in ("word", "quoted"):
            word = found[1:-1] if kind == "quoted" else found
            words.append(_ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), word))
        elif found == ";" and words:
            blocks[-1].append(Directive(words[0], tuple(words[1:]), None))
            words = []
        elif found == "{" and words and len(heads) < _DEEPEST:
            if "_by_lua" in words[0]:  # What follows has another syntax.
                raise SnippetError("it runs Lua")
            heads.append(words)
            blocks.append([])
            words = []
        elif found == "}" and heads and not words:
            (name, *arguments), block = heads.pop(), blocks.pop()
            blocks[-1].append(Directive(name, tuple(arguments), tuple(block)))
        elif kind != "skipped":
            line = text.count("\n", 0, token.start()) + 1
            raise SnippetError(f"its line {line} has an unexpected {found}")
    if heads:
        raise SnippetError("it lacks a final }")
    if words:  # The last `;` is often left out.
        blocks[0].append(Directive(words[0], tuple(words[1:]), None))
    return tuple(blocks[0])
