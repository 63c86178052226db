"""RoutePolicy's client certificates. The docstrings are the CRD's descriptions."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from isoline.api.isoline.credentials import HeaderName
from isoline.api.isoline.forward_auth import RedirectURL
from isoline.api.schema.declarations import Length, Record, Violation


class CertificateHeaders(Record, frozen=True, kw_only=True):
    """Request headers that describe the client's certificate. The client's own copies are removed."""

    verification: HeaderName | None = None
    """The header for the result: SUCCESS, NONE, or a text that starts with FAILED."""
    subject: HeaderName | None = None
    """The header for the subject, in RFC 2253 form."""
    issuer: HeaderName | None = None
    """The header for the issuer, in RFC 2253 form."""
    certificate: HeaderName | None = None
    """The header for the certificate, as percent-encoded PEM."""


class ClientCertificatePolicy(Record, frozen=True, kw_only=True):
    """Requires a client certificate that the listener has verified. Other clients get 400."""

    optional: bool = False
    """Let clients in without a certificate, and only set the headers."""
    subject_pattern: Annotated[str, Length(1, 1024)] | None = None
    """An RE2 expression that the whole RFC 2253 subject must match. Other clients get 403."""
    redirect_url: RedirectURL | None = msgspec.field(default=None, name="redirectURL")
    """Where to redirect the client in place of the 400."""
    headers: CertificateHeaders = CertificateHeaders()

    def check(self) -> Iterator[Violation]:
        if self.optional and (self.subject_pattern or self.redirect_url):
            yield ("optional",), "cannot be combined with subjectPattern or redirectURL"
