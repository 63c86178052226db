"""Other controllers' protections that apply to a whole host, though only one Ingress has the annotation."""

from collections.abc import Callable, Iterator

from isoline.api.kubernetes.ingress import FOREIGN_ANNOTATIONS, Ingress
from isoline.compile.default_gateway.attachment import DefaultGateway
from isoline.compile.frontends.ingress.annotations import annotations_of
from isoline.compile.frontends.ingress.foreign import NGINX, is_host_wide, is_true, restricts_access
from isoline.compile.intended_names import meant_hostnames
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin

ALL_NAMESPACES = ""


def host_wide_protections(
    graph: Graph, ingresses: Table[Ref, Ingress], is_ours: Callable[[Ingress], bool], gateway: DefaultGateway
) -> Table[tuple[str, str], Origin]:
    """An annotation that makes a host fail closed, by hostname and by namespace or ALL_NAMESPACES."""

    def by_hostname(ref: Ref, ingress: Ingress) -> Iterator[tuple[tuple[str, str], Origin]]:
        annotations = annotations_of(ingress)
        keys = [key for key in annotations if key.startswith(FOREIGN_ANNOTATIONS) and is_host_wide(key)]
        key = min((key for key in keys if restricts_access(key, annotations)), default=None)
        if key and not is_true(annotations.get(NGINX + "canary")):
            written = [rule.host or ANY_HOST for rule in ingress.spec.rules] or [ANY_HOST]
            for hostname in meant_hostnames(written):
                if is_ours(ingress) and not gateway.refusal(ref.namespace, hostname):
                    scope = ref.namespace if gateway.refuses_part(ref.namespace, hostname) else ALL_NAMESPACES
                    yield (hostname, scope), Origin(ref, ("metadata", "annotations", key))

    by_host = graph.group(ingresses, by_hostname)
    return graph.map(by_host, lambda _, origins: min(origins.values(), key=lambda origin: origin.ref))
