"""Protection against cross-site request forgery."""

from collections.abc import Iterator

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.model.policies.csrf import Csrf
from isoline.model.record import Origin, sorted_set


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[Csrf]:
    if spec.csrf_policy is not None:
        yield Csrf(sorted_set(spec.csrf_policy.additional_origins))


COMPILER = PolicyCompiler(_compile, convert=None)
