"""Secrets, which another namespace may use only by a TLSCertificateDelegation, and the CAs of backends."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.contour.delegation import TLSCertificateDelegation
from isoline.api.contour.shared import UpstreamValidation
from isoline.api.kubernetes.core import Secret
from isoline.compile.findings import PolicyError, blockers
from isoline.compile.objects import Objects
from isoline.compile.resolve.certificates import Certificates, Unusable
from isoline.compile.resolve.key_pairs import read_revocations
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.upstreams import Upstream

NOT_DELEGATED = "DelegationNotPermitted"
INVALID = "SecretNotValid"

_ALL = "*"


def secret_ref(origin: Origin, text: str) -> Ref:
    """From `name` or `namespace/name`."""
    namespace, _, name = text.partition("/") if "/" in text else ("", "", text)
    return Ref(Secret.kind, namespace or origin.ref.namespace, name)


class Delegations:
    def __init__(self, graph: Graph, objects: Objects) -> None:
        self._delegations = graph.group(objects.of(TLSCertificateDelegation), _grants)

    def permit(self, source: Ref, secret: Ref) -> bool:
        user = source.namespace
        return secret.namespace == user or any(self._delegations.get((secret, each)) for each in (user, _ALL))


class Secrets:
    """Reads Secrets on behalf of the object that `origin` is in, if that object may use them."""

    def __init__(self, graph: Graph, objects: Objects, certificates: Certificates) -> None:
        self._secrets, self._certificates = objects.of(Secret), certificates
        self._delegations = Delegations(graph, objects)

    def key_pair(self, origin: Origin, ref: Ref) -> Ref | Finding:
        error = self._refusal(origin, ref) or self._certificates.server_error(ref)
        return _invalid(origin, error) if isinstance(error, Unusable) else error or ref

    def configured_key_pair(self, origin: Origin, ref: Ref) -> Ref | Finding:
        """The client certificate for backends. The operator named it, so it needs no delegation."""
        error = self._certificates.key_pair_error(ref)
        return _invalid(origin, error) if error else ref

    def authorities(self, origin: Origin, ref: Ref) -> bytes | Finding:
        found = self._refusal(origin, ref) or self._certificates.authorities(ref)
        return _invalid(origin, found) if isinstance(found, Unusable) else found

    def revocations(self, origin: Origin, ref: Ref, key: str = "crl.pem") -> bytes | Finding:
        data = self._entry(origin, ref, key)
        if isinstance(data, Finding):
            return data
        try:
            return read_revocations(data)
        except ValueError as error:
            return Finding(origin, INVALID, f"{ref} {error}")

    def key_set(self, origin: Origin, ref: Ref, key: str) -> list[object] | Finding:
        data = self._entry(origin, ref, key)
        if isinstance(data, Finding):
            return data
        try:
            keys = json.loads(data)["keys"]
        except (ValueError, TypeError, KeyError, RecursionError):
            keys = None
        if not isinstance(keys, list):
            return Finding(origin, INVALID, f'{ref} has a {key} that is not JSON with a list of "keys"')
        return keys

    def _entry(self, origin: Origin, ref: Ref, key: str) -> bytes | Finding:
        if refusal := self._refusal(origin, ref):
            return refusal
        secret = self._secrets.get(ref)
        if secret is None:
            return Finding(origin, INVALID, f"{ref} does not exist", ref)
        return secret.data.get(key) or Finding(origin, INVALID, f"{ref} has no {key}")

    def _refusal(self, origin: Origin, ref: Ref) -> Finding | None:
        """The error does not reveal whether the Secret exists."""
        user = origin.ref.namespace
        if self._delegations.permit(origin.ref, ref):
            return None
        return Finding(origin, NOT_DELEGATED, f"no TLSCertificateDelegation lets namespace {user} use {ref}")


def _invalid(origin: Origin, error: Unusable) -> Finding:
    return Finding(origin, INVALID, error.message, error.missing)


def _grants(ref: Ref, delegation: TLSCertificateDelegation) -> Iterator[tuple[tuple[Ref, str], bool]]:
    for each in () if blockers(delegation) else delegation.spec.delegations:
        for target in each.target_namespaces:
            if target != _ALL or len(each.target_namespaces) == 1:
                yield (Ref(Secret.kind, ref.namespace, each.secret_name), target), True


def verified(
    upstream: Upstream,
    origin: Origin,
    spec: UpstreamValidation,
    secrets: Secrets,
    invalid: str,
    not_delegated: str = "TLSError/CACertificateNotDelegated",
) -> Upstream:
    """`invalid` and `not_delegated` are the reasons for errors. An upstream without TLS stays as it is."""
    if upstream.tls is None:
        return upstream
    names = spec.subject_names or (spec.subject_name,)
    if names[0] != spec.subject_name:
        raise PolicyError(origin.at("subjectNames", 0), invalid, "must equal subjectName")
    if not all(name and name.isascii() and name.isprintable() for name in names):
        raise PolicyError(origin.at("subjectName"), invalid, "must be a DNS name")
    here = origin.at("caSecret")
    pem = secrets.authorities(here, secret_ref(origin, spec.ca_secret))
    if isinstance(pem, Finding):
        raise PolicyError.of(pem, not_delegated if pem.reason == NOT_DELEGATED else invalid)
    return replace(upstream, tls=replace(upstream.tls, authorities=pem, dns_names=names, verified=True))
