"""Manifests as plain data."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from isoline.api.kinds import BY_KIND
from isoline.api.kubernetes.core import NAMESPACE_NAME_LABEL
from isoline.identity import Ref

T = TypeVar("T")
Document = dict[str, Any]

_UNITS = (("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1))


def manifest(ref: Ref, spec: Document, **metadata: Any) -> Document:
    return {
        "apiVersion": BY_KIND[ref.kind].group_version(),
        "kind": ref.kind,
        "metadata": fields(name=ref.name, namespace=ref.namespace, **metadata),
        "spec": spec,
    }


def fields(**values: Any) -> Document:
    """A mapping of the values that are neither None nor empty."""
    return {key: value for key, value in values.items() if value not in (None, "", [], {})}


def written(value: Any) -> Any:
    """A record as it would be in a manifest, without its defaults."""
    if isinstance(value, msgspec.Struct):
        return {
            field.encode_name: written(each)
            for field in msgspec.structs.fields(value)
            if (each := getattr(value, field.name)) != field.default
        }
    if isinstance(value, tuple):
        return [*map(written, value)]
    return dict(value) if isinstance(value, dict) else value


def duration(seconds: float) -> str:
    rest, text = round(seconds * 1000), ""
    for unit, size in _UNITS:
        count, rest = divmod(rest, size)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def only_namespaces(names: Iterable[str]) -> Document:
    test = {"key": NAMESPACE_NAME_LABEL, "operator": "In", "values": sorted(set(names))}
    return {"from": "Selector", "selector": {"matchExpressions": [test]}}


def in_batches(items: Sequence[T], size: int) -> Iterator[list[T]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))
