from isoline.api.schema.declarations import Record


class TelemetryPolicy(Record, frozen=True, kw_only=True):
    """Keeps requests out of the Gateway's access logs or traces."""

    disable_access_log: bool = False
    """Write no line for them. Metrics still count them."""
    disable_tracing: bool = False
    """Start no trace for them. One that a caller has started goes on."""
