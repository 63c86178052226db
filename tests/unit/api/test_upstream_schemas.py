"""Our records say what the upstream CRDs say."""

import functools
import itertools
import re
import typing

import pytest
import re2

from isoline.api.gateway.backends import BackendPort
from isoline.api.gateway.shared import SessionPersistence
from isoline.api.schema.declarations import Length, OneOf, Pattern, Range, Record, Unique
from isoline.api.schema.reading import fields_of, record_reader, unwrap
from tests.support.upstream import GATEWAY_KINDS, UPSTREAM, crd, needs_upstream, spec_schemas

pytestmark = needs_upstream

FROM_OLDER_RELEASES = {
    *((SessionPersistence, key) for key in ("idleTimeout", "sessionName", "cookieConfig")),
    *((BackendPort, key) for key in ("name", "port")),
}
DEPARTURES = {
    # v1.6 allows an empty list beside wellKnownCACertificates.
    "BackendTLSPolicy": {("spec.validation.caCertificateRefs", "length")},
    "XBackend": {
        ("spec.tls.validation.caCertificateRefs", "length"),
        ("spec.port", "length"),  # v1.7's CRD empties a port that was stored under v1.6.
        ("spec.tls", "default"),  # Its default, the mode None, means the same as no value.
    },
}
TYPES = {str: "string", int: "integer", bool: "boolean", tuple: "array"}
SIZES = {"string": "Length", "array": "Items", "object": "Properties"}

PIECES = ["a", "B", "7", "-", ".", "*", "/", "_", " ", "\t", ":", "%", "%4f", "\n", "é", "http://", "ms", "h"]
SAMPLES = ["".join(parts) for size in range(4) for parts in itertools.product(PIECES, repeat=size)]
SAMPLES += [
    "System",
    "IPAddress",
    "https://*.a.b:443",
    "http://a:123456",
    "1h2m3s4ms",
    "1h1h1h1h1h",
    "123456s",
]
SAMPLES += ["*.a.b", "a.*.b", "a.b/c", "a.b/c/d", "a  b", "spiffe://a/b?c#d"]


def the(kind, constraints):
    return next((each for each in constraints if isinstance(each, kind)), None)


def compare(schema, bare, constraints, version, path):
    """Yield (path, aspect, upstream's, ours)."""
    origin = typing.get_origin(bare) or bare
    yield path, "type", schema["type"], TYPES.get(origin, "object")
    if suffix := SIZES.get(schema["type"]):
        theirs = Length(schema.get(f"min{suffix}", 0), schema.get(f"max{suffix}"))
        yield path, "length", theirs, the(Length, constraints) or Length()
    bounds = {key: schema[key] for key in ("minimum", "maximum") if key in schema}
    yield path, "range", Range(**bounds), the(Range, constraints) or Range()
    # The CRDs leave a selector's operator to the controller.
    if not path.endswith(".operator"):
        yield path, "enum", set(schema.get("enum", ())), set((the(OneOf, constraints) or OneOf()).values)
    keys = schema.get("x-kubernetes-list-map-keys", ())
    is_unique = schema.get("x-kubernetes-list-type") in ("map", "set")
    yield path, "uniqueness", Unique(*keys) if is_unique else None, the(Unique, constraints)
    ours = the(Pattern, constraints)
    yield path, "pattern", [], pattern_differences(schema.get("pattern"), ours and ours.regex)
    if issubclass(origin, Record):
        yield from compare_fields(schema, bare, version, path)
    elif inner := schema.get("items") or schema.get("additionalProperties"):
        yield from compare(inner, *unwrap(typing.get_args(bare)[0], version)[:2], version, f"{path}[]")


def unread_fields(schema, record, version, path):
    """The paths in the schema that our records lack."""
    while "items" in schema:
        schema, record = schema["items"], unwrap(typing.get_args(record)[0], version)[0]
    ours = {field.key: field for field in fields_of(record, version)} if "properties" in schema else {}
    for key, child in schema.get("properties", {}).items():
        if key in ours:
            yield from unread_fields(child, ours[key].type, version, f"{path}.{key}")
        else:
            yield f"{path}.{key}"


def compare_fields(schema, record, version, path):
    fields = [field for field in fields_of(record, version) if (record, field.key) not in FROM_OLDER_RELEASES]
    yield path, "fields", set(schema["properties"]), {field.key for field in fields}
    yield path, "required", set(schema.get("required", ())), {field.key for field in fields if field.required}
    for field in fields:
        child = schema["properties"].get(field.key)
        if child is None:
            continue
        yield from compare(child, field.type, field.constraints, version, f"{path}.{field.key}")
        if "default" in child:
            written = record_reader(record, version)({field.key: child["default"]}, (), [])
            yield f"{path}.{field.key}", "default", getattr(written, field.attribute), field.default
        elif not field.required:
            yield f"{path}.{field.key}", "default", False, bool(field.default)


@functools.cache
def pattern_differences(theirs, ours):
    if theirs is None or ours is None:
        return [] if theirs == ours else ["only one side has a pattern"]
    # Some upstream alternatives lack an anchor by mistake, so compare whole-string matches.
    accepts, we_accept = re2.compile(theirs).fullmatch, re.compile(ours).fullmatch
    if not theirs.endswith(("$", "$)")):
        accepts = re2.compile(theirs).search
    return [text for text in SAMPLES if bool(accepts(text)) != bool(we_accept(text))]


@pytest.mark.parametrize("kind", GATEWAY_KINDS, ids=lambda kind: kind.kind)
def test_names_and_versions(kind):
    upstream = crd(kind)
    assert upstream["names"]["kind"] == kind.kind
    assert (upstream["scope"] == "Namespaced") == kind.namespaced
    assert {each["name"] for each in upstream["versions"] if each["served"]} == set(kind.versions)


@pytest.mark.parametrize(
    ("kind", "version"), [(kind, version) for kind in GATEWAY_KINDS for version in kind.versions]
)
def test_spec(kind, version):
    (spec,) = (field for field in fields_of(kind, version) if field.key == "spec")
    aspects = compare(spec_schemas(kind)[version], spec.type, spec.constraints, version, "spec")
    assert {aspect[:2] for aspect in aspects if aspect[2] != aspect[3]} == DEPARTURES.get(kind.kind, set())


@pytest.mark.parametrize(
    "kind", [kind for kind in GATEWAY_KINDS if kind.kind != "XTelemetryPolicy"], ids=lambda kind: kind.kind
)
def test_the_fields_of_the_release_before_are_still_read(kind):
    for version, schema in spec_schemas(kind, UPSTREAM).items():
        if version in kind.versions:
            (spec,) = (field for field in fields_of(kind, version) if field.key == "spec")
            assert list(unread_fields(schema, spec.type, version, "spec")) == []
