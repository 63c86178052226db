"""One Ingress as locations, and then as claims on hosts."""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.ingress import DEFAULT_BACKEND, UNMATCHED_PATHS
from isoline.compile.claims import FallThrough, HostSemantics
from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.findings import Findings, blockers
from isoline.compile.frontends.ingress_nginx import steps
from isoline.compile.frontends.ingress_nginx.annotations import DIFFERS
from isoline.compile.frontends.ingress_nginx.backends import protocols, upstream_of
from isoline.compile.frontends.ingress_nginx.canaries import Canaries
from isoline.compile.frontends.ingress_nginx.certificates import (
    certificate_findings,
    covers,
    default_certificate,
)
from isoline.compile.frontends.ingress_nginx.defaults import Defaults
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.paths import Path, match_of, path_error, paths_by_host
from isoline.compile.frontends.ingress_nginx.redirects import only_redirects, www_redirect
from isoline.compile.frontends.ingress_nginx.rules import Rules, Specs
from isoline.compile.frontends.ingress_nginx.schemes import Schemes
from isoline.compile.frontends.ingress_nginx.servers import ALIAS, Server, Servers
from isoline.compile.frontends.ingress_nginx.unread import report_unread, unread_protections
from isoline.compile.merge.layers import for_challenges_only, solves_challenges
from isoline.compile.objects import seniority
from isoline.identity import format_field
from isoline.model.gateways import Termination
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.record import Origin, shared
from isoline.model.reports import Finding
from isoline.model.rules import Backend, Forward, Respond

_SEMANTICS = HostSemantics(rank=2, fall_through=FallThrough.TO_LISTENER_ROUTES)
_CLOSED = Respond(503, closed=True)
_UNAVAILABLE, _NOT_FOUND = Respond(503), Respond(404)
_LAST = ("~~", "")
"""Sorts after any seniority."""


