from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest
from isoline.model.record import Record


class Delay(Record, frozen=True):
    seconds: float
    percentage: int


class Abort(Record, frozen=True):
    status: int
    percentage: int


class FaultInjection(Policy, frozen=True):
    """Requests are slowed or failed on purpose. A part that would touch no request is None."""

    label = "fault injection"
    role = Role.SETTING

    delay: Delay | None
    abort: Abort | None

    def describe(self) -> str:
        parts = []
        if self.delay:
            parts.append(f"delays {self.delay.percentage}% by {self.delay.seconds:.12g}s")
        if self.abort:
            parts.append(f"aborts {self.abort.percentage}% with {self.abort.status}")
        return ", then ".join(parts) or "touches no request"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        if self.abort is None or self.abort.percentage < 100:
            return None
        fix = "Lower the abort's percentage, or remove it."
        return LocalReply(self.abort.status, "fault injection aborts every request", fix)

    def longest_wait(self) -> float:
        return self.delay.seconds if self.delay else 0
