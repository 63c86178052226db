"""The search results as JSON, worst first. This is also the output of `isoline status -o json`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeVar

from isoline.analyze.documents import Document
from isoline.identity import Ref
from isoline.model.reports import Severity
from isoline.view.search import routes_with
from isoline.view.source import NO_ENVOY, Problem, ProxyList, ProxyState, State, ViewSource
from isoline.view.topology import BackendNode, Health, ListenerNode, Node, RouteNode, Topology, has_all

N = TypeVar("N", bound=Node)

_STATES = list(State)


def overview(
    source: ViewSource,
    topology: Topology,
    proxy_list: ProxyList,
    words: list[str],
    limit: int | None,
) -> Document:
    """`limit` applies to each list, but a listed route's Gateways, listeners and backends always appear."""
    gateways, unserved = _gateways(source, topology, proxy_list)
    every_problem = sorted(
        [*source.own_problems(), *unserved, *_disconnected(proxy_list), *topology.problems],
        key=lambda each: each.severity,
    )
    routes = topology.routes
    for word in words:
        routes = routes_with(word, routes)
    words = [word.casefold() for word in words]
    problems = _found_problems(every_problem, routes, words) if words else every_problem
    shown = routes[:limit]
    listeners, listeners_found = _with_needed(
        (each for route in shown for each in route.listeners),
        [each for each in topology.listeners if has_all(words, _text_of(each))],
        limit,
    )
    asked_for = {*(each.gateway for each in listeners), *(each for route in shown for each in route.gateways)}
    shown_gateways, gateways_found = _with_needed(
        (gateways[ref] for ref in asked_for if ref in gateways),
        [each for each in gateways.values() if has_all(words, f"{each.id} {each.health!s}".casefold())],
        limit,
    )
    proxies = _found_proxies(proxy_list, asked_for, words)
    backends = _worst_first({each for route in shown for each in route.backends})
    return {
        "source": source.title,
        "summary": {
            "problems": _tally(Severity, (each.severity for each in every_problem)),
            "gateways": _tally(Health, (each.health for each in gateways.values())),
            "routes": _tally(Health, (each.health for each in topology.routes)),
            "proxies": _tally(State, (each.state for each in proxy_list.proxies)),
        },
        "found": {
            "problems": len(problems),
            "gateways": gateways_found,
            "listeners": listeners_found,
            "routes": len(routes),
            "proxies": len(proxies),
        },
        "problems": [each._asdict() for each in problems[:limit]],
        "gateways": [_node(each) | {"addresses": source.addresses_of(each.ref)} for each in shown_gateways],
        "listeners": [_listener(each) for each in listeners],
        "routes": [_route(each) for each in shown],
        "backends": [_backend(each) for each in backends],
        "proxies": [_proxy(each) for each in proxies[:limit]],
    }


def _gateways(
    source: ViewSource, topology: Topology, proxy_list: ProxyList
) -> tuple[dict[Ref, Node], list[Problem]]:
    """Computed for each request, because Envoys connect and disconnect without a change to the model."""
    without_envoy = proxy_list.without_envoy(topology.gateways)
    gateways, problems = {}, []
    for ref, compiled in topology.gateways.items():
        node = gateways[ref] = Node(compiled.id, ref, compiled.health, compiled.note)
        if not source.pipeline.model.proxies.get(ref):
            continue
        if reason := source.why_unreachable(ref):
            node.degrade(Health.ERROR, reason)
            problems.append(Problem(Severity.ERROR, node.id, None, reason))
        elif ref in without_envoy:
            node.degrade(Health.WARNING, NO_ENVOY)
            problems.append(Problem(Severity.WARNING, node.id, None, NO_ENVOY))
    return gateways, problems


def _disconnected(proxy_list: ProxyList) -> Iterator[Problem]:
    if proxy_list.why_incomplete:
        yield Problem(Severity.WARNING, None, None, proxy_list.why_incomplete)
    for each in proxy_list.proxies:
        if each.state is State.DISCONNECTED:
            yield Problem(Severity.WARNING, str(each.gateway), None, f"proxy {each.name} {each.detail}")


def _found_problems(problems: list[Problem], routes: list[RouteNode], words: list[str]) -> list[Problem]:
    unhealthy = [each for each in routes if each.health is not Health.OK]
    objects = {each.id for each in unhealthy} | {
        str(each.ref) for route in unhealthy for each in route.backends
    }
    return [
        each
        for each in problems
        if each.object in objects or has_all(words, " ".join(str(part) for part in each if part).casefold())
    ]


def _found_proxies(proxy_list: ProxyList, gateways: set[Ref], words: list[str]) -> list[ProxyState]:
    found = (
        each
        for each in proxy_list.proxies
        if each.gateway in gateways or has_all(words, f"{each.gateway} {each.name} {each.state}".casefold())
    )
    return sorted(found, key=lambda each: (_STATES.index(each.state), each.gateway, each.name))


def _with_needed(needed: Iterable[N], matching: list[N], limit: int | None) -> tuple[list[N], int]:
    """The nodes to list, and their number if there were no limit."""
    listed = {*needed, *_worst_first(matching)[:limit]}
    return _worst_first(listed), len(listed.union(matching))


def _worst_first(nodes: Iterable[N]) -> list[N]:
    return sorted(nodes, key=lambda each: (each.health, each.id))


def _tally(kinds: Iterable[object], found: Iterable[object]) -> dict[str, int]:
    counts = Counter(found)
    return {str(kind): counts[kind] for kind in kinds}


def _text_of(node: ListenerNode) -> str:
    return f"{node.ref} {node.gateway} {node.name} {node.hostname or ''} {node.health!s}".casefold()


def _node(node: Node) -> Document:
    return {"id": node.id, "object": str(node.ref), "status": str(node.health), "note": node.note or None}


def _listener(node: ListenerNode) -> Document:
    return _node(node) | {
        "gateway": str(node.gateway),
        "name": node.name,
        "protocol": node.protocol,
        "port": node.port,
        "hostname": node.hostname,
        "routes": node.routes,
    }


def _route(node: RouteNode) -> Document:
    return _node(node) | {
        "hostnames": node.hostnames,
        "gateways": [str(each) for each in node.gateways if each.name],
        "listeners": sorted(each.id for each in node.listeners),
        "backends": sorted(each.id for each in node.backends),
    }


def _backend(node: BackendNode) -> Document:
    return _node(node) | {"port": node.port, "readyEndpoints": node.ready_endpoints}


def _proxy(proxy: ProxyState) -> Document:
    return {
        "name": proxy.name,
        "gateway": str(proxy.gateway),
        "address": proxy.address or None,
        "state": proxy.state,
        "detail": proxy.detail,
    }
