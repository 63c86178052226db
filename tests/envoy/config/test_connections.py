"""Timeouts and limits, on both sides of Envoy."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import h2.connection
import h2.events
import pytest

from tests.support.client import exchange
from tests.support.documents import backend, service
from tests.support.edge import APP, raw, serve, serving, until_closed
from tests.support.live import DEADLINE, eventually
from tests.support.servers import HttpServer, Reply

UNFINISHED = b"POST / HTTP/1.1\r\nHost: example.com\r\nContent-Length: 2\r\n\r\n1"


def config_dump(live, resource):
    """For the settings whose effect takes minutes, or a network that loses packets, to show."""
    return json.loads(live.admin(f"/config_dump?resource={resource}"))["configs"]


def connection_manager(live):
    listeners = (each["active_state"]["listener"] for each in config_dump(live, "dynamic_listeners"))
    plain = next(each for each in listeners if each["name"].endswith("80"))
    chain = next(each for each in plain["filter_chains"] if each["name"] == "*")
    return plain, chain["filters"][0]["typed_config"]


def cluster(live):
    (found,) = config_dump(live, "dynamic_active_clusters")
    return found["cluster"]


def timeouts(live):
    _, manager = connection_manager(live)
    options = manager["common_http_protocol_options"]
    return [
        *(manager[f"{name}_timeout"] for name in ("request", "stream_idle", "delayed_close", "drain")),
        options["idle_timeout"],
        options.get("max_connection_duration"),
        cluster(live)["connect_timeout"],
    ]


def test_the_default_timeouts_and_buffers(usual):
    assert timeouts(serve(usual)) == ["0s", "300s", "1s", "5s", "60s", None, "2s"]
    listener, _ = connection_manager(usual)
    assert listener["per_connection_buffer_limit_bytes"] == 1 << 16


def test_envoy_takes_the_settings_that_no_single_request_shows():
    config = """
    timeouts:
      stream-idle-timeout: infinity
      connection-idle-timeout: infinity
      delayed-close-timeout: 3s
      connection-shutdown-grace-period: 1m30s
      connect-timeout: 500ms
    listener:
      connection-balancer: exact
      per-connection-buffer-limit-bytes: 32768
      max-connections-to-accept-per-socket-event: 2
      max-requests-per-io-cycle: 3
      socket-options: {tos: 64}
    cluster: {per-connection-buffer-limit-bytes: 131072, dns-lookup-family: all}
    """
    with serving(config) as live:
        assert live.get(APP).fate == "app"
        assert timeouts(live) == ["0s", "0s", "3s", "90s", "0s", None, "0.500s"]
        listener, _ = connection_manager(live)
        assert listener["connection_balance_config"] == {"exact_balance": {}}
        assert listener["per_connection_buffer_limit_bytes"] == 32768
        assert listener["max_connections_to_accept_per_socket_event"] == 2
        assert "64" in [each["int_value"] for each in listener["socket_options"]]
        assert (
            json.loads(live.admin("/runtime"))["entries"]["http.max_requests_per_io_cycle"]["final_value"]
            == "3"
        )
        assert cluster(live)["per_connection_buffer_limit_bytes"] == 131072
        serve(live, service("app", type="ExternalName", externalName="localhost"))
        eventually(lambda: len(config_dump(live, "dynamic_active_clusters")) == 1)
        assert cluster(live)["dns_lookup_family"] == "ALL"


@pytest.mark.parametrize("key", ["request-timeout", "stream-idle-timeout"])
def test_a_request_that_never_ends_times_out(key):
    with serving(f"timeouts: {{{key}: 200ms}}") as live:
        assert raw(live, UNFINISHED).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("key", ["connection-idle-timeout", "max-connection-duration"])
def test_a_quiet_connection_is_closed(key):
    with serving(f"timeouts: {{{key}: 200ms, connection-shutdown-grace-period: 1ms}}") as live:
        assert raw(live, b"") == b""


def test_a_client_connection_ends_after_so_many_requests():
    with serving("listener: {max-requests-per-connection: 2}") as live, live.connect() as connection:
        assert [exchange(connection, APP).headers.get("connection") for _ in range(2)] == [None, "close"]


def test_a_backend_connection_ends_after_so_many_requests():
    threads = set()  # The server has one for each connection.
    with (
        HttpServer("app", lambda _: threads.add(threading.current_thread()) or Reply()) as server,
        serving("cluster: {max-requests-per-connection: 2}", backend("app", server.port)) as live,
        live.connect() as connection,
    ):
        assert [exchange(connection, APP).fate for _ in range(6)] == ["app"] * 6
    assert len(threads) == 3


def test_connections_past_the_limit_are_closed():
    def held_connection():
        connection = live.connect()
        try:
            return exchange(connection, APP) and connection
        except ConnectionError:  # The one that found the port open may still count.
            return connection.close()

    config = "listener: {max-connections-per-listener: 1}"
    with serving(config) as live, eventually(held_connection), live.connect() as second:
        assert until_closed(second) == b""


def test_http2_clients_are_told_how_many_streams_they_may_open():
    client = h2.connection.H2Connection()
    client.initiate_connection()
    with serving("listener: {http2-max-concurrent-streams: 7}") as live, live.connect() as connection:
        connection.sendall(client.data_to_send())
        assert isinstance(client.receive_data(connection.recv(65536))[0], h2.events.RemoteSettingsChanged)
    assert client.remote_settings.max_concurrent_streams == 7


def test_the_circuit_breakers_hold_for_a_service_without_its_own():
    release = threading.Event()
    with (
        HttpServer("app", lambda _: release.wait(DEADLINE) and Reply()) as server,
        serving("cluster: {circuit-breakers: {max-requests: 1}}", backend("app", server.port)) as live,
        ThreadPoolExecutor() as pool,
    ):
        first = pool.submit(live.get, APP)
        eventually(lambda: server.requests)
        refused = live.get(APP)
        release.set()
        assert (first.result().status, refused.status) == (200, 503)
