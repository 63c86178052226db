"""Contour's annotations on an Ingress. An unreadable one is left out, or strict if it protects."""

import re
from collections.abc import Callable, Iterable, Mapping

from isoline.api.contour.policies import RETRY_CONDITIONS
from isoline.api.kubernetes.ingress import FOREIGN_ANNOTATIONS, Ingress, is_foreign
from isoline.api.schema.spelling import hint, nearest
from isoline.compile.findings import Findings, is_within_item
from isoline.compile.frontends.ingress.foreign import (
    NGINX,
    Redirected,
    backend_protocol,
    body_limit,
    hidden_headers,
    https_only,
    is_true,
    overwritten_headers,
    restricts_access,
)
from isoline.compile.policies.body_limit import LARGEST_BODY
from isoline.compile.policies.timeouts import RESPONSE_TIMEOUT, parse_timeout
from isoline.model.gateways import TLSVersions
from isoline.model.policies.base import NO_POLICIES, Policies
from isoline.model.policies.body_limit import BodyLimit
from isoline.model.record import Origin
from isoline.model.rules import NO_CHANGES, HeaderChanges, Retry

_PREFIX = "projectcontour.io/"
_REDIRECT = "ingress.kubernetes.io/force-ssl-redirect"
_ALLOW_HTTP = "kubernetes.io/ingress.allow-http"
_MINIMUM = "tls-minimum-protocol-version"
_NEEDS_NGINX_CLASS = "isoline reads it only if the Ingress's IngressClass exists and is ingress-nginx's"
_KNOWN = (
    *("ingress.class", "websocket-routes", "response-timeout", "request-timeout"),
    *("retry-on", "num-retries", "per-try-timeout"),
    *("tls-cert-namespace", _MINIMUM, "tls-maximum-protocol-version"),
)


def annotations_of(ingress: Ingress) -> Mapping[str, str]:
    """Reads a value that is no string as the strict one, if it may turn on a protection."""
    annotations = ingress.metadata.annotations
    fields = (each.field for each in ingress.problems)
    invalid = (str(field[2]) for field in fields if is_within_item(field, ("metadata", "annotations")))
    strict = {_ALLOW_HTTP: "false", _PREFIX + _MINIMUM: "1.3"}
    unread = {
        key: strict.get(key, "true")
        for key in invalid
        if (key in strict or is_foreign(key)) and annotations.get(key) == ""
    }
    return annotations | unread if unread else annotations


def _removing(names_in: Callable[[str, str], Iterable[str]], annotations: Mapping[str, str]) -> HeaderChanges:
    names = sorted({name for each in annotations.items() for name in names_in(*each)})
    return HeaderChanges(remove=tuple(names)) if names else NO_CHANGES


