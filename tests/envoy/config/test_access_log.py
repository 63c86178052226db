"""The access log on Envoy's standard output."""

import json
import re

import pytest

from isoline.api.isoline.log_format import NAMED_FIELDS, PLAIN_OPERATORS
from isoline.render.settings import LogSettings
from tests.support.client import exchange
from tests.support.documents import backend, document, gateway, listener
from tests.support.edge import APP, serving
from tests.support.live import Live, eventually
from tests.support.servers import HttpServer, Reply
from tests.support.world import World


@pytest.fixture
def logged(capfd):
    """The lines for these paths. Each starts with the status that it gets; the last must be logged."""

    def logged(config, *paths):
        chunks = []
        with (
            HttpServer("app", lambda request: Reply(int(request.path[1:4]))) as server,
            serving(config, backend("app", server.port), access_log=True) as live,
            live.connect() as connection,  # On one connection, the lines come in order.
        ):
            for each in paths:
                exchange(connection, APP, each, headers={"user-agent": 'a "b"'})
            last = paths[-1].partition("?")[0]
            eventually(
                lambda: chunks.append(capfd.readouterr().out) or re.search(f"{last}.*\n", "".join(chunks))
            )
        return "".join(chunks).splitlines()

    return logged


def test_the_default_is_envoys_line_and_then_the_rule(logged):
    (line,) = logged("", "/200")
    assert re.fullmatch(
        r'\[.*Z\] "GET /200 HTTP/1.1" 200 - 0 18 .* "example.com" "127.0.0.1:\d+" "Ingress/default/web.*"',
        line,
    )


@pytest.mark.parametrize("config", ["", "accesslog-format: json"])
def test_a_token_in_the_query_is_not_logged(logged, config):
    (line,) = logged(config, "/200?access_token=secret")
    assert "/200" in line
    assert "secret" not in line


def test_the_query_is_logged_on_request(logged):
    config = 'accesslog-format: json\njson-fields: ["path=%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%"]'
    (entry,) = map(json.loads, logged(config, "/200?page=2"))
    assert entry == {"path": "/200?page=2"}


def test_a_format_of_ones_own(logged):
    config = 'accesslog-format-string: "%REQ_WITHOUT_QUERY(:PATH)% 100%% %RESPONSE_CODE% %START_TIME(%Y)%"'
    (line,) = logged(config, "/200?token=secret")
    assert re.fullmatch(r"/200 100% 200 \d{4}", line)


def test_json_leaves_out_what_is_empty(logged):
    (entry,) = map(json.loads, logged("accesslog-format: json", "/200"))
    expected = {
        "authority": APP,
        "method": "GET",
        "path": "/200",
        "response_code": 200,
        "user_agent": 'a "b"',
    }
    assert expected.items() <= entry.items()
    assert "@timestamp" in entry
    assert not {"uber_trace_id", "requested_server_name", "grpc_status"} & entry.keys()


def test_json_with_every_known_field_and_one_of_ones_own(logged):
    fields = [*NAMED_FIELDS, *sorted(map(str.lower, PLAIN_OPERATORS)), "length=%RESP(content-length)%"]
    (entry,) = map(
        json.loads, logged(json.dumps({"accesslog-format": "json", "json-fields": fields}), "/200")
    )
    assert [entry[f"contour_config_{part}"] for part in ("kind", "namespace", "name")] == [
        "Ingress",
        "default",
        "web",
    ]
    assert (entry["length"], entry["upstream_request_attempt_count"]) == ("18", 1)


@pytest.mark.parametrize(("level", "lines"), [("error", ["/302", "/404", "/500"]), ("critical", ["/500"])])
def test_a_level_leaves_out_the_lower_statuses(logged, level, lines):
    config = f"accesslog-level: {level}\naccesslog-format-string: '%REQ(:PATH)%'"
    assert logged(config, "/200", "/302", "/404", "/500") == lines


def test_a_disabled_log_is_silent(capfd):
    with serving("accesslog-level: disabled", access_log=True) as live:
        assert live.get(APP).fate == "app"
    assert capfd.readouterr().out == ""  # Envoy flushes as it exits.


def formatted(name, port, **policy):
    named = {"parametersRef": {"group": "isoline.dev", "kind": "GatewayParameters", "name": name}}
    parameters = document("isoline.dev/v1alpha1", "GatewayParameters", name, spec={"logFormatPolicy": policy})
    return gateway(listener(port=port), name=name, infrastructure=named), parameters


def test_each_gateway_has_its_own_format_or_else_the_configured_one(capfd):
    with Live(render={"access_log": True, "log": LogSettings(text="usual %RESPONSE_CODE%\n")}) as live:
        live.become(
            gateway(),
            formatted("text", 81, text="own %RESPONSE_CODE% 100%%"),
            formatted("json", 82, jsonFields=["path", "tier=%REQ(x-tier)%"]),
        )
        for port in 80, 81, 82:
            live.get(APP, "/cart?token=1", port, headers={"x-tier": "gold"})
        lines = set()
        eventually(lambda: lines.update(capfd.readouterr().out.splitlines()) or len(lines) == 3)
    assert lines == {"usual 404", "own 404 100%", '{"path":"/cart","tier":"gold"}'}


@pytest.mark.parametrize(
    ("policy", "error"),
    [
        ({"text": "%NOPE%"}, "logFormatPolicy.text: has the unknown operator NOPE"),
        ({"text": "%START_TIME(%n)%"}, "has the wrong argument"),
        ({"text": "%START_TIME(%%-5n)%"}, "has the wrong argument"),
        ({"jsonFields": ["nope"]}, "logFormatPolicy.jsonFields[0]: must be a known field"),
        ({"text": "a", "jsonFields": ["path"]}, "must set only one of text and jsonFields"),
    ],
)
def test_a_format_that_envoy_would_refuse_is_an_error(policy, error):
    (finding,) = World(formatted("edge", 80, **policy)).findings("GatewayParameters/edge")
    assert error in finding
