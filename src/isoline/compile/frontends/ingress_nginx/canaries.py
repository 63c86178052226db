"""A canary takes some of the requests for its main Ingress's backend, under that Ingress's policies."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.ingress import Ingress, IngressBackend
from isoline.compile.findings import Findings, blockers
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress_nginx.access import has_global_auth
from isoline.compile.frontends.ingress_nginx.annotations import DIFFERS, IGNORED, Annotations, written
from isoline.compile.frontends.ingress_nginx.backends import upstream_of
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.paths import Path, before, paths_by_host
from isoline.compile.frontends.ingress_nginx.servers import HOST_WIDE, Member, Servers, by_age
from isoline.compile.http_text import is_token
from isoline.compile.objects import Seniority, seniority
from isoline.compile.regexes import regex_error
from isoline.identity import Ref
from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.reports import Finding
from isoline.model.rules import WHOLE, Backend, Forward
from isoline.model.upstreams import Upstream

_Key = tuple[str, IngressBackend | None]
"""A main backend, after its namespace. As in ingress-nginx, its canary counts wherever it is used."""
_PROTECTIONS = (
    ("allowlist-source-range", "whitelist-source-range"),
    ("denylist-source-range",),
    ("auth-type",),
    ("auth-url",),
    ("auth-tls-secret",),
    ("limit-rps", "limit-rpm"),
    ("configuration-snippet",),
    ("server-snippet",),
    ("enable-modsecurity", "enable-owasp-core-rules", "modsecurity-snippet"),
)
"""Each with the annotations that give it."""


class _Canary(NamedTuple):
    seniority: Seniority
    path: Path
    main: Ref


class _Test(NamedTuple):
    annotation: str
    header: ValueMatch
    to_canary: bool


class Canaries:
    def __init__(self, inputs: Inputs, servers: Servers) -> None:
        graph, self._inputs, self._servers = inputs.graph, inputs, servers
        self._main: Callable[[str], Mapping[tuple[str, bool], Path]] = graph.memo(
            lambda hostname: _main_paths(servers.members.get(hostname) or {})
        )
        joins = graph.map(servers.members, _joins)
        self._by_backend = graph.group(joins, lambda _, some: dict(reversed(some)).items())
        self._joined = graph.group(
            joins, lambda _, some: {one.path.origin: (key, one.main) for key, one in some}.items()
        )
        self._is_up: Callable[[Upstream], bool] = graph.memo(lambda each: bool(inputs.endpoints.of(each)))

    def split(self, source: Source, path: Path, main: Location, protocol: str) -> Iterator[Location]:
        """By header, then by cookie, then by weight. A canary with no endpoint gets nothing."""
        canary = self._of((source.ingress.ref.namespace, path.backend))
        ingress = canary and self._inputs.objects.of(Ingress).get(canary.origin.ref)
        upstream = canary and upstream_of(self._inputs, canary, protocol)
        action = main.action
        if not (
            ingress
            and isinstance(action, Forward)
            and isinstance(upstream, Upstream)
            and self._is_up(upstream)
        ):
            yield main
            return
        annotations = Annotations(ingress, source.settings, Findings())

        def due_to(name: str, *backends: Backend) -> Location:
            mark = Spec(annotations.origin(name), RoutePolicySpec())  # For `explain` to name.
            return replace(main, action=replace(action, backends=backends), specs=(*main.specs, mark))

        for number, (name, header, to_canary) in enumerate(_tests(annotations)):
            chosen = due_to(name, Backend(upstream) if to_canary else action.backends[0])
            yield replace(
                chosen, match=replace(main.match, headers=(header,)), rank=before(main.rank, number)
            )
        weight, total = _weights(annotations)
        shares = replace(action.backends[0], weight=total - weight), Backend(upstream, weight)
        # A backend with no weight still has its sessions.
        kept = tuple(each for each in shares if each.weight or "affinity" in source.annotations)
        yield main if kept == shares[:1] else due_to("canary-weight", *kept)

    def report(self, source: Source) -> None:
        """For the canary's own Ingress. ingress-nginx reads none of its other annotations."""
        list(_tests(source.annotations))
        _weights(source.annotations)
        if source.annotations.text("affinity-canary-behavior") == "legacy":
            source.annotations.warn(
                "affinity-canary-behavior", "is not supported, so sessions stay with the canary"
            )
        by_host = paths_by_host(source.ingress)
        for hostname, path in ((name, each) for name, some in by_host.items() for each in some):
            joined = list(self._joined.members(path.origin))
            winners = [self._of(key) for key, _ in joined]
            for _, main in joined:
                self._report_protections(source, hostname, main)
            if isinstance(found := upstream_of(self._inputs, path, "http/1.1"), Finding):
                source.findings.errors.append(found)
            elif not winners:
                message = "serves nothing: no Ingress of this namespace has this path with another backend"
                source.findings.warn(
                    path.origin, DIFFERS if self._is_foreign(hostname, path) else IGNORED, message
                )
            for each in winners:
                if each and (each.origin.ref, each.backend) != (path.origin.ref, path.backend):
                    message = f"serves nothing: the main backend's one canary is in {each.origin.ref}"
                    source.findings.warn(path.origin, "Overruled", message)

    def _report_protections(self, source: Source, hostname: str, main: Ref) -> None:
        """Canaries often repeat their main Ingress's annotations, and those lose nothing."""
        own = written(source.ingress)
        for names in _PROTECTIONS:
            asked = [each for each in names if _is_on(own.get(each, ""))]
            if asked and (ingress := self._inputs.objects.of(Ingress).get(main)):
                other = Source(ingress, source.settings, self._inputs)
                if not any(self._has(other, hostname, each) for each in names):
                    source.annotations.ignore(asked[0], f"a canary has only the protections of {main}")

    def _has(self, main: Source, hostname: str, name: str) -> bool:
        if name in HOST_WIDE:
            return bool((server := self._servers.get(hostname)) and server.owner(name))
        return _is_on(main.annotations.text(name)) or (name == "auth-url" and has_global_auth(main))

    def _is_foreign(self, hostname: str, path: Path) -> bool:
        """Whether the main Ingress is in another namespace, where ingress-nginx joined it too."""
        main = self._main(hostname).get((path.text, path.is_exact))
        return main is not None and main.origin.ref.namespace != path.origin.ref.namespace

    def _of(self, key: _Key) -> Path | None:
        return min(found.values(), key=_age).path if (found := self._by_backend.get(key)) else None


