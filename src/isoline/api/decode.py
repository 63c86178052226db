"""Documents to records. Bad content never raises: it ends up in the record's `problems`."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypedDict, TypeVar

import msgspec
from msgspec.structs import replace

from isoline.api.kinds import BY_KIND, KINDS
from isoline.api.schema.declarations import EMPTY, FrozenMap
from isoline.api.schema.reading import ADMITTED, fields_of, record_reader
from isoline.api.schema.resource import ObjectMeta, Problem, Resource
from isoline.api.schema.spelling import nearest

R = TypeVar("R", bound=Resource)

_split_json = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_parse_json = msgspec.json.Decoder().decode
_READ_METADATA = {field.key: Any for field in fields_of(ObjectMeta, ADMITTED)}
_parse_metadata = msgspec.json.Decoder(TypedDict("Metadata", _READ_METADATA, total=False)).decode  # type: ignore[operator]
"""Skips the other fields, such as `managedFields`, which is most of a small object."""


def decode(document: object, found: Iterable[Problem] = ()) -> Resource | None:
    """Decode a parsed manifest, or return `None` if it is not one of our kinds.

    `found` are problems that the parser saw. An object that was evidently meant to be ours, but
    whose `apiVersion` or `kind` is wrong, is decoded with a problem on that field.
    """
    if not isinstance(document, dict) or not isinstance(kind := document.get("kind"), str):
        return None
    api_version = document.get("apiVersion")
    identity = _identify(api_version if isinstance(api_version, str) else "", kind)
    if identity is None:
        return None
    cls, version, problems = identity
    return _read(cls, document, version, version, [*problems, *found])


def decode_json(cls: type[R], raw: bytes | msgspec.Raw) -> R:
    """Decode an object from an API server. The items of a list need no `apiVersion` or `kind`."""
    try:
        parts = _split_json(raw)
        status, metadata = parts.pop("status", None), parts.pop("metadata", None)
        document = {} if metadata is None else {"metadata": _parse_metadata(metadata)}
        for key, part in parts.items():
            document[key] = _parse_json(part)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return _read(cls, {}, cls.versions[0], ADMITTED, [Problem((), "must be a JSON object")])
    version = str(document.get("apiVersion")).rpartition("/")[2]
    resource = _read(cls, document, version if version in cls.versions else cls.versions[0], ADMITTED, [])
    return resource if status is None else resource.with_status(bytes(status))


def _read(cls: type[R], document: dict[str, Any], version: str, rules: str, problems: list[Problem]) -> R:
    document = {**document, "apiVersion": _api_version(cls, version)}
    metadata = document.get("metadata")
    if isinstance(metadata, dict) and (not cls.namespaced or metadata.get("namespace") == ""):
        # Helm charts write an empty namespace, or one on a cluster-scoped object. kubectl ignores both.
        document["metadata"] = {**metadata, "namespace": None}
    resource: R = record_reader(cls, rules)(document, (), problems)
    kept = resource.metadata
    if kept.labels is not EMPTY or kept.annotations is not EMPTY or not cls.namespaced:
        kept = replace(
            kept,
            namespace=kept.namespace if cls.namespaced else "",
            labels=_keep(kept.labels, cls.keeps_label),
            annotations=_keep(kept.annotations, cls.keeps_annotation),
        )
    return replace(resource, metadata=kept, problems=tuple(problems))


def _keep(entries: FrozenMap[str], keeps: Callable[[str], bool]) -> FrozenMap[str]:
    if not entries:
        return EMPTY
    return FrozenMap({key: value for key, value in entries.items() if keeps(key)}) or EMPTY


@functools.cache
def _api_version(cls: type[Resource], version: str) -> str:
    return cls.group_version(version)


@functools.lru_cache(maxsize=256)
def _identify(api_version: str, kind: str) -> tuple[type[Resource], str, tuple[Problem, ...]] | None:
    """Find the record, the version to read it as, and what is wrong with these two fields."""
    group, _, version = api_version.rpartition("/")
    problems = []
    cls = BY_KIND.get(kind)
    if cls is None:
        candidates = [other.kind for other in KINDS if _is_same_family(group, other.group)]
        if (meant := nearest(kind, candidates)) is None:
            return None
        cls = BY_KIND[meant]
        message = f"{api_version} has no kind {kind} that we read"
        problems.append(Problem(("kind",), message, suggestion=meant))
    elif not _could_mean(group, cls.group):
        return None
    if group != cls.group or version not in cls.versions:
        served = " or ".join(map(cls.group_version, cls.versions))
        message = f"must be {served} for {cls.kind}"
        problems.append(Problem(("apiVersion",), message, suggestion=cls.group_version()))
        version = cls.versions[0]
    return cls, version, tuple(problems)


def _is_same_family(group: str, ours: str) -> bool:
    """Kinds move from an `x-k8s.io` group to its `k8s.io` twin as they mature."""
    return group.replace(".x-k8s.io", ".k8s.io") == ours.replace(".x-k8s.io", ".k8s.io")


def _could_mean(group: str, ours: str) -> bool:
    """Other projects reuse our kinds' names, but only in groups of their own."""
    is_reserved = "." not in group or group.endswith(".k8s.io")
    return group == ours or is_reserved or nearest(group, [ours]) is not None
