"""The containers that the webhook adds, run with real iptables and a real Envoy against the controller."""

import asyncio
import http.client
import socket
import subprocess
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiohttp import web

from isoline.trust.tokens import SIDECAR_AUDIENCE
from tests.support.api_server import in_event_loop, until
from tests.support.documents import endpoint_slice, route, rule, service
from tests.support.injection import injecting, pod
from tests.support.networks import NODE, POD, command_of, inside, needs_root, on_a_node

ROUTED, UNROUTED = ("10.96.0.5", "fd00:96::5"), ("10.96.0.6", "fd00:96::6")
CANARY_PORT = 8080


class Backend(ThreadingHTTPServer):
    """Takes every address of the node. It answers with its own port and the client's."""

    address_family = socket.AF_INET6

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"{self.server.server_port} {self.client_address[1]}".encode())

    def __init__(self, port):
        super().__init__(("::", port), self.Handler)
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def get(address, port=80, path="/"):
    """The client's own port, and the body of a 200 or else None."""
    with closing(http.client.HTTPConnection(address, port, timeout=30)) as connection:
        connection.request("GET", path)
        own_port, response = connection.sock.getsockname()[1], connection.getresponse()
        return own_port, response.read() if response.status == 200 else None


def way(network, address):
    with inside(network):
        own_port, body = get(address)
    served_port, seen_port = map(int, body.split())
    return "routed" if served_port == CANARY_PORT else "direct" if seen_port == own_port else "passed on"


def has_started(container):
    probe = container["startupProbe"]["httpGet"]
    try:
        return get(POD[0], probe["port"], probe["path"])[1] is not None
    except OSError:
        return False


def review_tokens(request):
    if request.path.endswith("/tokenreviews"):
        user = {"username": "system:serviceaccount:default:app"}
        status = {"authenticated": True, "audiences": [SIDECAR_AUDIENCE], "user": user}
        return web.json_response({"status": status})
    return None


def put_objects(server):
    server.put("namespaces", "default", "")
    parent = {"group": "", "kind": "Service", "name": "shop"}
    for plural, each in (
        ("services", service("shop", clusterIP=ROUTED[0], clusterIPs=ROUTED)),
        ("services", service("canary")),
        ("endpointslices", endpoint_slice("canary", CANARY_PORT, {"addresses": [NODE[0]]})),
        ("httproutes", route("shop", rule("canary"), parentRefs=[parent])),
    ):
        server.put(plural, each["metadata"]["name"], **each)


def fill_volumes(volumes, server, folder):
    """As the kubelet does."""
    for volume in volumes:
        (folder / volume["name"]).mkdir()
        (folder / volume["name"]).chmod(0o777)
        for source in volume.get("projected", {}).get("sources", ()):
            if "configMap" in source:
                files = server.objects["configmaps", "default", source["configMap"]["name"]]["data"]
            else:
                files = {source["serviceAccountToken"]["path"]: "token"}
            for name, text in files.items():
                (folder / volume["name"] / name).write_text(text)
                (folder / volume["name"] / name).chmod(0o644)
    return {volume["name"]: folder / volume["name"] for volume in volumes}


@pytest.fixture
def network():
    with on_a_node([*ROUTED, *UNROUTED]) as network, Backend(80), Backend(CANARY_PORT):
        yield network


@needs_root
@in_event_loop
async def test_only_calls_to_services_meet_envoy_and_they_outlast_the_controller(network, tmp_path):
    def ways():
        return [way(network, each) for each in (*ROUTED, *UNROUTED, *NODE)]

    expected = ["routed"] * 2 + ["passed on"] * 2 + ["direct"] * 2
    assert ways() == ["direct"] * 6
    with ExitStack() as stack:
        async with injecting(tmp_path, xds={"host": NODE[0]}) as (server, _, admit):
            server.intercept = review_tokens
            put_objects(server)
            await until(lambda: "status" in server.objects["httproutes", "default", "shop"])
            await until(lambda: ("configmaps", "default", "isoline.mesh") in server.objects)
            spec = (await admit(pod()))["spec"]
            redirect, sidecar = spec["initContainers"]
            volumes = fill_volumes(spec["volumes"], server, tmp_path)
            with inside(network):
                for _ in range(2):  # The kubelet may run an init container again.
                    subprocess.run(command_of(redirect, volumes), check=True)
                envoy = stack.enter_context(subprocess.Popen(command_of(sidecar, volumes)))
            stack.callback(envoy.kill)
            await until(lambda: envoy.poll() is not None or has_started(sidecar))
            assert await asyncio.to_thread(ways) == expected
        assert ways() == expected
        assert has_started(sidecar)

        with inside(network), pytest.raises(ConnectionRefusedError):
            get(NODE[0], 81)
        with socket.socket(type=socket.SOCK_DGRAM) as server_socket:
            server_socket.bind((ROUTED[0], 80))
            server_socket.settimeout(30)
            with inside(network), socket.socket(type=socket.SOCK_DGRAM) as client:
                client.sendto(b"datagram", (ROUTED[0], 80))
                assert server_socket.recvfrom(99) == (b"datagram", (POD[0], client.getsockname()[1]))
        envoy.terminate()
        assert envoy.wait(30) == 0
