"""The other objects that an object needs in order to serve, found without compiling it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from isoline.api.contour import extension, httpproxy
from isoline.api.contour.delegation import TLSCertificateDelegation
from isoline.api.contour.security import ExtensionReference
from isoline.api.gateway.referencegrant import ReferenceGrant
from isoline.api.isoline.extension_policies import AccessLogPolicy, RateLimitServicePolicy, TracingPolicy
from isoline.api.kinds import BY_KIND
from isoline.api.kubernetes.core import ConfigMap, Secret, Service
from isoline.api.kubernetes.ingress import Ingress, ServiceBackend
from isoline.api.schema.declarations import Record
from isoline.api.schema.resource import Resource
from isoline.identity import Ref

# An object serves nothing until these exist, so it cannot fail a request for want of them.
_ATTACHMENTS = frozenset({"parent_ref", "parent_refs", "target_refs"})
_HOLDERS = (tuple, Record)
_SECRET_FIELDS = ("secret_name", "ca_secret", "crl_secret")
_CERTIFICATE_NAMESPACE = "projectcontour.io/tls-cert-namespace"


class Reference(NamedTuple):
    ref: Ref
    port: int | str | None = None
    """For a backend, the number or the name of its Service's port."""


def references(resource: Resource) -> set[Reference]:
    if isinstance(resource, Service | ReferenceGrant | TLSCertificateDelegation):
        return set()
    namespace = resource.metadata.namespace
    if isinstance(resource, Ingress):
        spec, elsewhere = resource.spec, resource.metadata.annotations.get(_CERTIFICATE_NAMESPACE)
        backends = _within((spec.default_backend, spec.rules), namespace)
        return {*backends, *_within(spec.tls, elsewhere or namespace)}
    return set(_within(getattr(resource, "spec", None), namespace))


def _within(value: Any, namespace: str) -> Iterator[Reference]:
    if isinstance(value, tuple):
        for item in value:
            yield from _within(item, namespace)
    elif isinstance(value, Record):
        if reference := _named_by(value, getattr(value, "namespace", None) or namespace):
            yield reference
        for field in value.__struct_fields__:
            if not (child := getattr(value, field)):
                continue
            if field in _SECRET_FIELDS:
                elsewhere, _, name = child.rpartition("/")
                yield Reference(Ref(Secret.kind, elsewhere or namespace, name))
            elif isinstance(child, _HOLDERS) and field not in _ATTACHMENTS:
                yield from _within(child, namespace)


def _named_by(record: Any, namespace: str) -> Reference | None:
    if isinstance(record, ServiceBackend):
        return Reference(Ref(Service.kind, namespace, record.name), record.port.number or record.port.name)
    if isinstance(record, httpproxy.Service | extension.ExtensionTarget):
        return Reference(Ref(Service.kind, namespace, record.name), record.port)
    if isinstance(record, ExtensionReference) and record.name:
        return Reference(Ref(extension.ExtensionService.kind, namespace, record.name))
    if isinstance(record, TracingPolicy | AccessLogPolicy | RateLimitServicePolicy):
        return Reference(Ref(extension.ExtensionService.kind, namespace, record.extension_service))
    if config_map := getattr(record, "config_map_name", None):
        return Reference(Ref(ConfigMap.kind, namespace, config_map))
    kind = BY_KIND.get(getattr(record, "kind", None) or "")
    if kind and kind.namespaced and getattr(record, "name", None):
        port = getattr(record, "port", None) if kind is Service else None
        return Reference(Ref(kind.kind, namespace, record.name), port)
    return None
