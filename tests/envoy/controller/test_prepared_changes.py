"""A new route is compiled while the policies are listed. Its cluster may warm, but it must not serve."""

import pytest

from tests.support.api_server import in_event_loop, refuse, until
from tests.support.documents import backend, document, endpoint_slice, gateway, route, rule
from tests.support.features import tls_policy
from tests.support.pki import Certificate
from tests.support.pod_envoy import eventually_off_loop
from tests.support.replicas import ask, fleet
from tests.support.servers import HttpServer, free_ports

STUCK_POLICY_WATCH = """
from isoline.controller.ingest import ordering
from isoline.kube.watch import Watch
ordering.LOOKUP_SECONDS = {seconds}
apply = Watch._apply
Watch._apply = lambda watch, *event: watch.resource.kind == "BackendTLSPolicy" or apply(watch, *event)
"""


@pytest.mark.parametrize("endpoints_go_ahead", [False, True])
@in_event_loop
async def test_a_route_serves_only_with_the_policy_that_was_written_before_it(tmp_path, endpoints_go_ahead):
    authority = Certificate("authority")
    trust = document("v1", "ConfigMap", "ca", data={"ca.crt": authority.pem})
    with HttpServer("app", certificate=authority.issue("app.internal")) as app:
        async with fleet(tmp_path) as f:
            f.apply(gateway(), trust, backend("app", app.port), backend("other", 8001))
            f.apply(route("other", rule("other", prefix="/other")))
            prelude = STUCK_POLICY_WATCH.format(seconds=0.1 if endpoints_go_ahead else 60)
            replica = await f.start_replica(free_ports(80), prelude)
            f.set_roster("envoy")
            envoy = await f.start_envoy("envoy", replica)
            await f.becomes("HTTPRoute/other", "Ready")

            usual, before = f.server.intercept, len(f.server.requests)
            f.server.intercept = lambda request: refuse(500) if "limit" in request.query else usual(request)
            f.apply(tls_policy(), route("web", rule("app")))
            await until(lambda: any("limit" in each.query for each in f.server.requests[before:]))
            if endpoints_go_ahead:
                f.apply(endpoint_slice("other", 8002))
            warm = "127.0.0.1:8002" if endpoints_go_ahead else f"127.0.0.1:{app.port}"
            await eventually_off_loop(lambda: warm in envoy.admin("/clusters"))
            assert (await ask(replica, "/")).status == 404
            assert f.ready("HTTPRoute/web") == {}

            f.server.intercept = usual
            await f.becomes("HTTPRoute/web", "Ready")
            assert (await ask(replica, "/")).status == 200
            assert app.server_names == ["app.internal"]
