from collections.abc import Iterator

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.model.policies.invalid_headers import InvalidHeaders
from isoline.model.record import Origin


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[InvalidHeaders]:
    if spec.compatibility_policy and spec.compatibility_policy.drop_invalid_headers:
        yield InvalidHeaders()


COMPILER = PolicyCompiler(_compile, convert=None)
