"""Secrets that make an Envoy load its certificates again."""

import functools
import secrets
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from envoy.extensions.transport_sockets.tls.v3.secret_pb2 import Secret
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryResponse
from msgspec.structs import replace

from isoline.model.gateways import KeyPair
from isoline.render.output import Resource
from isoline.render.protos import serialize
from isoline.render.tls import transport_sockets


def salted(secret: Resource) -> Resource:
    """Envoy acknowledges, without loading it, a secret that equals the last one, even if it refused that.

    Our keys are not encrypted, so a password changes nothing but that comparison.
    """
    response = DeltaDiscoveryResponse.FromString(secret.wire)
    salt = Secret(tls_certificate={"password": {"inline_string": secrets.token_hex(8)}})
    response.resources[0].resource.value += serialize(salt)
    return replace(secret, wire=response.SerializeToString())


def placeholder(name: str) -> Resource:
    """A certificate that Envoy loads and nobody trusts. Envoy takes no empty secret."""
    return transport_sockets.secret(name, _self_signed())


@functools.cache
def _self_signed() -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "refused-certificate.isoline.invalid")])
    expired = datetime(2000, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, expired, expired)
    return KeyPair(
        builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM),
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    )
