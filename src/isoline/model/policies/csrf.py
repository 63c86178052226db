from typing import Self

from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest

_CHECKED_METHODS = ("POST", "PUT", "PATCH", "DELETE")


class Csrf(Policy, frozen=True):
    """A request that changes something must not come from another origin's page."""

    label = "CSRF protection"
    role = Role.PROTECTION
    guards_path = True

    origins: tuple[str, ...] = ()
    """Other origins that are trusted, sorted."""

    @classmethod
    def merge(cls, outer: tuple[Self, ...], inner: tuple[Self, ...]) -> tuple[Self, ...]:
        trusted = set.intersection(*(set(each.origins) for each in outer + inner))
        return (cls(tuple(sorted(trusted))),)

    def implies(self, other: Policy) -> bool:
        return isinstance(other, Csrf) and set(self.origins) <= set(other.origins)

    def describe(self) -> str:
        return f"allows changes only from pages of {' or '.join(('its own host', *self.origins))}"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        origin = ",".join(request.values("origin"))
        if request.values(":method")[0] not in _CHECKED_METHODS or origin in ("", *self.origins):
            return None
        if (origin.partition("://")[2].partition("/")[0] or origin) in request.values("host"):
            return None
        fix = "Add it to csrfPolicy.additionalOrigins."
        return LocalReply(403, f"the request comes from a page of {origin}", fix)
