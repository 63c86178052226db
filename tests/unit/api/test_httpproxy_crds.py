"""Our CRDs for Contour's kinds take the same objects as Contour's, and fill in the same defaults."""

from pathlib import Path

import pytest
import yaml

from isoline.api import crd

UPSTREAM = Path(__file__).parents[4] / "shared/upstream/contour/crds.yaml"
OURS = {each["spec"]["names"]["kind"]: each["spec"] for each in crd.definitions(crd.HTTPPROXY_GROUP)}

pytestmark = pytest.mark.parametrize("kind", ["HTTPProxy", "TLSCertificateDelegation", "ExtensionService"])


@pytest.fixture(scope="module")
def theirs():
    if not UPSTREAM.exists():
        pytest.skip("Contour's CRDs are not beside this checkout")
    found = filter(None, yaml.load_all(UPSTREAM.read_text(), yaml.CSafeLoader))
    return {each["spec"]["names"]["kind"]: each["spec"] for each in found}


def fields(schema, path=""):
    yield path, schema
    for name, field in schema.get("properties", {}).items():
        yield from fields(field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in schema:
            yield from fields(schema[key], f"{path}[]")


def schema_of(spec):
    return spec["versions"][0]["schema"]["openAPIV3Schema"]


def shapes(spec):
    return {
        path: (field["type"], set(field.get("enum", ())), field.get("default"))
        for path, field in fields(schema_of(spec))
    }


def required(spec):
    properties = schema_of(spec)["properties"]
    return {
        f"{path}.{name}" for path, field in fields(properties["spec"]) for name in field.get("required", ())
    }


def test_fields_types_enums_and_defaults_agree(theirs, kind):
    assert shapes(OURS[kind]) == shapes(theirs[kind])


def limits(spec):
    """Of what users write. A number's type has limits of its own, which we spell out."""
    found = {}
    for path, field in fields(schema_of(spec)["properties"]["spec"]):
        bounds = {key: value for key, value in field.items() if key.startswith(("min", "max")) and value}
        if field.get("exclusiveMaximum"):
            bounds["maximum"] -= 1
        found[path] = {key: value for key, value in bounds.items() if value < 2**31 - 1}, "pattern" in field
    return found


def test_the_same_fields_have_the_same_limits_and_a_pattern(theirs, kind):
    assert limits(OURS[kind]) == limits(theirs[kind])


def test_we_require_no_more(theirs, kind):
    assert required(OURS[kind]) <= required(theirs[kind])


def test_kubectl_knows_them_by_the_same_names_and_shows_the_same_columns(theirs, kind):
    def outline(spec):
        (version,) = spec["versions"]
        columns = [(each["name"], each["jsonPath"]) for each in version.get("additionalPrinterColumns", ())]
        names = [spec["names"][key] for key in ("plural", "singular", "shortNames")]
        return spec["group"], spec["scope"], names, version["name"], version["subresources"], columns

    assert outline(OURS[kind]) == outline(theirs[kind])
