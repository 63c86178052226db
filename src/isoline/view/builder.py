"""Builds a `Topology` from the model, in small steps so that other work can run in between.

An object that changes meanwhile may appear half old and half new, until the next build.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from isoline.analyze.lint.certificates import expiry_warning
from isoline.analyze.simulate.targets import ready_endpoints, targets
from isoline.api.gateway.gateway import Gateway, ListenerSet
from isoline.api.kubernetes.core import Secret, Service
from isoline.api.references import hostnames_with_parents
from isoline.identity import Ref
from isoline.model.certificates import x509
from isoline.model.gateways import Host, HostKey, PortKey, Stream, Transport
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin
from isoline.model.reports import (
    Condition,
    Finding,
    GatewayReport,
    HTTPProxyReport,
    IngressReport,
    Report,
    RouteReport,
    Severity,
    distinct,
)
from isoline.model.rules import Forward, Rule
from isoline.model.sidecars import ancestor_of
from isoline.model.upstreams import Upstream
from isoline.nack_owners import owners_of
from isoline.view.classes import unknown_classes
from isoline.view.source import Problem, ViewSource
from isoline.view.topology import BackendNode, Health, ListenerNode, Node, RouteNode, Topology
from isoline.xds.progress import RefusalReport

Refusals = frozenset[tuple[Ref, RefusalReport]]

_HEALTH = {Severity.ERROR: Health.ERROR, Severity.WARNING: Health.WARNING}
_MUST_HOLD = ("Accepted", "ResolvedRefs", "Programmed")
_LISTENERS = ("spec", "listeners")
_FINDINGS_PER_STEP = 200
_NO_ENDPOINT = "has no ready endpoint"


class TopologyBuilder:
    def __init__(self, source: ViewSource, refusals: Refusals, unreachable: dict[Ref, str]) -> None:
        self.topology = Topology()
        self._source, self._refusals, self._unreachable = source, refusals, unreachable
        self._model, self._objects = source.pipeline.model, source.pipeline.objects
        self._findings: list[Finding] = []
        self._listeners: dict[Origin, ListenerNode] = {}
        self._first_on_port: dict[PortKey, ListenerNode] = {}
        self._routes: dict[Ref, RouteNode] = {}
        self._backends: dict[tuple[Ref, int | None], BackendNode] = {}

    def steps(self) -> Iterator[None]:
        model = self._model
        reports, hosts = dict(model.reports.items()), dict(model.hosts.items())
        streams = dict(model.streams.items())
        yield
        for ref, report in reports.items():
            self._add_object(ref, report)
            yield
        self._add_built_in_listeners()
        self._add_unknown_classes()
        yield
        for key, host in hosts.items():
            self._add_host(key, host)
            yield
        for key, host in list(model.service_hosts.items()):
            self._add_service_port(key, host)
            yield
        for key, stream in streams.items():
            self._add_stream(key, stream)
            yield
        yield from self._check_certificates()
        self._add_refusals()
        self._mark_unreachable()
        for route in self._routes.values():
            self._finish(route)
            yield
        yield from self._list_problems()
        self.topology.routes = sorted(self._routes.values(), key=lambda each: (each.health, each.id))

    def _add_object(self, ref: Ref, report: Report) -> None:
        self._findings += report.findings
        match report:
            case GatewayReport():
                self._add_listeners(ref, report)
            case RouteReport(parents=parents) if parents or report.findings:
                gateways = {each: None for p in parents for each in (p.gateway, *p.other_gateways)}
                route = self._add_route(ref, report.findings, tuple(gateways))
                for parent in parents:
                    _apply_conditions(route, parent.conditions)
                    for name in parent.idle_listeners:
                        route.degrade(Health.WARNING, f"listener {name} is not serving")
            case IngressReport() | HTTPProxyReport():
                self._add_route(ref, report.findings, (report.gateway,))

    def _add_route(self, ref: Ref, findings: tuple[Finding, ...], gateways: tuple[Ref, ...]) -> RouteNode:
        hostnames = tuple(dict.fromkeys(hostnames_with_parents(ref, self._objects.find)))
        route = self._routes[ref] = RouteNode(str(ref), ref, gateways=gateways, hostnames=hostnames)
        for finding in findings:
            route.degrade(_HEALTH[finding.severity], finding.message)
            if (missing := finding.missing) and missing.kind == Service.kind:
                absent = BackendNode(str(missing), missing, Health.ERROR, "does not exist")
                route.backends[self._backends.setdefault((missing, None), absent)] = None
        return route

    def _add_listeners(self, ref: Ref, report: GatewayReport) -> None:
        owner = self._objects.of(Gateway).get(ref) or self._objects.of(ListenerSet).get(ref)
        whole, listeners = Node(str(ref), ref), []
        reports = {each.name: each for each in report.listeners}
        for position, spec in enumerate(owner.spec.listeners if owner else ()):
            node = ListenerNode(
                f"{ref}#{position}",
                ref,
                spec_field=(*_LISTENERS, position),
                gateway=report.gateway,
                name=spec.name,
                protocol=spec.protocol,
                port=spec.port,
                hostname=spec.hostname,
            )
            self._listeners[Origin(ref, (*_LISTENERS, position))] = node
            listeners.append(node)
            if ref == report.gateway:
                transport = Transport.UDP if spec.protocol == "UDP" else Transport.TCP
                self._first_on_port.setdefault(PortKey(ref, spec.port, transport), node)
        for finding in report.findings:
            concerned = self._listeners.get(Origin(ref, finding.origin.field[:3]), whole)
            concerned.degrade(_HEALTH[finding.severity], finding.message)
        _apply_conditions(whole, report.conditions)
        for node in listeners:
            _apply_conditions(node, reports.get(node.name, report).conditions)
            if node.health is Health.ERROR:
                whole.degrade(Health.WARNING, f"listener {node.name}: {node.note}")
        self.topology.listeners += listeners
        if ref.kind == Gateway.kind:
            self.topology.gateways[ref] = whole

    def _add_built_in_listeners(self) -> None:
        for ref, proxy in self._model.proxies.items():
            if proxy.built_in:
                self.topology.gateways[ref] = Node(str(ref), ref, note="built in")
                for port in (each.number for each in proxy.ports):
                    name = "https" if port == 443 else "http"
                    node = self._first_on_port[PortKey(ref, port)] = ListenerNode(
                        f"{ref}#{port}", ref, gateway=ref, name=name, protocol=name.upper(), port=port
                    )
                    self.topology.listeners.append(node)

    def _add_unknown_classes(self) -> None:
        for finding in unknown_classes(self._source.pipeline):
            self._findings.append(finding)
            if (ref := finding.origin.ref).kind == Gateway.kind:
                self.topology.gateways[ref] = Node(str(ref), ref, Health.WARNING, finding.message)
            else:
                self._add_route(ref, (finding,), ())

    def _add_host(self, key: HostKey, host: Host) -> None:
        by_owner: dict[Ref, list[Rule]] = defaultdict(list)
        for rule in host.rules:
            if not rule.is_listener_miss:
                by_owner[rule.origin.ref].append(rule)
        for ref, rules in by_owner.items():
            if route := self._attach(ref, key, host.listener):
                self._add_rules(route, key.port.gateway, tuple(rules))

    def _add_service_port(self, key: HostKey, host: Host) -> None:
        """It takes a listener's place, under a node for the sidecars that follow its routes."""
        sidecars, port, service = key.port.gateway, key.port.number, ancestor_of(*key)
        self.topology.gateways.setdefault(sidecars, Node(str(sidecars), sidecars))
        node = self._first_on_port[key.port] = ListenerNode(
            f"{sidecars}#{key.hostname}:{port}",
            service,
            gateway=sidecars,
            name=service.name,
            protocol="HTTP",
            port=port,
            hostname=key.hostname,
        )
        self.topology.listeners.append(node)
        self._add_host(key, host)

    def _add_rules(self, route: RouteNode, gateway: Ref, rules: tuple[Rule, ...]) -> None:
        if rules in route.rules:
            return
        route.rules += (rules,)
        for rule in rules:
            backends = rule.action.backends if isinstance(rule.action, Forward) else ()
            # Only these backends fail a request for certain. The other upstreams are mirrors and the like.
            required = [each.upstream for each in backends if each.weight]
            for upstream in rule.upstreams():
                ready = len(ready_endpoints(self._model, gateway, upstream))
                self._add_backend(route, upstream, ready, upstream in required)

    def _add_stream(self, key: HostKey, stream: Stream) -> None:
        if route := self._attach(stream.origin.ref, key, stream.listener):
            route.rules = route.rules or (stream,)
            for each in targets(self._model, key.port.gateway, stream.shares):
                if upstream := each.backend.upstream:
                    self._add_backend(route, upstream, len(each.endpoints), bool(each.share))

    def _attach(self, ref: Ref, key: HostKey, listener: Origin | None) -> RouteNode | None:
        """HTTPProxy and Ingress attach to a port, and may have no listener whose hostname covers theirs."""
        route = self._routes.get(ref)
        node = (listener and self._listeners.get(listener)) or self._first_on_port.get(key.port)
        if route and node and node not in route.listeners:
            route.listeners += (node,)
            node.routes += 1
        if route and key.hostname not in route.hostnames and ref.kind == "HTTPProxy":
            route.hostnames += (key.hostname,)  # An included HTTPProxy has no hostname of its own.
        return route

    def _add_backend(self, route: RouteNode, upstream: Upstream, ready: int, is_required: bool) -> None:
        key = upstream.service, upstream.port
        if (node := self._backends.get(key)) is None:
            node = self._backends[key] = BackendNode(
                f"{upstream.service}:{upstream.port}", key[0], port=key[1], ready_endpoints=ready
            )
        route.backends[node] = None
        if not ready:
            health = Health.ERROR if is_required else Health.WARNING
            node.degrade(health, _NO_ENDPOINT)
            route.degrade(health, f"{node.id} {_NO_ENDPOINT}")

    def _check_certificates(self) -> Iterator[None]:
        now = datetime.now(UTC)
        for secret, pair in {secret: pair for (_, secret), pair in self._model.key_pairs.items()}.items():
            if self._objects.of(Secret).get(secret):  # Not a stand-in.
                self._findings += filter(None, [expiry_warning(secret, x509.leaf(pair.chain), now)])
            yield

    def _add_refusals(self) -> None:
        for gateway, refusal in self._refusals:
            message = f"Envoy refuses {refusal.what}: {refusal.message}"
            at_fault, affected = owners_of(self._source.pipeline, gateway, refusal)
            for owner in {ref for ref, _ in at_fault} or {gateway}:
                self._findings.append(Finding(Origin(owner), "", message))
                if node := self._routes.get(owner) or self.topology.gateways.get(owner):
                    node.degrade(Health.ERROR, message)
            for listener in self.topology.listeners:
                if (listener.ref, listener.name) in at_fault:
                    listener.degrade(Health.ERROR, message)
            for route in filter(None, map(self._routes.get, affected)):
                route.degrade(Health.WARNING, message)

    def _mark_unreachable(self) -> None:
        for listener in self.topology.listeners:
            if reason := self._unreachable.get(listener.gateway):
                listener.degrade(Health.ERROR, reason)
        for route in self._routes.values() if self._unreachable else ():
            for gateway in self._unreachable.keys() & route.gateways:
                route.degrade(Health.WARNING, f"{gateway} is not serving")

    def _finish(self, route: RouteNode) -> None:
        if route.ref.kind == "HTTPProxy" and not route.rules and route.health is not Health.ERROR:
            self._attach_bare_root(route)
        own = route.hostnames or (ANY_HOST,) * bool(route.rules)
        inherited = [each.hostname or ANY_HOST for each in route.listeners]
        route.served_hostnames = tuple(
            {each for name in own for each in (inherited if name == ANY_HOST else [name])}
        )
        paths = (rule.match.path for each in route.rules if isinstance(each, tuple) for rule in each)
        words = (
            route.id,
            str(route.health),
            *route.hostnames,
            *map(str, route.gateways),
            *(each.name for each in route.listeners),
            *(each.id for each in route.backends),
            *dict.fromkeys(paths),
        )
        route.text = " ".join(words).casefold()

    def _attach_bare_root(self, route: RouteNode) -> None:
        """Attach a root HTTPProxy that has only includes, and so no rule of its own."""
        for port in self._first_on_port:
            for key in (HostKey(port, hostname) for hostname in route.hostnames):
                if port.gateway in route.gateways and (host := self._model.hosts.get(key)) and host.rules:
                    self._attach(route.ref, key, host.listener)

    def _list_problems(self) -> Iterator[None]:
        problems = [
            Problem(Severity(str(node.health)), str(node.ref), None, f"port {node.port} {_NO_ENDPOINT}")
            for node in self._backends.values()
            if node.note == _NO_ENDPOINT
        ]
        findings = distinct(self._findings)
        for start in range(0, len(findings), _FINDINGS_PER_STEP):
            problems += self._source.problems_of(findings[start : start + _FINDINGS_PER_STEP])
            yield
        self.topology.problems = sorted(
            problems, key=lambda each: (each.severity, each.object or "", each.field or "", each.message)
        )


def _apply_conditions(node: Node, conditions: tuple[Condition, ...]) -> None:
    for each in conditions:
        if each.type in _MUST_HOLD and not each.status:
            node.degrade(Health.ERROR, each.message)
