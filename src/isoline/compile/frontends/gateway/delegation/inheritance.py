"""Nests a child route's rules inside a rule of its parent route.

They come directly before the parent's rule, on the parent's hosts, so a child gets only requests that
the parent's rule would have got. Neither a more specific path nor a more specific hostname moves it ahead.
"""

import itertools
import posixpath
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from isoline.api.gateway.gateway import RouteNamespaces
from isoline.compile.claims import SHARED_RANK
from isoline.compile.fail_closed import closed
from isoline.compile.frontends.gateway.delegation.narrowing import (
    Mismatch,
    narrowed,
    narrowed_rank,
    only_for,
    rebased,
)
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.frontends.gateway.routes.attachment import Binding
from isoline.compile.policies.counted_headers import keeping_headers
from isoline.compile.policies.effects import (
    Effects,
    RulePolicy,
    incompatibility,
    under_policies,
)
from isoline.compile.regexes import literal_start
from isoline.model.matching import hostnames
from isoline.model.matching.hostnames import intersection
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import Policies
from isoline.model.policies.cookie_rewrite import CookieRewrite
from isoline.model.policies.cors import Cors
from isoline.model.policies.external_processing import ExternalProcessing
from isoline.model.policies.forward_auth import ForwardAuth
from isoline.model.policies.global_rate_limit import GlobalRateLimit
from isoline.model.policies.grpc_web import GrpcWeb
from isoline.model.policies.transcoding import Transcoding
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.rules import WHOLE, Forward, Layer, ParentMatch, Rank, Redirect, Respond, Rule

_PARENT_WINS = Cors, CookieRewrite
"""As with headers, the parent's policies of these kinds go last and so override the child's."""
_HOST_RANK = 11
"""The index of the hostname in a child's rank. Before it are the parent's rank and a -1 that sorts first."""

MAX_DELEGATED = 4096
"""How many rules a child may become, since each match is repeated for its parents' matches and hosts."""
TOO_MANY = (
    f"would have over {MAX_DELEGATED} matches, counting each for every match and hostname of its parents"
)


class DelegatingRule(Record, frozen=True):
    """A rule that lets child routes attach to it."""

    name: str | None
    namespaces: RouteNamespaces
    effects: Effects
    """Those of its filters."""
    matches: tuple[tuple[ParentMatch, Rank], ...]
    """Each of the rule's matches, with its rank."""
    attached: tuple[RulePolicy, ...] = ()


def inherited(
    rules: Sequence[Rule], parent_rules: Sequence[DelegatingRule], findings: RouteFindings
) -> Iterator[Rule]:
    for field, group in itertools.groupby(rules, key=lambda rule: rule.origin.field[:3]):
        own = [each for rule in group if (each := _without_hidden_headers(rule, parent_rules, findings))]
        if not own:
            continue
        origin = Origin(own[0].origin.ref, field)
        placed: list[tuple[Rule, Rule]] = []
        mismatches: dict[Origin, Mismatch] = {}
        for rule, parent_rule in itertools.product(own, parent_rules):
            for parent, rank in parent_rule.matches:
                match = narrowed(parent.match, rule.match)
                served = rule
                if isinstance(match, Mismatch):
                    mismatches[rule.origin] = match
                    if match is Mismatch.OUTSIDE or not rule.blocks_fallthrough:
                        continue
                    match = narrowed(parent.match, _as_header_match(rule.match))
                    if isinstance(match, Mismatch):
                        continue
                    findings.reject(rule.origin, Mismatch.TWO_REGEXES.value)
                    served = closed(rule)
                placed.append((rule, _placed(served, match, parent, rank, parent_rule, findings)))
        fitting = {rule.origin for rule, _ in placed}
        errors = [
            Finding(at, "UnsupportedValue", why.value) for at, why in mismatches.items() if at not in fitting
        ]
        (findings.warnings if placed else findings.errors).extend(errors)
        for rule, result in placed:
            path = result.action.path if isinstance(result.action, Forward) else None
            if message := incompatibility(result.policies, path):
                findings.reject(origin.at("filters"), f"with the parent's, {message}", "IncompatibleFilters")
                result = closed(replace(result, origin=rule.origin))
            yield result


