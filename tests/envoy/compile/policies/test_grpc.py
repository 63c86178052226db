"""Reflection, gRPC-Web and transcoding before a real gRPC server."""

import base64
import json
import random
import struct

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from isoline.render.output import Kind
from tests.support.client import TIMEOUT
from tests.support.docs import examples
from tests.support.documents import backend, gateway, route, rule
from tests.support.features import filter_, pairs
from tests.support.library import (
    EXAMPLES,
    PROTO,
    REFLECTION_SERVICES,
    SERVICE,
    Library,
    config_map,
    descriptor_set,
    example,
    transcoding,
)
from tests.support.policies import EVERYONE, addresses, child, policy, ruled
from tests.support.servers import grpc_channel, grpc_fate


@pytest.fixture(scope="module")
def library():
    with Library() as server:
        yield server


def calls(method=None, service=SERVICE, **match):
    return {"matches": [{"method": {"service": service} | ({"method": method} if method else {}), **match}]}


def grpc_route(name, *rules, **spec):
    return route(name, *rules, kind="GRPCRoute", **spec)


def site(library, *others, **grpc_policy):
    own = grpc_route("library", ruled("library", **calls()), *others)
    return [gateway(), backend("library", library.port), config_map(), policy(grpcPolicy=grpc_policy), own]


def listed(channel, version):
    """The services that reflection shows, or else the name of the status."""
    ask = channel.stream_stream(
        f"/{version}/ServerReflectionInfo",
        ServerReflectionRequest.SerializeToString,
        ServerReflectionResponse.FromString,
    )
    try:
        (answer,) = ask(iter([ServerReflectionRequest(list_services="")]), TIMEOUT)
    except grpc.RpcError as error:
        return error.code().name
    return [each.name for each in answer.list_services_response.service]


def rest(live, path, method="GET", body=None, **options):
    answer = live.get(path=path, method=method, body=body and json.dumps(body), **options)
    return json.loads(answer.body) if answer.status == 200 else answer.status


def web(live, library, method, text=False, **options):
    """The title in the answer, or else the HTTP or gRPC status."""
    message = library.Book(book_id="1").SerializeToString()
    frame = struct.pack(">BI", 0, len(message)) + message
    headers = {"content-type": "application/grpc-web-text" if text else "application/grpc-web+proto"}
    body = base64.b64encode(frame) if text else frame
    answer = live.get(path=f"/{SERVICE}/{method}", method="POST", headers=headers, body=body, **options)
    if not answer.body or answer.status != 200:
        return answer.headers.get("grpc-status", answer.status)
    _, size = struct.unpack_from(">BI", answer.body)
    assert b"grpc-status:0" in answer.body[5 + size :]
    return library.Book.FromString(answer.body[5 : 5 + size]).title


def test_the_example_works_as_the_manual_says(live, library):
    assert examples("grpc.md")[0] in (EXAMPLES / "grpc/library.yaml").read_text()
    live.become(example("grpc"), config_map(), backend("library", library.port))
    assert live.findings("RoutePolicy/library") + live.findings("GRPCRoute/library") == []
    assert rest(live, "/v1/books/7", port=8080) == {"bookId": "7", "title": "library GetBook"}
    assert web(live, library, "GetBook", port=8080) == "library GetBook"
    with grpc_channel(live, port=8080) as channel:
        assert (
            ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol(SERVICE).name
            == "library.proto"
        )
        call = channel.unary_unary(f"/{SERVICE}/GetBook", response_deserializer=library.Book.FromString)
        assert call(b"", TIMEOUT).title == "library GetBook"


def test_reflection_is_off_until_asked_for_and_then_has_both_versions(live, library):
    live.become(site(library))
    with grpc_channel(live) as channel:
        assert [listed(channel, each) for each in REFLECTION_SERVICES] == ["UNIMPLEMENTED"] * 2
        live.put(policy(grpcPolicy={"reflection": True}))
        assert [listed(channel, each) for each in REFLECTION_SERVICES] == [[SERVICE]] * 2
        live.put(policy(grpcPolicy={"reflection": True}, ipDenyPolicy=addresses("127.0.0.0/8")))
        assert [listed(channel, each) for each in REFLECTION_SERVICES] == ["PERMISSION_DENIED"] * 2


def test_the_oldest_claim_on_reflection_wins_and_the_other_is_told(live, library):
    older = grpc_route("older", ruled("echo", **calls(service="Other")), created=2020)
    live.become(site(library, reflection=True), live.backends("echo"), older)
    with grpc_channel(live) as channel:
        assert grpc_fate(channel, f"/{REFLECTION_SERVICES[0]}/ServerReflectionInfo") == "echo"
    told = live.conditions("GRPCRoute/library")["Accepted"]
    assert told["status"] == "True"
    assert "reflection goes to GRPCRoute/default/older" in told["message"]
    assert live.findings("GRPCRoute/older") == []


