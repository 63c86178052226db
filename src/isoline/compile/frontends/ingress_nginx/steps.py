"""The functions that read annotations, in order. One that raises PolicyError closes what it was given."""

from collections.abc import Callable, Iterable

from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.frontends.ingress_nginx import (
    access,
    backend_tls,
    balancing,
    ciphers,
    client_certificates,
    cors,
    defaults,
    error_pages,
    forward_auth,
    mirrors,
    permissions,
    redirects,
    responses,
    retries,
    streams,
    telemetry,
)
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.snippets import translation

INGRESS_SPECS: list[Callable[[Source], Iterable[Spec]]] = [
    # Defaults.
    defaults.timeouts,
    defaults.body_limit,
    redirects.upstream_vhost,
    # Protections.
    permissions.imposed,
    access.address_lists,
    cors.cors,
    access.rate_limits,
    access.basic_auth,
    # Settings.
    balancing.balancing,
    responses.custom_headers,
    responses.rewrites,
    retries.next_upstream,
    telemetry.switches,
]
"""The policies for all paths of an Ingress."""

SERVER_SPECS: list[Callable[[Source, Server], Iterable[Spec]]] = [
    client_certificates.certificate_check,
    forward_auth.forward_auth,
]
"""The policies for its paths on one host. They go before the others."""

LOCATION_STEPS: list[Callable[[Source, Server, Location], Iterable[Location]]] = [
    redirects.fixed_redirect,
    redirects.rewritten,
    access.without_authentication,
    access.with_either_credential,
    client_certificates.sparing_challenges,
    error_pages.with_error_pages,
    backend_tls.with_backend_tls,
    balancing.to_cluster_address,
    mirrors.with_mirror,
]
"""Each replaces a location with any number. The redirect to HTTPS is made after these."""

SERVER_STEPS: list[Callable[[Source, Server, list[Location]], Iterable[Location]]] = [
    balancing.with_affinity,
    translation.with_snippets,
    redirects.with_slash_redirects,
    redirects.app_root,
]
"""Each replaces all of an Ingress's locations on one host. Only the host's oldest should add to the host."""

CLAIM_STEPS: list[Callable[[Source, Server, HostClaim], HostClaim]] = [
    client_certificates.with_client_validation,
    ciphers.with_ciphers,
    streams.with_passthrough,
]
"""Each changes the TLS settings or the stream that an Ingress claims for one host."""
