"""Turns the plans of all hosts into named objects, split to fit the limits of their CRDs."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from isoline.api.contour.extension import ExtensionService
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.l4routes import TLSRoute
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.isoline.servers import service_at
from isoline.api.kubernetes.core import Service
from isoline.convert.actions import POLICY, RuleDraft
from isoline.convert.backends import connection_manifests
from isoline.convert.hosts import HostPlan, VirtualHostPlan
from isoline.convert.listeners import Listeners
from isoline.convert.manifests import Document, Grants, Names, as_name, fields, in_batches, manifest
from isoline.convert.sources import Sources
from isoline.identity import Ref
from isoline.model.matching.hostnames import ANY_HOST

T = TypeVar("T")
K = TypeVar("K")
_MAX_RULES, _MAX_HOSTNAMES, _MAX_PARENTS = 16, 16, 32


@dataclass
class _Route:
    """An HTTPRoute to write: the rules from one source object, with the parents and hosts that share them."""

    source: Ref
    drafts: list[RuleDraft]
    parents: list[Document]
    hosts: list[str]
    suffix: str = ""
    is_child: bool = False


@dataclass
class Output:
    documents: dict[Ref, Document] = field(default_factory=dict)
    """New objects, and changed ones."""
    hosts: dict[Ref, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The hostnames that each new route and policy serves."""
    notes: list[str] = field(default_factory=list)


def assemble(plans: Mapping[str, HostPlan], sources: Sources) -> Output:
    return _Assembly(sources).of(plans) if plans else Output()


class _Assembly:
    def __init__(self, sources: Sources) -> None:
        self._sources, self._names, self._grants = sources, Names(sources.resources), Grants()
        self._output = Output()
        self._policies: dict[tuple[str, str], Ref] = {
            (ref.namespace, _key(sources.documents[ref].get("spec"))): ref
            for ref in sorted(sources.resources)
            if ref.kind == RoutePolicy.kind and ref.name.startswith("converted")
        }

    def of(self, plans: Mapping[str, HostPlan]) -> Output:
        vhosts = [vhost for plan in plans.values() for vhost in plan.vhosts]
        listeners = Listeners(self._sources, vhosts, self._names, self._grants)
        documents = self._output.documents
        documents.update(listeners.manifests())
        self._output.notes = listeners.notes
        routes = []
        for plan in plans.values():
            for vhost in plan.vhosts:
                for source, drafts in _by_source(vhost.drafts).items():
                    parent, suffix = listeners.parent(vhost, source.namespace), _suffix(vhost, plan.vhosts)
                    routes.append(_Route(source, drafts, [parent], [vhost.hostname], suffix))
        merged = _on_several_hosts(_on_several_parents(routes))
        children = [child for route in merged for child in self._write(route)]
        for child in _on_several_parents(children):
            self._write(child)
        for vhost in vhosts:
            if vhost.stream:
                self._write_stream(vhost, listeners.parent(vhost, vhost.primary.namespace))
        connections = {key: each for plan in plans.values() for key, each in plan.connections.items()}
        documents.update(connection_manifests(connections, self._sources, self._names))
        documents.update(self._grants.manifests(self._names))
        return self._output

    def _write(self, route: _Route) -> list[_Route]:
        """Returns the child routes. A split route's names sort in rule order, since names break ties."""
        source, children = route.source, list[_Route]()
        name = source.name
        if not route.is_child and len(self._sources.hosts_of[source]) > len(route.hosts):
            name += "-default" if route.hosts[0] == ANY_HOST else f"-{as_name(route.hosts[0])}"
        parts = list(in_batches(route.drafts, _MAX_RULES))
        for number, drafts in enumerate(parts, 1):
            part = f"-{number:0{len(str(len(parts)))}}" * (len(parts) > 1)
            ref = self._names.take(Ref(HTTPRoute.kind, source.namespace, name + route.suffix + part))
            hostnames = [] if route.is_child else [each for each in route.hosts if each != ANY_HOST]
            spec = fields(parentRefs=route.parents, hostnames=hostnames)
            self._add(ref, spec, route.hosts, source)
            spec["rules"] = [self._rule(ref, each, route) for each in drafts]
            for parent in drafts:
                named = fields(kind=ref.kind, name=ref.name, namespace=ref.namespace, sectionName=parent.name)
                children += (
                    _Route(owner, own, [named], list(route.hosts), is_child=True)
                    for owner, own in _by_source(parent.children).items()
                )
        return children

    def _write_stream(self, vhost: VirtualHostPlan, parent: Document) -> None:
        ref = self._names.take(vhost.primary._replace(kind=TLSRoute.kind))
        backends = [self._grants.reference(ref, Service.kind, each) for each in vhost.stream]
        spec = {"parentRefs": [parent], "hostnames": [vhost.hostname], "rules": [{"backendRefs": backends}]}
        self._add(ref, spec, [vhost.hostname], vhost.primary)

    def _add(self, ref: Ref, spec: Document, hosts: Iterable[str], source: Ref) -> None:
        self._output.documents[ref] = manifest(ref, spec, **self._sources.metadata(source))
        self._output.hosts[ref].update(hosts)

    def _rule(self, ref: Ref, draft: RuleDraft, route: _Route) -> Document:
        filters = [
            *(one for shared, spec in draft.policies for one in self._policy_filters(spec, route, shared)),
            *self._policy_filters(draft.policy, route),
            *self._policy_filters(fields(compatibilityPolicy=draft.compatibility), route),
            *(self._filter(ref, each) for each in draft.body.get("filters", ())),
        ]
        backends = []
        for each in draft.body.get("backendRefs", ()):
            own = [*self._policy_filters(each.get(POLICY), route), *each.get("filters", ())]
            written = fields(**each | {POLICY: None, "filters": own})
            backends.append(self._grants.reference(ref, Service.kind, written))
        rest = {key: value for key, value in draft.body.items() if key not in ("filters", "backendRefs")}
        return fields(name=draft.name, matches=draft.matches, filters=filters, backendRefs=backends, **rest)

    def _filter(self, ref: Ref, written: Document) -> Document:
        if not (mirror := written.get("requestMirror")):
            return written
        target = self._grants.reference(ref, Service.kind, mirror["backendRef"])
        return written | {"requestMirror": mirror | {"backendRef": target}}

    def _policy_filters(
        self, spec: Document | None, route: _Route, is_default: bool = False
    ) -> list[Document]:
        """The ExtensionRef filter for a RoutePolicy with `spec`. A namespace shares the generic policies."""
        if not spec:
            return []
        namespace, shared = route.source.namespace, _shared_name(spec, is_default)
        key = (namespace, _key(spec) if shared else _key([route.source, spec]))
        if key not in self._policies:
            wanted = Ref(RoutePolicy.kind, namespace, shared or route.source.name)
            ref = self._policies[key] = self._names.take(wanted)
            if server := spec.get("authorization"):
                named = self._grants.reference(ref, ExtensionService.kind, server["extensionRef"])
                spec = spec | {"authorization": server | {"extensionRef": named}}
            if service := service_at(spec.get("forwardAuthPolicy", {}).get("url", "")):
                self._grants.reference(
                    ref, Service.kind, {"name": service.name, "namespace": service.namespace}
                )
            if spec.get("rateLimitPolicy", {}).get("global") and (limits := self._sources.rate_limit_service):
                self._grants.reference(ref, limits.kind, {"name": limits.name, "namespace": limits.namespace})
            self._output.documents[ref] = manifest(ref, spec)
        ref = self._policies[key]
        self._output.hosts[ref].update(route.hosts)
        named = {"group": RoutePolicy.group, "kind": ref.kind, "name": ref.name}
        return [{"type": "ExtensionRef", "extensionRef": named}]


