"""What becomes of an annotation that no step has read."""

import re

from isoline.api.schema.spelling import hint, nearest
from isoline.compile.frontends.ingress_nginx.annotations import UNSUPPORTED, Annotations, items
from isoline.model.reports import Finding

NO_SUCH_ANNOTATION = "there is no such annotation"

_PROTECTION = re.compile(
    r"(white|allow|deny)list-source-range|auth-(url|type|tls-secret)"
    r"|(auth|configuration|modsecurity|server|stream)-snippet"
    r"|enable-(modsecurity|owasp-core-rules)|proxy-ssl-(secret|verify)|ssl-passthrough"
)
_OTHERS = re.compile(
    r"affinity(-mode|-canary-behavior)?|app-root|backend-protocol|canary(-.+)?|client-body-buffer-size"
    r"|auth-(secret(-type)?|realm|method|signin(-redirect-param)?|response-headers|request-redirect)"
    r"|auth-(proxy-set-headers|always-set-cookie|keepalive.*|(cache|tls)-.+)|connection-proxy-header"
    r"|(cors|fastcgi|mirror|opentelemetry|session-cookie)-.+|custom-(headers|http-errors)|default-backend"
    r"|disable-proxy-intercept-errors|enable-(access-log|cors|global-auth|opentelemetry|rewrite-log)"
    r"|(force-ssl|from-to-www|ssl)-redirect|(permanent|temporal)-redirect(-code)?|http2-push-preload"
    r"|limit-(rps|rpm|connections|burst-multiplier|whitelist|allowlist|rate|rate-after)|load-balance"
    r"|modsecurity-transaction-id|preserve-trailing-slash|proxy-(cookie|next-upstream|redirect|ssl).*"
    r"|proxy-((body|buffer|busy-buffers|max-temp-file)-size|buffers-number|(request-)?buffering|http-version)"
    r"|proxy-(connect|read|send)-timeout|relative-redirects|rewrite-target|satisfy|server-alias"
    r"|service-upstream|ssl-(prefer-server-)?ciphers|upstream-(hash-by.*|vhost)"
    r"|use-(port-in-redirects|regex)|x-forwarded-prefix"
)
"""Unread, one of these is tuning that Envoy does not need, or is idle without another annotation."""
_MEANT_TO_PROTECT = re.compile(r".*(auth|(allow|white|deny|black|block)-?list|limit|snippet).*")
_OFTEN_MISSPELT = (
    *("backend-protocol", "enable-cors", "force-ssl-redirect", "proxy-body-size", "proxy-read-timeout"),
    *("rewrite-target", "ssl-passthrough", "ssl-redirect", "use-regex", "whitelist-source-range"),
)
_OFF = ("false", "off")


def is_unknown(name: str) -> bool:
    return not (_OTHERS.fullmatch(name) or _PROTECTION.fullmatch(name))


def may_keep_clients_out(name: str, value: str) -> bool:
    if name in ("allowlist-source-range", "whitelist-source-range"):  # cert-manager's admit everybody.
        return not {"0.0.0.0/0", "::/0"} <= set(items(value))
    if name in ("limit-rps", "limit-rpm", "limit-connections"):
        return value != "0"
    is_for_backends = name.startswith(("proxy-ssl-", "ssl-passthrough"))
    return bool(_PROTECTION.fullmatch(name)) and not is_for_backends and value.lower() not in _OFF


def report_unread(annotations: Annotations) -> None:
    """A name that ingress-nginx did not know either matters only if it looks like a mistake."""
    for name, _ in annotations.unread():
        if is_unknown(name) and (
            (meant := nearest(name, _OFTEN_MISSPELT)) or _MEANT_TO_PROTECT.fullmatch(name)
        ):
            annotations.ignore(name, NO_SUCH_ANNOTATION + hint(meant))


def unread_protections(annotations: Annotations) -> dict[str, Finding]:
    return {
        name: Finding(annotations.origin(name), UNSUPPORTED, "may be a protection, and is not supported")
        for name, value in annotations.unread()
        if _PROTECTION.fullmatch(name) and value.lower() not in _OFF
    }
