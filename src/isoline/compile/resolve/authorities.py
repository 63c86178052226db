"""Bundles of certificate authorities, and revocation lists, as Envoy can use them.

Each ValueError's message goes after the name of the Secret or ConfigMap.
"""

from collections import defaultdict
from collections.abc import Mapping

from cryptography.x509.oid import ExtensionOID

from isoline.model.certificates import pem, x509


def read_authorities(data: Mapping[str, bytes]) -> bytes:
    """The bundle in `ca.crt`. Revocation lists in it are kept, and Envoy enforces them."""
    if not (text := data.get("ca.crt")):
        raise ValueError("has no ca.crt")
    try:
        if x509.certificates(text):
            return without_renewed(text)
    except ValueError:
        pass
    raise ValueError("has a ca.crt that is not PEM certificates")


def read_revocations(text: bytes) -> bytes:
    try:
        if lists := _revocations(text):
            return lists
    except ValueError:
        pass
    raise ValueError("has a crl.pem that is not PEM revocation lists")


def without_renewed(bundle: bytes) -> bytes:
    """Drops each CA certificate that a renewed one in the bundle replaces.

    Envoy tries only one of the CAs that fit a peer, even if it has expired. So among those that Envoy cannot
    tell apart, only the last to expire is kept. This needs no clock.
    """
    found = {block: x509.certificate(block) for block in pem.blocks(bundle, *x509.CERTIFICATE_LABELS)}
    kept: dict[x509.Name, list[x509.Certificate]] = defaultdict(list)
    for block, each in sorted(found.items(), key=lambda item: item[1].not_after, reverse=True):
        if not _may_issue(each):
            continue
        if any(_renews(later, each) for later in kept[each.subject]):
            del found[block]
        else:
            kept[each.subject].append(each)
    return b"".join(block.text for block in found) + _revocations(bundle)


def _revocations(text: bytes) -> bytes:
    return b"".join(each.text for each in x509.revocation_lists(text))


def _may_issue(certificate: x509.Certificate) -> bool:
    """A certificate that cannot issue others is a peer's own, which Envoy matches byte for byte."""
    try:
        is_own_issuer = certificate.subject == certificate.issuer
        return certificate.allows(x509.KEY_CERT_SIGN) and (is_own_issuer or certificate.is_authority)
    except ValueError:
        return False


def _renews(later: x509.Certificate, earlier: x509.Certificate) -> bool:
    one, other = (each.extension(ExtensionOID.SUBJECT_KEY_IDENTIFIER) for each in (later, earlier))
    if later.public_key == earlier.public_key:
        return one == other or None in (one, other)
    return one == other and later.not_after > earlier.not_after
