from isoline.model.policies.base import Policy, Role, SimulatedRequest

Replacement = tuple[str, str]
"""What the backend wrote, and what the client gets."""


class ResponseRewrite(Policy, frozen=True):
    """Corrects the URLs and cookies in a response's headers."""

    label = "response rewrite"
    role = Role.SETTING

    location: Replacement | None = None
    cookie_domain: Replacement | None = None
    cookie_path: Replacement | None = None

    def describe(self) -> str:
        parts = {
            "Location": self.location,
            "cookie domain": self.cookie_domain,
            "cookie path": self.cookie_path,
        }
        return ", ".join(f"{name} {' becomes '.join(pair)}" for name, pair in parts.items() if pair)

    def local_reply(self, request: SimulatedRequest) -> None:
        return None
