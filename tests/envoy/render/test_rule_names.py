"""A rule's name, in Envoy's access log and metrics."""

from tests.support.documents import gateway, route, rule
from tests.support.live import Live, eventually


def test_a_request_is_logged_and_counted_under_its_rule(capfd):
    log = []
    with Live(render={"access_log": True}) as live:
        live.become(gateway(), live.backends("app"), route("shop", rule("app", name="check.out")))
        assert live.get().fate == "app"
        eventually(
            lambda: log.append(capfd.readouterr().out) or "HTTPRoute/default/shop/check.out" in "".join(log)
        )
        metrics = live.admin("/stats/prometheus").splitlines()
        counted = [line for line in metrics if "upstream_rq_total" in line and "check_out" in line]
    assert [('"HTTPRoute/default/shop/check_out"' in line, line.split()[-1]) for line in counted] == [
        (True, "1")
    ]
