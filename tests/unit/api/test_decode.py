import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoline.api.decode import decode, decode_json
from isoline.api.gateway.httproute import HTTPRoute
from isoline.api.gateway.l4routes import TLSRoute
from isoline.api.kinds import BY_KIND, KINDS, READ_KINDS
from isoline.api.kubernetes.core import EndpointSlice, Service
from isoline.api.schema.declarations import ProblemKind
from isoline.api.schema.names import ip_version
from isoline.api.schema.reading import fields_of
from isoline.identity import Ref, format_field
from isoline.model.matching.hostnames import is_address

GATEWAY_V1 = "gateway.networking.k8s.io/v1"
BACKEND = {"name": "shop", "port": 80}


def manifest(kind, api_version=None, **fields):
    api_version = api_version or BY_KIND[kind].group_version()
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, **fields}


def route(*rules):
    return manifest("HTTPRoute", spec={"rules": list(rules)})


def messages(resource):
    return {format_field(problem.field): problem.message for problem in resource.problems}


def test_defaults_are_those_of_an_api_server():
    resource = decode(manifest("HTTPRoute", spec={"parentRefs": [{"name": "edge"}], "hostnames": None}))
    assert (resource.ref, resource.problems) == (Ref("HTTPRoute", "default", "a"), ())
    assert resource.metadata.generation == 1
    assert resource.spec.parent_refs[0].kind == "Gateway"
    assert resource.spec.rules[0].matches[0].path.value == "/"


def test_every_problem_is_reported_and_the_rest_is_kept_in_place():
    resource = decode(
        route(
            "oops",
            {"backendRefs": [{"name": "shop", "port": "80", "weight": True}, {"port": 80}], "timeout": {}},
            {"matches": [{"path": {"type": "Prefix"}, "method": "get"}]},
            {"backendRefs": [BACKEND]},
        )
    )
    assert [(format_field(each.field[2:]), each.kind, each.suggestion) for each in resource.problems] == [
        ("[0]", ProblemKind.INVALID, None),
        ("[1].backendRefs[0].port", ProblemKind.INVALID, None),
        ("[1].backendRefs[0].weight", ProblemKind.INVALID, None),
        ("[1].backendRefs[1].name", ProblemKind.INVALID, None),
        ("[1].timeout", ProblemKind.UNKNOWN_FIELD, "timeouts"),
        ("[2].matches[0].path.type", ProblemKind.UNKNOWN_VALUE, None),
        ("[2].matches[0].method", ProblemKind.UNKNOWN_VALUE, "GET"),
    ]
    assert resource.problems[1].message == "must be an integer, not a string; remove the quotes"
    rules = resource.spec.rules
    assert (rules[1].backend_refs[0].port, rules[1].backend_refs[0].weight) == (None, 1)
    assert rules[2].matches[0].path.type == "Prefix"
    assert rules[3].backend_refs[0].name == "shop"


@pytest.mark.parametrize("hostname", ["a.com\n", "A.com", "a.com:80", "", "a" * 10**6 + "!"], ids=range(5))
def test_a_pattern_covers_the_whole_string(hostname):
    resource = decode(manifest("HTTPRoute", spec={"hostnames": [hostname]}))
    assert list(messages(resource)) == ["spec.hostnames[0]"]


def test_a_header_value_that_would_make_upstreams_pattern_backtrack():
    resource = decode(route({"matches": [{"headers": [{"name": "a", "value": "a" * 4000 + "\n"}]}]}))
    assert list(messages(resource)) == ["spec.rules[0].matches[0].headers[0].value"]


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [
        ("networking.istio.io/v1", "Gateway"),
        ("serving.knative.dev/v1", "Service"),
        ("policy.linkerd.io/v1beta3", "HTTPRoute"),
        ("apps/v1", "Deployment"),
        ("v1", "ServiceAccount"),
        ("v1", "Endpoints"),
        ("gateway.networking.x-k8s.io/v1alpha1", "XMesh"),
    ],
)
def test_other_kinds_are_passed_over(api_version, kind):
    assert decode(manifest(kind, api_version)) is None


