"""Listeners with a protection that we cannot enforce. They keep their hostnames, and serve no route."""

from isoline.api.contour.shared import CONTOUR_HTTPS
from isoline.api.gateway.gateway import Gateway, ListenerSet
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.foreign_policies import (
    ForeignPolicies,
    PolicyTarget,
    by_policy,
)
from isoline.compile.frontends.gateway.listeners.filters import ListenerFilters
from isoline.compile.frontends.gateway.listeners.listeners import Listener
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import HostKey
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding


class _Closed(Record, frozen=True):
    errors: tuple[Finding, ...]
    hosts: tuple[tuple[HostKey, Origin], ...]
    policy_targets: tuple[PolicyTarget, ...]


class ClosedListeners:
    def __init__(
        self,
        inputs: Inputs,
        listeners: Table[Ref, tuple[Listener, ...]],
        policies: ForeignPolicies,
        filters: ListenerFilters,
    ) -> None:
        self._filters = filters
        graph, self._objects, self._policies = inputs.graph, inputs.objects, policies
        self._all = graph.map(listeners, self._unenforced)
        graph.group(self._all, lambda _, each: each.hosts, into=inputs.claims.closed_listeners)
        graph.group(self._all, lambda _, each: by_policy(each.policy_targets), into=policies.in_use)

    def errors(self, owner: Ref) -> tuple[Finding, ...]:
        unenforced = self._all.get(owner)
        return unenforced.errors if unenforced else ()

    def _unenforced(self, ref: Ref, listeners: tuple[Listener, ...]) -> _Closed | None:
        owner = self._objects.find(ref)
        if not listeners or not isinstance(owner, Gateway | ListenerSet):
            return None
        policy_targets = self._policies.targeting(owner)
        if isinstance(owner, ListenerSet) and (gateway := self._objects.find(listeners[0].port.gateway)):
            policy_targets += tuple(
                each for each in self._policies.targeting(gateway) if each.section is None
            )
        whole_gateway = ref.kind == Gateway.kind and any(
            each.protects and not each.section for each in policy_targets
        )
        errors: list[Finding] = []
        hosts: list[tuple[HostKey, Origin]] = []
        for each in listeners:
            filters = self._filters.of(each)
            own = list(filters.errors if filters else ())
            own += (
                one.finding(each.origin)
                for one in policy_targets
                if one.protects and one.section in (None, each.name)
            )
            errors += own
            if own and not each.conflict:
                hosts.append((HostKey(each.port, each.hostname), each.origin))
                if each.protocol == CONTOUR_HTTPS or whole_gateway:
                    hosts.append((HostKey(each.port, ANY_HOST), each.origin))  # Hosts with no listener.
        used = tuple(
            one for one in policy_targets if one.section in (None, *(each.name for each in listeners))
        )
        return _Closed(tuple(errors), tuple(hosts), used) if errors or used else None
