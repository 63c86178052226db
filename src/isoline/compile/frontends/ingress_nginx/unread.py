"""What becomes of an annotation that no step has read."""

import re

from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import UNSUPPORTED, Annotations

_PROTECTION = re.compile(
    r"(white|allow|deny)list-source-range|auth-(url|type|tls-secret)|[a-z]+-snippet"
    r"|enable-(modsecurity|owasp-core-rules)|proxy-ssl-(secret|verify)|ssl-passthrough"
)
_TUNING = re.compile(
    r"proxy-(buffer-size|buffers-number|busy-buffers-size|buffering|request-buffering|max-temp-file-size)"
    r"|client-body-buffer-size|proxy-http-version|connection-proxy-header|http2-push-preload"
    r"|canary-.+|(permanent|temporal)-redirect-code|x-forwarded-prefix|relative-redirects"
    r"|enable-rewrite-log|ssl-prefer-server-ciphers|auth-(keepalive|cache)(-[a-z-]+)?"
)
_KNOWN = re.compile(
    r"affinity(-mode|-canary-behavior)?|custom-(headers|http-errors)|default-backend"
    r"|auth-(secret(-type)?|realm|method|signin(-redirect-param)?|response-headers|request-redirect)"
    r"|auth-(proxy-set-headers|always-set-cookie|tls-.+)|(cors|mirror|opentelemetry|session-cookie)-.+"
    r"|disable-proxy-intercept-errors|enable-(access-log|cors|global-auth|opentelemetry)|fastcgi-.+"
    r"|limit-(rps|rpm|connections|burst-multiplier|whitelist|allowlist|rate|rate-after)|load-balance"
    r"|modsecurity-transaction-id|proxy-(cookie|next-upstream|redirect|ssl).*|satisfy"
    r"|service-upstream|ssl-ciphers|upstream-hash-by.*"
)
_OFF = ("false", "off")


def report_unread(annotations: Annotations) -> None:
    for name, value in annotations.unread():
        if _TUNING.fullmatch(name) or (value.lower() in _OFF and _PROTECTION.fullmatch(name)):
            continue
        if _KNOWN.fullmatch(name) and not _PROTECTION.fullmatch(name):
            annotations.warn(name, "is not supported, and has no effect here")
        elif not _PROTECTION.fullmatch(name):
            annotations.ignore(name, "there is no such annotation")


def unread_protections(annotations: Annotations) -> dict[str, PolicyError]:
    message = "may be a protection, and is not supported"
    return {
        name: PolicyError(annotations.origin(name), UNSUPPORTED, message)
        for name, value in annotations.unread()
        if _PROTECTION.fullmatch(name) and value.lower() not in _OFF
    }
