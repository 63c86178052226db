"""RoutePolicy's redirects and path rewrites. The docstrings are the CRD's descriptions."""

from collections.abc import Iterator
from typing import Annotated

from isoline.api.schema.declarations import Length, OneOf, Pattern, Range, Record, Violation
from isoline.api.schema.names import DNSName, PortNumber

_Url = Annotated[str, Length(1, 4096), Pattern("[!-~]*", "printable ASCII without spaces")]


class PathRewritePolicy(Record, frozen=True, kw_only=True):
    """Replaces the path that the backend gets, or that of this policy's redirect. The query stays."""

    regex: Annotated[str, Length(1, 4096)]
    """An RE2 expression. A path that it does not match as a whole is neither changed nor redirected."""
    replacement: _Url
    """The new path, with $1 to $9 for the groups. If empty, a redirect goes to / and a rewrite is off."""


class RedirectPolicy(Record, frozen=True, kw_only=True):
    """Answers with a redirect: to url, or else to the request's own URL with the parts that are set here."""

    status_code: Annotated[int, Range(300, 308)] = 302
    """The status. Without url, it must be 301, 302, 303, 307 or 308."""
    url: _Url | None = None
    """The exact value of the Location header."""
    scheme: Annotated[str, OneOf("http", "https")] | None = None
    """The new scheme. The port becomes that scheme's default."""
    hostname: DNSName | None = None
    """The new host. It replaces the request's port too."""
    port: PortNumber | None = None
    """The new port."""
    path: _Url | None = None
    """The new path."""
    remove_query: bool = False
    """Leave out the request's query."""
    remove_trailing_slash: bool = False
    """Leave out a slash that ends the request's URL."""

    def check(self) -> Iterator[Violation]:
        parts = (
            self.scheme,
            self.hostname,
            self.port,
            self.path,
            self.remove_query,
            self.remove_trailing_slash,
        )
        if self.url and any(parts):
            yield ("url",), "can be combined only with statusCode"
        if not self.url and self.status_code in (300, 304, 305, 306):
            yield ("statusCode",), "must be 301, 302, 303, 307 or 308 without url"
        if self.path and self.remove_trailing_slash:
            yield ("removeTrailingSlash",), "cannot be combined with path"
