"""The manifests that the benchmarks serve: one Gateway, and a route, Service and slice for each host."""

from pathlib import Path

import yaml

from isoline.api.decode import decode
from tests.support import client, documents
from tests.support.pki import Certificate


def hostname(number):
    return f"host-{number}.example.com"


def gateway_documents(tls):
    if not tls:
        return [documents.gateway()]
    certificate = Certificate("authority").issue("*.example.com")
    return [documents.gateway(documents.https(hostname="*.example.com")), certificate.secret()]


def host_documents(number, backend):
    """`backend` is an address and a port."""
    name = f"host-{number}"
    route = documents.route(name, documents.rule(name), hostnames=[hostname(number)])
    address, port = backend
    return [route, documents.service(name), documents.endpoint_slice(name, port, {"addresses": [address]})]


def whole_site(hosts, tls, backend):
    per_host = (host_documents(number, backend) for number in range(hosts))
    return [*gateway_documents(tls), *(each for group in per_host for each in group)]


def resources(manifests):
    return {resource.ref: resource for resource in map(decode, manifests)}


def connect(address, offset, tls):
    return client.connect(address, offset + (443 if tls else 80), tls, sni=hostname(0))


def as_yaml(manifests):
    return yaml.dump_all(manifests, Dumper=yaml.CSafeDumper)


def write_site(folder: Path, hosts, tls, backend):
    (folder / "gateway.yaml").write_text(as_yaml(gateway_documents(tls)))
    template = as_yaml(host_documents("NUMBER", backend))
    for number in range(hosts):
        (folder / f"host-{number}.yaml").write_text(template.replace("NUMBER", str(number)))
