"""The rules that nearly took a request, and why they did not."""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.analyze.simulate.matching import (
    HOST,
    METHOD,
    PATH,
    QUERY,
    Condition,
    conditions,
    matches,
    values_of,
)
from isoline.analyze.simulate.requests import Request
from isoline.analyze.simulate.routing import Candidate, Lookup, Refusal, candidates_of
from isoline.model.gateways import ConflictKind, Host
from isoline.model.matching.matches import Match, PathKind
from isoline.model.record import Origin, Record
from isoline.model.rules import Rank, Rule

_APIS = {"HTTPProxy": "HTTPProxy", "Ingress": "Ingress"}
_RANKING = (
    "gRPC rules go first for a gRPC request",
    "an exact path beats a regular expression, which beats a prefix",
    "the winner's path is longer",
    "the winner also matches the method",
    "the winner matches more headers",
    "the winner matches more query parameters",
)
_GRPC_RANKING = (_RANKING[0], "the winner's service is longer", "the winner's method is longer", _RANKING[4])


class NearMiss(Record, frozen=True):
    origin: Origin
    hostname: str
    match: Match
    reason: str
    matched: bool
    """The rule matches the request, and lost only on precedence."""


def near_misses(
    lookup: Lookup, hosts: dict[str, Host], winner: Candidate, request: Request
) -> list[NearMiss]:
    """`hosts` are all whose hostname covers the request's, even those that it cannot fall through to."""
    reached = [hostname for hostname, _ in lookup.hosts]
    found: dict[Origin, NearMiss] = {}
    for hostname, host in hosts.items():
        for miss in _on_host(hostname, host, reached, winner, request):
            if not winner.rule or miss.origin != winner.rule.origin:
                found.setdefault(miss.origin, miss)
    return sorted(found.values(), key=lambda miss: not miss.matched)


def _on_host(
    hostname: str, host: Host, reached: list[str], winner: Candidate, request: Request
) -> Iterator[NearMiss]:
    duplicates: dict[Origin, list[Origin]] = {}
    for conflict in host.conflicts:
        if conflict.kind in (ConflictKind.MATCH, ConflictKind.REFLECTION):
            duplicates.setdefault(conflict.winner, []).append(conflict.loser)
    for candidate in candidates_of(hostname, host):
        if (rule := candidate.rule) is None or rule.is_listener_miss:
            continue
        failed = [each for each in conditions(rule.match) if not each.holds(request)]
        if hostname not in reached:
            reason = None if failed or not reached else f"{reached[-1]} does not fall through to {hostname}"
        elif failed:
            reason = _why_no_match(rule.match, failed, request)
        else:
            reason = _why_outranked(candidate, rule, winner)
        if reason:
            yield NearMiss(rule.origin, hostname, rule.match, reason, not failed)
            for duplicate in duplicates.get(rule.origin, ()):
                tie = f"{rule.origin.ref} has the same match, and {_tie_break(rule.origin, duplicate)}"
                yield NearMiss(duplicate, hostname, rule.match, tie, not failed)


def _why_no_match(match: Match, failed: list[Condition], request: Request) -> str | None:
    """Why the rule does not match, or None if it is not even close."""
    if any(each.test.name == PATH for each in failed):
        return _path_mistake(match, request) if len(failed) == 1 else None
    if match.grpc_only and not match.path and len(failed) > 1:
        return None
    return "; ".join(f"it needs that {each.text}, but {_actual(each.test.name, request)}" for each in failed)


def _actual(subject: str, request: Request) -> str:
    name = {METHOD: "the method", HOST: "the host"}.get(subject, subject.removeprefix(QUERY))
    values = values_of(subject, request)
    return f"{name} is {', '.join(values) or 'empty'}" if values else f"the request has no {name}"


def _path_mistake(match: Match, request: Request) -> str | None:
    path = request.path

    def would_match(other: str, changed: Match = match) -> bool:
        return matches(changed, replace(request, target=other + request.query))

    if would_match(path.removesuffix("/")) or would_match(f"{path}/"):
        return "the path differs by a trailing slash"
    if match.path_kind is PathKind.REGEX:
        if would_match(path, replace(match, path=f"(?i){match.path}")):
            return "the path differs in case"
        if match.path.startswith(("/", "^")) and would_match(path, replace(match, path=f"{match.path}.*")):
            return "a regular expression must match the whole path, not just its start"
        return None
    if would_match(path.lower(), replace(match, path=match.path.lower())):
        return "the path differs in case"
    if match.path_kind is PathKind.SEGMENTS and path.startswith(match.path):
        return f"{match.path} matches whole segments only"
    if match.path_kind is PathKind.EXACT and path.startswith(f"{match.path.rstrip('/')}/"):
        return "it takes that very path, and none below it"
    parent = match.path.rpartition("/")[0]
    if match.grpc_only and parent and path.startswith(f"{parent}/"):
        return "it is for another method of the service"
    return None


def _why_outranked(candidate: Candidate, loser: Rule, winner: Candidate) -> str:
    if winner.action is Refusal.NOT_FOUND:
        return f"{winner.hostname} does not fall through to {candidate.hostname}"
    if (rule := winner.rule) is None:
        return "Envoy turns the request away before it tries this rule"
    if candidate.hostname != winner.hostname:
        return f"the rules of {winner.hostname} go before those of {candidate.hostname}"
    if rule.within and rule.within.origin == loser.origin:
        return "it delegates these requests to the winner"
    siblings = rule.within is not None and rule.within == loser.within
    ranks = [_own_rank(each) if siblings else each.rank for each in (rule, loser)]
    reasons = _GRPC_RANKING if loser.match.grpc_only else _RANKING
    note = " (a child has its parent's rank)" * bool((rule.within or loser.within) and not siblings)
    for reason, ours, theirs in zip(reasons, ranks[0], ranks[1], strict=False):
        if ours != theirs:
            return reason + note if ranks[0] <= ranks[1] else "the winner's route names the host more exactly"
    if (rule.match.path_kind, loser.match.path_kind) == (PathKind.SEGMENTS, PathKind.PREFIX):
        return "a prefix of whole segments beats the same prefix of characters"
    if rule.origin.ref.kind in _APIS and loser.origin.ref.kind == rule.origin.ref.kind:
        return "the two are equally specific, and the winner's conditions sort first"
    return f"the two are equally specific, and {_tie_break(rule.origin, loser.origin)}"


def _own_rank(child: Rule) -> Rank:
    """A child's full rank is its parent's rank, the marker -1, its hostname's rank, and then this."""
    return child.rank[child.rank.index(-1, len(_RANKING)) + 2 :]


def _tie_break(winner: Origin, loser: Origin) -> str:
    ours, theirs = (_APIS.get(each.ref.kind, "Gateway API") for each in (winner, loser))
    if ours != theirs:
        return f"{ours} outranks {theirs}"
    if winner.ref == loser.ref:
        return "its place in the object decides"
    if ours == "HTTPProxy":
        return "its place among the includes decides"
    exactness = "names the host more exactly, " if ours == "Gateway API" else ""
    return f"{winner.ref} {exactness}is older, or is first by name"
