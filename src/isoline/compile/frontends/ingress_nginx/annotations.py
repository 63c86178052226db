"""An Ingress's annotations and the controller's ConfigMap, parsed as ingress-nginx parses them."""

import re
from collections.abc import Iterable, Iterator, Mapping

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.core import ConfigMap
from isoline.api.kubernetes.ingress import NGINX_ANNOTATIONS, Ingress
from isoline.compile.findings import Findings, is_within_item
from isoline.compile.frontends.ingress_nginx.snippets.blocks import Block
from isoline.identity import Ref
from isoline.model.gateways import ClientAddress
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding

PREFIX = NGINX_ANNOTATIONS
UNSUPPORTED = "UnsupportedProtection"
IGNORED = "IgnoredAnnotation"
"""Only for what ingress-nginx ignored too."""
DIFFERS = "DiffersFromIngressNginx"

_FIELD = ("metadata", "annotations")
_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")

_DEFAULTED = frozenset(
    {"ssl-redirect", "force-ssl-redirect", "preserve-trailing-slash", "use-port-in-redirects"}
    | {"proxy-body-size", "proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout"}
    | {"proxy-next-upstream", "proxy-next-upstream-tries", "proxy-next-upstream-timeout"}
    | {"proxy-cookie-domain", "proxy-cookie-path", "proxy-redirect-from", "proxy-redirect-to"}
    | {"whitelist-source-range", "denylist-source-range", "custom-http-errors", "relative-redirects"}
    | {"limit-rate", "limit-rate-after", "load-balance", "service-upstream"}
)
"""The annotations whose default is the ConfigMap's entry of the same name."""


class ControllerSettings(Record, frozen=True):
    """The controller's ConfigMap. An entry that cannot be parsed gives its default."""

    origin: Origin
    """The ConfigMap's data, or the IngressClass's controller if there is no ConfigMap."""
    entries: Mapping[str, str]
    errors: tuple[Finding, ...] = ()
    """Any of them closes every Ingress."""
    warnings: tuple[Finding, ...] = ()
    client_address: ClientAddress = ClientAddress()
    blocked: RoutePolicySpec | None = None
    blocks: tuple[tuple[Origin, Block], ...] = ()
    """The headers and the refusals for every host."""

    @property
    def has_config_map(self) -> bool:
        return self.origin.ref.kind == ConfigMap.kind

    @property
    def allows_snippets(self) -> bool:
        return self.boolean("allow-snippet-annotations")

    def origin_of(self, key: str) -> Origin:
        return self.origin.at(key) if key in self.entries else self.origin

    def text(self, key: str, default: str = "") -> str:
        return self.entries.get(key, default).strip()

    def boolean(self, key: str, default: bool = False) -> bool:
        return _BOOLEANS.get(self.text(key), default)

    def integer(self, key: str, default: int = 0) -> int:
        return int(text) if _INTEGER.fullmatch(text := self.text(key)) else default

    def items(self, key: str, default: str = "") -> tuple[str, ...]:
        return items(self.text(key, default))


class Annotations:
    """Names are without the prefix. It notes which have been read, since the others have no effect."""

    def __init__(self, ingress: Ingress, settings: ControllerSettings, findings: Findings) -> None:
        self.ref: Ref = ingress.ref
        self._settings, self._findings = settings, findings
        self._values = written(ingress)
        self._read: set[str] = set()
        # At any other level of risk, ingress-nginx refuses the whole Ingress.
        if settings.text("annotations-risk-level").lower() == "critical" and not settings.allows_snippets:
            for name in [each for each in self._values if each.endswith("-snippet")]:
                self.ignore(name, f"allow-snippet-annotations is off in {settings.origin.ref}")
                del self._values[name]

    def __contains__(self, name: str) -> bool:
        """Whether the Ingress itself has it. This does not count as reading it."""
        return name in self._values

    def origin(self, name: str) -> Origin:
        """Of the annotation, or else of its default."""
        if name in self._values:
            return annotation_origin(self.ref, name)
        return self._settings.origin_of(name) if name in _DEFAULTED else self._settings.origin

    def text(self, name: str, default: str = "") -> str:
        self._read.add(name)
        return self._values.get(name) or (name in _DEFAULTED and self._settings.text(name)) or default

    def boolean(self, name: str, default: bool = False) -> bool:
        if (value := _BOOLEANS.get(self.text(name))) is not None:
            return value
        self.ignore(name, "it must be true or false")
        return self._settings.boolean(name, default) if name in _DEFAULTED else default

    def integer(self, name: str, default: int = 0) -> int:
        if _INTEGER.fullmatch(text := self.text(name)):
            return int(text)
        self.ignore(name, "it must be a whole number")
        return self._settings.integer(name, default) if name in _DEFAULTED else default

    def items(self, name: str, default: str = "") -> tuple[str, ...]:
        """A list with commas."""
        return items(self.text(name, default))

    def accept(self, *names: str) -> None:
        """For annotations that have no effect beside the others, as in ingress-nginx."""
        self._read.update(names)

    def ignore(self, name: str, why: str) -> None:
        """Warns of a value that ingress-nginx ignored too."""
        if name in self._values:
            self._findings.warn(self.origin(name), IGNORED, f"is ignored, as by ingress-nginx: {why}")

    def warn(self, name: str, message: str) -> None:
        """Warns of a difference from ingress-nginx."""
        self._findings.warn(self.origin(name), DIFFERS, message)

    def written(self) -> Iterable[tuple[str, str]]:
        """This does not count as reading them."""
        return self._values.items()

    def unread(self) -> Iterator[tuple[str, str]]:
        return ((name, self._values[name]) for name in sorted(self._values.keys() - self._read))


def annotation_origin(ref: Ref, name: str) -> Origin:
    return Origin(ref, (*_FIELD, PREFIX + name))


def written(ingress: Ingress) -> dict[str, str]:
    """The annotations that have a value. One that is no string reads as true, which opens no path."""
    unread = {each.field[2] for each in ingress.problems if is_within_item(each.field, _FIELD)}
    return {
        key.removeprefix(PREFIX): value.strip() or "true"
        for key, value in ingress.metadata.annotations.items()
        if key.startswith(PREFIX) and (value.strip() or key in unread)
    }


def is_true(text: str | None) -> bool:
    return _BOOLEANS.get(text or "", False)


def items(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
