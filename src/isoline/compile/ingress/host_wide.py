"""Other controllers' protections that cover every Ingress of a host, whichever of them has the annotation."""

from collections.abc import Callable, Iterator

from isoline.api.ingress import FOREIGN_ANNOTATIONS, Ingress
from isoline.compile.guesses import meant_hostnames
from isoline.compile.ingress.annotations import annotations_of
from isoline.compile.ingress.foreign import NGINX, is_host_wide, is_true, restricts_access
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.hostnames import ANY_HOST
from isoline.model.record import Origin


def host_wide_protections(
    graph: Graph, ingresses: Table[Ref, Ingress], may_serve: Callable[[Ingress, str], bool]
) -> Table[str, Origin]:
    """By hostname, one annotation that closes it."""

    def by_hostname(ref: Ref, ingress: Ingress) -> Iterator[tuple[str, Origin]]:
        annotations = annotations_of(ingress)
        keys = [key for key in annotations if key.startswith(FOREIGN_ANNOTATIONS) and is_host_wide(key)]
        key = min((key for key in keys if restricts_access(key, annotations)), default=None)
        if key and not is_true(annotations.get(NGINX + "canary")):
            written = [rule.host or ANY_HOST for rule in ingress.spec.rules] or [ANY_HOST]
            for hostname in meant_hostnames(written):
                if may_serve(ingress, hostname):
                    yield hostname, Origin(ref, ("metadata", "annotations", key))

    by_host = graph.group(ingresses, by_hostname)
    return graph.map(by_host, lambda _, origins: min(origins.values(), key=lambda origin: origin.ref))