def _without_hidden_headers(
    rule: Rule, parent_rules: Sequence[DelegatingRule], findings: RouteFindings
) -> Rule | None:
    """Envoy matches before it changes headers, so a child could probe a header that its parent removes."""
    hidden = {name for parent_rule in parent_rules for name in _removed_headers(parent_rule.effects)}
    parents = (parent.match for parent_rule in parent_rules for parent, _ in parent_rule.matches)
    tests = [each for match in parents for each in match.headers]
    forbidden = [each for each in rule.match.headers if each.name in hidden and each not in tests]
    if not forbidden:
        return rule
    message = f"cannot match on {forbidden[0].name}, which the parent rule removes or sets"
    findings.reject(rule.origin, message)
    match = replace(rule.match, headers=tuple(each for each in rule.match.headers if each not in forbidden))
    return closed(replace(rule, match=match)) if rule.blocks_fallthrough else None


def _removed_headers(effects: Effects) -> tuple[str, ...]:
    return *effects.request_headers.remove, *(name for name, _ in effects.request_headers.set)


def on_host(rules: tuple[Rule, ...], declared: Sequence[str], hostname: str) -> tuple[Rule, ...]:
    """A child's rules for one of the parent's hosts. The child's `declared` hostnames may be narrower."""
    common = {hostnames.intersection(name, hostname) for name in declared}
    found: list[Rule] = []
    for name in sorted(filter(None, common)) if declared else [hostname]:
        if name == hostname:
            found += rules
            continue
        for rule in rules:
            rank = (*rule.rank[:_HOST_RANK], -hostnames.specificity(name), *rule.rank[_HOST_RANK + 1 :])
            found.append(replace(rule, match=only_for(name, rule.match), rank=rank))
    return tuple(found)


def _as_header_match(match: Match) -> Match:
    """The regex's literal start as a `:path` header match, which can be combined with the parent's regex."""
    start = ValueMatch(":path", ValueKind.PREFIX, literal_start(match.path) or "/")
    return replace(match, path_kind=PathKind.SEGMENTS, path="", headers=(*match.headers, start))


def _placed(
    rule: Rule,
    match: Match,
    parent: ParentMatch,
    rank: Rank,
    parent_rule: DelegatingRule,
    findings: RouteFindings,
) -> Rule:
    effects = parent_rule.effects
    if parent_rule.attached:
        sections = (parent.origin.ref, parent.name), (rule.origin.ref, rule.name)
        effects = under_policies(parent_rule.attached, sections, effects)
    if limit := effects.policies.get(GlobalRateLimit):
        rule = keeping_headers(rule, limit.headers)
    placed = replace(
        rule,
        match=match,
        action=_action(rule, match, parent.match, effects),
        rank=(*rank, -1, 0, *narrowed_rank(parent.match, rank, match, rule.rank)),
        request_headers=rule.request_headers.then(effects.request_headers),
        response_headers=rule.response_headers.then(effects.response_headers),
        policies=_policies(effects, rule.policies, match.grpc_only),
        delegates=False,
        edge_features=effects.edge_features,  # It admits gRPC-Web, so only the parent may set it.
        within=parent,
        applied=effects.at(Layer.PARENT_ROUTE).applied + rule.applied,
        redirect=effects.partial_redirect if isinstance(effects.answer, Redirect) else rule.redirect,
    )
    for what in _overruled(rule, placed, effects):
        message = f"its {what} has no effect, because the parent rule decides that"
        origin = Origin(rule.origin.ref, rule.origin.field[:3])
        findings.warnings.append(Finding(origin, "Overruled", message))
    return placed


