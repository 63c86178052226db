"""What ingress-nginx does to every request, and the annotations that tune it.

Equal specs are one object, so that thousands of Ingresses share them and their hashes.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from isoline.api.contour.policies import HeadersPolicy, HeaderValue
from isoline.api.isoline.headers import ResponseHeadersPolicy
from isoline.api.isoline.request_body import RequestBodyPolicy
from isoline.api.isoline.route_policy import CompatibilityPolicy, LayeredTimeoutPolicy, RoutePolicySpec
from isoline.compile.default_gateway.attachment import DefaultGateway
from isoline.compile.frontends.ingress_nginx.annotations import ControllerSettings
from isoline.compile.frontends.ingress_nginx.locations import Source, Spec
from isoline.compile.merge.layers import ACME_CHALLENGES
from isoline.compile.policies.body_limit import LARGEST_BODY, body_size
from isoline.model.gateways import ClientAddress
from isoline.model.record import Origin

_CLIENT = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
_SCHEME = "%REQ(x-forwarded-proto)%"
USUAL_BODY_SIZE = 1 << 20
_LONGEST_TIMEOUT = 10**9


class Defaults(NamedTuple):
    """What follows from the controller's settings and the Gateway alone."""

    settings: ControllerSettings
    by_scheme: tuple[tuple[Spec, ...], tuple[Spec, ...]]
    """For HTTP, and for HTTPS."""
    is_behind_proxy: bool
    redirect_status: int
    without_redirect: tuple[str, ...]
    """Prefixes of paths."""


def defaults_of(settings: ControllerSettings, gateway: DefaultGateway) -> Defaults:
    client = gateway.client_address()
    client = settings.client_address if client == ClientAddress() else client
    is_behind_proxy = bool(client.trusted_hops or client.trusted_networks)
    plain, secure = (
        (Spec(settings.origin, _for_requests(settings, port.number if port else 0)),)
        for port in gateway.ports()
    )
    responses = tuple(_for_responses(settings))
    status = settings.integer("http-redirect-code")
    return Defaults(
        settings,
        (plain + responses, secure + responses + tuple(_hsts(settings))),
        is_behind_proxy,
        status if status in (301, 302, 307) else 308,
        settings.items("no-tls-redirect-locations", ACME_CHALLENGES),
    )


def _for_requests(settings: ControllerSettings, port: int) -> RoutePolicySpec:
    headers = {
        "x-real-ip": _CLIENT,
        "x-forwarded-for": _CLIENT,
        "x-forwarded-host": "%REQ(:authority)%",
        "x-forwarded-port": "%DOWNSTREAM_LOCAL_PORT%"
        if settings.client_address.proxy_protocol
        else str(port),
        "x-forwarded-scheme": _SCHEME,
        "x-scheme": _SCHEME,
        "x-original-forwarded-for": "%REQ(x-forwarded-for)%",
        "x-original-forwarded-host": "%REQ(x-forwarded-host)%",
    }
    if settings.boolean("use-forwarded-headers"):
        headers["x-forwarded-host"] = "%REQ(x-forwarded-host?:authority)%"
        del headers["x-forwarded-port"]
        if settings.boolean("compute-full-forwarded-for"):
            del headers["x-forwarded-for"]
    if settings.boolean("proxy-add-original-uri-header"):
        headers["x-original-uri"] = "%REQ(:path)%"
    drops = settings.boolean("ignore-invalid-headers", True) and not settings.boolean(
        "enable-underscores-in-headers"
    )
    return RoutePolicySpec(
        request_headers_policy=HeadersPolicy(set=header_values(headers), remove=("proxy",)),
        compatibility_policy=CompatibilityPolicy(drop_invalid_headers=True) if drops else None,
    )


def _for_responses(settings: ControllerSettings) -> Iterator[Spec]:
    if not settings.boolean("server-tokens"):
        policy = ResponseHeadersPolicy(remove=("server",))
        yield Spec(settings.origin, RoutePolicySpec(response_headers_policy=policy), on_redirects=True)


def _hsts(settings: ControllerSettings) -> Iterator[Spec]:
    if settings.boolean("hsts", True):
        value = f"max-age={settings.integer('hsts-max-age', 31536000)}"
        value += "; includeSubDomains" * settings.boolean("hsts-include-subdomains", True)
        value += "; preload" * settings.boolean("hsts-preload")
        policy = ResponseHeadersPolicy(set=header_values({"strict-transport-security": value}))
        yield Spec(
            settings.origin_of("hsts"), RoutePolicySpec(response_headers_policy=policy), on_redirects=True
        )


def header_values(headers: dict[str, str]) -> tuple[HeaderValue, ...]:
    return tuple(HeaderValue(name=name, value=value) for name, value in headers.items())


def timeouts(source: Source) -> Iterator[Spec]:
    """nginx limits silence, never the whole. Envoy has one limit, which the one for sending only raises."""
    annotations = source.annotations
    read, send = annotations.integer("proxy-read-timeout", 60), annotations.integer("proxy-send-timeout")
    origin = annotations.origin("proxy-send-timeout" if send > read else "proxy-read-timeout")
    yield _timeouts(origin, response="infinity", idle=_duration(max(read, send)))
    if (connect := annotations.integer("proxy-connect-timeout")) > 0:
        yield _timeouts(annotations.origin("proxy-connect-timeout"), connect=_duration(connect))


def _duration(seconds: int) -> str:
    return f"{seconds}s" if 0 < seconds < _LONGEST_TIMEOUT else "infinity"


@functools.lru_cache(maxsize=64)
def _timeouts(origin: Origin, **limits: str) -> Spec:
    return Spec(origin, RoutePolicySpec(timeout_policy=LayeredTimeoutPolicy(**limits)))


def body_limit(source: Source) -> Iterator[Spec]:
    annotations, name = source.annotations, "proxy-body-size"
    size, origin = body_size(annotations.text(name, "1m")), annotations.origin(name)
    if size is None:
        annotations.ignore(name, "it must be a number of bytes, perhaps with k, m or g")
        size, origin = body_size(source.settings.text(name)), source.settings.origin_of(name)
    if limit := USUAL_BODY_SIZE if size is None else size:
        yield _body_limit(origin, min(limit, LARGEST_BODY))


@functools.lru_cache(maxsize=64)
def _body_limit(origin: Origin, limit: int) -> Spec:
    return Spec(origin, RoutePolicySpec(request_body_policy=RequestBodyPolicy(max_bytes=limit)))