class Annotations:
    def __init__(self, ingress: Ingress) -> None:
        self._ref, self._all = ingress.ref, annotations_of(ingress)
        self.findings = Findings()
        """Each error is a protection that only another controller can enforce."""
        self.is_canary = is_true(self._all.get(NGINX + "canary"))
        rewrites = bool(self._all.get(NGINX + "rewrite-target"))
        self.has_nginx_regexes = rewrites or is_true(self._all.get(NGINX + "use-regex"))
        foreign = {key: value for key, value in self._all.items() if key.startswith(FOREIGN_ANNOTATIONS)}
        redirects = {https_only(key, value) for key, value in foreign.items() if key != _REDIRECT}
        self.redirects = self._boolean(_REDIRECT, strict=True) or Redirected.ALL_HOSTS in redirects
        self.redirects_tls_hosts = Redirected.TLS_HOSTS in redirects
        self.allows_http = self._boolean(_ALLOW_HTTP, strict=False)
        protocols = (backend_protocol(*each) for each in sorted(foreign.items()))
        self.backend_protocol = min(filter(None, protocols), key=lambda each: each == "h2c", default=None)
        size = min(filter(None, (body_limit(*each) for each in foreign.items())), default=0)
        self.policies = Policies([BodyLimit(min(size, LARGEST_BODY))]) if size else NO_POLICIES
        self.request_headers = _removing(overwritten_headers, foreign)
        self.response_headers = _removing(hidden_headers, foreign)
        self.websocket_paths = self._list("websocket-routes")
        timeout = self._timeout("response-timeout" if self._get("response-timeout") else "request-timeout")
        self.timeout = RESPONSE_TIMEOUT if timeout is None else timeout
        """0 means none."""
        self.has_default_timeout = timeout is None
        self.retry = self._retry()
        self.try_timeout = self._timeout("per-try-timeout") or None if self.retry else None
        self.versions = TLSVersions(
            self._version(_MINIMUM, TLSVersions().minimum),
            self._version("tls-maximum-protocol-version", TLSVersions().maximum),
        )
        self._report_unknown()

    def origin(self, name: str) -> Origin:
        return Origin(self._ref, ("metadata", "annotations", _PREFIX + name))

    def _get(self, name: str) -> str:
        return self._all.get(_PREFIX + name, "")

    def _list(self, name: str) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, self._get(name).split(","))))

    def _warn(self, name: str, message: str) -> None:
        self.findings.warn(self.origin(name), "IgnoredAnnotation", message)

    def _boolean(self, key: str, strict: bool) -> bool:
        text = self._all.get(key, "").lower()
        if text in ("true", "false"):
            return text == "true"
        if text:
            origin = Origin(self._ref, ("metadata", "annotations", key))
            message = f"must be true or false, and is read as {str(strict).lower()}"
            self.findings.warn(origin, "IgnoredAnnotation", message)
        return strict if text else not strict

    def _timeout(self, name: str) -> float | None:
        try:
            return parse_timeout(self._get(name))
        except ValueError as error:
            self._warn(name, f"is ignored: it {error}")
            return None

    def _retry(self) -> Retry | None:
        conditions = self._list("retry-on")
        for unknown in (each for each in conditions if each not in RETRY_CONDITIONS):
            self._warn("retry-on", f"{unknown!r} is not a kind of failure, and is ignored")
        if known := tuple(each for each in conditions if each in RETRY_CONDITIONS):
            return Retry(self._retries(), conditions=known)
        for name in filter(self._get, ("num-retries", "per-try-timeout")):
            self._warn(name, f"has no effect without {_PREFIX}retry-on")
        return None

    def _retries(self) -> int:
        text = self._get("num-retries") or "1"
        if not re.fullmatch(r"-1|\+?[0-9]{1,9}", text):
            self._warn("num-retries", "is ignored: it must be a whole number, or -1 for none")
            return 1
        return 0 if text == "-1" else int(text) or 1

    def _version(self, name: str, default: str) -> str:
        version = self._get(name).strip().lower().removeprefix("tls").removeprefix("v") or default
        if version in ("1.2", "1.3"):
            return version
        if name == _MINIMUM and version in ("1.0", "1.1"):
            self._warn(name, "is ignored: it must be 1.2 or 1.3")
            return default
        self._warn(name, "must be 1.2 or 1.3, and is read as 1.3")
        return "1.3"

    def _report_unknown(self) -> None:
        for key in sorted(self._all):
            if key.startswith(_PREFIX) and (name := key.removeprefix(_PREFIX)) not in _KNOWN:
                meant = nearest(name, _KNOWN)
                self._warn(name, f"is not an annotation of Ingresses{hint(meant and _PREFIX + meant)}")
            elif is_foreign(key) and key != _REDIRECT:
                self._report_foreign(key)

    def _report_foreign(self, key: str) -> None:
        origin = Origin(self._ref, ("metadata", "annotations", key))
        why = _NEEDS_NGINX_CLASS if key.startswith(NGINX) else "only another controller reads it"
        if self.is_canary:
            if key == NGINX + "canary":
                message = (
                    "is not supported, so this Ingress serves nothing; its main Ingress has all requests"
                )
                self.findings.warn(origin, "IgnoredAnnotation", message)
        elif restricts_access(key, self._all):
            message = f"may be a protection, so every path answers 500 while it is set; {why}"
            self.findings.fail(origin, "UnsupportedProtection", message)
        elif "snippet" in key:
            message = f"only limits bodies and removes the headers that it overwrites or hides; {why}"
            self.findings.warn(origin, "IgnoredAnnotation", message)
        elif not any(
            read(key, self._all[key]) is not None for read in (https_only, backend_protocol, body_limit)
        ):
            self.findings.warn(origin, "IgnoredAnnotation", f"has no effect here; {why}")
