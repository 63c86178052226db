from typing import Annotated

from isoline.api.contour.policies import HeadersPolicy, HeaderValue
from isoline.api.schema.declarations import Length, Pattern, Record

_PRINTABLE = Pattern("[ -~]*", "printable ASCII")


class AddedHeader(HeaderValue, frozen=True, kw_only=True):
    """A header to send beside any of the same name."""

    except_errors: bool = False
    """Leave the header off responses with a status of 400 or more. Its value cannot then hold variables."""


class ResponseHeadersPolicy(HeadersPolicy, frozen=True, kw_only=True):
    """Changes the headers of responses, in the order remove, set, add."""

    add: Annotated[tuple[AddedHeader, ...], Length(0, 64)] = ()
    """Headers to send beside the backend's own."""


class Replacement(Record, frozen=True, kw_only=True):
    """One text for another."""

    match: Annotated[str, Length(1, 1024), _PRINTABLE]
    """What the backend wrote."""
    replacement: Annotated[str, Length(0, 1024), _PRINTABLE]
    """What the client gets in its place."""


class ResponseRewritePolicy(Record, frozen=True, kw_only=True):
    """Corrects the URLs and cookies of a backend that does not know its public address."""

    location: Replacement | None = None
    """Rewrites the start of the Location header, and of the URL in a Refresh header."""
    cookie_domain: Replacement | None = None
    """Rewrites the Domain of every cookie, ignoring case and a leading dot."""
    cookie_path: Replacement | None = None
    """Rewrites the start of every cookie's Path."""
