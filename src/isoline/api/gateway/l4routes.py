"""TLSRoute, TCPRoute and UDPRoute, which forward whole connections or flows."""

from typing import Annotated

from isoline.api.gateway.shared import (
    GROUP,
    BackendRef,
    CommonRouteSpec,
    Hostname,
    SectionName,
    check_rule_names,
)
from isoline.api.schema.declarations import Length, Looser, Record, Rule
from isoline.api.schema.resource import Resource


class L4RouteRule(Record, frozen=True, kw_only=True):
    name: SectionName | None = None
    backend_refs: Annotated[tuple[BackendRef, ...], Length(1, 16)]


class L4RouteSpec(CommonRouteSpec, frozen=True, kw_only=True):
    rules: Annotated[
        tuple[L4RouteRule, ...],
        Length(1, 1),
        Looser((Length(1, 16), Rule(check_rule_names)), versions=("v1alpha2",)),
    ]


class TLSRouteSpec(L4RouteSpec, frozen=True, kw_only=True):
    hostnames: Annotated[
        tuple[Hostname, ...],
        Length(1, 1024),
        Looser((Length(0, 1024),), versions=("v1alpha2",), optional=True),
    ]


class TLSRoute(Resource, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1", "v1alpha3", "v1alpha2")
    plural = "tlsroutes"
    kept_labels = ("",)  # Another product's policy can select it by them.

    spec: TLSRouteSpec


class TCPRoute(Resource, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1", "v1alpha2")
    plural = "tcproutes"
    kept_labels = ("",)  # Another product's policy can select it by them.

    spec: L4RouteSpec


class UDPRoute(Resource, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1", "v1alpha2")
    plural = "udproutes"
    kept_labels = ("",)  # Another product's policy can select it by them.

    spec: L4RouteSpec
