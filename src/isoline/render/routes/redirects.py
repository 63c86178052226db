"""Redirects, and the port that their Location shows."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from isoline.model.matching.hostnames import DEFAULT_PORTS
from isoline.model.matching.matches import Match
from isoline.model.rules import GROUP, WITHOUT_FINAL_SLASH, PathChange, Redirect
from isoline.render.protos import Fields
from isoline.render.routes.forwarding import path_change
from isoline.render.routes.headers import headers_to_add
from isoline.render.routes.matches import with_header

_STATUSES = {
    301: "MOVED_PERMANENTLY",
    302: "FOUND",
    303: "SEE_OTHER",
    307: "TEMPORARY_REDIRECT",
    308: "PERMANENT_REDIRECT",
}
_ENDS_WITH_SLASH = {"name": ":path", "string_match": {"suffix": "/"}}
_HOST_HAS_PORT = {"name": ":authority", "string_match": {"safe_regex": {"regex": ".*:[0-9]+"}}}


class BaseUrl(NamedTuple):
    """The scheme, host and port of the requests that reach a virtual host."""

    scheme: str
    host: str | None
    """None for a wildcard host."""
    port: int


def redirect_routes(
    redirect: Redirect, match: Match, rendered_match: Fields, url: BaseUrl
) -> Iterator[Fields]:
    if redirect.url:
        answer, location = {"status": redirect.status}, headers_to_add([("location", redirect.url)])
        yield {"match": rendered_match, "direct_response": answer, "response_headers_to_add": location}
        return
    if redirect.drops_final_slash:
        trimming = replace(redirect, path=WITHOUT_FINAL_SLASH, drops_final_slash=False)
        yield from redirect_routes(trimming, match, with_header(rendered_match, _ENDS_WITH_SLASH), url)
    action: Fields = {"response_code": _STATUSES[redirect.status], "strip_query": redirect.drops_query}
    if redirect.scheme:
        action["scheme_redirect"] = redirect.scheme
    if host := redirect.host or (None if redirect.as_requested else url.host):
        action["host_redirect"] = host
    # Envoy keeps the old path if the new one is empty. So it gets a slash, which is taken out if it doubles.
    is_padded = _may_be_empty(redirect.path)
    if change := redirect.path:
        change = replace(change, value=f"/{change.value}") if is_padded else change
        is_fixed = change.whole and not change.pattern
        action |= {"path_redirect": change.value} if is_fixed else path_change(change, match)

    scheme = redirect.scheme or url.scheme
    port = redirect.port or (DEFAULT_PORTS[scheme] if redirect.scheme else url.port)
    if redirect.as_requested:
        action["port_redirect"] = redirect.port
    elif port != DEFAULT_PORTS[scheme]:
        action["port_redirect"] = port
    elif host is None:
        # Envoy would copy the port in the Host header, and can replace it but not drop it.
        foreign_port = with_header(rendered_match, _HOST_HAS_PORT)
        own_port = {"name": ":authority", "string_match": {"suffix": f":{DEFAULT_PORTS[url.scheme]}"}}
        if scheme != url.scheme:  # Then Envoy does drop the old scheme's default.
            foreign_port = with_header(foreign_port, {**own_port, "invert_match": True})
        to_port = {**action, "port_redirect": port}
        yield {"match": foreign_port, "redirect": to_port, **_trimmed_location(port=True, slash=is_padded)}
    yield {"match": rendered_match, "redirect": action, **_trimmed_location(port=False, slash=is_padded)}


def _may_be_empty(change: PathChange | None) -> bool:
    if change is None or change == WITHOUT_FINAL_SLASH:
        return False
    return bool(change.pattern) and not GROUP.sub("", change.value)


def _trimmed_location(port: bool, slash: bool) -> Fields:
    """Takes out the port, or the first of two slashes that start the path."""
    if not (port or slash):
        return {}
    parts = rf"^([^/]*//[^/]*){':[0-9]+' * port}{'/?' * slash}(/\\C*)$"
    value = rf"%CEL(re.extract(response.headers.location, '{parts}', '\\1\\2'))%"
    header = {"header": {"key": "location", "value": value}, "append_action": "OVERWRITE_IF_EXISTS"}
    return {"response_headers_to_add": [header]}
