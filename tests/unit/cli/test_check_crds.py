"""`check --crds`. tests/cluster/test_check_crds.py compares it with a real API server."""

import json

import pytest
import yaml
from click.testing import CliRunner

from isoline.cli.main import main
from tests.support.documents import document
from tests.support.upstream import UPSTREAM, needs_upstream

SCHEMA = """
type: object
required: [size]
x-kubernetes-validations:
  - {rule: self.size <= self.limit, message: is over the limit, fieldPath: .size}
  - {rule: "!has(self.__namespace__) || !isIP(self.__namespace__)"}
  - {rule: self.size == oldSelf.size}
properties:
  size: {type: integer, format: int32, minimum: 0}
  limit: {type: integer, default: 10}
  namespace: {type: string, pattern: '^[a-z0-9.]+$'}
  port: {x-kubernetes-int-or-string: true}
  label:
    type: string
    x-kubernetes-validations:
      - {rule: '!format.dns1123Label().validate(self).hasValue()', messageExpression: 'self + " is no label"'}
  link: {type: string, x-kubernetes-validations: [{rule: noSuchFunction(self)}]}
  counts: {type: object, additionalProperties: {type: integer}}
  free: {type: object, x-kubernetes-preserve-unknown-fields: true}
  tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
  parts:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [name]
    items: {type: object, properties: {name: {type: string, default: main}}}
"""


def crd(schema):
    root = {"type": "object", "properties": {"spec": schema}}
    versions = [{"name": "v1", "served": True, "schema": {"openAPIV3Schema": root}}]
    spec = {"group": "shop.example", "names": {"kind": "Box"}, "versions": versions}
    return document("apiextensions.k8s.io/v1", "CustomResourceDefinition", "boxes.shop.example", spec=spec)


def check(folder, definition, spec, version="v1"):
    (folder / "crd.yaml").write_text(yaml.safe_dump(definition))
    box = yaml.safe_dump(document(f"shop.example/{version}", "Box", "b", spec=spec))
    arguments = ["check", "-", "--crds", str(folder / "crd.yaml"), "-o", "json"]
    return CliRunner().invoke(main, arguments, input=box, catch_exceptions=False)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"size": 10.0, "limit": None, "port": "web", "free": {"a": 1}, "label": "a"}, None),
        ({"size": 11}, "error spec.size: is over the limit"),
        ({"size": None}, "error spec.size: is required"),
        ({"size": "1"}, "error spec.size: must be of type integer"),
        ({"size": -1}, "error spec.size: must be at least 0"),
        ({"sise": 1}, 'error spec.sise: is not a field of the CRD (did you mean "size"?)'),
        ({"port": True}, "error spec.port: must be of type integer, string"),
        ({"namespace": "a\n"}, "error spec.namespace: must match"),
        ({"namespace": "10.0.0.1"}, "error spec: fails the rule"),
        ({"label": "A"}, "error spec.label: A is no label"),
        ({"counts": {"7": "x"}}, "error spec.counts.7: must be of type integer"),
        ({"tags": ["a", "b", "a"]}, "error spec.tags[2]: repeats item 0"),
        ({"parts": [{"name": "main"}, {}]}, "error spec.parts[1].name: repeats that of item 0"),
        ({"link": "x"}, "warning spec.link: a CEL rule of the CRD was not checked"),
    ],
)
def test_each_kind_of_constraint(tmp_path, fields, expected):
    result = check(tmp_path, crd(yaml.safe_load(SCHEMA)), {"size": 1} | fields)
    found = json.loads(result.stdout)["findings"]
    lines = [f"{each['severity']} {each['field']}: {each['message']}" for each in found]
    assert [line[: len(expected or "")] for line in lines] == [expected] * bool(expected), lines
    assert result.exit_code == str(expected).startswith("error")
    assert all(each["object"] == "Box/default/b" and each["line"] > 5 for each in found)


def test_a_version_must_be_served(tmp_path):
    assert "must be a version that the CRD serves: v1" in check(tmp_path, crd({}), {}, "v2").stdout


@pytest.mark.parametrize(
    ("definition", "message"),
    [({"kind": "Pod"}, "there is no CustomResourceDefinition"), (crd({"pattern": "("}), "not a valid CRD")],
)
def test_unusable_crds_are_named(tmp_path, definition, message):
    result = check(tmp_path, definition, {})
    assert result.exit_code == 2
    assert message in result.stderr


@needs_upstream
def test_the_upstream_examples_are_told_from_the_invalid_ones():
    from isoline.cli.commands.check import CrdCheck
    from isoline.files.manifests import Manifests

    crd_check = CrdCheck([str(UPSTREAM / "crds")])
    Manifests([UPSTREAM / "examples", UPSTREAM / "invalid-examples"], crd_check.inspect).load()
    assert {each.file for each in crd_check.found} == set(
        map(str, UPSTREAM.glob("invalid-examples/*/*.yaml"))
    )
