"""Which Ingresses are ours."""

from collections.abc import Iterator

from isoline.api.kubernetes.ingress import Ingress, IngressClass
from isoline.compile.default_gateway.classes import DEFAULT_CLASS, class_of
from isoline.compile.objects import Objects
from isoline.compile.settings import CompileSettings
from isoline.identity import INGRESS_CONTROLLER, Ref
from isoline.incremental import Graph

_UNCLASSED = ""


class IngressClasses:
    def __init__(self, graph: Graph, objects: Objects, settings: CompileSettings) -> None:
        self._settings = settings
        self._names = {DEFAULT_CLASS, *settings.contour.class_names}
        self._taken = graph.group(objects.of(IngressClass), self._names_taken_by)

    def is_ours(self, ingress: Ingress) -> bool:
        settings = self._settings
        name = class_of(ingress.metadata, ingress.spec.ingress_class_name) or _UNCLASSED
        if settings.all_classes or name in self._names:
            return True
        return (name == _UNCLASSED and settings.from_files) or self._taken.get(name) is not None

    def _names_taken_by(self, ref: Ref, ingress_class: IngressClass) -> Iterator[tuple[str, bool]]:
        if ingress_class.spec.controller == INGRESS_CONTROLLER or ref.name in self._names:
            yield ref.name, True
            if ingress_class.is_default:
                yield _UNCLASSED, True
