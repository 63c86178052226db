"""Certificates, CA bundles and revocation lists that Envoy loads, but that make TLS fail, now or soon."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from cryptography.x509.oid import ExtensionOID

from isoline.analyze.lint.verification import verification_errors
from isoline.identity import Ref
from isoline.model.certificates import x509
from isoline.model.gateways import SELF_SIGNED, HostKey, Termination
from isoline.model.matching import hostnames
from isoline.model.record import Origin
from isoline.model.reports import Finding, warning
from isoline.model.tables import Model

NEAR_EXPIRY = timedelta(days=30)
_MAX_NAMES = 5
_MAY_BE_CRITICAL = {ExtensionOID.ISSUING_DISTRIBUTION_POINT, ExtensionOID.AUTHORITY_KEY_IDENTIFIER}


def certificate_warnings(model: Model, now: datetime) -> Iterator[Finding]:
    pairs = {secret: pair for (_, secret), pair in model.key_pairs.items() if secret != SELF_SIGNED}
    chains = {secret: x509.certificates(pair.chain) for secret, pair in pairs.items()}
    leaves = {secret: chain[0] for secret, chain in chains.items()}
    yield from filter(None, (expiry_warning(secret, leaf, now) for secret, leaf in leaves.items()))

    for secret, for_server in sorted(set(_uses(model))):
        if secret in chains:
            for error in verification_errors(chains[secret], for_server, now):
                yield _warning(secret, error)

    yield from authority_warnings(model, now)

    names = functools.cache(lambda secret: _dns_names(leaves[secret]))
    uncovered: dict[tuple[Ref, Ref], set[str]] = defaultdict(set)
    for key, termination in _terminated_hosts(model):
        secrets = [secret for secret in termination.certificates if secret in leaves]
        if secrets and not any(_covers(name, key.hostname) for each in secrets for name in names(each)):
            uncovered[secrets[0], key.port.gateway].add(key.hostname)
    for (secret, gateway), hosts in uncovered.items():
        valid = f"is valid only for {_listed(names(secret))}" if names(secret) else "names no host"
        yield _warning(secret, f"{gateway} serves the certificate for {_listed(hosts)}, but it {valid}")


def expiry_warning(secret: Ref, leaf: x509.Certificate, now: datetime) -> Finding | None:
    start, end = leaf.not_before, leaf.not_after
    if end < now:
        return _warning(secret, f"the certificate expired on {end:%Y-%m-%d}")
    if now < start:
        return _warning(secret, f"the certificate is not valid before {start:%Y-%m-%d %H:%M} UTC")
    if end - now < NEAR_EXPIRY:
        return _warning(secret, f"the certificate expires soon, on {end:%Y-%m-%d}")
    return None


def _uses(model: Model) -> Iterator[tuple[Ref, bool]]:
    """Each Secret in use, and whether it is used as a server certificate."""
    for _, chain in model.terminations.items():
        yield from ((each, True) for each in (chain.termination.certificates if chain.termination else ()))
    for _, upstream in model.upstreams.items():
        if upstream.tls and upstream.tls.client_certificate:
            yield upstream.tls.client_certificate, False


def _terminated_hosts(model: Model) -> Iterator[tuple[HostKey, Termination]]:
    chains = {
        HostKey(key, chain.server_name): chain.termination
        for key, port in model.ports.items()
        for chain in port.chains
    }
    for key, chain in model.terminations.items():
        if chain.origin and chain.origin.ref.kind == "Secret":  # A default, for hosts that asked for no TLS.
            chains.pop(key, None)
    entered = [(key, host.chains[0]) for key, host in model.hosts.items() if host.tls and host.chains]
    for key, server_name in (*entered, *((key, key.hostname) for key, _ in model.streams.items())):
        if key.hostname != hostnames.ANY_HOST and (termination := chains.get(HostKey(key.port, server_name))):
            yield key, termination


def _covers(name: str, hostname: str) -> bool:
    """A certificate's `*` stands for one label. A wildcard host is served by any name that it covers."""
    if hostnames.is_wildcard(hostname):
        return hostnames.covers(hostname, name)
    return name in (hostname, f"*.{hostname.partition('.')[2]}")


def _dns_names(leaf: x509.Certificate) -> list[str]:
    """Clients no longer look at the common name."""
    return [name.decode(errors="replace").lower() for name in leaf.alternative_names(x509.DNS_NAME)]


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    rest = len(ordered) - _MAX_NAMES
    return ", ".join(ordered[:_MAX_NAMES]) + (f" and {rest} more" if rest > 0 else "")


def _warning(secret: Ref, message: str) -> Finding:
    return warning(Origin(secret, ("data", "tls.crt")), message)


def authority_warnings(model: Model, now: datetime) -> Iterator[Finding]:
    """CA bundles and revocation lists that make Envoy refuse valid peers."""
    problems = functools.cache(lambda text, leaf_only: [*_problems(text, leaf_only, now)])
    found: dict[tuple[Origin, str], None] = {}
    for key, chain in model.terminations.items():
        validation = chain.termination and chain.termination.client_validation
        if validation and validation.required and not validation.any_certificate:
            text = validation.authorities + validation.revocations
            for problem in problems(text, validation.revokes_leaf_only):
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
