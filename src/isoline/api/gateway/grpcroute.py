"""GRPCRoute."""

import re
from collections.abc import Iterator
from typing import Annotated

from isoline.api.gateway.filters import GRPCRouteFilters
from isoline.api.gateway.httproute import MatchType
from isoline.api.gateway.shared import (
    GROUP,
    BackendRef,
    CommonRouteSpec,
    HeaderName,
    Hostname,
    SectionName,
    SessionPersistence,
    check_match_count,
    check_rule_names,
)
from isoline.api.schema.declarations import Length, Looser, Record, Rule, Unique, Violation
from isoline.api.schema.resource import Resource

_METHOD = re.compile(r"[A-Za-z_][A-Za-z_0-9]*")
_SERVICE = re.compile(rf"\.?{_METHOD.pattern}(?:\.{_METHOD.pattern})*")


class GRPCMethodMatch(Record, frozen=True, kw_only=True):
    type: MatchType = "Exact"
    service: Annotated[str, Length(0, 1024)] | None = None
    method: Annotated[str, Length(0, 1024)] | None = None

    def check(self) -> Iterator[Violation]:
        if self.service is None and self.method is None:
            yield (), "must have a service, a method or both"
        if self.type != "Exact":
            return
        if self.service is not None and not _SERVICE.fullmatch(self.service):
            yield ("service",), "must be a protobuf service name, such as shop.v1.Orders"
        if self.method is not None and not _METHOD.fullmatch(self.method):
            yield ("method",), "must be a protobuf method name, such as GetOrder"


class GRPCHeaderMatch(Record, frozen=True, kw_only=True):
    type: MatchType = "Exact"
    name: HeaderName
    value: Annotated[str, Length(1, 4096)]


class GRPCRouteMatch(Record, frozen=True, kw_only=True):
    method: GRPCMethodMatch | None = None
    headers: Annotated[tuple[GRPCHeaderMatch, ...], Length(0, 16), Unique("name")] = ()

    read_despite_errors = frozenset({"method", "headers"})


class GRPCBackendRef(BackendRef, frozen=True, kw_only=True):
    filters: GRPCRouteFilters = ()


class GRPCRouteRule(Record, frozen=True, kw_only=True):
    name: SectionName | None = None
    matches: Annotated[tuple[GRPCRouteMatch, ...], Length(0, 64)] = ()
    filters: GRPCRouteFilters = ()
    backend_refs: Annotated[tuple[GRPCBackendRef, ...], Length(0, 16)] = ()
    session_persistence: SessionPersistence | None = None

    read_despite_errors = frozenset({"matches"})


class GRPCRouteSpec(CommonRouteSpec, frozen=True, kw_only=True):
    hostnames: Annotated[tuple[Hostname, ...], Length(0, 16)] = ()
    rules: Annotated[
        tuple[GRPCRouteRule, ...],
        Length(0, 16),
        Rule(check_match_count),
        Rule(check_rule_names),
        # The standard channel allows repeated names.
        Looser((Length(0, 16), Rule(check_match_count))),
    ] = ()


class GRPCRoute(Resource, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1",)
    plural = "grpcroutes"
    kept_labels = ("",)  # Another product's policy can select it by them.

    spec: GRPCRouteSpec
