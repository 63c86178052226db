"""What a rule makes of a request: the request that a backend gets, or the Location of a redirect."""

import re
from collections.abc import Callable

import re2
from msgspec.structs import replace

from isoline.analyze.simulate.arrival import GENERATED
from isoline.analyze.simulate.matching import passes, values_of
from isoline.analyze.simulate.requests import Headers, Request, without_port
from isoline.model.matching.hostnames import DEFAULT_PORTS, is_wildcard
from isoline.model.matching.matches import REGEX_OPTIONS, Match, PathKind
from isoline.model.matching.path_escapes import whole_path
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.client_certificate import ClientCertificate
from isoline.model.policies.forward_auth import ForwardAuth
from isoline.model.rules import (
    GROUP,
    WITHOUT_FINAL_SLASH,
    Backend,
    Forward,
    HeaderChanges,
    HeaderValue,
    PathChange,
    Redirect,
    Rule,
)
from isoline.model.vouched_headers import (
    PROXY_HEADERS,
    PROXY_PREFIXES,
    Vouched,
    hyphenated,
    maybe_empty,
    vouched_by,
    vouched_by_processors,
)

_CLIENT = "x-envoy-external-address"
_HEADER_VARIABLE = re.compile(r"REQ\(([^?)]+)(?:\?([^)]+))?\)(?::([0-9]+))?")


def changed_path(path: str, change: PathChange | None, match: Match, if_empty: str = "") -> str:
    if change is None:
        return path
    if change.pattern:
        found = re2.match(whole_path(change.pattern).encode(), path.encode(), REGEX_OPTIONS)
        if found is None:
            return path
        return GROUP.sub(lambda each: (found[int(each[1])] or b"").decode(), change.value) or if_empty or path
    if change.whole:
        return change.value
    is_regex = match.path_kind is PathKind.REGEX
    prefix = match.under if is_regex else match.path
    rest = path[len(prefix or "/") :]
    if change.verbatim:
        return change.value + ("" if is_regex else rest)
    if not prefix:
        return f"{change.value}/{rest}"
    return change.value + rest if change.value else f"/{rest.removeprefix('/')}"


def location(redirect: Redirect, match: Match, request: Request, hostname: str) -> str:
    """`hostname` names the virtual host that has the rule, and may be a wildcard."""
    if redirect.url:
        return redirect.url
    asked_over = next(iter(request.values("x-forwarded-proto")), request.scheme)
    scheme = redirect.scheme or asked_over
    port = redirect.port
    host = redirect.host
    if not redirect.as_requested:
        host = host or (None if is_wildcard(hostname) else hostname)
        port = port or (DEFAULT_PORTS[scheme] if redirect.scheme else request.port)
        if port == DEFAULT_PORTS[redirect.scheme or request.scheme]:
            host, port = host or without_port(request.authority), None
    if host is None:
        keeps_port = _keeps_port(request, scheme) and not port
        host = request.authority if keeps_port else without_port(request.authority)
    trims = redirect.drops_final_slash and request.target.endswith("/")
    path = changed_path(request.path, WITHOUT_FINAL_SLASH if trims else redirect.path, match, if_empty="/")
    query = "" if "?" in path or redirect.drops_query else request.query
    return f"{scheme}://{host}{f':{port}' if port else ''}{'/' * (path[:1] != '/')}{path}{query}"


def _keeps_port(request: Request, scheme: str) -> bool:
    """Envoy drops the port of Host only if the scheme changes and the port is the old scheme's default."""
    port = request.authority[len(without_port(request.authority)) :]
    return bool(port) and (scheme == request.scheme or port != f":{DEFAULT_PORTS[request.scheme]}")


def forwarded(request: Request, rule: Rule, forward: Forward, backend: Backend) -> Request:
    sent = replace(request, headers=_without_client_copies(request.headers, rule))
    if limit := (forward.retry and forward.try_timeout) or forward.time_limit:
        sent = _with_header(sent, "x-envoy-expected-rq-timeout-ms", str(round(limit * 1000)))
    # A backend's changes come first, and its host rewrite sets no x-envoy-original-host.
    headers = _changed_headers(sent, backend.request_headers)
    sent = replace(sent, headers=headers, authority=backend.host or sent.authority)
    sent = replace(sent, headers=_changed_headers(sent, rule.request_headers))
    if rule.edge_features:
        sent = _with_header(sent, "x-request-start", GENERATED)
    source = forward.handling.host_from_header
    host = forward.host or next(iter(values_of(source, sent) if source else ()), None)
    if host:
        sent = replace(_with_header(sent, "x-envoy-original-host", sent.authority), authority=host)
    if forward.path:
        target = changed_path(request.path, forward.path, rule.match) + request.query
        sent = replace(_with_header(sent, "x-envoy-original-path", request.target), target=target)
    return sent


def _with_header(request: Request, name: str, value: str) -> Request:
    return replace(request, headers=(*request.headers, (name, value)))


def header_text(value: HeaderValue, variable_text: Callable[[str], str] = "%{}%".format) -> str:
    if isinstance(value, str):
        return value
    return "".join(variable_text(part) if position % 2 else part for position, part in enumerate(value.parts))


def _changed_headers(request: Request, changes: HeaderChanges) -> Headers:
    cleared, emptied = maybe_empty(changes)
    removed = {*changes.remove, *cleared}
    request = replace(request, headers=tuple(each for each in request.headers if each[0] not in removed))
    filled = (
        (name, header_text(value, lambda each: _variable(each, request))) for name, value in changes.set
    )
    written = {name: text for name, text in filled if text or name in emptied}
    kept = (header for header in request.headers if header[0] not in written)
    return *kept, *written.items(), *((name, header_text(value)) for name, value in changes.add if value)


def _variable(variable: str, request: Request) -> str:
    """The value of a variable. One that depends on the connection is left as `%NAME%`."""
    if variable == "DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT" and request.values(_CLIENT):
        return request.values(_CLIENT)[0]
    if not (reference := _HEADER_VARIABLE.fullmatch(variable)):
        return f"%{variable}%"
    names = (name.lower() for name in reference.group(1, 2) if name)
    values = next(filter(None, (values_of(name, request) for name in names)), [""])
    return values[0][: int(reference[3] or 0) or None]


def _without_client_copies(headers: Headers, rule: Rule) -> Headers:
    """Removes the client's copies of vouched headers. External servers are assumed to send none."""
    identities = {
        hyphenated(name) for each in rule.policies.of(ForwardAuth) for name in each.identity_headers
    }
    identities.update(
        hyphenated(name) for each in rule.policies.of(ClientCertificate) for name, _ in each.headers
    )
    headers = tuple(each for each in headers if hyphenated(each[0]) not in identities)
    by_servers = map(vouched_by, rule.policies.of(Authorization))
    for vouched in *by_servers, vouched_by(None, rule), vouched_by_processors(rule):
        last = {hyphenated(name): name for name, _ in headers}
        headers = tuple(each for each in headers if not _is_removed(each[0], vouched, last))
    return headers


def _is_removed(name: str, vouched: Vouched, last: dict[str, str]) -> bool:
    if name in PROXY_HEADERS or name.startswith(PROXY_PREFIXES):
        return False
    usual = hyphenated(name)
    is_copied = any(passes(pattern, [usual]) for pattern in vouched.copied)
    is_servers = is_copied or (vouched.undeclared and last[usual] != name)
    return (is_servers and name not in vouched.fixed) or (
        usual in vouched.modified and name not in vouched.spared
    )
