"""A host's matches in Gateway API's terms, written so that the same rule wins each request.

Gateway API has no string prefix. `/blog` becomes the PathPrefix `/blog` and the regex `/blog[^/].*`.
Regexes outrank all prefixes, and a longer regex outranks a shorter one. So a prefix that must beat a regex
becomes a regex too, and a regex that must beat a longer one is padded.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from msgspec.structs import replace

from isoline.analyze.simulate.matching import pattern_of
from isoline.api.gateway.filters import METHODS
from isoline.api.gateway.httproute import HTTPPathMatch
from isoline.compile.regexes import literal_start
from isoline.convert.manifests import Document, UnconvertibleError, fields
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch, with_plain_unreserved
from isoline.model.record import Origin
from isoline.model.rules import Rule

_PADDING = "(?:)"
_ESCAPED, _SEPARATOR = "%2[fF]|%5[cC]", "(?:/|%2[fF]|%5[cC])"
_ANY_SLASH = f"(?:(?:;[^/]*)?{_SEPARATOR})"
_NO_PLAIN_SLASH = f"(?:;[^/]*{_SEPARATOR}|/{_ANY_SLASH}|{_ESCAPED}){_ANY_SLASH}*"
_CHARACTER = re.compile("%[0-9a-fA-F]{2}|.", re.DOTALL)


class Matches(NamedTuple):
    """Up to two HTTPRoute matches that together match the requests of one rule."""

    plain: Document | None
    """A match whose path is Exact or PathPrefix."""
    regex: Document | None


class _Regex(NamedTuple):
    text: str
    match: Match
    start: str
    """The literal start of every path that the regex matches."""
    is_remainder: bool = False
    """The regex matches only what the PathPrefix `start` does not."""
    is_written: bool = False

    @property
    def rank(self) -> tuple[int, ...]:
        return -len(self.text), not self.match.method, -len(self.match.headers), -len(self.match.query)

    def takes_segments_under(self, prefix: str) -> bool:
        after = prefix[len(self.start) :]
        return prefix.startswith(self.start) and not (self.is_remainder and after[:1] in ("", "/"))


def ordered_matches(rules: Sequence[Rule]) -> list[Matches]:
    """`rules` are in their order of precedence."""
    found, later = [], list[_Regex]()
    for rule in reversed(rules):
        plain, regex = _paths(rule, later)
        if regex:
            regex = _outranking(regex, later)
            later.append(regex)
        found.append(
            Matches(
                plain and _with_path(rule, plain),
                regex and _with_path(rule, {"type": "RegularExpression", "value": regex.text}),
            )
        )
    return found[::-1]


def other_spellings(rule: Rule) -> list[Document]:
    """Matches for the other encodings of a protected string prefix, which must be refused.

    isoline refuses them by itself for a prefix, but not for the regex that the prefix becomes. These matches
    outrank the rule, so none may match its own spelling: each differs from that at another character.
    """
    if rule.match.path_kind is not PathKind.PREFIX:
        return []
    characters = _CHARACTER.findall(rule.match.path)
    others = [*map(_spelt_otherwise, characters)]
    if characters[-1:] == ["/"]:  # What follows a final plain slash is the rule's own.
        others[-1] = f"(?:;[^/]*{_SEPARATOR}|{_ESCAPED})"
    forms = (
        _literal("".join(characters[:at])) + other + "".join(map(_in_any_spelling, characters[at + 1 :]))
        for at, other in enumerate(others)
        if other
    )
    return [_with_path(rule, {"type": "RegularExpression", "value": f"{form}.*"}) for form in forms]


def _spelt_otherwise(character: str) -> str:
    """A regex for the character's other encodings. Empty if Envoy normalizes them all before routing."""
    if character == "/":
        return _NO_PLAIN_SLASH
    if len(raw := unquote_to_bytes(character.encode(errors="replace"))) > 1:
        return ""
    high, low = (f"{digit:x}" for digit in divmod(raw[0], 16))
    if with_plain_unreserved(f"%{high}{low}") == chr(raw[0]):
        return ""
    forms = {f"%{high}{low}".upper()}  # A regex takes an escape in either case.
    forms |= {chr(raw[0])} if b"!" <= raw <= b"~" else set()
    others = sorted(forms - {character})
    return f"(?:{'|'.join(map(_literal, others))})" if others else ""


