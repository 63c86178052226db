"""Settings for every Envoy. Times are in seconds, and a time or a limit of 0 means none."""

import enum

from isoline.model.edge import Edge
from isoline.model.record import Record
from isoline.model.telemetry import LogFormat


class RouteMetrics(enum.StrEnum):
    """Which rules get statistics of their own."""

    NONE = "none"
    NAMED = "named"
    ALL = "all"


class Timeouts(Record, frozen=True, kw_only=True):
    request: float = 0
    """For receiving a whole request."""
    connection_idle: float = 60
    stream_idle: float = 300
    connection_lifetime: float = 0
    delayed_close: float = 1
    shutdown_grace: float = 5
    """Between an HTTP/2 connection's two GOAWAY frames."""
    connect: float = 2


class TlsSettings(Record, frozen=True, kw_only=True):
    minimum: str = "1.2"
    maximum: str = "1.3"
    ciphers: tuple[str, ...] = (
        "[ECDHE-ECDSA-AES128-GCM-SHA256|ECDHE-ECDSA-CHACHA20-POLY1305]",
        "[ECDHE-RSA-AES128-GCM-SHA256|ECDHE-RSA-CHACHA20-POLY1305]",
        "ECDHE-ECDSA-AES256-GCM-SHA384",
        "ECDHE-RSA-AES256-GCM-SHA384",
    )
    """For TLS 1.2. The ciphers of TLS 1.3 are fixed."""
    curves: tuple[str, ...] = ()
    """Empty means the default curves."""


class Http2Windows(Record, frozen=True, kw_only=True):
    """The bytes that a peer may send before it must wait, which Envoy may have to hold."""

    stream: int = 1 << 16
    connection: int = 1 << 20


class HttpSettings(Edge, frozen=True, kw_only=True):
    versions: tuple[str, ...] = ("h2", "http/1.1")
    """As ALPN names them."""
    allow_chunked_length: bool = True
    server_header: str = "overwrite"
    compression: str | None = "gzip"
    max_requests_per_connection: int = 0
    max_concurrent_streams: int = 100
    windows: Http2Windows = Http2Windows()
    max_requests_per_io_cycle: int = 0


class ListenerSettings(Record, frozen=True, kw_only=True):
    balance_exactly: bool = False
    buffer_bytes: int = 1 << 16
    """A stalled HTTP/1 or TCP transfer fills this, as an HTTP/2 stream fills its window."""
    max_connections: int = 0
    max_accepts_per_event: int = 0
    type_of_service: int = 0
    traffic_class: int = 0
    ja3: bool = False
    ja4: bool = False


class UpstreamSettings(Record, frozen=True, kw_only=True):
    tls: TlsSettings = TlsSettings()
    dns_family: str | None = None
    """None prefers IPv4."""
    buffer_bytes: int = 1 << 16
    max_concurrent_streams: int = 100
    windows: Http2Windows = Http2Windows(connection=8 << 20)
    """Clients share a connection, so its window must outlast the streams of all that stop reading."""
    max_requests_per_connection: int = 0


class LogSettings(LogFormat, frozen=True, kw_only=True):
    from_status: int = 0
    """Lower statuses are logged only if something went wrong."""


class RenderSettings(Record, frozen=True, cache_hash=True):
    route_metrics: RouteMetrics = RouteMetrics.NAMED
    bind_address: str | None = None
    """None means every address."""
    exclusive_ports: bool = False
    """Fail to bind a port that another Envoy holds, rather than share its connections."""
    access_log: bool = True
    system_authorities: str = "/etc/ssl/certs/ca-certificates.crt"
    on_linux: bool = True
    """Socket options use Linux's numbers, so an Envoy on another system gets none."""
    timeouts: Timeouts = Timeouts()
    tls: TlsSettings = TlsSettings()
    http: HttpSettings = HttpSettings()
    listener: ListenerSettings = ListenerSettings()
    upstream: UpstreamSettings = UpstreamSettings()
    log: LogSettings = LogSettings()
