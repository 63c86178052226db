from collections.abc import Iterable, Mapping
from typing import Protocol, Self

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest
from isoline.model.record import Record, sorted_set
from isoline.model.token_claims import ClaimPath
from isoline.model.upstreams import Upstream

TOKEN_PARAMETER = "access_token"


class RemoteKeys(Record, frozen=True):
    uri: str
    upstream: Upstream
    timeout: float
    lifetime: float | None = None


class LocalKeys(Record, frozen=True):
    key_set: bytes

    def __repr__(self) -> str:
        return "LocalKeys(...)"  # Symmetric keys are secret.


class JwtAuthn(Policy, frozen=True):
    """A request must carry a valid JSON Web Token."""

    label = "JWT"
    role = Role.ACCESS_CONTROL
    order_matters = False

    keys: RemoteKeys | LocalKeys
    issuer: str = ""
    audiences: tuple[str, ...] = ()
    forward: bool = False
    """Whether the backend gets the token."""
    claim_headers: tuple[tuple[str, ClaimPath], ...] = ()
    """Vouched headers, each with its claim."""
    namespace: str = ""
    """Of the object that chose the keys."""
    is_counted: bool = False
    """Whether an outer layer's global rate limit counts by the token's header."""

    def describe(self) -> str:
        issuer = f" from {self.issuer}" if self.issuer else ""
        audiences = f" for {', '.join(self.audiences)}" if self.audiences else ""
        keys = f"the keys at {self.keys.uri}" if isinstance(self.keys, RemoteKeys) else "local keys"
        headers = ", ".join(f"{name} to {'.'.join(path)}" for name, path in self.claim_headers)
        return f"needs a token{issuer}{audiences}, signed with {keys}" + f", and sets {headers}" * bool(
            headers
        )

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        bearers = [value.partition("Bearer ")[2] for value in request.values("authorization")]
        if any(token.count(".") == 2 for token in bearers + request.values(f"?{TOKEN_PARAMETER}")):
            return None
        fix = "Send one: -H 'Authorization: Bearer TOKEN'."
        return LocalReply(401, "the request carries no JSON Web Token", fix)

    def upstreams(self) -> Iterable[Upstream]:
        return [self.keys.upstream] if isinstance(self.keys, RemoteKeys) else ()

    def normalized(self) -> Self:
        keys = self.keys
        if isinstance(keys, RemoteKeys):  # The upstream is named for the object that has the policy.
            keys = replace(keys, upstream=replace(keys.upstream, service=Ref("", "", "")))
        return replace(self, keys=keys, audiences=sorted_set(self.audiences), namespace="")


class _SetsHeaders(Protocol):
    @property
    def claim_headers(self) -> tuple[tuple[str, ClaimPath], ...]: ...


def claim_headers(checks: Mapping[int, _SetsHeaders]) -> dict[str, tuple[int, ClaimPath]]:
    """Each header, with the position of the outermost check that sets it, and the claim."""
    innermost_first = reversed(list(checks.items()))
    return {name: (position, path) for position, each in innermost_first for name, path in each.claim_headers}
