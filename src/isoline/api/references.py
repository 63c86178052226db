"""The objects and hostnames that an object names, read without compiling it.

Objects are found by the `RefersTo` marks of its schema, in a RoutePolicy's URLs, and in annotations.
"""

import enum
import functools
import re
import typing
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.gateway.grpcroute import GRPCRoute
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.l4routes import TLSRoute
from isoline.api.isoline.route_policy import RoutePolicy, RoutePolicySpec
from isoline.api.isoline.servers import service_at
from isoline.api.kinds import BY_KIND
from isoline.api.kubernetes.certificates import ClusterTrustBundle
from isoline.api.kubernetes.core import ConfigMap, Secret, Service
from isoline.api.kubernetes.ingress import NGINX_ANNOTATIONS, Ingress, ServiceBackendPort
from isoline.api.schema.declarations import AttachesTo, Record, RefersTo
from isoline.api.schema.names import SUBDOMAIN
from isoline.api.schema.reading import marks_of
from isoline.api.schema.resource import Resource
from isoline.identity import FieldPath, Ref

_NAMESPACED = frozenset(name for name, kind in BY_KIND.items() if kind.namespaced)

_ANY = "*"
_DNS_NAME = re.compile(SUBDOMAIN)
_NAMED_BY_ANNOTATIONS = {
    **dict.fromkeys(("auth-secret", "auth-tls-secret", "proxy-ssl-secret"), Secret.kind),
    **dict.fromkeys(("auth-proxy-set-headers", "custom-headers"), ConfigMap.kind),
    "default-backend": Service.kind,
}


class Role(enum.Enum):
    DEPENDENCY = enum.auto()
    """Requests can fail until the target has arrived."""
    ATTACHMENT = enum.auto()
    """A parent, or a policy's target. The object has no effect until the target has arrived."""
    OTHER = enum.auto()


class Reference(NamedTuple):
    ref: Ref
    role: Role
    field: FieldPath
    holder: Any
    """The record that holds the name."""

    @property
    def port(self) -> int | str | None:
        """For a backend, the number or the name of its Service's port."""
        port = getattr(self.holder, "port", None) if self.ref.kind == Service.kind else None
        return port.number or port.name if isinstance(port, ServiceBackendPort) else port


class Dependency(NamedTuple):
    ref: Ref
    port: int | str | None


def references(resource: Resource) -> Iterator[Reference]:
    """In the order of the schema's fields, and whether or not the object is valid or ours."""
    yield from _walk(resource, resource, (), Role.DEPENDENCY)
    for field, url, holder in _urls(resource.spec) if isinstance(resource, RoutePolicy) else ():
        if service := service_at(url):
            yield Reference(service, Role.DEPENDENCY, ("spec", *field), holder)
    if isinstance(resource, Ingress):
        yield from _in_annotations(resource)


def _in_annotations(ingress: Ingress) -> Iterator[Reference]:
    metadata = ingress.metadata
    for key, text in sorted(metadata.annotations.items()):
        name, target = key.removeprefix(NGINX_ANNOTATIONS), None
        if kind := _NAMED_BY_ANNOTATIONS.get(name):
            namespace, _, own = text.strip().rpartition("/")
            target = Ref(kind, namespace or metadata.namespace, own)
        elif name in ("auth-url", "mirror-target"):
            target = service_at(text.strip().partition("$")[0])
        if target and all(map(_DNS_NAME.fullmatch, target[1:])):
            yield Reference(target, Role.DEPENDENCY, ("metadata", "annotations", key), metadata)


def _urls(spec: RoutePolicySpec) -> Iterator[tuple[FieldPath, str, Record]]:
    if login := spec.oidc_policy:
        yield from ((("oidcPolicy", *field), url, login) for field, url in login.urls())
    if server := spec.forward_auth_policy:
        yield ("forwardAuthPolicy", "url"), server.url, server
    for position, provider in enumerate(spec.jwt_providers):
        if keys := provider.remote_jwks:
            yield ("jwtProviders", position, "remoteJWKS", "uri"), keys.uri, keys


def dependencies(resource: Resource) -> set[Dependency]:
    """The namespaced objects, of kinds that we watch, that `resource` needs in order to serve."""
    return {
        Dependency(each.ref, each.port)
        for each in references(resource)
        if each.role is Role.DEPENDENCY and each.ref.name and each.ref.kind in _NAMESPACED
    }


def attachments(resource: Resource) -> list[Reference]:
    return [each for each in references(resource) if each.role is Role.ATTACHMENT]


def _walk(resource: Resource, value: Any, path: FieldPath, role: Role) -> Iterator[Reference]:
    if isinstance(value, tuple):
        for position, item in enumerate(value):
            yield from _walk(resource, item, (*path, position), role)
        return
    record: type = type(value)
    for attribute, key, mark in _fields_with_references(record):
        child = getattr(value, attribute)
        if not isinstance(mark, RefersTo):
            if child:
                yield from _walk(resource, child, (*path, key), Role.ATTACHMENT if mark else role)
        elif child or (mark.whole_record and child is not None):
            target = _target(resource, value, mark, child)
            field = path if mark.whole_record else (*path, key)
            yield Reference(target, role if mark.is_dependency else Role.OTHER, field, value)


def _target(resource: Resource, holder: Any, mark: RefersTo, name: str) -> Ref:
    namespace, default = getattr(holder, "namespace", None), resource.metadata.namespace
    if mark.kind == Secret.kind:
        namespace, _, name = name.rpartition("/")
        default = resource.secret_namespace if isinstance(resource, Ingress) else default
    kind = mark.kind or holder.kind
    return Ref(kind, "" if kind == ClusterTrustBundle.kind else namespace or default, name)


@functools.cache
def _fields_with_references(record: type[Record]) -> list[tuple[str, str, RefersTo | AttachesTo | None]]:
    """The attribute, key and mark of each field that holds a reference, at any depth."""
    found = []
    for field in msgspec.structs.fields(record):
        bare, marks = marks_of(field.type)
        mark = next((each for each in marks if isinstance(each, RefersTo | AttachesTo)), None)
        if typing.get_origin(bare) is tuple:
            bare, _ = marks_of(typing.get_args(bare)[0])
        if mark or (isinstance(bare, type) and issubclass(bare, Record) and _fields_with_references(bare)):
            found.append((field.name, field.encode_name, mark))
    return found


def asked_hostnames(resource: Resource | None) -> Iterator[str]:
    match resource:
        case HTTPRoute() | GRPCRoute() | TLSRoute():
            yield from resource.spec.hostnames or [_ANY]
        case HTTPProxy() if resource.spec.virtualhost:
            yield resource.spec.virtualhost.fqdn
        case Ingress():
            yield from (rule.host or _ANY for rule in resource.spec.rules)


def hostnames_with_parents(ref: Ref, find: Callable[[Ref], Resource | None]) -> Iterator[str]:
    """A delegated child route without hostnames has those of its parent routes."""
    route = find(ref)
    if isinstance(route, HTTPRoute | GRPCRoute) and not route.spec.hostnames:
        named = (each for each in route.spec.parent_refs if each.kind == ref.kind)
        parents = (find(each.target(ref)) for each in named)
        if inherited := [name for parent in parents for name in asked_hostnames(parent)]:
            return iter(inherited)
    return asked_hostnames(route)
