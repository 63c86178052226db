"""Types that several parts of Contour's API use."""

from typing import Annotated

from isoline.api.schema.declarations import Length, Pattern, Range, Record, RefersTo

GROUP = "projectcontour.io"
CONTOUR_HTTPS = "projectcontour.io/https"
"""A Gateway listener's protocol for HTTPProxy and Ingress hosts, which bring their own certificates."""

# "ms" passes as "m" and "s". Listed as well, it would make a long run of them take exponential time.
_DURATION = r"(?:[0-9]*(?:\.[0-9]*)?(?:h|m|s|us|" "\u00b5s|ns))+"
_MEANING = "a duration such as 30s, 250ms or 1h30m"

Duration = Annotated[str, Pattern(_DURATION, _MEANING)]
DurationOrZero = Annotated[str, Pattern(f"{_DURATION}|0", _MEANING)]
Timeout = Annotated[str, Pattern(f"{_DURATION}|infinity|infinite", f"{_MEANING}, or infinity")]
Text = Annotated[str, Length(1)]
Count = Annotated[int, Range(0, 2**31 - 1)]
Weight = Annotated[int, Range(0, 2**32 - 1)]


class HeaderCondition(Record, frozen=True, kw_only=True):
    """A test of one request header. The first of its forms that is set counts."""

    name: Text
    """The header's name, in any case."""
    present: bool = False
    """The header must be there."""
    notpresent: bool = False
    """The header must be absent."""
    contains: str = ""
    """The value must contain this."""
    notcontains: str = ""
    """The header must be there, with a value that does not contain this."""
    exact: str = ""
    """The value must be this."""
    notexact: str = ""
    """The header must be there, with another value than this."""
    regex: str = ""
    """An RE2 expression that the whole value must match."""
    ignore_case: bool = False
    """Compare without regard to case. It does not apply to regex."""
    treat_missing_as_empty: bool = False
    """For notexact and notcontains: an absent header counts as an empty one."""


class UpstreamValidation(Record, frozen=True, kw_only=True):
    """How a server's certificate is verified."""

    ca_secret: Annotated[str, Length(1, 317), RefersTo("Secret")]
    """The Secret whose ca.crt holds the CA certificates, as name or namespace/name."""
    subject_name: Annotated[str, Length(1, 250)]
    """A DNS name that the certificate must have."""
    subject_names: Annotated[tuple[str, ...], Length(1, 8)] = ()
    """The certificate must have one of these names. The first must equal subjectName."""
