"""New manifests as plain data, with their names and the ReferenceGrants that they need."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from isoline.api.gateway.referencegrant import ReferenceGrant
from isoline.api.kinds import BY_KIND
from isoline.api.kubernetes.core import NAMESPACE_NAME_LABEL
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.reports import warning

T = TypeVar("T")
Document = dict[str, Any]

_UNITS = (("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1))

_LONGEST_STEM = 240

_MAX_TARGETS = 16


class UnconvertibleError(Exception):
    """Gateway API cannot express a setting that the host must not be served without."""

    def __init__(self, origin: Origin, message: str) -> None:
        super().__init__(message)
        self.finding = warning(origin, message)


def manifest(ref: Ref, spec: Document | None, **metadata: Any) -> Document:
    metadata = fields(name=ref.name, namespace=ref.namespace, **metadata)
    return fields(apiVersion=BY_KIND[ref.kind].group_version(), kind=ref.kind, metadata=metadata, spec=spec)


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


def as_name(hostname: str) -> str:
    return hostname.replace("*", "wildcard")


class Names:
    """Hands out unused names, adding a number where one is taken."""

    def __init__(self, taken: Iterable[Ref]) -> None:
        self._taken = set(taken)

    def take(self, wanted: Ref) -> Ref:
        stem = wanted.name[:_LONGEST_STEM].rstrip("-.")
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        ref = next(ref for name in names if (ref := wanted._replace(name=name)) not in self._taken)
        self._taken.add(ref)
        return ref


class Grants:
    """ReferenceGrants, each as narrow as it can be."""

    def __init__(self) -> None:
        self._targets: dict[tuple[str, str, str], set[Ref]] = defaultdict(set)

    def reference(self, user: Ref, kind: str, written: Document) -> Document:
        """Drops the namespace of a local reference. For any other, records that `user` needs a grant."""
        target = Ref(kind, written["namespace"], written["name"])
        if target.namespace == user.namespace:
            return {key: value for key, value in written.items() if key != "namespace"}
        self._targets[target.namespace, user.kind, user.namespace].add(target)
        return written

    def manifests(self, names: Names) -> Iterator[tuple[Ref, Document]]:
        for (namespace, kind, other), targets in sorted(self._targets.items()):
            for some in in_batches(sorted(targets), _MAX_TARGETS):
                to = [{"group": BY_KIND[one.kind].group, "kind": one.kind, "name": one.name} for one in some]
                spec = {"from": [{"group": BY_KIND[kind].group, "kind": kind, "namespace": other}], "to": to}
                ref = names.take(Ref(ReferenceGrant.kind, namespace, f"{kind.lower()}-in-{other}"))
                yield ref, manifest(ref, spec)
