"""RoutePolicy's compression. The docstrings are the CRD's descriptions."""

from typing import Annotated

from isoline.api.schema.declarations import OneOf, Record


class CompressionPolicy(Record, frozen=True, kw_only=True):
    """Compresses text responses of 30 bytes or more, for clients that accept the algorithm."""

    algorithm: Annotated[str, OneOf("gzip", "brotli", "zstd", "disabled")] = "gzip"
    """The algorithm. Use disabled to turn off compression that the rule would inherit."""
