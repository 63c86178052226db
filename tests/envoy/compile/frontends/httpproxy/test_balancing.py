"""How one of a Service's endpoints is picked."""

import contextlib
import itertools
import socket
import time

import pytest

from tests.support import documents as d
from tests.support.client import exchange
from tests.support.configured import configured
from tests.support.httpproxy import HOST, reasons, root, secure, service, to
from tests.support.live import eventually
from tests.support.pki import client_context
from tests.support.servers import HttpServer, Reply, refusing_port, stream_fate

QUICK = {"intervalSeconds": 1, "timeoutSeconds": 20, "unhealthyThresholdCount": 1, "healthyThresholdCount": 1}


@pytest.fixture
def pods():
    with HttpServer("one") as one, HttpServer("two") as two:
        yield one, two


def endpoints(*pods, name="app"):
    return [d.service(name), [d.endpoint_slice(name, each.port, suffix=f"-{each.name}") for each in pods]]


def spread(site, path="/", count=30, **options):
    with site.connect() as connection:
        return [exchange(connection, HOST, path, **options).fate for _ in range(count)]


def hashing(*policies):
    return {"strategy": "RequestHash", "requestHashPolicies": list(policies)}


def test_round_robin_takes_turns_and_random_does_not(site, pods):
    site.serve(
        endpoints(*pods), root(to("app"), to("app", "/random", loadBalancerPolicy={"strategy": "Random"}))
    )
    turns, drawn = spread(site), spread(site, "/random")
    assert turns == turns[:2] * 15
    assert set(turns) == set(drawn) == {"one", "two"}
    assert drawn != drawn[:2] * 15


