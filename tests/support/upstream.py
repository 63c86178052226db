"""Gateway API's own CRDs and examples, which are kept beside the repository."""

import functools
from pathlib import Path

import yaml

from isoline.api.kinds import KINDS
from tests.support.prerequisites import needs_folder

UPSTREAM = Path(__file__).resolve().parents[3] / "shared" / "upstream" / "gateway-api"
"""Of v1.6, with its examples."""
NEWEST = UPSTREAM.with_name("gateway-api-v1.7")
GATEWAY_KINDS = [kind for kind in KINDS if kind.group.startswith("gateway.networking.")]

needs_upstream = needs_folder(UPSTREAM)


@functools.cache
def crd(kind, release=NEWEST):
    text = (release / "crds" / f"{kind.group}_{kind.plural}.yaml").read_bytes()
    return yaml.load(text, yaml.CSafeLoader)["spec"]


def spec_schemas(kind, release=NEWEST):
    return {
        each["name"]: each["schema"]["openAPIV3Schema"]["properties"]["spec"]
        for each in crd(kind, release)["versions"]
    }


def nodes(schema, name="spec"):
    """Yield every part of a schema with its field's name; a list's items get `[]` after it."""
    yield name, schema
    for key, child in schema.get("properties", {}).items():
        yield from nodes(child, key)
    if "items" in schema:
        yield from nodes(schema["items"], f"{name}[]")
