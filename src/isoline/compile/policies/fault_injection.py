"""Delays and errors on purpose."""

from collections.abc import Iterator

from isoline.api.gateway.shared import seconds
from isoline.api.isoline.route_policy import FaultDelay, RoutePolicySpec
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import INVALID, Context, PolicyCompiler
from isoline.model.policies.fault_injection import Abort, Delay, FaultInjection
from isoline.model.record import Origin


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[FaultInjection]:
    if policy := spec.fault_injection_policy:
        delay, abort = policy.delay, policy.abort
        yield FaultInjection(
            _delay(origin.at("faultInjectionPolicy", "delay"), delay) if delay else None,
            Abort(abort.status, abort.percentage) if abort and abort.percentage else None,
        )


def _delay(origin: Origin, delay: FaultDelay) -> Delay | None:
    if not (length := seconds(delay.duration)):
        raise PolicyError(origin.at("duration"), INVALID, "must be longer than 0")
    return Delay(length, delay.percentage) if delay.percentage else None


COMPILER = PolicyCompiler(_compile, convert=None)
