"""What all Ingresses on one host share. nginx calls that a server."""

import itertools
import re
from collections.abc import Iterator, Mapping

from isoline.api.kubernetes.core import ConfigMap
from isoline.api.kubernetes.ingress import Ingress
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress_nginx.annotations import annotation_origin, is_true, items, written
from isoline.compile.frontends.ingress_nginx.certificates import certificate_for
from isoline.compile.frontends.ingress_nginx.paths import Path, is_rewrite_target, paths_by_host
from isoline.compile.frontends.ingress_nginx.unread import may_keep_clients_out
from isoline.compile.objects import seniority
from isoline.identity import Ref
from isoline.model.matching.hostnames import ANY_HOST, is_wildcard
from isoline.model.record import Origin, Record, sorted_set

HOST_WIDE = (
    "app-root",
    "auth-tls-secret",
    "proxy-ssl-secret",
    "from-to-www-redirect",
    "server-alias",
    "server-snippet",
    "ssl-ciphers",
    "ssl-passthrough",
)
"""Each of these covers the whole host. The oldest Ingress that has it decides."""

_SWITCHES = ("from-to-www-redirect", "ssl-passthrough")
_INHERITED = {
    "whitelist-source-range": (
        "whitelist-source-range",
        {"whitelist-source-range", "allowlist-source-range"},
    ),
    "denylist-source-range": ("denylist-source-range", {"denylist-source-range"}),
    "global-auth-url": ("auth-url", {"enable-global-auth"}),
}
"""The ConfigMap's protections, each with the annotation that it stands for and those that override it."""

ALIAS = re.compile(r"(?=.{1,253}$)(\*\.)?[-a-z0-9]+(\.[-a-z0-9]+)*")


class Server(Record, frozen=True):
    hostname: str
    oldest: Ref
    owners: tuple[tuple[str, Ref], ...] = ()
    """For each name in HOST_WIDE, each namespace's oldest Ingress that has it, oldest first."""
    regexes: Origin | None = None
    """The annotation that makes a regex of every path on the host."""
    has_root: bool = False
    has_tls: bool = False
    certificate: Ref | None = None
    """None stands for the default certificate."""
    slashless: tuple[str, ...] = ()
    """The paths that exist only with a final slash."""
    aliases: tuple[str, ...] = ()
    redirected_from: str = ""
    """The name with or without `www.`, which redirects here."""
    is_shared: bool = False
    """Its Ingresses are of several namespaces."""
    passthrough_obstacle: Ref | None = None
    """What `ssl-passthrough` must not bypass: a protected sibling, or another namespace's older Ingress."""

    @property
    def has_regexes(self) -> bool:
        return self.regexes is not None

    def owner(self, name: str, namespace: str | None = None) -> Ref | None:
        refs = (ref for each, ref in self.owners if each == name)
        return next((ref for ref in refs if namespace in (None, ref.namespace)), None)


class Member(Record, frozen=True):
    """An Ingress on one host."""

    ingress: Ingress
    paths: tuple[Path, ...]
    is_canary: bool


