"""What all Ingresses on one host share. nginx calls that a server."""

from collections.abc import Iterator, Mapping

from isoline.api.kubernetes.ingress import Ingress
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress_nginx.annotations import is_true, written
from isoline.compile.objects import Seniority, seniority
from isoline.identity import Ref
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Record

HOST_WIDE = (
    "app-root",
    "auth-tls-secret",
    "proxy-ssl-secret",
    "server-alias",
    "server-snippet",
    "ssl-ciphers",
    "ssl-passthrough",
)
"""Each of these covers the whole host. The oldest Ingress that has it decides."""


class Server(Record, frozen=True):
    hostname: str
    oldest: Ref
    owners: tuple[tuple[str, Ref], ...] = ()
    """For each name in HOST_WIDE that is set, the Ingress whose value counts."""


class _Member(Record, frozen=True):
    seniority: Seniority
    host_wide: tuple[str, ...]


class Servers:
    def __init__(self, inputs: Inputs) -> None:
        self._classes, self._gateway = inputs.ingress_classes, inputs.default_gateway
        members = inputs.graph.group(inputs.objects.of(Ingress), self._members)
        self.get = inputs.graph.map(members, _server).get

    def _members(self, ref: Ref, ingress: Ingress) -> Iterator[tuple[str, _Member]]:
        if not self._classes.is_nginx(ingress):
            return
        values = written(ingress)
        if not is_true(values.get("canary")):
            member = _Member(seniority(ingress), tuple(name for name in HOST_WIDE if name in values))
            for hostname in {rule.host or ANY_HOST for rule in ingress.spec.rules}:
                if not self._gateway.refusal(ref.namespace, hostname):
                    yield hostname, member


def _server(hostname: str, members: Mapping[Ref, _Member]) -> Server:
    by_age = sorted(members, key=lambda ref: members[ref].seniority)
    owners = {name: ref for ref in reversed(by_age) for name in members[ref].host_wide}
    return Server(hostname, by_age[0], tuple(sorted(owners.items())))
