"""Hosts as Envoy virtual hosts."""

from collections.abc import Container, Iterator

from envoy.config.route.v3.route_components_pb2 import VirtualHost
from msgspec.structs import replace

from isoline.incremental import Graph, Table
from isoline.model.gateways import Host, HostKey
from isoline.model.matching.hostnames import ANY_HOST, broader, is_wildcard
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.login import Login
from isoline.model.routes import ENTRY_CHECKS, MALFORMED_HOST, REFUSALS, entry_checks, host_routes
from isoline.model.rules import Forward, RouteKind
from isoline.render.filters.chain import IDLE_FILTERS
from isoline.render.filters.filter_list import FilterFinder, with_filters_on
from isoline.render.names import copy_name, host_name, stat_name
from isoline.render.output import Part, compressed
from isoline.render.protos import encode_routes, serialize
from isoline.render.routes.fall_through import HOST_CHECKS, SCRIPTS, for_wildcards, to_broader
from isoline.render.routes.internal_redirects import redirect_scope
from isoline.render.routes.layout import place_of_copy, scope_of, table_of
from isoline.render.routes.login_hosts import hosts_with_login_cookies
from isoline.render.routes.redirects import BaseUrl
from isoline.render.routes.retries import AFTER_LOST_CONNECTION
from isoline.render.routes.routes import HostContext, refusal, refusal_route, rule_routes
from isoline.render.settings import RenderSettings
from isoline.render.state.state import state_of

_FEW_RULES = 8
_MOST_RULES_TO_COPY = 16
filters_in = FilterFinder(each["name"] for each in (*SCRIPTS, *IDLE_FILTERS))

_Levels = list[tuple[str, Host]]
"""A host, and the broader ones whose rules its virtual host also holds."""


class VirtualHosts:
    def __init__(self, graph: Graph, hosts: Table[HostKey, Host], settings: RenderSettings) -> None:
        self._hosts, self._settings = hosts, settings
        self._large = graph.map(hosts, self._is_large)
        self._with_login_cookies = hosts_with_login_cookies(graph, hosts)
        self.parts = graph.map(hosts, self._part)
        self.copies = graph.map(graph.group(hosts, self._copies_used), self._copy)
        """The rules of each large wildcard, for the narrower wildcards that fall through to it."""

    def _part(self, key: HostKey, host: Host) -> Part:
        table, levels, last_route = table_of(key, self._settings), [(key.hostname, host)], b""
        checks = (each for each in entry_checks(key.hostname, host) if each != MALFORMED_HOST)
        needs: set[str] = set()
        if is_wildcard(key.hostname):
            wider, large = self._until_large(key, host)
            levels += wider
            if large:
                needs.add(scope := copy_name(large))
                last_route = to_broader(scope)
        elif _reroutes(host):
            # A request that is matched again stays in its table, which must then have all the rules.
            # Any other falls through at run time, so a change to a wildcard leaves this host alone.
            levels += self._broader_hosts(key, host)
        first = HOST_CHECKS if is_wildcard(key.hostname) else b""
        first += b"".join(encode_routes(refusal(each)) for each in checks)
        head = _head(key) + first
        routes = self._routes(key, levels) + last_route
        filters = filters_in(routes)
        needs |= _needs(levels) | (for_wildcards(filters) if is_wildcard(key.hostname) else filters)
        names = {name: name for name in sorted(needs)}  # To keep one copy of each.
        users = {(names[each.name], rule.origin.ref) for rule in host.rules for each in rule.upstreams()}
        if len(host.rules) <= _FEW_RULES:  # For a large host, it would slow down each change.
            routes = compressed(routes)
        part = Part(table, key.hostname, head, routes, tuple(names), scope_of(key, table))
        return replace(part, users=tuple(sorted(users)), last_route=last_route)

    def _copy(self, key: HostKey, _: object) -> Part | None:
        if (host := self._hosts.get(key)) is None:
            return None
        levels = [(key.hostname, host), *self._broader_hosts(key, host)]
        routes, (table, scope) = self._routes(key, levels), place_of_copy(key, self._settings)
        needs = _needs(levels) | for_wildcards(filters_in(routes))
        return Part(table, scope.name, _head(key), routes, tuple(sorted(needs)), scope)

    def _is_large(self, key: HostKey, host: Host) -> bool | None:
        if not is_wildcard(key.hostname) or len(host.rules) <= _MOST_RULES_TO_COPY:
            return None
        levels = (host, *(level for _, level in self._broader_hosts(key, host)))
        return not any(map(_is_matched_again, levels)) or None

    def _copies_used(self, key: HostKey, host: Host) -> list[tuple[HostKey, bool]]:
        large = self._until_large(key, host)[1] if is_wildcard(key.hostname) else None
        return [(large, True)] if large else []

    def _until_large(self, key: HostKey, host: Host) -> tuple[_Levels, HostKey | None]:
        """The wildcards that this one falls through to: those to copy, then one with a shared copy."""
        levels: _Levels = []
        may_leave = not _is_matched_again(host)
        for wildcard in broader(key.hostname):
            if not host.falls_through:
                break
            wider = HostKey(key.port, wildcard)
            if may_leave and self._large.get(wider):
                return levels, wider
            if found := self._hosts.get(wider):
                host, may_leave = found, may_leave and not _is_matched_again(found)
                levels.append((wildcard, host))
        return levels, None

    def _broader_hosts(self, key: HostKey, host: Host) -> Iterator[tuple[str, Host]]:
        for wildcard in broader(key.hostname):
            if not host.falls_through:
                return
            if wider := self._hosts.get(HostKey(key.port, wildcard)):
                host = wider
                yield wildcard, host

    def _routes(self, key: HostKey, levels: _Levels) -> bytes:
        exact, settings = not is_wildcard(key.hostname), self._settings
        scheme = "https" if levels[0][1].tls else "http"
        url = BaseUrl(scheme, key.hostname if exact else None, key.port.number)
        scope = host_name(key if exact else HostKey(key.port, ANY_HOST))
        # Envoy answers 404 by itself, except that a request would first fall through out of its own scope.
        skipped = ENTRY_CHECKS if exact else (*ENTRY_CHECKS, RouteKind.NOT_FOUND)
        checks_again = (
            any(_reroutes(level) for _, level in levels)
            and len({rule.access_controls for _, level in levels for rule in level.rules}) > 1
        )
        has_login_cookies = bool(self._with_login_cookies.get(key))
        logins = _logins(levels) if checks_again and has_login_cookies else ()

        def context(name: str, level: Host) -> HostContext:
            within = redirect_scope(name, level, scope)
            return HostContext(
                url,
                checks_again,
                has_login_cookies,
                logins,
                within,
                settings.route_metrics,
                settings.timeouts,
                settings.http.compression,
            )

        return b"".join(rendered_routes(name, level, skipped, context(name, level)) for name, level in levels)


