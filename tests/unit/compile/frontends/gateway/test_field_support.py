"""Every field of Gateway API's CRDs is read by the compiler, or the manual says that it is not."""

import re

import pytest

from isoline.api.decode import decode
from isoline.api.schema.declarations import Record
from isoline.api.schema.reading import fields_of, unwrap
from tests.support import documents as d
from tests.support import features as f
from tests.support.docs import DOCS
from tests.support.pki import Certificate
from tests.support.upstream import GATEWAY_KINDS, needs_upstream, spec_schemas
from tests.support.world import World

pytestmark = needs_upstream

MANUAL = (DOCS / "gateway-api.md").read_text()
LIMITS = MANUAL.partition("## Limits")[2].partition("\n## ")[0]
LIMITED = [
    name.replace("[]", "")
    for row in re.findall(r"^\| (.*?) \|", LIMITS, re.M)
    for name in re.findall("`(.*?)`", row)
]
READ_ELSEWHERE = {
    "XBackend.endpointSelector.matchLabels",  # The controller copies it to a Service.
    # Decoding holds these to the field that is set beside them.
    "XBackend.type",
    "XTelemetryPolicy.tracing.attributes.sourceType",
}


def gateways():
    selector = {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["b"]}]}
    allowed = {"namespaces": {"from": "Selector", "selector": selector}}
    parameters = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "own"}
    frontend = {"default": f.client_validation("ca"), "perPort": [{"port": 443, "tls": {}}]}
    return [
        d.gateway_api("GatewayClass", "isoline", controllerName="isoline.dev/gateway-controller"),
        d.gateway(name="refused", infrastructure={"parametersRef": parameters}),
        d.gateway(
            d.https(allowedRoutes=allowed | {"kinds": [{"kind": "HTTPRoute"}, {"kind": "GRPCRoute"}]}),
            d.https(
                "other",
                port=8443,
                filters={
                    "requests": [f.external_auth(), {"type": "ExtensionRef", "extensionRef": parameters}]
                },
            ),
            d.listener("tls", 444, "TLS", tls={"mode": "Passthrough"}),
            addresses=[{"value": "192.0.2.1"}, {"routability": "Cluster"}],
            allowedListeners=allowed,
            tls={"frontend": frontend, "backend": {"clientCertificateRef": {"name": "tls"}}},
        ),
        f.listener_set("set", d.listener()),
        f.grant("shop", "HTTPRoute", "Service"),
    ]


def routes():
    values = {"headers": f.pairs(a="b")}
    session = {"absoluteTimeout": "1h", "cookie": {"name": "a", "lifetimeType": "Permanent"}}
    filters = [
        f.filter_("RequestHeaderModifier", set=f.pairs(a="b")),
        f.filter_("RequestMirror", backendRef=d.backend_ref("app"), fraction={"numerator": 1}),
        f.filter_("RequestMirror", backendRef=d.backend_ref("app", namespace="shop"), percent=1),
        f.filter_("URLRewrite", path={"type": "ReplaceFullPath", "replaceFullPath": "/"}),
        f.filter_("CORS"),
        f.external_auth("HTTP", forward_body=1),
        f.external_auth("GRPC"),
    ]
    redirect = f.filter_("RequestRedirect", path={"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"})
    return [
        d.route(
            "http",
            d.rule("app", matches=[values | {"queryParams": f.pairs(a="b")}], filters=filters),
            d.rule("app", timeouts={"request": "1s"}, retry={}, sessionPersistence=session),
            d.rule("app", sessionPersistence={"type": "Header", "header": {"name": "a"}}),
            d.rule(backendRefs=[f.xbackend_ref("pods")]),
            d.rule(filters=[redirect]),
            d.rule(filters=[{"type": "Unknown"}], backendRefs=[f.xbackend_ref()]),
            d.rule(backendRefs=[f.xbackend_ref()]),
        ),
        d.route("grpc", d.rule("app", matches=[values | {"method": {"method": "Get"}}]), kind="GRPCRoute"),
        d.route("tls", d.rule("app"), d.rule(name="bad"), kind="TLSRoute", hostnames=["a.org"])
        | {"apiVersion": f"{d.GROUP}/v1alpha2"},
        d.route("tcp", d.rule("app"), kind="TCPRoute"),
    ]


def backends():
    names = [{"type": "Hostname", "hostname": "a.org"}, {"type": "URI", "uri": "spiffe://a/b"}]
    authority = Certificate("authority")
    return [
        [d.backend("app", 1), authority.secret(), authority.config_map()],
        f.tls_policy(subjectAltNames=names),
        f.traffic_policy(retryConstraint={}),
        f.selector_backend(80),
        f.telemetry_policy("off", target="refused", mode="Disabled"),
        f.telemetry_policy(
            collector="app",
            parentBasedSampling={"mode": "Enabled"},
            attributes=[
                {"name": "a", "sourceType": "Header", "headerName": "a"},
                {"name": "b", "sourceType": "Literal", "literalValue": "b"},
                {"name": "c", "sourceType": "Attribute", "attributeKey": "http.request.method"},
            ],
        ),
        f.xbackend("a.org", 443, tls={"mode": "ClientAndServer", "clientCertificateRef": {"name": "tls"}}),
    ]


def crd_fields(schema, record, version, path):
    """Yield each field's path and schema, the class that stores it, and its attribute there."""
    while "items" in schema:
        schema, record = schema["items"], unwrap(record.__args__[0], version)[0]
    if isinstance(record, type) and issubclass(record, Record):
        ours = {field.key: field for field in fields_of(record, version)}
        for key, child in schema["properties"].items():
            field = ours[key]
            owner = next(each for each in record.__mro__ if field.attribute in vars(each))
            yield f"{path}.{key}", child, owner, field.attribute
            yield from crd_fields(child, field.type, version, f"{path}.{key}")


@pytest.fixture(scope="module")
def fields():
    found = []
    for kind in GATEWAY_KINDS:
        version = kind.versions[0]
        (spec,) = (field for field in fields_of(kind, version) if field.key == "spec")
        found += crd_fields(spec_schemas(kind)[version], spec.type, version, kind.kind)
    return found


def test_each_field_is_read_or_listed_as_a_limit(fields, monkeypatch):
    resources = {each.ref: each for each in map(decode, d.flatten([gateways(), routes(), backends()]))}
    unread = {(owner, attribute) for _, _, owner, attribute in fields}
    for owner, attribute in set(unread):
        original = vars(owner)[attribute]

        def read(record, slot=original, key=(owner, attribute)):
            unread.discard(key)
            return slot.__get__(record)

        monkeypatch.setattr(owner, attribute, property(read))
    World().pipeline.apply(resources)

    unexplained = [
        path
        for path, schema, owner, attribute in fields
        if (owner, attribute) in unread
        and len(schema.get("enum", ())) != 1  # It has nothing to say.
        and not path.endswith(tuple(f".{name}" for name in LIMITED))
    ]
    assert set(unexplained) == READ_ELSEWHERE


def test_the_manual_names_each_field_and_limits_only_real_ones(fields):
    named = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", MANUAL))))
    paths = [path for path, *_ in fields]
    assert {path.rpartition(".")[2] for path in paths} - named == set()
    assert [name for name in LIMITED if not any(path.endswith(f".{name}") for path in paths)] == []
