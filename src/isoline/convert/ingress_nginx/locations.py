"""The front end's locations, which are already in the terms of Gateway API and RoutePolicy."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from isoline.api.isoline.servers import service_at
from isoline.api.kubernetes.core import Secret
from isoline.api.kubernetes.ingress import Ingress
from isoline.api.schema.resource import Resource
from isoline.compile.front_end import FrontEnd
from isoline.compile.frontends.ingress_nginx.annotations import annotation_origin, is_true
from isoline.compile.frontends.ingress_nginx.annotations import written as annotations_of
from isoline.compile.frontends.ingress_nginx.front_end import IngressNginxFrontEnd
from isoline.compile.frontends.ingress_nginx.locations import Location
from isoline.compile.settings import IngressNginxSettings
from isoline.convert.manifests import Document, written
from isoline.identity import Ref
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning
from isoline.model.rules import LOST_TRIES, Forward, Rule

_ONE_OF = {"ipDenyPolicy": "ipAllowPolicy", "redirectPolicy": "directResponsePolicy"}
"""Fields that one RoutePolicy cannot combine."""
_FOLLOW_THE_SERVICE = {
    "default-backend": "no longer stands in for a Service that has no endpoints",
    "service-upstream": "is left out: requests go to the Service's endpoints",
    "canary": "becomes a backend of the main Ingress's rules, and gets its share even with no endpoints",
}
"""What these do depends on a Service's present state, so `diff` may not show that it is lost."""
_NO_SERVICE = "names no Service as NAME.NAMESPACE.svc, so in a cluster it now needs enableExternalNameService"


class Locations:
    """Those of all Ingresses that mean what they meant to ingress-nginx."""

    def __init__(
        self,
        front_ends: Iterable[FrontEnd],
        resources: Mapping[Ref, Resource],
        settings: IngressNginxSettings,
    ) -> None:
        (front_end,) = (each for each in front_ends if isinstance(each, IngressNginxFrontEnd))
        self._config_map = front_end.config_map()
        self._settings, self._resources = settings, resources
        self._ingresses = {ref: each for ref, each in resources.items() if isinstance(each, Ingress)}
        found = ((ref, front_end.locations(each)) for ref, each in self._ingresses.items())
        self._by_host = {ref: each for ref, each in found if each is not None}
        self._by_rule = {
            (hostname, tls, each.origin, each.rank, each.match): each
            for by_host in self._by_host.values()
            for hostname, some in by_host.items()
            for each in some
            for tls in (False, True)
            if (each.secure if tls else each.plain)
        }
        self._in_effect = {spec.origin for each in self._by_rule.values() for spec in each.specs}
        self._with_effect = {each.ref for each in self._in_effect}

    def __contains__(self, ref: Ref) -> bool:
        return ref in self._by_host

    def hostnames(self, ref: Ref) -> list[str]:
        """With its aliases. A canary has no locations, but goes with the hosts that it names."""
        return list(self._by_host[ref]) or [rule.host or ANY_HOST for rule in self._ingresses[ref].spec.rules]

    def certificates(self) -> dict[Ref, list[str]]:
        """The Secrets that are named for TLS, each with the hosts that it is meant for."""
        found: dict[Ref, list[str]] = defaultdict(list)
        for ref in self._by_host:
            ingress = self._ingresses[ref]
            for entry in ingress.spec.tls if not ingress.problems else ():
                secret = Ref(Secret.kind, ref.namespace, entry.secret_name)
                found[secret] += entry.hosts or [rule.host for rule in ingress.spec.rules]
        if self._by_host and (default := self._settings.default_certificate):
            found.setdefault(default, [])
        return {ref: hostnames for ref, hostnames in found.items() if ref.name}

    def behind(self, rule: Rule, hostname: str, tls: bool) -> Location | None:
        return self._by_rule.get(
            (hostname, tls, rule.origin, rule.rank, replace(rule.match, one_label_of=""))
        )

    def obstacles(self, ref: Ref) -> Iterator[Finding]:
        """A conversion would make permanent what is only missing for now."""
        if (default := self._settings.default_certificate) and default not in self._resources:
            yield warning(Origin(ref), f"the default certificate, {default}, does not exist")
        values = annotations_of(self._ingresses[ref])
        if is_true(values.get("canary")) and ref not in self._with_effect:
            yield warning(
                annotation_origin(ref, "canary"), "gets no requests now: it needs a share, and endpoints"
            )
        if annotation_origin(ref, "default-backend") in self._in_effect:
            yield warning(
                annotation_origin(ref, "default-backend"), "now stands in for a Service with no endpoints"
            )

    def left_out(self, ref: Ref) -> Iterator[Finding]:
        values = annotations_of(self._ingresses[ref])
        for name, message in _FOLLOW_THE_SERVICE.items():
            if name in values and (name == "default-backend" or is_true(values[name])):
                yield warning(annotation_origin(ref, name), message)
        specs = (spec for some in self._by_host[ref].values() for each in some for spec in each.specs)
        for each in dict.fromkeys(specs):
            server = each.spec.forward_auth_policy
            if server and server.url.startswith("http:") and not service_at(server.url):
                yield warning(each.origin, _NO_SERVICE)

    def notes(self) -> Iterator[str]:
        settings = self._settings
        if self._config_map is None:
            yield "ingressNginx.configMap is not set, so the output has nothing of the controller's ConfigMap"
        else:
            yield f"{self._config_map} still says who the client is, so keep it"
        for each in filter(None, (settings.tcp_services, settings.udp_services)):
            yield f"the ports of {each} are not converted, so keep it"


def policies_of(location: Location) -> list[tuple[bool, Document]]:
    """As few specs as keep the order of each field's values, each after whether it is of the defaults."""
    specs = [(each.is_default, written(each.spec)) for each in location.specs]
    if isinstance(location.action, Forward) and (retry := location.action.retry):
        # An HTTPRoute's own `retry` would need the experimental channel's CRDs.
        policy = {"count": retry.attempts, "retryOn": list(LOST_TRIES)}
        specs.append((True, {"retryPolicy": policy}))
    found: list[tuple[bool, Document]] = []
    for is_default, own in specs:
        start = max(
            (at + 1 for at, (_, other) in enumerate(found) if _fields(own) & _fields(other)), default=0
        )
        if joined := next((other for kind, other in found[start:] if kind == is_default), None):
            joined |= own
        elif own:
            found.append((is_default, own))
    return found


def _fields(spec: Document) -> set[str]:
    return {_ONE_OF.get(key, key) for key in spec}
