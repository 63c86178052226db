"""RoutePolicy's limit on a request's body. The docstrings are the CRD's descriptions."""

from typing import Annotated

from isoline.api.schema.declarations import Range, Record


class RequestBodyPolicy(Record, frozen=True, kw_only=True):
    """Limits the upload size, without buffering."""

    max_bytes: Annotated[int, Range(1, 2**53 - 1)]
    """The largest body allowed, in bytes. A larger request gets 413."""