class Servers:
    def __init__(self, inputs: Inputs) -> None:
        graph, self._inputs = inputs.graph, inputs
        self.members = graph.group(inputs.objects.of(Ingress), self._by_host)
        """By hostname."""
        servers = graph.map(self.members, self._server)
        self._by_other_name = graph.group(servers, self._other_names)
        self.get = servers.get

    def has_name(self, server: Server, name: str) -> bool:
        """Whether an alias, or a name that redirects, is this server's. A host with rules keeps its name."""
        return not self.get(name) and min(self._by_other_name.get(name) or [""]) == server.hostname

    def _by_host(self, ref: Ref, ingress: Ingress) -> Iterator[tuple[str, Member]]:
        if self._inputs.ingress_classes.nginx_class(ingress):
            is_canary = is_true(written(ingress).get("canary"))
            for hostname, paths in paths_by_host(ingress).items():
                if not self._inputs.default_gateway.refusal(ref.namespace, hostname):
                    yield hostname, Member(ingress, tuple(paths), is_canary)

    def _server(self, hostname: str, members: Mapping[Ref, Member]) -> Server | None:
        if not (main := [each for each in by_age(members) if not each.is_canary]):
            return None
        texts = {path.text for each in main for path in each.paths}
        has_root = any(path.is_root for each in main for path in each.paths)
        owners: dict[str, tuple[Ref, str]] = {}
        by_namespace: dict[tuple[str, str], Ref] = {}
        regexes = None
        for each in main:
            values, ref = written(each.ingress), each.ingress.ref
            for name in sorted(values.keys() & HOST_WIDE):
                if is_true(values[name]) or name not in _SWITCHES:
                    owners.setdefault(name, (ref, values[name]))
                    by_namespace.setdefault((name, ref.namespace), ref)
            has_unmatched = each is main[0] and not has_root and hostname != ANY_HOST
            if values and each.ingress.spec.rules and not regexes:
                regexes = _makes_regexes(
                    ref, values, [path.text for path in each.paths] + ["/"] * has_unmatched
                )
        certified = next(
            (each.ingress for each in main if each.ingress.spec.tls and hostname != ANY_HOST), None
        )
        aliases = items(owners["server-alias"][1].lower()) if "server-alias" in owners else ()
        return Server(
            hostname,
            main[0].ingress.ref,
            tuple((name, ref) for (name, _), ref in by_namespace.items()),
            regexes,
            has_root,
            certified is not None,
            certificate_for(hostname, certified, self._inputs.certificates) if certified else None,
            sorted_set(each[:-1] for each in texts if each[1:].endswith("/") and each[:-1] not in texts),
            sorted_set(filter(ALIAS.fullmatch, aliases)),
            _toggled_www(hostname) if "from-to-www-redirect" in owners and not is_wildcard(hostname) else "",
            is_shared=len({each.ingress.ref.namespace for each in main}) > 1,
            passthrough_obstacle=self._passthrough_obstacle(main, owners["ssl-passthrough"][0])
            if "ssl-passthrough" in owners
            else None,
        )

    def _passthrough_obstacle(self, members: list[Member], owner: Ref) -> Ref | None:
        by_ref = {each.ingress.ref: written(each.ingress) for each in members}
        older = set(itertools.takewhile(lambda each: each != owner, by_ref))
        own, ref = by_ref.pop(owner), self._inputs.ingress_classes.nginx_config_map()
        config_map = self._inputs.objects.of(ConfigMap).get(ref) if ref else None
        # The stream keeps the ConfigMap's protections, except those that its Ingress overrides.
        inherited = {
            name: value
            for key, (name, overrides) in _INHERITED.items()
            if config_map and (value := config_map.data.get(key, "").strip()) and own.keys() & overrides
        }
        for other, values in by_ref.items():
            is_protected = any(may_keep_clients_out(*each) for each in (inherited | values).items())
            if is_protected if other.namespace == owner.namespace else other in older:
                return other
        return None

    def _other_names(self, _: str, server: Server) -> Iterator[tuple[str, bool]]:
        """An alias counts only if its Ingress's namespace may serve that name."""
        for annotation, names in (
            ("server-alias", server.aliases),
            ("from-to-www-redirect", (server.redirected_from,)),
        ):
            if owner := server.owner(annotation):
                refusal = self._inputs.default_gateway.refusal
                yield from ((name, True) for name in names if name and not refusal(owner.namespace, name))


def by_age(members: Mapping[Ref, Member]) -> list[Member]:
    return sorted(members.values(), key=lambda each: seniority(each.ingress))


def _makes_regexes(ref: Ref, annotations: Mapping[str, str], paths: list[str]) -> Origin | None:
    if paths and is_true(annotations.get("use-regex")):
        return annotation_origin(ref, "use-regex")
    target = annotations.get("rewrite-target", "")
    rewrites = is_rewrite_target(target) and any(target != each for each in paths)
    return annotation_origin(ref, "rewrite-target") if rewrites else None


def _toggled_www(hostname: str) -> str:
    return hostname.removeprefix("www.") if hostname.startswith("www.") else f"www.{hostname}"
