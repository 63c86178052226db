"""The protocol of a front end, which turns the objects of one API into claims and reports on them."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

from isoline.api.schema.resource import Resource
from isoline.compile.claims import Claims
from isoline.compile.default_gateway.attachment import DefaultGateway
from isoline.compile.default_gateway.ingress_classes import IngressClasses
from isoline.compile.merge.merge import Merge
from isoline.compile.objects import Objects
from isoline.compile.resolve.annotated_services import Backends
from isoline.compile.resolve.certificate_delegations import Secrets
from isoline.compile.resolve.certificates import Certificates
from isoline.compile.resolve.extension_services import Extensions
from isoline.compile.resolve.reference_grants import References
from isoline.compile.resolve.resolvers import Resolvers
from isoline.compile.resolve.services import Endpoints, Services
from isoline.compile.settings import CompileSettings
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.reports import Report

Kinds = tuple[type[Resource], ...]
Reporter = Callable[[Ref, Any], Report | None]
Reporters = Mapping[Table[Ref, Any], Reporter]
"""Tables of objects, each with the function that reports on one of its entries."""


class Inputs:
    """What the stages of every front end are built from."""

    def __init__(self, graph: Graph, objects: Objects, settings: CompileSettings) -> None:
        self.graph, self.objects, self.settings = graph, objects, settings
        self.claims = Claims(graph)
        self.endpoints = Endpoints(objects)
        self.certificates = Certificates(graph, objects, settings)
        services = Services(objects, self.endpoints, settings)
        secrets = Secrets(graph, objects, self.certificates)
        self.backends = Backends(objects, services, secrets, settings.contour)
        extensions = Extensions(graph, objects, self.backends, settings, self.claims.reports)
        self.resolvers = Resolvers(services, secrets, extensions, settings.contour)
        self.references = References(graph, objects, self.certificates)
        self.ingress_classes = IngressClasses(graph, objects, settings)

    @cached_property
    def default_gateway(self) -> DefaultGateway:
        """Made on first use, so that its stages come after those that claim the Gateway's listeners."""
        return DefaultGateway(self.graph, self.objects, self.settings, self.claims)


class Target(NamedTuple):
    """Where an object asks to be served."""

    parent: Ref
    """A Gateway, or a route that delegates to the object."""
    hostnames: Iterable[str] = ()
    """Empty means any."""


class FrontEnd(Protocol):
    kinds: ClassVar[Kinds]
    """The kinds that it reports on. Kinds that no front end lists get a report of their syntax alone."""

    def __init__(self, inputs: Inputs) -> None:
        """Adds the stages that write claims."""

    def after_merge(self, merge: Merge) -> Reporters:
        """Adds the stages that read the merge. If front ends give one table, the first report counts."""

    @staticmethod
    def targets(resource: Resource, objects: Objects, default_gateway: Ref) -> list[Target] | None:
        """What an object of its `kinds` affects, for when a bug keeps it from compiling. None is anything.

        This must read the objects as they were written, and no stage's result.
        """
