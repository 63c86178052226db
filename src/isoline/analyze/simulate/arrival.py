"""What Envoy does to every HTTP request before it looks at any route."""

import ipaddress
import re
from urllib.parse import quote

from msgspec.structs import replace

from isoline.analyze.simulate.matching import is_grpc, matches
from isoline.analyze.simulate.requests import Request
from isoline.model.edge import Edge
from isoline.model.gateways import ClientAddress
from isoline.model.matching.matches import MAX_HEADER_KIB, MAX_HEADERS, with_plain_unreserved
from isoline.model.record import Record
from isoline.model.routes import MALFORMED_HOST, REFUSALS
from isoline.model.vouched_headers import NEVER_FROM_CLIENTS

GENERATED = "<generated>"
OWN_ADDRESS = "<the proxy's address>"

_NESTED_ESCAPE = re.compile(r"%(?![0-9a-f]{2})(?=(?:[0-9a-f]|%3[0-9]|%[46][1-6]){2})", re.IGNORECASE)
_ESCAPED_SLASH = re.compile(r"%2f|%5c", re.IGNORECASE)
_DOT_PARAMETERS = re.compile(r"(/\.\.?);[^/]*")
_AUTHORITY = re.compile(r"[-\w.~!$&'()*+,;=:@%\[\]]*", re.ASCII)
_FINAL_DOT = re.compile(r"\.(?=(:[^.]*)?$)")
_KEPT_IN_PATHS = "!$%&'()*+,/:;=@[]"
_HOP_BY_HOP = ("connection", "upgrade", "keep-alive", "proxy-connection", "transfer-encoding", "te")
_PASSED_BY_SIDECARS = ("x-forwarded-for", "x-forwarded-client-cert", "x-envoy-external-address")
_ONLY_FROM_PROXIES = re.compile(
    rf"{NEVER_FROM_CLIENTS}|x-forwarded-client-cert|x-envoy-(internal|external-address"
    r"|original-(path|host|url)|retr(y|iable)-.*|max-retries|upstream-(rq|alt|stream)-.*|force-trace|ip-tags"
    r"|expected-rq-timeout-ms|decorator-operation|downstream-service-.*|hedge-on-per-try-timeout)"
)


class Rejection(Record, frozen=True):
    status: int
    reason: str
    location: str | None = None


def arrive(request: Request, edge: Edge, source: ClientAddress | None) -> Request | Rejection:
    """The normalized request that routes are matched against, or Envoy's immediate answer.

    A sidecar has no `source`: it is no hop, and leaves the forwarding headers as they are.
    """
    sent = (("host", request.authority), *request.headers)
    if len(sent) > MAX_HEADERS:
        return Rejection(431, f"the request has more than {MAX_HEADERS} headers")
    if len(request.target) + sum(len(name) + len(value) for name, value in sent) > MAX_HEADER_KIB << 10:
        return Rejection(431, f"the request's path and headers are over {MAX_HEADER_KIB} KiB")
    request = _without_ignored_upgrades(request, edge)
    underscored = next((name for name, _ in request.headers if "_" in name), "")
    if underscored and edge.underscores != "keep":
        if edge.underscores == "reject":
            reason = f"the header {underscored} has an underscore, and the configuration says to reject those"
            return Rejection(400, reason)
        request = replace(request, headers=tuple(each for each in request.headers if "_" not in each[0]))
    if not _AUTHORITY.fullmatch(request.authority):
        return Rejection(400, "the Host header has a character that no host may have")
    if "%00" in request.path:
        return Rejection(400, "the path has an escaped zero byte")
    path, has_escaped_slash = request.path, bool(_ESCAPED_SLASH.search(request.path))
    if has_escaped_slash and edge.escaped_slashes != "keep":
        reason = f"the path has an escaped slash, and the configuration says to {edge.escaped_slashes} those"
        if edge.escaped_slashes == "reject" or is_grpc(request):  # gRPC clients follow no redirects.
            return Rejection(400, reason)
        return Rejection(307, reason, normal_path(_ESCAPED_SLASH.sub("/", path), edge) + request.query)
    request = replace(request, authority=_FINAL_DOT.sub("", request.authority))
    # Only wildcard hosts get these, and all refuse them.
    if source and matches(MALFORMED_HOST.match, request):
        return Rejection(
            REFUSALS[MALFORMED_HOST.kind], "the Host header is neither a DNS name nor an address"
        )
    headers = tuple(_headers(request, source) if source else _in_sidecar(request))
    if sum(name == "upgrade" for name, _ in headers) > 2:
        return Rejection(403, "the Upgrade header has more than two offers that Envoy takes")
    return replace(request, target=normal_path(path, edge) + request.query, headers=headers)


