"""CA bundles and revocation lists that Envoy loads, but that make it refuse valid peers."""

import functools
from collections.abc import Iterator
from datetime import datetime

from cryptography.x509.oid import ExtensionOID

from isoline.model.certificates import x509
from isoline.model.gateways import HostKey
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning
from isoline.model.tables import Model

_MAY_BE_CRITICAL = {ExtensionOID.ISSUING_DISTRIBUTION_POINT, ExtensionOID.AUTHORITY_KEY_IDENTIFIER}


def authority_warnings(model: Model, now: datetime) -> Iterator[Finding]:
    problems = functools.cache(lambda text, leaf_only: [*_problems(text, leaf_only, now)])
    found: dict[tuple[Origin, str], None] = {}
    for key, chain in model.terminations.items():
        validation = chain.termination and chain.termination.client_validation
        if validation and validation.required and not validation.any_certificate:
            for problem in problems(
                validation.authorities + validation.revocations, validation.revokes_leaf_only
            ):
                found[_owner(model, key), f"clients are refused, because {problem}"] = None
    for _, upstream in model.upstreams.items():
        if upstream.tls and upstream.tls.verified and upstream.tls.authorities:
            for problem in problems(upstream.tls.authorities, False):
                found[Origin(upstream.service), f"TLS to this backend fails, because {problem}"] = None
    return (warning(origin, message) for origin, message in found)


def _owner(model: Model, key: HostKey) -> Origin:
    if stream := model.streams.get(key):
        return Origin(stream.origin.ref)
    host = model.hosts.get(key)
    if host and host.rules and not host.listener:
        return Origin(host.rules[0].origin.ref)
    return Origin(key.port.gateway)


def _problems(text: bytes, leaf_only: bool, now: datetime) -> Iterator[str]:
    authorities, lists = x509.certificates(text), x509.revocation_lists(text)
    if all(each.not_after < now for each in authorities):
        yield "every CA certificate has expired"
    for each in authorities:
        if now < each.not_before:
            yield f"the CA certificate {_named(each.subject)} is not valid before {each.not_before:%Y-%m-%d}"
    issuers = {each.issuer for each in lists}
    if lists and not leaf_only:
        issuers |= {each.subject for each in authorities if each.is_current(now)}
    usable = [each for each in lists if _is_usable(each, now)]
    issuers -= {each.issuer for each in usable}
    # Envoy also checks a root against the root's own revocation list.
    roots = set() if leaf_only else {each.subject for each in authorities if each.subject == each.issuer}
    roots -= issuers | {each.issuer for each in usable if not each.omits_authorities}
    for name in sorted(map(_named, roots & {each.issuer for each in usable})):
        yield f"the revocation list of {name} covers no CA certificate, and those are checked too"
    for name in sorted(map(_named, issuers)):
        yield f"the revocation list of {name} is missing, out of date, or has an unknown critical extension"


def _is_usable(revocations: x509.RevocationList, now: datetime) -> bool:
    is_current = revocations.this_update <= now <= (revocations.next_update or now)
    return is_current and revocations.critical <= _MAY_BE_CRITICAL


def _named(name: x509.Name) -> str:
    return repr(", ".join(text for _, text in name))
