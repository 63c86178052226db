"""`isoline run --proxyless` and a real grpcio client. grpc-go's turn is in tests/cluster."""

import socket
import subprocess
from pathlib import Path

from tests.support.controller import ISOLINE
from tests.support.docs import examples
from tests.support.proxyless import GRPCIO, ProxylessRun, follow_a_rollout_from_files, printed_bootstrap
from tests.support.servers import grpc_fate
from tests.support.xds_live import xds_channel

EXAMPLE = Path(__file__).parents[6] / "examples/proxyless"


def test_grpcio_follows_weights_pods_and_a_restart_with_no_failed_call(tmp_path):
    follow_a_rollout_from_files(GRPCIO, tmp_path)


def test_the_example_routes_as_the_manual_says(tmp_path):
    assert examples("proxyless-grpc.md")[0] in (EXAMPLE / "orders.yaml").read_text()
    with ProxylessRun(tmp_path, EXAMPLE, "--echo-backends") as isoline:
        bootstrap = printed_bootstrap("--server", isoline.server)
        with xds_channel(bootstrap, "orders.shop:9000") as channel:
            assert grpc_fate(channel, "/shop.v1.Orders/Search") == "orders-search"
            assert grpc_fate(channel, "/shop.v1.Orders/Get", **{"x-canary": "true"}) == "orders-v2"
            fates = [grpc_fate(channel, "/shop.v1.Orders/Get") for _ in range(300)]
    assert set(fates) == {"orders-v1", "orders-v2"}
    assert fates.count("orders-v1") > 225  # Eight standard deviations below the mean.


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        (config := tmp_path / "config.yaml").write_text(f"proxyless: {{enabled: true, port: {port}}}")
        command = [ISOLINE, "run", EXAMPLE, "--config", config]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 2
    assert f"cannot listen for gRPC clients on 127.0.0.1:{port}" in result.stderr
