"""One host as a part of a route table."""

from collections.abc import Iterator

from envoy.config.route.v3.route_components_pb2 import VirtualHost

from isoline.incremental import Table
from isoline.model.gateways import Host, HostKey
from isoline.model.guards import refuses_all_upgrades, refuses_hidden_dots, with_sharers
from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.preflights import with_preflights
from isoline.model.rules import Forward, Rule
from isoline.render.filters.chain import host_filters
from isoline.render.names import host_name, stat_name
from isoline.render.output import Part
from isoline.render.protos import serialize
from isoline.render.routes.guards import HIDDEN_DOT_SEGMENTS, MALFORMED_HOSTS, websocket_refusal
from isoline.render.routes.internal_redirects import Following
from isoline.render.routes.layout import scope_of, table_of
from isoline.render.routes.matches import EVERYTHING
from isoline.render.routes.misdirection import guard_routes
from isoline.render.routes.redirects import Arrival
from isoline.render.routes.retries import AFTER_LOST_CONNECTION
from isoline.render.routes.routes import Surroundings, encode_routes, route_name, rule_routes
from isoline.render.settings import RenderSettings
from isoline.render.state.state import state_of

_FEW_RULES = 8
_NOT_FOUND = encode_routes({"name": "not-found", "match": EVERYTHING, "direct_response": {"status": 404}})
_NO_HIDDEN_DOT_SEGMENTS = encode_routes(HIDDEN_DOT_SEGMENTS)
_NO_WEBSOCKETS = encode_routes(websocket_refusal(EVERYTHING))


def host_part(key: HostKey, host: Host, hosts: Table[HostKey, Host], settings: RenderSettings) -> Part:
    table = table_of(key, settings)
    exact = not is_wildcard(key.hostname)
    # In its own scope a host falls through at run time, so a change to a wildcard leaves it alone.
    has_own_scope = table.scoped and exact
    levels = [host] if has_own_scope else [host, *_broader_hosts(key, host, hosts)]
    arrival = Arrival("https" if host.tls else "http", key.hostname if exact else None, key.port.number)
    scope = host_name(key if exact else HostKey(key.port, ANY_HOST)) if table.scoped else None
    routes = b"".join(_routes(level, arrival, scope, settings) for level in levels)
    if has_own_scope and not host.falls_through:
        routes += _NOT_FOUND
    head = VirtualHost(
        name=stat_name(key.hostname),
        domains=[key.hostname],
        routes=[*([] if exact else [MALFORMED_HOSTS]), *guard_routes(key.hostname, host)],
        typed_per_filter_config=host_filters(any(map(_reroutes, levels))),
        retry_policy=AFTER_LOST_CONNECTION,
    )
    clusters = {upstream.name for level in levels for rule in level.rules for upstream in rule.upstreams()}
    clusters.update(*(state_of(level.rules) for level in levels))
    return Part(table, key.hostname, serialize(head), routes, tuple(sorted(clusters)), scope_of(key, table))


def _routes(host: Host, arrival: Arrival, scope: str | None, settings: RenderSettings) -> bytes:
    handlings = {rule.action.handling for rule in host.rules if isinstance(rule.action, Forward)}
    is_protected = any(rule.is_protected for rule in host.rules)
    no_websockets = refuses_all_upgrades(host)
    following = None
    if any(each.internal_redirects for each in handlings):
        names = tuple(sorted(set(map(route_name, host.rules))))
        following = Following(scope, host.tls, names, settings.share_tls_chains)
    checks_again = is_protected and _reroutes(host) and len(set(map(_protections, host.rules))) > 1
    surroundings = Surroundings(
        arrival, no_websockets, checks_again, following, settings.route_metrics, settings.timeouts
    )
    guards = _NO_HIDDEN_DOT_SEGMENTS if refuses_hidden_dots(host) else b""
    guards += _NO_WEBSOCKETS if no_websockets else b""
    routes_of = rule_routes if len(host.rules) > _FEW_RULES else rule_routes.__wrapped__  # Not worth caching.
    return guards + b"".join(
        routes_of(rule, surroundings, is_protected and any(each.is_protected for each in sharers))
        for rule, sharers in with_sharers(with_preflights(host.rules))
    )


def _reroutes(host: Host) -> bool:
    return any(each.reroutes for rule in host.rules for each in rule.authorizations)


def _protections(rule: Rule) -> object:
    return rule.policies.address_filters, rule.policies.jwt_authns, rule.authorizations


def _broader_hosts(key: HostKey, host: Host, hosts: Table[HostKey, Host]) -> Iterator[Host]:
    for wildcard in broader(key.hostname):
        if not host.falls_through:
            return
        if wider := hosts.get(HostKey(key.port, wildcard)):
            host = wider
            yield host