@pytest.mark.parametrize(
    ("api_version", "kind", "field", "suggestion"),
    [
        ("gateway.networking.k8s.io/v2", "HTTPRoute", "apiVersion", GATEWAY_V1),
        ("gateway.netwroking.k8s.io/v1", "HTTPRoute", "apiVersion", GATEWAY_V1),
        ("networking.k8s.io/v1", "HTTPRoute", "apiVersion", GATEWAY_V1),
        ("gateway.networking.k8s.io", "HTTPRoute", "apiVersion", GATEWAY_V1),
        ("apps/v1", "Service", "apiVersion", "v1"),
        (GATEWAY_V1, "HttpRoute", "kind", "HTTPRoute"),
        (GATEWAY_V1, "\uff27\uff41\uff54eway", "kind", "Gateway"),
        ("v1", "Servcie", "kind", "Service"),
        ("gateway.networking.x-k8s.io/v1alpha1", "XListenerSet", "kind", "ListenerSet"),
    ],
)
def test_a_near_miss_is_a_problem(api_version, kind, field, suggestion):
    problem = decode(manifest(kind, api_version)).problems[0]
    assert (problem.field, problem.suggestion) == ((field,), suggestion)


def test_an_older_version_keeps_its_looser_rules_even_when_served_as_v1():
    spec = {"rules": [{"backendRefs": [BACKEND]}] * 2}
    assert decode(manifest("TLSRoute", f"{GATEWAY_V1}alpha2", spec=spec)).problems == ()
    assert set(messages(decode(manifest("TLSRoute", spec=spec)))) == {"spec.rules", "spec.hostnames"}
    assert decode_json(TLSRoute, json.dumps(manifest("TLSRoute", spec=spec)).encode()).problems == ()


def test_a_status_write_gives_an_equal_record():
    before = route({"backendRefs": [BACKEND]})
    before["metadata"]["labels"] = {"app": "shop"}
    after = copy.deepcopy(before) | {"status": {"parents": [{"anything": 1}]}}
    after["metadata"] |= {
        "resourceVersion": "7",
        "managedFields": [{"manager": "isoline"}],
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
    }
    assert decode(before) == decode(after) == decode_json(HTTPRoute, json.dumps(after).encode())


def test_list_items_from_a_server_need_no_kind():
    assert decode_json(Service, b'{"metadata": {"name": "a"}}') == decode(manifest("Service"))


@pytest.mark.parametrize("raw", [b"", b"[]", b'{"a": "\xff"}', b'{"a":' + b"[" * 10**5], ids=range(4))
def test_broken_json_is_a_problem(raw):
    assert decode_json(Service, raw).problems[0].message == "must be a JSON object"


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("2024-01-01T01:30:00.5+02:00", "2023-12-31T23:30:00Z"),
        (None, None),
        ("2024-01-01", None),
        ("0001-01-01T00:00:00+01:00", None),
    ],
)
def test_creation_time(written, stored):
    resource = decode(manifest("Service", metadata={"name": "a", "creationTimestamp": written}))
    assert resource.metadata.creation_timestamp == stored
    assert bool(resource.problems) == (written is not None and stored is None)


def test_names_are_checked():
    resource = decode(manifest("Service", metadata={"name": "a.b", "namespace": "Shop"}))
    assert set(messages(resource)) == {"metadata.name", "metadata.namespace"}


def test_a_namespace_has_no_namespace_and_gains_its_name_as_a_label():
    resource = decode(
        manifest("Namespace", metadata={"name": "a", "namespace": "X", "labels": {"team": "b"}})
    )
    assert (resource.ref, resource.problems) == (Ref("Namespace", "", "a"), ())
    assert resource.metadata.labels == {"team": "b", "kubernetes.io/metadata.name": "a"}


