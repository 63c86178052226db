"""The Service parents' part of a GRPCRoute's status and findings."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.shared import GROUP
from isoline.api.kubernetes.core import Service
from isoline.compile.findings import condition_of, errors, resolved_refs, summary, unsupported, warnings
from isoline.compile.frontends.gateway.proxyless.routes import ServiceParent, ServiceRoute
from isoline.compile.frontends.gateway.routes.reports import partially_invalid
from isoline.model.record import Origin
from isoline.model.reports import Condition, Finding, ParentReport, RouteReport, distinct

Shadowed = tuple[ServiceParent, Finding]


def with_service_parents(
    report: RouteReport, built: ServiceRoute, shadowed: Sequence[Shadowed]
) -> RouteReport:
    parents = tuple(
        ParentReport(
            each.parent,
            each.service,
            tuple(_conditions(built, each, [finding for parent, finding in shadowed if parent == each])),
        )
        for each in built.parents
    )
    refusals = (each.refusal for each in built.parents if each.refusal)
    findings = errors(built.rejections, refusals, built.invalid, built.unresolved)
    findings += warnings(built.ignored, (finding for _, finding in shadowed))
    return replace(report, parents=report.parents + parents, findings=distinct(report.findings + findings))


def wrong_group_warnings(route: GRPCRoute) -> tuple[Finding, ...]:
    """A parent's group defaults to Gateway API's, which has no Services."""
    return warnings(
        Finding(Origin(route.ref, ("spec", "parentRefs", position, "group")), "", 'must be "" for a Service')
        for position, each in enumerate(route.spec.parent_refs)
        if (each.group, each.kind) == (GROUP, Service.kind)
    )


def _conditions(built: ServiceRoute, parent: ServiceParent, shadowed: list[Finding]) -> Iterator[Condition]:
    rejections = built.rejections or ((parent.refusal,) if parent.refusal else ())
    namespace = built.route.metadata.namespace
    scope = "" if namespace == parent.service.namespace else f" for the clients in namespace {namespace}"
    caveats = f", but {summary(shadowed)}" if shadowed else ""
    yield condition_of("Accepted", rejections, f"The route is accepted{scope}{caveats}")
    yield resolved_refs(built.unresolved)
    if built.invalid and not rejections:
        yield partially_invalid(built.route, built.invalid)
    yield from unsupported(built.route, built.ignored)
