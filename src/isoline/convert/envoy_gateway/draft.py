"""What one policy becomes, field by field."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from isoline.api.schema.resource import Resource
from isoline.convert.envoy_gateway.reading import Fields
from isoline.convert.manifests import Document, Names
from isoline.identity import Ref
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning


class Target(NamedTuple):
    ref: Ref
    section: str = ""

    def __str__(self) -> str:
        return f"{self.ref} ({self.section})" if self.section else str(self.ref)


@dataclass(frozen=True)
class Given:
    resources: Mapping[Ref, Resource]
    documents: Mapping[Ref, Document]
    """Has no Secret of a cluster."""
    names: Names


@dataclass(eq=False)
class Draft:
    ref: Ref
    given: Given
    targets: list[Target] = field(default_factory=list)
    selectors: list[Origin] = field(default_factory=list)
    merges: bool = False
    """Whether it adds to an outer policy of its kind. Otherwise it replaces that."""
    spec: Document = field(default_factory=dict)
    """Of the RoutePolicy, without targets."""
    sources: dict[str, tuple[Origin, bool]] = field(default_factory=dict)
    """By key of `spec`: the field that it came from, and whether that is a protection."""
    client_address: Document = field(default_factory=dict)
    objects: dict[Ref, Document] = field(default_factory=dict)
    """New and changed objects that `spec` needs."""
    warnings: list[Finding] = field(default_factory=list)
    obstacles: list[Finding] = field(default_factory=list)
    """Protections that cannot be carried. With any, the policy stays and its targets are closed."""

    @property
    def origin(self) -> Origin:
        return Origin(self.ref, ("spec",))

    @property
    def protects(self) -> bool:
        return bool(self.obstacles) or any(protects for _, protects in self.sources.values())

    def warn(self, origin: Origin, message: str) -> None:
        self.warnings.append(warning(origin, message))

    def lose(self, finding: Finding, protects: bool) -> None:
        (self.obstacles if protects else self.warnings).append(finding)

    def new_ref(self, kind: str, suffix: str) -> Ref:
        return self.given.names.take(Ref(kind, self.ref.namespace, f"{self.ref.name}-{suffix}"))


class Carrier(NamedTuple):
    carry: Callable[[Fields, Draft], Document]
    """From the mapping that holds the field, to fields of a RoutePolicy."""
    protects: bool = False
