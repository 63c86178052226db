from isoline.model.record import Record


class Edge(Record, frozen=True):
    """The settings outside the model that decide where a request goes. Rendering and analysis read them."""

    merge_slashes: bool = True
    escaped_slashes: str = "keep"
    underscores: str = "keep"
    """What to do with a request header that has an underscore in its name."""
    upgrades: tuple[str, ...] = ("websocket",)
    """In lower case."""
