"""The leader's verdict on `isoline.dev/Ready`, from what every replica says of its proxies.

True stays for the rest of a generation, on the same Gateways. The stored status is the only record of that,
so it outlasts a change of leader. Only objects that are not ready are remembered and looked at again.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from isoline.controller.readiness.expected_proxies import ExpectedProxies
from isoline.controller.readiness.nacks import NackOwners, Place, blame
from isoline.controller.readiness.progress import LocalReplica, Replica, Standing, rest_after
from isoline.controller.readiness.replicas import Followers
from isoline.identity import Ref
from isoline.kube.client import Json
from isoline.model.record import Origin
from isoline.model.reports import Condition, Finding, Report
from isoline.pipeline import Changes, Pipeline
from isoline.status.document import conditions_of
from isoline.status.merge import counterparts
from isoline.status.readiness import (
    SERVED,
    Subject,
    condition_in,
    not_ready,
    served_by,
    subjects_of,
    was_ready,
)
from isoline.xds.progress import Refused

_PENDING, _REFUSED = "Pending", "Refused"
_NO_PROXIES = not_ready("NoProxies", "No proxy takes traffic for the Gateway")
_CLOSED = not_ready(
    "NotProgrammed", "A host answers 500 because of a bug in isoline: see the controller's log"
)
_MOST_NAMED = 5
_REVIEWS_AT_A_TIME = 200
_LONGEST_REFUSAL = 1000


class _Census(NamedTuple):
    """The proxies that take one Gateway's traffic."""

    connected: list[tuple[Replica, Standing]]
    absent: list[str]


