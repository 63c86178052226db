"""External processing, with a server that speaks Envoy's ext_proc protocol."""

import threading

import grpc
import pytest
import yaml
from envoy.service.ext_proc.v3.external_processor_pb2 import ProcessingRequest, ProcessingResponse
from websockets.sync.client import connect

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from tests.support.credentials import secret
from tests.support.docs import examples
from tests.support.documents import backend, gateway, gateway_api, route, rule, service
from tests.support.features import filter_
from tests.support.httpproxy import extension
from tests.support.ingress import extension_service
from tests.support.policies import EVERYONE, attached, child, policy, ruled, uses
from tests.support.servers import GrpcServer, HttpServer, grpc_channel, grpc_fate, refusing_port

REFUSAL = {"immediate_response": {"status": {"code": 403}}}


class Processor(GrpcServer):
    """`behaviour` maps a message's kind and content to the fields of an answer, or to None to let it pass."""

    def __init__(self, behaviour=lambda kind, content: None):
        self.behaviour, self.seen = behaviour, []
        process = grpc.stream_stream_rpc_method_handler(
            self._process, ProcessingRequest.FromString, ProcessingResponse.SerializeToString
        )
        name = "envoy.service.ext_proc.v3.ExternalProcessor"
        super().__init__([grpc.method_handlers_generic_handler(name, {"Process": process})], threads=4)

    def _process(self, messages, _):
        for message in messages:
            kind = message.WhichOneof("request")
            part = getattr(message, kind)
            if kind.endswith("body"):
                content = part.body
            else:
                headers = part.headers if kind.endswith("headers") else part.trailers
                content = {each.key: each.raw_value.decode() for each in headers.headers}
            self.seen.append((kind, content))
            yield ProcessingResponse(**self.behaviour(kind, content) or {kind: {}})


def setting(name, value, side="request_headers"):
    header = {"header": {"key": name, "raw_value": value.encode()}}
    changes = {"header_mutation": {"set_headers": [header]}, "clear_route_cache": True}
    return lambda kind, _: {kind: {"response": changes}} if kind == side else None


def processing(name="waf", namespace=None, **fields):
    reference = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"externalProcessingPolicy": {"extensionRef": reference, **fields}}


def serve(live, server, *more, app=None, **fields):
    web = route("web", ruled("app"), rule("app", prefix="/plain"))
    waf = extension("waf", server.port)
    live.become(gateway(), app or live.backends("app"), web, waf, policy(**processing(**fields)), more)


def test_it_refuses_by_headers_and_sees_only_its_rules_requests(live):
    with Processor(lambda _, headers: "attack" in headers[":path"] and REFUSAL) as server:
        serve(live, server)
        assert [live.get(path=each).fate for each in ("/", "/attack", "/plain/attack")] == ["app", 403, "app"]
        with grpc_channel(live) as channel:
            assert grpc_fate(channel, "/shop.Cart/attack") == "PERMISSION_DENIED"
    assert [kind for kind, _ in server.seen] == ["request_headers"] * 3
    assert "x-isoline" not in repr(server.seen)


@pytest.mark.parametrize("mode", ["BufferedBody", "StreamedBody"])
def test_it_refuses_by_the_body_and_lets_websockets_pass(live, mode):
    with Processor(lambda _, content: content == b"attack" and REFUSAL) as server:
        serve(live, server, request=mode, response="StreamedBody")
        assert [live.get(method="POST", body=each).fate for each in (b"fine", b"attack")] == ["app", 403]
        pretending = {"Upgrade": "websocket", "Connection": "keep-alive"}
        assert live.get(method="POST", headers=pretending, body=b"attack").fate == 403
        with connect("ws://example.com/", sock=live.connect()) as websocket:
            websocket.send("hello")
            assert websocket.recv(20)
    assert "response_body" in dict(server.seen)


def test_a_body_too_large_to_buffer_is_refused(live):
    with Processor() as server, HttpServer("app") as app:
        spec = processing(request="BufferedBody")
        servers = backend("app", app.port), extension("waf", server.port)
        live.become(gateway(), servers, route("web", ruled("app")), policy(**spec))
        assert live.get(method="POST", body=b"x" * 1_000_000).fate == "app"
        assert live.get(method="POST", body=b"x" * 1_100_000).fate == 413
        assert len(app.requests) == 1


def test_asking_for_an_upgrade_gets_no_response_past_it(live):
    with Processor(lambda kind, _: kind == "response_body" and REFUSAL) as server, HttpServer("app") as app:
        spec = processing(request="BufferedBody", response="BufferedBody")
        servers = backend("app", app.port), extension("waf", server.port)
        live.become(gateway(), servers, route("web", ruled("app")), policy(**spec))
        assert live.get().fate == 403
        assert live.get(headers={"Upgrade": "websocket", "Connection": "upgrade"}).body == b""


def test_a_body_larger_than_a_streams_window_is_buffered_over_http2(live):
    with Processor() as server:
        serve(
            live,
            server,
            app=live.backends("app", appProtocol="h2c"),
            request="BufferedBody",
            response="BufferedBody",
        )
        with grpc_channel(live) as channel:
            assert channel.unary_unary("/shop.Cart/Put")(b"x" * 500_000, 20)
    assert len(dict(server.seen)["request_body"]) > 500_000


def test_the_manuals_firewall_covers_a_gateway(live):
    with Processor(lambda _, content: content == b"attack" and REFUSAL) as server:
        example = list(yaml.safe_load_all(examples("external-processing.md")[0].replace("edge", "gateway")))
        live.become(
            gateway(), live.backends("app"), route("web", rule("app")), backend("waf", server.port), example
        )
        assert [live.get(method="POST", body=each).fate for each in (b"fine", b"attack")] == ["app", 403]


