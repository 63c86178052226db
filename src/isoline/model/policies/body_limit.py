from typing import Self

from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest


class BodyLimit(Policy, frozen=True):
    """The size of the largest request body."""

    label = "body limit"
    role = Role.PROTECTION
    guards_path = True

    max_bytes: int

    @classmethod
    def merge(cls, outer: tuple[Self, ...], inner: tuple[Self, ...]) -> tuple[Self, ...]:
        return (min(outer + inner, key=lambda each: each.max_bytes),)

    def implies(self, other: Policy) -> bool:
        return isinstance(other, BodyLimit) and self.max_bytes <= other.max_bytes

    def describe(self) -> str:
        return f"at most {self.max_bytes} bytes, then 413"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        lengths = (each for each in request.values("content-length") if each.isdecimal() and len(each) < 20)
        if (length := int(next(lengths, 0))) <= self.max_bytes:
            return None
        reason = f"the body has {length} bytes, and the limit is {self.max_bytes}"
        return LocalReply(413, reason, "Raise requestBodyPolicy.maxBytes, or the annotation that sets it.")