def _in_any_spelling(character: str) -> str:
    if character == "/":
        return f"{_ANY_SLASH}+"
    others = _spelt_otherwise(character)
    return f"(?:{_literal(character)}|{others})" if others else _literal(character)


def _literal(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def _paths(rule: Rule, later: Sequence[_Regex]) -> tuple[Document | None, _Regex | None]:
    match = rule.match
    kind, path, literal = match.path_kind, match.path, _literal(match.path)
    if kind is PathKind.REGEX:
        return None, _Regex(path, match, literal_start(path), is_written=True)
    if "?" in path or "#" in path:
        raise UnconvertibleError(rule.origin, "Gateway API has no path with '?' or '#' in it")
    plain = {"type": "Exact" if kind is PathKind.EXACT else "PathPrefix", "value": path or "/"}
    is_allowed = not any(HTTPPathMatch(**plain).check())
    if kind is PathKind.EXACT:
        return (plain, None) if is_allowed else (None, _Regex(literal, match, path, is_written=True))
    if not is_allowed or path.endswith("/") or any(each.takes_segments_under(path) for each in later):
        return None, _Regex(literal + (".*" if kind is PathKind.PREFIX else "(?:/.*)?"), match, path)
    return plain, _Regex(
        f"{literal}[^/].*", match, path, is_remainder=True
    ) if kind is PathKind.PREFIX else None


def _outranking(regex: _Regex, later: Sequence[_Regex]) -> _Regex:
    """`regex`, padded until no later one that overlaps it ranks higher. In a tie the earlier rule wins."""
    overlapping = (
        each.rank
        for each in later
        if each.start.startswith(regex.start)
        or each.takes_segments_under(regex.start)
        or (regex.is_written and regex.start == each.start)
    )
    best = min(overlapping, default=regex.rank)
    while regex.rank > best:
        regex = regex._replace(text=regex.text + _PADDING)
    return regex


def _with_path(rule: Rule, path: Document) -> Document:
    match, origin = rule.match, rule.origin.at("conditions")
    headers = [replace(each, name="host") if each.name == ":authority" else each for each in match.headers]
    if wildcard := match.one_label_of:
        headers.append(ValueMatch("host", ValueKind.REGEX, f"(?i)[^.]+{_literal(wildcard[1:])}(?::[0-9]*)?"))
    if match.method not in (None, *METHODS):
        raise UnconvertibleError(origin, f"Gateway API cannot match the method {match.method}")
    return fields(
        path=path,
        method=match.method,
        headers=_value_matches(origin, headers),
        queryParams=_value_matches(origin, match.query),
    )


def _value_matches(origin: Origin, tests: Sequence[ValueMatch]) -> list[Document]:
    found: dict[str, Document] = {}
    for test in tests:
        if test.negated:
            raise UnconvertibleError(origin, f"Gateway API has no negated match, as for {test.name} here")
        if test.name in found:
            raise UnconvertibleError(origin, f"Gateway API cannot match {test.name} twice")
        if test.name.startswith(":"):
            raise UnconvertibleError(origin, f"Gateway API cannot match {test.name} in this way")
        if test.kind is ValueKind.EXACT and not test.ignore_case and test.name != "host":
            found[test.name] = {"name": test.name, "value": test.value}
        else:
            found[test.name] = {
                "type": "RegularExpression",
                "name": test.name,
                "value": pattern_of(test, _literal),
            }
    return list(found.values())
