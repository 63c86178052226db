from collections.abc import Iterator

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.model.policies.compression import Compression
from isoline.model.record import Origin


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[Compression]:
    if policy := spec.compression_policy:
        yield Compression(None if policy.algorithm == "disabled" else policy.algorithm)


COMPILER = PolicyCompiler(_compile, convert=None)
