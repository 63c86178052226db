"""The shipped alerts and dashboard, and a real controller and Envoy that have something to report."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import yaml

from tests.envoy.controller.test_ready import BAD_REGEX, UNCHECKED_REGEXES
from tests.support.documents import backend, gateway, https, listener, route, rule
from tests.support.pki import Certificate
from tests.support.replicas import ask, fleet
from tests.support.servers import HttpServer, Reply, free_ports

FOLDER = Path(__file__).parents[2] / "deploy/monitoring"
ALERTS = {
    each["alert"]: each
    for group in yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"]
    for each in group["rules"]
}
DASHBOARD = json.loads((FOLDER / "dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]

MISTAKEN_ROUTE = route("mistaken", rule("absent", "/absent"))
REFUSED_ROUTE = route("refused", rule("shop", matches=BAD_REGEX))


@asynccontextmanager
async def monitored(folder):
    """A healthy site. Its controller lets a bad regex through, so that Envoy has something to refuse."""
    with HttpServer("shop", lambda request: Reply(502 if request.path == "/broken" else 200)) as shop:
        async with fleet(folder) as f:
            f.apply(
                gateway(listener(), https()),
                Certificate("example.com").secret(),
                backend("shop", shop.port),
                route("web", rule("shop", name="home")),
            )
            f.replica = await f.start_replica(free_ports(80, 443), UNCHECKED_REGEXES)
            f.envoy = await f.start_envoy("envoy", f.replica)
            await f.becomes("HTTPRoute/web", "Ready")
            yield f


async def send_traffic(f):
    assert [(await ask(f.replica, path)).status for path in ("/", "/broken")] == [200, 502]
