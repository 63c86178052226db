"""What a policy targets, and which targets lie within which."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from isoline.api.foreign_policies import Targets, TargetSelector
from isoline.api.gateway.gateway import ListenerSet
from isoline.api.gateway.referencegrant import ReferenceGrant
from isoline.api.gateway.shared import EXPERIMENTAL_GROUP, GROUP
from isoline.api.isoline.policy_attachment import LISTENER_OWNERS
from isoline.api.kubernetes.core import NAMESPACE_NAME_LABEL
from isoline.api.schema.resource import Resource
from isoline.convert.envoy_gateway.draft import Draft, Target
from isoline.identity import Ref

THEIR_GROUP = "gateway.envoyproxy.io"
_GROUPS = (GROUP, EXPERIMENTAL_GROUP, "")


class Topology:
    def __init__(self, resources: Mapping[Ref, Resource]) -> None:
        self._resources = resources
        self._by_kind: dict[str, list[Resource]] = defaultdict(list)
        for ref in sorted(resources):
            self._by_kind[ref.kind].append(resources[ref])

    def targets(self, spec: Targets, draft: Draft) -> list[Target]:
        found = [
            Target(Ref(each.kind, draft.ref.namespace, each.name), each.section_name or "")
            for each in (spec.target_ref, *spec.target_refs)
            if each and each.group in _GROUPS
        ]
        for position, selector in enumerate(spec.target_selectors):
            draft.selectors.append(draft.origin.at("targetSelectors", position))
            found += map(Target, self._selected(selector, draft.ref))
        return list(dict.fromkeys(found))

    def _selected(self, selector: TargetSelector, policy: Ref) -> Iterator[Ref]:
        for each in self._by_kind[selector.kind] if selector.group in _GROUPS else ():
            if selector.matches(each.metadata.labels) and self._reaches(selector, policy, each.ref):
                yield each.ref

    def _reaches(self, selector: TargetSelector, policy: Ref, target: Ref) -> bool:
        allowed, is_local = selector.namespaces, target.namespace == policy.namespace
        if allowed.from_ == "Same":
            return is_local
        if allowed.from_ == "Selector":
            namespace = self._resources.get(Ref("Namespace", "", target.namespace))
            labels = {**(namespace.metadata.labels if namespace else {})}
            labels[NAMESPACE_NAME_LABEL] = target.namespace
            if not (allowed.selector and allowed.selector.matches(labels)):
                return False
        return is_local or any(
            isinstance(grant, ReferenceGrant)
            and grant.ref.namespace == target.namespace
            and any(
                (each.group, each.kind, each.namespace) == (THEIR_GROUP, policy.kind, policy.namespace)
                for each in grant.spec.from_
            )
            and any(
                each.kind == target.kind and each.name in (None, "", target.name) for each in grant.spec.to
            )
            for grant in self._by_kind[ReferenceGrant.kind]
        )

    def is_within(self, inner: Target, outer: Target) -> bool:
        """A route that is not in the input may be on any Gateway."""
        if inner.ref == outer.ref:
            return bool(inner.section) and not outer.section
        if outer.ref.kind not in LISTENER_OWNERS or inner.ref.kind == "Gateway":
            return False
        if (resource := self._resources.get(inner.ref)) is None:
            return inner.ref.kind not in LISTENER_OWNERS or outer == Target(
                outer.ref._replace(kind="Gateway")
            )
        if isinstance(resource, ListenerSet):
            parent = resource.spec.parent_ref
            return outer == Target(Ref("Gateway", parent.namespace or inner.ref.namespace, parent.name))
        parents = (
            Target(Ref(each.kind, each.namespace or inner.ref.namespace, each.name), each.section_name or "")
            for each in getattr(getattr(resource, "spec", None), "parent_refs", ())
        )
        return any(
            each == outer
            or (each.ref == outer.ref and not each.section)
            or (each.ref.kind in LISTENER_OWNERS and self.is_within(each, outer))
            for each in parents
        )

    def share_a_gateway(self, one: Target, other: Target) -> bool:
        """Errs towards yes."""
        first, second = self._gateways(one.ref), self._gateways(other.ref)
        return not first or not second or bool(first & second)

    def _gateways(self, ref: Ref) -> set[Ref]:
        if ref.kind == "Gateway":
            return {ref}
        gateways = (each.ref for each in self._by_kind["Gateway"])
        return {each for each in gateways if self.is_within(Target(ref), Target(each))}
