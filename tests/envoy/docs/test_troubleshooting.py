"""Each cause in the table of failed requests gives the status and the flag that the table says."""

import re
import threading

from tests.support.docs import DOCS
from tests.support.documents import backend, backend_ref, document, gateway, route, rule, service
from tests.support.live import Live, eventually
from tests.support.servers import HttpServer, Reply, refusing_port


def policy(name):
    return [
        {
            "type": "ExtensionRef",
            "extensionRef": {"group": "isoline.dev", "kind": "RoutePolicy", "name": name},
        }
    ]


def test_the_access_log_shows_what_the_table_says(capfd):
    over, log = threading.Event(), []
    behaviours = {"/hangs-up": lambda: None, "/slow": lambda: over.wait(60) and None}
    limit = {"rateLimitPolicy": {"local": {"requests": 1, "unit": "hour"}}}
    asks = {"protocol": "HTTP", "backendRef": backend_ref("down"), "http": {}}
    rules = {
        "absent": rule("absent"),
        "closed": rule("app", filters=policy("absent")),
        "empty": rule("empty"),
        "down": rule("down"),
        "hangs-up": rule("app"),
        "slow": rule("app", timeouts={"request": "50ms"}),
        "limited": rule("app", filters=policy("limit")),
        "guarded": rule("app", filters=[{"type": "ExternalAuth", "externalAuth": asks}]),
    }
    with (
        HttpServer("app", lambda request: behaviours.get(request.path, Reply)()) as app,
        refusing_port() as down,
        Live(render={"access_log": True}) as live,
    ):
        live.become(
            gateway(),
            [backend("app", app.port), backend("down", down), service("empty")],
            document("isoline.dev/v1alpha1", "RoutePolicy", "limit", spec=limit),
            route("all", *(each | rule(prefix=f"/{name}") for name, each in rules.items())),
        )
        assert live.get(path="/limited/first").status == 200
        paths = ["nowhere", *rules]
        for path in paths:
            live.get(path=f"/{path}")
        over.set()
        eventually(lambda: log.append(capfd.readouterr().out) or "".join(log).count("\n") > len(paths))
    logged = [re.search(rf'"GET /{path} HTTP/1.1" (\d+) (\S+)', "".join(log)).groups() for path in paths]
    assert logged == re.findall(r"^\| (\d+) \| `(\S+)` \|", (DOCS / "troubleshooting.md").read_text(), re.M)
