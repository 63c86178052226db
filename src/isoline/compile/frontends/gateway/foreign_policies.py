"""Which Gateways, listeners, routes and rules are targets of another product's policies."""

from collections.abc import Iterator
from typing import NamedTuple

from isoline.api.foreign_policies import FOREIGN_POLICIES, ForeignPolicy, TargetSelector
from isoline.api.gateway.shared import EXPERIMENTAL_GROUP, GROUP
from isoline.api.schema.resource import Resource
from isoline.compile.claims import grouped
from isoline.compile.findings import errors, warnings
from isoline.compile.front_end import Inputs
from isoline.identity import Ref
from isoline.incremental import Index
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, Report

UNSUPPORTED_PROTECTION = "UnsupportedProtection"
_GROUPS = (GROUP, EXPERIMENTAL_GROUP, "")


class PolicyTarget(Record, frozen=True):
    origin: Origin
    """The policy's entry for this target."""
    section: str | None
    protects: bool
    """Whether the policy has a protection, which closes the target. Any other policy is ignored."""

    def finding(self, target: Origin) -> Finding:
        message = f"is closed, because only another controller can enforce {self.origin.ref}"
        return Finding(target, "UnsupportedValue", message)


class _Entry(NamedTuple):
    policy_target: PolicyTarget
    selector: TargetSelector | None


class ForeignPolicies:
    def __init__(self, inputs: Inputs) -> None:
        graph, self._references = inputs.graph, inputs.references
        self._by_target: Index[Ref, tuple[_Entry, ...]] = Index(graph)
        """A selector's key has no name, and no namespace either if it selects in other namespaces."""
        for kind in FOREIGN_POLICIES:
            graph.group(inputs.objects.of(kind), lambda *each: grouped(_entries(*each)), into=self._by_target)
        self.in_use: Index[Ref, tuple[PolicyTarget, ...]] = Index(graph)
        """By policy, and then by object of ours: the policy's entries that target the object."""

    def targeting(self, resource: Resource) -> tuple[PolicyTarget, ...]:
        ref = resource.ref
        keys = ref, Ref(ref.kind, ref.namespace, ""), Ref(ref.kind, "", "")
        entries = (entry for key in keys for some in self._by_target.members(key) for entry in some)
        targets = (each.policy_target for each in entries if self._reaches(each, resource))
        return tuple(sorted(targets, key=repr))

    def _reaches(self, entry: _Entry, resource: Resource) -> bool:
        origin, selector, ref = entry.policy_target.origin, entry.selector, resource.ref
        if selector and not (
            selector.matches(resource.metadata.labels)
            and self._references.admits(selector.namespaces, origin.ref.namespace, ref.namespace)
        ):
            return False
        return self._references.refusal(origin, ref) is None

    def report(self, ref: Ref, policy: ForeignPolicy) -> Report | None:
        """Only a policy that applies to an object of ours gets a finding."""
        in_use = self.in_use.get(ref)
        if not in_use:
            return None
        first = min(in_use)
        names = f"{first} and {len(in_use) - 1} more" if len(in_use) > 1 else str(first)
        origin = in_use[first][0].origin
        if protections := policy.protections:
            message = f"closes {names}, because isoline cannot enforce {', '.join(protections)}"
            findings = errors([Finding(origin, UNSUPPORTED_PROTECTION, message)])
        else:
            message = f"is another controller's, and has no effect on {names}"
            findings = warnings([Finding(origin, "IgnoredPolicy", message)])
        return Report(generation=policy.metadata.generation, findings=findings)


def by_policy(policy_targets: tuple[PolicyTarget, ...]) -> Iterator[tuple[Ref, tuple[PolicyTarget, ...]]]:
    return ((each.origin.ref, (each,)) for each in policy_targets)


def _entries(ref: Ref, policy: ForeignPolicy) -> Iterator[tuple[Ref, _Entry]]:
    spec, origin, protects = policy.spec, Origin(ref, ("spec",)), bool(policy.protections)
    listed = ((origin.at("targetRefs", position), each) for position, each in enumerate(spec.target_refs))
    for here, target in ((origin.at("targetRef"), spec.target_ref), *listed):
        if target and target.name and target.group in _GROUPS:
            key = Ref(target.kind, target.namespace or ref.namespace, target.name)
            yield key, _Entry(PolicyTarget(here, target.section_name, protects), None)
    for position, selector in enumerate(spec.target_selectors):
        if selector.group in _GROUPS:
            key = Ref(selector.kind, ref.namespace if selector.namespaces.from_ == "Same" else "", "")
            yield key, _Entry(PolicyTarget(origin.at("targetSelectors", position), None, protects), selector)
