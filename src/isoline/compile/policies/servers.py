"""The servers that a policy names by URL, and which of them Envoy may call.

A call comes from the proxy, which network policies trust more than a team's pods. So a server that no public
certificate vouches for must be one that the policy's namespace could use as a backend.
"""

import ipaddress
import re
from urllib.parse import urlsplit

from msgspec.structs import replace

from isoline.api.isoline.servers import service_at
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import Context
from isoline.compile.resolve.resolvers import Resolvers
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.upstreams import Endpoint, Protocol, Upstream, UpstreamTLS

_REASON = "JWTVerificationError/RemoteJWKS"
"""As HTTPProxy's conditions have it."""
_URL = re.compile(
    r"\w+://(?:[-\w]{1,63}(?:\.[-\w]{1,63}){0,20}\.?|\[[0-9a-fA-F:.]+\])(?::[0-9]+)?(?:/[!-\"$-~]*)?",
    re.ASCII,
)
_PORTS = {"http": 80, "https": 443}


def server_at(origin: Origin, url: str, resolvers: Resolvers) -> Upstream:
    """The server that a URL names, unless it is on the proxy's own pod or node."""
    address, secure = _address(origin, url)
    if error := resolvers.services.destination_error(address.address):
        raise PolicyError(origin, f"{_REASON}URIInvalid", error)
    name = address.address.rstrip(".") if address.needs_dns else ""
    tls = UpstreamTLS(name, None, (name or address.address,)) if secure else None
    return Upstream(origin.ref, address.port, Protocol.HTTP1, tls, address=address)


def permitted_server(
    origin: Origin, url: str, upstream: Upstream, has_validation: bool, context: Context
) -> Upstream:
    """A private authority is accepted here, and judged for each Gateway by `check_private_authority`."""
    if (upstream.tls and not has_validation) or context.resolvers.services.allows_external_names:
        return upstream
    service = _service(origin, url, upstream.port, context)
    if isinstance(service, Upstream):
        return replace(service, tls=upstream.tls)
    if not upstream.tls:
        raise PolicyError.of(service, service.reason)
    return upstream


def check_private_authority(origin: Origin, url: str, context: Context, gateway: Ref) -> None:
    """Only the Gateway's own namespace may trust a private authority for a server that is not a Service."""
    resolvers = context.resolvers
    if resolvers.services.allows_external_names or origin.ref.namespace == gateway.namespace:
        return
    if isinstance(found := _service(origin, url, server_at(origin, url, resolvers).port, context), Finding):
        raise PolicyError.of(found, found.reason)


def _service(origin: Origin, url: str, port: int, context: Context) -> Upstream | Finding:
    """The Service that a URL names, reached by its endpoints, since DNS could lead anywhere."""
    if (ref := service_at(url)) is None:
        message = (
            "must be https:// with a public certificate, or name a Service as NAME.NAMESPACE.svc, "
            "since enableExternalNameService is off"
        )
        return Finding(origin, "RefNotPermitted", message)
    found = context.references.refusal(origin, ref)
    target = found or context.resolvers.services.resolve(origin, ref, port, Protocol.HTTP1)
    return replace(target, origin=origin) if isinstance(target, Finding) else target.upstream


def _address(origin: Origin, uri: str) -> tuple[Endpoint, bool]:
    """The server's address, and whether it speaks TLS."""
    scheme = uri.partition("://")[0]
    if scheme not in _PORTS:
        raise PolicyError(origin, f"{_REASON}SchemeInvalid", "must start with http:// or https://")
    try:
        url = urlsplit(uri if _URL.fullmatch(uri) else "")
        host = url.hostname or ""
        if ":" in host or not host:
            address = ipaddress.IPv6Address(host)
            host = str(address.ipv4_mapped or address)
    except ValueError:
        message = "must be a URL with a host, and without a user or a fragment"
        raise PolicyError(origin, f"{_REASON}URIInvalid", message) from None
    try:
        port = url.port
    except ValueError:
        port = 0
    if port == 0:
        raise PolicyError(origin, f"{_REASON}PortInvalid", "must have a port between 1 and 65535")
    return Endpoint(host, port or _PORTS[scheme]), scheme == "https"
