"""The `proxy-ssl-*` annotations: how a backend is verified, and the certificate that it is shown."""

import re
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from isoline.api.kubernetes.core import Secret
from isoline.api.schema.names import SUBDOMAIN
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import Annotations
from isoline.compile.frontends.ingress_nginx.ciphers import narrowed
from isoline.compile.frontends.ingress_nginx.locations import Location, Source
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.specs import named_object
from isoline.compile.policies.base import INVALID
from isoline.compile.resolve.certificates import Unusable
from isoline.model.rules import Backend
from isoline.model.upstreams import Upstream, UpstreamTLS

_SECRET, _REASON = "proxy-ssl-secret", "SecretNotValid"
_NAMES = ("secret", "verify", "verify-depth", "name", "server-name", "protocols", "ciphers")


def with_backend_tls(source: Source, server: Server, location: Location) -> Iterator[Location]:
    own = source.annotations
    own.accept(*(f"proxy-ssl-{each}" for each in _NAMES))
    owner = own if _SECRET in own else _of_the_host(source, server)
    if owner is None and own.text("proxy-ssl-verify") == "on":
        own.ignore("proxy-ssl-verify", f"it needs {_SECRET}")
    yield location.with_backends(partial(_secured, source, owner)) if owner else location


def _of_the_host(source: Source, server: Server) -> Annotations | None:
    """One Ingress's settings cover the host. Its certificate is not lent to other namespaces."""
    if source.settings.boolean("proxy-ssl-location-only"):
        return None
    return source.of_namespace(server, _SECRET)


def _secured(source: Source, annotations: Annotations, backend: Backend) -> Backend:
    upstream = backend.upstream
    if upstream is None or upstream.tls is None:
        return backend
    return replace(backend, upstream=replace(upstream, tls=_tls(source, annotations, upstream)))


def _tls(source: Source, annotations: Annotations, upstream: Upstream) -> UpstreamTLS:
    origin, certificates = annotations.origin(_SECRET), source.inputs.certificates
    ref = named_object(source, annotations, _SECRET, Secret.kind)
    secret = source.inputs.objects.of(Secret).get(ref)
    verifies = annotations.text("proxy-ssl-verify") == "on"
    presents = secret is None or "tls.key" in secret.data
    authorities = certificates.authorities(ref) if verifies else None
    for found in authorities, certificates.key_pair_error(ref) if presents else None:
        if isinstance(found, Unusable):
            raise PolicyError(origin, _REASON, found.message, found.missing)
    assert not isinstance(authorities, Unusable)
    service = upstream.service
    name = annotations.text("proxy-ssl-name", f"{service.namespace}-{service.name}-{upstream.port}").lower()
    sends_name = annotations.text("proxy-ssl-server-name") == "on"
    if (verifies or sends_name) and not (len(name) <= 253 and re.fullmatch(SUBDOMAIN, name)):
        raise PolicyError(
            annotations.origin("proxy-ssl-name"), INVALID, "must be a DNS name, with no variable"
        )
    advice = "has no effect here: set {} under cluster.upstream-tls in isoline's configuration file"
    if "TLSv1.2" not in annotations.text("proxy-ssl-protocols", "TLSv1.2"):
        annotations.warn("proxy-ssl-protocols", advice.format("minimum-protocol-version"))
    if narrowed(annotations.text("proxy-ssl-ciphers")):
        annotations.warn("proxy-ssl-ciphers", advice.format("cipher-suites"))
    return UpstreamTLS(
        name * sends_name,
        authorities,
        (name,) * verifies,
        client_certificate=ref if presents else None,
        verified=verifies,
    )
