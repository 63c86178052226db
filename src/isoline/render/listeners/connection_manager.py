"""The HTTP connection manager. It depends on no route, so no route change drains a connection."""

import re
from collections.abc import Collection
from typing import NamedTuple

from envoy.extensions.filters.http.header_mutation.v3 import header_mutation_pb2
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (
    HttpConnectionManager,
)
from envoy.extensions.http.early_header_mutation.header_mutation.v3.header_mutation_pb2 import HeaderMutation

from isoline.model.gateways import Chain, Port, PortKey
from isoline.model.matching.hostnames import ANY_HOST, is_wildcard
from isoline.model.matching.matches import MAX_HEADER_KIB, MAX_HEADERS
from isoline.model.routes import alias, connection_headers
from isoline.model.telemetry import NO_TELEMETRY, Telemetry
from isoline.model.vouched_headers import NEVER_FROM_CLIENTS
from isoline.render.filters import filter_list
from isoline.render.filters.chain import ROUTER
from isoline.render.listeners.client_address import detection, early_mutations
from isoline.render.listeners.server_header import server_header_mappers
from isoline.render.listeners.telemetry import access_logs, tracing_fields
from isoline.render.names import SCOPE_ANCHOR, listener_name
from isoline.render.protos import Fields, duration, extension, http2_windows, limit, scoped_routes
from isoline.render.routes.fall_through import first_scope, to_scope, to_wildcards
from isoline.render.routes.headers import headers_to_add
from isoline.render.routes.layout import SCOPE_HEADER, SCOPED_ROUTES
from isoline.render.routes.retries import TOO_LARGE_TO_RETRY
from isoline.render.settings import HttpSettings, RenderSettings, Timeouts
from isoline.render.tls.transport_sockets import forwarded_certificate

_NAME = "envoy.filters.network.http_connection_manager"
_CODECS: dict[tuple[str, ...], str] = {("h2",): "HTTP2", ("http/1.1",): "HTTP1"}
_ESCAPED_SLASHES = {"keep": "KEEP_UNCHANGED", "reject": "REJECT_REQUEST", "redirect": "UNESCAPE_AND_REDIRECT"}
_UNDERSCORES = {"keep": "ALLOW", "drop": "DROP_HEADER", "reject": "REJECT_REQUEST"}
_HTTP3: Fields = {"codec_type": "HTTP3", "http_protocol_options": None, "http2_protocol_options": None}
_HEADERS_TIMEOUT = duration(60)
_ALL_FILTERS, _WILDCARDS_FILTERS = map(filter_list.http_filter, filter_list.LISTS)


class ManagerVariant(NamedTuple):
    """The properties of a filter chain that change its connection manager."""

    tls: bool
    forwarded: tuple[str, ...] | None
    offers_http3: bool = False
    quic_chain: str | None = None
    """Over QUIC, Envoy does not know a connection's chain, so the manager holds its name."""
    tests_case: bool = False
    """See routes/idle_filters.py."""


def quic_variant(chain: Chain) -> ManagerVariant:
    """Routes know an exact host's connections by their server name, so those chains share one."""
    name = chain.server_name if is_wildcard(chain.server_name) else "exact"
    return ManagerVariant(tls=True, forwarded=None, offers_http3=True, quic_chain=alias(name))


def variant_of(chain: Chain, offers_http3: bool) -> ManagerVariant:
    validation = chain.termination.client_validation if chain.termination else None
    return ManagerVariant(
        chain.termination is not None, validation.forwarded if validation else None, offers_http3
    )


def http_filter(
    key: PortKey,
    port: Port,
    variant: ManagerVariant,
    telemetry: Telemetry,
    settings: RenderSettings,
) -> Fields:
    listener = listener_name(key)
    chain = variant.quic_chain or "%FILTER_CHAIN_NAME%"
    internal_headers = connection_headers(chain, "%REQUESTED_SERVER_NAME%") if variant.tls else {}
    offer = [_alt_svc(key.number)] if variant.offers_http3 else []
    internal_headers[SCOPE_HEADER] = first_scope(listener, variant.tests_case)
    # A request that has no route yet gets the list that is not disabled.
    lists = [_WILDCARDS_FILTERS, _ALL_FILTERS | {"disabled": True}] if variant.tests_case else [_ALL_FILTERS]
    manager = HttpConnectionManager(
        stat_prefix=listener,
        access_log=access_logs(settings, http=True, telemetry=telemetry),
        tracing=tracing_fields(key.gateway, *telemetry.tracing) if telemetry.tracing else None,
        early_header_mutation_extensions=[
            _own_headers(internal_headers, early_mutations(port.client_address, key.number))
        ],
        scoped_routes=SCOPED_ROUTES,
        http_filters=[*offer, to_wildcards(listener), *lists, ROUTER],
        **detection(port.client_address),
        **forwarded_certificate(variant.forwarded),
        **_requests(settings.http, settings.timeouts),
        **_connections(settings.http, settings.timeouts) | (_HTTP3 if variant.quic_chain else {}),
    )
    return extension(_NAME, manager)


