"""An Ingress path as a match."""

from isoline.api.kubernetes.ingress import IngressPath
from isoline.compile.default_gateway.precedence import string_prefix
from isoline.compile.intended_names import meant_path
from isoline.compile.regexes import regex_error, widened
from isoline.model.matching.matches import Match, PathKind
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.record import Origin
from isoline.model.reports import Finding

_PATH_TYPES = ("Exact", "Prefix", "ImplementationSpecific")
_SIGNS_OF_A_REGEX = frozenset("^+*[]%")


def path_match(origin: Origin, spec: IngressPath) -> Match | Finding:
    path = spec.path or "/"
    if spec.path_type == "ImplementationSpecific" and not _SIGNS_OF_A_REGEX.isdisjoint(path):
        error = regex_error(path)
        return Finding(origin.at("path"), "InvalidPath", error) if error else Match(PathKind.REGEX, path)
    path = normal_spelling(path)
    if spec.path_type == "ImplementationSpecific":
        return string_prefix(path)
    if "?" in path or "#" in path:
        return Finding(origin.at("path"), "InvalidPath", "can match no request, since '?' and '#' end a path")
    if spec.path_type == "Exact":
        return Match(PathKind.EXACT, path)
    return Match(PathKind.SEGMENTS, path.rstrip("/"))


def closed_match(origin: Origin, spec: IngressPath, has_nginx_regexes: bool) -> tuple[Match, Match]:
    """For a fail-closed path, valid or not: a match for all that it may mean, and one to rank it by."""
    path = spec.path or "/"
    match = path_match(origin, spec)
    if isinstance(match, Finding) or not path.startswith("/") or spec.path_type not in _PATH_TYPES:
        meant = None if "(" in path else meant_path(path)
        if meant is None:
            return Match(PathKind.REGEX, widened(path)), Match(PathKind.REGEX, path)
        meant = normal_spelling(meant)
        match = Match(PathKind.EXACT, meant) if spec.path_type == "Exact" else string_prefix(meant)
    if not has_nginx_regexes or path == "/":
        return match, match
    pattern = f"(?i)(?:{path}).*"  # ingress-nginx ignores case, and anchors only at the start.
    return match if regex_error(pattern) or not path.startswith("/") else Match(
        PathKind.REGEX, pattern
    ), match
