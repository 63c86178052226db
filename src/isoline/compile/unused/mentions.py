"""What an object names, read from the shape of its fields, whether or not the object is ours or valid."""

from collections.abc import Iterator

import msgspec

from isoline.api.schema.resource import Resource
from isoline.identity import Ref

_UPWARDS = frozenset({"parent_ref", "parent_refs", "target_refs"})


def used_objects(resource: Resource) -> Iterator[Ref]:
    """The targets of references with a kind and a name, but for those that attach it to something."""
    for value in _values(getattr(resource, "spec", None), _UPWARDS):
        if (kind := getattr(value, "kind", None)) and (name := getattr(value, "name", None)):
            yield Ref(kind, getattr(value, "namespace", None) or resource.metadata.namespace, name)


def texts(resource: Resource) -> set[str]:
    """Every string in its spec and annotations. Contour's kinds name Secrets in plain text."""
    found = {value for value in _values(getattr(resource, "spec", None)) if isinstance(value, str)}
    return found | set(resource.metadata.annotations.values())


def may_name(written: set[str], ref: Ref) -> bool:
    """Whether an object with these `texts` may be naming one in another namespace."""
    return f"{ref.namespace}/{ref.name}" in written or {ref.namespace, ref.name} <= written


def _values(value: object, skipped: frozenset[str] = frozenset()) -> Iterator[object]:
    pending = [value]
    while pending:
        yield (value := pending.pop())
        if isinstance(value, tuple):
            pending += value
        elif isinstance(value, msgspec.Struct):
            pending += (getattr(value, name) for name in value.__struct_fields__ if name not in skipped)
