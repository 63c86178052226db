"""Adds the listeners that converted hosts need to the default Gateway. Those that serve never change."""

import copy
from collections.abc import Iterator, Sequence

from isoline.api.contour.shared import CONTOUR_HTTPS
from isoline.api.gateway.gateway import (
    FALLBACK_OPTION,
    SELF_SIGNED_OPTION,
    Gateway,
    GatewayClass,
    Listener,
    ListenerSet,
)
from isoline.api.gateway.shared import GROUP
from isoline.api.kubernetes.core import NAMESPACE_NAME_LABEL, Namespace, Secret
from isoline.convert.hosts import VirtualHostPlan
from isoline.convert.manifests import (
    Document,
    Grants,
    Names,
    as_name,
    fields,
    in_batches,
    manifest,
    only_namespaces,
)
from isoline.convert.sources import Sources
from isoline.identity import GATEWAY_CONTROLLER, Ref
from isoline.model.gateways import SELF_SIGNED, HostKey, Termination
from isoline.model.matching.hostnames import ANY_HOST

_MAX_LISTENERS = 64
_OWN_CLASS = "isoline"


class Listeners:
    def __init__(
        self, sources: Sources, vhosts: Sequence[VirtualHostPlan], names: Names, grants: Grants
    ) -> None:
        self._sources, self._names, self._grants, self._gateway = sources, names, grants, sources.gateway
        self._existing = {
            (each.port, each.hostname or ANY_HOST): (ref, each)
            for ref in sorted(sources.resources, reverse=True)
            for each in self._listeners_of(ref)
        }
        self._sections = Names(Ref("", "", each.name) for _, each in self._existing.values())
        self._parents: dict[tuple[int, str], tuple[Ref, str]] = {}
        self._sets: dict[Ref, list[Document]] = {}
        self._own: list[Document] = []
        self.notes: list[str] = []
        self._is_new = self._gateway not in sources.resources
        self._replaced: str | None = None
        """The listener that only kept the TLS port open, if one that does more takes its place."""
        shared: list[VirtualHostPlan] = []
        separate: list[VirtualHostPlan] = []
        of_nginx = (ref in sources.nginx for each in vhosts for ref in sources.objects_of[each.hostname])
        for key, _ in sources.ports if any(of_nginx) else ():
            if (chain := sources.chains.get(HostKey(key, ANY_HOST))) and chain.termination:
                self._add_default(key.number, chain.termination, vhosts)
        for vhost in (each for each in vhosts if (each.port, each.hostname) not in self._parents):
            if found := self._reusable(vhost):
                self._parents[vhost.port, vhost.hostname] = found
            else:
                (shared if self._is_new and not vhost.needs_listener else separate).append(vhost)
        if self._is_new:
            self._open_ports(shared, vhosts)
        self._add(separate)

    def parent(self, vhost: VirtualHostPlan, namespace: str) -> Document:
        owner, section = self._parents[vhost.port, vhost.hostname]
        return fields(
            kind=None if owner.kind == Gateway.kind else owner.kind,
            name=owner.name,
            namespace=None if owner.namespace == namespace else owner.namespace,
            sectionName=section,
        )

    def manifests(self) -> Iterator[tuple[Ref, Document]]:
        if not (self._own or self._sets):
            return
        if self._is_new:
            document = manifest(self._gateway, {"gatewayClassName": self._class(), "listeners": []})
        else:
            document = copy.deepcopy(self._sources.documents[self._gateway])
        spec = document["spec"]
        spec["listeners"] = [
            *(each for each in spec["listeners"] if each["name"] != self._replaced),
            *self._own,
        ]
        if self._sets and not spec.get("allowedListeners"):
            spec["allowedListeners"] = {"namespaces": {"from": "Same"}}
        yield self._gateway, document
        for ref, listeners in self._sets.items():
            yield ref, manifest(ref, {"parentRef": {"name": self._gateway.name}, "listeners": listeners})

    def _listeners_of(self, ref: Ref) -> Sequence[Listener]:
        match self._sources.resources[ref]:
            case Gateway() as gateway if ref == self._gateway:
                return gateway.spec.listeners
            case ListenerSet(spec=spec) if spec.parent_ref.group == GROUP:
                if spec.parent_ref.target(ref) == self._gateway:
                    return spec.listeners
        return ()

    def _reusable(self, vhost: VirtualHostPlan) -> tuple[Ref, str] | None:
        if found := self._existing.get((vhost.port, vhost.hostname)):
            return found[0], found[1].name
        if vhost.needs_listener or vhost.listener is None or not vhost.listener.field:
            return None
        owner = vhost.listener.ref
        listener = self._listeners_of(owner)[int(vhost.listener.field[-1])]
        is_open = all(self._admits(owner, listener, each) for each in vhost.namespaces)
        return (owner, listener.name) if is_open else None

    def _admits(self, owner: Ref, listener: Listener, name: str) -> bool:
        allowed = listener.allowed_routes.namespaces
        if allowed.from_ == "Selector" and allowed.selector:
            namespace = self._sources.resources.get(Ref(Namespace.kind, "", name))
            labels = namespace.metadata.labels if namespace else {NAMESPACE_NAME_LABEL: name}
            return allowed.selector.matches(labels)
        return allowed.from_ == "All" or name == owner.namespace

    def _add_default(self, port: int, default: Termination, vhosts: Sequence[VirtualHostPlan]) -> None:
        """A listener with ingress-nginx's default certificate, for unknown names and hosts with no other."""
        if found := self._existing.get((port, ANY_HOST)):
            if found[0] != self._gateway or found[1].protocol != CONTOUR_HTTPS:
                return
            self._replaced = found[1].name
        shared = [each for each in vhosts if each.port == port and not each.needs_listener]
        listener = self._listener("https", port, "HTTPS", {name for one in shared for name in one.namespaces})
        listener["name"] = self._replaced or listener["name"]
        listener["tls"] = self._tls(self._gateway, default.certificates)
        self._own.append(listener)
        self._parents |= {(port, each.hostname): (self._gateway, listener["name"]) for each in shared}
        if shared:
            self._note(listener)

    def _note(self, listener: Document) -> None:
        self.notes.append(
            f"{self._gateway} has no hostname on its listener {listener['name']},"
            f" so routes in the namespaces that it admits can add hosts on port {listener['port']}"
        )

    def _open_ports(self, shared: Sequence[VirtualHostPlan], vhosts: Sequence[VirtualHostPlan]) -> None:
        """A new Gateway replaces the built-in one, so it must keep the ports open for unconverted hosts."""
        for key, port in self._sources.ports:
            if not port.tls:
                namespaces = {name for vhost in shared for name in vhost.namespaces}
                self._own.append(self._listener("http", key.number, "HTTP", namespaces))
                self._parents |= {(vhost.port, vhost.hostname): (self._gateway, "http") for vhost in shared}
                self._note(self._own[-1])
            elif all(key.number != each["port"] for each in self._own) and not any(
                vhost.port == key.number for vhost in vhosts
            ):
                self._own.append(self._listener("https", key.number, CONTOUR_HTTPS, set()))
        for key in self._sources.stream_ports:
            self._own.append(
                self._listener(
                    f"{key.transport.lower()}-{key.number}", key.number, key.transport.value, set()
                )
            )

    def _add(self, vhosts: list[VirtualHostPlan]) -> None:
        existing = 0 if self._is_new else len(self._listeners_of(self._gateway))
        room = _MAX_LISTENERS - len(self._own) - existing
        self._own += (self._own_listener(vhost, self._gateway) for vhost in vhosts[:room])
        for some in in_batches(vhosts[room:], _MAX_LISTENERS):
            ref = self._names.take(self._gateway._replace(kind=ListenerSet.kind))
            self._sets[ref] = [self._own_listener(vhost, ref) for vhost in some]

    def _own_listener(self, vhost: VirtualHostPlan, owner: Ref) -> Document:
        name = f"{vhost.protocol.lower()}-{as_name(vhost.hostname)}"
        listener = self._listener(name, vhost.port, vhost.protocol, vhost.namespaces, vhost.hostname)
        self._parents[vhost.port, vhost.hostname] = owner, listener["name"]
        if vhost.protocol != "HTTP":
            listener["tls"] = self._tls(owner, vhost.certificates, vhost.allows_fallback)
        return listener

    def _tls(self, owner: Ref, certificates: Sequence[Ref], allows_fallback: bool = False) -> Document:
        references = [
            self._grants.reference(owner, Secret.kind, {"name": each.name, "namespace": each.namespace})
            for each in certificates
            if each != SELF_SIGNED
        ]
        options = {SELF_SIGNED_OPTION: SELF_SIGNED in certificates, FALLBACK_OPTION: allows_fallback}
        return fields(
            mode="Terminate" if certificates else "Passthrough",
            certificateRefs=references,
            options={key: "true" for key, is_on in options.items() if is_on},
        )

    def _listener(
        self, name: str, port: int, protocol: str, namespaces: set[str], hostname: str = ANY_HOST
    ) -> Document:
        is_foreign = namespaces - {self._gateway.namespace}
        return fields(
            name=self._sections.take(Ref("", "", name)).name,
            hostname=None if hostname == ANY_HOST else hostname,
            port=port,
            protocol=protocol,
            allowedRoutes={"namespaces": only_namespaces(namespaces)} if is_foreign else None,
        )

    def _class(self) -> str:
        ours = sorted(
            each.metadata.name
            for each in self._sources.resources.values()
            if isinstance(each, GatewayClass) and each.spec.controller_name == GATEWAY_CONTROLLER
        )
        return ours[0] if ours and _OWN_CLASS not in ours else _OWN_CLASS
