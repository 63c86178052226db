"""One Ingress as claims on hosts. An error invalidates only the path, rule or certificate that it is in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from isoline.api.kubernetes.core import ConfigMap
from isoline.api.kubernetes.ingress import (
    DEFAULT_BACKEND,
    FOREIGN_ANNOTATIONS,
    Ingress,
    IngressBackend,
    IngressPath,
    IngressRule,
    IngressTLS,
)
from isoline.api.schema.resource import ProblemKind
from isoline.compile.claims import FallThrough, HostSemantics
from isoline.compile.default_gateway.attachment import DefaultGateway, HostClaim
from isoline.compile.default_gateway.precedence import rank, string_prefix
from isoline.compile.fail_closed import closed, meant_hostnames, meant_path
from isoline.compile.findings import is_under
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress.annotations import Annotations, annotations_of
from isoline.compile.frontends.ingress.foreign import NGINX, is_host_wide, is_true, restricts_access
from isoline.compile.merge.layers import for_challenges_only, solves_challenges
from isoline.compile.objects import Seniority, seniority
from isoline.compile.policies.headers import global_changes, service_variables
from isoline.compile.regexes import regex_error, widened
from isoline.compile.resolve.annotated_services import Backends
from isoline.identity import FieldPath, Ref, format_field
from isoline.incremental import Index, Table
from isoline.model.gateways import Termination
from isoline.model.matching.hostnames import ANY_HOST
from isoline.model.matching.matches import Match, PathKind
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.record import Origin, shared
from isoline.model.reports import Finding
from isoline.model.rules import TO_HTTPS, Backend, Forward, Handling, Rank, Respond, Rule, closed_answer
from isoline.model.upstreams import Upstream

_SEMANTICS = HostSemantics(rank=2, fall_through=FallThrough.TO_LISTENER_ROUTES, needs_own_certificate=True)
_UNAVAILABLE = Respond(503)
_LAST = "~~"
"""Sorts after any seniority."""

ALL_NAMESPACES = ""

_PATH_TYPES = ("Exact", "Prefix", "ImplementationSpecific")
_SIGNS_OF_A_REGEX = frozenset("^+*[]%")


class IngressHosts:
    def __init__(
        self,
        ingress: Ingress,
        gateway: DefaultGateway,
        backends: Backends,
        host_wide: Table[tuple[str, str], Origin],
    ) -> None:
        self._host_wide = host_wide
        self._ingress, self._gateway, self._backends = ingress, gateway, backends
        self._annotations = Annotations(ingress)
        self._spec = Origin(ingress.ref, ("spec",))
        self._seniority = seniority(ingress)
        self._invalid_fields = [
            each.field for each in ingress.problems if each.kind is not ProblemKind.DUPLICATE_KEY
        ]
        self.findings = self._annotations.findings
        self.is_closed = bool(self.findings.errors)

    def claims(self) -> Iterator[HostClaim]:
        # A canary is not served: it could take its main Ingress's paths without their protections.
        if self._annotations.is_canary:
            return
        rules, origins = self._rules()
        certificates = self._certificates()
        fallback = self._default_rule()
        if fallback:
            origins.setdefault(ANY_HOST, fallback[0].origin)
        wanted = {name for spec in self._ingress.spec.tls for name in spec.hosts}
        for hostname in sorted(origins.keys() | certificates.keys()):
            listed = hostname if hostname in certificates else f"*.{hostname.partition('.')[2]}"
            origin, termination = certificates.get(listed) or (origins[hostname], None)
            if refusal := self._gateway.refusal(self._ingress.metadata.namespace, hostname):
                self.findings.fail(origins.get(hostname, origin), "NotAllowedByListeners", refusal)
                continue
            served = over_http = (*rules[hostname], *fallback)
            if served and not self.is_closed and (protection := self._protection_of(hostname)):
                self.findings.errors.append(_closed_by(origins.get(hostname, origin), protection))
                over_http = tuple(
                    for_challenges_only(each) if solves_challenges(each) else closed(each) for each in served
                )
                served = tuple(map(closed, served))
            wants_tls = not wanted.isdisjoint((hostname, listed))
            yield HostClaim(
                origin,
                _SEMANTICS,
                self._seniority,
                hostname,
                plain=self._over_plain_http(over_http, wants_tls) if hostname in origins else (),
                secure=served if hostname != ANY_HOST else (),
                termination=termination,
                wants_tls=wants_tls,
                certified_by_wildcard=listed != hostname,
            )

    def _protection_of(self, hostname: str) -> Origin | None:
        own = hostname, self._ingress.metadata.namespace
        return self._host_wide.get((hostname, ALL_NAMESPACES)) or self._host_wide.get(own)

    def _is_invalid(self, field: FieldPath, but_for: str = "") -> bool:
        return any(
            is_under(each, field) and not is_under(each, (*field, but_for)) for each in self._invalid_fields
        )

    def _over_plain_http(self, rules: tuple[Rule, ...], wants_tls: bool) -> tuple[Rule, ...]:
        """An ACME solver is served over plain HTTP always, since there may be no certificate without it."""
        if self._annotations.redirects or (wants_tls and self._annotations.redirects_tls_hosts):
            return tuple(
                each if solves_challenges(each) else replace(each, action=TO_HTTPS) for each in rules
            )
        return rules if self._annotations.allows_http else tuple(filter(solves_challenges, rules))

    def _rules(self) -> tuple[dict[str, list[Rule]], dict[str, Origin]]:
        rules: dict[str, list[Rule]] = defaultdict(list)
        origins: dict[str, Origin] = {}
        for position, spec in enumerate(self._ingress.spec.rules):
            origin = self._spec.at("rules", position)
            hostnames: tuple[str, ...] = (spec.host or ANY_HOST,)
            # With a misspelt host, a rule would take every host's requests.
            if self._is_invalid(origin.field, but_for="http"):
                hostnames = meant_hostnames([spec.host or ""]) if self.is_closed else ()
            for hostname in hostnames:
                origins.setdefault(hostname, origin)
                rules[hostname] += self._path_rules(origin, spec, position)
        return rules, origins

    def _path_rules(self, rule_origin: Origin, rule: IngressRule, rule_position: int) -> Iterator[Rule]:
        for position, spec in enumerate(rule.http.paths if rule.http else ()):
            origin = rule_origin.at("http", "paths", position)
            found = None if self._is_invalid(origin.field, but_for="backend") else path_match(origin, spec)
            if isinstance(found, Finding):
                self.findings.errors.append(found)
            if self.is_closed:
                match, ranks_as = closed_match(origin, spec, self._annotations.has_nginx_regexes)
            elif isinstance(found, Match):
                match = ranks_as = found
            else:
                continue
            action = self._action(origin.at("backend"), spec.backend, spec.path or "/")
            precedence = rank(ranks_as, *self._seniority, rule_position, position)
            yield self._rule(origin, match, action, precedence)

    def _default_rule(self) -> tuple[Rule, ...]:
        backend, origin = self._ingress.spec.default_backend, Origin(self._ingress.ref, DEFAULT_BACKEND)
        if backend is None:
            return ()
        precedence = rank(Match(), _LAST, *self._seniority)
        return (self._rule(origin, Match(), self._action(origin, backend, "/"), precedence),)

    def _rule(self, origin: Origin, match: Match, action: Forward | Respond, precedence: Rank) -> Rule:
        annotations = self._annotations
        if not isinstance(action, Forward):
            return Rule(origin, match, action, precedence, edge_features=True)
        return Rule(
            origin,
            match,
            action,
            precedence,
            request_headers=annotations.request_headers,
            response_headers=annotations.response_headers,
            policies=annotations.policies,
            edge_features=True,
        )

    def _action(self, origin: Origin, spec: IngressBackend, path: str) -> Forward | Respond:
        """A path whose backend is broken still answers, so that its requests reach no broader path."""
        if self.is_closed:
            return closed_answer()
        if self._is_invalid(origin.field):
            return _UNAVAILABLE
        upstream = self._upstream(origin, spec)
        if isinstance(upstream, Finding):
            self.findings.errors.append(upstream)
            return _UNAVAILABLE
        annotations = self._annotations
        return Forward(
            (self._backend(upstream),),
            timeout=annotations.timeout,
            try_timeout=annotations.try_timeout,
            retry=annotations.retry,
            handling=shared(
                Handling(
                    path in annotations.websocket_paths, has_default_timeout=annotations.has_default_timeout
                )
            ),
        )

    def _upstream(self, origin: Origin, spec: IngressBackend) -> Upstream | Finding:
        if spec.service is None:
            return Finding(origin.at("resource"), "UnsupportedBackend", "only a Service can be a backend")
        service = Ref("Service", self._ingress.metadata.namespace, spec.service.name)
        port = spec.service.port
        here, number, protocol = (
            origin.at("service"),
            port.name or port.number,
            self._annotations.backend_protocol,
        )
        if protocol == "h2c":  # It must not turn off the TLS that the Service asks for.
            own = self._backends.resolve(here, service, number)
            protocol = "h2" if isinstance(own, Upstream) and own.tls else protocol
        return self._backends.resolve(here, service, number, protocol)

    def _backend(self, upstream: Upstream) -> Backend:
        settings = self._backends.settings
        if not settings.headers_apply_to_ingress:
            return Backend(upstream)
        variables = service_variables(upstream)
        return Backend(
            upstream,
            request_headers=global_changes(settings.request_headers, variables),
            response_headers=global_changes(settings.response_headers, variables),
        )

    def _certificates(self) -> dict[str, tuple[Origin, Termination]]:
        found: dict[str, tuple[Origin, Termination]] = {}
        for position, spec in enumerate(self._ingress.spec.tls):
            origin = self._spec.at("tls", position)
            if self._is_invalid(origin.field):
                continue
            if not spec.hosts:
                self.findings.warn(origin, "IgnoredField", "lists no hosts, so it has no effect")
            elif isinstance(termination := self._termination(origin.at("secretName"), spec), Finding):
                self.findings.errors.append(termination)
            else:
                found = dict.fromkeys(spec.hosts, (origin, termination)) | found
        return found

    def _termination(self, origin: Origin, spec: IngressTLS) -> Termination | Finding:
        annotations = self._annotations
        if annotations.versions.minimum > annotations.versions.maximum:
            message = "is below the minimum version, so no host is served over TLS"
            return Finding(annotations.origin("tls-maximum-protocol-version"), "TLSConfigNotValid", message)
        namespace, _, name = spec.secret_name.rpartition("/")
        if not name:
            return Finding(origin, "SecretNotValid", "must name a Secret")
        ref = Ref("Secret", namespace or self._ingress.secret_namespace, name)
        secret = self._backends.secrets.key_pair(origin, ref)
        return (
            secret if isinstance(secret, Finding) else Termination((secret,), versions=annotations.versions)
        )


def _closed_by(origin: Origin, protection: Origin) -> Finding:
    message = (
        f"answers 500, because {protection.ref} {format_field(protection.field)} may protect the whole host, "
        "which only another controller can enforce"
    )
    return Finding(origin, "UnsupportedProtection", message)


def host_wide_protections(inputs: Inputs) -> Table[tuple[str, str], Origin]:
    """Other controllers' protections that close a whole host, though only one Ingress has the annotation.

    By hostname, and by namespace or ALL_NAMESPACES.
    """
    graph, gateway, classes = inputs.graph, inputs.default_gateway, inputs.ingress_classes

    def crosses_namespaces(key: str) -> bool:
        """By default ingress-nginx refused an Ingress with a snippet, and served the others."""
        if not key.endswith("/server-snippet"):
            return True
        ref = classes.nginx_config_map()
        config_map = inputs.objects.of(ConfigMap).get(ref) if ref else None
        return bool(config_map and is_true(config_map.data.get("allow-snippet-annotations", "").strip()))

    def by_hostname(ref: Ref, ingress: Ingress) -> Iterator[tuple[tuple[str, str], Origin]]:
        annotations = annotations_of(ingress)
        keys = [key for key in annotations if key.startswith(FOREIGN_ANNOTATIONS) and is_host_wide(key)]
        keys = [key for key in keys if restricts_access(key, annotations)]
        if keys and not is_true(annotations.get(NGINX + "canary")) and classes.is_plain(ingress):
            wide = [*filter(crosses_namespaces, keys)]
            origin = Origin(ref, ("metadata", "annotations", min(wide or keys)))
            written = [rule.host or ANY_HOST for rule in ingress.spec.rules] or [ANY_HOST]
            for hostname in meant_hostnames(written):
                if not gateway.refusal(ref.namespace, hostname):
                    is_wide = wide and not gateway.refuses_part(ref.namespace, hostname)
                    yield (hostname, ALL_NAMESPACES if is_wide else ref.namespace), origin

    by_host = graph.group(inputs.objects.of(Ingress), by_hostname)
    _close_newcomers(inputs, by_host)
    return graph.map(by_host, lambda _, origins: min(origins.values(), key=lambda origin: origin.ref))


def _close_newcomers(inputs: Inputs, into: Index[tuple[str, str], Origin]) -> None:
    """With no ConfigMap to say otherwise, the first namespace's snippet may have covered later ones."""
    graph, gateway, classes = inputs.graph, inputs.default_gateway, inputs.ingress_classes

    def hostnames(ingress: Ingress) -> Iterator[str]:
        if classes.is_plain(ingress) and not is_true(ingress.metadata.annotations.get(NGINX + "canary")):
            written = meant_hostnames(rule.host or ANY_HOST for rule in ingress.spec.rules)
            yield from (each for each in written if not gateway.refusal(ingress.ref.namespace, each))

    def snippet(ref: Ref, ingress: Ingress) -> Iterator[tuple[str, Origin]]:
        annotations, key = annotations_of(ingress), NGINX + "server-snippet"
        if key in annotations and restricts_access(key, annotations) and not classes.nginx_config_map():
            whole = (each for each in hostnames(ingress) if not gateway.refuses_part(ref.namespace, each))
            yield from ((each, Origin(ref, ("metadata", "annotations", key))) for each in whole)

    def age(_: Ref, ingress: Ingress) -> Iterator[tuple[str, Seniority]]:
        return ((each, seniority(ingress)) for each in hostnames(ingress) if snippets.get(each))

    def newcomers(hostname: str, ages: Mapping[Ref, Seniority]) -> Iterator[tuple[tuple[str, str], Origin]]:
        refs, origins = sorted(ages, key=ages.__getitem__), snippets.get(hostname) or {}
        owner = next((each for each in refs if each in origins and each.namespace == refs[0].namespace), None)
        if owner:
            earlier = {each.namespace for each in refs if ages[each] <= ages[owner]}
            for namespace in sorted({each.namespace for each in refs} - earlier):
                yield (hostname, namespace), origins[owner]

    snippets = graph.group(inputs.objects.of(Ingress), snippet)
    graph.group(graph.group(inputs.objects.of(Ingress), age), newcomers, into=into)


