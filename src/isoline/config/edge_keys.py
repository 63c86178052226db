"""The sections that shape connections and requests, spelt as in Contour's file. None or 0 is the default."""

import re
from collections.abc import Iterator
from typing import Annotated

from isoline.api.schema.declarations import OneOf, Range, Record, Rule, Unique, Violation
from isoline.api.schema.duration import parse_duration

NEVER = ("infinity", "infinite")
LARGEST_WINDOW = 2**31 - 1

CIPHERS = frozenset(
    {
        f"ECDHE-{signature}-{cipher}"
        for signature in ("ECDSA", "RSA")
        for cipher in (
            "CHACHA20-POLY1305",
            "AES128-GCM-SHA256",
            "AES256-GCM-SHA384",
            "AES128-SHA",
            "AES256-SHA",
        )
    }
    | {"AES128-GCM-SHA256", "AES256-GCM-SHA384", "AES128-SHA", "AES256-SHA"}
)
CURVES = ("X25519", "X25519MLKEM768", "MLKEM1024", "P-256", "P-384", "P-521")


def _check_timeout(text: str) -> Iterator[Violation]:
    try:
        seconds = 0 if not text or text in NEVER else parse_duration(text)
    except ValueError as error:
        yield (), f"{error}, or infinity"
    else:
        if seconds and not 0.001 <= seconds <= 10**9:
            yield (), "must be from 1ms to 30 years"


def _check_cipher(text: str) -> Iterator[Violation]:
    group = re.fullmatch(r"\[(.*)\]", text.strip())
    for name in group[1].split("|") if group else [text.strip()]:
        if name not in CIPHERS:
            yield (), f"{name!r} is not one of {', '.join(sorted(CIPHERS))}"


def _check_upgrade(text: str) -> Iterator[Violation]:
    if not re.fullmatch(r"[-+.\w]{1,64}(?:/[-+.\w]{1,16})?", text, re.ASCII):
        yield (), "must name one protocol, such as SPDY/3.1"
    elif text.lower() in ("h2c", "connect", "connect-udp"):
        yield (), f"{text} cannot be passed to a backend as an upgrade"


UpgradeProtocol = Annotated[str, Rule(_check_upgrade)]
Timeout = Annotated[str, Rule(_check_timeout)]
Count = Annotated[int, Range(0)]
Window = Annotated[int, Range(65_535, LARGEST_WINDOW)]
Version = Annotated[str, OneOf("", "1.2", "1.3")]


class TimeoutKeys(Record, frozen=True, kw_only=True, rename="kebab"):
    request_timeout: Timeout = ""
    connection_idle_timeout: Timeout = ""
    stream_idle_timeout: Timeout = ""
    max_connection_duration: Timeout = ""
    delayed_close_timeout: Timeout = ""
    connection_shutdown_grace_period: Timeout = ""
    connect_timeout: Timeout = ""

    def check(self) -> Iterator[Violation]:
        if self.connect_timeout in NEVER:
            yield ("connect-timeout",), "must be finite"


class ProtocolKeys(Record, frozen=True, kw_only=True, rename="kebab"):
    minimum_protocol_version: Version = ""
    maximum_protocol_version: Version = ""
    cipher_suites: tuple[Annotated[str, Rule(_check_cipher)], ...] = ()
    ecdh_curves: Annotated[tuple[Annotated[str, OneOf(*CURVES)], ...], Unique()] = ()

    def check(self) -> Iterator[Violation]:
        if (self.minimum_protocol_version, self.maximum_protocol_version) == ("1.3", "1.2"):
            yield ("maximum-protocol-version",), "must not be below minimum-protocol-version"


class ObjectName(Record, frozen=True, kw_only=True):
    namespace: str = ""
    name: str = ""

    def check(self) -> Iterator[Violation]:
        if bool(self.namespace) != bool(self.name):
            yield (), "must have both a namespace and a name"


class FingerprintKeys(Record, frozen=True, kw_only=True):
    ja3: bool = False
    ja4: bool = False


class TlsKeys(ProtocolKeys, frozen=True, kw_only=True, rename="kebab"):
    fallback_certificate: ObjectName = ObjectName()
    envoy_client_certificate: ObjectName = ObjectName()
    fingerprint: FingerprintKeys = FingerprintKeys()


class CircuitBreakerKeys(Record, frozen=True, kw_only=True, rename="kebab"):
    max_connections: Count = 0
    max_pending_requests: Count = 0
    max_requests: Count = 0
    max_retries: Count = 0
    per_host_max_connections: Count = 0


class ClusterKeys(Record, frozen=True, kw_only=True, rename="kebab"):
    dns_lookup_family: Annotated[str, OneOf("auto", "v4", "v6", "all")] | None = None
    max_requests_per_connection: Count = 0
    per_connection_buffer_limit_bytes: Count = 0
    http2_stream_window_bytes: Window | None = None
    http2_connection_window_bytes: Window | None = None
    circuit_breakers: CircuitBreakerKeys = CircuitBreakerKeys()
    upstream_tls: ProtocolKeys = ProtocolKeys()


class NetworkKeys(Record, frozen=True, kw_only=True, rename="kebab"):
    num_trusted_hops: Count = 0
    use_proxy_protocol: bool = False

    ignored = frozenset({"admin-port", "strip-trailing-host-dot"})


class SocketOptionKeys(Record, frozen=True, kw_only=True, rename="kebab"):
    tos: Annotated[int, Range(0, 255)] = 0
    traffic_class: Annotated[int, Range(0, 255)] = 0


class ListenerKeys(Record, frozen=True, kw_only=True, rename="kebab"):
    connection_balancer: Annotated[str, OneOf("", "exact")] = ""
    per_connection_buffer_limit_bytes: Count = 0
    max_connections_per_listener: Count = 0
    max_connections_to_accept_per_socket_event: Count = 0
    max_requests_per_connection: Count = 0
    max_requests_per_io_cycle: Count = 0
    http2_max_concurrent_streams: Count = 0
    http2_stream_window_bytes: Window | None = None
    http2_connection_window_bytes: Window | None = None
    socket_options: SocketOptionKeys = SocketOptionKeys()


class CompressionKeys(Record, frozen=True, kw_only=True):
    algorithm: Annotated[str, OneOf("gzip", "brotli", "zstd", "disabled")] = "gzip"
