"""What a RoutePolicy does to answers and to the choice of endpoint, through a real Envoy."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.wrappers_pb2 import Int32Value, StringValue

from tests.support.client import TIMEOUT, exchange
from tests.support.documents import backend_ref, endpoint_slice, gateway, route, rule, service
from tests.support.live import eventually
from tests.support.policies import addresses, policy, ruled, uses
from tests.support.proxyless import Pod
from tests.support.servers import HttpServer, Reply, grpc_channel, grpc_fate

QUICK = {"intervalSeconds": 1, "unhealthyThresholdCount": 1, "healthyThresholdCount": 1, "timeoutSeconds": 10}


@pytest.fixture
def pods():
    with HttpServer("one") as one, HttpServer("two") as two:
        yield one, two


def endpoints(*pods):
    return [service("app"), [endpoint_slice("app", each.port, suffix=f"-{each.name}") for each in pods]]


def site(live, pods, **spec):
    """The rule for `/plain` has the same backend and no policy."""
    live.become(gateway())  # So that no endpoint keeps the health that an earlier test gave its port.
    live.put(endpoints(*pods), policy(**spec), route("web", ruled("app"), rule("app", "/plain")))


def spread(live, path="/", count=40, **options):
    """On one connection, since each of Envoy's workers takes its own turns."""
    with live.connect() as connection:
        return [exchange(connection, "example.com", path, **options).fate for _ in range(count)]


@contextlib.contextmanager
def one_request_held(live, pods):
    """Gives the name of the pod that holds it."""

    def holds(pod):
        return any(each.path == "/held" for each in pod.requests)

    release = threading.Event()
    for pod in pods:
        pod.behaviour = lambda request: (request.path != "/held" or release.wait(TIMEOUT)) and Reply()
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(live.get, path="/held")
        try:
            yield eventually(lambda: next((pod.name for pod in pods if holds(pod)), None))
        finally:
            release.set()
        assert held.result().status == 200


def test_a_direct_response_is_plain_text_and_is_protected_too(live, pods):
    answer = {"statusCode": 503, "body": "100% down: %REQ(x)%"}
    site(live, pods, directResponsePolicy=answer)
    got = live.get()
    assert (got.status, got.body.decode(), live.get(path="/plain").status) == (503, answer["body"], 200)
    live.put(policy(directResponsePolicy=answer, ipDenyPolicy=addresses("127.0.0.0/8")))
    assert live.get().status == 403


def test_a_direct_response_needs_no_backend_and_gives_a_call_a_grpc_status(live):
    calls = route("calls", ruled(), kind="GRPCRoute")
    live.become(gateway(), policy(directResponsePolicy={"statusCode": 403}), calls)
    with grpc_channel(live) as channel:
        assert grpc_fate(channel, "/Shop/Get") == "PERMISSION_DENIED"
    assert live.findings("GRPCRoute/calls") == []


def test_cookie_rewrites(live, pods):
    pods[0].behaviour = lambda request: Reply(headers={"set-cookie": f"{request.headers['name']}=1; Path=/a"})
    changes = {"pathRewrite": {"value": "/"}, "domainRewrite": {"value": "example.com"}, "sameSite": "Strict"}
    site(live, pods[:1], cookieRewritePolicies=[{"name": "id", "secure": True, **changes}])

    def cookie(name, path="/"):
        return set(live.get(path=path, headers={"name": name}).headers["set-cookie"].split("; "))

    assert cookie("id") == {"id=1", "Path=/", "Domain=example.com", "SameSite=Strict", "Secure"}
    assert (cookie("other"), cookie("id", "/plain")) == ({"other=1", "Path=/a"}, {"id=1", "Path=/a"})


