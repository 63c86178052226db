"""What all Ingresses on one host share. nginx calls that a server."""

import re
from collections.abc import Iterator, Mapping

from isoline.api.kubernetes.ingress import Ingress
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.ingress_nginx.annotations import is_true, items, written
from isoline.compile.frontends.ingress_nginx.certificates import certificate_for
from isoline.compile.frontends.ingress_nginx.paths import is_rewrite_target, paths_by_host
from isoline.compile.objects import seniority
from isoline.identity import Ref
from isoline.model.matching.hostnames import ANY_HOST, is_wildcard
from isoline.model.record import Record, sorted_set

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

ALIAS = re.compile(r"(?=.{1,253}$)(\*\.)?[-a-z0-9]+(\.[-a-z0-9]+)*")


class Server(Record, frozen=True):
    hostname: str
    oldest: Ref
    owners: tuple[tuple[str, Ref], ...] = ()
    """For each name in HOST_WIDE that is set, the Ingress whose value counts."""
    has_regexes: bool = False
    """One such path makes a regex of every path on the host."""
    has_root: bool = False
    has_tls: bool = False
    certificate: Ref | None = None
    """None stands for the default certificate."""
    slashless: tuple[str, ...] = ()
    """The paths that exist only with a final slash."""
    aliases: tuple[str, ...] = ()
    twin: str = ""
    """The name with or without `www.`, which redirects here."""

    def owner(self, name: str) -> Ref | None:
        return next((ref for each, ref in self.owners if each == name), None)


class Servers:
    def __init__(self, inputs: Inputs) -> None:
        graph, self._inputs = inputs.graph, inputs
        self.ingresses = graph.group(inputs.objects.of(Ingress), self._by_host)
        """By hostname, with the canaries."""
        servers = graph.map(self.ingresses, self._server)
        self._by_other_name = graph.group(servers, self._other_names)
        self.get = servers.get

    def has_name(self, server: Server, name: str) -> bool:
        """Whether an alias or a twin is this server's. A host with rules keeps its name."""
        return not self.get(name) and min(self._by_other_name.get(name) or [""]) == server.hostname

    def _by_host(self, ref: Ref, ingress: Ingress) -> Iterator[tuple[str, Ingress]]:
        if self._inputs.ingress_classes.nginx_class(ingress):
            for hostname in paths_by_host(ingress):
                if not self._inputs.default_gateway.refusal(ref.namespace, hostname):
                    yield hostname, ingress

    def _server(self, hostname: str, members: Mapping[Ref, Ingress]) -> Server | None:
        by_age = [(each, written(each)) for each in sorted(members.values(), key=seniority)]
        by_age = [(each, values) for each, values in by_age if not is_true(values.get("canary"))]
        if not by_age:
            return None
        paths = [paths_by_host(each)[hostname] for each, _ in by_age]
        has_root = any(path.is_root for some in paths for path in some)
        texts = [{path.text for path in some} for some in paths]
        all_texts = set[str]().union(*texts)
        if not has_root and hostname != ANY_HOST:  # The oldest has the unmatched paths too.
            texts[0].add("/")
        owners = {
            name: (each.ref, values[name])
            for each, values in reversed(by_age)
            for name in HOST_WIDE
            if name in values and (is_true(values[name]) or name not in _SWITCHES)
        }
        certified = next((each for each, _ in by_age if each.spec.tls and hostname != ANY_HOST), None)
        aliases = items(owners["server-alias"][1].lower()) if "server-alias" in owners else ()
        has_twin = "from-to-www-redirect" in owners and not is_wildcard(hostname)
        return Server(
            hostname,
            by_age[0][0].ref,
            tuple(sorted((name, ref) for name, (ref, _) in owners.items())),
            any(
                each.spec.rules and _has_regexes(values, some)
                for (each, values), some in zip(by_age, texts, strict=True)
            ),
            has_root,
            certified is not None,
            certificate_for(hostname, certified, self._inputs.certificates) if certified else None,
            sorted_set(
                each[:-1] for each in all_texts if each[1:].endswith("/") and each[:-1] not in all_texts
            ),
            sorted_set(filter(ALIAS.fullmatch, aliases)),
            _twin_of(hostname) if has_twin else "",
        )

    def _other_names(self, _: str, server: Server) -> Iterator[tuple[str, bool]]:
        """An alias counts only if its Ingress's namespace may serve that name."""
        for annotation, names in ("server-alias", server.aliases), ("from-to-www-redirect", (server.twin,)):
            if owner := server.owner(annotation):
                refusal = self._inputs.default_gateway.refusal
                yield from ((name, True) for name in names if name and not refusal(owner.namespace, name))


_SWITCHES = ("from-to-www-redirect", "ssl-passthrough")


def _has_regexes(annotations: Mapping[str, str], paths: set[str]) -> bool:
    target = annotations.get("rewrite-target", "")
    return any(
        is_true(annotations.get("use-regex")) or (is_rewrite_target(target) and target != each)
        for each in paths
    )


def _twin_of(hostname: str) -> str:
    return hostname.removeprefix("www.") if hostname.startswith("www.") else f"www.{hostname}"
