"""An ingress-nginx controller, read from its arguments, and the chart values that replace it."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from isoline.api.kubernetes.core import ConfigMap, Secret, Service
from isoline.api.kubernetes.ingress import NGINX_CONTROLLER, Ingress, IngressClass
from isoline.api.references import references
from isoline.api.schema.declarations import Record
from isoline.api.schema.reading import record_reader
from isoline.api.schema.resource import Resource
from isoline.compile.frontends.ingress_nginx.annotations import PREFIX, is_true
from isoline.convert.manifests import Document, fields
from isoline.identity import Ref

WORKLOADS = ("Deployment", "DaemonSet")

_PROGRAM = "nginx-ingress-controller"
_NAMING_FLAGS = {
    "configmap": ("configMap", ConfigMap.kind),
    "default-ssl-certificate": ("defaultCertificate", Secret.kind),
    "default-backend-service": ("defaultBackend", Service.kind),
    "tcp-services-configmap": ("tcpServices", ConfigMap.kind),
    "udp-services-configmap": ("udpServices", ConfigMap.kind),
}
"""Each with its key under `ingressNginx`, and the kind that it names."""
_WITHOUT_EQUIVALENT = (
    *("watch-namespace-selector", "disable-catch-all"),
    *("enable-ssl-chain-completion", "enable-topology-aware-routing"),
)
_EXPOSURE = re.compile(r"[^/]+/.*(internal|scheme|proxy-?protocol|load-?balancer-type).*")
"""Others may pin an address or adopt a load balancer, which would take it from the old controller."""
_BOOKKEEPING = ("kubectl.", "meta.helm.sh/", "argocd.")


class _Variable(Record, frozen=True, kw_only=True):
    name: str = ""
    value: str = ""


class _Container(Record, frozen=True, kw_only=True):
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()


class _Pod(Record, frozen=True, kw_only=True):
    containers: tuple[_Container, ...] = ()


class _Template(Record, frozen=True, kw_only=True):
    spec: _Pod = _Pod()


class _WorkloadSpec(Record, frozen=True, kw_only=True):
    template: _Template = _Template()


class _Metadata(Record, frozen=True, kw_only=True):
    name: str = ""
    namespace: str = ""


class _Workload(Record, frozen=True, kw_only=True):
    metadata: _Metadata = _Metadata()
    spec: _WorkloadSpec = _WorkloadSpec()


@dataclass(frozen=True)
class Controller:
    ref: Ref
    flags: Mapping[str, str]

    @property
    def classes_controller(self) -> str:
        return self.flags.get("controller-class", NGINX_CONTROLLER)

    @property
    def has_own_prefix(self) -> bool:
        return self.flags.get("annotations-prefix") not in (None, PREFIX.rstrip("/"))

    def classes(self, resources: Mapping[Ref, Resource]) -> list[str]:
        by_name = is_true(self.flags.get("ingress-class-by-name")) and self._class_annotation
        return sorted(
            ref.name
            for ref, each in resources.items()
            if isinstance(each, IngressClass)
            and (each.spec.controller == self.classes_controller or ref.name == by_name)
        )

    def serves(self, ingress: Ingress, classes: Sequence[str]) -> bool:
        if self.flags.get("watch-namespace", "") not in ("", ingress.ref.namespace):
            return False
        if name := ingress.spec.ingress_class_name:
            return name in classes
        if name := ingress.metadata.annotations.get("kubernetes.io/ingress.class", ""):
            return name == self._class_annotation
        return is_true(self.flags.get("watch-ingress-without-class"))

    def named(self, flag: str, kind: str) -> Ref | None:
        namespace, _, name = self.flags.get(flag, "").partition("/")
        return Ref(kind, namespace, name) if name else None

    def values(self, resources: Mapping[Ref, Resource], service: Document | None) -> Document:
        """`service` is the manifest of the controller's load balancer."""
        keys: Document = {key: self.flags.get(flag) for flag, (key, _) in _NAMING_FLAGS.items()}
        keys["sslPassthrough"] = is_true(self.flags.get("enable-ssl-passthrough"))
        if self.classes_controller != NGINX_CONTROLLER:
            keys["controller"] = self.classes_controller
        classes = self.classes(resources)
        config = fields(
            shadow=True,
            ingressClassNames=classes,
            ingressNginx=fields(**keys),
            enableExternalNameService=self._uses_external_names(resources, classes) or None,
        )
        exposure = service and _exposure(service)
        return fields(config=config, builtInEnvoy=fields(parameters=fields(servicePolicy=exposure)))

    def losses(self, resources: Mapping[Ref, Resource], service: Document | None) -> Iterator[str]:
        """What the values do not carry over."""
        for flag in _WITHOUT_EQUIVALENT:
            if self.flags.get(flag, "") not in ("", "false"):
                yield f"--{flag} has no equivalent"
        for flag, (_, kind) in _NAMING_FLAGS.items():
            if (ref := self.named(flag, kind)) and ref not in resources:
                yield f"{ref}, which --{flag} names, was not found"
        if service is None:
            yield "the controller's Service was not found, so check who can reach isoline's load balancer"
            return
        ref = self.named("publish-service", Service.kind)
        annotations = _mapping(_mapping(service, "metadata"), "annotations")
        others = (
            key for key in annotations if not (_EXPOSURE.fullmatch(key) or key.startswith(_BOOKKEEPING))
        )
        if names := ", ".join(sorted(others)):
            yield f"these annotations of {ref} are left out, since they may claim its address: {names}"

    @property
    def _class_annotation(self) -> str:
        return self.flags.get("ingress-class", "nginx")

    def _uses_external_names(self, resources: Mapping[Ref, Resource], classes: Sequence[str]) -> bool:
        served = (
            each for each in resources.values() if isinstance(each, Ingress) and self.serves(each, classes)
        )
        backends = (resources.get(named.ref) for ingress in served for named in references(ingress))
        is_used = any(isinstance(each, Service) and each.spec.type == "ExternalName" for each in backends)
        return is_used and not is_true(self.flags.get("disable-svc-external-name"))


