from isoline.model.policies.base import Policy, Role, SimulatedRequest

INVALID_NAME = "[-a-z0-9]*[^-a-z0-9:].*"
"""A regex for the names that are dropped. Pseudo-headers stay."""


class InvalidHeaders(Policy, frozen=True):
    """Drops the request headers whose names a backend may confuse with others."""

    label = "invalid headers"
    role = Role.SETTING

    def describe(self) -> str:
        return "dropped if the name has anything but letters, digits and hyphens"

    def local_reply(self, request: SimulatedRequest) -> None:
        return None
