from isoline.api.schema.declarations import Record


class TelemetryPolicy(Record, frozen=True, kw_only=True):
    """Keeps requests out of the Gateway's access logs or traces."""

    disable_access_log: bool = False
    """Do not log the requests. Metrics still count them."""
    disable_tracing: bool = False
    """Do not start traces. A trace that the caller started continues."""
