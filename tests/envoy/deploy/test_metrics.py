"""What the alerts, the dashboard and the manual name is what the controller and Envoy export."""

import asyncio
import datetime
import re
from collections import Counter, defaultdict

import pytest
from prometheus_client.parser import text_string_to_metric_families

from isoline.controller.observe.metrics import ModelMetrics
from isoline.render.settings import RouteMetrics
from tests.support.api_server import in_event_loop
from tests.support.docs import DOCS
from tests.support.documents import gateway, https, listener, route, rule, service
from tests.support.live import Live
from tests.support.monitoring import ALERTS, DASHBOARD, TARGETS, monitored, send_traffic
from tests.support.pki import Certificate
from tests.support.pod_envoy import fetch
from tests.support.world import World

PAGE = (DOCS / "monitoring.md").read_text()
TARGET_LABELS = {"job", "instance"}


def samples(text):
    text = re.sub("(?m)^#.*", "", text)  # Knowing a counter's type, the parser would rename it.
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    found = {}

    @in_event_loop
    async def scrape():
        async with monitored(tmp_path_factory.mktemp("metrics")) as f:
            await send_traffic(f)
            port = f.envoy.port("isoline-metrics")
            found["controller"] = samples((await asyncio.to_thread(f.replica.get, "/metrics"))[1])
            found["envoy"] = samples(fetch(port, "/stats/prometheus")[1])
            found["all of envoy"] = samples(fetch(port, "/stats/prometheus?usedonly")[1])

    scrape()
    return found


@pytest.fixture(scope="module")
def labels_of(scraped):
    labels = defaultdict(set)
    for sample in scraped["controller"] + scraped["envoy"]:
        labels[sample.name] |= sample.labels.keys()
    return dict(labels)


def queries():
    yield from (f"{each['expr']} {each['annotations']}" for each in ALERTS.values())
    yield from (f"{each['expr']} {each.get('legendFormat', '')}" for each in TARGETS)
    yield from (each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query")


def test_every_metric_and_label_in_a_query_is_exported(labels_of):
    for query in queries():
        words = set(re.findall(r"\b(?:envoy|isoline|process)_\w+", query))
        words |= set(re.findall(r"(?:\$labels\.|\{\{|by \()(\w+)", query))
        metrics = words & labels_of.keys()
        assert metrics, query
        assert words - metrics <= TARGET_LABELS.union(*(labels_of[each] for each in metrics)), query


def test_the_manual_lists_each_alert_and_controller_metric_and_nothing_else(labels_of):
    families = {re.sub("_(bucket|count|sum)$", "", name) for name in labels_of}
    listed = set(re.findall(r"^\| `((?:isoline|envoy)_\w+)`", PAGE, re.MULTILINE))
    assert {name for name in families if name.startswith("isoline_")} <= listed <= families
    assert set(re.findall(r"^\| `(Isoline\w+)`", PAGE, re.MULTILINE)) == ALERTS.keys()


def test_a_backend_has_few_series_unless_all_are_asked_for(scraped):
    usual, full = (
        Counter(each.labels.get("envoy_cluster_name") for each in scraped[name])["default/shop/80/http"]
        for name in ("envoy", "all of envoy")
    )
    assert 0 < usual <= 40 < full
    assert {each.labels.get("isoline_gateway") for each in scraped["envoy"]} == {"default/gateway"}


@pytest.mark.parametrize(
    ("mode", "counted"),
    [
        ("none", {}),
        ("named", {"HTTPRoute/default/shop/pay": 1}),
        ("all", {"HTTPRoute/default/shop/pay": 1, "HTTPRoute/default/shop": 2}),
    ],
)
def test_routes_are_counted_as_configured_and_never_by_what_a_request_says(mode, counted):
    def by_route():
        found = samples(live.admin("/stats/prometheus?filter=^vhost.*upstream_rq_total"))
        return {each.labels["envoy_route"]: each.value for each in found}

    with Live(render={"route_metrics": RouteMetrics(mode)}) as live:
        rules = rule("app", "/pay", name="pay"), rule("app", "/a"), rule("app", "/b")
        live.become(gateway(), live.backends("app"), route("shop", *rules))
        for path in ("/pay/1", "/a/2", "/b/3"):
            assert live.get(f"{path[-1]}.example.com", path).fate == "app"
        live.put(route("shop", rule("app", "/new"), *rules))
        assert by_route() == counted


def counted(counter):
    counter.update()
    found = (sample for family in counter.collect() for sample in family.samples)
    return {tuple(sample.labels.values()): sample.value for sample in found if sample.value}


def test_invalid_objects_are_counted_until_they_are_mended_or_gone():
    world = World(gateway(), route("a", rule("shop")), route("b", rule("absent")))
    counter = ModelMetrics(world.model)
    assert counted(counter) == {("HTTPRoute",): 2}
    world.put(service("shop"))
    assert counted(counter) == {("HTTPRoute",): 1}
    world.delete("HTTPRoute/b")
    assert counted(counter) == {}


def test_the_certificates_in_use_that_expire_first_are_exported(monkeypatch):
    def days_left():
        now = datetime.datetime.now(datetime.UTC).timestamp()
        return {secret: round((expiry - now) / 86400) for (_, secret), expiry in counted(counter).items()}

    monkeypatch.setattr("isoline.controller.observe.metrics.MAX_CERTIFICATES", 2)
    secrets = [Certificate("a.test", days=days).secret(name) for days, name in enumerate("dabc", 1)]
    world = World(gateway(*(https(name, name, hostname=f"{name}.test") for name in "abc")), secrets)
    counter = ModelMetrics(world.model)
    assert days_left() == {"default/a": 2, "default/b": 3}
    world.put(Certificate("a.test", days=90).secret("a"))
    assert days_left() == {"default/b": 3, "default/c": 4}
    world.put(gateway(listener()))
    assert days_left() == {}