def test_rest_requests_become_calls(live, library):
    live.become(site(library, **transcoding()), live.backends("pages"), route("pages", rule("pages")))
    assert rest(live, "/v1/books/7?title=x&unknown=1") == {"bookId": "7", "title": "library GetBook x"}
    assert rest(live, "/v1/books", "POST", {"pages": 3}) == {"title": "library AddBook", "pages": 3}
    assert rest(live, "/v1/books/7:burn", "POST")["title"] == "library BurnBook"
    assert rest(live, f"/{SERVICE}/CountPages", "POST", {"title": "x"})["title"] == "library CountPages x"
    assert rest(live, "/v1/books", "POST", {"pages": "many"}) == 400
    missing = live.get(path="/v1/books/0")
    assert (missing.status, json.loads(missing.body)["message"]) == (404, "no such book")
    assert [live.get(path=path).fate for path in ("/v1/books", "/v1/books/7/x")] == ["pages"] * 2


def test_the_print_options(live, library):
    live.become(site(library, **transcoding(services=[SERVICE], preserveFieldNames=True, printDefaults=True)))
    assert rest(live, "/v1/books/7") == {"book_id": "7", "title": "library GetBook", "pages": 0}


def test_an_http_route_offers_what_its_own_matches_take(live, library):
    live.become(
        site(library, web=True, **transcoding()), route("rest", ruled("library"), hostnames=["rest.org"])
    )
    live.delete("GRPCRoute/library")
    assert rest(live, "/v1/books/7", host="rest.org")["title"] == "library GetBook"
    assert rest(live, "/v2", host="rest.org") == 404
    assert web(live, library, "GetBook", host="rest.org") == "library GetBook"

    rewrite = filter_("URLRewrite", path={"type": "ReplaceFullPath", "replaceFullPath": "/"})
    live.put(route("rest", ruled("library", filters=[rewrite])))
    assert (rest(live, "/v1/books/7"), live.verdicts("HTTPRoute/rest")["Accepted"]) == (
        500,
        "False/IncompatibleFilters",
    )


def test_neither_way_gets_around_the_rule_that_protects_a_method(live, library):
    staff = policy("staff", ipAllowPolicy=addresses("192.0.2.0/24"))
    burn = ruled("library", by="staff", **calls("BurnBook"))
    live.become(site(library, burn, web=True, **transcoding()), staff)
    assert (rest(live, "/v1/books/7:burn", "POST"), web(live, library, "BurnBook")) == (404, 404)
    assert web(live, library, "GetBook") == rest(live, "/v1/books/7")["title"] == "library GetBook"

    staff["spec"]["grpcPolicy"] = {"web": True, **transcoding()}
    live.put(staff)
    assert (rest(live, "/v1/books/7:burn", "POST"), web(live, library, "BurnBook")) == (403, "7")


@pytest.mark.parametrize(("hostname", "refusal"), [("api.rest.org", 404), ("*.rest.org", 403)])
def test_an_http_route_does_not_transcode_a_protected_method(live, library, hostname, refusal):
    def protect(method):
        staff = ruled("library", by="staff", **calls(method))
        live.put(grpc_route("library", staff, hostnames=["api.rest.org"]))

    live.become(
        site(library, **transcoding()),
        policy("staff", ipAllowPolicy=addresses("192.0.2.0/24")),
        route("rest", ruled("library"), hostnames=[hostname, "other.org"]),
    )
    protect("BurnBook")
    assert rest(live, "/v1/books/7:burn", "POST", host="api.rest.org") == refusal
    assert rest(live, f"/{SERVICE}/BurnBook", "POST", host="api.rest.org") == 403
    assert rest(live, "/v1/books/7", host="api.rest.org")["title"] == "library GetBook"
    assert rest(live, "/v1/books/7:burn", "POST", host="other.org")["title"] == "library BurnBook"

    protect(None)
    assert rest(live, "/v1/books/7", host="api.rest.org") == refusal


def test_rest_follows_the_rules_headers_and_reaches_children(live, library):
    with Library("canary") as canary:
        live.become(
            site(library),
            backend("shop/canary", canary.port),
            policy(delegationPolicy=EVERYONE, grpcPolicy=transcoding()),
            grpc_route("parent", ruled("library", name="shop", **calls()), created=2020),
            child(
                "shop/canary", rule("canary", **calls("GetBook", headers=pairs(tag="1"))), kind="GRPCRoute"
            ),
        )
        titles = [rest(live, "/v1/books/7", headers=each)["title"] for each in ({"tag": "1"}, {})]
    assert titles == ["canary GetBook", "library GetBook"]


