"""The `mirror-*` annotations."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.isoline.servers import service_at
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.locations import Location, Source
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.policies.base import INVALID
from isoline.compile.policies.servers import server_at
from isoline.identity import Ref
from isoline.model.reports import Finding
from isoline.model.rules import Forward, Mirror
from isoline.model.upstreams import Protocol

_TARGET = "mirror-target"
_URL = re.compile(r"(https?://([^/$:]+)(?::[0-9]+)?)/?\$request_uri")


def with_mirror(source: Source, _: Server, location: Location) -> Iterator[Location]:
    source.annotations.accept("mirror-host", "mirror-request-body")
    if source.annotations.text(_TARGET) and isinstance(forward := location.action, Forward):
        try:
            location = replace(location, action=replace(forward, mirrors=(_mirror(source),)))
        except PolicyError as error:
            source.annotations.warn(_TARGET, f"gets no copies: it {error}")
    yield location


def _mirror(source: Source) -> Mirror:
    annotations, resolvers = source.annotations, source.inputs.resolvers
    origin = annotations.origin(_TARGET)
    if (url := _URL.fullmatch(annotations.text(_TARGET))) is None:
        raise PolicyError(origin, INVALID, "must be a server's URL with $request_uri for its path")
    if annotations.text("mirror-request-body") == "off":
        raise PolicyError(origin, INVALID, "would get the bodies too, which mirror-request-body forbids")
    if not re.fullmatch(r"[-\w.:]{1,255}", host := annotations.text("mirror-host", url[2]), re.ASCII):
        raise PolicyError(origin, INVALID, "needs a host name in mirror-host")
    upstream = server_at(origin, url[1], resolvers)
    ref = service_at(url[1])
    target = resolvers.services.resolve(origin, ref, upstream.port, Protocol.HTTP1) if ref else None
    if target and not isinstance(target, Finding):
        upstream = replace(target.upstream, tls=upstream.tls and replace(upstream.tls, verified=False))
    elif not (upstream.tls or resolvers.services.allows_external_names):
        raise PolicyError(origin, "RefNotPermitted", "must be https://, or a Service as NAME.NAMESPACE.svc")
    else:
        upstream = replace(upstream, service=Ref("server", "", url[2]))
    return Mirror(upstream.tuned(mirror=True), host=host)
