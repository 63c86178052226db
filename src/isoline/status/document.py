"""The status that a report calls for, without timestamps and without other controllers' entries."""

from collections.abc import Iterable
from typing import Any

from isoline.api.gateway.shared import GROUP
from isoline.identity import GATEWAY_CONTROLLER
from isoline.model.reports import (
    ClassReport,
    Condition,
    Detail,
    ExtensionReport,
    GatewayReport,
    HTTPProxyReport,
    IngressReport,
    ListenerReport,
    ParentReport,
    PolicyReport,
    Report,
    RoutePolicyReport,
    RouteReport,
    ValidityReport,
)

Document = dict[str, Any]

_ERRORS_PRESENT = Condition("Valid", False, "ErrorPresent", "Something is wrong: see the list of errors")


def status_of(report: Report) -> Document | None:
    """None for an object whose status is not ours to write."""
    generation = report.generation
    match report:
        case ClassReport():
            features = [{"name": name} for name in report.features]
            return {"conditions": conditions_of(report.conditions, generation), "supportedFeatures": features}
        case RoutePolicyReport():
            ancestors = [_parent("ancestorRef", each, generation) for each in report.ancestors]
            return {"conditions": conditions_of(report.conditions, generation), "ancestors": ancestors}
        case GatewayReport():
            sets = {} if report.attached_sets is None else {"attachedListenerSets": report.attached_sets}
            listeners = [_listener(each, generation) for each in report.listeners]
            return {"conditions": conditions_of(report.conditions, generation), "listeners": listeners} | sets
        case RouteReport():
            return {"parents": [_parent("parentRef", each, generation) for each in report.parents]}
        case PolicyReport():
            return {"ancestors": [_parent("ancestorRef", each, generation) for each in report.ancestors]}
        case IngressReport():
            return {"loadBalancer": {}}
        case ExtensionReport():
            return {"conditions": _validity(report, "ExtensionService")}
        case HTTPProxyReport():
            return _proxy(report)
    return None


def _proxy(report: HTTPProxyReport) -> Document:
    conditions = _validity(report, "HTTPProxy")
    return {
        "currentStatus": "orphaned" if report.orphaned else "invalid" if report.errors else "valid",
        "description": report.errors[0].message if report.orphaned else conditions[0]["message"],
        "conditions": conditions,
    }


def _validity(report: ValidityReport, kind: str) -> list[Document]:
    valid = _ERRORS_PRESENT if report.errors else Condition("Valid", True, "Valid", f"Valid {kind}")
    details = {"errors": report.errors, "warnings": report.warnings}
    conditions = conditions_of([valid, *report.others], report.generation)
    conditions[0] |= {key: [_detail(each) for each in found] for key, found in details.items() if found}
    return conditions


def _detail(detail: Detail) -> Document:
    return {"type": detail.type, "status": "True", "reason": detail.reason, "message": detail.message}


def conditions_of(conditions: Iterable[Condition], generation: int) -> list[Document]:
    return [
        {
            "type": each.type,
            "status": str(each.status),
            "reason": each.reason,
            "message": each.message,
            "observedGeneration": generation,
        }
        for each in conditions
    ]


def _listener(listener: ListenerReport, generation: int) -> Document:
    return {
        "name": listener.name,
        "supportedKinds": [{"group": GROUP, "kind": kind} for kind in listener.kinds],
        "attachedRoutes": listener.attached_routes,
        "conditions": conditions_of(listener.conditions, generation),
    }


def _parent(key: str, report: ParentReport, generation: int) -> Document:
    parent = report.parent
    optional = {"namespace": parent.namespace, "sectionName": parent.section, "port": parent.port}
    return {
        key: {"group": "" if parent.kind == "Service" else GROUP, "kind": parent.kind, "name": parent.name}
        | {k: v for k, v in optional.items() if v},
        "controllerName": GATEWAY_CONTROLLER,
        "conditions": conditions_of(report.conditions, generation),
    }