def _policies(parent: Effects, own: Policies, grpc: bool) -> Policies:
    outer = parent.policies
    if grpc:  # These let a gRPC rule take more requests, so only the parent may grant them.
        own = own.without(Cors, GrpcWeb, Transcoding)
    else:
        outer = outer.without(GrpcWeb, Transcoding)
    # These come before header changes, so the child's servers would see what the parent removes.
    own = Policies(
        replace(each, withheld_headers=each.withheld_headers + _removed_headers(parent))
        if isinstance(each, Authorization | ExternalProcessing | ForwardAuth)
        else each
        for each in own
    )
    return outer.without(*_PARENT_WINS).then(own).then(outer.only(*_PARENT_WINS))


def _action(rule: Rule, match: Match, parent: Match, effects: Effects) -> Forward | Redirect | Respond:
    action = rule.action
    if isinstance(effects.answer, Redirect) and not effects.partial_redirect:
        return replace(effects.answer, path=rebased(effects.answer.path, parent, match))
    if isinstance(action, Respond):
        return action
    path = rebased(action.path, rule.match, match)
    if isinstance(action, Redirect):
        return replace(action, path=path)
    backends = tuple(replace(each, host=None) if effects.host else each for each in action.backends)
    return replace(
        action,
        backends=backends,
        host=effects.host or action.host,
        path=rebased(effects.path, parent, match) or path,
        mirrors=effects.mirrors + action.mirrors,
        handling=action.handling if effects.websockets else replace(action.handling, websockets=False),
    )


def _overruled(own: Rule, placed: Rule, parent: Effects) -> Iterator[str]:
    dropped = {type(each) for each in own.policies if each not in placed.policies}
    forward = own.action if isinstance(own.action, Forward) else None
    lost = {
        "action": own.redirect if parent.partial_redirect else isinstance(parent.answer, Redirect),
        "path rewrite": forward and forward.path and parent.path,
        "host rewrite": forward and parent.host and forward.host not in (None, parent.host),
        "CORS policy": Cors in dropped,
        "edgeFeatures setting": own.edge_features and not placed.edge_features,
        "gRPC-Web setting": GrpcWeb in dropped,
        "transcoding": Transcoding in dropped,
    }
    return (what for what, is_lost in lost.items() if is_lost)


def delegated_size(
    rules: Sequence[Rule],
    parent_rules: Sequence[DelegatingRule],
    bindings: Sequence[Binding],
    declared: Sequence[str],
) -> int:
    """How many rules the child becomes. Counting stops soon after the limit."""
    served = {hostname for each in bindings for hostname, _ in each.hosts}
    hosts = sum(len({intersection(name, each) for name in declared or (each,)} - {None}) for each in served)
    parents = [parent.match for parent_rule in parent_rules for parent, _ in parent_rule.matches]
    matches = [rule.match for rule in rules]
    fitting = (1 for pair in itertools.product(parents, matches) if narrowed(*pair) is not Mismatch.OUTSIDE)
    return hosts * sum(itertools.islice(fitting, MAX_DELEGATED // max(hosts, 1) + 1))


def one_closed_rule(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """Replaces a child that is too large: a closed rule on the common prefix of its protected rules."""
    protected = [rule for rule in rules if rule.is_protected]
    if not protected:
        return ()
    first = protected[0]
    prefix = posixpath.commonpath([_folder(rule.match) for rule in protected]).rstrip("/")
    # It goes before any other child's rule for this very prefix.
    kind_and_length = (-len(prefix), 0) if first.match.grpc_only else (2, -len(prefix))
    rank = (first.rank[0], *kind_and_length, -1, 0, 0, *first.rank[SHARED_RANK:])
    match = Match(path=prefix, grpc_only=first.match.grpc_only)
    return (closed(replace(first, match=match, rank=rank, up_to=WHOLE)),)


def _folder(match: Match) -> str:
    path = literal_start(match.path).rpartition("/")[0] if match.path_kind is PathKind.REGEX else match.path
    return "/" + path.lstrip("/")