def _is_on(value: str) -> bool:
    return value.lower() not in ("", "0", "false", "off")


def _age(canary: _Canary) -> tuple[Seniority, str]:
    return canary.seniority, str(canary.path.origin.field)


def _main_paths(members: Mapping[Ref, Member]) -> dict[tuple[str, bool], Path]:
    main: dict[tuple[str, bool], Path] = {}
    for each in by_age(members):
        for path in () if each.is_canary else each.paths:
            main.setdefault((path.text, path.is_exact), path)
    return main


def _joins(_: str, members: Mapping[Ref, Member]) -> list[tuple[_Key, _Canary]] | None:
    """The canaries' paths that a main Ingress of their own namespace has too, oldest first."""
    if not any(each.is_canary for each in members.values()):
        return None
    main = _main_paths(members)
    return [
        ((path.origin.ref.namespace, other.backend), _Canary(seniority(each.ingress), path, other.origin.ref))
        for each in by_age(members)
        if each.is_canary and not blockers(each.ingress)
        for path in each.paths
        if (other := main.get((path.text, path.is_exact)))
        if other.origin.ref.namespace == path.origin.ref.namespace and other.backend != path.backend
    ]


def _tests(annotations: Annotations) -> Iterator[_Test]:
    by_header, by_pattern, by_cookie = "canary-by-header", "canary-by-header-pattern", "canary-by-cookie"
    if name := _name(annotations, by_header).lower().replace("_", "-"):
        if value := annotations.text(f"{by_header}-value"):
            yield _Test(by_header, ValueMatch(name, ValueKind.EXACT, value), True)
        elif pattern := annotations.text(by_pattern):
            if error := regex_error(pattern) or regex_error(anywhere := f".*(?:{pattern}).*"):
                annotations.warn(by_pattern, f"keeps requests with the header from the canary: it {error}")
                yield _Test(by_header, ValueMatch(name, ValueKind.PRESENT, ""), False)
            else:
                yield _Test(by_header, ValueMatch(name, ValueKind.REGEX, anywhere), True)
        else:
            for word in "always", "never":
                yield _Test(by_header, ValueMatch(name, ValueKind.EXACT, word), word == "always")
    if name := _name(annotations, by_cookie):
        for word in "always", "never":
            pattern = f"(?:.*; *)?(?i:{re.escape(name)})={word}(?:;.*)?"
            yield _Test(by_cookie, ValueMatch("cookie", ValueKind.REGEX, pattern), word == "always")


def _name(annotations: Annotations, annotation: str) -> str:
    if is_token(name := annotations.text(annotation)) and len(name) <= 256:
        return name
    annotations.ignore(annotation, "it must be a name")
    return ""


def _weights(annotations: Annotations) -> tuple[int, int]:
    total = max(annotations.integer("canary-weight-total"), 100)
    weight = min(max(annotations.integer("canary-weight"), 0), total)
    return (weight, total) if total <= WHOLE else (weight * WHOLE // total, WHOLE)
