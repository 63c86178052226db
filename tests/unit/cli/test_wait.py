"""`isoline wait` against the stand-in API server, with statuses that the test writes."""

import asyncio
import json
import socket

import pytest
from click.testing import CliRunner

from isoline.cli.main import main
from isoline.identity import GATEWAY_CONTROLLER
from isoline.model.reports import READY
from tests.support.api_server import in_event_loop, refuse, until
from tests.support.controller import write_kubeconfig
from tests.support.replicas import fleet

LAGGING = "Proxy b is taking host * on tcp-80"


def ready(generation, reason="Ready", message="", type_=READY):
    status = str(reason in ("Ready", "Accepted"))
    return {
        "type": type_,
        "status": status,
        "reason": reason,
        "message": message,
        "observedGeneration": generation,
    }


def parent(name, *conditions, controller=GATEWAY_CONTROLLER, **fields):
    return {"parentRef": {"name": name, **fields}, "controllerName": controller, "conditions": conditions}


def put_route(f, generation, *parents, namespace="default"):
    f.server.put(
        "httproutes", "web", namespace, metadata={"generation": generation}, status={"parents": parents}
    )


def wait(kubeconfig, *arguments):
    return asyncio.to_thread(CliRunner().invoke, main, ["wait", "--kubeconfig", str(kubeconfig), *arguments])


@in_event_loop
async def test_it_waits_for_the_object_then_its_generation_then_every_parent(tmp_path):
    async with fleet(tmp_path) as f:
        waiting = asyncio.create_task(wait(f.kubeconfig, "httproute/web"))
        await until(lambda: f.server.calls("GET", watch="true"))
        theirs = parent("theirs", controller="example.test/other")
        put_route(f, 2, parent("a", ready(1)), theirs)
        put_route(f, 2, parent("a", ready(2)), parent("b", ready(2, "Pending", LAGGING)), theirs)
        put_route(f, 3, parent("a", ready(3)), parent("b", ready(3)), theirs)
        done = await waiting
    assert (done.exit_code, done.stdout) == (
        0,
        "HTTPRoute/default/web is ready: every proxy serves generation 3\n",
    )
    assert done.stderr.startswith("Waiting for HTTPRoute/default/web: NotFound: It does not exist\n")


@in_event_loop
async def test_a_time_out_is_explained(tmp_path):
    async with fleet(tmp_path) as f:
        parents = parent("a", ready(1)), parent("b", ready(2, "Pending", LAGGING), sectionName="http")
        put_route(f, 2, *parents, parent("c", ready(2)), namespace="shop")
        text = await wait(
            f.kubeconfig, "httproutes.gateway.networking.k8s.io/web", "-n", "shop", "--timeout=50ms"
        )
        as_json = await wait(f.kubeconfig, "HTTPRoute/shop/web", "--timeout=0", "-o", "json")
    assert (text.exit_code, as_json.exit_code) == (1, 1)
    assert text.stdout.splitlines() == [
        "HTTPRoute/shop/web is not ready after 0.05 s:",
        "  Gateway/shop/a: NotObserved: The status is of generation 1, not yet of 2",
        f"  Gateway/shop/b (http): Pending: {LAGGING}",
    ]
    assert LAGGING in text.stderr
    answer = json.loads(as_json.stdout)
    assert (answer["object"], answer["generation"], answer["ready"]) == ("HTTPRoute/shop/web", 2, False)
    assert answer["obstacles"][1] == {
        "parent": "Gateway/shop/b (http)",
        "reason": "Pending",
        "message": LAGGING,
    }


@pytest.mark.parametrize(
    ("target", "status", "code"),
    [
        ("gateway", {"conditions": [ready(1)]}, 0),
        ("httpproxy", {"conditions": [ready(1)]}, 0),
        ("gateway", {}, 1),
        ("tcproute", {"parents": [parent("theirs", ready(1), controller="example.test/other")]}, 1),
        (
            "grpcroute",
            {"parents": [parent("api", ready(1, "Accepted", type_="Accepted"), kind="Service")]},
            0,
        ),
        ("grpcroute", {"parents": [parent("edge", ready(1, "Accepted", type_="Accepted"))]}, 1),
    ],
)
@in_event_loop
async def test_one_look(tmp_path, target, status, code):
    async with fleet(tmp_path) as f:
        f.server.put(f"{target}s".replace("xys", "xies"), "it", status=status)
        done = await wait(f.kubeconfig, f"{target}/it", "--timeout=0")
    assert (done.exit_code, "it is ready" in done.stdout) == (code, code == 0)


@in_event_loop
async def test_an_unusable_call_ends_at_once_with_status_2(tmp_path):
    async with fleet(tmp_path) as f:
        f.server.served["projectcontour.io/v1"].remove("httpproxies")
        f.server.intercept = lambda request: refuse(403, "forbidden") if "gateways" in request.path else None
        for arguments, message in (
            (["web"], "is not KIND/NAME"),
            (["ingress/web"], "is not one of Gateway,"),
            (["httproute/web", "--timeout=soon"], "must be a duration"),
            (["httproute/a/web", "-n", "b"], "is not in the namespace b"),
            (["httpproxy/web"], "lacks the CRD for HTTPProxy"),
            (["gateway/web"], "forbidden"),
        ):
            done = await wait(f.kubeconfig, *arguments)
            assert (done.exit_code, done.stdout, message in done.stderr) == (2, "", True), done.stderr
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        server = {"server": f"http://127.0.0.1:{not_listening.getsockname()[1]}"}
        done = await wait(write_kubeconfig(tmp_path / "other", server, {}), "gateway/web")
    assert (done.exit_code, "cannot reach the API server" in done.stderr) == (2, True)
