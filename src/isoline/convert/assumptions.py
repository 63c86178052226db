"""Placeholders for Services and Secrets that the input names but lacks. Input and output get the same."""

import datetime
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from isoline.api.contour import httpproxy
from isoline.api.contour.extension import ExtensionService
from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.decode import decode
from isoline.api.kubernetes.core import Secret
from isoline.api.kubernetes.ingress import Ingress
from isoline.api.references import references
from isoline.api.schema.resource import Resource
from isoline.convert.manifests import Document, manifest
from isoline.identity import Ref


def absent_services(resources: Mapping[Ref, Resource]) -> dict[Ref, Resource]:
    ports: dict[Ref, dict[int, bool]] = defaultdict(dict)
    for user in resources.values():
        for ref, port, verified in _service_ports(user):
            if port and ref not in resources:
                ports[ref][port] = verified or ports[ref].get(port, False)
    services = (decode(_service(ref, each)) for ref, each in ports.items())
    return {each.ref: each for each in services if each and not each.problems}


def secret(ref: Ref) -> Resource:
    """A Secret with a fresh self-signed certificate, usable as a key pair and as a CA."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "assumed")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(days=90))
    pem = builder.sign(key, SHA256()).public_bytes(Encoding.PEM).decode()
    key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    resource = decode(
        {
            "apiVersion": "v1",
            "kind": Secret.kind,
            "metadata": {"name": ref.name, "namespace": ref.namespace},
            "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": pem, "tls.key": key_pem, "ca.crt": pem},
        }
    )
    assert resource
    return resource


def _service_ports(user: Resource) -> Iterator[tuple[Ref, int, bool]]:
    """Each Service and numbered port, with whether its certificate is to be verified."""
    for each in references(user) if isinstance(user, HTTPProxy | Ingress | ExtensionService) else ():
        if isinstance(service := each.holder, httpproxy.Service):
            yield each.ref, service.port, service.validation is not None
            yield each.ref, service.health_port or 0, False
        elif isinstance(each.port, int):
            yield each.ref, each.port, False


def _service(ref: Ref, ports: Mapping[int, bool]) -> Document:
    secure = ",".join(str(port) for port, verified in ports.items() if verified)
    spec = {"ports": [{"name": f"port-{port}", "port": port} for port in ports]}
    return manifest(ref, spec, annotations={"projectcontour.io/upstream-protocol.tls": secure})
