"""What Envoy lets an HTTP/2 peer send."""

import socket

import h2.config
import h2.connection
import h2.events
import pytest

from isoline.config.file import ConfigError
from tests.support.client import TIMEOUT
from tests.support.configured import config_of, configured
from tests.support.documents import backend, gateway, route, rule

KIB, MIB = 1 << 10, 1 << 20
TUNED = f"""
listener: {{http2-stream-window-bytes: {2 * MIB}}}
cluster: {{http2-stream-window-bytes: {128 * KIB}, http2-connection-window-bytes: {4 * MIB}}}
"""


def greeting(connection, client_side):
    """Our side of a new connection, once it has the peer's settings and its first window update."""
    peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=client_side))
    peer.initiate_connection()
    connection.settimeout(TIMEOUT)
    connection.sendall(peer.data_to_send())
    while not any(
        isinstance(each, h2.events.WindowUpdated) for each in peer.receive_data(connection.recv(MIB))
    ):
        pass
    return peer


def windows(peer):
    return peer.remote_settings.initial_window_size, peer.outbound_flow_control_window


@pytest.mark.parametrize(
    ("config", "of_clients", "of_backends"),
    [("{}", (64 * KIB, MIB), (64 * KIB, 8 * MIB)), (TUNED, (2 * MIB, 32 * MIB), (128 * KIB, 4 * MIB))],
    ids=["default", "tuned"],
)
def test_the_windows_that_envoy_advertises(config, of_clients, of_backends):
    with socket.create_server(("127.0.0.1", 0)) as server, configured(config) as live:
        server.settimeout(TIMEOUT)
        app = backend("app", server.getsockname()[1], appProtocol="kubernetes.io/h2c")
        live.become(gateway(), app, route("app", rule("app")))
        with live.connect() as connection:
            client = greeting(connection, client_side=True)
            assert (windows(client), client.remote_settings.max_concurrent_streams) == (of_clients, 100)
        with live.connect() as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nhost: example.com\r\n\r\n")
            with server.accept()[0] as accepted:
                assert windows(greeting(accepted, client_side=False)) == of_backends


def test_a_window_below_the_protocols_own_is_an_error():
    with pytest.raises(ConfigError, match="http2-stream-window-bytes"):
        config_of("listener: {http2-stream-window-bytes: 1024}")
