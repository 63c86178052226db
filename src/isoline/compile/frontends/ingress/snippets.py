"""Whether an nginx configuration snippet is certain to deny no request."""

import re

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
