"""RoutePolicy's CORS, which adds to HTTPProxy's. The docstrings are the CRD's descriptions."""

from typing import Annotated

from isoline.api.contour import security
from isoline.api.schema.declarations import Length, Pattern

_TOKEN = r"[-a-zA-Z0-9!#$%&'*+.^_`|~]+"
_Lists = Annotated[
    tuple[
        Annotated[str, Pattern(f"{_TOKEN}(?:[, ]+{_TOKEN})*", "an HTTP token, or several with commas")], ...
    ],
    Length(1),
]


class CORSPolicy(security.CORSPolicy, frozen=True, kw_only=True):
    """Lets pages of other origins call this host."""

    allow_methods: _Lists
    """The methods that allowed origins may use."""
    allow_headers: _Lists = ()
    """The request headers that allowed origins may send."""
    expose_headers: _Lists = ()
    """The response headers that allowed origins may read."""
    every_response: bool = False
    """Put all the headers on every response to an allowed origin, and answer its every OPTIONS with 204.

    An allowed origin of * is then sent as it is, also for a request that has no Origin.
    """
