"""One cluster that never warms stops all of Envoy's cluster requests, on later connections too."""

import os
import signal
import socket
import struct
import sys

import pytest

from isoline.render.output import Kind
from isoline.xds.delta.session import Session
from tests.support.documents import gateway, route, rule
from tests.support.features import tls_policy
from tests.support.live import Live, eventually
from tests.support.pki import Certificate


def process_of(live):
    (address,) = live.fleet._folder.glob("*/admin.sock")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))
        return struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


@pytest.mark.skipif(sys.platform != "linux", reason="it finds Envoy's process by SO_PEERCRED")
def test_a_cluster_that_is_gone_before_envoy_asks_about_it_stops_warming(monkeypatch):
    sent, flush = [], Session.flush

    def recorded(session, now):
        responses = flush(session, now)
        sent.extend(name for each in responses if each.kind is Kind.CLUSTER for name in each.changes)
        return responses

    monkeypatch.setattr(Session, "flush", recorded)
    authority = Certificate("authority")
    presenting = gateway(tls={"backend": {"clientCertificateRef": {"name": "client"}}})
    with Live() as live:
        steady = [live.backends("steady", "brief"), route("steady", rule("steady"))]
        brief = [route("brief", rule("brief", "/brief")), tls_policy(target="brief")]
        live.become(gateway(), steady)
        apply, envoy = live._apply, process_of(live)
        os.kill(envoy, signal.SIGSTOP)
        try:
            live._apply = lambda resources: live.on_loop(live._publish, resources)
            live.become(presenting, steady, brief, authority.config_map(), authority.secret("client"))
            eventually(lambda: any("brief" in name for name in sent))
            live.become(gateway(), steady)
        finally:
            live._apply = apply
            os.kill(envoy, signal.SIGCONT)
        eventually(lambda: "brief" in live.admin("/clusters"), "the cluster to stop warming")
        assert live.admin("/stats?filter=warming_clusters").split() == [
            "cluster_manager.warming_clusters:",
            "0",
        ]
        assert live.get().fate == "steady"
