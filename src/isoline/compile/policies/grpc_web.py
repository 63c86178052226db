from collections.abc import Iterator

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.model.policies.grpc_web import GrpcWeb
from isoline.model.record import Origin


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[GrpcWeb]:
    if spec.grpc_policy and spec.grpc_policy.web:
        yield GrpcWeb()


COMPILER = PolicyCompiler(_compile, convert=None)
