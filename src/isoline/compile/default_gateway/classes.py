"""Ingress classes."""

from isoline.api.schema.resource import ObjectMeta

DEFAULT_CLASS = "isoline"
_ANNOTATIONS = ("projectcontour.io/ingress.class", "kubernetes.io/ingress.class")


def class_of(metadata: ObjectMeta, in_spec: str | None) -> str | None:
    return next(filter(None, (*map(metadata.annotations.get, _ANNOTATIONS), in_spec)), None)
