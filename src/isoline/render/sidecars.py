"""Keeps the sidecars' listener and route tables in step with the model. `Renderer` adds their clusters.

Each routed address and port has a route table of its own, for any Host. A request that finds no route goes to
the address that was dialled. That keeps open connections working after a Service's last route is gone.
"""

from collections.abc import Iterator, Mapping

from envoy.config.route.v3.route_components_pb2 import VirtualHost
from msgspec.structs import replace

from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.model.gateways import HostKey
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.sidecars import ALL_SIDECARS, hosts_reached
from isoline.model.tables import Model
from isoline.render.clusters import original_destination
from isoline.render.filters.chain import IDLE_FILTERS
from isoline.render.filters.filter_list import ALL, filter_chain
from isoline.render.listeners.outbound import OUTBOUND, PASSTHROUGH, Destination, outbound_listener
from isoline.render.names import stat_name
from isoline.render.output import Kind, Part, Resource, Update, Updates
from isoline.render.protos import duration, encode_routes, serialize
from isoline.render.routes.hosts import filters_in, rendered_routes
from isoline.render.routes.layout import route_table, scope
from isoline.render.routes.matches import EVERYTHING
from isoline.render.routes.redirects import BaseUrl
from isoline.render.routes.retries import AFTER_LOST_CONNECTION
from isoline.render.routes.routes import HostContext
from isoline.render.settings import HttpSettings, RenderSettings

_HTTP_PASSTHROUGH = f"{PASSTHROUGH}-http"
_AS_DIALLED = {"match": EVERYTHING, "route": {"cluster": _HTTP_PASSTHROUGH, "timeout": duration(0)}}
_KEEP_SERVER_HEADER = "pass_through"
_MAX_STREAMS = 2**31 - 1

_Place = tuple[Ref, Destination]


class SidecarRenderer:
    def __init__(self, graph: Graph, model: Model, settings: RenderSettings, ipv6: bool) -> None:
        self._model, self._settings, self._ipv6 = model, _between_workloads(settings), ipv6
        self._is_new = True
        places = graph.group(model.cluster_ips, _by_place)
        self._parts = graph.map(places, self._part)
        self._routed = graph.group(places, lambda place, _: [place])
        self._listeners = graph.map(self._routed, self._listener)
        self._changed_parts, self._changed_listeners = self._parts.journal(), self._listeners.journal()

    def drain(self, updates: Updates) -> None:
        if self._is_new:
            self._add_constants(updates.setdefault(ALL_SIDECARS, Update(exists=False)))
            self._is_new = False
        for place in self._changed_parts:
            key = OUTBOUND, _authority(place[1])
            updates.setdefault(place[0], Update(exists=False)).parts[key] = self._parts.get(place)
        for sidecars in self._changed_listeners:
            listener = self._listeners.get(sidecars)
            if listener is None and sidecars == ALL_SIDECARS:
                listener = self._listener(sidecars, {})
            updates.setdefault(sidecars, Update(exists=False)).resources[Kind.LISTENER, OUTBOUND] = listener
        self._changed_parts.clear()
        self._changed_listeners.clear()

    def _add_constants(self, update: Update) -> None:
        filters = filter_chain(ALL, IDLE_FILTERS)
        update.resources[Kind.FILTER, filters.name] = filters
        for name, is_http in (PASSTHROUGH, False), (_HTTP_PASSTHROUGH, True):
            update.resources[Kind.CLUSTER, name] = original_destination(name, is_http, self._settings)
        routes = encode_routes({"name": PASSTHROUGH, **_AS_DIALLED})
        update.parts[OUTBOUND, ANY_HOST] = _part(ANY_HOST, ANY_HOST, routes, {_HTTP_PASSTHROUGH})
        self._changed_listeners.add(ALL_SIDECARS)

    def _listener(self, sidecars: Ref, own: Mapping[object, Destination]) -> Resource:
        routed = [*self._routed.members(ALL_SIDECARS), *own.values()]
        return outbound_listener(routed, self._ipv6, self._settings)

    def _part(self, place: _Place, hosts: Mapping[HostKey, bool]) -> Part:
        key, settings = min(hosts), self._settings  # Two have one address only while one replaces the other.
        context = HostContext(
            url=BaseUrl("http", None, key.port.number),
            checks_again=False,
            has_login_cookies=False,
            logins_after_rerouting=(),
            redirect_scope=None,
            metrics=settings.route_metrics,
            timeouts=settings.timeouts,
            compression=settings.http.compression,
        )
        reached = list(hosts_reached(self._model.service_hosts, key))
        routes = b"".join(rendered_routes(key.hostname, host, (), context) for host in reached)
        rules = (rule for host in reached for rule in host.rules)
        users = {(each.name, rule.origin.ref) for rule in rules for each in rule.upstreams()}
        part = _part(_authority(place[1]), key.hostname, routes, {name for name, _ in users})
        return replace(part, users=tuple(sorted(users)))


def _between_workloads(settings: RenderSettings) -> RenderSettings:
    """Without the limits that guard a Gateway against strangers. Only a route's own time-outs apply."""
    timeouts = replace(settings.timeouts, request=0, connection_idle=0, stream_idle=0, connection_lifetime=0)
    http = replace(
        settings.http,
        versions=HttpSettings().versions,
        server_header=_KEEP_SERVER_HEADER,
        max_requests_per_connection=0,
        max_concurrent_streams=_MAX_STREAMS,
    )
    return replace(settings, timeouts=timeouts, http=http)


def _by_place(key: HostKey, addresses: tuple[str, ...]) -> Iterator[tuple[_Place, bool]]:
    return (((key.port.gateway, (address, key.port.number)), True) for address in addresses)


def _authority(destination: Destination) -> str:
    address, port = destination
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def _part(authority: str, service: str, routes: bytes, clusters: set[str]) -> Part:
    table = route_table(f"{OUTBOUND}/{authority}", OUTBOUND, _KEEP_SERVER_HEADER)
    head = VirtualHost(name=stat_name(service), domains=[ANY_HOST], retry_policy=AFTER_LOST_CONNECTION)
    needs = tuple(sorted(clusters | filters_in(routes)))
    return Part(table, authority, serialize(head), routes, needs, scope(table.name, table))
