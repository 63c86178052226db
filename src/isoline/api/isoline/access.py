"""What a RoutePolicy does with a token's claims, and CSRF. The docstrings are the CRD's descriptions."""

from collections.abc import Iterator
from typing import Annotated

from isoline.api.contour import security
from isoline.api.isoline.credentials import HeaderName
from isoline.api.schema.declarations import NOT_LEFT_EMPTY, Length, Pattern, Record, Unique, Violation
from isoline.api.schema.names import SUBDOMAIN

_Claim = Annotated[
    str,
    Length(1, 256),
    Pattern(r"[!-~]*/[!-~]*|[!-\-0-~]+(?:\.[!-\-0-~]+)*", "a claim's name, or several joined by dots"),
]
_Method = Annotated[str, Length(1, 32), Pattern("[A-Z][-A-Z]*", "an HTTP method in capitals")]
_Scope = Annotated[str, Length(1, 256), Pattern("[!-~]+", "printable ASCII, without spaces")]
_Origin = Annotated[
    str,
    Length(1, 300),
    Pattern(
        rf"https?://{SUBDOMAIN}(?::[0-9]{{1,5}})?", "an origin in lower case, such as https://example.com"
    ),
]


class ClaimHeader(Record, frozen=True, kw_only=True):
    """A request header that tells the backend a claim. The client's own copies are removed."""

    claim: _Claim
    """The claim's name. Dots select nested claims, unless the name has a slash."""
    header: HeaderName
    """The request header to set."""


class JWTProvider(security.JWTProvider, frozen=True, kw_only=True):
    """An issuer of JSON Web Tokens. Set exactly one source of keys."""

    audiences: Annotated[tuple[str, ...], NOT_LEFT_EMPTY] | None = None
    """A token's aud claim must hold one of these."""
    claim_headers: Annotated[tuple[ClaimHeader, ...], Length(0, 32)] = ()
    """Claims to pass on to the backend."""


class ClaimMatch(Record, frozen=True, kw_only=True):
    """A claim that must be one of some values, or be a list that has one."""

    claim: _Claim
    """The claim's name. Dots select nested claims, unless the name has a slash."""
    values: Annotated[tuple[Annotated[str, Length(1, 1024)], ...], Length(1, 64)]
    """The claim must have one of these values. Put numbers and booleans in quotes."""


class AccessRule(Record, frozen=True, kw_only=True):
    """Requests that meet all that is set here."""

    methods: Annotated[tuple[_Method, ...], Length(0, 16), Unique(), NOT_LEFT_EMPTY] = ()
    """The request must have one of these methods."""
    scopes: Annotated[tuple[_Scope, ...], Length(0, 16), Unique(), NOT_LEFT_EMPTY] = ()
    """The token must have all of these scopes, in its scope or scp claim."""
    claims: Annotated[tuple[ClaimMatch, ...], Length(0, 16), NOT_LEFT_EMPTY] = ()
    """The token must match all of these claims."""

    def check(self) -> Iterator[Violation]:
        if not (self.methods or self.scopes or self.claims):
            yield (), "must have methods, scopes or claims"


class AccessPolicy(Record, frozen=True, kw_only=True):
    """Allows requests by their method, and by the token that jwtProviders or oidcPolicy has verified."""

    allow: Annotated[tuple[AccessRule, ...], Length(1, 32)]
    """A request must meet one of these rules, or it gets 403."""


class CSRFPolicy(Record, frozen=True, kw_only=True):
    """Refuses POST, PUT, PATCH and DELETE requests that a page of another origin makes."""

    additional_origins: Annotated[tuple[_Origin, ...], Length(0, 64), Unique()] = ()
    """Other origins that may send such requests. With several policies, each must list the origin."""
