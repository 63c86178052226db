"""What the directives of a snippet ask for."""

import functools
import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from isoline.api.isoline.redirects import PathRewritePolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.frontends.ingress_nginx.snippets.addresses import address_list
from isoline.compile.frontends.ingress_nginx.snippets.conditions import (
    compared,
    condition,
    header_of,
    searched,
)
from isoline.compile.frontends.ingress_nginx.snippets.syntax import URL_STARTS, Directive, SnippetError, parse
from isoline.model.matching.matches import ValueMatch
from isoline.model.rules import GROUP
from isoline.model.vouched_headers import FRAMING_HEADERS

_MOST_BLOCKS = 64
_REDIRECTS = (301, 302, 303, 307, 308)
_SETTINGS = ("default_type", "proxy_ssl_name", "proxy_ssl_server_name")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "M": 2_592_000, "y": 31_536_000}
_HARMLESS = re.compile(
    r"(access|error|rewrite)_log|log_(not_found|format)|sendfile|tcp_no(delay|push)|server_tokens|etag|charset"
    r"|(gzip|brotli|http2|keepalive|lingering|ssl_session)(_\w+)?|chunked_transfer_encoding|if_modified_since"
    r"|large_client_header_buffers|client_(body|header)_(buffer_size|timeout)|send_timeout|resolver(_timeout)?"
    r"|(proxy|grpc|fastcgi)_(\w*buffer\w*|\w+_timeout|\w*temp_file\w*|socket_keepalive|pass_header)"
    r"|proxy_(http_version|cache_bypass|no_cache|ssl_session_reuse|ignore_client_abort|headers_hash_\w+)"
    r"|underscores_in_headers|ignore_invalid_headers|(port_in|absolute|server_name_in)_redirect"
    r"|ssl_(stapling(_verify)?|prefer_server_ciphers|buffer_size)|client_max_body_size"
)
"""Tuning. Where an annotation sets the same, such as the size of a body, nginx took no other value."""
_HARMLESS_WHEN_OFF = re.compile(
    r"proxy_(cache|redirect|intercept_errors|ssl_verify)|ssl_verify_client|modsecurity|expires"
)


class Answer(NamedTuple):
    status: int
    body: str = ""
    url: str = ""
    regex: str = ""
    """Of a `rewrite`. The URL may have its groups, and gets the request's query."""


@dataclass
class Block:
    """Header names are in lower case, and values have nginx's variables. An empty value removes a header."""

    proxied: dict[str, str] = field(default_factory=dict)
    """From `proxy_set_header`, which a location does not inherit from its server."""
    request: dict[str, str] = field(default_factory=dict)
    response: dict[str, str] = field(default_factory=dict)
    added: list[tuple[str, str, bool]] = field(default_factory=list)
    """Each with whether errors get it too."""
    addresses: RoutePolicySpec | None = None
    answer: Answer | None = None
    path: PathRewritePolicy | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """The directives of `_SETTINGS`."""
    from_auth: dict[str, str] = field(default_factory=dict)
    """Variables, each with the header of auth-url's answer that it holds."""
    branches: list[tuple[tuple[ValueMatch, ...], "Block"]] = field(default_factory=list)
    """Each with the tests that must all hold."""
    locations: list[tuple[str, str, "Block"]] = field(default_factory=list)
    """Each with its modifier and its path."""

    @property
    def size(self) -> int:
        """How many blocks it holds, at any depth."""
        return len(self.branches) + sum(1 + each.size for _, _, each in self.locations)

    @property
    def may_refuse(self) -> bool:
        """A `location` has no backend, so without an answer it gives 404."""
        return bool(
            self.addresses
            or (self.answer and self.answer.status >= 400)
            or any(each.may_refuse for _, each in self.branches)
            or any(each.may_refuse or not each.answer for _, _, each in self.locations)
        )

    @property
    def is_final(self) -> bool:
        """Whether nginx tries no further `if`, `rewrite` or `return`."""
        return bool(self.answer or self.path)


@functools.lru_cache(maxsize=256)  # Many Ingresses have the same snippet.
def read_snippet(text: str) -> Block:
    """The result is shared, so it must not be changed."""
    return read_block(parse(text))


