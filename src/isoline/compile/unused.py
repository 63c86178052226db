"""Grants and policies that nothing uses. Another controller's objects count as users."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from isoline.api.contour.delegation import TLSCertificateDelegation
from isoline.api.gateway.backends import BackendTLSPolicy, XBackendTrafficPolicy
from isoline.api.gateway.referencegrant import ReferenceGrant
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.kinds import BY_KIND, KINDS
from isoline.api.references import Role, attachments, references
from isoline.api.schema.resource import Resource
from isoline.compile.objects import Objects
from isoline.compile.settings import ContourSettings
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning
from isoline.model.tables import Model

_GATEWAY_KINDS = frozenset(name for name, kind in BY_KIND.items() if kind.group.startswith("gateway."))


class Unused:
    """Scans all objects, so only `check` may use it, never a stage of the compiler."""

    def __init__(self, resources: Mapping[Ref, Resource], settings: ContourSettings) -> None:
        self._resources = resources
        self._configured = (settings.fallback_certificate, settings.client_certificate)

    def findings(self, graph: Graph, objects: Objects, model: Model) -> list[Finding]:
        """Warnings for what no object refers to, once compiling without it has changed nothing."""
        valid = (each for each in self._resources.values() if not each.problems)
        candidates = [candidate for each in valid for candidate in self._candidates(each)]
        if not candidates:
            return []
        removals = _Removals(graph, objects, model, {origin.ref for origin, _ in candidates})
        found = [
            warning(origin, f"is unused: {message}")
            for origin, message in reversed(candidates)  # Last first, so that a removal shifts no position.
            if removals.changes_nothing(origin.ref, _without(objects.find(origin.ref), origin))
        ]
        removals.undo()
        return found

    def _candidates(self, resource: Resource) -> Iterator[tuple[Origin, str]]:
        origin = Origin(resource.ref, ("spec",))
        match resource:
            case ReferenceGrant() if not self._is_grant_used(resource):
                yield origin, "no object in `from` refers to one in `to`"
            case RoutePolicy() if resource.ref not in self._users and not resource.spec.target_refs:
                yield origin, "no rule names it in an ExtensionRef filter"
            case BackendTLSPolicy() | XBackendTrafficPolicy():
                for each in attachments(resource):
                    if each.ref in self._resources and not self._is_used_by_gateway_api(each.ref):
                        yield Origin(resource.ref, each.field), f"no Gateway API route leads to {each.ref}"
            case TLSCertificateDelegation():
                for position, entry in enumerate(resource.spec.delegations):
                    secret = Ref("Secret", resource.metadata.namespace, entry.secret_name)
                    if not self._is_delegation_used(secret, entry.target_namespaces):
                        yield origin.at("delegations", position), f"no target namespace uses {secret}"

    def _is_used_by_gateway_api(self, target: Ref) -> bool:
        return any(user.kind in _GATEWAY_KINDS for user in self._users.get(target, ()))

    def _is_grant_used(self, grant: ReferenceGrant) -> bool:
        for source in grant.spec.from_:
            if (source.group, source.kind) not in {(each.group, each.kind) for each in KINDS}:
                return True  # Its users are objects that we do not read.
            used = self._cross_namespace.get((source.kind, source.namespace, grant.metadata.namespace), ())
            if any((to.kind, to.name) in used for to in grant.spec.to):
                return True
        return False

    def _is_delegation_used(self, secret: Ref, namespaces: tuple[str, ...]) -> bool:
        users = {user.namespace for user in self._users.get(secret, ()) if user.kind not in _GATEWAY_KINDS}
        users.discard(secret.namespace)
        return secret in self._configured or bool(users if "*" in namespaces else users & set(namespaces))

    @functools.cached_property
    def _users(self) -> dict[Ref, set[Ref]]:
        """For each object, the objects that refer to it other than by attaching to it."""
        users = defaultdict(set)
        for ref, resource in self._resources.items():
            for each in references(resource):
                if each.role is not Role.ATTACHMENT:
                    users[each.ref].add(ref)
        return users

    @functools.cached_property
    def _cross_namespace(self) -> dict[tuple[str, str, str], set[tuple[str, str | None]]]:
        """The entries of `to` that are of use, by the user's kind and namespace and the grant's namespace."""
        found: dict[tuple[str, str, str], set[tuple[str, str | None]]] = defaultdict(set)
        for target, users in self._users.items():
            for kind, namespace, _ in users:
                if namespace != target.namespace and (kind in _GATEWAY_KINDS or kind == RoutePolicy.kind):
                    found[kind, namespace, target.namespace].update(
                        (target.kind, name) for name in (None, target.name)
                    )
        return found


def _without(resource: Resource | None, origin: Origin) -> Resource | None:
    """What is left of an object without the entry at `origin`, or without its whole spec."""
    match resource, origin.field:
        case TLSCertificateDelegation(spec=spec) as delegation, (_, _, int(at)):
            rest = spec.delegations[:at] + spec.delegations[at + 1 :]
            return replace(delegation, spec=replace(spec, delegations=rest))
        case BackendTLSPolicy() | XBackendTrafficPolicy() as policy, (_, _, int(at)):
            targets = policy.spec.target_refs[:at] + policy.spec.target_refs[at + 1 :]
            return replace(policy, spec=replace(policy.spec, target_refs=targets))
    return None


class _Removals:
    """Asks the compiler whether an object matters, by compiling without it.

    A removal without effect stays in force, so only one of two equivalent objects counts as unused.
    """

    def __init__(self, graph: Graph, objects: Objects, model: Model, ignored: Collection[Ref]) -> None:
        """A change in the report of an `ignored` object does not count as an effect."""
        self._graph, self._objects, self._ignored = graph, objects, ignored
        self._reports = model.reports.journal()
        tables = (each for each in vars(model).values() if isinstance(each, Table))
        self._served: list[set[Any]] = [each.journal() for each in tables if each is not model.reports]
        self._originals: dict[Ref, Resource | None] = {}

    def changes_nothing(self, ref: Ref, remainder: Resource | None) -> bool:
        """Replaces an object by `remainder`, or removes it. Restores the object if the model changes."""
        before = self._objects.find(ref)
        self._originals.setdefault(ref, before)
        for journal in (self._reports, *self._served):
            journal.clear()
        self._apply({ref: remainder})
        if any(self._served) or self._reports.difference(self._ignored):
            self._apply({ref: before})
            return False
        return True

    def undo(self) -> None:
        self._apply(self._originals)

    def _apply(self, changes: dict[Ref, Resource | None]) -> None:
        self._objects.apply(changes)
        self._graph.settle()
