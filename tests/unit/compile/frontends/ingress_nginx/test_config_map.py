"""The controller's ConfigMaps, as they change."""

import random

import pytest
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryResponse

from isoline.identity import Ref
from isoline.model.gateways import ClientAddress, Port, PortKey, Transport
from isoline.model.policies.address_filter import Network
from isoline.model.telemetry import NO_TELEMETRY
from isoline.render.listeners.listeners import in_transition, tcp_listener
from isoline.render.settings import RenderSettings
from tests.support.api_server import in_event_loop, until
from tests.support.documents import backend, gateway, listener
from tests.support.nginx_controller import CLASS, NAMED, UNNAMED, app, config_map
from tests.support.outputs import Outputs
from tests.support.world import World
from tests.unit.controller.test_serve import CLASS as GATEWAY_CLASS
from tests.unit.controller.test_serve import GATEWAY, cluster, serving

USUAL = "ingress-nginx/ingress-nginx-controller"
ALLOWED = {"allow_snippet_annotations": "true"}
CHOICES = [
    [
        config_map(),
        config_map(use_proxy_protocol="true", block_user_agents="~bot", **ALLOWED),
        config_map(use_forwarded_headers="true", add_headers="edge/added", **ALLOWED),
    ],
    [config_map("edge/added", a="1"), config_map("edge/added", b="$host")],
    [config_map("edge/tcp", **{"22": "default/app:80:PROXY"}), config_map("edge/tcp", **{"23": "a/b:1"})],
    [config_map("edge/udp", **{"22": "default/app:80"})],
    [gateway(listener(), listener("ssh", 22, "TCP"), name="isoline")],
    [backend("app", 8080)],
    [app(), app(server_snippet="location /a { deny all; }"), app(ssl_passthrough="true")],
    [app("other", "/b"), app("other", "/b", server_snippet="set $a b;"), app("other", affinity="cookie")],
]


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_edits_ends_like_a_fresh_compile(seed):
    chance, present = random.Random(seed), [[] for _ in CHOICES]
    world = World(CLASS, **NAMED)
    outputs = Outputs(world.first_changes)
    for _ in range(40):
        position = chance.randrange(len(CHOICES))
        present[position] = chance.choice([[], *CHOICES[position] * 2])
        outputs.follow(world.become(CLASS, present))
        assert outputs.everything == Outputs(World(CLASS, present, **NAMED).first_changes).everything


def test_the_usual_config_map_counts_only_while_its_class_is_ours_and_no_other_is_named():
    usual = config_map(USUAL, block_cidrs="nonsense")
    world = World(CLASS, usual, **UNNAMED)
    assert "block-cidrs" in world.findings(f"ConfigMap/{USUAL}")[0]
    world.become(usual)
    for each in world, World(CLASS, usual), World(CLASS, usual, config_map(), **NAMED):
        assert not [ref for ref, _ in each.model.reports.items() if ref.kind == "ConfigMap"]


def test_a_listener_keeps_its_peers_while_its_chains_change():
    source = ClientAddress(True, peers=(Network(address="192.0.2.0", prefix_length=24, peer=True),))
    key, port = PortKey(Ref("Gateway", "a", "b"), 443, Transport.TCP), Port(443, True, (), source)
    changing = in_transition(
        tcp_listener(key, port, (), (), RenderSettings(), NO_TELEMETRY, False), (), ["old"]
    )
    sent = DeltaDiscoveryResponse.FromString(changing.wire).resources[0].resource.value
    matcher = Listener.FromString(sent).filter_chain_matcher
    assert matcher.matcher_list.matchers
    assert "NONE old" in matcher.on_no_match.matcher.matcher_tree.exact_match_map.map


@in_event_loop
async def test_the_controller_reads_the_config_map_and_logs_its_faults(tmp_path):
    settings = {"defaultGateway": "default/edge", "ingressNginx": {"configMap": "nginx/controller"}}
    async with cluster() as server:
        server.put("gatewayclasses", "isoline", "", spec=GATEWAY_CLASS)
        server.put("gateways", "edge", spec=GATEWAY)
        async with serving(server.url, tmp_path, **settings) as controller:
            await until(lambda: "configMap names, does not exist" in str(controller.messages()))
            server.put("configmaps", "controller", "nginx", data={"block-cidrs": "nonsense"})
            await until(lambda: "configMap names, is invalid" in str(controller.messages()))
            assert not controller.messages("error")
