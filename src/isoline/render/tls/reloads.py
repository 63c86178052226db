"""Secrets that make an Envoy load its certificates again."""

import functools
import secrets
from datetime import UTC, datetime

from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryResponse
from msgspec.structs import replace

from isoline.model.certificates.self_signed import self_signed
from isoline.model.gateways import KeyPair
from isoline.render.output import Resource
from isoline.render.protos import serialize
from isoline.render.tls import transport_sockets


def salted(secret: Resource) -> Resource:
    """Envoy acknowledges, without loading it, a secret that equals the last one, even if it refused that.

    Our keys are not encrypted, so a password changes nothing but that comparison.
    """
    response = DeltaDiscoveryResponse.FromString(secret.wire)
    if Secret.FromString(response.resources[0].resource.value).HasField("generic_secret"):
        return secret  # The salt would make it a certificate.
    salt = Secret(tls_certificate={"password": {"inline_string": secrets.token_hex(8)}})
    response.resources[0].resource.value += serialize(salt)
    return replace(secret, content=response.SerializeToString())


def placeholder(name: str) -> Resource:
    """A certificate that Envoy loads and nobody trusts. Envoy takes no empty secret."""
    return transport_sockets.secret(name, _self_signed())


@functools.cache
def _self_signed() -> KeyPair:
    expired = datetime(2000, 1, 1, tzinfo=UTC)
    return self_signed("refused-certificate.isoline.invalid", expired, expired)
