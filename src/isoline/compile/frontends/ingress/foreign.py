"""Which of other controllers' annotations decide who may make a request."""

import re
from collections.abc import Mapping

from isoline.compile.frontends.ingress.snippets import is_harmless

NGINX = "nginx.ingress.kubernetes.io/"

_ALLOW_LIST = re.compile(r"(white|allow)-?list(-source-range)?|inbound-cidrs")
_RESTRICTION = re.compile(
    r"(black|deny)-?list(-source-range)?|security-groups"
    r"|auth-(url|type|secret|tls-secret)|enable-global-auth|basic-auth-secret|jwt-key|oauth"
    r"|mutual-authentication|client-ca"
    r"|waf|waf(v2)?-acl-(id|arn|name)|waf-policy-for-path|app-protect-enable"
    r"|router\.middlewares|plugins|policies"  # These name settings that we cannot see.
)
_HOST_WIDE = re.compile(r"auth-tls-secret|client-ca|server-snippets?")
_OFF = ("", "none", "off", "false")
_EVERYONE = "0.0.0.0/0"


def restricts_access(key: str, annotations: Mapping[str, str]) -> bool:
    (prefix, _, name), value = key.rpartition("/"), annotations[key]
    if value.strip().lower() in _OFF:
        return False
    if _ALLOW_LIST.fullmatch(name):
        return _EVERYONE not in map(str.strip, value.split(","))
    if "snippet" in name:
        return not is_harmless(value)
    if name == "auth-tls-secret":
        return annotations.get(f"{prefix}/auth-tls-verify-client") != "off"
    return bool(_RESTRICTION.fullmatch(name))


def is_host_wide(key: str) -> bool:
    """Whether the annotation also applies to other Ingresses with the same hosts."""
    return bool(_HOST_WIDE.fullmatch(key.rpartition("/")[2]))


def is_true(value: str | None) -> bool:
    """Parses a boolean as ingress-nginx does."""
    return value in ("1", "t", "T", "true", "True", "TRUE")
