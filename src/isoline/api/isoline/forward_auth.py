"""RoutePolicy's forward authentication. The docstrings are the CRD's descriptions."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from isoline.api.contour.shared import UpstreamValidation
from isoline.api.gateway.shared import Duration
from isoline.api.isoline.credentials import HeaderName, Networks
from isoline.api.schema.declarations import Length, OneOf, Pattern, Record, Violation

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
RedirectURL = Annotated[str, Length(1, 2048), Pattern("[!-~]+", "a URL, in ASCII with no space")]
_URL = Annotated[str, Length(1, 2048), Pattern('https?://[!"$-~]+', "a URL, with no space and no #")]


class SentHeader(Record, frozen=True, kw_only=True):
    """A header for a server that the proxy calls."""

    name: HeaderName
    """The header's name."""
    value: Annotated[str, Length(0, 4096), Pattern("[ -~]*", "printable ASCII")] = ""
    """The value, which may hold variables such as ${host}. An empty value removes the header."""


SentHeaders = Annotated[tuple[SentHeader, ...], Length(0, 64)]


class ForwardAuthPolicy(Record, frozen=True, kw_only=True):
    """Asks a server such as oauth2-proxy or Authelia about each request, with its headers and no body.

    A 2xx answer lets the request in. The client gets a 401 or a 403 as it is, and 500 for anything else.
    The variables are ${scheme}, ${host}, ${hostname}, ${path} (with the query), ${escapedPath}, ${method},
    ${clientAddress} and ${header.NAME}.
    """

    url: _URL
    """The server's URL. Its path and query may hold variables. Write a Service as NAME.NAMESPACE.svc."""
    method: Annotated[str, OneOf(*METHODS)] = "GET"
    """The method to ask with."""
    sign_in_url: RedirectURL | None = msgspec.field(default=None, name="signInURL")
    """Where to redirect the client in place of a 401. It may hold variables."""
    request_headers: SentHeaders = ()
    """Headers to send the server. They replace any others of the same name."""
    identity_headers: Annotated[tuple[HeaderName, ...], Length(0, 64)] = ()
    """Headers of the server's answer that the backend gets. The client's own copies are removed."""
    cookies_on_errors: bool = True
    """Whether the cookies that the server sets also go with responses of 400 and above."""
    exempt_clients: Networks = ()
    """Addresses and networks that skip this check."""
    timeout: Duration = "10s"
    """How long to wait for the server."""
    validation: UpstreamValidation | None = None
    """Verifies the server's certificate against a private CA."""
    skip_verification: bool = False
    """Accept any certificate. This is allowed only for a Service."""

    def check(self) -> Iterator[Violation]:
        if self.validation and self.skip_verification:
            yield ("skipVerification",), "cannot be combined with validation"
