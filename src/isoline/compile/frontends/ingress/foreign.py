"""Which of other controllers' annotations and nginx snippets are protections, and which we honour."""

import enum
import re
from collections.abc import Iterator, Mapping

from isoline.api.kubernetes.ingress import FOREIGN_ANNOTATIONS
from isoline.compile.http_text import is_token
from isoline.compile.policies.body_limit import body_size
from isoline.model.vouched_headers import FRAMING_HEADERS, INTERNAL_PREFIX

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
_RATE_LIMIT = re.compile(r"limit-(rps|rpm|connections|req-rate)|rate-limit.*|global-rate-limit")
_BODY_SIZES = ("proxy-body-size", "client-max-body-size")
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
_HIDES_A_HEADER = ("proxy_hide_header", "more_clear_headers")
_WRITTEN_BY_ENVOY = ("x-forwarded-for", "x-forwarded-proto", "x-request-id")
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
    if _RATE_LIMIT.fullmatch(name):
        return value.strip() != "0"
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
    return all(_is_harmless(words, end) for words, end in _directives(snippet))


def body_limit(key: str, value: str) -> int | None:
    """In bytes, where 0 means no limit. None if the annotation sets no size that can be read."""
    if key.rpartition("/")[2] in _BODY_SIZES:
        return body_size(value.strip())
    sizes = (body_size(each[0]) for each in _arguments(key, value, ("client_max_body_size",)))
    return min(filter(None, sizes), default=None)


def overwritten_headers(key: str, value: str) -> Iterator[str]:
    """The request headers in which a backend expects the proxy's word, not the client's."""
    for name, *values in _arguments(key, value, _SETS_A_HEADER):
        is_passed_on = values == ["$http_" + name.replace("-", "_")]
        if _is_removable(name) and not is_passed_on and name not in _WRITTEN_BY_ENVOY:
            yield name


def hidden_headers(key: str, value: str) -> Iterator[str]:
    """The response headers that a snippet keeps from clients."""
    for arguments in _arguments(key, value, _HIDES_A_HEADER):
        names = (each for before, each in zip(["", *arguments], arguments, strict=False) if before[:1] != "-")
        yield from filter(_is_removable, (each.partition(":")[0] for each in names))


def _is_removable(name: str) -> bool:
    if name in ("host", *FRAMING_HEADERS) or name.startswith(("-", INTERNAL_PREFIX)):
        return False
    return is_token(name)


def _arguments(key: str, value: str, names: tuple[str, ...]) -> Iterator[list[str]]:
    """Of each directive with one of these names, in lower case."""
    for words, _ in _directives(value) if "snippet" in key else ():
        if words[1:] and words[0] in names:
            yield [each.strip("\"'").lower() for each in words[1:]]


def _directives(snippet: str) -> Iterator[tuple[list[str], str]]:
    """Each with the mark that ends it, if it has one."""
    words: list[str] = []
    for token in _TOKEN.findall(snippet):
        if token in (";", "{", "}"):
            yield words, token
            words = []
        elif not token.startswith("#"):
            words.append(token)
    yield words, ""


def _is_harmless(words: list[str], end: str) -> bool:
    if not words:
        return end != "{"
    if end != ";":
        return end == "{" and words[0].partition("(")[0] == "if"
    if words[0] in _SETS_A_HEADER:
        return not any(map(_IDENTITY_VALUE.search, words[2:]))
    if words[0] in _HIDES_A_HEADER:  # Headers can be removed only by their whole names.
        return not any("*" in each for each in words)
    return bool(_HARMLESS.fullmatch(words[0]))