class IngressHosts:
    def __init__(
        self, source: Source, defaults: Defaults, servers: Servers, canaries: Canaries, specs: Specs
    ) -> None:
        self._source, self._defaults, self._servers, self._canaries = source, defaults, servers, canaries
        self._rules, self._schemes = Rules(source, specs), Schemes(source, defaults, servers)
        self._spec, self._seniority = Origin(source.ingress.ref, ("spec",)), seniority(source.ingress)
        self._default_certificate = default_certificate(source.inputs)
        self.locations: dict[str, list[Location]] = {}
        """By hostname, once `claims` has run. Each is for one scheme."""

    def claims(self) -> list[HostClaim]:
        source = self._source
        if source.annotations.boolean("canary"):
            self._canaries.report(source)
            return []
        hosts = list(self._hosts())
        errors = Findings(blockers(source.ingress))
        specs: list[Spec] = []
        for read in steps.INGRESS_SPECS:
            with errors.catching():
                specs += read(source)
        claims, reasons = {}, {server.hostname: list(errors.errors) for server, _ in hosts}
        for server, paths in hosts if not errors.errors else ():
            with Findings(reasons[server.hostname]).catching():
                claims[server.hostname] = self._claim(server, self._locations(server, paths, tuple(specs)))
        # A step that fails leaves the later ones' annotations unread.
        if any(self.locations.values()) and len(claims) == len(hosts):
            report_unread(source.annotations)
        for server, paths in hosts:
            if found := reasons[server.hostname] or [*unread_protections(source.annotations).values()]:
                claims[server.hostname] = self._closed(server, paths, found)
        served = {server.hostname: server.certificate or self._default_certificate for server, _ in hosts}
        source.findings.warnings += certificate_findings(source.ingress, served, source.inputs)
        redirects = (self._www_claim(server) for server, _ in hosts if server.redirected_from)
        return [*(claims[name] for name in sorted(claims)), *filter(None, redirects)]

    def _hosts(self) -> Iterator[tuple[Server, list[Path]]]:
        """An alias is a server like the one that it stands for."""
        source, ref = self._source, self._spec.ref
        for alias in source.annotations.items("server-alias"):
            if not ALIAS.fullmatch(alias.lower()):
                source.annotations.warn("server-alias", "has no effect for names that are no DNS names")
        for name in "from-to-www-redirect", "use-regex":  # `Servers` has read them, and reports nothing.
            source.annotations.boolean(name)
        for hostname, paths in paths_by_host(source.ingress).items():
            if refusal := source.inputs.default_gateway.refusal(ref.namespace, hostname):
                source.findings.fail(
                    paths[0].origin if paths else self._spec, "NotAllowedByListeners", refusal
                )
            elif server := self._servers.get(hostname):
                if server.oldest == ref and not server.has_root and hostname != ANY_HOST:
                    backend = source.ingress.spec.default_backend
                    paths.append(
                        Path(
                            Origin(ref, DEFAULT_BACKEND if backend else UNMATCHED_PATHS), "/", False, backend
                        )
                    )
                yield server, paths
                yield from ((self._renamed(server, alias), paths) for alias in self._aliases(server))

    def _aliases(self, server: Server) -> list[str]:
        """An Ingress must not publish another namespace's paths."""
        names = [each for each in server.aliases if self._servers.has_name(server, each)]
        if names and (owner := server.owner("server-alias")) and owner.namespace != self._spec.ref.namespace:
            message = f"is not served on the aliases of {server.hostname}, since {owner} names them"
            self._source.findings.warn(self._spec, DIFFERS, message)
            return []
        return names

    def _renamed(self, server: Server, name: str) -> Server:
        secret = server.certificate or self._default_certificate
        has_tls = server.has_tls and covers(secret, name, self._source.inputs.certificates)
        return replace(
            server,
            hostname=name,
            has_tls=has_tls,
            certificate=secret if has_tls else None,
            redirected_from="",
        )

    def _locations(self, server: Server, paths: list[Path], own: tuple[Spec, ...]) -> list[Location]:
        source = self._source
        specs = (*(spec for step in steps.SERVER_SPECS for spec in step(source, server)), *own)
        if server.regexes:  # For `explain` to name.
            specs += (Spec(server.regexes, RoutePolicySpec(), on_redirects=True),)
        locations: list[Location] = []
        broken: list[Location] = []
        for number, path in enumerate(paths):
            location = replace(self._location(server, path, number), specs=specs)
            if error := path_error(path, server.has_regexes):
                source.findings.fail(path.origin.at("path"), "InvalidPath", error)
                # Without a protection, its requests may as well go to a broader path.
                if self._rules.has_access_controls(specs) or "configuration-snippet" in source.annotations:
                    broken.append(replace(location, specs=()))
            else:
                locations += self._with_backends(path, location)
        for step in steps.LOCATION_STEPS:
            locations = [new for each in locations for new in step(source, server, each)]
        for whole in steps.SERVER_STEPS:
            locations = list(whole(source, server, locations))
        return [new for each in locations + broken for new in self._schemes.of(server, each)]

    def _location(self, server: Server, path: Path, number: int) -> Location:
        age = self._seniority
        if "paths" not in path.origin.field:  # A default backend yields to `/`, unless it has no rules.
            age = _LAST if self._source.ingress.spec.rules else (f" {age[0]}", age[1])
        match, precedence = match_of(path, server.has_regexes, *age, number)
        return Location(path.origin, path.text, match, precedence, _CLOSED)

    def _with_backends(self, path: Path, location: Location) -> Iterator[Location]:
        source = self._source
        plain, secure = protocols(source.annotations)
        if path.backend is None or (only_redirects(source.annotations) and source.ingress.spec.rules):
            yield replace(location, action=_NOT_FOUND)
            return
        for protocol in dict.fromkeys((plain, secure)):
            upstream = upstream_of(source.inputs, path, protocol)
            if isinstance(upstream, Finding):
                source.findings.errors.append(upstream)
            action = _UNAVAILABLE if isinstance(upstream, Finding) else Forward((Backend(upstream),))
            main = replace(location, action=action, plain=protocol == plain, secure=protocol == secure)
            yield from self._canaries.split(source, path, main, protocol)

    def _claim(self, server: Server, locations: list[Location]) -> HostClaim:
        claim = self._with_rules(server, locations)
        usual = claim.termination
        for change in steps.CLAIM_STEPS:
            claim = change(self._source, server, claim)
        # A host that asks for nothing of its own is served by the default certificate's filter chain.
        return claim if server.has_tls or claim.termination != usual else replace(claim, termination=None)

    def _with_rules(self, server: Server, locations: list[Location]) -> HostClaim:
        self.locations[server.hostname] = locations
        return HostClaim(
            self._spec,
            _SEMANTICS,
            self._seniority,
            server.hostname,
            plain=tuple(self._rules.of(each) for each in locations if each.plain),
            secure=tuple(self._rules.of(each) for each in locations if each.secure),
            termination=shared(Termination((server.certificate or self._default_certificate,))),
            fallback=True,
            certified_by_wildcard=not server.certificate,
            default_certificate=self._default_certificate,
        )

    def _closed(self, server: Server, paths: list[Path], reasons: list[Finding]) -> HostClaim:
        source, is_own = self._source, False
        for each in reasons:
            if each.origin.ref != self._spec.ref:
                cause = f"{each.origin.ref} {format_field(each.origin.field)}".rstrip()
                each = replace(each, origin=self._spec, message=f"{cause} {each.message}")
            else:
                is_own = True
            if each.origin.field not in (problem.field for problem in source.ingress.problems):
                source.findings.errors.append(replace(each, message=f"{each.message}, so paths answer 503"))
        locations = [self._location(server, path, number) for number, path in enumerate(paths)]
        claim = replace(self._with_rules(server, locations), termination=None)
        with Findings().catching():  # The host's TLS settings must still agree with its other Ingresses'.
            claim = replace(self._claim(server, locations), stream=None)
        if is_own:
            return claim
        plain = list(claim.plain)
        for number, path in enumerate(paths):  # Another object's fault must not stop a renewal.
            match, _ = match_of(path, False)
            upstream = solves_challenges(rule := replace(plain[number], match=match)) and upstream_of(
                source.inputs, path, "http/1.1"
            )
            if upstream and not isinstance(upstream, Finding):
                plain[number] = for_challenges_only(replace(rule, action=Forward((Backend(upstream),))))
        return replace(claim, plain=tuple(plain))

    def _www_claim(self, server: Server) -> HostClaim | None:
        """The name with or without `www.`, unless that has rules or is an alias."""
        if (
            server.owner("from-to-www-redirect") != self._spec.ref
            or server.redirected_from in self.locations
            or not self._servers.has_name(server, server.redirected_from)
        ):
            return None
        other = self._renamed(server, server.redirected_from)
        claim = self._with_rules(
            other, list(www_redirect(self._source, server, self._defaults.redirect_status))
        )
        return claim if other.certificate else replace(claim, termination=None)
