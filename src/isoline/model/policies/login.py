import hashlib
from collections.abc import Iterable
from typing import Self

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.policies.base import LocalReply, Policies, Policy, Role, SimulatedRequest
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.record import Record, sorted_set
from isoline.model.token_claims import ClaimPath
from isoline.model.upstreams import Upstream

COOKIE_PREFIX = "__Host-isoline-"
"""Browsers take a cookie with `__Host-` only over HTTPS, and from no other host."""
CALL_SECONDS = 5
"""How long one call to the provider may take."""
CHECK_SECONDS = 4 * CALL_SECONDS
"""A request may wait for discovery, the token endpoint and UserInfo."""


class ClientSecret(Record, frozen=True):
    text: bytes

    def __repr__(self) -> str:
        return "ClientSecret(...)"


class Login(Policy, frozen=True):
    """A request must belong to a session that began at an OpenID Connect provider."""

    label = "login"
    role = Role.ACCESS_CONTROL

    owner: Ref
    issuer: str
    client_id: str
    secret: ClientSecret
    servers: tuple[tuple[str, Upstream], ...]
    """The only origins that Envoy calls, whatever the provider names. Each has a port."""
    scopes: tuple[str, ...] = ()
    claim_headers: tuple[tuple[str, ClaimPath], ...] = ()
    """Vouched headers, each with its claim."""
    forward: bool = False
    """Whether the backend gets the access token."""

    @property
    def namespace(self) -> str:
        return self.owner.namespace

    @property
    def identity(self) -> str:
        """A session holds for as long as this and the secret stay the same."""
        return hashlib.sha256(f"{self.owner} {self.issuer} {self.client_id}".encode()).hexdigest()[:32]

    def cookie(self, name: str) -> str:
        return f"{COOKIE_PREFIX}{self.identity[:12]}-{name}"

    @property
    def callback_path(self) -> str:
        """It names the policy, so that no two want the same path."""
        return f"/.isoline/login/{self.owner.namespace}/{self.owner.name}/callback"

    @property
    def logout_path(self) -> str:
        return self.callback_path.removesuffix("callback") + "logout"

    def describe(self) -> str:
        headers = ", ".join(f"{name} to {'.'.join(path)}" for name, path in self.claim_headers)
        return (
            f"needs a session from {self.issuer} for the client {self.client_id}, "
            f"with the scopes {' '.join(self.scopes)} and the callback {self.callback_path}"
            + f", and sets {headers}" * bool(headers)
            + "; the backend gets the access token" * self.forward
        )

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        path = request.values(":path")[0].partition("?")[0]
        if path == self.logout_path:
            return LocalReply(302, "the session ends")
        if path == self.callback_path:
            if request.values("?code") and request.values("?state"):
                return LocalReply(302, "a session begins, if the provider accepts the code")
            return LocalReply(401, "the callback lacks a code or a state")
        cookies = ";".join(request.values("cookie"))
        if any(f"{self.cookie(name)}=" in cookies for name in ("hmac", "refresh")):
            return None  # Whether the session holds depends on the time, and on the provider.
        fix = f"To see what follows a login: -H 'Cookie: {self.cookie('hmac')}=any'."
        if set(request.values("sec-fetch-mode")) - {"navigate"}:
            return LocalReply(401, "the request has no session, and is not for a page", fix)
        return LocalReply(302, f"the request has no session, and is sent to log in at {self.issuer}", fix)

    def upstreams(self) -> Iterable[Upstream]:
        return [upstream for _, upstream in self.servers]

    def longest_wait(self) -> float:
        return CHECK_SECONDS

    def normalized(self) -> Self:
        return replace(self, scopes=sorted_set(self.scopes))


def logins_of(policies: Policies) -> tuple[Login, ...]:
    """A policy that covers a rule twice counts once."""
    return tuple({each.owner: each for each in policies.of(Login)}.values())


def token_checks(policies: Policies) -> tuple[JwtAuthn | Login, ...]:
    """The checks that yield claims. Envoy keeps the claims of each under its position here."""
    return (*policies.of(JwtAuthn), *logins_of(policies))
