"""The leader computes `isoline.dev/Ready` from the progress that every replica reports.

Once True, the condition stays True for that generation and those Gateways. Only the stored status records
this, so it survives a change of leader. Only objects that are not ready are tracked and checked again.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from isoline.controller.readiness.expected_proxies import ExpectedProxies
from isoline.controller.readiness.progress import LocalReplica, ProxyProgress, Replica, rest_after, serving
from isoline.controller.readiness.replicas import Followers
from isoline.identity import Ref
from isoline.kube.client import Json
from isoline.model.record import Origin
from isoline.model.reports import Condition, Finding, Report
from isoline.model.sidecars import ALL_SIDECARS, MESH, sidecars_in
from isoline.nack_owners import NackOwners, StatusTarget, owners_of
from isoline.pipeline import Changes, Pipeline
from isoline.status.document import conditions_of
from isoline.status.merge import counterparts
from isoline.status.readiness import (
    SERVED,
    ReadyTarget,
    condition_in,
    not_ready,
    ready_targets,
    served_by,
    was_ready,
)
from isoline.xds.progress import RefusalReport

_PENDING, _REFUSED = "Pending", "Refused"
_NO_PROXIES = not_ready("NoProxies", "No proxy takes traffic for the Gateway")
_NO_SIDECARS = not_ready("NoProxies", "No sidecar that would follow the route is connected")
_FAILED_CLOSED = not_ready(
    "NotProgrammed", "A host answers 500 because of a bug in isoline: see the controller's log"
)
_OTHERS_SECONDS = 30
"""How long a producer route waits for the sidecars of other namespaces."""
_OTHERS_BEHIND = not_ready(_PENDING, "Sidecars in other namespaces do not serve this generation yet")
_OTHERS_REFUSE = not_ready(_REFUSED, "Sidecars in other namespaces refuse it: see the controller's log")
_PRODUCED = replace(SERVED, message="Sidecars serve this generation, except any stuck in other namespaces")
_GIVE_WAY_SECONDS = 0.02  # A change reaches the proxies first, and one review then covers all its ACKs.
_MAX_NAMED = 5
_REVIEWS_AT_A_TIME = 200
_LONGEST_REFUSAL = 1000


class _GatewayProxies(NamedTuple):
    """The proxies that take one Gateway's traffic."""

    connected: list[tuple[Replica, ProxyProgress]]
    absent: list[str]


