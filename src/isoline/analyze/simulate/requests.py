"""A request as a client sends it."""

import ipaddress
import re
import shlex
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from isoline.model.gateways import Transport
from isoline.model.matching.hostnames import DEFAULT_PORTS, is_address
from isoline.model.record import Record

Headers = tuple[tuple[str, str], ...]
"""Names are lower-case, and may repeat."""

LOOPBACK = "127.0.0.1"
GRPC_TYPE = "application/grpc"

_WEBSOCKET = (("connection", "upgrade"), ("upgrade", "websocket"))
_GRPC = (("content-type", GRPC_TYPE),)
_SHORTHANDS: dict[str, tuple[str, str, Headers]] = {
    "grpc": ("http", "POST", _GRPC),
    "grpcs": ("https", "POST", _GRPC),
    "ws": ("http", "GET", _WEBSOCKET),
    "wss": ("https", "GET", _WEBSOCKET),
}
_SCHEMES = ("http", "https", *_SHORTHANDS, "tls", "tcp", "udp")
_TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_VISIBLE = bytes(range(0x21, 0x7F))


class Request(Record, frozen=True):
    scheme: str
    """`http` or `https`, or for a connection alone `tls`, `tcp` or `udp`."""
    port: int
    """As a listener declares it."""
    authority: str
    """The Host header."""
    server_name: str = ""
    """The SNI. Empty if the client sends none."""
    target: str = "/"
    """The path and the query."""
    method: str = "GET"
    headers: Headers = ()
    client: str = LOOPBACK

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def is_tls(self) -> bool:
        return self.scheme in ("https", "tls")

    @property
    def transport(self) -> Transport:
        return Transport.UDP if self.scheme == "udp" else Transport.TCP

    @property
    def hostname(self) -> str:
        return without_port(self.authority).lower()

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        """With its question mark."""
        return self.target[len(self.path) :]

    @property
    def url(self) -> str:
        host = self.server_name or (LOOPBACK if self.is_tls else self.hostname)
        port = "" if self.port == DEFAULT_PORTS.get(self.scheme) else f":{self.port}"
        return f"{self.scheme}://{host}{port}{self.target if self.is_http else ''}"

    def values(self, header: str) -> list[str]:
        return [value for name, value in self.headers if name == header]

    def arguments(self) -> str:
        """As `isoline explain` and curl take it, quoted for a shell."""
        own_host = () if self.authority == urlsplit(self.url).netloc else (("host", self.authority),)
        headers = (*own_host, *self.headers) if self.is_http else ()
        flags = [
            word for name, value in headers for word in ("-H", f"{name}: {value}" if value else f"{name};")
        ]
        return shlex.join([*(() if self.method == "GET" else ("-X", self.method)), self.url, *flags])


def without_port(authority: str) -> str:
    host, colon, port = authority.rpartition(":")
    return host if colon and "]" not in port else authority


def parse_request(
    url: str, method: str | None = None, headers: Iterable[str] = (), client: str = LOOPBACK
) -> Request:
    """Builds a request from curl's arguments. Raises ValueError."""
    try:
        parts = urlsplit(url if re.match(r"[-+\w]+://", url) else f"http://{url}")
        given_port = parts.port
    except ValueError:
        raise ValueError("the URL's host or port is not valid: write https://example.com:8443/path") from None
    if " " in (parts.hostname or ""):
        raise ValueError("the URL's host has a space in it")
    if parts.scheme not in _SCHEMES:
        raise ValueError(f"the URL's scheme must be one of {', '.join(_SCHEMES)}")
    scheme, usual_method, implied = _SHORTHANDS.get(parts.scheme, (parts.scheme, "GET", ()))
    port = DEFAULT_PORTS.get(scheme) if given_port is None else given_port
    if not parts.hostname or not port:
        raise ValueError(f"the URL needs a {'port' if parts.hostname else 'host'}")
    if method is not None and not _TOKEN.fullmatch(method):
        raise ValueError(f"{method!r} is not a method")
    given = [_header(line) for line in headers]
    given += [header for header in implied if header[0] not in dict(given)]
    authority = parts.netloc.rpartition("@")[2].removesuffix(f":{DEFAULT_PORTS.get(scheme)}")
    query = f"?{parts.query}" if "?" in url.partition("#")[0] else ""
    return Request(
        scheme,
        port,
        dict(given).get("host", authority),
        "" if scheme not in ("https", "tls") or is_address(parts.hostname) else parts.hostname.rstrip("."),
        quote((parts.path or "/") + query, _VISIBLE, errors="surrogateescape"),
        method or usual_method,
        tuple(header for header in given if header[0] != "host"),
        str(ipaddress.ip_address(client)),
    )


def _header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon and line.endswith(";"):  # How curl spells an empty value.
        name, colon = line[:-1], ":"
    if not colon or not _TOKEN.fullmatch(name) or _CONTROL.search(value):
        raise ValueError(f"{line!r} is not a header: write 'Name: value'")
    return name.lower(), value.strip(" \t")
