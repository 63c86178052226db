"""Path changes, which rewrites and redirects spell alike."""

from isoline.model.matching.matches import Match, PathKind
from isoline.model.matching.path_escapes import literal_pattern, path_pattern
from isoline.model.rules import PathChange
from isoline.render.protos import Fields


def path_change(change: PathChange, match: Match) -> Fields:
    if change.whole:
        return _substitute("^.*$", change.value)
    is_regex = match.path_kind is PathKind.REGEX
    if change.verbatim and is_regex:
        return {"prefix_rewrite": change.value}
    if path_pattern(match) is not None:  # Envoy would take all that the regex matched for the prefix.
        prefix = literal_pattern(match.under if is_regex else match.path)
        return _substitute(f"^{prefix}{'' if change.value else '/?'}", change.value or "/")
    if change.verbatim:
        return {"prefix_rewrite": change.value}
    if not match.path:
        return {"prefix_rewrite": f"{change.value}/"}
    if change.value:
        return {"prefix_rewrite": change.value}
    return _substitute(f"^{literal_pattern(match.path)}/?", "/")


def _substitute(pattern: str, text: str) -> Fields:
    return {"regex_rewrite": {"pattern": {"regex": pattern}, "substitution": text.replace("\\", "\\\\")}}
