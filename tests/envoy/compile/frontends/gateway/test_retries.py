"""Time-outs, retries and retry budgets."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from isoline.render.settings import Timeouts
from tests.support.client import exchange
from tests.support.documents import backend, endpoint_slice, gateway, route, rule
from tests.support.features import traffic_policy
from tests.support.httpproxy import root, to
from tests.support.live import DEADLINE, Live, eventually
from tests.support.servers import HttpServer, Reply, refusing_port

HANG, HANG_UP = "hang", "hang up"


@pytest.fixture
def server():
    """Answers with each step of its `script` in turn, and then with 200."""

    def follow_script(_):
        step = running.script.pop(0) if running.script else 200
        if step == HANG:
            running.release.wait(DEADLINE)
        return None if step == HANG_UP else Reply(200 if step == HANG else step)

    with HttpServer("app", follow_script) as running:
        running.script, running.release = [], threading.Event()
        yield running
        running.release.set()


def serve(live, server, *more, **fields):
    live.become(gateway(), backend("app", server.port), route("app", rule("app", **fields)), *more)


@pytest.mark.parametrize(
    "fields",
    [
        {"timeouts": {"request": "50ms"}},
        {"timeouts": {"request": "0s", "backendRequest": "50ms"}},
        {"timeouts": {"request": "1h", "backendRequest": "50ms"}, "retry": {"attempts": 1}},
        {"timeouts": {"backendRequest": "50ms"}, "retry": {"attempts": 0}},
        {"timeouts": {"request": "100ms", "backendRequest": "50ms"}, "retry": {"attempts": 1000}},
    ],
    ids=str,
)
def test_a_silent_backend_times_out(live, server, fields):
    server.script = [HANG] * 1001
    serve(live, server, **fields)
    assert live.get().status == 504


def test_a_timeout_of_zero_is_none(live, server):
    server.script = [HANG]
    serve(live, server, timeouts={"request": "0s", "backendRequest": "0s"})
    threading.Timer(0.1, server.release.set).start()
    assert live.get().fate == "app"


@pytest.mark.parametrize(
    ("retry", "script", "fate", "tries"),
    [
        (None, [503], 503, 1),
        ({"codes": [500], "attempts": 0}, [500], 500, 1),
        ({"attempts": 0}, [HANG_UP], 503, 1),
        ({"codes": [500, 429], "attempts": 2}, [500, 429], "app", 3),
        ({"codes": [500, 502], "attempts": 1}, [500, 502], 502, 2),
        ({"codes": [500], "attempts": 3}, [503], 503, 1),
        ({"codes": [500], "backoff": "10ms"}, [500], "app", 2),
        ({}, [HANG_UP], 503, 1),
        (None, [HANG_UP], 503, 1),
        ({"codes": [503]}, [HANG_UP], 503, 1),
    ],
    ids=str,
)
def test_when_a_post_is_tried_again(live, server, retry, script, fate, tries):
    server.script = list(script)
    serve(live, server, retry=retry)
    assert live.get(method="POST", body=b"text").fate == fate
    assert [request.body for request in server.requests] == [b"text"] * tries


def test_a_try_that_times_out_is_tried_again(live, server):
    server.script = [HANG]
    serve(live, server, retry={"attempts": 50}, timeouts={"backendRequest": "200ms"})
    assert live.get().fate == "app"


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_refused_connection_is_tried_on_another_endpoint(live, server, method):
    with refusing_port() as port:
        serve(live, server, endpoint_slice("app", port, suffix="-dead"), retry={"attempts": 1})
        assert {live.get(method=method).fate for _ in range(6)} == {"app"}


@pytest.mark.parametrize("step", [HANG_UP, HANG])
@pytest.mark.parametrize("by_method", [False, True])
@pytest.mark.parametrize(
    ("method", "repeats"), [("GET", True), ("PUT", True), ("POST", False), ("PATCH", False)]
)
def test_a_request_that_arrived_is_repeated_only_if_idempotent(
    live, server, step, by_method, method, repeats
):
    server.script = [step]
    matches = [{"method": method} if by_method else {}]
    serve(live, server, matches=matches, retry={"attempts": 50}, timeouts={"backendRequest": "500ms"})
    assert (live.get(method=method, body=b"text").fate == "app") == repeats
    assert (len(server.requests) > 1) == repeats


@pytest.mark.parametrize("api", ["HTTPRoute", "wildcard HTTPRoute", "HTTPProxy"])
@pytest.mark.parametrize(
    ("method", "script", "fate", "tries"),
    [
        ("GET", [HANG_UP], "app", 2),
        ("DELETE", [HANG_UP], "app", 2),
        ("GET", [HANG_UP, HANG_UP], 503, 2),
        ("GET", [503], 503, 1),
        ("POST", [HANG_UP], 503, 1),
    ],
    ids=str,
)
def test_a_reused_connection_that_the_backend_closes(live, server, api, method, script, fate, tries):
    site = {
        "HTTPRoute": route("app", rule("app"), hostnames=["example.com"]),
        "wildcard HTTPRoute": route("app", rule("app")),
        "HTTPProxy": root(to("app")),
    }
    live.become(gateway(), backend("app", server.port), site[api])
    server.script = [200, *script]
    with live.connect() as connection:
        assert exchange(connection, "example.com").fate == "app"
        assert exchange(connection, "example.com", method=method).fate == fate
    assert len(server.requests) == 1 + tries


def test_a_body_that_outgrows_the_buffer_between_tries_gets_503(live):
    with refusing_port() as port:
        waiting = rule("big", retry={"attempts": 20, "backoff": "1s"})
        live.become(gateway(), backend("big", port), route("app", waiting))
        with live.connect() as connection:
            head = b"PUT / HTTP/1.1\r\nhost: example.com\r\ncontent-length: 9000000\r\n\r\n"
            connection.sendall(head)
            eventually(lambda: re.search(r"upstream_rq_retry: [1-9]", live.admin("/stats?filter=big")))
            connection.sendall(bytes(2**20 + 1))
            assert connection.recv(4096).startswith(b"HTTP/1.1 503")


def test_a_closed_connection_does_not_move_a_session(live, server):
    with HttpServer("other") as other:
        serve(
            live,
            server,
            endpoint_slice("app", other.port, suffix="-2"),
            sessionPersistence={"sessionName": "s"},
        )
        first = next(each for each in (live.get() for _ in range(40)) if each.fate == "app")
        cookie = {"cookie": first.headers["set-cookie"].partition(";")[0]}
        for _ in range(6):
            server.script = [HANG_UP]
            assert live.get(headers=cookie).fate != "other"


@pytest.mark.parametrize("hostnames", [["example.com"], []], ids=str)
def test_silence_ends_only_requests_that_have_no_time_limit_of_their_own(hostnames):
    def slowly(request):
        is_first = [each.path for each in app.requests].count(request.path) == 1
        time.sleep(3 if request.path == "/tries" and is_first else 1.2)
        return Reply()

    rules = {
        "/whole": {"timeouts": {"request": "299s"}},
        "/one": {"timeouts": {"backendRequest": "20s"}},
        "/tries": {"timeouts": {"backendRequest": "2s"}, "retry": {"attempts": 2}},
        "/never": {"timeouts": {"request": "0s"}},
        "/usual": {},
    }
    with HttpServer("app", slowly) as app, Live(render={"timeouts": Timeouts(stream_idle=0.5)}) as live:
        site = route("app", *(rule("app", path, **each) for path, each in rules.items()), hostnames=hostnames)
        live.become(gateway(), backend("app", app.port), site)
        with ThreadPoolExecutor(len(rules)) as clients:
            assert list(clients.map(lambda path: live.get(path=path).fate, rules)) == [*["app"] * 4, 504]


def test_a_client_cannot_ask_for_retries(live, server):
    server.script = [500]
    serve(live, server)
    assert live.get(headers={"x-envoy-retry-on": "5xx", "x-envoy-max-retries": "3"}).fate == 500


@pytest.mark.parametrize(("minimum", "retried"), [(2, 2), (None, 6)])
def test_a_budget_limits_the_retries_under_way(live, server, minimum, retried):
    limit = {"budget": {"percent": 0}, "minRetryRate": {"count": minimum, "interval": "1s"}}
    serve(live, server, [traffic_policy(retryConstraint=limit)] if minimum else [], retry={"codes": [500]})
    with ThreadPoolExecutor(6) as clients:
        answers = []
        for _ in range(6):
            server.script = [500, HANG]
            answers.append(clients.submit(live.get))
            eventually(lambda: not server.script or answers[-1].done())
        server.release.set()
    assert [each.result().fate for each in answers] == ["app"] * retried + [500] * (6 - retried)
