"""Tracing, the access-log service and the rate-limit service, against gRPC servers."""

import pytest

from tests.support.collectors import Collector
from tests.support.configured import compiling, configured
from tests.support.documents import backend, document, gateway, gateway_api, listener, route, rule
from tests.support.edge import APP, serving
from tests.support.ingress import extension_service, simple_proxy
from tests.support.live import eventually
from tests.support.rate_limits import RateLimitServer
from tests.support.servers import refusing_port, stream_fate
from tests.support.world import World

TRACE = "0af7651916cd43dd8448eb211c80319c"
PARAMETERS = {"group": "isoline.dev", "kind": "GatewayParameters"}
CONFIG = """
accessLogService: {extensionService: default/shared, logName: file}
tracing:
  extensionService: default/shared
  customTags: [{tagName: zone, literal: north}, {tagName: tier, requestHeaderName: x-tier}]
"""


def extension(name, port):
    return backend(name, port), extension_service(name, name, timeoutPolicy={"response": "20s"})


def parameters(name, **spec):
    return document("isoline.dev/v1alpha1", "GatewayParameters", name, spec=spec)


def gateway_with(name, *listeners, **spec):
    own = {"parametersRef": PARAMETERS | {"name": name}}
    return gateway(*listeners, name=name, infrastructure=own), parameters(name, **spec)


def paths(collector):
    return {(log, entry.request.path) for log, entry in collector.requests}


def spans_of(collector, path):
    """The spans of clients' requests, without those of the tries at a backend."""
    incoming = (span for span in collector.spans if "http.method" in span[2])
    return [span for span in incoming if span[2]["http.url"].endswith(path)]


