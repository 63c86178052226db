"""Certificates for tests."""

import datetime
import ssl
import tempfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.documents import document


def _alternative(name):
    if not isinstance(name, str):
        return name
    return x509.UniformResourceIdentifier(name) if "://" in name else x509.DNSName(name)


class Certificate:
    """Without an issuer it is an authority. A name with `://` is a URI."""

    def __init__(self, *names, issuer=None, key=None, extensions=(), is_authority=False, days=90):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, names[0])])
        signer, now = issuer or self, datetime.datetime.now(datetime.UTC)
        alternatives = [_alternative(name) for name in names]
        builder = (
            x509.CertificateBuilder(
                signer.name, self.name, self.key.public_key(), x509.random_serial_number()
            )
            .not_valid_before(now - datetime.timedelta(hours=1))
            .not_valid_after(now + datetime.timedelta(days=days))
            .add_extension(
                x509.BasicConstraints(ca=is_authority or issuer is None, path_length=None), critical=True
            )
            .add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        self.certificate = builder.sign(signer.key, hashes.SHA256())
        self.der = self.certificate.public_bytes(Encoding.DER)
        self.pem = self.certificate.public_bytes(Encoding.PEM).decode()
        self.key_pem = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()

    def issue(self, *names, **options):
        return Certificate(*names, issuer=self, **options)

    def secret(self, name="tls"):
        data = {"tls.crt": self.pem, "tls.key": self.key_pem}
        return document("v1", "Secret", name, type="kubernetes.io/tls", stringData=data)

    def config_map(self, name="ca"):
        return document("v1", "ConfigMap", name, data={"ca.crt": self.pem})

    def load_into(self, context):
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(self.pem + self.key_pem)
            file.flush()
            context.load_cert_chain(file.name)
        return context


def client_context(certificate=None):
    """Trusts any server; tests compare the certificate itself."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return certificate.load_into(context) if certificate else context