def normal_path(path: str, edge: Edge) -> str:
    path = _NESTED_ESCAPE.sub("%25", _DOT_PARAMETERS.sub(r"\1", path).replace("\\", "/"))
    path = with_plain_unreserved(quote(path, _KEPT_IN_PATHS))
    segments = path.split("/")[1:]
    kept: list[str] = []
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    path = "/" + "/".join(kept)
    # Envoy leaves two slashes of a path that has nothing else.
    return (re.sub("/+", "/", path) if path.strip("/") else path[:2]) if edge.merge_slashes else path


def remote_address(request: Request, source: ClientAddress) -> str:
    """The client's address, according to the trusted proxies."""
    hops = [*filter(None, ",".join(_forwarded_for(request, source)).split(",")), request.client]
    networks = source.networks()
    try:
        if not networks:
            return str(ipaddress.ip_address(hops[-1 - source.trusted_hops].strip()))
        addresses = (ipaddress.ip_address(hop.strip()) for hop in reversed(hops))
        untrusted = (each for each in addresses if not any(each in network for network in networks))
        return str(next(untrusted, hops[0].strip()))
    except (IndexError, ValueError):
        return request.client


def _forwarded_for(request: Request, source: ClientAddress) -> list[str]:
    return request.values(source.header or "x-forwarded-for")


def _without_ignored_upgrades(request: Request, edge: Edge) -> Request:
    offers = (offer.strip() for value in request.values("upgrade") for offer in value.split(","))
    taken = [("upgrade", offer) for offer in offers if offer.lower() in edge.upgrades]
    return replace(request, headers=(*(each for each in request.headers if each[0] != "upgrade"), *taken))


def _in_sidecar(request: Request) -> list[tuple[str, str]]:
    headers = _headers(request, ClientAddress(trusted_hops=1))
    return [
        *(each for each in headers if each[0] not in _PASSED_BY_SIDECARS),
        *(each for each in request.headers if each[0] in _PASSED_BY_SIDECARS),
    ]


def _headers(request: Request, source: ClientAddress) -> list[tuple[str, str]]:
    nominated = {name.strip().lower() for value in request.values("connection") for name in value.split(",")}
    upgrades = "upgrade" in nominated and request.values("upgrade")
    dropped = {*_HOP_BY_HOP, *nominated} - ({"connection", "upgrade"} if upgrades else set())
    if [value.lower() for value in request.values("expect")] == ["100-continue"]:
        dropped.add("expect")  # Envoy answers it.
    peer = OWN_ADDRESS if ipaddress.ip_address(request.client).is_loopback else request.client
    is_believed = (source.trusted_hops or source.trusted_networks) and not source.ignores_scheme
    claimed_scheme = request.values("x-forwarded-proto") if is_believed else []
    written = {
        "x-forwarded-for": ",".join([*_forwarded_for(request, source), peer]),
        "x-forwarded-proto": ",".join(claimed_scheme) or request.scheme,
        "x-envoy-external-address": remote_address(request, source),
        "x-request-id": ",".join(request.values("x-request-id")) or GENERATED,
    }
    if source.adds_port:
        written["x-forwarded-port"] = ",".join(request.values("x-forwarded-port")) or str(request.port)
    if source.trusted_networks:
        del written["x-envoy-external-address"]
    kept = [
        (name, value)
        for name, value in request.headers
        if (name, value) == ("te", "trailers")
        or not (name in dropped or name in written or _ONLY_FROM_PROXIES.fullmatch(name))
    ]
    return [*kept, *written.items()]
