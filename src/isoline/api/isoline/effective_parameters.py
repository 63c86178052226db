"""A Gateway's parameters laid over its class's, as far as the class allows."""

from typing import Any

from msgspec.structs import asdict, replace

from isoline.api.isoline.extension_policies import ServerPolicy
from isoline.api.isoline.log_format import LogFormatPolicy
from isoline.api.isoline.parameters import (
    ParametersSpec,
    PlacementPolicy,
    Resources,
    ScalingPolicy,
    ServicePolicy,
    TenantPolicy,
)
from isoline.api.schema.declarations import FrozenMap, Record
from isoline.identity import FieldPath

_REPLACED_WHOLE = (ScalingPolicy, Resources, LogFormatPolicy, ServerPolicy)


def refused_fields(of_class: ParametersSpec | None, of_gateway: ParametersSpec) -> list[FieldPath]:
    """The fields of a Gateway's own parameters that would give its owner more than the class allows."""
    of_class = of_class or ParametersSpec()
    allowed = (of_class.tenant_policy or TenantPolicy()).allow
    placement, class_placement = (
        spec.placement_policy or PlacementPolicy() for spec in (of_gateway, of_class)
    )
    service, class_service = (spec.service_policy or ServicePolicy() for spec in (of_gateway, of_class))
    asked: dict[FieldPath, object] = {("tenantPolicy",): of_gateway.tenant_policy}
    if "Image" not in allowed:
        asked["imagePolicy",] = of_gateway.image_policy
    if "Scheduling" not in allowed:
        asked["placementPolicy", "tolerations"] = placement.tolerations
        asked["placementPolicy", "priorityClassName"] = placement.priority_class_name
        asked["placementPolicy", "nodeSelector"] = _replaces(
            placement.node_selector, class_placement.node_selector
        )
    if "Exposure" not in allowed:
        asked["servicePolicy", "type"] = _replaces(service.type, class_service.type)
        asked["servicePolicy", "sourceRanges"] = _replaces(service.source_ranges, class_service.source_ranges)
        asked["servicePolicy", "loadBalancerClass"] = _replaces(
            service.load_balancer_class, class_service.load_balancer_class
        )
    return [("spec", *path) for path, value in asked.items() if value]


def _replaces(own: object, inherited: object) -> bool:
    return own is not None and inherited is not None and own != inherited


def effective(of_class: ParametersSpec | None, of_gateway: ParametersSpec | None) -> ParametersSpec:
    """The merged parameters. The Gateway's are ignored altogether if they have `refused_fields`."""
    of_class = of_class or ParametersSpec()
    if of_gateway is None or refused_fields(of_class, of_gateway):
        return of_class
    merged: ParametersSpec = _overlay(of_class, of_gateway)
    fixed = of_class.service_policy and of_class.service_policy.annotations
    if fixed and merged.service_policy:
        annotations = FrozenMap({**(merged.service_policy.annotations or {}), **fixed})
        merged = replace(merged, service_policy=replace(merged.service_policy, annotations=annotations))
    return merged


def _overlay(inherited: Any, own: Any) -> Any:
    if own is None:
        return inherited
    if inherited is None or not isinstance(own, Record) or isinstance(own, _REPLACED_WHOLE):
        return own
    fields = {name: _overlay(getattr(inherited, name), value) for name, value in asdict(own).items()}
    return replace(own, **fields)
