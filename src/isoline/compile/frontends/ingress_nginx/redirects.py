"""Redirects and rewrites."""

import functools
import re
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.contour.policies import HeadersPolicy
from isoline.api.isoline.redirects import PathRewritePolicy, RedirectPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.default_gateway.precedence import rank
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import UNSUPPORTED, Annotations
from isoline.compile.frontends.ingress_nginx.defaults import header_values
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.paths import escaped, is_rewrite_target, path_regex
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.snippets.syntax import URL_STARTS
from isoline.compile.objects import seniority
from isoline.compile.policies.redirects import group_count, policy_redirect
from isoline.model.matching.hostnames import DEFAULT_PORTS
from isoline.model.matching.matches import Match, PathKind
from isoline.model.record import Origin
from isoline.model.rules import GROUP, Forward, Redirect, Respond

_URL = re.compile(
    r"(?:(?P<scheme>https?|\$scheme)://"
    r"(?:\$(?:host|http_host|server_name)\b|(?P<host>[-.a-zA-Z0-9]{1,253}))(?::(?P<port>[0-9]{1,5}))?)?"
    r"(?P<path>(?:/|(?=\$[1-9]))(?:[^$?#]|\$[1-9])*|)(?P<rest>\$request_uri|\$uri)?"
)
_PLAIN_PATH = re.compile("/(?!/)[^?#]*")
_PRINTABLE = re.compile("[!-~]{1,4096}")
_HOST = re.compile(r"[-\w.]{1,253}(:[0-9]{1,5})?", re.ASCII)
_REQUEST_HOSTS = ("$host", "$http_host", "$best_http_host")


def answering(
    location: Location, origin: Origin, to: RedirectPolicy, rewrite: PathRewritePolicy | None = None
) -> Location:
    spec, action = _redirect(origin, to, rewrite)
    return replace(location, action=action, specs=(*location.specs, spec))


@functools.lru_cache(maxsize=64)
def _redirect(origin: Origin, to: RedirectPolicy, rewrite: PathRewritePolicy | None) -> tuple[Spec, Redirect]:
    spec = RoutePolicySpec(redirect_policy=to, path_rewrite_policy=rewrite)
    action = policy_redirect(origin, spec)
    assert action
    return Spec(origin, spec, on_redirects=True), action


def redirected(location: Location, origin: Origin, url: str, status: int, regex: str = "") -> Location:
    """As nginx's `return`. With `regex`, as its `rewrite`, which fills in groups and keeps the query."""
    if not _PRINTABLE.fullmatch(url):
        raise PolicyError(origin, UNSUPPORTED, "must be a URL in printable ASCII")
    if not (regex or "$" in url or _PLAIN_PATH.fullmatch(url)):
        return answering(location, origin, RedirectPolicy(status_code=status, url=url))
    parts = _URL.fullmatch(url)
    if parts is None or int(parts["port"] or 1) not in range(1, 65536) or status in (300, 304, 305, 306):
        raise PolicyError(origin, UNSUPPORTED, "has variables or a status that a redirect cannot have here")
    path, rewrite = _with_known_groups(parts["path"], regex), None
    if parts["rest"] and GROUP.search(path):
        raise PolicyError(origin, UNSUPPORTED, f"cannot have both groups and {parts['rest']}")
    if parts["rest"] and path:
        rewrite = PathRewritePolicy(regex="(.*)", replacement=f"{path}$1")
    elif GROUP.search(path):
        rewrite = PathRewritePolicy(regex=regex, replacement=path)
    to = RedirectPolicy(
        status_code=status,
        scheme=None if parts["scheme"] == "$scheme" else parts["scheme"],
        hostname=parts["host"] and parts["host"].lower(),
        port=int(parts["port"]) if parts["port"] else None,
        path=None if rewrite or parts["rest"] else path or "/",
        remove_query=not regex and parts["rest"] != "$request_uri",
    )
    return answering(location, origin, to, rewrite)


def _with_known_groups(text: str, regex: str) -> str:
    """nginx leaves a group empty if the regex lacks it."""
    groups = group_count(regex)
    return GROUP.sub(lambda each: each[0] if int(each[1]) <= groups else "", text)


def only_redirects(annotations: Annotations) -> bool:
    """Such an Ingress often names a Service that does not exist."""
    target = annotations.text("rewrite-target")
    is_url = target.startswith(URL_STARTS) and is_rewrite_target(target)
    return is_url or "temporal-redirect" in annotations or "permanent-redirect" in annotations


