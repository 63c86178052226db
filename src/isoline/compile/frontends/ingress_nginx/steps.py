"""The functions that read annotations, in order. One that raises PolicyError closes what it was given."""

from collections.abc import Callable, Iterable

from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.frontends.ingress_nginx import (
    access,
    client_certificates,
    cors,
    error_pages,
    forward_auth,
)
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.servers import Server

INGRESS_SPECS: list[Callable[[Source], Iterable[Spec]]] = [
    # Defaults.
    # Protections.
    access.address_lists,
    cors.cors,
    access.rate_limits,
    access.basic_auth,
    # Settings.
]
"""The policies for all paths of an Ingress."""

SERVER_SPECS: list[Callable[[Source, Server], Iterable[Spec]]] = [
    client_certificates.certificate_check,
    forward_auth.forward_auth,
]
"""The policies for its paths on one host. They go before the others."""

LOCATION_STEPS: list[Callable[[Source, Server, Location], Iterable[Location]]] = [
    access.without_authentication,
    error_pages.with_error_pages,
]
"""Each replaces a location with any number. Redirects are made after these."""

SERVER_STEPS: list[Callable[[Source, Server, list[Location]], Iterable[Location]]] = []
"""Each replaces all of an Ingress's locations on one host. Only the host's oldest should add to the host."""

CLAIM_STEPS: list[Callable[[Source, Server, HostClaim], HostClaim]] = [
    client_certificates.with_client_validation,
]
"""Each changes the TLS settings or the stream that an Ingress claims for one host."""
