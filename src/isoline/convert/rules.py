"""The compiled rules of one host on one port, as drafts of HTTPRoute rules."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from isoline.api.contour.httpproxy import HTTPProxy, Route
from isoline.compile.default_gateway.precedence import rank
from isoline.compile.findings import Findings
from isoline.compile.frontends.httpproxy.conditions import NO_CONDITIONS, read_conditions
from isoline.compile.frontends.httpproxy.schema_errors import SchemaErrors
from isoline.compile.policies.base import ConvertedRoute
from isoline.convert.actions import RuleDraft, direct_response, draft, draft_of_location, policy_spec
from isoline.convert.backends import Backends
from isoline.convert.manifests import Document, UnconvertibleError, only_namespaces
from isoline.convert.matches import Matches, ordered_matches, other_spellings
from isoline.convert.sources import Sources
from isoline.identity import Ref
from isoline.model.matching.matches import Match
from isoline.model.policies.base import Policies, Role
from isoline.model.policies.local_rate_limit import LocalRateLimit
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning
from isoline.model.rules import TO_HTTPS, Respond, Rule

_EVERY_PATH = {"path": {"type": "PathPrefix", "value": "/"}}


class RuleWriter:
    """`primary` is the root HTTPProxy, or else the host's first Ingress.

    With a `merge_reason`, all rules go into the route that replaces `primary`.
    """

    def __init__(
        self, sources: Sources, hostname: str, primary: Ref, root: HTTPProxy | None, merge_reason: str | None
    ) -> None:
        self._sources, self._primary, self._root, self._merge_reason = sources, primary, root, merge_reason
        self._hostname = hostname
        self.backends = Backends(sources)
        self.warnings: list[Finding] = []
        self.narrowed: set[Origin] = set()
        """The rules whose string prefix became a PathPrefix, which matches only whole segments."""
        self.limited: Counter[LocalRateLimit] = Counter()
        """How many rules have each local rate limit."""

    def drafts(self, rules: Sequence[Rule], tls: bool) -> list[RuleDraft]:
        rules = _without_redundant(rules)
        delegations = {} if self._merge_reason else dict(self._delegations(rules))
        delegated = {id(rule) for included in delegations.values() for rule in included}
        outer = [rule for rule in rules if id(rule) not in delegated]
        for parent in delegations:
            outer.insert(sum(each.rank <= parent.rank for each in outer), parent)
        found: list[RuleDraft] = []
        for rule, matches in zip(outer, ordered_matches(outer), strict=True):
            if rule in delegations:
                found += self._parent(rule, matches, delegations[rule], tls)
            else:
                found += self._drafts(self._source(rule), rule, matches, tls)
        return found

    def _source(self, rule: Rule) -> Ref:
        own = rule.origin.ref
        is_included = own.kind == HTTPProxy.kind and own != self._primary
        if is_included and rule.action == TO_HTTPS:
            return self._primary
        if own.namespace != self._primary.namespace and (self._merge_reason or is_included):
            why = f": in a route of their own {self._merge_reason}" if self._merge_reason else ""
            message = f"its rules move into the route of {self._primary}{why}"
            self.warnings.append(warning(Origin(own), message))
            return self._primary
        return self._primary if self._merge_reason else own

    def _spec(self, rule: Rule, policies: Policies, tls: bool) -> Document:
        route = self._sources.route_at(rule.origin) or Route()
        host = self._root.spec.virtualhost if self._root else None
        source = ConvertedRoute(route, host, self._primary.namespace, tls, self._sources.settings.contour)
        return policy_spec(policies, source)

    def _drafts(self, source: Ref, rule: Rule, matches: Matches, tls: bool) -> Iterator[RuleDraft]:
        if location := self._sources.nginx.behind(rule, self._hostname, tls):
            made = draft_of_location(source, location, self.backends)
        else:
            made = draft(source, rule, self._sources.route_at(rule.origin), self.backends)
            made.policy = self._spec(rule, rule.policies, tls) | made.policy
        self.limited.update(rule.policies.of(LocalRateLimit))
        if _replaces_prefix(rule):
            if matches.plain is None:
                message = "Gateway API replaces only a PathPrefix, and this prefix needs a regular expression"
                raise UnconvertibleError(rule.origin, message)
            yield dataclasses.replace(made, matches=[matches.plain])
            if matches.regex:
                self.narrowed.add(rule.origin)
                yield RuleDraft(source, [matches.regex], policy=direct_response(404))
        else:
            needed = [each for each in matches if each and each != _EVERY_PATH]
            yield dataclasses.replace(made, matches=needed)
        if rule.is_protected and (spellings := other_spellings(rule)):
            yield RuleDraft(source, spellings, policy=direct_response(400))

    def _delegations(self, rules: Sequence[Rule]) -> Iterator[tuple[Rule, list[Rule]]]:
        """For each include that leaves the root's namespace: a parent rule, and the included rules."""
        root = self._root
        if root is None:
            return
        parents = []
        for position, include in enumerate(root.spec.includes):
            child = root.ref._replace(namespace=include.namespace or root.ref.namespace, name=include.name)
            reached = set(self._sources.included_by(child))
            if any(each.namespace != root.metadata.namespace for each in reached):
                origin = Origin(root.ref, ("spec", "includes", position))
                read = read_conditions(origin, include.conditions, SchemaErrors.of(root), Findings())
                match = replace(NO_CONDITIONS.then(read).match(), one_label_of=rules[0].match.one_label_of)
                parents.append((Rule(origin, match, Respond(404), rank(match, -position, 0)), reached))
        waiting = [rule for rule in rules if rule.action != TO_HTTPS]
        for parent, reached in sorted(parents, key=lambda pair: pair[0].rank):
            included = [each for each in waiting if each.origin.ref in reached and _is_inside(each, parent)]
            waiting = [each for each in waiting if each not in included]
            if included:
                yield parent, included

    def _parent(self, parent: Rule, matches: Matches, included: list[Rule], tls: bool) -> Iterator[RuleDraft]:
        """A delegating rule. It takes the protections that all its children share, so none can drop them."""
        assert self._root
        all_own = [self._spec(rule, _protections(rule), tls) for rule in included]
        common = {
            key: value for key, value in all_own[0].items() if all(each.get(key) == value for each in all_own)
        }
        children: list[RuleDraft] = []
        for rule, own in zip(included, ordered_matches(included), strict=True):
            matches_all = rule.match == parent.match and not _replaces_prefix(rule)
            own_matches = Matches(None, None) if matches_all else own
            child, *refusals = self._drafts(rule.origin.ref, rule, own_matches, tls)
            child.policy = {key: each for key, each in child.policy.items() if key not in common}
            children.append(child)
            # A child cannot have a regex of its own under a parent's regex.
            for each in refusals:
                if each.matches == [matches.regex]:
                    children.append(each)
                else:
                    yield dataclasses.replace(each, source=self._primary)
        compatibility = _move_compatibility_up(children)
        allowed = {"namespaces": only_namespaces(each.source.namespace for each in children)}
        position = int(parent.origin.field[-1])
        yield RuleDraft(
            self._primary,
            [each for each in matches if each],
            policy=common | {"delegationPolicy": {"allowedRoutes": allowed}},
            name=f"{self._root.spec.includes[position].name[:240]}-{position}",
            compatibility=compatibility,
            children=children,
        )