def _key(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=vars)


def _shared_name(spec: Document, is_default: bool) -> str | None:
    match spec:
        case {"redirectPolicy": _} if is_default:
            return "converted-redirect"
        case _ if is_default:
            return "converted-defaults"
        case {"compatibilityPolicy": {"backendProtocol": protocol}}:
            return f"converted-{protocol.partition('/')[0]}"
        case {"compatibilityPolicy": {"edgeFeatures": True, "refuseWebsockets": True}}:
            return "converted"
        case {"compatibilityPolicy": settings}:
            return "converted-websockets" if "edgeFeatures" in settings else "converted-no-websockets"
        case {"directResponsePolicy": {"statusCode": status, **body}, **rest} if not (body or rest):
            return f"converted-{status}"
    return None


def _suffix(vhost: VirtualHostPlan, of_host: Sequence[VirtualHostPlan]) -> str:
    return "-http" if vhost.protocol == "HTTP" and any(each.protocol != "HTTP" for each in of_host) else ""


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    found: dict[K, list[T]] = defaultdict(list)
    for each in items:
        found[key(each)].append(each)
    return found


def _by_source(drafts: Iterable[RuleDraft]) -> dict[Ref, list[RuleDraft]]:
    return _grouped(drafts, lambda each: each.source)


def _on_several_parents(routes: Iterable[_Route]) -> Iterator[_Route]:
    for alike in _grouped(routes, lambda each: _key([each.drafts, each.is_child or each.hosts])).values():
        for some in in_batches(alike, _MAX_PARENTS):
            parents = [parent for each in some for parent in each.parents]
            hosts = list(dict.fromkeys(host for each in some for host in each.hosts))
            suffix = some[0].suffix if len(some) == 1 else ""
            yield replace(some[0], parents=parents, hosts=hosts, suffix=suffix)


def _on_several_hosts(routes: Iterable[_Route]) -> Iterator[_Route]:
    groups = _grouped(routes, lambda each: _key([each.drafts, each.parents, each.hosts == [ANY_HOST]]))
    for alike in groups.values():
        for some in in_batches(alike, _MAX_HOSTNAMES):
            yield replace(some[0], hosts=[each.hosts[0] for each in some])
