from collections.abc import Iterator

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.model.policies.telemetry_switches import TelemetrySwitches
from isoline.model.record import Origin


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[TelemetrySwitches]:
    if policy := spec.telemetry_policy:
        yield TelemetrySwitches(not policy.disable_access_log, not policy.disable_tracing)


COMPILER = PolicyCompiler(_compile, convert=None)
