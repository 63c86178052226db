"""Which Ingresses are ours, and which of those mean what they meant to ingress-nginx."""

from collections.abc import Iterator

from isoline.api.kubernetes.ingress import NGINX_CONTROLLER, Ingress, IngressClass
from isoline.compile.default_gateway.attachment import DEFAULT_CLASS, class_of
from isoline.compile.objects import Objects
from isoline.compile.settings import USUAL_CONFIG_MAP, CompileSettings
from isoline.identity import INGRESS_CONTROLLER, Ref
from isoline.incremental import Graph

_UNCLASSED, _USUAL_CLASS = "", "nginx"


class IngressClasses:
    def __init__(self, graph: Graph, objects: Objects, settings: CompileSettings) -> None:
        self._settings, self._objects = settings, objects
        self._names = {DEFAULT_CLASS, *settings.contour.class_names}
        self._taken = graph.group(objects.of(IngressClass), self._names_taken_by)
        """By class name: whether each IngressClass that takes it is ingress-nginx's."""
        self._by_is_nginx = graph.group(self._taken, lambda _, taken: [(any(taken.values()), True)])

    def nginx_config_map(self) -> Ref | None:
        """The one that is named, or else the usual one if it exists and a class of ingress-nginx is ours."""
        if named := self._settings.ingress_nginx.config_map:
            return named
        is_used = self._by_is_nginx.get(True) or self._lacks_class(_USUAL_CLASS)
        return USUAL_CONFIG_MAP if is_used and self._objects.find(USUAL_CONFIG_MAP) else None

    def nginx_class(self, ingress: Ingress) -> Ref | None:
        """Unlike Contour, ingress-nginx lets the field outrank the annotation."""
        name = ingress.spec.ingress_class_name or class_of(ingress.metadata, None) or _UNCLASSED
        is_meant = self._settings.ingress_nginx.config_map or name == _USUAL_CLASS
        if is_meant and self._lacks_class(name) and self.nginx_config_map():
            return Ref(IngressClass.kind, "", name)  # So that the ConfigMap still protects.
        return min((ref for ref, is_nginx in (self._taken.get(name) or {}).items() if is_nginx), default=None)

    def is_plain(self, ingress: Ingress) -> bool:
        settings = self._settings
        if self.nginx_class(ingress):
            return False
        name = class_of(ingress.metadata, ingress.spec.ingress_class_name) or _UNCLASSED
        if (taken := self._taken.get(name)) is not None:
            return not any(taken.values())
        return settings.all_classes or name in self._names or (name == _UNCLASSED and settings.from_files)

    def _lacks_class(self, name: str) -> bool:
        return name in self._settings.contour.class_names and self._taken.get(name) is None

    def _names_taken_by(self, ref: Ref, ingress_class: IngressClass) -> Iterator[tuple[str, bool]]:
        controller = ingress_class.spec.controller
        is_nginx = controller in (NGINX_CONTROLLER, self._settings.ingress_nginx.controller)
        if controller == INGRESS_CONTROLLER or ref.name in self._names or self._settings.all_classes:
            yield ref.name, is_nginx
            if ingress_class.is_default:
                yield _UNCLASSED, is_nginx
