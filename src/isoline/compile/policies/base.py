"""What the compile module of every kind of policy declares."""

import functools
import importlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from isoline.api.contour.httpproxy import Route, VirtualHost
from isoline.api.contour.security import RateLimitPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import Findings
from isoline.compile.objects import Objects
from isoline.compile.resolve.reference_grants import References
from isoline.compile.resolve.resolvers import Resolvers
from isoline.compile.settings import ContourSettings
from isoline.identity import Ref
from isoline.model.policies.base import Policy
from isoline.model.policies.kinds import KINDS
from isoline.model.record import Origin

INVALID = "Invalid"
"""The reason for an error in a field that only RoutePolicy has."""


class Context(NamedTuple):
    """What a RoutePolicy may read while it is compiled, and where its warnings go."""

    objects: Objects
    references: References
    resolvers: Resolvers
    findings: Findings


class ConvertedRoute(NamedTuple):
    """The source of a rule that `convert` rewrites. The rule of an Ingress has no `host`."""

    route: Route
    host: VirtualHost | None
    namespace: str
    """The namespace of the root HTTPProxy."""
    tls: bool
    settings: ContourSettings

    @property
    def rate_limit_policies(self) -> list[RateLimitPolicy]:
        """The route's, then the host's."""
        return [each.rate_limit_policy for each in (self.route, self.host) if each and each.rate_limit_policy]


class PolicyCompiler(NamedTuple):
    compile: Callable[[Origin, RoutePolicySpec, Context], Iterable[Policy | None]]
    """Reads the kind's fields of a spec, given the spec's Origin. Raises PolicyError on an error."""
    convert: Callable[[tuple[Any, ...], ConvertedRoute], RoutePolicySpec] | None
    """Writes a rule's records of the kind as a spec. None if no HTTPProxy or Ingress can have the kind."""
    for_gateway: Callable[[Origin, RoutePolicySpec, Context, Ref], Iterable[Policy | None]] | None = None
    """Like `compile`, for records that depend on the Gateway. Its findings go to the route."""


@functools.cache
def policy_compilers() -> tuple[PolicyCompiler, ...]:
    """In the order of KINDS."""
    return tuple(importlib.import_module(f"{__package__}.{kind}").COMPILER for kind in KINDS)
