"""One host as an Envoy virtual host."""

from collections.abc import Container, Iterator

from envoy.config.route.v3.route_components_pb2 import VirtualHost

from isoline.incremental import Table
from isoline.model.gateways import Host, HostKey
from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.policies.authorization import Authorization
from isoline.model.routes import ENTRY_CHECKS, REFUSALS, entry_checks, host_routes
from isoline.model.rules import RouteKind
from isoline.render.filters.chain import host_filters
from isoline.render.names import host_name, stat_name
from isoline.render.output import Part
from isoline.render.protos import serialize
from isoline.render.routes.internal_redirects import redirect_scope
from isoline.render.routes.layout import scope_of, table_of
from isoline.render.routes.redirects import BaseUrl
from isoline.render.routes.retries import AFTER_LOST_CONNECTION
from isoline.render.routes.routes import HostContext, refusal, refusal_route, rule_routes
from isoline.render.settings import RenderSettings
from isoline.render.state.state import state_of

_FEW_RULES = 8


def host_part(key: HostKey, host: Host, hosts: Table[HostKey, Host], settings: RenderSettings) -> Part:
    table = table_of(key, settings)
    exact = not is_wildcard(key.hostname)
    # In its own scope a host falls through at run time, so a change to a wildcard leaves it alone.
    # But a request that is matched again stays in its table, which must then have all the rules.
    levels = [
        (key.hostname, host),
        *(() if exact and not _reroutes(host) else _broader_hosts(key, host, hosts)),
    ]
    url = BaseUrl("https" if host.tls else "http", key.hostname if exact else None, key.port.number)
    scope = host_name(key if exact else HostKey(key.port, ANY_HOST))
    # Envoy answers 404 by itself, except that a request would first fall through out of its own scope.
    skipped = ENTRY_CHECKS if exact else (*ENTRY_CHECKS, RouteKind.NOT_FOUND)
    reroutes = any(_reroutes(level) for _, level in levels)
    checks_again = reroutes and len({rule.access_controls for _, level in levels for rule in level.rules}) > 1

    def context(name: str, level: Host) -> HostContext:
        within = redirect_scope(name, level, scope)
        return HostContext(url, checks_again, within, settings.route_metrics, settings.timeouts)

    routes = b"".join(
        route for name, level in levels for route in _routes(name, level, skipped, context(name, level))
    )
    head = VirtualHost(
        name=stat_name(key.hostname),
        domains=[key.hostname],
        routes=[*map(refusal, entry_checks(key.hostname, host))],
        typed_per_filter_config=host_filters(reroutes),
        retry_policy=AFTER_LOST_CONNECTION,
    )
    clusters = {upstream.name for _, level in levels for rule in level.rules for upstream in rule.upstreams()}
    clusters.update(*(state_of(level.rules) for _, level in levels))
    return Part(table, key.hostname, serialize(head), routes, tuple(sorted(clusters)), scope_of(key, table))


def _routes(
    hostname: str, host: Host, skipped: Container[RouteKind], context: HostContext
) -> Iterator[bytes]:
    is_worth_caching = len(host.rules) > _FEW_RULES
    for route in host_routes(hostname, host):
        if route.rule and route.kind not in REFUSALS:
            yield (rule_routes if is_worth_caching else rule_routes.__wrapped__)(route.rule, context)
        elif route.kind not in skipped:
            yield (refusal_route if is_worth_caching or not route.rule else refusal_route.__wrapped__)(route)


def _reroutes(host: Host) -> bool:
    return any(each.reroutes for rule in host.rules for each in rule.policies.of(Authorization))


def _broader_hosts(key: HostKey, host: Host, hosts: Table[HostKey, Host]) -> Iterator[tuple[str, Host]]:
    for wildcard in broader(key.hostname):
        if not host.falls_through:
            return
        if wider := hosts.get(HostKey(key.port, wildcard)):
            host = wider
            yield wildcard, host
