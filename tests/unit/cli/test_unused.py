"""`check` calls nothing unused that the compiler needs."""

import json

import pytest
from click.testing import CliRunner

from isoline.cli.main import main
from isoline.compile.unused import Unused
from tests.support.documents import backend, backend_ref, flatten, gateway, gateway_api, route, rule
from tests.support.features import core_ref, grant, tls_policy
from tests.support.httpproxy import delegation, extension, secure, to
from tests.support.pki import Certificate
from tests.support.policies import policy, ruled


@pytest.fixture
def unused(tmp_path):
    def unused(*documents):
        file = tmp_path / "site.json"
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(flatten(documents))}))
        found = json.loads(CliRunner().invoke(main, ["check", str(file), "-o", "json"]).stdout)["findings"]
        assert not [each for each in found if each["severity"] == "error"]
        return sorted(f"{each['object']} {each['field']}" for each in found if "is unused" in each["message"])

    return unused


def extension_grant(name):
    source = {"group": "isoline.dev", "kind": "RoutePolicy", "namespace": "default"}
    spec = {"from": [source], "to": [{"group": "projectcontour.io", "kind": "ExtensionService"}]}
    return gateway_api("ReferenceGrant", name, **spec)


def test_a_grant_from_a_policy_to_an_extension_service_is_used(unused):
    guard = policy(authorization={"extensionRef": {"namespace": "security", "name": "auth"}})
    site = [gateway(), backend("a", 8080), extension("security/auth", 9000), guard, route("web", ruled("a"))]
    grants = [extension_grant(name) for name in ("security/one", "security/same", "elsewhere/idle")]
    assert unused(site, grants) == ["ReferenceGrant/elsewhere/idle spec"]


def test_the_compiler_has_the_last_word_on_what_no_object_seems_to_name(unused, monkeypatch):
    """As with a kind of reference that only the compiler knows."""
    monkeypatch.setattr(Unused, "_users", {})
    delegated = delegation("certs/tls", "default")
    idle = {"secretName": "idle", "targetNamespaces": ["default"]}
    delegated["spec"]["delegations"] = [idle, *delegated["spec"]["delegations"], idle | {"secretName": "too"}]
    verified = tls_policy(target="a", wellKnownCACertificates="System")
    verified["spec"]["targetRefs"].append(core_ref("Service", "idle"))
    site = [
        gateway(),
        [backend(name, 8080) for name in ("a", "idle", "data/db")],
        route(
            "web", ruled("a", "/a"), {"backendRefs": [backend_ref("db", namespace="data")]}, rule("a", "/b")
        ),
        [policy(), policy("idle"), verified, delegated],
        [grant("data", "HTTPRoute", "Service"), grant("idle", "HTTPRoute", "Service")],
        secure(to("a"), tls={"secretName": "certs/tls"}),
        Certificate("example.com").secret("certs/tls"),
    ]
    assert unused(site) == [
        "BackendTLSPolicy/default/policy spec.targetRefs[1]",
        "ReferenceGrant/idle/grant spec",
        "RoutePolicy/default/idle spec",
        "TLSCertificateDelegation/certs/tls spec.delegations[0]",
        "TLSCertificateDelegation/certs/tls spec.delegations[2]",
    ]
