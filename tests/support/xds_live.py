"""The proxyless xDS server, and grpcio channels to it, in the test's own process."""

import json

import grpc

from isoline.render.proxyless.bootstrap import client_bootstrap
from isoline.xds.sotw.server import serve_clients
from tests.support.live import Live
from tests.support.proxyless import TARGET


def xds_channel(bootstrap, target=TARGET):
    """With an xDS client of its own, which the environment variable would not give it."""
    options = [
        ("grpc.TEST_ONLY_DO_NOT_USE_IN_PROD.xds_bootstrap_config", bootstrap),
        ("grpc.enable_http_proxy", 0),
    ]
    return grpc.insecure_channel(f"xds:///{target}", options)


class ProxylessLive(Live):
    def __init__(self):
        super().__init__(proxyless=True)
        server = serve_clients(self.pipeline.client_catalog, "127.0.0.1", 0)
        self.xds_port = self._run(self._stack.enter_async_context(server))

    def dial(self, target=TARGET, namespace=None):
        return xds_channel(json.dumps(client_bootstrap("127.0.0.1", self.xds_port, namespace)), target)
