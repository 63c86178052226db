"""What the ConfigMap lets Ingresses do, and what it asks of all of them."""

import re
from collections.abc import Iterator

from isoline.api.isoline.compression import CompressionPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import Annotations, ControllerSettings
from isoline.compile.frontends.ingress_nginx.locations import Source, Spec

_RISKS = {
    "Medium": re.compile(
        r"auth-(realm|signin-redirect-param|cache-.+|response-headers|proxy-set-headers|request-redirect)"
        r"|auth-tls-(secret|verify-client)|affinity-mode|session-cookie-(name|expires|max-age|path|domain)"
        r"|x-forwarded-prefix|fastcgi-.+|(white|allow|deny)list-source-range|opentelemetry-operation-name"
        r"|proxy-(ssl-secret|ssl-ciphers|cookie-.+|body-size|next-upstream|redirect-.+)|canary-by-.+"
        r"|cors-(allow-(origin|headers|methods)|expose-headers)|rewrite-target|preserve-trailing-slash"
        r"|(force-ssl|temporal|permanent)-redirect|app-root|custom-headers"
    ),
    "High": re.compile(
        r"proxy-ssl-name|upstream-hash-by|server-alias|auth-(url|signin|tls-error-page|tls-match-cn)"
        r"|modsecurity-transaction-id|mirror-(target|host)"
    ),
    "Critical": re.compile(r"[a-z]+-snippet"),
}
_ABOVE = {"critical": (), "high": ("Critical",), "medium": ("Critical", "High")}


def refusal(annotations: Annotations, settings: ControllerSettings) -> PolicyError | None:
    """Why ingress-nginx would not have served the Ingress as it is written, if it would not."""
    if not settings.has_config_map:
        return None
    # Before v1.12, the permission for snippets was enough.
    level = settings.text("annotations-risk-level") or "Critical"
    words = settings.items("annotation-value-word-blocklist")
    for name, value in annotations.written():
        if _RISKS["Critical"].fullmatch(name) and not settings.allows_snippets:
            key = "allow-snippet-annotations"
        elif any(_RISKS[each].fullmatch(name) for each in _ABOVE.get(level.lower(), _RISKS)):
            key = "annotations-risk-level"
        elif any(word in value for word in words):
            key = "annotation-value-word-blocklist"
        else:
            continue
        message = f"is forbidden by {key} in {settings.origin.ref}"
        return PolicyError(annotations.origin(name), "Forbidden", message)
    return None


def imposed(source: Source) -> Iterator[Spec]:
    settings = source.settings
    if settings.errors:
        raise PolicyError.of(settings.errors[0], settings.errors[0].reason)
    if error := refusal(source.annotations, settings):
        raise error
    if settings.blocked:
        yield Spec(settings.origin_of("block-cidrs"), settings.blocked)
    for key, algorithm in ("use-gzip", "gzip"), ("enable-brotli", "brotli"):
        if settings.boolean(key):  # All clients take gzip, so it wins.
            policy = CompressionPolicy(algorithm=algorithm)
            yield Spec(settings.origin_of(key), RoutePolicySpec(compression_policy=policy))
            break
