"""Limits on the size of a request's body."""

from collections.abc import Iterator

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.model.policies.body_limit import BodyLimit
from isoline.model.record import Origin


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[BodyLimit]:
    if spec.request_body_policy:
        yield BodyLimit(spec.request_body_policy.max_bytes)


COMPILER = PolicyCompiler(_compile, convert=None)
