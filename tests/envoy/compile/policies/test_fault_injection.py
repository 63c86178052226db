"""Delays and aborts, as clients see them."""

import time

import pytest

from isoline.render.settings import Timeouts
from tests.support.documents import gateway, route, rule
from tests.support.live import Live
from tests.support.policies import addresses, policy, ruled
from tests.support.servers import grpc_channel, grpc_fate


def abort(status=503, percentage=100):
    return {"abort": {"status": status, "percentage": percentage}}


def delay(duration="300ms", percentage=100):
    return {"delay": {"duration": duration, "percentage": percentage}}


def serve(live, fault, **more):
    web = route("web", ruled("app"), rule("app", prefix="/plain"))
    live.become(gateway(), live.backends("app"), web, policy(faultInjectionPolicy=fault, **more))


@pytest.mark.parametrize(("fault", "fate"), [(delay(), "app"), (delay() | abort(418), 418)])
def test_a_delay_comes_before_the_answer(live, fault, fate):
    serve(live, fault)
    start = time.monotonic()
    assert live.get().fate == fate
    assert time.monotonic() - start >= 0.29


def test_a_delay_spends_none_of_the_rules_time():
    with Live(render={"timeouts": Timeouts(stream_idle=1)}) as live:
        web = route("web", ruled("app", timeouts={"request": "1s"}))
        live.become(gateway(), live.backends("app"), web, policy(faultInjectionPolicy=delay("2500ms")))
        assert live.get().fate == "app"


def test_a_rule_without_the_policy_is_unaffected(live):
    serve(live, delay("1h") | abort())
    assert live.get(path="/plain").fate == "app"


@pytest.mark.parametrize(("percentage", "fates"), [(0, {"app"}), (50, {"app", 503}), (100, {503})])
def test_an_abort_takes_its_share(live, percentage, fates):
    serve(live, abort(503, percentage))
    assert {live.get().fate for _ in range(40)} == fates


@pytest.mark.parametrize(
    ("status", "code"), [(503, "UNAVAILABLE"), (403, "PERMISSION_DENIED"), (500, "UNKNOWN")]
)
def test_a_grpc_client_gets_the_matching_code(live, status, code):
    calls = route("calls", ruled("app"), kind="GRPCRoute")
    live.become(gateway(), live.backends("app"), calls, policy(faultInjectionPolicy=abort(status)))
    with grpc_channel(live) as channel:
        assert grpc_fate(channel, "/shop.Cart/Add") == code


@pytest.mark.parametrize(("percentage", "fate"), [(0, "app"), (100, 503)])
def test_headers_do_not_steer_it(live, percentage, fate):
    serve(live, abort(503, percentage))
    headers = {
        "x-envoy-fault-abort-request": "418",
        "x-envoy-fault-abort-request-percentage": str(100 - percentage),
        "x-envoy-fault-delay-request": "3600000",
        "x-envoy-downstream-service-cluster": "chosen-by-client",
    }
    assert live.get(headers=headers).fate == fate
    assert live.get(path="/plain", headers=headers).fate == "app"
    assert "chosen-by-client" not in live.admin("/stats")


def test_protections_come_first(live):
    serve(live, abort(), ipDenyPolicy=addresses("127.0.0.0/8"))
    assert live.get().fate == 403


@pytest.mark.parametrize("fault", [{}, delay("0s"), abort(200), abort(503, 101)])
def test_a_bad_policy_closes_only_its_rule(live, fault):
    serve(live, fault)
    assert (live.get().fate, live.get(path="/plain").fate) == (500, "app")