def sidecar_http_filter(listener: str, settings: RenderSettings) -> Fields:
    """The scope is the address that the pod dialled. The pod's own headers pass, since it is no stranger."""
    manager = HttpConnectionManager(
        stat_prefix=listener,
        forward_client_cert_details="ALWAYS_FORWARD_ONLY",
        access_log=access_logs(settings, http=True, telemetry=NO_TELEMETRY),
        early_header_mutation_extensions=[
            _own_headers({SCOPE_HEADER: f"{listener}/%DOWNSTREAM_LOCAL_ADDRESS%"}, [])
        ],
        scoped_routes=scoped_routes(SCOPE_HEADER, ";", 0),  # The whole header, since an address has colons.
        http_filters=[to_scope(f"{listener}/{ANY_HOST}"), _ALL_FILTERS, ROUTER],
        **_requests(settings.http, settings.timeouts),
        **_connections(settings.http, settings.timeouts),
    )
    return extension(_NAME, manager)


def scope_subscriber() -> Fields:
    """A filter that does nothing but hold the subscriptions that all ports share."""
    manager = HttpConnectionManager(
        stat_prefix=SCOPE_ANCHOR,
        scoped_routes=SCOPED_ROUTES,
        http_filters=[_ALL_FILTERS, _WILDCARDS_FILTERS, ROUTER],
    )
    return extension(_NAME, manager)


def _requests(http: HttpSettings, timeouts: Timeouts) -> Fields:
    return {
        "normalize_path": {"value": True},
        "merge_slashes": http.merge_slashes,
        "path_with_escaped_slashes_action": _ESCAPED_SLASHES[http.escaped_slashes],
        "strip_trailing_host_dot": True,
        "preserve_external_request_id": True,
        "server_header_transformation": "PASS_THROUGH",
        "local_reply_config": {"mappers": [*server_header_mappers(http.server_header), TOO_LARGE_TO_RETRY]},
        "upgrade_configs": _upgrade_configs(http.upgrades),
        "max_request_headers_kb": limit(MAX_HEADER_KIB),
        "request_headers_timeout": _HEADERS_TIMEOUT,
        "request_timeout": duration(timeouts.request),
        "stream_idle_timeout": duration(timeouts.stream_idle),
    }


def _connections(http: HttpSettings, timeouts: Timeouts) -> Fields:
    streams, lifetime = limit(http.max_concurrent_streams), timeouts.connection_lifetime
    return {
        "codec_type": _CODECS.get(http.versions, "AUTO"),
        "http_protocol_options": {
            "accept_http_10": True,
            "default_host_for_http_10": "_",  # No hostname can be this, so only hostless routes match.
            "allow_chunked_length": http.allow_chunked_length,
            "allow_custom_methods": True,
            "ignore_http_11_upgrade": ignored_upgrades(http.upgrades),
        },
        "http2_protocol_options": {"max_concurrent_streams": streams, **http2_windows(http.windows)},
        "common_http_protocol_options": {
            "idle_timeout": duration(timeouts.connection_idle),
            # Envoy would take 0 as a lifetime of zero.
            "max_connection_duration": duration(lifetime) if lifetime else None,
            "max_headers_count": limit(MAX_HEADERS),
            "max_requests_per_connection": limit(http.max_requests_per_connection),
            "headers_with_underscores_action": _UNDERSCORES[http.underscores],
        },
        "delayed_close_timeout": duration(timeouts.delayed_close),
        "drain_timeout": duration(timeouts.shutdown_grace),
    }


def _own_headers(headers: dict[str, str], first: list[Fields]) -> Fields:
    reserved = {"safe_regex": {"regex": NEVER_FROM_CLIENTS}}
    mutations: list[Fields] = [{"remove_on_match": {"key_matcher": reserved}}, *first]
    mutations += [
        {"append": {"header": {"key": name, "value": value}, "append_action": "OVERWRITE_IF_EXISTS_OR_ADD"}}
        for name, value in headers.items()
    ]
    return extension("envoy.http.early_header_mutation.header_mutation", HeaderMutation(mutations=mutations))


def _alt_svc(number: int) -> Fields:
    """A backend or a rule may set its own, as in `clear`."""
    (header,) = headers_to_add([("alt-svc", f'h3=":{number}"; ma=86400')], "ADD_IF_ABSENT")
    mutation = header_mutation_pb2.HeaderMutation(mutations={"response_mutations": [{"append": header}]})
    return extension("isoline.alt_svc", mutation)


def _upgrade_configs(protocols: Collection[str]) -> list[Fields]:
    """Envoy looks up all the offers as one text, and a proxy in front may have repeated the client's."""
    pairs = (f"{first},{second}" for first in protocols for second in protocols)
    return [{"upgrade_type": offers} for offers in (*protocols, *pairs)]


def ignored_upgrades(protocols: Collection[str]) -> list[Fields]:
    """An offer of any other protocol is ignored, as RFC 9110 allows. Envoy would answer 403."""
    return [{"safe_regex": {"regex": f"(?is){_anything_but(protocols)}"}}]


def _anything_but(words: Collection[str]) -> str:
    """RE2 cannot negate, so this lists every way in which a text can differ from the words."""
    firsts = sorted({word[0] for word in words if word})
    if not firsts:
        return ".+"
    departures = [f"[^{re.escape(''.join(firsts))}].*"]
    for first in firsts:
        rests = [word[1:] for word in words if word.startswith(first)]
        departures.append(re.escape(first) + _anything_but(rests))
    return f"(?:{'|'.join(departures)}){'' if '' in words else '?'}"