def path_match(origin: Origin, spec: IngressPath) -> Match | Finding:
    path = spec.path or "/"
    if spec.path_type == "ImplementationSpecific" and not _SIGNS_OF_A_REGEX.isdisjoint(path):
        error = regex_error(path)
        return Finding(origin.at("path"), "InvalidPath", error) if error else Match(PathKind.REGEX, path)
    path = normal_spelling(path)
    if spec.path_type == "ImplementationSpecific":
        return string_prefix(path)
    if "?" in path or "#" in path:
        return Finding(origin.at("path"), "InvalidPath", "can match no request, since '?' and '#' end a path")
    if spec.path_type == "Exact":
        return Match(PathKind.EXACT, path)
    return Match(PathKind.SEGMENTS, path.rstrip("/"))


def closed_match(origin: Origin, spec: IngressPath, has_nginx_regexes: bool) -> tuple[Match, Match]:
    """For a fail-closed path, valid or not: a match for all that it may mean, and one to rank it by."""
    path = spec.path or "/"
    match = path_match(origin, spec)
    if isinstance(match, Finding) or not path.startswith("/") or spec.path_type not in _PATH_TYPES:
        meant = None if "(" in path else meant_path(path)
        if meant is None:
            return Match(PathKind.REGEX, widened(path)), Match(PathKind.REGEX, path)
        meant = normal_spelling(meant)
        match = Match(PathKind.EXACT, meant) if spec.path_type == "Exact" else string_prefix(meant)
    if not has_nginx_regexes or path == "/":
        return match, match
    pattern = f"(?i)(?:{path}).*"  # ingress-nginx ignores case, and anchors only at the start.
    if regex_error(pattern) or not path.startswith("/"):
        return match, match
    return Match(PathKind.REGEX, pattern), match
