"""An Ingress's paths in the terms of Gateway API and RoutePolicy. nginx calls a path a location."""

from collections.abc import Callable

from msgspec.structs import replace

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.ingress import Ingress
from isoline.compile.findings import Findings
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress_nginx.annotations import Annotations, ControllerSettings
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.identity import Ref
from isoline.model.matching.matches import Match
from isoline.model.record import Origin, Record
from isoline.model.rules import Backend, Forward, Rank, Redirect, Respond


class Spec(Record, frozen=True, cache_hash=True):
    """A RoutePolicy that an annotation or a default stands for."""

    origin: Origin
    """Secrets and Services are looked for in this object's namespace."""
    spec: RoutePolicySpec
    on_redirects: bool = False
    """nginx redirects before it checks a client, so most policies do not apply to a redirect."""
    on_challenges: bool = True
    """nginx asks for no credentials under the path of ACME challenges."""

    @property
    def is_default(self) -> bool:
        return self.origin.ref.kind != Ingress.kind


class Location(Record, frozen=True):
    origin: Origin
    path: str
    """As written."""
    match: Match
    rank: Rank
    action: Forward | Redirect | Respond
    specs: tuple[Spec, ...] = ()
    """Protections add up, and a later setting wins."""
    plain: bool = True
    secure: bool = True
    """Whether it is served over HTTP, and over HTTPS."""
    answers_first: bool = False
    """Its action comes before the redirect to HTTPS."""
    spared: tuple[Spec, ...] = ()
    """The specs that do not apply here, since this is a redirect or an ACME challenge."""

    def with_specs(self, *specs: Spec) -> "Location":
        return replace(self, specs=(*self.specs, *specs))

    def with_backends(self, change: Callable[[Backend], Backend]) -> "Location":
        if not isinstance(self.action, Forward):
            return self
        return replace(self, action=replace(self.action, backends=tuple(map(change, self.action.backends))))


class Source:
    """An Ingress, with all that a step may read. Findings only report: a step raises PolicyError to close."""

    def __init__(self, ingress: Ingress, settings: ControllerSettings, inputs: Inputs) -> None:
        self.ingress, self.settings, self.inputs = ingress, settings, inputs
        self.findings = Findings()
        self.annotations = Annotations(ingress, settings, self.findings)
        self._siblings = {ingress.ref: self.annotations}

    def host_wide(self, server: Server, name: str) -> Annotations | None:
        """Those of the Ingress whose `name` covers the host, if any. Only it gets their warnings."""
        return self._of(server.owner(name))

    def of_namespace(self, server: Server, name: str) -> Annotations | None:
        """Like `host_wide`, as if the host had only this namespace's Ingresses."""
        return self._of(server.owner(name, self.ingress.ref.namespace))

    def _of(self, ref: Ref | None) -> Annotations | None:
        if ref and ref not in self._siblings and (owner := self.inputs.objects.of(Ingress).get(ref)):
            self._siblings[ref] = Annotations(owner, self.settings, Findings())
        return self._siblings.get(ref) if ref else None
