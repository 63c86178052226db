"""RoutePolicy's limit on a request's body. The docstrings are the CRD's descriptions."""

from typing import Annotated

from isoline.api.schema.declarations import Range, Record


class RequestBodyPolicy(Record, frozen=True, kw_only=True):
    """Limits the body of a request, as it streams to the backend."""

    max_bytes: Annotated[int, Range(1, 2**53 - 1)]
    """The size of the largest body. More gets 413."""