def read_block(directives: tuple[Directive, ...], within: str = "") -> Block:
    block, addresses = Block(), []
    for name, arguments, inner in directives:
        match name, arguments:
            case "if", _ if inner is not None and within != "if":
                branches = _branches(condition(arguments), read_block(inner, name))
                block.branches += [] if block.answer else branches
            case "rewrite", [_, _] | [_, _, _] if inner is None:
                branch = _rewrite(*arguments)
                block.branches += [] if block.answer else [branch]
            case "location", ([path] | ["=" | "~" | "~*" | "^~", path]) if inner is not None and not within:
                found = re.fullmatch(r"(=|~\*?|\^~|)(.*)", "".join(arguments), re.DOTALL)
                assert found
                modifier, path = (arguments[0], path) if arguments[1:] else found.groups()
                block.locations.append((modifier, path, read_block(inner, name)))
            case _ if inner is not None:
                raise SnippetError(f"it has a block of {name:.40}")
            case "allow" | "deny", [network] if within != "if":
                addresses.append((name, network))
            case "return", [_] | [_, _]:
                block.answer = block.answer or _answer(*arguments)
            case "internal", [] if within == "location":
                block.answer = Answer(404)
            case _, [value] if name in _SETTINGS:
                block.settings[name] = value
            case "auth_request_set", [variable, value] if value.startswith("$upstream_http_") and not within:
                block.from_auth[variable.removeprefix("$").lower()] = header_of(f"$http_{value[15:]}")
            case _ if not (_read_header(block, name, arguments) or _is_harmless(name, arguments)):
                raise SnippetError(f"it has {name:.40}")
    if block.size > _MOST_BLOCKS:
        raise SnippetError(f"it has more than {_MOST_BLOCKS} blocks")
    block.addresses = address_list(addresses)
    return block


def _branches(test: ValueMatch, block: Block) -> list[tuple[tuple[ValueMatch, ...], Block]]:
    """An `if`, after each `rewrite` in it."""
    own = replace(block, branches=[])
    inner = [
        ((test, *tests), replace(own, answer=one.answer, path=one.path)) for tests, one in block.branches
    ]
    return inner if own == Block() else [*inner, ((test,), own)]


def _rewrite(pattern: str, target: str, flag: str = "") -> tuple[tuple[ValueMatch, ...], Block]:
    tests = (
        ()
        if re.fullmatch(r"\^?/?(\.\*|\(\.\*\))?", pattern.replace("*)$", "*)"))
        else (compared("$uri", "~", pattern),)
    )
    regex = searched(pattern, ignore_case=False)
    if flag in ("redirect", "permanent") or target.startswith(URL_STARTS):
        has_query = target.endswith("?") or "$request_uri" in target
        if has_query and GROUP.search(target):
            raise SnippetError("a rewrite has both groups and a query of its own")
        url = target.removesuffix("?")
        return tests, Block(
            answer=Answer(301 if flag == "permanent" else 302, "", url, regex * (not has_query))
        )
    if flag != "break" or re.search("[$?]", GROUP.sub("", target)):
        raise SnippetError("a rewrite neither redirects nor sets a plain path with break")
    return tests, Block(path=PathRewritePolicy(regex=regex, replacement=target))


def _is_harmless(name: str, arguments: tuple[str, ...]) -> bool:
    return bool(_HARMLESS.fullmatch(name) or (arguments == ("off",) and _HARMLESS_WHEN_OFF.fullmatch(name)))


def _answer(first: str, text: str = "") -> Answer:
    if not text and first.startswith(URL_STARTS):
        return Answer(302, url=first)
    if not re.fullmatch("[2-5][0-9][0-9]", first):
        raise SnippetError("a return has no status from 200 to 599")
    if (status := int(first)) in _REDIRECTS:
        return Answer(status, url=text)
    if "$" in text:
        raise SnippetError("the text of a return has a variable")
    return Answer(403) if status == 444 else Answer(status, text)  # For 444, nginx hangs up.


def _read_header(block: Block, name: str, arguments: tuple[str, ...]) -> bool:
    changes: dict[str, str]
    match name, arguments:
        case "proxy_set_header" | "grpc_set_header", [header, value]:
            if (header.lower(), value) in (("host", "$host"), ("host", "$http_host")):
                return True
            target, changes = block.proxied, {header: value}
        case "proxy_hide_header" | "grpc_hide_header", [header]:
            target, changes = block.response, {header: block.response.get(header.lower(), "")}
        case "add_header", [header, value] | [header, value, "always"]:
            if header.lower() == "content-type":  # Clients cannot use two.
                block.response["content-type"] = value
            elif value and header.lower() not in FRAMING_HEADERS:
                block.added.append((header.lower(), value, len(arguments) == 3))
            return True
        case "expires", [value] if found := re.fullmatch(
            r"epoch|max|-[0-9]+\w?|([0-9]{1,9})([smhdwMy]?)", value
        ):
            seconds = int(found[1]) * _SECONDS[found[2]] if found[1] else 10 * _SECONDS["y"]
            is_kept = found[1] or value == "max"
            block.added.insert(0, ("cache-control", f"max-age={seconds}" if is_kept else "no-cache", False))
            target, changes = block.response, {"cache-control": "", "expires": ""}
        case _ if found := re.fullmatch("more_(set|clear)(_input)?_headers", name):
            pairs = [each.partition(":")[::2] for each in arguments]
            if not pairs or any(header.startswith("-") or "*" in header for header, _ in pairs):
                raise SnippetError(f"it has {name} with an option or a wildcard")
            target = block.request if found[2] else block.response
            changes = {header.strip(): value.strip() * (found[1] == "set") for header, value in pairs}
        case _:
            return False
    # Envoy writes those that frame a message, such as for a WebSocket.
    target |= {key.lower(): value for key, value in changes.items() if key.lower() not in FRAMING_HEADERS}
    return True
