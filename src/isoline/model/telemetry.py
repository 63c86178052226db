"""The services to which a Gateway's Envoy reports its traffic."""

from collections.abc import Iterator

from isoline.model.record import Record
from isoline.model.upstreams import Upstream

ATTRIBUTES = {
    "client.address": "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
    "http.request.body.size": "%BYTES_RECEIVED%",
    "http.request.method": "%REQ(:METHOD)%",
    "http.response.body.size": "%BYTES_SENT%",
    "http.response.status_code": "%RESPONSE_CODE%",
    "network.local.address": "%DOWNSTREAM_DIRECT_LOCAL_ADDRESS_WITHOUT_PORT%",
    "network.local.port": "%DOWNSTREAM_DIRECT_LOCAL_PORT%",
    "network.peer.address": "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%",
    "network.peer.port": "%DOWNSTREAM_DIRECT_REMOTE_PORT%",
    "network.protocol.name": "http",
    "rpc.grpc.status_code": "%GRPC_STATUS_NUMBER%",
    "server.address": "%REQ(:AUTHORITY)%",
    "tls.cipher": "%DOWNSTREAM_TLS_CIPHER%",
    "tls.client.subject": "%DOWNSTREAM_PEER_SUBJECT%",
    "url.path": "%PATH(NQ:ORIG_OR_PATH)%",
    "url.scheme": "%REQ(:SCHEME)%",
    "user_agent.original": "%REQ(USER-AGENT)%",
}
"""The OpenTelemetry attributes that a span can take, as Envoy's format strings."""


class Collector(Record, frozen=True):
    """A gRPC server."""

    upstream: Upstream
    authority: str
    timeout: float | None = None
    headers: tuple[tuple[str, str], ...] = ()


class SpanTag(Record, frozen=True):
    name: str
    literal: str = ""
    request_header: str = ""
    header: str = ""
    """Of the request, or else of the response."""
    attribute: str = ""
    """A key of `ATTRIBUTES`."""


class Sampler(Record, frozen=True):
    share: float
    """A percentage."""
    follows_parent: bool
    """If true, a caller's decision counts in place of `share`."""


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
    span_name: str = ""
    sampler: Sampler | None = None
    """Chooses among the requests that the shares above let through."""


class LogStream(Record, frozen=True):
    name: str = "isoline"
    request_headers: tuple[str, ...] = ()
    response_headers: tuple[str, ...] = ()


class LogFormat(Record, frozen=True, kw_only=True):
    text: str | None = None
    """An Envoy format string that replaces the default."""
    fields: tuple[tuple[str, str], ...] = ()
    """Field names and format strings. If there are any, the log is JSON."""


class Telemetry(Record, frozen=True):
    tracing: tuple[Collector, Tracing] | None = None
    access_log: tuple[Collector, LogStream] | None = None
    log_format: LogFormat | None = None
    """For standard output. None means the configured one."""

    def upstreams(self) -> Iterator[Upstream]:
        return (each[0].upstream for each in (self.tracing, self.access_log) if each)


NO_TELEMETRY = Telemetry()
