"""Converts policy by policy. One whose protection cannot be carried stays, and its targets are closed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from isoline.analyze.explain.causes import errors_of
from isoline.api.decode import decode
from isoline.api.foreign_policies import ForeignPolicy, SecurityPolicy, Targets
from isoline.api.gateway.shared import GROUP
from isoline.api.isoline.policy_attachment import LISTENER_OWNERS, TARGET_KINDS
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.schema.resource import Resource
from isoline.compile.compiler import compiled
from isoline.compile.settings import CompileSettings
from isoline.convert.envoy_gateway import backend_traffic, client_traffic, security
from isoline.convert.envoy_gateway.draft import Carrier, Draft, Given, Target
from isoline.convert.envoy_gateway.reading import Fields
from isoline.convert.envoy_gateway.targets import THEIR_GROUP, Topology
from isoline.convert.manifests import Document, Names, UnconvertibleError, fields, in_batches, manifest
from isoline.convert.sources import absent_services
from isoline.identity import Ref, format_field
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning

_CARRIERS = {
    "SecurityPolicy": security.CARRIERS,
    "BackendTrafficPolicy": backend_traffic.CARRIERS,
    "ClientTrafficPolicy": client_traffic.CARRIERS,
}
KINDS = tuple(_CARRIERS)

_ROUTE_KINDS = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")
_ONLY_FOR_ROUTES = ("loadBalancerPolicy", "slowStartPolicy", "healthCheckPolicy")
_CLOSED = {"directResponsePolicy": {"statusCode": 500}}
_MAX_TARGETS, _MAX_EXCEPTIONS = 16, 1024


@dataclass(frozen=True)
class PolicyConversion:
    documents: dict[Ref, Document] = field(default_factory=dict)
    """New objects, and changed ones."""
    replaced: list[Ref] = field(default_factory=list)
    kept: dict[Ref, list[Finding]] = field(default_factory=dict)
    """The policies that stay, with the reasons."""
    warnings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def applied_to(self, resources: Mapping[Ref, Resource]) -> dict[Ref, Resource]:
        gone = set(self.replaced)
        after = {ref: each for ref, each in resources.items() if ref not in gone}
        for ref, document in self.documents.items():
            new = _decoded(document)
            after[ref] = replace(new, metadata=after[ref].metadata) if ref in after else new
        return after


def policy_ref(document: Document) -> Ref | None:
    """Set if the manifest is one of the policies."""
    metadata, group = document.get("metadata"), str(document.get("apiVersion")).partition("/")[0]
    if group == THEIR_GROUP and document.get("kind") in KINDS and isinstance(metadata, dict):
        return Ref(document["kind"], str(metadata.get("namespace") or "default"), str(metadata.get("name")))
    return None


def convert(
    resources: Mapping[Ref, Resource], documents: Mapping[Ref, Document], settings: CompileSettings
) -> PolicyConversion:
    refs = sorted(ref for ref in documents if ref.kind in KINDS)
    if not refs:
        return PolicyConversion()
    return _Converter(Given(resources, documents, Names(resources)), settings).run(refs)


def _decoded(document: Document) -> Resource:
    resource = decode(document)
    assert resource
    return resource


class _Converter:
    def __init__(self, given: Given, settings: CompileSettings) -> None:
        self._given, self._settings, self._topology = given, settings, Topology(given.resources)
        self._result = PolicyConversion()
        self._attached: dict[str, list[tuple[Target, Draft]]] = defaultdict(list)
        """By kind of policy."""
        self._on_object: dict[tuple[str, Ref], list[tuple[Target, Draft]]] = defaultdict(list)
        self._on_listeners: dict[str, list[tuple[Target, Draft]]] = defaultdict(list)
        self._awaited: set[Draft] = set()
        """The ClientTrafficPolicies that hold back an address list. A second run must see them too."""
        self._unknown_addresses: list[tuple[Target, Draft]] = []
        """Where the client's address is found in a way that is not carried."""

    def run(self, refs: list[Ref]) -> PolicyConversion:
        drafts = [self._read(ref) for ref in refs]
        for draft in drafts:
            for target in draft.targets:
                self._attached[draft.ref.kind].append((target, draft))
                self._on_object[draft.ref.kind, target.ref].append((target, draft))
                if target.ref.kind in LISTENER_OWNERS:
                    self._on_listeners[draft.ref.kind].append((target, draft))
        self._validate(drafts)
        for draft in drafts:
            self._place_client_address(draft)
        for draft in drafts:
            self._check_targets(draft)
        for draft in drafts:
            self._write(draft)
        self._note_handover(drafts)
        return self._result

    def _note_handover(self, drafts: list[Draft]) -> None:
        if any(draft.protects and not draft.obstacles for draft in drafts):
            note = "Envoy Gateway enforces no RoutePolicy, so delete its policies only once it serves nothing"
            self._result.notes.append(note)

    def _read(self, ref: Ref) -> Draft:
        draft, document = Draft(ref, self._given), self._given.documents[ref]
        # All three kinds name their targets alike.
        as_known = _decoded(document | {"kind": SecurityPolicy.kind})
        assert isinstance(as_known, SecurityPolicy)
        draft.targets = self._topology.targets(as_known.spec, draft)
        for each in as_known.problems:
            if each.field[:1] != ("spec",) or (
                each.field[1:2] and each.field[1] in Targets.read_despite_errors
            ):
                draft.obstacles.append(warning(Origin(ref, each.field), each.message))
        try:
            spec = Fields(draft.origin, document.get("spec"))
        except UnconvertibleError as error:
            draft.obstacles.append(error.finding)
            return draft
        is_on_routes = all(each.ref.kind in _ROUTE_KINDS for each in draft.targets)
        draft.merges = is_on_routes and spec.raw("mergeType") not in (None, "Replace")
        for key in spec:
            if key not in Targets.read_despite_errors:
                unknown = Carrier(lambda *_: {}, protects=ref.kind == SecurityPolicy.kind)
                self._carry(spec, key, _CARRIERS[ref.kind].get(key, unknown), draft)
        return draft

    def _carry(self, spec: Fields, key: str, carrier: Carrier, draft: Draft) -> None:
        try:
            carried = carrier.carry(spec, draft)
        except UnconvertibleError as error:
            found = error.finding
            message = found.message if carrier.protects else f"{found.message}; {key} is left out"
            losses = [warning(found.origin, message)]
        else:
            draft.spec |= carried
            draft.sources |= dict.fromkeys(carried, (spec.origin.at(key), carrier.protects))
            losses = [warning(each, _no_counterpart(each)) for each in spec.unread(key)]
        for each in losses:
            draft.lose(each, carrier.protects)
        if losses and key in client_traffic.ADDRESS_FIELDS:
            self._lose_client_address(draft)

    def _lose_client_address(self, draft: Draft) -> None:
        draft.client_address.clear()
        self._unknown_addresses += ((target, draft) for target in draft.targets)

    def _validate(self, drafts: list[Draft]) -> None:
        """Has the compiler judge each new field by itself, so that one error hides no other."""
        kinds = ("Secret", "ConfigMap", "Service")
        resources = {ref: each for ref, each in self._given.resources.items() if ref.kind in kinds}
        trials: dict[Ref, tuple[Draft, str]] = {}
        for draft in drafts:
            resources |= {ref: _decoded(each) for ref, each in draft.objects.items()}
            for key, value in draft.spec.items():
                ref = Ref(RoutePolicy.kind, draft.ref.namespace, f"trial-{len(trials)}")
                resources[ref], trials[ref] = _decoded(manifest(ref, {key: value})), (draft, key)
        if self._settings.from_files:
            resources |= absent_services(resources)
        model = compiled(resources, self._settings)
        for ref, (draft, key) in trials.items():
            origin, protects = draft.sources[key]
            for error in errors_of(model, ref):
                where = format_field(error.origin.field[1:])
                draft.lose(warning(origin, f"would be invalid as {where}: {error.message}"), protects)
                draft.spec.pop(key, None)

    def _place_client_address(self, draft: Draft) -> None:
        """It is a setting of a whole Gateway here."""
        if not draft.client_address or any(draft is each for _, each in self._unknown_addresses):
            return
        made: dict[Ref, Document] = {}
        for target in draft.targets:
            resource = self._given.resources.get(target.ref)
            gateway = self._given.documents.get(target.ref, {}) if resource and not resource.problems else {}
            spec = gateway.get("spec") or {}
            infrastructure = spec.get("infrastructure") or {}
            ref = self._given.names.take(target.ref._replace(kind="GatewayParameters"))
            made[ref] = manifest(ref, {"clientAddressPolicy": dict(draft.client_address)})
            if target.ref.kind != "Gateway" or target.section or not spec:
                reason = f"{target} is not a whole, valid Gateway of the input"
            elif any(
                other is not draft and (each == target or self._topology.is_within(each, target))
                for each, other in self._attached[draft.ref.kind]
            ):
                reason = f"{target} has another ClientTrafficPolicy"
            elif self._has_client_address(target.ref, draft.client_address):
                del made[ref]
                continue
            elif "parametersRef" in infrastructure:
                reason = f"{target} has a parametersRef already"
            elif problems := _decoded(made[ref]).problems:
                reason = f"{format_field(problems[0].field[1:])} {problems[0].message}"
            else:
                parameters = {"group": RoutePolicy.group, "kind": ref.kind, "name": ref.name}
                changed = spec | {"infrastructure": infrastructure | {"parametersRef": parameters}}
                made[target.ref] = gateway | {"spec": changed}
                continue
            message = f"loses how the client's address is found, since {reason}"
            draft.warn(draft.origin, f"{message}; set clientAddressPolicy in GatewayParameters")
            self._lose_client_address(draft)
            return
        self._result.documents.update(made)

    def _has_client_address(self, ref: Ref, wanted: Document) -> bool:
        documents = self._given.documents
        named = (documents[ref]["spec"].get("infrastructure") or {}).get("parametersRef") or {}
        parameters = documents.get(Ref(str(named.get("kind")), ref.namespace, str(named.get("name"))), {})
        return bool((parameters.get("spec") or {}).get("clientAddressPolicy") == wanted)

    def _check_targets(self, draft: Draft) -> None:
        def refuse(message: str) -> None:
            draft.lose(warning(draft.origin, message), draft.protects)

        is_security = draft.ref.kind == SecurityPolicy.kind
        if not draft.targets:
            refuse("targets nothing in the input")
        for origin in draft.selectors:
            message = "can only become a fixed list, which would miss whatever is labelled later"
            draft.lose(warning(origin, message), draft.protects)
        for target in draft.targets:
            if target.ref.kind not in TARGET_KINDS:
                message = f"targets {target}, which a RoutePolicy cannot"
                draft.lose(warning(draft.origin, message), is_security and draft.protects)
            elif is_security and target.ref.namespace != draft.ref.namespace:
                refuse(f"selects {target}, and a RoutePolicy reaches no other namespace")
            if len(self._overriding(target, draft)) > _MAX_EXCEPTIONS:
                draft.obstacles.append(warning(draft.origin, f"needs over {_MAX_EXCEPTIONS} exceptions"))
            nearby = self._on_object[draft.ref.kind, target.ref] + self._on_listeners[draft.ref.kind]
            for each, other in nearby:
                if each == target and other is not draft:
                    draft.warn(draft.origin, f"shares {target} with {other.ref}: both now apply")
                elif draft.merges and self._topology.is_within(target, each):
                    if each.ref == target.ref and not other.merges:
                        message = f"merges with a Gateway's policy, which {other.ref} lifts from the route"
                        draft.obstacles.append(warning(draft.origin.at("mergeType"), message))
                    elif both := [key for key in draft.spec if key in other.spec and draft.sources[key][1]]:
                        message = f"now adds to {other.ref}: a request must pass {', '.join(both)} of both"
                        draft.warn(draft.origin.at("mergeType"), message)
            if draft.spec.keys() & {"ipAllowPolicy", "ipDenyPolicy"}:
                for each, other in self._unknown_addresses:
                    if self._topology.share_a_gateway(target, each):
                        self._awaited.add(other)
                        refuse(f"tests the client's address, and the way {other.ref} finds it is not carried")

    def _overriding(self, outer: Target, draft: Draft) -> list[tuple[Target, Draft]]:
        """Only a policy that is carried lifts another, so that nothing falls between the two."""
        if outer.ref.kind not in TARGET_KINDS:
            return []
        kind, has_listeners = draft.ref.kind, outer.ref.kind in LISTENER_OWNERS
        return [
            (inner, other)
            for inner, other in (self._attached[kind] if has_listeners else self._on_object[kind, outer.ref])
            if not (other.merges or other.obstacles) and inner.ref.kind in TARGET_KINDS
            if draft.ref.kind != SecurityPolicy.kind or inner.ref.namespace == other.ref.namespace
            if self._topology.is_within(inner, outer)
        ]

    def _write(self, draft: Draft) -> None:
        result = self._result
        if not draft.obstacles:
            if draft in self._awaited:
                reason = "has no effect; delete it once clientAddressPolicy does its work, and convert again"
                result.kept[draft.ref] = [warning(Origin(draft.ref), reason)]
            else:
                result.replaced.append(draft.ref)
            result.documents.update(draft.objects)
            self._attach(draft, draft.ref.name, draft.spec)
            result.warnings.extend(dict.fromkeys(draft.warnings))
            return
        resource = self._given.resources.get(draft.ref)
        if isinstance(resource, ForeignPolicy) and resource.protections:
            outcome = "keeps its targets closed; write a RoutePolicy for them before you delete it"
        elif made := self._attach(draft, f"{draft.ref.name}-closed", _CLOSED):
            outcome = f"has its targets closed by {', '.join(map(str, made))}; put the protection there"
        else:
            outcome = "has no effect"
        result.kept[draft.ref] = [*dict.fromkeys(draft.obstacles), warning(Origin(draft.ref), outcome)]

    def _attach(self, draft: Draft, name: str, spec: Document) -> list[Ref]:
        """Exceptions hold for a whole RoutePolicy, so a target that has some gets one of its own."""
        made = []
        for targets, exceptions in self._groups(draft):
            own = dict(spec)
            if targets[0].ref.kind in LISTENER_OWNERS:
                for key in own.keys() & _ONLY_FOR_ROUTES:
                    del own[key]
                    draft.warn(draft.sources[key][0], f"loses its {key}, which is only for routes")
            if own:
                named = [{"group": GROUP, **_reference(each)} for each in targets]
                lifted = [{**_reference(each), "namespace": each.ref.namespace} for each in exceptions]
                wanted = Ref(RoutePolicy.kind, targets[0].ref.namespace, name)
                made.append(self._add(wanted, fields(targetRefs=named, exceptions=lifted) | own))
        return made

    def _groups(self, draft: Draft) -> Iterator[tuple[list[Target], list[Target]]]:
        plain: dict[tuple[str, bool], list[Target]] = defaultdict(list)
        for target in draft.targets:
            if target.ref.kind not in TARGET_KINDS:
                continue
            if draft.ref.kind == SecurityPolicy.kind and target.ref.namespace != draft.ref.namespace:
                continue
            if not (overriding := self._overriding(target, draft)[:_MAX_EXCEPTIONS]):
                plain[target.ref.namespace, target.ref.kind in LISTENER_OWNERS].append(target)
                continue
            yield [target], list(dict.fromkeys(inner for inner, _ in overriding))
            self._result.notes.extend(
                f"{inner} is an exception to {draft.ref}, since {other.ref} replaces that there"
                for inner, other in overriding
                if draft.protects and other is not draft
            )
        yield from ((some, []) for each in plain.values() for some in in_batches(each, _MAX_TARGETS))

    def _add(self, wanted: Ref, spec: Document) -> Ref:
        """A second run finds the policy of the first."""
        if self._given.documents.get(wanted, {}).get("spec") == spec:
            return wanted
        ref = self._given.names.take(wanted)
        self._result.documents[ref] = manifest(ref, spec)
        return ref


def _reference(target: Target) -> Document:
    return fields(kind=target.ref.kind, name=target.ref.name, sectionName=target.section)


def _no_counterpart(origin: Origin) -> str:
    key = client_traffic.CONFIGURATION_KEYS.get(format_field(origin.field[1:]))
    if key and origin.ref.kind == "ClientTrafficPolicy":
        return f"is set for all Gateways here, by {key} in the configuration file"
    return "has no counterpart"
