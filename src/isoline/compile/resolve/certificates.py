"""The key pairs and certificate authorities in Secrets, ConfigMaps and ClusterTrustBundles."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from isoline.api.kubernetes.certificates import ClusterTrustBundle
from isoline.api.kubernetes.core import ConfigMap, Secret
from isoline.compile.findings import blockers
from isoline.compile.objects import Objects
from isoline.compile.resolve.key_pairs import check_for_servers, read_authorities, read_bundle, read_key_pair
from isoline.compile.settings import CompileSettings, StandIns
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.model.certificates import x509
from isoline.model.certificates.self_signed import own_key_pair
from isoline.model.gateways import SELF_SIGNED, KeyPair
from isoline.model.record import Record

T = TypeVar("T")


class Unusable(Record, frozen=True):
    message: str
    missing: Ref | None = None


class Certificates:
    """Parses a Secret or ConfigMap only while something uses it."""

    def __init__(self, graph: Graph, objects: Objects, settings: CompileSettings) -> None:
        self._objects, self._settings = objects, settings
        self.key_pair = graph.memo(self._key_pair)
        self.key_pair_error = graph.memo(self._key_pair_error)
        """For stages that only name a key pair, so that a renewal does not rerun them."""
        self.server_error = graph.memo(self._server_error)
        """Like `key_pair_error`, with the extra checks for a server certificate."""
        self.server_names = graph.memo(self._server_names)
        """The names that a server certificate is for. None if it is a stand-in, which is for any."""
        self.names_with_capitals = graph.memo(self._names_with_capitals)
        """A certificate's DNS names that have capitals, in lower case. Envoy's SNI lookup misses them."""
        self.authorities = graph.memo(self._authorities)

    def _key_pair_error(self, ref: Ref) -> Unusable | None:
        pair = self.key_pair(ref)
        return pair if isinstance(pair, Unusable) else None

    def _server_names(self, ref: Ref) -> tuple[str, ...] | Unusable | None:
        error, pair = self._server_error(ref), self.key_pair(ref)
        if error or isinstance(pair, Unusable) or self._stands_in(ref):
            return error
        leaf = x509.leaf(pair.chain)
        names = [each.decode(errors="replace") for each in leaf.alternative_names(x509.DNS_NAME)]
        return tuple(each.lower() for each in names or [leaf.common_name or ""])

    def _server_error(self, ref: Ref) -> Unusable | None:
        pair = self.key_pair(ref)
        if isinstance(pair, Unusable):
            return pair
        if self._stands_in(ref):
            return None
        try:
            check_for_servers(pair)
        except ValueError as error:
            return Unusable(f"{ref} {error}")
        return None

    def _names_with_capitals(self, ref: Ref) -> tuple[str, ...]:
        pair = self.key_pair(ref)
        names = x509.leaf(pair.chain).alternative_names(x509.DNS_NAME) if isinstance(pair, KeyPair) else ()
        return tuple(name.lower().decode(errors="replace") for name in names if name != name.lower())

    def _key_pair(self, ref: Ref) -> KeyPair | Unusable:
        if ref == SELF_SIGNED:
            return own_key_pair()
        if stand_ins := self._stands_in(ref):
            return stand_ins.key_pair(ref)
        return self._read(ref, read_key_pair)

    def _stands_in(self, ref: Ref) -> StandIns | None:
        stand_ins = self._settings.stand_ins
        return stand_ins if stand_ins and self._objects.of(Secret).get(ref) is None else None

    def _authorities(self, ref: Ref) -> bytes | Unusable:
        return self._bundle(ref) if ref.kind == ClusterTrustBundle.kind else self._read(ref, read_authorities)

    def _bundle(self, ref: Ref) -> bytes | Unusable:
        bundle = self._objects.of(ClusterTrustBundle).get(ref)
        if bundle is None:
            return Unusable(f"{ref} does not exist", ref)
        if errors := blockers(bundle):
            return Unusable(f"{ref} is invalid: {errors[0]}")
        try:
            return read_bundle(bundle.spec.trust_bundle.encode(errors="replace"), "trustBundle")
        except ValueError as error:
            return Unusable(f"{ref} {error}")

    def _read(self, ref: Ref, parse: Callable[[Mapping[str, bytes]], T]) -> T | Unusable:
        objects = self._objects
        resource = objects.of(Secret).get(ref) if ref.kind == Secret.kind else objects.of(ConfigMap).get(ref)
        if resource is None:
            return Unusable(f"{ref} does not exist", ref)
        if errors := blockers(resource):
            return Unusable(f"{ref} is invalid: {errors[0]}")
        try:
            return parse(resource.data if isinstance(resource, Secret) else resource.entries())
        except ValueError as error:
            return Unusable(f"{ref} {error}")
