"""The status and findings of routes."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from isoline.compile.findings import (
    affected,
    errors,
    failed,
    passed,
    resolved_refs,
    summary,
    syntax_findings,
    unsupported,
    warnings,
)
from isoline.compile.frontends.gateway.routes.attachment import (
    NO_GATEWAY,
    Attachment,
    Route,
    named_parents,
    parent_ref,
)
from isoline.compile.frontends.gateway.routes.routes import Build, BuiltRoute
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.incremental import Index
from isoline.model.gateways import Conflict, ConflictKind
from isoline.model.record import shared
from isoline.model.reports import AFFECTED, Condition, Finding, Parent, ParentReport, RouteReport, distinct
from isoline.model.sidecars import ancestor_of

_SHADOWED = "Shadowed"
_ACCEPTED = passed("Accepted", "The route is accepted")
_RESOLVED = resolved_refs(())
_HEALTHY = (_ACCEPTED, _RESOLVED)


class RouteReporter:
    def __init__(self, objects: Objects, conflicts: Index[Ref, tuple[Conflict, ...]]) -> None:
        self._objects, self._conflicts = objects, conflicts

    def report(self, ref: Ref, built: BuiltRoute) -> RouteReport:
        route = built.route
        by_host = self._conflicts.get(ref) or {}
        lost = {
            (ancestor_of(key.port, key.hostname), _finding(each))
            for key, conflicts in by_host.items()
            for each in conflicts
            if each.kind is not ConflictKind.ATTACHED_POLICY
        }
        shadowed: dict[Ref, list[Finding]] = {}
        refused: dict[Ref, list[Finding]] = {}
        for gateway, finding in sorted(lost, key=lambda pair: (pair[0], str(pair[1]))):
            by_gateway = shadowed if finding.reason == _SHADOWED else refused
            by_gateway.setdefault(gateway, []).append(finding)
        parents: dict[Parent, ParentReport] = {}
        for build in built.builds:
            if each := build.attachment:
                invalid = refused.get(each.ancestor)
                with_errors = replace(build, invalid=(*build.invalid, *invalid)) if invalid else build
                if each.service and not build.rejections:
                    with_errors = replace(with_errors, rejections=_outranked(each, by_host))
                conditions = _conditions(route, with_errors, each, shadowed.get(each.ancestor, []))
                if by_host:
                    hosts = {(one.port, name) for one in each.bindings for name, _ in one.hosts}
                    conditions += affected(one for key in by_host if key[:2] in hosts for one in by_host[key])
                report = ParentReport(each.parent, each.gateway, conditions, _idle_listeners(each))
                first = parents.get(each.parent)
                parents[each.parent] = _joined(first, report) if first else report
        findings = [*syntax_findings(route), *warnings(self._absent_parents(ref, built), *shadowed.values())]
        findings += errors(*refused.values())
        for build in built.builds:
            findings += errors((one for one in build.rejections if not one.missing), build.invalid)
            # A missing parent may be in files that were not given.
            findings += warnings(one for one in build.rejections if one.missing)
            # With no parent of ours, the route's backends and filters are for another controller to check.
            if build.attachment and build.attachment.gateway != NO_GATEWAY:
                findings += errors(build.unresolved) + warnings(build.ignored, build.warnings)
        whole = RouteReport(
            generation=route.metadata.generation,
            findings=distinct(findings),
            parents=tuple(parents.values()),
        )
        return whole if findings else shared(whole)

    def _absent_parents(self, ref: Ref, built: BuiltRoute) -> Iterator[Finding]:
        ours = {build.attachment.parent for build in built.builds if build.attachment}
        for parent, origin in named_parents(built.route).items():
            if parent in ours:
                continue
            target = parent_ref(ref, parent)
            if self._objects.find(target) is None:
                yield Finding(origin.at("name"), "NoMatchingParent", f"{target} does not exist", target)


def _outranked(attachment: Attachment, by_host: Mapping[Any, tuple[Conflict, ...]]) -> tuple[Finding, ...]:
    """A rejection, if another kind of route has every port that a Service parent selects."""
    lost = {
        (key.port, key.hostname): each
        for key, conflicts in by_host.items()
        for each in conflicts
        if each.kind is ConflictKind.ROUTE_KIND
    }
    hosts = [(each.port, hostname) for each in attachment.bindings for hostname, _ in each.hosts]
    if not all(each in lost for each in hosts):
        return ()
    return distinct(Finding(lost[each].loser, "Conflicted", lost[each].message) for each in hosts)


def _joined(first: ParentReport, other: ParentReport) -> ParentReport:
    """A parent route gets one status entry, with the conditions of the first Gateway that has a problem."""
    return replace(
        first,
        conditions=other.conditions if _is_healthy(first) else first.conditions,
        idle_listeners=first.idle_listeners + other.idle_listeners,
        other_gateways=(*first.other_gateways, other.gateway),
    )


def _is_healthy(report: ParentReport) -> bool:
    return tuple(each for each in report.conditions if each.type != AFFECTED) == _HEALTHY


def _finding(conflict: Conflict) -> Finding:
    return Finding(conflict.loser, "UnsupportedValue" if conflict.is_error else _SHADOWED, conflict.message)


def _conditions(
    route: Route, build: Build, attachment: Attachment, shadowed: list[Finding]
) -> tuple[Condition, ...]:
    conditions = [
        failed("Accepted", build.rejections) if build.rejections else _accepted(build, attachment, shadowed),
        resolved_refs(build.unresolved) if build.unresolved else _RESOLVED,
    ]
    if build.invalid and not build.rejections:
        conditions.append(partially_invalid(route, build.invalid))
    conditions += unsupported(route, build.ignored)
    return _HEALTHY if tuple(conditions) == _HEALTHY else tuple(conditions)  # Shared, to save memory.


def _idle_listeners(attachment: Attachment) -> tuple[str, ...]:
    return tuple(each.listener for each in attachment.bindings if not each.serving)


def _accepted(build: Build, attachment: Attachment, shadowed: list[Finding]) -> Condition:
    idle = [f"listener {name} is not serving" for name in _idle_listeners(attachment)]
    caveats = [*shadowed, *build.warnings, *idle]
    message = _ACCEPTED.message
    if attachment.service and attachment.gateway.namespace:
        message += f" for the clients in namespace {attachment.gateway.namespace}"
    return passed("Accepted", f"{message}, but {summary(caveats)}" if caveats else message)


def partially_invalid(route: Route, invalid: tuple[Finding, ...]) -> Condition:
    message = summary(f"Dropped Rule {_rule_name(route, finding)}: {finding}" for finding in invalid)
    return Condition("PartiallyInvalid", True, "UnsupportedValue", message)


def _rule_name(route: Route, finding: Finding) -> str:
    position = int(finding.origin.field[2])
    return route.spec.rules[position].name or str(position)
