"""Grants and policies that nothing uses. Another controller's objects count as users."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from isoline.api.contour.delegation import TLSCertificateDelegation
from isoline.api.gateway.backends import BackendTLSPolicy, XBackendTrafficPolicy
from isoline.api.gateway.referencegrant import ReferenceGrant
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.kinds import KINDS
from isoline.api.references import references
from isoline.api.schema.resource import Resource
from isoline.compile.objects import Objects
from isoline.compile.settings import ContourSettings
from isoline.compile.unused import mentions
from isoline.compile.unused.removal import Removals
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning
from isoline.model.tables import Model

_NAME_SECRETS_IN_TEXT = ("HTTPProxy", "Ingress", "ExtensionService", RoutePolicy.kind)


class Unused:
    """Reads all objects, so it is for `check` and never for a stage of the compiler."""

    def __init__(self, resources: Mapping[Ref, Resource], settings: ContourSettings) -> None:
        self._resources = resources
        self._configured = (settings.fallback_certificate, settings.client_certificate)

    def findings(self, graph: Graph, objects: Objects, model: Model) -> list[Finding]:
        """What no object seems to name, and the compiler can in fact do without."""
        valid = (each for each in self._resources.values() if not each.problems)
        suspects = [complaint for each in valid for complaint in self._complaints(each)]
        if not suspects:
            return []
        removals = Removals(graph, objects, model, {origin.ref for origin, _ in suspects})
        found = [
            warning(origin, f"is unused: {message}")
            for origin, message in reversed(suspects)  # So that a removal moves no entry that is yet to come.
            if removals.changes_nothing(origin.ref, _without(objects.find(origin.ref), origin))
        ]
        removals.undo()
        return found

    def _complaints(self, resource: Resource) -> Iterator[tuple[Origin, str]]:
        origin = Origin(resource.ref, ("spec",))
        match resource:
            case ReferenceGrant() if not self._is_grant_used(resource):
                yield origin, "no object in `from` refers to one in `to`"
            case RoutePolicy() if resource.ref not in self._users:
                yield origin, "no rule names it in an ExtensionRef filter"
            case BackendTLSPolicy() | XBackendTrafficPolicy():
                namespace = resource.metadata.namespace
                for position, each in enumerate(resource.spec.target_refs):
                    target = Ref(each.kind, namespace, each.name)
                    if target in self._resources and target not in self._users:
                        yield origin.at("targetRefs", position), f"no Gateway API route leads to {target}"
            case TLSCertificateDelegation():
                for position, entry in enumerate(resource.spec.delegations):
                    secret = Ref("Secret", resource.metadata.namespace, entry.secret_name)
                    if not self._is_secret_used(secret, entry.target_namespaces):
                        yield origin.at("delegations", position), f"no target namespace uses {secret}"

    def _is_grant_used(self, grant: ReferenceGrant) -> bool:
        for source in grant.spec.from_:
            if (source.group, source.kind) not in {(each.group, each.kind) for each in KINDS}:
                return True  # Its users are objects that we do not read.
            used = self._across.get((source.kind, source.namespace, grant.metadata.namespace), ())
            if any(
                to.kind == ref.kind and to.name in (None, ref.name) for ref in used for to in grant.spec.to
            ):
                return True
        return False

    def _is_secret_used(self, secret: Ref, namespaces: tuple[str, ...]) -> bool:
        return secret in self._configured or any(
            mentions.may_name(written, secret)
            for namespace, written in self._texts.items()
            if namespace != secret.namespace and (namespace in namespaces or "*" in namespaces)
        )

    @functools.cached_property
    def _users(self) -> dict[Ref, set[tuple[str, str]]]:
        """By target: the kinds and namespaces of the objects that use it."""
        users = defaultdict(set)
        for ref, resource in self._resources.items():
            targets = [*mentions.used_objects(resource)] if resource.group.startswith("gateway.") else []
            if resource.group == RoutePolicy.group:
                targets += (each.ref for each in references(resource))
            for target in targets:
                users[target].add((ref.kind, ref.namespace))
        return users

    @functools.cached_property
    def _across(self) -> dict[tuple[str, str, str], list[Ref]]:
        """By the user's kind and namespace, and the other namespace: what is used there."""
        across = defaultdict(list)
        for target, users in self._users.items():
            for kind, namespace in users:
                if namespace != target.namespace:
                    across[kind, namespace, target.namespace].append(target)
        return across

    @functools.cached_property
    def _texts(self) -> dict[str, set[str]]:
        by_namespace: dict[str, set[str]] = defaultdict(set)
        for ref, resource in self._resources.items():
            if ref.kind in _NAME_SECRETS_IN_TEXT:
                by_namespace[ref.namespace] |= mentions.texts(resource)
        return by_namespace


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
