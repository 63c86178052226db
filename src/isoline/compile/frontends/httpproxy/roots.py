"""A root and all that it includes, as one claim on its host.

A branch is the rules under one include of a root. Each is cached, so a change rebuilds only its own.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.contour.httpproxy import HTTPProxy, Route, VirtualHost
from isoline.compile.claims import FallThrough, HostSemantics
from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.httpproxy.conditions import NO_CONDITIONS, Conditions
from isoline.compile.frontends.httpproxy.includes.inclusion import IncludedRoute, Walk, final_stream
from isoline.compile.frontends.httpproxy.includes.limits import IncludeLimits
from isoline.compile.frontends.httpproxy.parsing import Include, ParsedProxy
from isoline.compile.frontends.httpproxy.protections import Protections, read_protections
from isoline.compile.frontends.httpproxy.rules import CandidateRule, HostSettings, RuleBuilder, served
from isoline.compile.frontends.httpproxy.schema_errors import SchemaErrors
from isoline.compile.frontends.httpproxy.tls import termination
from isoline.compile.objects import seniority
from isoline.compile.policies.cors import cors
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import Stream
from isoline.model.policies.base import Policies
from isoline.model.record import Origin
from isoline.model.reports import Finding

_SEMANTICS = HostSemantics(
    rank=1,
    fall_through=FallThrough.NEVER,
    needs_own_certificate=True,
    reserves_host=True,
    applies_host_layer=True,
)
_IP_LISTS = ("ipAllowPolicy", "ipDenyPolicy")
_CHECKS = ("authorization", "jwtProviders")
_NO_LISTENER = "ListenerError/ErrorIdentifyingListener"


class _Branch(NamedTuple):
    entries: tuple[CandidateRule, ...] = ()
    reached: tuple[Ref, ...] = ()
    errors: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()


class Branches:
    def __init__(self, inputs: Inputs, parsed_proxies: Table[Ref, ParsedProxy]) -> None:
        self.parsed_proxies, self._resolvers = parsed_proxies, inputs.resolvers
        self._limits = IncludeLimits(inputs.graph, inputs.objects.of(HTTPProxy), parsed_proxies)
        self._cached = inputs.graph.memo(self._build_without_position)

    def entries(
        self, host: HostSettings, includes: Iterable[Include], reached: set[Ref], findings: Findings
    ) -> list[CandidateRule]:
        """The rules of all branches, in the order written. Adds the objects that are served to `reached`."""
        entries: list[CandidateRule] = []
        built: set[tuple[Ref, Conditions]] = set()
        for include in includes:
            branch = self._cached((host, include.child, include.conditions))
            if branch is None or branch.errors:
                key = include.child, include.conditions
                if key in built and self._limits.refused(host.root, include.child):
                    continue  # Its fail-closed rules count against no limit, so add them only once.
                built.add(key)
            branch = branch or self._build(host, include)
            entries += branch.entries
            reached.update(branch.reached)
            findings.errors += branch.errors
            findings.warnings += branch.warnings
        return entries

    def _build_without_position(self, key: tuple[HostSettings, Ref, Conditions]) -> _Branch | None:
        """None if the include itself has an error, since reporting that needs its position in the list."""
        host, child, conditions = key
        unplaced = Origin(host.root, ("spec", "includes"))
        branch = self._build(host, Include(unplaced, child, conditions))
        origins = (*(each.origin for each in branch.errors), *(each.rule.origin for each in branch.entries))
        needs_position = any(each.ref == host.root and each.field[:2] == unplaced.field for each in origins)
        return None if needs_position else branch

    def _build(self, host: HostSettings, include: Include) -> _Branch:
        findings = Findings()
        refused = self._limits.refused(host.root, include.child)
        walk = Walk(host.root, self.parsed_proxies, refused, host.protections.protects, findings)
        walk.follow(include)
        entries = tuple(RuleBuilder(host, self._resolvers, findings).entries(walk.found))
        errors, warnings = (tuple(dict.fromkeys(each)) for each in (findings.errors, findings.warnings))
        return _Branch(entries, tuple(walk.reached), errors, warnings)


class Root:
    """Builds a root's claim. `claim` also fills `reached` with the included objects, and `findings`."""

    def __init__(self, inputs: Inputs, branches: Branches, proxy: HTTPProxy, host: VirtualHost) -> None:
        self._gateway, self._resolvers = inputs.default_gateway, inputs.resolvers
        self._proxy, self._host, self._branches = proxy, host, branches
        self._spec = Origin(proxy.ref, ("spec",))
        self._origin = self._spec.at("virtualhost")
        self._schema_errors = SchemaErrors.of(proxy)
        self.findings = Findings()
        self.reached: set[Ref] = set()
        if self._schema_errors.invalidate_all or self._schema_errors.within(self._origin):
            self._protections = Protections(self._origin, broken=True)
        else:
            self._protections = read_protections(self._origin, host, self._resolvers, self.findings)

    def claim(self, parsed: ParsedProxy) -> HostClaim:
        """A root that cannot be served still holds its name, so that no broader route takes its requests."""
        tls = self._host.tls
        validation = tls.client_validation if tls else None
        needs_tls = bool(validation and validation.ca_secret and not validation.optional_client_certificate)
        layer = replace(self._protections.host_layer(self._resolvers, self.findings), needs_tls=needs_tls)
        if layer.broken and not self._protections.addresses:
            unread = (self._schema_errors.within(self._origin.at(each)) for each in _IP_LISTS)
            has_list = bool(self._host.ip_allow_policy or self._host.ip_deny_policy) or any(unread)
            layer = replace(layer, lacks_addresses=has_list)
        layer = replace(layer, has_own_check=self._has_own_check())
        claim = HostClaim(self._origin, _SEMANTICS, seniority(self._proxy), self._host.fqdn, host_layer=layer)
        if not self._schema_errors.within(self._origin.at("tls")):
            with self.findings.catching():
                return self._served(claim, parsed)
        # Fail closed: with another object's certificate, the host would skip this client validation.
        return replace(claim, host_layer=replace(layer, broken=layer.broken or validation is not None))

    def _has_own_check(self) -> bool:
        server = self._host.authorization
        if server and server.extension_ref.name and not (server.auth_policy and server.auth_policy.disabled):
            return True
        unread = (self._schema_errors.within(self._origin.at(each)) for each in _CHECKS)
        return any(each.default for each in self._host.jwt_providers) or any(unread)

    def _served(self, claim: HostClaim, parsed: ParsedProxy) -> HostClaim:
        spec, host, origin = self._proxy.spec, self._host, self._origin
        if not (spec.routes or spec.includes or spec.tcpproxy or self._schema_errors.within(self._spec)):
            message = "must have routes, includes or tcpproxy"
            raise PolicyError(self._spec, "SpecError/NothingDefined", message)
        if host.tls:
            terminated = termination(origin.at("tls"), host, self._resolvers, self.findings)
            fallback = bool(terminated and host.tls.enable_fallback_certificate)
            claim = replace(claim, termination=terminated, fallback=fallback)
        self._check_ports()
        if spec.tcpproxy:
            self._check_tcp()
            proxies = self._branches.parsed_proxies
            stream = final_stream(self._proxy.ref, parsed.tcp, proxies, self.reached, self.findings)
            if stream is None:
                return replace(claim, termination=None, fallback=False)
            claim = replace(claim, stream=self._protected(stream), fallback=False)
        elif host.tls and host.tls.passthrough:
            here = origin.at("tls", "passthrough")
            self.findings.warn(here, IGNORED_FIELD, "serves nothing without tcpproxy")
        return self._with_rules(claim, parsed)

    def _with_rules(self, claim: HostClaim, parsed: ParsedProxy) -> HostClaim:
        tls, here = self._host.tls, self._origin.at("corsPolicy")
        policy = None if self._schema_errors.within(here) else self._host.cors_policy
        cors_policy, verifies = cors(here, policy, self.findings), bool(tls and tls.client_validation)
        settings = HostSettings(self._proxy.ref, self._protections, cors_policy, tls is not None, verifies)
        entries = self._branches.entries(settings, parsed.includes, self.reached, self.findings)
        own = [IncludedRoute(NO_CONDITIONS, route) for route in parsed.routes]
        entries += RuleBuilder(settings, self._resolvers, self.findings).entries(own)
        assert claim.host_layer
        policies = claim.host_layer.policies.then(Policies([cors_policy]))
        entries = served(entries, policies.access_controls)
        return replace(
            claim,
            plain=tuple(each.over_plain_http for each in entries),
            secure=tuple(each.rule for each in entries) if claim.termination and not claim.stream else (),
            host_layer=replace(claim.host_layer, policies=policies),
        )

    def _check_ports(self) -> None:
        gateway = self._gateway
        ports = gateway.ports()
        if self._host.tls and ports.secure is None:
            raise PolicyError(self._origin.at("tls"), _NO_LISTENER, gateway.lacks_port(tls=True))
        if ports.plain is None and not self._host.tls:
            raise PolicyError(self._origin, _NO_LISTENER, gateway.lacks_port(tls=False))

    def _check_tcp(self) -> None:
        host, here = self._host, self._spec.at("tcpproxy")
        if host.tls is None:
            message = "needs virtualhost.tls, with secretName or passthrough"
            raise PolicyError(here, "TCPProxyError/TLSMustBeConfigured", message)
        if host.rate_limit_policy:
            message = "has no requests to count, so the host's rate limits do not apply to it"
            self.findings.warn(here, "TCPProxyError/IgnoredField", message)

    def _protected(self, stream: Stream) -> Stream:
        protections = self._protections
        if protections.broken:
            why = "because of the error in virtualhost"
        elif protections.wants_credentials(Route()):
            why = (
                "because it cannot enforce the host's authorization or default JWT provider; "
                "set authorization.authPolicy.disabled, or make no provider the default, to do without"
            )
        else:
            return replace(stream, address_filters=protections.addresses)
        here = self._spec.at("tcpproxy")
        self.findings.fail(here, "TCPProxyError/UnsupportedProtection", f"closes every connection, {why}")
        return Stream(here)
