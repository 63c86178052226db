from isoline.model.policies.base import Policy, Role, SimulatedRequest


class TelemetrySwitches(Policy, frozen=True):
    label = "telemetry"
    role = Role.SETTING

    logs: bool
    traces: bool

    def describe(self) -> str:
        return f"{'' if self.logs else 'no '}access log, {'' if self.traces else 'no '}tracing"

    def local_reply(self, request: SimulatedRequest) -> None:
        return None