def test_a_grpc_child_cannot_claim_more_requests(live, library):
    live.become(
        site(library),
        [backend("shop/library", library.port), config_map(name="shop/library")],
        policy(delegationPolicy=EVERYONE),
        policy("shop/policy", grpcPolicy={"reflection": True, "web": True, **transcoding()}),
        grpc_route("parent", ruled(name="shop", **calls()), created=2020),
        child("shop/grab", ruled("library"), kind="GRPCRoute"),
    )
    assert (rest(live, "/v1/books/7"), web(live, library, "GetBook")) == (404, 404)
    with grpc_channel(live) as channel:
        assert listed(channel, REFLECTION_SERVICES[0]) == "UNIMPLEMENTED"
    assert len(live.findings("GRPCRoute/shop/grab")) == 3


def test_grpc_web_is_off_until_asked_for_and_has_its_preflights_answered(live, library):
    live.become(site(library))
    assert web(live, library, "GetBook") == 404
    cors = {"allowOrigin": ["https://a.org"], "allowMethods": ["POST"], "allowHeaders": ["content-type"]}
    live.put(policy(grpcPolicy={"web": True, **transcoding()}, corsPolicy=cors))
    assert web(live, library, "GetBook") == web(live, library, "GetBook", text=True) == "library GetBook"
    asking = {"origin": "https://a.org", "access-control-request-method": "POST"}
    for path in f"/{SERVICE}/GetBook", "/v1/books":
        answer = live.get(path=path, method="OPTIONS", headers=asking)
        assert (answer.status, answer.headers["access-control-allow-origin"]) == (200, "https://a.org")


def test_a_new_policy_changes_no_listener(live, library):
    live.become(site(library))
    changes = live.put(policy(grpcPolicy={"reflection": True, "web": True, **transcoding()}))
    assert Kind.LISTENER not in {kind for update in changes.updates.values() for kind, _ in update.resources}
    assert rest(live, "/v1/books/7")["bookId"] == "7"


def with_rule(text):
    return descriptor_set(PROTO.replace('get: "/v1/books/{book_id}"', text))


BAD_SETS = {
    "is not a FileDescriptorSet": lambda: b"not protobuf",
    "has no descriptor set": lambda: b"",
    "--include_imports": lambda: descriptor_set(imports=False),
    "has a fault in": lambda: descriptor_set().replace(b".library.v1.Book", b".library.v1.Look"),
    "has no service": lambda: descriptor_set('syntax = "proto3"; message Book {}'),
    "bad HTTP rule GET 'v1'": lambda: with_rule('get: "v1"'),
    "bad HTTP rule GET '/**/*'": lambda: with_rule('get: "/**/*"'),
    "bad HTTP rule GET '/{a={b}}'": lambda: with_rule('get: "/{a={b}}"'),
    "no such field: 'shelf'": lambda: with_rule('get: "/{shelf}"'),
    "no such field: 'title.x'": lambda: with_rule('put: "/x" body: "title.x"'),
    "response_body": lambda: with_rule('get: "/x" response_body: "title"'),
    "to both": lambda: with_rule('get: "/x" additional_bindings {post: "/v1/books"}'),
}


@pytest.mark.parametrize("fault", BAD_SETS)
def test_a_bad_descriptor_set_is_reported_on_the_policy_and_closes_the_rule(live, library, fault):
    live.become(site(library, **transcoding()), config_map(BAD_SETS[fault]()))
    assert live.verdicts("RoutePolicy/policy") == {
        "Accepted": "False/Invalid",
        "ResolvedRefs": "False/InvalidDescriptorSet",
    }
    assert fault in live.conditions("RoutePolicy/policy")["Accepted"]["message"]
    with grpc_channel(live) as channel:
        assert grpc_fate(channel, f"/{SERVICE}/GetBook") == "UNAVAILABLE"


@pytest.mark.parametrize(
    ("template", "method", "path", "book"),
    [
        ('get: "/{book_id=a/*}/x"', "GET", "/a/1/x", "a/1"),
        ('get: "/a+(b)/{book_id=**}"', "GET", "/a+(b)/1/2", "1/2"),
        ('get: "/x" additional_bindings {delete: "/y/{bookId}"}', "DELETE", "/y/1", "1"),
        ('custom {kind: "*" path: "/any/{book_id}"}', "PUT", "/any/1", "1"),
    ],
)
def test_the_forms_of_an_http_rule(live, library, template, method, path, book):
    live.become(site(library, **transcoding()), config_map(with_rule(template)))
    assert rest(live, path, method)["bookId"] == book


def test_damaged_sets_never_reach_envoy_as_something_it_refuses(live, library):
    chance, whole = random.Random(0), descriptor_set()
    own = len(descriptor_set(imports=False))
    live.become(site(library, **transcoding()))
    verdicts = set()
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[-chance.randint(1, own)] = chance.choice([chance.randrange(20), chance.randrange(128)])
        live.put(config_map(bytes(damaged)))
        verdicts.add(live.verdicts("RoutePolicy/policy")["Accepted"])
    assert verdicts == {"True/Accepted", "False/Invalid"}
