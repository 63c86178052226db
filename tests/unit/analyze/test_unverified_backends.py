"""`check` says where TLS to a server is not verified."""

import json

import pytest
import yaml
from click.testing import CliRunner

from isoline.cli.main import main
from tests.support import documents
from tests.support.httpproxy import extension_service, opaque, root, secure, service, to
from tests.support.ingress import host, ingress, path
from tests.support.pki import Certificate

CERTIFICATE = Certificate("example.com")
VALIDATION = {"caSecret": "ca", "subjectName": "example.com"}
TLS = service("app", protocol="tls")
AUTHORIZED = secure(to("app"), authorization={"extensionRef": {"name": "auth"}})


@pytest.mark.parametrize(
    ("site", "told"),
    [
        (root(to(TLS)), ["HTTPProxy/default/root"]),
        (root(to(["app", service("app", protocol="h2", mirror=True)])), ["HTTPProxy/default/root"]),
        (secure(tcpproxy={"services": [TLS]}), ["HTTPProxy/default/root"]),
        (ingress("site", host("example.com", path("secure"))), ["Ingress/default/site"]),
        ([AUTHORIZED, extension_service("auth", "app", protocol="h2")], ["ExtensionService/default/auth"]),
        ([AUTHORIZED, extension_service("auth", "app", protocol="h2", validation=VALIDATION)], []),
        (root(to(TLS | {"validation": VALIDATION})), []),
        (root(to("app")), []),
    ],
)
def test_which_object_is_told(tmp_path, site, told):
    services = documents.service("app"), documents.service("secure", {"port": 80, "appProtocol": "https"})
    objects = documents.flatten(
        [site, services, CERTIFICATE.secret(), opaque("ca", "ca.crt", CERTIFICATE.pem)]
    )
    (tmp_path / "site.yaml").write_text(yaml.safe_dump_all(objects))
    result = CliRunner().invoke(main, ["check", str(tmp_path), "-o", "json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    findings = json.loads(result.stdout)["findings"]
    assert [each["object"] for each in findings if "unverified" in each["message"]] == told


@pytest.mark.parametrize(
    ("site", "target", "told"),
    [
        (root(to("app")), {}, ["HTTPProxy/default/root"]),
        (ingress("site", host("example.com", path("app"))), {}, ["Ingress/default/site"]),
        (root(to("app")), {"sectionName": "web"}, ["HTTPProxy/default/root"]),
        (root(to("app")), {"sectionName": "admin"}, []),
        (root(to(TLS)), {}, []),
    ],
)
def test_plain_text_in_spite_of_a_backend_tls_policy(tmp_path, site, target, told):
    app = documents.service("app", {"name": "web", "port": 80}, {"name": "admin", "port": 81})
    policy = {
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "BackendTLSPolicy",
        "metadata": {"name": "tls"},
        "spec": {
            "targetRefs": [{"group": "", "kind": "Service", "name": "app"} | target],
            "validation": {"hostname": "app.example.com", "wellKnownCACertificates": "System"},
        },
    }
    (tmp_path / "site.yaml").write_text(yaml.safe_dump_all(documents.flatten([site, app, policy])))
    result = CliRunner().invoke(main, ["check", str(tmp_path), "-o", "json"], catch_exceptions=False)
    findings = json.loads(result.stdout)["findings"]
    assert [each["object"] for each in findings if "in plain text" in each["message"]] == told
