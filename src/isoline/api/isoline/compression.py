"""RoutePolicy's compression. The docstrings are the CRD's descriptions."""

from typing import Annotated

from isoline.api.schema.declarations import OneOf, Record


class CompressionPolicy(Record, frozen=True, kw_only=True):
    """Compresses responses of text, for the clients that accept it."""

    algorithm: Annotated[str, OneOf("gzip", "brotli", "zstd", "disabled")] = "gzip"
    """With disabled, nothing is compressed, whatever an outer layer or the route's API says."""