def test_cors_answers_a_preflight_before_credentials_are_checked(live, pods):
    cors = {"allowOrigin": ["https://a.org"], "allowMethods": ["PUT"]}
    keys = {"name": "main", "remoteJWKS": {"uri": f"http://127.0.0.1:{pods[0].port}/keys"}}
    site(live, pods, corsPolicy=cors, jwtProviders=[keys])
    asking = {"origin": "https://a.org", "access-control-request-method": "PUT"}
    answer = live.get(method="OPTIONS", headers=asking)
    assert (answer.status, answer.headers["access-control-allow-methods"]) == (200, "PUT")
    assert (
        live.get(method="OPTIONS", headers=asking | {"origin": "https://b.org"}).headers.get(
            "access-control-allow-origin"
        )
        is None
    )
    assert live.get(headers={"origin": "https://a.org"}).status == 401


def test_random_does_not_take_turns(live, pods):
    site(live, pods, loadBalancerPolicy={"strategy": "Random"})
    drawn, turns = spread(live), spread(live, "/plain")
    assert set(drawn) == set(turns) == {"one", "two"}
    assert (turns == turns[:2] * 20, drawn == drawn[:2] * 20) == (True, False)


def test_least_request_avoids_a_busy_endpoint(live, pods):
    site(live, pods, loadBalancerPolicy={"strategy": "WeightedLeastRequest"})
    with one_request_held(live, pods) as busy:
        assert spread(live, count=400).count(busy) < 155  # A quarter is expected, and half by chance.


def test_a_cookie_keeps_a_client_on_its_endpoint(live, pods):
    site(live, pods, loadBalancerPolicy={"strategy": "Cookie"})
    first = live.get()
    assert set(spread(live, headers={"cookie": first.headers["set-cookie"].partition(";")[0]})) == {
        first.fate
    }


def test_hashing(live, pods):
    def hashing(**source):
        return {"loadBalancerPolicy": {"strategy": "RequestHash", "requestHashPolicies": [source]}}

    site(live, pods, **hashing(headerHashOptions={"headerName": "User"}))
    by_user = [live.get(headers={"user": str(n)}).fate for n in range(30)]
    assert [live.get(headers={"user": str(n)}).fate for n in reversed(range(30))] == by_user[::-1]
    live.put(policy(**hashing(queryParameterHashOptions={"parameterName": "user"})))
    by_query = [live.get(path=f"/?user={n}").fate for n in range(30)]
    assert [live.get(path=f"/?user={n}").fate for n in reversed(range(30))] == by_query[::-1]
    assert set(by_user) == set(by_query) == {"one", "two"}
    live.put(policy(**hashing(hashSourceIP=True)))
    assert set(spread(live)) in ({"one"}, {"two"})


def test_a_grpc_route_hashes_too(live):
    echoes = [endpoint_slice("app", live.echo_port(name), suffix=f"-{name}") for name in "ab"]
    hashing = {
        "strategy": "RequestHash",
        "requestHashPolicies": [{"headerHashOptions": {"headerName": "user"}}],
    }
    calls = route("calls", ruled("app"), kind="GRPCRoute")
    live.become(gateway(), service("app"), echoes, policy(loadBalancerPolicy=hashing), calls)
    with grpc_channel(live) as channel:
        found = {tuple(grpc_fate(channel, "/S/M", user=str(n)) for _ in range(2)) for n in range(30)}
    assert found == {("a", "a"), ("b", "b")}


def test_a_new_endpoint_starts_slowly(live, pods):
    site(live, pods[:1], slowStartPolicy={"window": "1h", "minWeightPercent": 0})
    time.sleep(2)  # Within the window an endpoint's share goes by its age.
    live.put(endpoints(*pods))
    assert spread(live).count("two") < spread(live, "/plain").count("two") == 20


def test_health_checks_take_an_endpoint_out_and_bring_it_back(live, pods):
    one, two = pods
    one.behaviour = lambda request: Reply(503 if request.path == "/ready" else 200)
    site(live, pods, healthCheckPolicy={"path": "/ready", "host": "check.internal", **QUICK})
    assert (set(spread(live)), set(spread(live, "/plain"))) == ({"two"}, {"one", "two"})
    assert (two.requests[0].path, two.requests[0].headers["host"]) == ("/ready", "check.internal")
    one.behaviour, two.behaviour = two.behaviour, one.behaviour
    eventually(lambda: set(spread(live, count=4)) == {"one"})


