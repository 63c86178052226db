"""Which of other controllers' annotations and nginx snippets are protections, and which we honour."""

import enum
import re
from collections.abc import Mapping

from isoline.api.kubernetes.ingress import FOREIGN_ANNOTATIONS

NGINX = "nginx.ingress.kubernetes.io/"

_ALLOW_LIST = re.compile(r"(white|allow)-?list(-source-range)?|inbound-cidrs")
_RESTRICTION = re.compile(
    r"(black|deny)-?list(-source-range)?|security-groups"
    r"|auth-(url|type|secret|tls-secret)|enable-global-auth|basic-auth-secret|jwt-key|oauth"
    r"|mutual-authentication|client-ca"
    r"|waf|waf(v2)?-acl-(id|arn|name)|waf-policy-for-path|app-protect-enable"
    r"|enable-modsecurity|enable-owasp-core-rules"
    r"|(proxy-)?ssl-(verify|secret|services)|secure-(backends|verify-ca-secret|crt-secret)|server-(ssl|ca|crt)"
    r"|router\.middlewares|plugins|policies"  # These name settings that we cannot see.
)
_HOST_WIDE = re.compile(r"auth-tls-secret|client-ca|server-snippets?")
_OFF = ("", "none", "off", "false")
_EVERYONE = "0.0.0.0/0"
_BACKEND_PROTOCOLS = {
    "https": "tls",
    "h1-ssl": "tls",
    "grpcs": "h2",
    "h2-ssl": "h2",
    "grpc": "h2c",
    "h2": "h2c",
}
_PLAIN_PROTOCOLS = ("http", "h1", "auto_http", "fcgi", "ajp")

_TOKEN = re.compile(
    r"""#[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[;{}]|(?:\$\{\w+\}|[^\s;{}])+""", re.DOTALL
)
_HARMLESS = re.compile(
    r"add_header|more_(set|clear)_headers|proxy_(hide|pass)_header|expires|etag|charset|server_tokens"
    r"|(gzip|brotli)(_[a-z_]+)?|(access|error)_log|log_not_found|chunked_transfer_encoding"
    r"|(client_body|client_header|keepalive|send|(proxy|grpc)_(connect|read|send))_timeout|keepalive_requests"
    r"|client_(max_body|body_buffer|header_buffer)_size|large_client_header_buffers|underscores_in_headers"
    r"|proxy_(buffering|request_buffering|buffers|buffer_size|busy_buffers_size|http_version|redirect)"
    r"|proxy_cookie_(domain|path|flags)"
)
_SETS_A_HEADER = ("proxy_set_header", "grpc_set_header")
_IDENTITY_VALUE = re.compile(r"""^(""|'')$|\$\{?(ssl_client|remote_user|upstream_)""")
"""A header value that clears the client's own header, or tells the backend who the client is."""


class Redirected(enum.Enum):
    ALL_HOSTS = enum.auto()
    TLS_HOSTS = enum.auto()


def https_only(key: str, value: str) -> Redirected | None:
    """The hosts on which the annotation redirects plain HTTP, if any."""
    name = key.rpartition("/")[2]
    if value.strip().lower() in _OFF or value in ("0", "f", "F"):
        return None
    if name in ("force-ssl-redirect", "redirect-to-https"):
        return Redirected.ALL_HOSTS
    if name == "ssl-redirect":  # An ALB has its certificates elsewhere.
        return Redirected.ALL_HOSTS if key.startswith("alb.") else Redirected.TLS_HOSTS
    return None


def backend_protocol(key: str, value: str) -> str | None:
    """In the words of Contour's `upstream-protocol`."""
    return _BACKEND_PROTOCOLS.get(value.strip().lower()) if key.endswith("/backend-protocol") else None


def restricts_access(key: str, annotations: Mapping[str, str]) -> bool:
    (prefix, _, name), value = key.rpartition("/"), annotations[key]
    if value.strip().lower() in _OFF:
        return False
    if _ALLOW_LIST.fullmatch(name):
        return _EVERYONE not in map(str.strip, value.split(","))
    if name == "backend-protocol":  # An unknown one may mean TLS.
        return value.strip().lower() not in (*_BACKEND_PROTOCOLS, *_PLAIN_PROTOCOLS)
    if "snippet" in name:
        return not is_harmless(value)
    if name == "auth-tls-secret":
        return annotations.get(f"{prefix}/auth-tls-verify-client") != "off"
    # Of an unknown controller, only the annotations that speak of access control are kept.
    return bool(_RESTRICTION.fullmatch(name)) or not key.startswith(FOREIGN_ANNOTATIONS)


def is_host_wide(key: str) -> bool:
    """Whether the annotation also applies to other Ingresses with the same hosts."""
    return bool(_HOST_WIDE.fullmatch(key.rpartition("/")[2]))


def is_true(value: str | None) -> bool:
    """Parses a boolean as ingress-nginx does."""
    return value in ("1", "t", "T", "true", "True", "TRUE")


def is_harmless(snippet: str) -> bool:
    """True only if every directive, also inside `if`, is known to be harmless."""
    words: list[str] = []
    for token in _TOKEN.findall(snippet):
        if token in (";", "{", "}"):
            if not _is_harmless(words, token):
                return False
            words = []
        elif not token.startswith("#"):
            words.append(token)
    return not words


def _is_harmless(words: list[str], end: str) -> bool:
    if not words:
        return end != "{"
    if end != ";":
        return end == "{" and words[0].partition("(")[0] == "if"
    if words[0] in _SETS_A_HEADER:
        return not any(map(_IDENTITY_VALUE.search, words[2:]))
    return bool(_HARMLESS.fullmatch(words[0]))