def test_it_changes_a_response(live):
    with Processor(setting("x-checked", "yes", "response_headers")) as server:
        serve(live, server, response="Headers")
        assert live.get().headers["x-checked"] == "yes"


@pytest.mark.parametrize(
    ("mode", "side"),
    [("Headers", "request_headers"), ("StreamedBody", "request_headers"), ("BufferedBody", "request_body")],
)
def test_a_header_that_it_sets_replaces_the_clients_other_spellings(live, mode, side):
    with Processor(setting("x-user", "ann", side)) as server:
        serve(live, server, request=mode)
        for names in ["x_user"], ["x-user", "x_user", "x.user"], ["x_user", "x-user"]:
            sent = dict.fromkeys([*names, "x_other"], "eve")
            seen = live.get(method="POST", headers=sent, body=b"x").seen["headers"]
            assert {name: seen[name] for name in seen if name.endswith("user")} == {"x-user": "ann"}
            assert seen["x_other"] == "eve"
    request = parse_request("example.com", headers=["x_user: eve", "x-user: ann"])
    assert "x_user" not in repr(explain(live.model, request).outcomes)


def test_a_header_that_it_sets_selects_no_other_rule(live):
    admin = {
        "matches": [{"headers": [{"name": "x-admin", "value": "yes"}]}],
        "backendRefs": [{"name": "admin", "port": 80}],
    }
    with Processor(setting("x-admin", "yes")) as server:
        serve(live, server, route("admin", admin), live.backends("admin"))
        answer = live.get()
    assert (answer.fate, "x-admin" in answer.seen["headers"]) == ("app", True)


@pytest.mark.parametrize(
    "header",
    [(":path", "/admin"), (":method", "PUT"), (":authority", "a"), ("host", "a"), ("content-length", "0")],
    ids=str,
)
def test_it_cannot_make_it_another_request(live, header):
    with Processor(setting(*header)) as server:
        serve(live, server)
        assert live.get().fate == 500


def test_it_fails_closed(live):
    web, rest = route("web", ruled("app")), [gateway(), live.backends("app"), policy(**processing())]
    done = threading.Event()
    with refusing_port() as port, Processor(lambda *_: 1 / 0) as broken:
        for waf in extension("waf", port), extension("waf", broken.port), []:
            live.become(rest, web, waf)
            assert live.get().fate == 500
    assert live.conditions("RoutePolicy/policy")["ResolvedRefs"]["status"] == "False"
    live.become(rest, web, service("waf"), extension_service("waf", "waf"))
    assert live.get().fate == explain(live.model, parse_request("example.com")).status == 500
    with Processor(lambda *_: done.wait(20) and None) as slow:
        live.become(rest, web, extension("waf", slow.port, timeoutPolicy={"response": "50ms"}))
        assert live.get().fate == 504
        done.set()


def test_it_comes_after_the_other_protections_and_sees_no_key(live):
    checks = {"apiKeyPolicy": {"secretName": "keys"}, "requestBodyPolicy": {"maxBytes": 1}}
    with Processor() as server:
        serve(live, server, attached(**checks), secret("keys", ann="sesame"))
        key = {"x-api-key": "sesame"}
        assert [live.get().fate, live.get(method="POST", headers=key, body=b"xx").fate] == [401, 413]
        assert live.get(headers=key).fate == "app"
    assert len(server.seen) == 1
    assert "sesame" not in repr(server.seen)


def test_two_add_up_outermost_first_and_a_third_closes_the_rule(live):
    with Processor(setting("x-first", "yes")) as outer, Processor() as inner:
        baseline = attached(**processing("outer")), extension("outer", outer.port)
        serve(live, inner, baseline)
        assert live.get().fate == "app"
        assert inner.seen[0][1]["x-first"] == "yes"
        live.put(route("web", ruled("app", filters=[uses("more")])), policy("more", **processing()))
        assert live.get().fate == 500
        assert "more processors" in live.findings("HTTPRoute/web")[0]
        live.put(route("web", ruled("app", filters=[uses("more"), uses("more")])))
        assert live.get().fate == 500
        assert "at most 2 external processors" in live.findings("HTTPRoute/web")[0]


def test_a_childs_processor_sees_no_header_that_the_parent_removes(live):
    removal = filter_("RequestHeaderModifier", remove=["cookie"])
    with Processor() as server:
        live.become(
            [gateway(), live.backends("app"), extension("waf", server.port), policy(**processing())],
            route("parent", ruled(prefix="/", by="open", name="shop", filters=[removal])),
            [policy("open", delegationPolicy=EVERYONE), child("child", ruled("app"))],
        )
        assert live.get(headers={"cookie": "private"}).fate == "app"
    assert "cookie" not in server.seen[0][1]


def test_another_namespaces_processor_needs_a_grant(live):
    spec = {
        "from": [{"group": "isoline.dev", "kind": "RoutePolicy", "namespace": "default"}],
        "to": [{"group": "projectcontour.io", "kind": "ExtensionService"}],
    }
    with Processor() as server:
        serve(live, server, extension("security/waf", server.port), namespace="security")
        assert live.get().fate == 500
        assert live.conditions("RoutePolicy/policy")["ResolvedRefs"]["reason"] == "RefNotPermitted"
        live.put(gateway_api("ReferenceGrant", "security/grant", **spec))
        assert live.get().fate == "app"
