"""Hosts, server names and paths that stand for all the others that Envoy treats alike."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from typing import TypeVar

from isoline.analyze.diff.example_texts import example_texts
from isoline.analyze.diff.regions import Values
from isoline.analyze.simulate.matching import METHOD, PATH, QUERY, pattern_of
from isoline.analyze.simulate.requests import Request, without_port
from isoline.analyze.simulate.routing import Candidate
from isoline.model.matching.hostnames import ANY_HOST, DEFAULT_PORTS, broader, is_wildcard
from isoline.model.matching.matches import ValueMatch
from isoline.model.rules import PathChange, Redirect, Respond

_OTHER_PORT = 8443
_Value = TypeVar("_Value")
_Rows = dict[str, dict[str, list[str]]]
"""Server names by their chain in one model, then by their chain in the other."""


def narrowest_host(name: str, hostnames: Container[str]) -> str:
    """The narrowest of `hostnames` that covers `name`."""
    return next((each for each in (name, *broader(name)) if each in hostnames), ANY_HOST)


def name_under(hostname: str, hostnames: Container[str]) -> str:
    """A concrete name that `hostname` covers and no narrower one of `hostnames` does."""
    if not is_wildcard(hostname):
        return hostname
    suffix = ".invalid" if hostname == ANY_HOST else hostname[1:]
    labels = (f"any{number or ''}" for number in itertools.count())
    is_suffix_taken = hostname == ANY_HOST and f"*{suffix}" in hostnames
    names = labels if is_suffix_taken else (label + suffix for label in labels)
    return next(name for name in names if name not in hostnames and f"*.{name}" not in hostnames)


def authorities(
    hostname: str, hostnames: Container[str], tests: Sequence[ValueMatch], base: Request
) -> list[str]:
    """Host headers for `hostname`, spelt in each way that a redirect or one of `tests` can tell apart."""
    name = name_under(hostname, hostnames)
    as_in_a_url = name if base.port == DEFAULT_PORTS[base.scheme] else f"{name}:{base.port}"
    ports = (base.port, DEFAULT_PORTS[base.scheme], _OTHER_PORT)
    usual = [*dict.fromkeys([as_in_a_url, name, *(f"{name}:{port}" for port in ports), name.upper()])]
    if not tests:
        return usual
    labels = r"[-a-z0-9]+(?:\.[-a-z0-9]+)*" if is_wildcard(hostname) else ""
    domain = _authority_pattern(labels, hostname)
    excluded: dict[str, None] = {}
    while True:  # Narrower hosts may be thousands, so only those that an example falls into are ruled out.
        patterns = (
            *(_authority_pattern(".+" * is_wildcard(each), each) for each in excluded),
            *map(pattern_of, tests),
        )
        texts = example_texts(domain, patterns).items()
        found = [text for text, matched in texts if min(matched, default=len(excluded)) >= len(excluded)]
        narrower = {narrowest_host(without_port(text).lower(), hostnames) for text in found} - {hostname}
        if not narrower:
            return [*usual, *found]
        excluded |= dict.fromkeys(sorted(narrower))


def _authority_pattern(labels: str, hostname: str) -> str:
    return f"(?i){labels}{re.escape(hostname.removeprefix('*'))}(?::[0-9]+)?"


def special_paths(candidates: Sequence[Candidate]) -> tuple[str, ...]:
    """Regexes for the paths at which different rewrites can agree, or similar ones differ by a slash."""
    changes = {
        (rule.match.under or rule.match.path, rule.action.path)
        for candidate in candidates
        for _, rule in candidate.shares()
        if not isinstance(rule.action, Respond) and rule.action.path
    }
    wholes = {change.value for _, change in changes if change.whole and not change.pattern}
    paths = wholes | {
        path for prefix, change in changes for path in _special_paths_of(prefix, change, wholes)
    }
    patterns = {change.pattern for _, change in changes if change.pattern}
    # A group shows its effect only if it holds something, and a short example leaves it empty.
    patterns |= {re.sub(r"(?<!\\)\.\*", ".+", each) for each in patterns}
    actions = (rule.action for candidate in candidates for _, rule in candidate.shares())
    if any(isinstance(each, Redirect) and each.drops_final_slash for each in actions):
        patterns |= {".+/", ".*[^/]"}
    return (*map(re.escape, sorted(paths)), *sorted(patterns))


def _special_paths_of(prefix: str, change: PathChange, wholes: set[str]) -> Iterator[str]:
    if not change.whole:
        yield from (prefix, f"{prefix}/")
        before = prefix or "/" * change.verbatim
        yield from (before + whole[len(change.value) :] for whole in wholes if whole.startswith(change.value))


def with_values(base: Request, authority: str, values: Values) -> Request:
    given = dict(values)
    path, method = given.pop(PATH), given.pop(METHOD, None)
    query = "&".join(f"{name[1:]}={value}" for name, value in given.items() if name.startswith(QUERY))
    headers = [(name, value) for name, value in given.items() if not name.startswith(QUERY)]
    if "upgrade" in given:
        headers.append(("connection", "upgrade"))
    server_name = without_port(authority).lower() if base.server_name == base.hostname else base.server_name
    target = f"{path}?{query}" if query else path
    return Request(base.scheme, base.port, authority, server_name, target, method or "GET", tuple(headers))


class ServerNames:
    """Picks a few server names to try for a host, from a port that may have thousands of chains.

    A host only distinguishes the chains that may serve it from all the rest.
    """

    def __init__(self, names: Iterable[tuple[str, str, str]]) -> None:
        """Takes each server name with the name of its old chain and of its new chain."""
        self._by_old: _Rows = defaultdict(dict)
        self._by_new: _Rows = defaultdict(dict)
        for name, old, new in names:
            self._by_new[new][old] = self._by_old[old].setdefault(new, [])
            self._by_old[old][new].append(name)

    def for_host(self, name: str, olds: Collection[str], news: Collection[str]) -> Iterator[str]:
        """Server names other than `name`, on and off the chains that may serve it in each model."""
        for rows, own, others in (self._by_old, olds, news), (self._by_new, news, olds):
            for row in _own_and_other(rows, own):
                for names in _own_and_other(row, others):
                    yield from itertools.islice((each for each in names if each != name), 1)


def _own_and_other(by_chain: dict[str, _Value], chains: Collection[str]) -> Iterator[_Value]:
    yield from (by_chain[each] for each in chains if each in by_chain)
    # Two other chains, since the first may have no server name but the host's own.
    yield from itertools.islice((value for each, value in by_chain.items() if each not in chains), 2)
