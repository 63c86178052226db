"""What is shipped agrees with the code. The chart itself needs Helm: see tests/cluster/test_install.py."""

from importlib.metadata import version

import yaml

from deploy.generate import CHART, CRDS, HTTPPROXY_CRDS, MANIFESTS
from isoline.api import crd
from isoline.api.kinds import READ_KINDS
from isoline.config.keys import load_config
from isoline.controller.envoys.node_addresses import NODES
from isoline.controller.envoys.workloads import RESOURCES
from isoline.controller.status.crd_versions import CRD_NAMES
from isoline.controller.status.crd_versions import CRDS as DEFINITIONS

SHIPPED = list(yaml.safe_load_all(MANIFESTS.read_text()))


def shipped(kind):
    return [manifest for manifest in SHIPPED if manifest["kind"] == kind]


def granted_everywhere():
    return {
        (group, resource, verb)
        for role in shipped("ClusterRole")
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_the_crds_are_those_of_the_records():
    assert CRDS.read_text() == crd.as_yaml(), "run `make manifests`"
    assert HTTPPROXY_CRDS.read_text() == crd.as_yaml(crd.HTTPPROXY_GROUP), "run `make manifests`"
    assert shipped("CustomResourceDefinition") == crd.definitions(), "run `make manifests`"


def test_nothing_is_shipped_that_costs_a_load_balancer_or_fixes_a_user():
    assert [each["spec"].get("type") for each in shipped("Service")] == [None]
    assert "runAsUser" not in str(shipped("Deployment"))
    assert len(shipped("GatewayClass")) == 1


def test_every_field_of_our_crds_is_described():
    def undescribed(schema, path):
        for name, field in schema.get("properties", {}).items():
            if "description" not in field:
                yield f"{path}.{name}"
            yield from undescribed(field.get("items", field), f"{path}.{name}")

    for definition in (*crd.definitions(), *crd.definitions(crd.HTTPPROXY_GROUP)):
        schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        assert list(undescribed(schema["properties"]["spec"], "spec")) == []


def test_the_roles_show_exactly_what_the_controller_watches():
    watched = {(kind.group, kind.plural) for kind in READ_KINDS}
    watched |= {
        (each.api_version.rpartition("/")[0], each.plural)
        for each in (*RESOURCES.values(), DEFINITIONS, NODES)
    }
    for needed in ("list", "watch"):
        assert {(group, plural) for group, plural, verb in granted_everywhere() if verb == needed} == watched


def test_the_roles_show_only_gateway_apis_crds():
    rules = [rule for role in shipped("ClusterRole") for rule in role["rules"]]
    assert [rule["resourceNames"] for rule in rules if DEFINITIONS.plural in rule["resources"]] == [CRD_NAMES]


def test_the_controller_writes_nothing_but_status_and_its_own_kinds():
    writes = {grant[1:] for grant in granted_everywhere() if grant[2] not in ("get", "list", "watch")}
    written = {resource for resource, _ in writes if not resource.endswith("/status")}
    own = (each.plural for each in RESOURCES.values())
    assert written == {"events", "tokenreviews", "validatingwebhookconfigurations", *own}
    assert ("services", "delete") not in writes


def test_the_shipped_configuration_is_valid_and_of_this_version(tmp_path):
    (config_map,) = shipped("ConfigMap")
    (tmp_path / "config.yaml").write_text(config_map["data"]["config.yaml"])
    assert load_config(tmp_path / "config.yaml").envoy.drain_image == f"isoline:{version('isoline')}"
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version("isoline")
