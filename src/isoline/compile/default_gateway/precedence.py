"""The precedence of HTTPProxy and Ingress rules, which does not depend on the order they were written in."""

from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.rules import Rank

_NOT_GRPC_ONLY = 1
_PATH_ORDER = {PathKind.EXACT: 0, PathKind.REGEX: 1, PathKind.SEGMENTS: 2, PathKind.PREFIX: 2}
_VALUE_ORDER = {kind: position for position, kind in enumerate(ValueKind)}


def string_prefix(prefix: str) -> Match:
    """The prefix `/` matches every path, so it becomes the same match as in the other APIs."""
    return Match() if prefix == "/" else Match(PathKind.PREFIX, prefix)


def rank(match: Match, *tie_breakers: int | str, lost: int = 0) -> Rank:
    """`lost` is how many characters a regex lost when it was widened, so that it ranks as written."""
    headers = sum(each.name != ":method" for each in match.headers)
    return (
        _NOT_GRPC_ONLY,
        _PATH_ORDER[match.path_kind],
        -len(match.path) - lost,
        not match.method and headers == len(match.headers),
        -headers,
        -len(match.query),
        _descending(match.path) if match.path_kind is PathKind.REGEX else "",
        "\0".join(map(value_order, (*match.headers, *match.query))),
        *tie_breakers,
    )


def value_order(match: ValueMatch) -> str:
    return f"{match.name}\0{_VALUE_ORDER[match.kind]}{match.value}\0{match.negated:d}{match.ignore_case:d}"


def _descending(text: str) -> str:
    """A key that sorts texts of equal length in reverse."""
    return "".join(chr(0xFF - byte) for byte in text.encode(errors="replace"))
