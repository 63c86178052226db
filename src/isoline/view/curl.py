"""Reads the request from a pasted curl command. Nothing is run, and no file is read."""

import base64
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

_LONG = {
    "X": "request",
    "H": "header",
    "A": "user-agent",
    "e": "referer",
    "b": "cookie",
    "u": "user",
    "d": "data",
    "F": "form",
    "T": "upload-file",
    "I": "head",
    "G": "get",
}
_SHORT_WITH_VALUE = "AbcCdDeEFHKmoPQrtTuUwxXyYz"
_DATA = ("data", "data-raw", "data-binary", "data-ascii", "data-urlencode", "json")
_LONG_WITH_VALUE = {
    *_DATA,
    *("request", "header", "user-agent", "referer", "cookie", "user", "form", "form-string", "upload-file"),
    *("url", "oauth2-bearer", "resolve", "connect-to", "proxy", "noproxy", "cacert", "cert", "key"),
    *("output", "write-out", "dump-header", "cookie-jar", "max-time", "connect-timeout", "retry", "range"),
}
_COMMAND = re.compile(r"(?:\$\s+)?curl(?:\.exe)?(?:\s|$)")
_CONTINUATION = re.compile(r"\s\\(?:\s+|(?=-))")
"""A one-line text field turns the newline into a space, or drops it."""
_ANSI_C_QUOTED = re.compile(r"(?<=\s)\$'((?:\\.|[^'\\])*)'")
"""Browsers write these in "Copy as cURL"."""


class Question(NamedTuple):
    url: str
    method: str | None = None
    headers: tuple[str, ...] = ()


def read_question(text: str) -> Question:
    """From a URL or a curl command. Raises ValueError."""
    if not (command := _COMMAND.match(text := text.strip())):
        return Question(text)
    options = list(_options(_words(text[command.end() :])))
    given = dict(options)
    # The value of an option that is unknown here looks like a URL without a scheme.
    urls = sorted((value for name, value in options if name == "url"), key=lambda url: "://" not in url)
    if not urls:
        raise ValueError("the curl command has no URL")
    url, data = urls[0], [value for name, value in options if name in _DATA]
    if data and "get" in given:
        url, data = f"{url}{'&' if '?' in url else '?'}{'&'.join(data)}", []
    methods = {
        "HEAD": "head" in given,
        "PUT": "upload-file" in given,
        "POST": data or given.keys() & {"form", "form-string"},
    }
    method = given.get("request") or next((name for name, applies in methods.items() if applies), None)
    written = [value for name, value in options if name == "header"]
    named = {line.partition(":")[0].lower() for line in written}
    implied = [f"{name}: {value}" for name, value in _implied(given, bool(data)) if name not in named]
    # curl sends no header that ends at its colon.
    return Question(
        url, method, (*implied, *(line for line in written if line.partition(":")[1:] != (":", "")))
    )


def _words(arguments: str) -> Iterator[str]:
    plain = _ANSI_C_QUOTED.sub(lambda found: shlex.quote(re.sub(r"\\(['\\])", r"\1", found[1])), arguments)
    try:
        words = shlex.split(_CONTINUATION.sub(" ", f" {plain}").removesuffix("\\"))
    except ValueError:
        raise ValueError("the curl command has a quote that is not closed") from None
    for word in words:
        if word in ("|", "||", "&&", ";"):
            return
        yield word


def _options(words: Iterator[str]) -> Iterator[tuple[str, str]]:
    """Each option's long name and its value."""
    for word in words:
        if word.startswith("--"):
            yield word[2:], next(words, "") if word[2:] in _LONG_WITH_VALUE else ""
        elif word.startswith("-"):
            for end, letter in enumerate(word[1:], 2):
                if letter in _SHORT_WITH_VALUE:
                    yield _LONG.get(letter, letter), word[end:] or next(words, "")
                    break
                yield _LONG.get(letter, letter), ""
        else:
            yield "url", word


def _implied(given: dict[str, str], has_data: bool) -> Iterator[tuple[str, str]]:
    yield from ((name, given[name]) for name in ("user-agent", "referer") if name in given)
    if "=" in given.get("cookie", ""):  # Otherwise it names a file.
        yield "cookie", given["cookie"]
    if "user" in given:
        yield "authorization", f"Basic {base64.b64encode(given['user'].encode()).decode()}"
    if "oauth2-bearer" in given:
        yield "authorization", f"Bearer {given['oauth2-bearer']}"
    if has_data:
        yield "content-type", "application/json" if "json" in given else "application/x-www-form-urlencoded"
