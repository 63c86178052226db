"""A change to any field of Contour's CRDs changes what Envoy is sent, or the manual says that it does not."""

import functools
import re

import yaml

from deploy.generate import CHART
from isoline.api.decode import decode
from tests.support.configured import compiling
from tests.support.contour_upstream import UPSTREAM, needs_upstream
from tests.support.docs import DOCS
from tests.support.outputs import Outputs
from tests.support.proxy_samples import SETTINGS, samples, surroundings
from tests.support.world import World

MANUAL = (DOCS / "httpproxy.md").read_text()
_IDLE = MANUAL.partition("## Fields with no effect")[2].partition("\n## ")[0]
NO_EFFECT = [name for row in re.findall(r"^\| (.*?) \|", _IDLE, re.M) for name in re.findall("`(.*?)`", row)]
KINDS = "HTTPProxy", "TLSCertificateDelegation", "ExtensionService"
REMOVED = object()


def schema_leaves(schema, path):
    schema = schema | schema.get("items", {})
    if not schema.get("properties"):
        yield path, schema
    for name, field in schema.get("properties", {}).items():
        yield from schema_leaves(field, f"{path}.{name}")


def leaves_of(file):
    found = {}
    for crd in filter(None, yaml.load_all(file.read_text(), yaml.CSafeLoader)):
        if (kind := crd["spec"]["names"]["kind"]) in KINDS:
            schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
            found |= schema_leaves(schema["properties"]["spec"], kind)
    return found


@functools.cache
def crd_fields():
    return leaves_of(UPSTREAM / "crds.yaml")


def places(node, path):
    """Yield each field's path, the mapping that holds it, and its key."""
    for each in node if isinstance(node, list) else [node]:
        for key, value in each.items() if isinstance(each, dict) else ():
            yield f"{path}.{key}", each, key
            yield from places(value, f"{path}.{key}")


def other_values(value, schema):
    match value:
        case bool():
            return [not value]
        case int():
            return [each for each in schema.get("enum", [value + 1]) if each != value]
        case str():
            return [*(each for each in schema.get("enum", [f"{value}s"]) if each != value), "7s", REMOVED]
        case [first, *rest]:
            return [[each, *rest] for each in other_values(first, schema) if each is not REMOVED] + [REMOVED]
    return [REMOVED]


def without_digests(outputs):
    """A cluster's name has a digest of its settings, which changes even for one that is never rendered."""
    sent = [
        getattr(each, "wire", None) or each.head + each.routes
        for (group, _), each in outputs.everything.items()
        if group not in ("report", "proxy", "suspended")
    ]
    return sorted(re.sub(rb"[0-9a-f]{16,}", b"", each) for each in sent)


@functools.cache
def effective_fields():
    world = World(surroundings(), **compiling(SETTINGS))
    outputs, found = Outputs(world.first_changes), set()

    def sent(document):
        return without_digests(outputs.follow(world.put(document)))

    for sample in samples():
        sample = unshared(sample)
        before = sent(sample)
        findings = world.findings(f"{sample['kind']}/{sample['metadata']['name']}")
        assert not [each for each in findings if each.startswith("error")]
        for path, holder, key in list(places(sample["spec"], sample["kind"])):
            if path in found or path not in crd_fields():
                continue
            original = holder[key]
            for value in other_values(original, crd_fields()[path]):
                holder[key] = value
                if value is REMOVED:
                    del holder[key]
                if not decode(sample).problems and sent(sample) != before:
                    found.add(path)
                    break
            holder[key] = original
        sent(sample)
    return found


def unshared(node):
    if isinstance(node, dict):
        return {key: unshared(value) for key, value in node.items()}
    return [unshared(each) for each in node] if isinstance(node, list) else node


@needs_upstream
def test_each_field_has_an_effect_or_is_listed_as_having_none():
    listed = {path for path in crd_fields() if any(f".{name}." in f".{path}." for name in NO_EFFECT)}
    refused = {"HTTPProxy.includes.conditions.exact", "HTTPProxy.includes.conditions.regex"}
    assert crd_fields().keys() - effective_fields() - refused == listed


@needs_upstream
def test_our_crds_describe_each_field():
    ours = leaves_of(CHART / "files/httpproxy-crds.yaml")
    assert [path for path in crd_fields() if not ours.get(path, {}).get("description")] == []