def test_a_gateway_has_its_own_services_or_else_the_configured_ones():
    with Collector() as own, Collector() as shared, configured(CONFIG) as live:
        live.become(
            [extension("own", own.port), extension("shared", shared.port), live.backends("app")],
            gateway_with(
                "special",
                listener(port=81),
                listener("tcp", 82, "TCP"),
                tracingPolicy={
                    "extensionService": "own",
                    "serviceName": "shop",
                    "tags": [{"name": "a", "literal": "b"}],
                },
                accessLogPolicy={"extensionService": "own", "requestHeaders": ["x-tier"]},
            ),
            gateway(),
            route("web", rule("app"), parentRefs=[{"name": "special"}, {"name": "gateway"}]),
            route("stream", rule("app"), kind="TCPRoute", parentRefs=[{"name": "special"}]),
        )
        headers = {"x-tier": "gold", "traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}
        for port in 80, 81:
            assert TRACE in live.get(APP, f"/{port}", port, headers=headers).seen["headers"]["traceparent"]
        with live.connect(82) as connection:
            assert stream_fate(connection) == "app"

        eventually(lambda: own.requests and shared.requests, "the logs")
        assert (paths(own), paths(shared)) == ({("isoline", "/81")}, {("file", "/80")})
        assert own.requests[0][1].request.request_headers == {"x-tier": "gold"}
        eventually(lambda: any(each.connection_properties.received_bytes == 4 for _, each in own.connections))

        ((service, trace, attributes),) = eventually(lambda: spans_of(own, "/81"), "the spans")
        assert (service, trace, attributes["a"]) == ("shop", TRACE, "b")
        ((service, trace, attributes),) = eventually(lambda: spans_of(shared, "/80"), "the spans")
        assert (service, trace, attributes["zone"], attributes["tier"]) == ("contour", TRACE, "north", "gold")
        assert not spans_of(own, "/80") + spans_of(shared, "/81")


def test_a_service_will_do_in_place_of_an_extension_service():
    server = {"service": {"name": "own", "port": 80}}
    with Collector() as collector, configured("") as live:
        edge = gateway_with("gateway", tracingPolicy=server, accessLogPolicy=server)
        live.become(edge, live.backends("app"), route("web", rule("app")))
        assert live.get(APP).fate == "app"
        assert live.findings("GatewayParameters/gateway") == [
            f"error: spec.{policy}.service.name: Service/default/own does not exist"
            for policy in ("tracingPolicy", "accessLogPolicy")
        ]
        live.put(backend("own", collector.port))
        eventually(lambda: live.get(APP, "/cart") and spans_of(collector, "/cart"), "a span", pause=0.2)
        eventually(lambda: ("isoline", "/cart") in paths(collector), "the log")


def test_no_span_has_the_query():
    with Collector() as collector, configured(CONFIG) as live:
        live.become(
            gateway(), extension("shared", collector.port), live.backends("app"), route("web", rule("app"))
        )
        for where in "/cart", "/" + "a" * 300:
            assert live.get(APP, f"{where}?access_token=hunter2").fate == "app"
        eventually(lambda: len(collector.spans) == 4, "two spans for each request")
        urls = {attributes["http.url"] for _, _, attributes in collector.spans if "http.url" in attributes}
        assert urls == {f"http://{APP}/cart", f"http://{APP}/{'a' * 255}"}
        assert "hunter2" not in repr(collector.spans)


@pytest.mark.parametrize(("samples", "traced"), [(0, ["00", "00", "00"]), (1_000_000, ["01", "01", "00"])])
def test_a_request_is_traced_if_it_is_in_the_sample_and_its_caller_agrees(samples, traced):
    callers = [{}, *({"traceparent": f"00-{TRACE}-b7ad6b7169203331-{flags}"} for flags in ("01", "00"))]
    with Collector() as collector, configured("") as live:
        live.become(
            [extension("own", collector.port), live.backends("app"), route("web", rule("app"))],
            gateway_with("gateway", tracingPolicy={"extensionService": "own", "samplesPerMillion": samples}),
        )
        assert [live.get(APP, headers=each).seen["headers"]["traceparent"][-2:] for each in callers] == traced


def test_requests_are_served_while_a_collector_is_absent_or_down():
    with refusing_port() as port, serving(CONFIG) as live:
        assert "traceparent" not in live.get(APP).seen["headers"]
        live.put(extension("shared", port))
        eventually(lambda: "traceparent" in live.get(APP).seen["headers"])


def test_a_class_sets_the_services_of_its_gateways_and_a_missing_one_is_reported():
    reference = PARAMETERS | {"name": "class", "namespace": "ops"}
    world = World(
        gateway_api(
            "GatewayClass",
            "isoline",
            controllerName="isoline.dev/gateway-controller",
            parametersRef=reference,
        ),
        parameters("ops/class", accessLogPolicy={"extensionService": "logs", "logName": "class"}),
        [gateway(), extension("shared", 1)],
        **compiling(CONFIG),
    )
    assert world.findings("GatewayParameters/ops/class") == [
        "error: spec.accessLogPolicy.extensionService: ExtensionService/ops/logs does not exist"
    ]
    world.put(backend("ops/logs", 1), extension_service("ops/logs", "logs"))
    ((_, telemetry),) = world.model.telemetry.items()
    assert (telemetry.access_log[1].name, telemetry.tracing[1].service_name) == ("class", "contour")
    assert world.findings("GatewayParameters/ops/class") == []


def test_the_default_gateways_rate_limit_service_replaces_the_configured_one():
    config = "rateLimitService: {extensionService: default/shared, domain: file}"
    limit = {"global": {"descriptors": [{"entries": [{"genericKey": {"value": "site"}}]}]}}
    site = simple_proxy("web", APP, {"/": "app"}, rateLimitPolicy=limit)
    descriptors = [[("generic_key", "site")]]
    with RateLimitServer() as own, RateLimitServer() as shared, configured(config) as live:
        services = extension("own", own.port), extension("shared", shared.port)
        live.become(services, live.backends("app"), site, gateway(name="isoline"))
        assert [live.get(APP).fate for _ in range(2)] == ["app", 429]

        policy = {"extensionService": "own", "domain": "shop", "limitHeaders": True}
        live.put(gateway_with("isoline", rateLimitServicePolicy=policy))
        answer = live.get(APP)
        assert (answer.fate, answer.headers["x-ratelimit-remaining"]) == ("app", "0")
        assert live.get(APP).fate == 429
    assert (shared.requests, own.requests) == ([("file", descriptors)] * 2, [("shop", descriptors)] * 2)