def test_unused_fields_of_a_service_pass_but_misspelt_ones_do_not():
    spec = {"selector": {}, "clusterIP": "None", "ports": [{"port": 80, "targetPort": "web", "nodeport": 1}]}
    resource = decode(manifest("Service", spec=spec))
    assert [problem.suggestion for problem in resource.problems] == ["nodePort"]
    assert resource.spec.cluster_ip == "None"


def test_endpoint_addresses_must_fit_their_type():
    endpoints = [{"addresses": ["127.0.0.1"], "conditions": {"ready": None}}, {"addresses": ["::1"]}]
    metadata = {"name": "a", "labels": {"kubernetes.io/service-name": "shop", "app": "x"}}
    resource = decode(manifest("EndpointSlice", metadata=metadata, addressType="IPv4", endpoints=endpoints))
    assert isinstance(resource, EndpointSlice)
    assert messages(resource) == {"endpoints[1].addresses[0]": "must be an IPv4 address"}
    assert resource.endpoints[0].conditions.ready
    assert (resource.service_name, resource.metadata.labels) == ("shop", {})


def test_a_secret_is_merged_and_never_shown():
    data = {"a": "aHVu\ndGVyMg==", "b": "b2xk", "c": "hunter2!"}
    resource = decode(manifest("Secret", data=data, stringData={"b": "hunter2", "d": 24681357}))
    assert resource.data == {"a": b"hunter2", "b": b"hunter2", "c": b"", "d": b""}
    assert set(messages(resource)) == {"data.c", "stringData.d"}
    shown = f"{resource} {resource!r} {resource.data}"
    assert not any(secret in shown for secret in ("hunter2", "24681357", "aHVu"))


def test_kinds_have_distinct_names():
    assert len(BY_KIND) == len(READ_KINDS)


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "a", "*", "1s", "HTTP", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


def draw_like(draw, bare):
    """Mostly the declared shape, with junk anywhere."""
    if draw(st.integers(0, 9)) < 9:
        if hasattr(bare, "__struct_fields__") and (fields := fields_of(bare, "")):
            chosen = draw(st.lists(st.sampled_from(range(len(fields))), min_size=1, max_size=3))
            return {fields[n].key: draw_like(draw, fields[n].type) for n in chosen}
        if getattr(bare, "__origin__", None) is tuple:
            return [draw_like(draw, bare.__args__[0]) for _ in range(draw(st.integers(1, 2)))]
    return draw(JUNK)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.sampled_from(KINDS), st.data())
def test_any_content_gives_a_hashable_record_equal_to_the_next(kind, data):
    fields = {field.key: draw_like(data.draw, field.type) for field in fields_of(kind, "")}
    document = fields | {"apiVersion": kind.group_version(), "kind": kind.kind}
    resource = decode(document)
    assert isinstance(resource, kind)
    assert {resource} == {decode(copy.deepcopy(document))}


def test_a_list_that_repeats_is_shared_but_a_fault_in_it_is_reported_each_time():
    def service(port):
        return decode(manifest("Service", spec={"ports": [{"port": port}]}))

    assert service(1).spec.ports is service(1).spec.ports
    for port in True, True, 0, 0, 2**70:
        assert list(messages(service(port))) == ["spec.ports[0].port"]


def test_metadata_that_a_newer_api_server_adds_is_no_problem():
    stored = {"metadata": {"name": "a", "managedFields": [{}], "novelty": 1}}
    assert decode_json(Service, json.dumps(stored).encode()).problems == ()


@pytest.mark.parametrize("text", ["0.0.0.0", "255.249.199.10", "256.0.0.1", "01.2.3.4", "1.2.3", "1.2.3.4\n"])
def test_an_ipv4_address_is_read_as_the_standard_library_reads_it(text):
    assert (ip_version(text) == 4) == is_address(text)