def fixed_redirect(source: Source, server: Server, location: Location) -> Iterator[Location]:
    annotations = source.annotations
    name, status, highest = "permanent-redirect", 301, 308
    if "temporal-redirect" in annotations:
        annotations.accept(name, f"{name}-code")
        name, status, highest = "temporal-redirect", 302, 307
    if name not in annotations or not source.ingress.spec.rules:
        yield location
        return
    if 300 <= (code := annotations.integer(f"{name}-code", status)) <= highest:
        status = code
    else:
        annotations.ignore(f"{name}-code", f"it must be from 300 to {highest}")
    url, origin = annotations.text(name), annotations.origin(name)
    if annotations.boolean("relative-redirects") and "$" not in url and _PRINTABLE.fullmatch(url):
        yield answering(location, origin, RedirectPolicy(status_code=status, url=url))
    else:
        yield redirected(location, origin, url, status)


def rewritten(source: Source, server: Server, location: Location) -> Iterator[Location]:
    """The target replaces the whole path. One that is a URL redirects."""
    annotations, name = source.annotations, "rewrite-target"
    target = annotations.text(name)
    if target and not is_rewrite_target(target):
        annotations.ignore(name, "it may have only letters, digits and - . _ ~ / : $")
    if target == location.path or not (is_rewrite_target(target) and source.ingress.spec.rules):
        yield location
        return
    origin, regex = annotations.origin(name), path_regex(location.path)
    if isinstance(location.action, Redirect):
        yield location
    elif target.startswith(URL_STARTS):
        yield redirected(location, origin, target, 302, regex)
    else:
        yield location.with_specs(*_rewrite(annotations, target, regex))


def _rewrite(annotations: Annotations, target: str, regex: str) -> Iterator[Spec]:
    origin, path = annotations.origin("rewrite-target"), _with_known_groups(target, regex)
    if "$" in GROUP.sub("", path):
        raise PolicyError(origin, UNSUPPORTED, "has a variable other than $1 to $9")
    rewrite = PathRewritePolicy(regex=regex, replacement=path if path.startswith(("/", "$")) else f"/{path}")
    yield Spec(origin, RoutePolicySpec(path_rewrite_policy=rewrite))
    name = "x-forwarded-prefix"
    if is_rewrite_target(prefix := annotations.text(name)) and "$" not in prefix:
        yield _setting(annotations.origin(name), name, prefix)
    elif "$" in prefix:
        annotations.warn(name, "has no effect here, since it has a variable")
    else:
        annotations.ignore(name, "it must be a path")


def upstream_vhost(source: Source) -> Iterator[Spec]:
    annotations, name = source.annotations, "upstream-vhost"
    host = annotations.text(name)
    if _HOST.fullmatch(host):
        yield _setting(annotations.origin(name), "host", host)
    elif host and host not in _REQUEST_HOSTS:
        raise PolicyError(annotations.origin(name), UNSUPPORTED, "must be a host, without variables")


def _setting(origin: Origin, name: str, value: str) -> Spec:
    return Spec(
        origin, RoutePolicySpec(request_headers_policy=HeadersPolicy(set=header_values({name: value})))
    )


def app_root(source: Source, server: Server, locations: list[Location]) -> list[Location]:
    """It goes before every path of the host, and before their policies."""
    annotations, name = source.annotations, "app-root"
    if not (path := annotations.text(name)) or server.owner(name) != annotations.ref:
        return locations
    if not (is_rewrite_target(path) and path.startswith("/")) or path == "/" or "$" in path:
        annotations.ignore(name, "it must be a path other than /, with only letters, digits and - . _ ~ :")
        return locations
    origin, match = annotations.origin(name), Match(PathKind.EXACT, "/")
    root = Location(origin, "/", match, rank(match, "", "", 0), Respond(404))
    return [answering(root, origin, RedirectPolicy(path=path, remove_query=True)), *locations]


def www_redirect(source: Source, server: Server, status: int) -> Iterator[Location]:
    """For the host's name with or without `www.`."""
    origin = source.annotations.origin("from-to-www-redirect")
    root = Location(origin, "/", Match(), rank(Match(), *seniority(source.ingress), 0), Respond(404))
    for tls, port in enumerate(source.inputs.default_gateway.ports()):
        number = port.number if port and port.number != DEFAULT_PORTS["https" if tls else "http"] else None
        to = RedirectPolicy(
            status_code=status, hostname=server.hostname, port=number, remove_trailing_slash=True
        )
        yield answering(replace(root, plain=not tls, secure=bool(tls)), origin, to)


def with_slash_redirects(source: Source, server: Server, locations: list[Location]) -> list[Location]:
    """nginx answers `/a` with a redirect to `/a/`, if only that is a path."""
    if not server.slashless or server.has_regexes:
        return locations
    added: dict[str, Location] = {}
    for each in locations:
        if (
            isinstance(each.action, Forward)
            and each.path.endswith("/")
            and each.path[:-1] in server.slashless
        ):
            match = Match(PathKind.EXACT, escaped(each.path[:-1]))
            bare = Location(
                each.origin, each.path[:-1], match, rank(match, *seniority(source.ingress), 0), each.action
            )
            to = RedirectPolicy(status_code=301, path=escaped(each.path))
            added.setdefault(bare.path, answering(bare, source.settings.origin, to))
    return [*added.values(), *locations]
