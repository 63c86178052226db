"""One Ingress as locations, and then as claims on hosts."""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.kubernetes.ingress import IngressBackend, IngressPath
from isoline.compile.claims import FallThrough, HostSemantics
from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.default_gateway.precedence import rank, string_prefix
from isoline.compile.findings import PolicyError, blockers
from isoline.compile.frontends.ingress_nginx import steps
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.rules import Rules, Specs
from isoline.compile.frontends.ingress_nginx.servers import Server, Servers
from isoline.compile.frontends.ingress_nginx.unread import report_unread, unread_protections
from isoline.compile.merge.layers import solves_challenges
from isoline.compile.objects import seniority
from isoline.identity import Ref, format_field
from isoline.model.gateways import Termination
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.matching.matches import Match, PathKind
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.rules import Backend, Forward, Redirect, Respond, Rule

_SEMANTICS = HostSemantics(rank=2, fall_through=FallThrough.TO_LISTENER_ROUTES, needs_own_certificate=True)
_TO_HTTPS = Redirect(308, "https", as_requested=True)


class IngressHosts:
    def __init__(self, source: Source, servers: Servers, specs: Specs) -> None:
        self._source, self._servers, self._rules = source, servers, Rules(source, specs)
        self._spec, self._seniority = Origin(source.ingress.ref, ("spec",)), seniority(source.ingress)
        self.locations: dict[str, list[Location]] = {}
        """By hostname, once `claims` has run."""

    def claims(self) -> list[HostClaim]:
        source = self._source
        if source.annotations.boolean("canary") or blockers(source.ingress):
            return []
        hostnames = dict.fromkeys(rule.host or ANY_HOST for rule in source.ingress.spec.rules)
        servers = [server for hostname in hostnames if (server := self._servers.get(hostname))]
        claims = []
        for server in servers:
            try:
                claims.append(self._claim(server))
            except PolicyError as error:
                claims.append(self._closed(server, error))
        own = unread_protections(source.annotations)
        for position, server in enumerate(servers):
            unread = list(own.values())
            for name, _ in server.owners:
                if (owner := source.host_wide(server, name)) and name in (found := unread_protections(owner)):
                    unread.append(found[name])
            for each in unread:
                claims[position] = self._closed(server, each)
        report_unread(source.annotations)
        return claims

    def _claim(self, server: Server) -> HostClaim:
        source = self._source
        specs = (
            *(spec for step in steps.SERVER_SPECS for spec in step(source, server)),
            *(spec for read in steps.INGRESS_SPECS for spec in read(source)),
        )
        locations = list(self._paths(server, specs))
        for step in steps.LOCATION_STEPS:
            locations = [new for each in locations for new in step(source, server, each)]
        for whole in steps.SERVER_STEPS:
            locations = list(whole(source, server, locations))
        claim = self._with_rules(
            server, [new for each in locations for new in self._redirected(server, each)]
        )
        for change in steps.CLAIM_STEPS:
            claim = change(source, server, claim)
        return claim

    def _closed(self, server: Server, error: PolicyError) -> HostClaim:
        finding = error.finding
        if finding.origin.ref != self._spec.ref:
            cause = f"{finding.origin.ref} {format_field(finding.origin.field)}"
            finding = replace(finding, origin=self._spec, message=f"{cause} {finding.message}")
        self._source.findings.errors.append(
            replace(finding, message=f"{finding.message}, so paths answer 503")
        )
        return self._with_rules(
            server, [replace(one, action=Respond(503, closed=True)) for one in self._paths(server, ())]
        )

    def _with_rules(self, server: Server, locations: list[Location]) -> HostClaim:
        self.locations[server.hostname] = locations
        rules = [(each, self._rules.of(each)) for each in locations]
        return HostClaim(
            self._spec,
            _SEMANTICS,
            self._seniority,
            server.hostname,
            plain=tuple(rule for each, rule in rules if each.plain),
            secure=tuple(rule for each, rule in rules if each.secure),
            termination=self._termination(server),
        )

    def _redirected(self, server: Server, location: Location) -> Iterator[Location]:
        if location.answers_first:
            yield location
        elif solves_challenges(Rule(location.origin, location.match, location.action, ())):
            yield replace(location, specs=tuple(each for each in location.specs if each.on_challenges))
        elif self._source.annotations.boolean("ssl-redirect", True) and self._termination(server):
            specs = tuple(each for each in location.specs if each.on_redirects)
            yield replace(location, action=_TO_HTTPS, specs=specs, secure=False)
            yield replace(location, plain=False)
        else:
            yield location

    def _paths(self, server: Server, specs: tuple[Spec, ...]) -> Iterator[Location]:
        for number, rule in enumerate(self._source.ingress.spec.rules):
            if rule.http and (rule.host or ANY_HOST) == server.hostname:
                for position, path in enumerate(rule.http.paths):
                    origin, match = self._spec.at("rules", number, "http", "paths", position), _match(path)
                    precedence = rank(match, *self._seniority, number, position)
                    action = self._action(origin.at("backend"), path.backend)
                    yield Location(origin, path.path or "/", match, precedence, action, specs)

    def _action(self, origin: Origin, backend: IngressBackend) -> Forward | Respond:
        if service := backend.service:
            ref, port = Ref("Service", origin.ref.namespace, service.name), service.port
            found = self._source.inputs.backends.resolve(origin.at("service"), ref, port.name or port.number)
            if not isinstance(found, Finding):
                return Forward((Backend(found),))
            self._source.findings.errors.append(found)
        return Respond(503)

    def _termination(self, server: Server) -> Termination | None:
        for each in self._source.ingress.spec.tls:
            ref = Ref("Secret", self._spec.ref.namespace, each.secret_name)
            if server.hostname in each.hosts and not self._source.inputs.certificates.server_error(ref):
                return Termination((ref,))
        return None


def _match(spec: IngressPath) -> Match:
    path = normal_spelling(spec.path or "/")
    if spec.path_type == "Prefix":
        return Match(PathKind.SEGMENTS, path.rstrip("/"))
    return Match(PathKind.EXACT, path) if spec.path_type == "Exact" else string_prefix(path)
