"""Redirects, and the port that their Location shows."""

from collections.abc import Iterator
from typing import NamedTuple

from isoline.model.matching.hostnames import DEFAULT_PORTS
from isoline.model.matching.matches import Match
from isoline.model.rules import Redirect
from isoline.render.protos import Fields
from isoline.render.routes.forwarding import path_change
from isoline.render.routes.matches import with_header

_STATUSES = {
    301: "MOVED_PERMANENTLY",
    302: "FOUND",
    303: "SEE_OTHER",
    307: "TEMPORARY_REDIRECT",
    308: "PERMANENT_REDIRECT",
}
_HOST_HAS_PORT = {"name": ":authority", "string_match": {"safe_regex": {"regex": ".*:[0-9]+"}}}
_LOCATION_WITHOUT_PORT = {
    "header": {
        "key": "location",
        "value": r"%CEL(re.extract(response.headers.location, '^([^/]*//[^/]*):[0-9]+(/.*)$', '\\1\\2'))%",
    },
    "append_action": "OVERWRITE_IF_EXISTS",
}


class BaseUrl(NamedTuple):
    """The scheme, host and port of the requests that reach a virtual host."""

    scheme: str
    host: str | None
    """None for a wildcard host."""
    port: int


def redirect_routes(
    redirect: Redirect, match: Match, rendered_match: Fields, url: BaseUrl
) -> Iterator[Fields]:
    action: Fields = {"response_code": _STATUSES[redirect.status]}
    if redirect.scheme:
        action["scheme_redirect"] = redirect.scheme
    if host := redirect.host or (None if redirect.as_requested else url.host):
        action["host_redirect"] = host
    if change := redirect.path:
        action |= {"path_redirect": change.value} if change.whole else path_change(change, match)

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
        to_port, headers = {**action, "port_redirect": port}, [_LOCATION_WITHOUT_PORT]
        yield {"match": foreign_port, "redirect": to_port, "response_headers_to_add": headers}
    yield {"match": rendered_match, "redirect": action}
