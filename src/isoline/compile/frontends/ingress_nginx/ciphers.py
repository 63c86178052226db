"""A host's TLS versions and ciphers. They can only narrow isoline's own."""

import functools
import ssl

from msgspec.structs import replace

from isoline.compile.default_gateway.attachment import HostClaim
from isoline.compile.frontends.ingress_nginx.locations import Source
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.model.gateways import TLSVersions

_USUAL = frozenset(
    f"ECDHE-{signature}-{cipher}"
    for signature in ("ECDSA", "RSA")
    for cipher in ("AES128-GCM-SHA256", "AES256-GCM-SHA384", "CHACHA20-POLY1305")
)


@functools.lru_cache(maxsize=64)
def narrowed(text: str) -> tuple[str, ...]:
    """The usual ciphers that an OpenSSL cipher list allows. Empty if it allows all, or only weaker ones."""
    if not text:
        return ()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.set_ciphers(text)
    except (ssl.SSLError, ValueError):
        return ()
    allowed = _USUAL.intersection(each["name"] for each in context.get_ciphers())
    return () if allowed == _USUAL else tuple(sorted(allowed))


def with_ciphers(source: Source, server: Server, claim: HostClaim) -> HostClaim:
    source.annotations.accept("ssl-ciphers")
    owner, protocols = source.host_wide(server, "ssl-ciphers"), source.settings.text("ssl-protocols").split()
    versions = TLSVersions(
        "1.3" if protocols == ["TLSv1.3"] else "1.2",
        "1.2" if "TLSv1.2" in protocols and "TLSv1.3" not in protocols else "1.3",
        narrowed(owner.text("ssl-ciphers") if owner else source.settings.text("ssl-ciphers")),
    )
    if claim.termination is None or versions == TLSVersions():
        return claim
    return replace(claim, termination=replace(claim.termination, versions=versions))