def controllers(documents: Iterable[tuple[str, Document]]) -> list[Controller]:
    """Those among some workloads, each with its kind. Of two with one name, the later counts."""
    found = {}
    for kind, document in documents:
        workload = record_reader(_Workload, "")(document, (), [])
        ref = Ref(kind, workload.metadata.namespace or "default", workload.metadata.name)
        for container in workload.spec.template.spec.containers:
            words = [*container.command, *container.args]
            if any(each.endswith(_PROGRAM) and "=" not in each for each in words):
                variables = {each.name: each.value for each in container.env}
                variables["POD_NAMESPACE"] = variables.get("POD_NAMESPACE") or ref.namespace
                found[ref] = Controller(ref, _flags([_expanded(each, variables) for each in words]))
    return [found[ref] for ref in sorted(found)]


def _expanded(word: str, variables: Mapping[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda named: variables.get(named[1]) or named[0], word)


def _flags(words: Sequence[str]) -> dict[str, str]:
    """`--name=value`, `--name value`, and `--name` for true."""
    flags = {}
    for word, following in itertools.pairwise([*words, "-"]):
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            flags[name] = value if has_value else "true" if following.startswith("-") else following
    return flags


def _exposure(service: Document) -> Document:
    """Who can reach a load balancer, and how it names their addresses."""
    spec, annotations = _mapping(service, "spec"), _mapping(_mapping(service, "metadata"), "annotations")
    kind = spec.get("type") or "ClusterIP"
    return fields(
        type=None if kind == "LoadBalancer" else kind,
        loadBalancerClass=spec.get("loadBalancerClass"),
        sourceRanges=spec.get("loadBalancerSourceRanges"),
        annotations={key: value for key, value in annotations.items() if _EXPOSURE.fullmatch(key)},
    )


def _mapping(document: Document, key: str) -> Document:
    return value if isinstance(value := document.get(key), dict) else {}
