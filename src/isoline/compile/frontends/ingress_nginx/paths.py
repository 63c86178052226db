"""An Ingress's paths by host, and the requests that each takes."""

import re
from typing import NamedTuple

from isoline.api.kubernetes.ingress import DEFAULT_BACKEND, Ingress, IngressBackend
from isoline.compile.default_gateway.precedence import rank
from isoline.compile.fail_closed import meant_hostnames
from isoline.compile.regexes import may_start_anew, regex_error, widened
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.matching.matches import Match, PathKind
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.record import Origin, shared
from isoline.model.rules import Rank

_TARGET = re.compile(r"[-.~\w/:$]+", re.ASCII)


class Path(NamedTuple):
    origin: Origin
    text: str
    is_exact: bool
    """ingress-nginx reads ImplementationSpecific as Prefix."""
    backend: IngressBackend | None

    @property
    def is_root(self) -> bool:
        return self.text == "/" and not self.is_exact


def paths_by_host(ingress: Ingress) -> dict[str, list[Path]]:
    """Without rules, the default backend is a path for any host."""
    ref, spec = ingress.ref, ingress.spec
    if spec.default_backend and not spec.rules:
        return {ANY_HOST: [Path(Origin(ref, DEFAULT_BACKEND), "/", False, spec.default_backend)]}
    found: dict[str, list[Path]] = {}
    for number, rule in enumerate(spec.rules):
        faults = (each.field[3:4] for each in ingress.problems if each.field[:3] == ("spec", "rules", number))
        if not rule.host and any(each != ("http",) for each in faults):
            continue  # With a misspelt host, a rule would take every host's requests.
        paths = []
        for position, each in enumerate(rule.http.paths if rule.http else ()):
            origin = Origin(ref, shared(("spec", "rules", number, "http", "paths", position)))
            text = each.path if each.path.startswith("/") else f"/{each.path}"
            paths.append(Path(origin, text, each.path_type == "Exact", each.backend))
        written = [rule.host or ANY_HOST]
        for hostname in meant_hostnames(written) if ingress.problems else written:
            found.setdefault(hostname, []).extend(paths)
    return found


def is_rewrite_target(text: str) -> bool:
    """ingress-nginx ignores any other."""
    return bool(_TARGET.fullmatch(text))


def path_regex(text: str) -> str:
    """nginx ignores case, and anchors a path only at the start of its first alternative."""
    return f"(?i).*?(?:^{text}).*" if may_start_anew(text) else f"(?i)(?:{text}).*"


def path_error(path: Path, as_regex: bool) -> str | None:
    return regex_error(path.text) or regex_error(path_regex(path.text)) if as_regex else None


def match_of(path: Path, as_regex: bool, *tie_breakers: int | str) -> tuple[Match, Rank]:
    """Among regexes the longest text goes first. A broken one takes all that it may have meant."""
    text = path.text
    if as_regex and text != "/":
        pattern = f"(?i){widened(text)}" if path_error(path, as_regex) else path_regex(text)
        return Match(PathKind.REGEX, pattern), rank(Match(PathKind.REGEX, text), *tie_breakers)
    if text == "/" and (as_regex or not path.is_exact):
        match = Match()
    elif path.is_exact:
        match = Match(PathKind.EXACT, escaped(text))
    else:
        match = Match(PathKind.PREFIX if text.endswith("/") else PathKind.SEGMENTS, escaped(text))
    return match, rank(match, *tie_breakers)


def escaped(text: str) -> str:
    """nginx compares the decoded path, which can hold `?` and `#`."""
    return normal_spelling(text).replace("?", "%3F").replace("#", "%23")


def before(precedence: Rank, number: int = 0) -> Rank:
    """A rank just ahead of this one. Lower numbers go first."""
    *head, last = precedence
    return *head, int(last) - 1, number