def _protections(rule: Rule) -> Policies:
    return Policies(each for each in rule.policies if each.role is not Role.SETTING)


def _move_compatibility_up(children: Sequence[RuleDraft]) -> Document:
    """Removes and returns what all forwarding children share. Only a parent can set edgeFeatures."""
    forwarding = [each for each in children if each.compatibility]
    keys = (key for each in forwarding for key in each.compatibility)
    common = {key: True for key in keys if all(key in each.compatibility for each in forwarding)}
    for child in forwarding:
        child.compatibility = {key: True for key in child.compatibility if key not in common}
    return common


def _is_inside(rule: Rule, parent: Rule) -> bool:
    inner, outer = rule.match, parent.match
    return (
        inner.path.startswith(outer.path)
        and outer.method in (None, inner.method)
        and {*outer.headers} <= {*inner.headers}
        and {*outer.query} <= {*inner.query}
    )


def _replaces_prefix(rule: Rule) -> bool:
    change = None if isinstance(rule.action, Respond) else rule.action.path
    return change is not None and not change.whole


def _without_redundant(rules: Sequence[Rule]) -> list[Rule]:
    """Drops the redirects to HTTPS that a final catch-all redirect repeats."""
    kept: list[Rule] = []
    for rule in reversed(rules):
        last = kept[0] if len(kept) == 1 else None
        is_repeated = last and _matches_all(last) and rule.action == last.action == TO_HTTPS
        if not (last and is_repeated) or rule.is_protected or last.is_protected:
            kept.append(rule)
    # A prefix replacement compiles to rules for `/a` and `/a/`. One PathPrefix stands for both.
    bare = {
        (rule.origin, replace(rule.match, path=f"{rule.match.path}/")) for rule in rules if rule.match.path
    }
    return [
        rule for rule in reversed(kept) if not (_replaces_prefix(rule) and (rule.origin, rule.match) in bare)
    ]


def _matches_all(rule: Rule) -> bool:
    return replace(rule.match, one_label_of="") == Match()
