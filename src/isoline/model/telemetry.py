"""The services to which a Gateway's Envoy reports its traffic."""

from collections.abc import Iterator

from isoline.model.record import Record
from isoline.model.upstreams import Upstream


class Collector(Record, frozen=True):
    """A gRPC server."""

    upstream: Upstream
    authority: str
    timeout: float | None = None


class SpanTag(Record, frozen=True):
    name: str
    literal: str = ""
    request_header: str = ""


class Tracing(Record, frozen=True, kw_only=True):
    """Shares are percentages."""

    service_name: str = "isoline"
    overall_share: float = 100
    """An upper limit, applied after the other shares."""
    client_share: float = 100
    """The share traced of the requests whose client asks for a trace."""
    random_share: float = 100
    """The share traced of the other requests."""
    max_path_length: int = 256
    tags: tuple[SpanTag, ...] = ()
    pod_tags: bool = True


class LogStream(Record, frozen=True, kw_only=True):
    name: str = "isoline"
    request_headers: tuple[str, ...] = ()
    response_headers: tuple[str, ...] = ()


class Telemetry(Record, frozen=True):
    tracing: tuple[Collector, Tracing] | None = None
    access_log: tuple[Collector, LogStream] | None = None

    def upstreams(self) -> Iterator[Upstream]:
        return (each[0].upstream for each in (self.tracing, self.access_log) if each)


NO_TELEMETRY = Telemetry()
