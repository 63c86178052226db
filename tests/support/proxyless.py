"""Manifests, real clients and real backends for proxyless gRPC, and the story that each client must pass."""

import contextlib
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import grpc
from google.protobuf.wrappers_pb2 import StringValue

from tests.support.controller import ISOLINE
from tests.support.documents import backend_ref, endpoint_slice, flatten, route, service
from tests.support.features import pairs
from tests.support.live import eventually
from tests.support.run import Run
from tests.support.servers import GrpcServer

GRPCIO = (sys.executable, Path(__file__).with_name("xds_client.py"))
TARGET = "orders.default.svc.cluster.local:80"

# In turn they take and leave a Caller's calls, so that each is seen to arrive.
_MATCHES = [
    ({"method": {"service": "shop.Orders"}, "headers": pairs(tier="gold")}, "one"),
    ({"method": {"service": "shop.Order"}}, "four"),
    ({"method": {"method": "Get"}}, "one"),
    ({"headers": [{"type": "RegularExpression", "name": "tier", "value": "gol"}]}, "four"),
]


def service_parent(name="orders", **fields):
    return {"group": "", "kind": "Service", "name": name, **fields}


def service_route(name, *rules, parents=None, **spec):
    return route(name, *rules, kind="GRPCRoute", parentRefs=parents or [service_parent()], **spec)


def split(**weights):
    return {"backendRefs": [backend_ref(name, weight=weight) for name, weight in weights.items()]}


def printed_bootstrap(*options):
    command = [ISOLINE, "bootstrap", "--proxyless", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class Caller:
    """A client process. `replies` has what each call came to: the reply as text, or the error."""

    def __init__(self, command, bootstrap, target=TARGET, method="/shop.Orders/Get", scheme="xds:///"):
        environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        self.replies, self.failures = [], []
        self._process = subprocess.Popen(
            [*command, scheme + target, method],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment | {"GRPC_XDS_BOOTSTRAP_CONFIG": bootstrap},
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._process:
            self._process.kill()
            self._reader.join()

    def settles_on(self, *names, calls=60):
        """Wait for a run of calls that those backends answer, each of them and no other."""
        start = len(self.replies)

        def settled():
            assert not self.failures, self.failures[:5]
            latest = self.replies[max(start, len(self.replies) - calls) :]
            seen = {next((name for name in names if name in reply), None) for reply in latest}
            return len(latest) >= calls and seen == set(names)

        eventually(settled, f"calls to reach {names}")

    def _read(self):
        for line in self._process.stdout:
            status, _, rest = line.partition(" ")
            if status == "OK":
                self.replies.append(bytes.fromhex(rest).decode(errors="replace"))
            else:
                self.failures.append(line)


class Pod(GrpcServer, grpc.GenericRpcHandler):
    """A gRPC server that answers every method with its name."""

    def __init__(self, name, address="127.0.0.1"):
        self.name = name
        super().__init__([self], address=address)

    def service(self, _):
        return grpc.unary_unary_rpc_method_handler(
            lambda *_: StringValue(value=self.name).SerializeToString()
        )


class ProxylessRun(Run):
    """`isoline run --proxyless`, which can be started again on the same port."""

    def __init__(self, folder, path, *options):
        self._config, self._port = folder / "config.yml", 0
        super().__init__(folder, path, "--proxyless", "--config", self._config, *options)

    def __enter__(self):
        self._config.write_text(json.dumps({"proxyless": {"port": self._port}}))
        super().__enter__()
        found = eventually(lambda: re.search(r"gRPC clients on \S+:(\d+)\n", self.output), "the port to open")
        self._port = int(found[1])
        self.server = f"{self.address}:{self._port}"
        return self

    def __exit__(self, *_):
        super().__exit__()
        print(self.output)
        assert self.process.returncode == 0
        assert "Traceback" not in self.output and "refused" not in self.output


def follow_a_rollout_from_files(client_command, folder):
    """Every step is one edit of one file, and no call may fail."""
    manifests = folder / "manifests"
    manifests.mkdir()

    def become(*routes, **services):
        backends = [
            [service(name), [endpoint_slice(name, pod.port, suffix=f"-{pod.name}") for pod in pods]]
            for name, pods in services.items()
        ]
        draft = folder / "draft"
        draft.write_text("\n---\n".join(map(json.dumps, flatten([routes, backends]))))
        draft.replace(manifests / "all.yaml")

    with contextlib.ExitStack() as stack:
        own, one, two, three, four = pods = [Pod(name) for name in ("own", "one", "two", "three", "four")]
        for pod in pods:
            stack.callback(pod.stop)
        become(orders=[own])
        isoline = ProxylessRun(folder, manifests)
        with isoline:
            caller = stack.enter_context(
                Caller(client_command, printed_bootstrap("--server", isoline.server))
            )
            caller.settles_on("own")
            for weights, names in ((1, 0), ["one"]), ((1, 1), ["one", "two"]), ((0, 1), ["two"]):
                shifted = service_route("orders", split(v1=weights[0], v2=weights[1]))
                become(shifted, orders=[], v1=[one], v2=[two])
                caller.settles_on(*names)

            shifted = service_route("orders", split(v2=1))
            become(shifted, orders=[], v2=[two, three])
            caller.settles_on("two", "three")
            become(shifted, orders=[], v2=[three])
            caller.settles_on("three")
            two.stop()
            become(shifted, orders=[], v2=[four])  # With no overlap.
            caller.settles_on("four")
            three.stop()

            for match, name in _MATCHES:
                narrow = service_route("orders", split(v2=1), split(v1=1) | {"matches": [match]})
                become(narrow, orders=[], v1=[one], v2=[four])
                caller.settles_on(name, calls=10)

            for number, pod in enumerate([one, four] * 4):  # The old Service goes in the same edit.
                name = f"next{number}"
                become(service_route("orders", split(**{name: 1})), orders=[], **{name: [pod]})
                caller.settles_on(pod.name, calls=10)
            become(service_route("orders", split(orders=1, old=1)), orders=[own], old=[one])
            caller.settles_on("own", "one")
        become(orders=[own])  # While isoline is down.
        caller.settles_on("own", "one")
        with isoline:
            caller.settles_on("own")
        print(f"{len(caller.replies)} calls, none failed")
