import base64
import re
from collections.abc import Mapping, Sequence
from typing import Self

import msgspec
from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.password_hashes import is_password
from isoline.model.policies.address_filter import Network, exemption, is_among
from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest
from isoline.model.record import Record

AUTHORIZATION = "authorization"
CHECK_SECONDS = 10
"""How long a check may take. Only a password that waits for its turn comes near this."""

_BASIC = re.compile(r"basic +([a-z0-9+/]+)=*", re.IGNORECASE | re.ASCII)


class Clients(Record, frozen=True):
    """Each API key with its client's name, or each user's name with a password's hash."""

    entries: bytes
    """As JSON, since rules are hashed and compared often, and bytes remember their hash."""

    @classmethod
    def of(cls, entries: Mapping[str, str]) -> Self:
        return cls(msgspec.json.encode(entries, order="sorted"))

    def read(self) -> dict[str, str]:
        return msgspec.json.decode(self.entries, type=dict[str, str])

    def __repr__(self) -> str:
        return "Clients(...)"


class Credentials(Policy, frozen=True):
    """A request must carry an API key, or a user's name and password."""

    label = "credentials"
    role = Role.ACCESS_CONTROL
    order_matters = False

    secret: Ref
    clients: Clients
    header: str = AUTHORIZATION
    realm: str | None = None
    """Set for basic authentication, and None for API keys."""
    name_header: str | None = None
    """A vouched header for the name of the client or user."""
    forward: bool = False
    """Whether the backend gets `header`."""
    owner: str = ""
    """The object that has the policy."""
    exempt: tuple[Network, ...] = ()

    def describe(self) -> str:
        what = f"an API key in {self.header}" if self.realm is None else "a password by basic auth"
        notes = f", and sets {self.name_header} to the name" if self.name_header else ""
        notes += exemption(self.exempt)
        return f"needs {what}, from {self.secret}{', which the backend gets too' * self.forward}{notes}"

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        if is_among(request, self.exempt):
            return None
        if (name := self.name_in(values := request.values(self.header))) is not None:
            if self.realm is None or not request.tests_passwords:
                return None
            is_right = is_password(_basic(values).partition(b":")[2], self.clients.read()[name].encode())
            return None if is_right else LocalReply(401, f"the password is not the one in {self.secret}")
        if self.realm is None:
            fix = f"Send one: -H '{self.header}: KEY'."
            return LocalReply(401, f"the request carries no API key of {self.secret}", fix)
        fix = "Send one: -H 'Authorization: Basic BASE64', with USER:PASSWORD in base64."
        return LocalReply(401, f"the request names no user of {self.secret}", fix)

    def name_in(self, values: Sequence[str]) -> str | None:
        """The known client or user that these values of `header` claim to be from."""
        given, known = ",".join(values), self.clients.read()
        if self.realm is None:
            is_bearer = self.header == AUTHORIZATION and given[:7].lower() == "bearer "
            return known.get(given) or (known.get(given[7:]) if is_bearer else None)
        user, colon, _ = _basic(values).decode(errors="surrogateescape").partition(":")
        return user if colon and user in known else None

    def longest_wait(self) -> float:
        return 0 if self.realm is None else CHECK_SECONDS

    def normalized(self) -> Self:
        return replace(self, owner="")


def _basic(values: Sequence[str]) -> bytes:
    """USER:PASSWORD from an Authorization header, or nothing."""
    basic = _BASIC.fullmatch(",".join(values))
    return base64.b64decode(basic[1] + "==") if basic and len(basic[1]) % 4 != 1 else b""


def withheld_headers(checks: Sequence[Credentials]) -> set[str]:
    """A header goes on only if every check that reads it says so."""
    return {each.header for each in checks if not each.forward}


def name_headers(checks: Sequence[Credentials]) -> dict[str, Credentials]:
    """Of two checks that set one header, the outer wins."""
    return {each.name_header: each for each in reversed(checks) if each.name_header}


def vouched_names(checks: Sequence[Credentials]) -> set[str]:
    """The headers that a backend can trust after these checks, and so must get in no other spelling."""
    return {each.header for each in checks} - withheld_headers(checks) | name_headers(checks).keys()
