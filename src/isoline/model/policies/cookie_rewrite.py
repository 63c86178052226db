from typing import Self

from isoline.model.policies.base import Policy, Role, SimulatedRequest


class CookieRewrite(Policy, frozen=True):
    """Changes the attributes of a cookie that a response sets. None leaves an attribute alone."""

    label = "cookies"
    role = Role.SETTING

    name: str
    path: str | None = None
    domain: str | None = None
    secure: bool | None = None
    same_site: str | None = None

    @classmethod
    def merge(cls, outer: tuple[Self, ...], inner: tuple[Self, ...]) -> tuple[Self, ...]:
        """They apply in order, so the inner one wins attribute by attribute."""
        return outer + inner

    def describe(self) -> str:
        values = {"Path": self.path, "Domain": self.domain, "Secure": self.secure, "SameSite": self.same_site}
        changed = ", ".join(f"{key}={value}" for key, value in values.items() if value is not None)
        return f"{self.name} gets {changed}"

    def local_reply(self, request: SimulatedRequest) -> None:
        return None