class CheckedPod(Pod):
    """Its health service says SERVING of the names in `serving`. The two wrappers have its wire format."""

    serving = ()

    def service(self, call):
        if call.method != "/grpc.health.v1.Health/Check":
            return super().service(call)
        return grpc.unary_unary_rpc_method_handler(
            lambda asked, _: Int32Value(value=1 if asked.value in self.serving else 2),
            StringValue.FromString,
            Int32Value.SerializeToString,
        )


def test_grpc_health_checks(live, request):
    def answering():
        call = channel.unary_unary("/Shop/Get", response_deserializer=StringValue.FromString)
        return {call(b"", TIMEOUT).value for _ in range(6)}

    whole, shop = pods = CheckedPod("whole"), CheckedPod("shop")
    whole.serving, shop.serving = [""], ["Shop"]
    for pod in pods:
        request.addfinalizer(pod.stop)
    site(live, pods, healthCheckPolicy={"grpc": {}, **QUICK})  # An HTTPRoute can have them too.
    with grpc_channel(live) as channel:
        assert answering() == {"whole"}
        live.put(
            policy(healthCheckPolicy={"grpc": {"service": "Shop"}, **QUICK}),
            route("calls", ruled("app"), kind="GRPCRoute"),
        )
        assert answering() == {"shop"}
        whole.serving = ["Shop"]
        eventually(lambda: answering() == {"whole", "shop"})


def test_a_health_check_on_another_port(live, pods):
    app, health = pods
    site(live, [app], healthCheckPolicy={"path": "/", "port": 81, **QUICK})
    assert "for its health check" in live.conditions("HTTPRoute/web")["ResolvedRefs"]["message"]
    both = endpoint_slice("app", app.port, suffix="-one")
    both["ports"].append({"name": "health", "port": health.port})
    live.put(service("app", {"name": "web", "port": 80}, {"name": "health", "port": 81}), both)
    assert live.get().fate == "one"
    health.behaviour = lambda _: Reply(500)
    eventually(lambda: live.get().status == 503)


def test_an_endpoint_that_keeps_failing_is_taken_out(live, pods):
    pods[0].behaviour = lambda _: Reply(500)
    site(live, pods, outlierDetectionPolicy={"consecutiveServerErrors": 8, "baseEjectionTime": "5m"})
    assert spread(live, count=14).count(500) == 7
    eventually(lambda: spread(live, count=4) == ["two"] * 4)
    assert set(spread(live, "/plain")) == {500, "two"}

    pods[1].behaviour = pods[0].behaviour
    assert set(spread(live)) == {500}  # At most half are out, so the last one stays.


def test_an_ejected_endpoint_comes_back(live, pods):
    pods[0].behaviour = lambda _: Reply(500)
    brief = {"consecutiveServerErrors": 1, "interval": "100ms", "baseEjectionTime": "500ms"}
    site(live, pods, outlierDetectionPolicy=brief | {"maxEjectionTime": "2s"})
    eventually(lambda: spread(live, count=2) == ["two"] * 2)
    pods[0].behaviour = pods[1].behaviour
    eventually(lambda: "one" in spread(live, count=2))


def test_a_circuit_breaker_refuses_what_is_over_its_limit(live, pods):
    site(live, pods, circuitBreakerPolicy={"maxRequests": 1})
    with one_request_held(live, pods):
        assert (live.get().status, live.get(path="/plain").status) == (503, 200)
    eventually(lambda: live.get().status == 200)


def test_a_backends_policy_adds_to_the_rules(live, pods):
    pods[0].behaviour = lambda request: Reply(503 if request.path == "/ready" else 200)
    site(live, pods, circuitBreakerPolicy={"maxRequests": 1})
    live.put(
        policy("own", healthCheckPolicy={"path": "/ready", **QUICK}),
        route("web", ruled(backendRefs=[backend_ref("app", filters=[uses("own")])])),
    )
    assert set(spread(live)) == {"two"}
    with one_request_held(live, pods[1:]):
        assert live.get().status == 503
