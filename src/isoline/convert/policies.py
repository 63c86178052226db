"""The parts of a rule that need a RoutePolicy, as that policy's spec."""

import itertools

from msgspec.structs import astuple

from isoline.api.contour.httpproxy import Route
from isoline.api.contour.policies import CircuitBreakerPolicy
from isoline.compile.policies.base import ConvertedRoute, policy_compilers
from isoline.convert.manifests import Document, duration, fields, written
from isoline.model.policies.base import Policies
from isoline.model.upstreams import UNTUNED, Balancing, Limits, Upstream


def policy_spec(policies: Policies, source: ConvertedRoute) -> Document:
    """`policies` says which ones the rule has. Their settings are copied from `source`."""
    spec: Document = {}
    for position, records in itertools.groupby(policies, lambda each: each.position):
        if convert := policy_compilers()[position].convert:
            for key, value in written(convert(tuple(records), source)).items():
                spec[key] = spec[key] | value if key in spec else value  # Two kinds may share a field.
    return spec


def endpoint_settings(upstream: Upstream, route: Route | None) -> Document:
    tuning, found = upstream.tuning or UNTUNED, {}
    if route and tuning.balancing is not Balancing.ROUND_ROBIN:
        found["loadBalancerPolicy"] = written(route.load_balancer_policy)
    if route and (check := tuning.health_check):
        found["healthCheckPolicy"] = written(route.health_check_policy) | fields(port=check.port)
    if start := tuning.slow_start:
        found["slowStartPolicy"] = {
            "window": duration(start.window),
            "aggression": f"{start.aggression:f}",
            "minWeightPercent": start.minimum_percent,
        }
    if tuning.limits != Limits():
        limits = zip(CircuitBreakerPolicy.__struct_encode_fields__, astuple(tuning.limits), strict=True)
        found["circuitBreakerPolicy"] = {key: limit for key, limit in limits if limit}
    return found