def test_least_request_avoids_a_busy_endpoint(site, pods, silent):
    for pod in pods:
        pod.behaviour = lambda request: Reply() if request.path == "/" else silent(request)
    site.serve(endpoints(*pods), root(to("app", loadBalancerPolicy={"strategy": "WeightedLeastRequest"})))
    with site.connect() as connection:
        connection.sendall(f"GET /slow HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
        busy = eventually(lambda: next((pod.name for pod in pods if pod.requests), None))
        assert spread(site, count=300).count(busy) < 120  # A quarter is expected, and half by chance.


def test_a_cookie_keeps_a_client_on_its_endpoint(site, pods):
    site.serve(endpoints(*pods), root(to("app", loadBalancerPolicy={"strategy": "Cookie"})))
    first = site.get()
    cookie = first.headers["set-cookie"].partition(";")[0]
    assert cookie.startswith("X-Contour-Session-Affinity=")
    assert set(spread(site, headers={"cookie": cookie})) == {first.fate}


def test_request_hashing(site, pods):
    by_header, by_query = (
        {"headerHashOptions": {"headerName": "X-User"}},
        {"queryParameterHashOptions": {"parameterName": "Q"}},
    )
    site.serve(
        endpoints(*pods),
        root(
            to("app", "/both", loadBalancerPolicy=hashing(by_header, by_query)),
            to("app", "/terminal", loadBalancerPolicy=hashing(by_header | {"terminal": True}, by_query)),
            to("app", "/address", loadBalancerPolicy=hashing({"hashSourceIP": True})),
        ),
    )

    def over_queries(path):
        return [site.get(path=f"{path}?q={n}", headers={"x-user": "a"}).fate for n in range(30)]

    assert over_queries("/both") == over_queries("/both")
    assert [len(set(over_queries(path))) for path in ("/both", "/terminal", "/address")] == [2, 1, 1]
    assert len({site.get(path="/terminal", headers={"x-user": str(n)}).fate for n in range(30)}) == 2


def test_what_cannot_be_hashed_is_skipped_with_a_warning(site):
    nameless = {"queryParameterHashOptions": {"parameterName": ""}}, {"headerHashOptions": {}}, {}
    site.serve(root(to("a", loadBalancerPolicy=hashing(*nameless))))
    assert (site.get().fate, set(reasons(site, kind="warnings"))) == ("a", {"SpecError/IgnoredField"})


def test_a_new_endpoint_starts_slowly(site, pods):
    policies = {"/slow": {}, "/floor": {"minWeightPercent": 100}, "/steep": {"aggression": "1000"}}
    routes = [
        to(service("app", slowStartPolicy={"window": "1h", "minWeightPercent": 0} | policy), path)
        for path, policy in policies.items()
    ]
    site.serve(endpoints(pods[0]), root(*routes))
    time.sleep(2)  # Within the window, an endpoint's share goes by its age.
    site.put(endpoints(*pods))
    slow, floor, steep = (spread(site, path, 50).count("two") for path in policies)
    assert slow < 23 <= min(floor, steep)


def test_health_checks(site, pods, silent):
    one, two = pods
    one.behaviour = lambda request: Reply(202 if request.path == "/ready" else 200)
    check = {
        "path": "/ready",
        "host": "check.internal",
        "expectedStatuses": [{"start": 201, "end": 205}],
        **QUICK,
    }
    site.serve(endpoints(*pods), root(to("app", healthCheckPolicy=check)))
    assert set(spread(site)) == {"one"}
    assert (two.requests[0].path, two.requests[0].headers["host"]) == ("/ready", "check.internal")

    site.put(root(to("app", healthCheckPolicy=check | {"timeoutSeconds": 1})))
    one.behaviour, two.behaviour = (
        lambda request: Reply() if request.path == "/" else silent(request),
        one.behaviour,
    )
    eventually(lambda: set(spread(site, count=4)) == {"two"})


def test_the_thresholds_of_a_health_check(site, pods):
    app, _ = pods
    checks = {
        "/quick": QUICK,
        "/stays-in": QUICK | {"unhealthyThresholdCount": 1000},
        "/stays-out": QUICK | {"healthyThresholdCount": 1000},
    }
    routes = [
        to("app", path, healthCheckPolicy={"path": "/check", **check}) for path, check in checks.items()
    ]
    site.serve(endpoints(app), root(*routes))
    assert site.fates(*checks) == ["one"] * 3
    app.behaviour = lambda request: None if request.path == "/check" else Reply()
    eventually(lambda: site.fates(*checks) == [503, "one", 503])
    app.behaviour, seen = lambda _: Reply(), len(app.requests)
    eventually(lambda: sum(each.path == "/check" for each in app.requests[seen:]) >= 6)
    eventually(lambda: site.fates(*checks) == ["one", "one", 503])


def with_health_port(name, port, health_port):
    ports = [{"name": "web", "port": 80}, {"name": "health", "port": 81}]
    endpoint_slice = d.endpoint_slice(name, port)
    endpoint_slice["ports"].append({"name": "health", "port": health_port})
    return [d.service(name, *ports), endpoint_slice]


def test_a_health_port_and_no_healthy_endpoint(site, pods):
    app, health = pods
    checked = to(service("app", healthPort=81), healthCheckPolicy={"path": "/", **QUICK})
    site.serve(with_health_port("app", app.port, health.port), root(checked))
    assert site.get().fate == "one"
    assert health.requests[0].headers["host"] == "contour-envoy-healthcheck"
    health.behaviour = lambda _: Reply(500)
    eventually(lambda: site.get().status == 503)


def largest_lead(fates):
    return max(map(abs, itertools.accumulate({"a": 1, "b": -1}[each] for each in fates)))


def stream_fates(site, count):
    fates = []
    for _ in range(count):
        with contextlib.suppress(OSError), site.connect(443, tls=True, sni=HOST) as connection:
            fates.append(stream_fate(connection))
    return fates


def test_balancing_and_health_checks_of_a_tcp_proxy(site):
    echoes = [d.endpoint_slice("app", site.echo_port(name), suffix=f"-{name}") for name in "ab"]
    tcp = {"services": [service("app")], "loadBalancerPolicy": {"strategy": "Cookie"}}
    site.serve(d.service("app"), echoes, secure(tcpproxy=tcp))
    assert largest_lead(stream_fates(site, 20)) <= 2  # Each of Envoy's two workers takes its own turns.
    assert reasons(site, kind="warnings") == ["TCPProxyError/IgnoredField"]
    site.put(secure(tcpproxy=tcp | {"loadBalancerPolicy": {"strategy": "Random"}}))
    assert largest_lead(stream_fates(site, 100)) > 2

    with refusing_port() as port:
        site.put(
            d.endpoint_slice("app", port, suffix="-b"), secure(tcpproxy=tcp | {"healthCheckPolicy": QUICK})
        )
        assert stream_fates(site, 6) == ["a"] * 6
        checked = {"services": [service("split", healthPort=81)], "healthCheckPolicy": QUICK}
        site.put(with_health_port("split", site.echo_port("a"), port), secure(tcpproxy=checked))
        assert not any(stream_fates(site, 2))


def test_a_tcp_check_gives_up_on_an_endpoint_that_accepts_no_more():
    def checked(name, seconds):
        tcp = {"services": [service("app")], "healthCheckPolicy": QUICK | {"timeoutSeconds": seconds}}
        return root(name=name, fqdn=f"{name}.org", tls={"passthrough": True}, tcpproxy=tcp)

    def is_turned_away(name):
        with live.connect(443) as connection, pytest.raises(OSError) as failure:
            connection.settimeout(1)
            client_context().wrap_socket(connection, server_hostname=f"{name}.org")
        return failure.type is not TimeoutError

    # It accepts nothing, so its backlog is full after the first few checks.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=3) as app,
        configured("timeouts: {connect-timeout: 1h}") as live,
    ):
        live.become(d.backend("app", app.getsockname()[1]), checked("hasty", 1), checked("patient", 1000))
        eventually(lambda: is_turned_away("hasty"))
        assert [is_turned_away("patient") for _ in range(3)] == [False] * 3
