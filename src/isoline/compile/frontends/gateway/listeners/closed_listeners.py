"""Listeners with a protection that we cannot enforce. They keep their hostnames, and serve no route."""

from collections.abc import Iterator

from isoline.api.contour.shared import CONTOUR_HTTPS
from isoline.api.gateway.gateway import Gateway, ListenerSet
from isoline.api.schema.spelling import nearest
from isoline.compile.frontends.gateway.foreign_policies import (
    UNSUPPORTED_PROTECTION,
    Coverage,
    ForeignPolicies,
    by_policy,
)
from isoline.compile.frontends.gateway.listeners.listeners import Listener
from isoline.compile.objects import Objects
from isoline.identity import Ref
from isoline.incremental import Graph, Index, Table
from isoline.model.gateways import HostKey
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding

_FILTERS = "is not supported, so this listener is closed"


class _Closures(Record, frozen=True):
    errors: tuple[Finding, ...]
    hosts: tuple[tuple[HostKey, Origin], ...]
    coverages: tuple[Coverage, ...]


class ClosedListeners:
    def __init__(
        self,
        graph: Graph,
        objects: Objects,
        listeners: Table[Ref, tuple[Listener, ...]],
        policies: ForeignPolicies,
        into: Index[HostKey, Origin],
    ) -> None:
        self._objects, self._policies = objects, policies
        self._all = graph.map(listeners, self._closures)
        graph.group(self._all, lambda _, each: each.hosts, into=into)
        graph.group(self._all, lambda _, each: by_policy(each.coverages), into=policies.with_host_policy)

    def errors(self, owner: Ref) -> tuple[Finding, ...]:
        closures = self._all.get(owner)
        return closures.errors if closures else ()

    def _closures(self, ref: Ref, listeners: tuple[Listener, ...]) -> _Closures | None:
        owner = self._objects.find(ref)
        if not listeners or not isinstance(owner, Gateway | ListenerSet):
            return None
        coverages = self._policies.covering(owner)
        if isinstance(owner, ListenerSet) and (gateway := self._objects.find(listeners[0].port.gateway)):
            coverages += tuple(each for each in self._policies.covering(gateway) if each.section is None)
        whole_gateway = ref.kind == Gateway.kind and any(
            each.protects and not each.section for each in coverages
        )
        errors: list[Finding] = []
        hosts: list[tuple[HostKey, Origin]] = []
        for each in listeners:
            own = [*_own_filters(owner, each)]
            own += (
                one.finding(each.origin)
                for one in coverages
                if one.protects and one.section in (None, each.name)
            )
            errors += own
            if own and not each.conflict:
                hosts.append((HostKey(each.port, each.hostname), each.origin))
                if each.protocol == CONTOUR_HTTPS or whole_gateway:
                    hosts.append((HostKey(each.port, ANY_HOST), each.origin))  # Hosts that no listener holds.
        used = tuple(one for one in coverages if one.section in (None, *(each.name for each in listeners)))
        return _Closures(tuple(errors), tuple(hosts), used) if errors or used else None


def _own_filters(owner: Gateway | ListenerSet, listener: Listener) -> Iterator[Finding]:
    """Gateway API v1.7 has them, and each kind may be a protection."""
    for problem in owner.problems:
        if problem.field[:-1] == listener.origin.field and nearest(str(problem.field[-1]), ["filters"]):
            yield Finding(Origin(owner.ref, problem.field), UNSUPPORTED_PROTECTION, _FILTERS)
