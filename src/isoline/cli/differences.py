"""Differences as people read them: in a terminal, or in a pull request."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

import click

from isoline.analyze.diff.outcomes import ANSWER, REFUSAL
from isoline.analyze.documents import Document
from isoline.cli.analysis import cite
from isoline.local.output.terminal import few, printable

_MARKDOWN_LIMIT = 60_000
"""A comment on GitHub holds 65,536 characters."""
_REFUSALS = "Refused on both sides, in another way"


def as_text(documents: list[Document]) -> Iterator[str]:
    several = _has_several_gateways(documents)
    for document in itertools.filterfalse(_is_refusal, documents):
        yield click.style(printable(_hosts(document, several)), bold=True)
        for label, text, alarming in _rows(document):
            yield click.style(printable(f"  {label}: {text}"), fg="red" if alarming else None)
        yield ""
    if refusals := [printable(f"  {_refusal(each, several)}") for each in filter(_is_refusal, documents)]:
        yield from (click.style(f"{_REFUSALS}:", bold=True), *refusals, "")
    yield _summary(documents)


def as_markdown(documents: list[Document]) -> Iterator[str]:
    room = _MARKDOWN_LIMIT
    yield f"### isoline diff: {_summary(documents)}"
    for position, section in enumerate(_sections(documents)):
        if (room := room - len(section) - 1) < 0:
            yield f"\n{len(documents) - position} more do not fit in a comment; `-o text` lists them all."
            return
        yield section


def _sections(documents: list[Document]) -> Iterator[str]:
    """One Markdown section for each difference."""
    several = _has_several_gateways(documents)
    for document in itertools.filterfalse(_is_refusal, documents):
        rows = (
            f"- {f'**{label}**' if alarming else label}: {_code(text)}"
            for label, text, alarming in _rows(document)
        )
        yield "\n".join(["", f"#### {_code(_hosts(document, several))}", "", *rows])
    for position, document in enumerate(filter(_is_refusal, documents)):
        yield f"\n#### {_REFUSALS}\n\n" * (position == 0) + f"- {_code(_refusal(document, several))}"


def _is_refusal(document: Document) -> bool:
    return bool(document["changes"][0]["aspect"] == REFUSAL)


def _refusal(document: Document, with_gateways: bool) -> str:
    """A change from one kind of refusal to another, on a single line: a new host causes several."""
    (change,), example = document["changes"], document["example"]["arguments"]
    return f"{_hosts(document, with_gateways)}: {change['old']} -> {change['new']}, as for {example}"


def _code(text: str) -> str:
    """Wrap text in a code span, so that a manifest cannot inject links, mentions or markup."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text)
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def _rows(document: Document) -> Iterator[tuple[str, str, bool]]:
    """Each row's label, its text, and whether to highlight it."""
    old, new = document["old"], document["new"]
    if document["taken"]:
        yield "taken from another namespace", f"{new['object']} takes requests from {old['object']}", True
    for change in document["changes"]:
        aspect, before, after = change["aspect"], change["old"], change["new"]
        if before and after:
            yield "outcome" if aspect == ANSWER else aspect, f"{before} -> {after}", change["protection"]
        else:
            verb = "loses" if before else "gains"
            yield f"{verb} {aspect}", before or after, bool(before and change["protection"])
    for label, side in ("old rule", old), ("new rule", new):
        if side:
            yield label, f"{cite(side)}: {side['match']}", False
    if document["example"]:
        yield "example", document["example"]["arguments"], False


def _has_several_gateways(documents: list[Document]) -> bool:
    return len({host["gateway"] for document in documents for host in document["hosts"]}) > 1


def _hosts(document: Document, with_gateways: bool) -> str:
    names = [
        f"{each['host']}:{each['port']}{'/UDP' * (each['protocol'] == 'UDP')}"
        + f" on {each['gateway']}" * with_gateways
        for each in document["hosts"]
    ]
    return few(names)


def _summary(documents: list[Document]) -> str:
    counts = Counter[str]()
    for document in documents:
        counts["taken from another namespace"] += document["taken"]
        counts["with a protection lost"] += any(
            each["protection"] and not each["new"] for each in document["changes"]
        )
        counts["only in the kind of refusal"] += _is_refusal(document)
    total = f"{len(documents)} difference{'s' * (len(documents) != 1)}"
    return ", ".join([total, *(f"{count} {what}" for what, count in counts.items() if count)])