class Readiness:
    def __init__(
        self, pipeline: Pipeline, local: LocalReplica, followers: Followers, expected_proxies: ExpectedProxies
    ) -> None:
        self.on_change: Callable[[Ref], None] = lambda ref: None
        self.on_ingress_refused: Callable[[Ref, tuple[Finding, ...]], None] = lambda ref, findings: None
        """An Ingress has no condition to say it in. No findings mean that it is over."""
        self._refused_ingresses: dict[Ref, set[Ref]] = {}
        self._pipeline, self._local, self._followers, self._expected_proxies = (
            pipeline,
            local,
            followers,
            expected_proxies,
        )
        self._waiting: dict[Ref, dict[tuple[Ref, str], Condition]] = {}
        """The last verdicts that may yet turn True, by Gateway and listener."""
        self._reports: dict[Ref, Report] = {}
        """As published. During a long compile, the model's are ahead of the wanted statuses."""
        self._uids: dict[Ref, str] = {}
        """Of the Gateways, likewise."""
        self._closed: frozenset[Ref] = frozenset()
        self._censuses: dict[Ref, _Census] = {}
        self._blames: dict[tuple[Ref, Refused], NackOwners] = {}
        self._moved: set[Ref] | None = None
        """Gateways to look at again. None unless we lead."""
        self._wake = asyncio.Event()
        local.on_change = followers.on_change = self._gateway_moved
        expected_proxies.on_change = self._expected_proxies_changed

    def published(self, changes: Changes) -> None:
        replaced = self._note_uids(changes.proxies.keys() | changes.reports.keys())
        # A successor's report may be just the same, and so may those of its routes.
        same = {ref: self._reports.get(ref) for ref in replaced}
        self._local.published(changes.updates, same | changes.reports)
        if changes.updates or changes.reports:
            self._blames.clear()
        for ref, report in changes.reports.items():
            self._waiting.pop(ref, None)
            if report:
                self._reports[ref] = report
            else:
                self._reports.pop(ref, None)
        self._closed, was_closed = changes.closed, self._closed
        for ref in self._closed ^ was_closed:
            self.on_change(ref)
        for ref, report in self._reports.items() if replaced else ():
            if any(replaced.intersection(each.gateways) for each in subjects_of(report)):
                self.on_change(ref)

    def _note_uids(self, changed: Iterable[Ref]) -> set[Ref]:
        """Returns the Gateways whose UID is not what it was. One that is new or gone counts."""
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
        """Put the condition into `wanted`. Says whether it is waiting for proxies that are on their way."""
        report = self._reports.get(ref)
        self._waiting.pop(ref, None)
        if not report or not (subjects := subjects_of(report)):
            return False
        is_pending = False
        for subject, (holder, held) in zip(
            subjects, counterparts(current, wanted, ref.namespace), strict=True
        ):
            if subject.gateway.kind == "Gateway":  # We cannot know the clients of a Service.
                served = served_by(self._uids.get(each, "") for each in subject.gateways)
                is_latched = was_ready(held, report.generation, served)
                verdicts = [
                    self._verdict(ref, subject._replace(gateway=each), holder, is_latched)
                    for each in subject.gateways
                ]
                verdict = next((each for each in verdicts if not each.status), served)
                holder["conditions"] += conditions_of([verdict], report.generation)
                is_pending |= verdict.reason == _PENDING
        return is_pending

    def proxies_are_current(self) -> bool:
        """Whether every Gateway has proxies, and they have taken all that they were sent."""
        censuses = (self._census(gateway) for gateway, _ in self._pipeline.model.proxies.items())
        return all(
            each.connected and not each.absent and not any(proxy.lags for _, proxy in each.connected)
            for each in censuses
        )

    async def lead(self) -> None:
        self._moved = set()
        try:
            while await self._wake.wait():
                self._wake.clear()
                moved, self._moved, started = self._moved, set(), time.thread_time()
                for gateway in moved:
                    self._review_refusals(gateway)
                await self._review_waiting(moved)
                await rest_after(time.thread_time() - started)
        finally:
            self._moved = None
            self._waiting.clear()

    def _verdict(self, ref: Ref, subject: Subject, holder: Json, is_latched: bool) -> Condition:
        if subject.objection:
            return subject.objection
        if ref in self._closed:
            return _CLOSED
        place = (ref, subject.listener)
        if is_latched and not any(self._refusals(subject.gateway, place)):
            return SERVED
        verdict = self._of_proxies(subject.gateway, place)
        if not verdict.status:
            self._waiting.setdefault(ref, {})[subject.gateway, subject.listener] = verdict
        programmed = condition_in(holder, "Programmed")  # A Gateway's also says whether it has an address.
        if verdict.reason != _REFUSED and programmed.get("status") == "False":
            return not_ready("NotProgrammed", programmed["message"])
        return verdict

    def _of_proxies(self, gateway: Ref, place: Place) -> Condition:
        census = self._census(gateway)
        if refusals := sorted(set(self._refusals(gateway, place))):
            return not_ready(_REFUSED, _listed(refusals))
        if not (census.connected or census.absent):
            return _NO_PROXIES
        if behind := sorted({*self._behind(gateway, place[0], census)}):
            return not_ready(_PENDING, _listed(behind))
        return SERVED

    def _behind(self, gateway: Ref, ref: Ref, census: _Census) -> Iterator[str]:
        yield from (f"Proxy {name} takes traffic but is not connected" for name in census.absent)
        stamp = self._local.stamps.get(ref, -1)
        gateway_stamp = self._local.stamps.get(gateway, stamp)  # Without it, a replica may have a namesake.
        for replica, proxy in census.connected:
            if (span := replica.spans.get(stamp)) is None or gateway_stamp not in replica.spans:
                yield f"Proxy {proxy.name} is connected to a replica that has not compiled this generation"
            elif lag := proxy.lag_on(span):
                yield f"Proxy {proxy.name} {lag.activity}"
            for refused in proxy.refusals:
                if ref in (found := self._blame(gateway, refused)).stranded:
                    owners = {owner for owner, _ in found.at_fault}
                    at_fault = gateway if gateway in owners else min(owners)
                    yield f"Proxy {proxy.name} refuses {refused.what}: see the status of {at_fault}"

    def _refusals(self, gateway: Ref, place: Place) -> Iterator[str]:
        """They name no proxy, since all that a replica serves are spared what one of them refused."""
        stamp = self._local.stamps.get(place[0], -1)
        for replica, proxy in self._census(gateway).connected:
            for refused in proxy.refusals:
                if stamp in replica.spans and place in self._blame(gateway, refused).at_fault:
                    yield _told(refused)

    def _blame(self, gateway: Ref, refused: Refused) -> NackOwners:
        if (gateway, refused) not in self._blames:
            self._blames[gateway, refused] = blame(self._pipeline, gateway, refused)
        return self._blames[gateway, refused]

    def _census(self, gateway: Ref) -> _Census:
        if gateway not in self._censuses:
            self._censuses[gateway] = self._count(gateway)
        return self._censuses[gateway]

    def _count(self, gateway: Ref) -> _Census:
        members = self._expected_proxies.members(gateway)
        if not members and self._expected_proxies.is_the_only_way(gateway):
            return _Census([], [])
        connected = self._proxies(gateway)
        return _Census(connected, absent_members(members, [proxy for _, proxy in connected]))

    def _proxies(self, gateway: Ref) -> list[tuple[Replica, Standing]]:
        replicas: list[Replica] = [self._local, *self._followers.replicas]
        return [
            (each, proxy) for each in replicas for proxy in each.proxies(gateway) if proxy.may_take_traffic
        ]

    def _gateway_moved(self, gateway: Ref) -> None:
        self._censuses.pop(gateway, None)
        if self._moved is not None:
            self._moved.add(gateway)
            self._wake.set()

    def _expected_proxies_changed(self, service: Ref) -> None:
        for gateway in [
            each for each in self._censuses if service in self._expected_proxies.services_of(each)
        ]:
            self._gateway_moved(gateway)

    async def _review_waiting(self, gateways: set[Ref]) -> None:
        """The newest first, since their writes are being held. A stuck proxy can leave thousands waiting."""
        for count, ref in enumerate(list(reversed(self._waiting)), 1):
            for (gateway, listener), verdict in self._waiting.get(ref, {}).items():
                if gateway in gateways and self._of_proxies(gateway, (ref, listener)) != verdict:
                    self.on_change(ref)
            if count % _REVIEWS_AT_A_TIME == 0:
                await asyncio.sleep(0)

    def _review_refusals(self, gateway: Ref) -> None:
        ingresses: dict[Ref, set[str]] = {}
        for refused in {refused for _, proxy in self._proxies(gateway) for refused in proxy.refusals}:
            for ref, listener in self._blame(gateway, refused).at_fault:
                if ref.kind == "Ingress":
                    ingresses.setdefault(ref, set()).add(_told(refused))
                elif (gateway, listener) not in self._waiting.get(ref, ()):
                    self.on_change(ref)
        for ref in self._refused_ingresses.pop(gateway, set()) | ingresses.keys():
            messages = sorted(ingresses.get(ref, ()))
            self.on_ingress_refused(ref, tuple(Finding(Origin(ref), "", each) for each in messages))
        if ingresses:
            self._refused_ingresses[gateway] = set(ingresses)


def absent_members(members: dict[str, set[str]], proxies: list[Standing]) -> list[str]:
    """A proxy is known by its pod's name or, if its node ID is no member's name, by its address."""
    names = {proxy.name for proxy in proxies}
    addresses = {proxy.address for proxy in proxies if proxy.name not in members}
    return [name for name, own in members.items() if name not in names and own.isdisjoint(addresses)]


def _told(refused: Refused) -> str:
    return f"Envoy refuses {refused.what}: {refused.message[:_LONGEST_REFUSAL]}"


def _listed(sentences: list[str]) -> str:
    more = len(sentences) - _MOST_NAMED
    return "; ".join(sentences[:_MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")
