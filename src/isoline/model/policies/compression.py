from isoline.model.policies.base import Policy, Role, SimulatedRequest


class Compression(Policy, frozen=True):
    """How responses are compressed. It replaces what a rule with `edge_features` does by default."""

    label = "compression"
    role = Role.SETTING

    algorithm: str | None
    """None turns it off."""

    def describe(self) -> str:
        return f"of text, with {self.algorithm}" if self.algorithm else "none"

    def local_reply(self, request: SimulatedRequest) -> None:
        return None
