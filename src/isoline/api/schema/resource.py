"""What every kind of object has."""

import functools
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Self

from msgspec.structs import replace

from isoline.api.schema.declarations import (
    EMPTY,
    FrozenMap,
    Length,
    Problem,
    ProblemKind,
    Range,
    Record,
    Violation,
)
from isoline.api.schema.names import DNS_NAME, DNSLabel
from isoline.identity import Ref

__all__ = ["ObjectMeta", "Problem", "ProblemKind", "Resource"]

_ref = functools.lru_cache(maxsize=64)(Ref)  # One copy for all that a stage builds from an object.


class ObjectMeta(Record, frozen=True, kw_only=True):
    """Holds nothing that a status write changes, so that such a write yields an equal record."""

    name: Annotated[str, Length(1, 253), DNS_NAME]
    namespace: DNSLabel = "default"
    generation: Annotated[int, Range(0, 2**63 - 1)] = 1
    creation_timestamp: str | None = None
    """In UTC and whole seconds, so that text order is time order."""
    uid: str = ""
    labels: FrozenMap[str] = EMPTY
    annotations: FrozenMap[str] = EMPTY

    ignored = frozenset(
        {"resourceVersion", "managedFields", "ownerReferences", "finalizers", "generateName", "selfLink"}
        | {"deletionTimestamp", "deletionGracePeriodSeconds", "clusterName"}
    )

    def check(self) -> Iterator[Violation]:
        if self.creation_timestamp is not None and _in_utc(self.creation_timestamp) is None:
            yield ("creationTimestamp",), "must be a time such as 2025-01-31T12:00:00Z"

    def normalized(self) -> Self:
        if self.creation_timestamp is None:
            return self
        return replace(self, creation_timestamp=_in_utc(self.creation_timestamp))


@functools.lru_cache(maxsize=64)
def _in_utc(text: str) -> str | None:
    try:
        time = datetime.fromisoformat(text)
        if time.tzinfo is None:
            return None
        return time.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    except (ValueError, OverflowError):
        return None


class Resource(Record, frozen=True, kw_only=True):
    """A whole object. One with `problems` holds whatever could be read of it."""

    kind: ClassVar[str]
    """The name of the class."""
    group: ClassVar[str]
    versions: ClassVar[tuple[str, ...]]
    """The served versions, the preferred one first."""
    plural: ClassVar[str]
    namespaced: ClassVar[bool] = True
    kept_labels: ClassVar[tuple[str, ...]] = ()
    """Prefixes of the keys to keep; the empty prefix keeps all."""
    kept_annotations: ClassVar[tuple[str, ...]] = ()

    api_version: str = ""
    metadata: ObjectMeta
    problems: tuple[Problem, ...] = ()

    ignored = frozenset({"kind", "status"})
    derived = frozenset({"problems"})

    def __init_subclass__(cls) -> None:
        cls.kind = cls.__name__

    @classmethod
    def keeps_annotation(cls, key: str) -> bool:
        return key.startswith(cls.kept_annotations)

    @classmethod
    def keeps_label(cls, key: str) -> bool:
        return key.startswith(cls.kept_labels)

    def with_status(self, status: bytes) -> Self:
        """Add what a cluster's `status`, as JSON, decides. In most kinds it decides nothing."""
        return self

    @property
    def ref(self) -> Ref:
        return _ref(self.kind, self.metadata.namespace, self.metadata.name)

    @classmethod
    def group_version(cls, version: str | None = None) -> str:
        """The `apiVersion` for a version, by default the preferred one."""
        return f"{cls.group}/{version or cls.versions[0]}".removeprefix("/")