class Readiness:
    def __init__(
        self, pipeline: Pipeline, local: LocalReplica, followers: Followers, expected_proxies: ExpectedProxies
    ) -> None:
        self.on_change: Callable[[Ref], None] = lambda ref: None
        self.on_ingress_refused: Callable[[Ref, tuple[Finding, ...]], None] = lambda ref, findings: None
        """An Ingress has no conditions, so it gets Events. No findings means that the refusal has ended."""
        self._refused_ingresses: dict[Ref, set[Ref]] = {}
        self._pipeline, self._local = pipeline, local
        self._followers, self._expected_proxies = followers, expected_proxies
        self._waiting: dict[Ref, dict[tuple[Ref, str], Condition]] = {}
        """For each object, the False conditions that may still turn True, by Gateway and listener."""
        self._patience: dict[Ref, asyncio.TimerHandle] = {}
        """For each object that other namespaces' sidecars have held back. Cancelled once it has run out."""
        self._reports: dict[Ref, Report] = {}
        """The reports as last published. During a long compile, the model already has newer ones."""
        self._uids: dict[Ref, str] = {}
        """The Gateways' UIDs, also as last published."""
        self._closed: frozenset[Ref] = frozenset()
        self._by_gateway: dict[Ref, _GatewayProxies] = {}
        self._nack_owners: dict[tuple[Ref, RefusalReport], NackOwners] = {}
        self._changed: set[Ref] | None = None
        """The Gateways to check again. None unless this replica leads."""
        self._wake = asyncio.Event()
        local.on_change = followers.on_change = self._gateway_changed
        expected_proxies.on_change = self._expected_proxies_changed

    def published(self, changes: Changes) -> None:
        replaced = self._note_uids(changes.proxies.keys() | changes.reports.keys())
        # A recreated Gateway and its routes may have unchanged reports, but need new fingerprints.
        same = {ref: self._reports.get(ref) for ref in replaced}
        self._local.published(changes.updates, same | changes.reports)
        if changes.updates or changes.reports:
            self._nack_owners.clear()
        for ref, report in changes.reports.items():
            self._waiting.pop(ref, None)
            if timer := self._patience.pop(ref, None):
                timer.cancel()
            if report:
                self._reports[ref] = report
            else:
                self._reports.pop(ref, None)
        self._closed, was_closed = changes.closed, self._closed
        for ref in self._closed ^ was_closed:
            self.on_change(ref)
        for ref, report in self._reports.items() if replaced else ():
            if any(replaced.intersection(each.gateways) for each in ready_targets(report)):
                self.on_change(ref)

    def _note_uids(self, changed: Iterable[Ref]) -> set[Ref]:
        """Returns the Gateways that were created, deleted or recreated."""
        replaced = set()
        for ref in (each for each in changed if each.kind == "Gateway"):
            gateway = self._pipeline.objects.find(ref)
            uid = gateway.metadata.uid if gateway else ""
            if self._uids.pop(ref, "") != uid:
                replaced.add(ref)
            if uid:
                self._uids[ref] = uid
        return replaced

    def add_to(self, ref: Ref, current: Json, wanted: Json) -> bool:
        """Add the Ready condition to `wanted`. Returns whether it is Pending, and so may soon turn True."""
        report = self._reports.get(ref)
        self._waiting.pop(ref, None)
        if not report or not (targets := ready_targets(report)):
            return False
        is_pending = False
        sections = counterparts(current, wanted, ref.namespace)
        for ready_target, (section, held) in zip(targets, sections, strict=True):
            if ready_target.gateway.kind != "Service":  # We cannot know its proxyless clients.
                served = served_by(self._uids.get(each, "") for each in ready_target.gateways)
                if ready_target.gateway == ALL_SIDECARS:
                    served = _PRODUCED
                is_latched = was_ready(held, report.generation, served)
                conditions = [
                    self._condition(ref, ready_target._replace(gateway=each), section, is_latched)
                    for each in ready_target.gateways
                ]
                condition = next((each for each in conditions if not each.status), served)
                section["conditions"] += conditions_of([condition], report.generation)
                is_pending |= condition.reason == _PENDING
        return is_pending

    def proxies_are_current(self) -> bool:
        """Whether every Gateway has proxies, and they have taken all that they were sent."""
        gateways = (self._proxies_of(gateway) for gateway, _ in self._pipeline.model.proxies.items())
        return all(
            each.connected and not each.absent and not any(proxy.pending for _, proxy in each.connected)
            for each in gateways
        )

    async def lead(self) -> None:
        self._changed = set()
        try:
            while await self._wake.wait():
                await asyncio.sleep(_GIVE_WAY_SECONDS)
                self._wake.clear()
                changed, self._changed, started = self._changed, set(), time.thread_time()
                for gateway in changed:
                    self._review_refusals(gateway)
                await self._review_waiting(changed)
                await rest_after(time.thread_time() - started)
        finally:
            self._changed = None
            self._waiting.clear()

    def _condition(self, ref: Ref, ready_target: ReadyTarget, section: Json, is_latched: bool) -> Condition:
        if ready_target.blocker:
            return ready_target.blocker
        if ref in self._closed:
            return _FAILED_CLOSED
        target = (ref, ready_target.listener)
        own = sidecars_in(ref.namespace) if ready_target.gateway == ALL_SIDECARS else ready_target.gateway
        if is_latched and not any(self._refusals(own, target, self._proxies_of(own))):
            return SERVED
        condition = self._proxy_condition(ready_target.gateway, target)
        if not condition.status:
            self._waiting.setdefault(ref, {})[ready_target.gateway, ready_target.listener] = condition
        programmed = condition_in(section, "Programmed")  # On a Gateway, this also covers its address.
        if condition.reason != _REFUSED and programmed.get("status") == "False":
            return not_ready("NotProgrammed", programmed["message"])
        return condition

    def _proxy_condition(self, gateway: Ref, target: StatusTarget) -> Condition:
        if gateway == ALL_SIDECARS:
            return self._producer_condition(target)
        return self._verdict(gateway, target, self._proxies_of(gateway))

    def _producer_condition(self, target: StatusTarget) -> Condition:
        """Any pod can pose as a sidecar. So other namespaces hold a route back only briefly, and unnamed."""
        ref = target[0]
        own = self._proxy_condition(sidecars_in(ref.namespace), target)
        if own.reason in (_PENDING, _REFUSED) or not (connected := self._proxies_of(ALL_SIDECARS).connected):
            return own
        reasons = set()
        for each in connected:
            reasons.add(self._verdict(ALL_SIDECARS, target, _GatewayProxies([each], [])).reason)
            if SERVED.reason in reasons and len(reasons) > 1:
                break
        if SERVED.reason not in reasons:
            return _OTHERS_REFUSE if _REFUSED in reasons else _OTHERS_BEHIND
        return SERVED if len(reasons) == 1 or self._has_waited_enough(ref) else _OTHERS_BEHIND

    def _has_waited_enough(self, ref: Ref) -> bool:
        def run_out() -> None:
            self._patience[ref].cancel()
            self.on_change(ref)

        if ref not in self._patience:
            self._patience[ref] = asyncio.get_running_loop().call_later(_OTHERS_SECONDS, run_out)
        return self._patience[ref].cancelled()

    def _verdict(self, gateway: Ref, target: StatusTarget, proxies: _GatewayProxies) -> Condition:
        if refusals := sorted(set(self._refusals(gateway, target, proxies))):
            return not_ready(_REFUSED, _listed(refusals))
        if not (proxies.connected or proxies.absent):
            return _NO_SIDECARS if gateway.kind == MESH else _NO_PROXIES
        if behind := sorted({*self._behind(gateway, target[0], proxies)}):
            return not_ready(_PENDING, _listed(behind))
        return SERVED

    def _behind(self, gateway: Ref, ref: Ref, proxies: _GatewayProxies) -> Iterator[str]:
        yield from (f"Proxy {name} takes traffic but is not connected" for name in proxies.absent)
        fingerprint = self._local.fingerprints.get(ref, -1)
        # The replica must also have compiled this Gateway, and not an earlier one of the same name.
        gateway_fingerprint = self._local.fingerprints.get(gateway, fingerprint)
        for replica, proxy in proxies.connected:
            if (span := replica.spans.get(fingerprint)) is None or gateway_fingerprint not in replica.spans:
                yield f"Proxy {proxy.name} is connected to a replica that has not compiled this generation"
            elif change := proxy.pending_for(span):
                yield f"Proxy {proxy.name} {change.activity}"
            for refusal in proxy.refusals:
                if ref in (found := self._owners_of(gateway, refusal)).affected:
                    owners = {owner for owner, _ in found.at_fault}
                    at_fault = gateway if gateway in owners else min(owners)
                    yield f"Proxy {proxy.name} refuses {refusal.what}: see the status of {at_fault}"

    def _refusals(self, gateway: Ref, target: StatusTarget, proxies: _GatewayProxies) -> Iterator[str]:
        """The messages name no Envoy, because what one Envoy NACKs is withheld from the others too."""
        fingerprint = self._local.fingerprints.get(target[0], -1)
        for replica, proxy in proxies.connected:
            for refusal in proxy.refusals:
                if fingerprint in replica.spans and target in self._owners_of(gateway, refusal).at_fault:
                    yield _refusal_message(refusal)

    def _owners_of(self, gateway: Ref, refusal: RefusalReport) -> NackOwners:
        if (gateway, refusal) not in self._nack_owners:
            self._nack_owners[gateway, refusal] = owners_of(self._pipeline, gateway, refusal)
        return self._nack_owners[gateway, refusal]

    def _proxies_of(self, gateway: Ref) -> _GatewayProxies:
        if gateway not in self._by_gateway:
            self._by_gateway[gateway] = self._collect(gateway)
        return self._by_gateway[gateway]

    def _collect(self, gateway: Ref) -> _GatewayProxies:
        members = self._expected_proxies.members(gateway)
        if not members and self._expected_proxies.needs_members(gateway):
            return _GatewayProxies([], [])
        connected = self._proxies(gateway)
        return _GatewayProxies(connected, absent_members(members, [proxy for _, proxy in connected]))

    def _proxies(self, gateway: Ref) -> list[tuple[Replica, ProxyProgress]]:
        replicas: list[Replica] = [self._local, *self._followers.replicas]
        return [
            (each, proxy) for each in replicas for proxy in serving(each, gateway) if proxy.may_take_traffic
        ]

    def _gateway_changed(self, gateway: Ref) -> None:
        if gateway.kind == MESH and gateway != ALL_SIDECARS:
            self._gateway_changed(ALL_SIDECARS)
        self._by_gateway.pop(gateway, None)
        if self._changed is not None:
            self._changed.add(gateway)
            self._wake.set()

    def _expected_proxies_changed(self, service: Ref) -> None:
        for gateway in list(self._by_gateway):
            if service in self._expected_proxies.services_of(gateway):
                self._gateway_changed(gateway)

    async def _review_waiting(self, gateways: set[Ref]) -> None:
        """Newest first, since their status writes are on hold. A stuck Envoy can leave thousands waiting."""
        for count, ref in enumerate(list(reversed(self._waiting)), 1):
            for (gateway, listener), condition in self._waiting.get(ref, {}).items():
                if gateway in gateways and self._proxy_condition(gateway, (ref, listener)) != condition:
                    self.on_change(ref)
            if count % _REVIEWS_AT_A_TIME == 0:
                await asyncio.sleep(0)

    def _review_refusals(self, gateway: Ref) -> None:
        ingresses: dict[Ref, set[str]] = {}
        for refusal in {refusal for _, proxy in self._proxies(gateway) for refusal in proxy.refusals}:
            for ref, listener in self._owners_of(gateway, refusal).at_fault:
                if ref.kind == "Ingress":
                    ingresses.setdefault(ref, set()).add(_refusal_message(refusal))
                elif (gateway, listener) not in self._waiting.get(ref, ()):
                    self.on_change(ref)
        for ref in self._refused_ingresses.pop(gateway, set()) | ingresses.keys():
            messages = sorted(ingresses.get(ref, ()))
            self.on_ingress_refused(ref, tuple(Finding(Origin(ref), "", each) for each in messages))
        if ingresses:
            self._refused_ingresses[gateway] = set(ingresses)


def absent_members(members: dict[str, set[str]], proxies: list[ProxyProgress]) -> list[str]:
    """The pods with no connected Envoy. Envoys are matched by node ID, or else by address."""
    names = {proxy.name for proxy in proxies}
    addresses = {proxy.address for proxy in proxies if proxy.name not in members}
    return [name for name, own in members.items() if name not in names and own.isdisjoint(addresses)]


def _refusal_message(refusal: RefusalReport) -> str:
    return f"Envoy refuses {refusal.what}: {refusal.message[:_LONGEST_REFUSAL]}"


def _listed(sentences: list[str]) -> str:
    more = len(sentences) - _MAX_NAMED
    return "; ".join(sentences[:_MAX_NAMED]) + (f"; and {more} more" if more > 0 else "")