def rendered_routes(hostname: str, host: Host, skipped: Container[RouteKind], context: HostContext) -> bytes:
    routes = _routes(hostname, host, skipped, context)
    switch_on = with_filters_on if len(host.rules) > _FEW_RULES else with_filters_on.__wrapped__
    return b"".join(switch_on(each) if filters_in(each) else each for each in routes)


def _head(key: HostKey) -> bytes:
    head = VirtualHost(
        name=stat_name(key.hostname),
        domains=[key.hostname],
        retry_policy=AFTER_LOST_CONNECTION,
    )
    return serialize(head)


def _needs(levels: _Levels) -> set[str]:
    clusters = {upstream.name for _, level in levels for rule in level.rules for upstream in rule.upstreams()}
    return clusters.union(*(state_of(level.rules) for _, level in levels))


def _routes(
    hostname: str, host: Host, skipped: Container[RouteKind], context: HostContext
) -> Iterator[bytes]:
    is_worth_caching = len(host.rules) > _FEW_RULES
    for route in host_routes(hostname, host):
        if route.rule and route.kind not in REFUSALS:
            yield (rule_routes if is_worth_caching else rule_routes.__wrapped__)(route.rule, context)
        elif route.kind not in skipped:
            yield (refusal_route if is_worth_caching or not route.rule else refusal_route.__wrapped__)(route)


def _logins(levels: _Levels) -> tuple[Login, ...]:
    found = (each for _, level in levels for rule in level.rules for each in rule.policies.of(Login))
    return tuple({each.owner: each for each in found}.values())


def _reroutes(host: Host) -> bool:
    return any(each.reroutes for rule in host.rules for each in rule.policies.of(Authorization))


def _is_matched_again(host: Host) -> bool:
    """Whether Envoy may look a request's route up a second time, and then only in the same table."""
    forwards = (rule.action for rule in host.rules if isinstance(rule.action, Forward))
    return _reroutes(host) or any(each.handling.internal_redirects for each in forwards)
