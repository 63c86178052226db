"""Ingress and IngressClass."""

import re
from collections.abc import Iterator
from typing import Annotated

from isoline.api.schema.declarations import Length, OneOf, Pattern, Range, Record, RefersTo, Violation
from isoline.api.schema.names import SUBDOMAIN, WILDCARD_DNS_NAME, DNSLabel, ip_version
from isoline.api.schema.resource import Resource

NGINX_ANNOTATIONS = "nginx.ingress.kubernetes.io/"
FOREIGN_ANNOTATIONS = (
    "ingress.kubernetes.io/",
    NGINX_ANNOTATIONS,
    "traefik.ingress.kubernetes.io/",
    "alb.ingress.kubernetes.io/",
    "appgw.ingress.kubernetes.io/",
    "nginx.org/",
    "nginx.com/",
    "haproxy.org/",
    "haproxy-ingress.github.io/",
    "konghq.com/",
)
"""The annotation prefixes of other Ingress controllers. Some of those annotations restrict access."""
_ACCESS_CONTROL = re.compile(
    r"[^/]+/(.*[-_.])?(o?auth2?|oidc|jwt|(allow|white|deny|black|block)[-_]?list)([-_.].*)?"
    r"|ingress\.pomerium\.io/(policy|allowed_.+|allow_any_authenticated_user)"
    r"|zalando\.org/skipper-(filter|predicate)|k8s\.ngrok\.com/(traffic-policy|modules)"
)
DEFAULT_CLASS_ANNOTATION = "ingressclass.kubernetes.io/is-default-class"
NGINX_CONTROLLER = "k8s.io/ingress-nginx"
DEFAULT_BACKEND = ("spec", "defaultBackend")
UNMATCHED_PATHS = ("spec", "rules")
"""The field behind a rule for the requests that no path of a host takes."""

Host = Annotated[str, Length(0, 253), Pattern(rf"(?:(?:\*\.)?{SUBDOMAIN})?", WILDCARD_DNS_NAME.meaning)]


def is_foreign(key: str) -> bool:
    """Whether an annotation is of a controller that we know, or its name speaks of access control."""
    return key.startswith(FOREIGN_ANNOTATIONS) or bool(_ACCESS_CONTROL.fullmatch(key))


class ServiceBackendPort(Record, frozen=True, kw_only=True):
    name: str = ""
    number: Annotated[int, Range(0, 65535)] = 0

    def check(self) -> Iterator[Violation]:
        if bool(self.name) == bool(self.number):
            yield (), "must have either a name or a number"


class ServiceBackend(Record, frozen=True, kw_only=True):
    name: Annotated[DNSLabel, RefersTo("Service")]
    port: ServiceBackendPort


class ResourceBackend(Record, frozen=True, kw_only=True):
    api_group: str = ""
    kind: str
    name: Annotated[str, RefersTo()]


class IngressBackend(Record, frozen=True, kw_only=True):
    service: ServiceBackend | None = None
    resource: ResourceBackend | None = None

    def check(self) -> Iterator[Violation]:
        if (self.service is None) == (self.resource is None):
            yield (), "must have either a service or a resource"


class IngressPath(Record, frozen=True, kw_only=True):
    path: str = ""
    path_type: Annotated[str, OneOf("Exact", "Prefix", "ImplementationSpecific")]
    backend: IngressBackend

    def check(self) -> Iterator[Violation]:
        is_literal = self.path_type in ("Exact", "Prefix")
        if (self.path or is_literal) and not self.path.startswith("/"):
            yield ("path",), "must start with '/'"
        elif is_literal:
            for part in "//", "/./", "/../", "%2f", "%2F":
                if part in self.path:
                    yield ("path",), f"must not contain '{part}'"
            if self.path.endswith(("/.", "/..")):
                yield ("path",), "must not end in '/.' or '/..'"


class IngressPaths(Record, frozen=True, kw_only=True):
    paths: Annotated[tuple[IngressPath, ...], Length(1)]


class IngressRule(Record, frozen=True, kw_only=True):
    host: Host = ""
    http: IngressPaths | None = None

    def check(self) -> Iterator[Violation]:
        if ip_version(self.host):
            yield ("host",), "must be a DNS name, not an IP address"


class IngressTLS(Record, frozen=True, kw_only=True):
    hosts: tuple[Annotated[str, Length(1, 253), WILDCARD_DNS_NAME], ...] = ()
    secret_name: Annotated[str, RefersTo("Secret")] = ""


class IngressSpec(Record, frozen=True, kw_only=True):
    ingress_class_name: str = ""
    default_backend: IngressBackend | None = None
    tls: tuple[IngressTLS, ...] = ()
    rules: tuple[IngressRule, ...] = ()

    def check(self) -> Iterator[Violation]:
        if self.default_backend is None and not self.rules:
            yield (), "must have a defaultBackend or rules"


class Ingress(Resource, frozen=True, kw_only=True):
    group = "networking.k8s.io"
    versions = ("v1",)
    plural = "ingresses"
    kept_annotations = ("projectcontour.io/", "kubernetes.io/ingress.")

    spec: IngressSpec

    @classmethod
    def keeps_annotation(cls, key: str) -> bool:
        return key.startswith(cls.kept_annotations) or is_foreign(key)

    @property
    def secret_namespace(self) -> str:
        return (
            self.metadata.annotations.get("projectcontour.io/tls-cert-namespace") or self.metadata.namespace
        )


class IngressClassSpec(Record, frozen=True, kw_only=True):
    controller: str

    ignored = frozenset({"parameters"})


class IngressClass(Resource, frozen=True, kw_only=True):
    group = "networking.k8s.io"
    versions = ("v1",)
    plural = "ingressclasses"
    namespaced = False
    kept_annotations = (DEFAULT_CLASS_ANNOTATION,)

    spec: IngressClassSpec

    @property
    def is_default(self) -> bool:
        return self.metadata.annotations.get(DEFAULT_CLASS_ANNOTATION) == "true"
