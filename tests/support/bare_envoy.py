"""An Envoy that is given TLS settings as they are, with nothing of isoline's between."""

import base64
import contextlib
import json
import socket
import subprocess
import tempfile
from pathlib import Path

from isoline.local.envoy import find_envoy
from tests.support import client
from tests.support.live import eventually

_TYPES = "type.googleapis.com/envoy."


def inline(text):
    return {"inline_bytes": base64.b64encode(text.encode()).decode()}


def key_pair(chain, key):
    return {"tls_certificates": [{"certificate_chain": inline(chain), "private_key": inline(key)}]}


def _typed(kind, **fields):
    return {"name": kind, "typed_config": {"@type": f"{_TYPES}extensions.{kind}", **fields}}


def _tls(direction, common, **fields):
    common = {"tls_params": {"tls_maximum_protocol_version": "TLSv1_3"}} | common
    return _typed(f"transport_sockets.tls.v3.{direction}TlsContext", common_tls_context=common, **fields)


def _cluster(name, port, **fields):
    endpoint = {"endpoint": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": port}}}}
    assignment = {"cluster_name": name, "endpoints": [{"lb_endpoints": [endpoint]}]}
    return {
        "@type": f"{_TYPES}config.cluster.v3.Cluster",
        "name": name,
        "load_assignment": assignment,
    } | fields


@contextlib.contextmanager
def bare_envoy(port, contexts, direction="Downstream"):
    """Passes connections to `port`, with each of the common TLS `contexts` on one side.

    Yields a function from a context's position to a connection, which raises OSError if it was refused.
    """
    with tempfile.TemporaryDirectory() as name:
        folder, listeners, clusters = Path(name), [], [_cluster("plain", port)]
        for position, common in enumerate(contexts):
            target, chain = "plain", {}
            if direction == "Upstream":
                target = str(position)
                clusters.append(_cluster(target, port, transport_socket=_tls(direction, common)))
            else:
                demands = "validation_context" in common
                chain["transport_socket"] = _tls(direction, common, require_client_certificate=demands)
            chain["filters"] = [
                _typed("filters.network.tcp_proxy.v3.TcpProxy", stat_prefix="x", cluster=target)
            ]
            listener = {"name": str(position), "address": {"pipe": {"path": f"{folder}/{position}"}}}
            listeners.append(
                {"@type": f"{_TYPES}config.listener.v3.Listener", "filter_chains": [chain]} | listener
            )
        sources = {}
        for kind, resources in ("lds", listeners), ("cds", clusters):
            (folder / f"{kind}.json").write_text(json.dumps({"resources": resources}))
            sources[f"{kind}_config"] = {"path_config_source": {"path": f"{folder}/{kind}.json"}}
        bootstrap = {
            "node": {"id": "bare", "cluster": "bare"},
            "admin": {"address": {"pipe": {"path": f"{folder}/admin"}}},
            "dynamic_resources": sources,
        }

        def connect(position):
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(client.TIMEOUT)
            if error := connection.connect_ex(f"{folder}/{position}"):
                connection.close()
                raise OSError(error, "not loaded")
            return connection

        def is_ready():
            assert process.poll() is None, "Envoy has exited"
            with contextlib.suppress(OSError), connect("admin") as connection:
                return client.exchange(connection, "admin", "/ready").status == 200

        options = "--disable-hot-restart", "--log-level", "critical", "--concurrency", "1"
        with subprocess.Popen([find_envoy(), "--config-yaml", json.dumps(bootstrap), *options]) as process:
            try:
                eventually(is_ready, "Envoy to start")
                yield connect
            finally:
                process.kill()
