"""examples/global-limits, with Envoy's real rate-limit service and Valkey."""

import contextlib
import subprocess
import time

import yaml

from testcluster import gomodule, programs
from tests.support.docs import DOCS
from tests.support.documents import endpoint_slice, route, rule
from tests.support.live import Live, accepts, eventually
from tests.support.prerequisites import fetched
from tests.support.servers import free_ports

FILES = sorted((DOCS.parent / "examples/global-limits").iterdir())
RECIPE = [each for file in FILES for each in yaml.safe_load_all(file.read_text())]
LOOPBACK = "127.0.0.1"


def named(kind, name):
    return next(each for each in RECIPE if (each["kind"], each["metadata"]["name"]) == (kind, name))


def container(name):
    return named("Deployment", name)["spec"]["template"]["spec"]["containers"][0]


@contextlib.contextmanager
def running(command, port, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            eventually(lambda: accepts(LOOPBACK, port), f"{command[0]} to listen")
            yield process
        finally:
            process.kill()


def environment(folder, ports):
    """The container's, with its volume under `folder` and its ports on loopback."""
    own = container("ratelimit")
    volume = folder / own["volumeMounts"][0]["mountPath"].lstrip("/")
    volume.mkdir(parents=True)
    for name, text in named("ConfigMap", "ratelimit")["data"].items():
        (volume / name).write_text(text)
    variables = {each["name"]: each["value"] for each in own["env"]}
    variables["RUNTIME_ROOT"] = f"{folder}{variables['RUNTIME_ROOT']}"
    for prefix in "", "DEBUG_", "GRPC_":
        variables |= {f"{prefix}HOST": LOOPBACK, f"{prefix}PORT": str(ports[prefix])}
    return variables | {"REDIS_URL": f"{LOOPBACK}:{ports['store']}"}


def test_two_envoys_share_one_count_and_refuse_requests_without_the_store(tmp_path):
    valkey, service = fetched(programs.valkey), fetched(gomodule.rate_limit_service)
    ports = free_ports("store", "", "DEBUG_", "GRPC_")
    arguments = [*container("valkey")["args"], "--bind", LOOPBACK, "--port", str(ports["store"])]
    with (
        running([valkey, *arguments], ports["store"], cwd=tmp_path) as store,
        running([service], ports["GRPC_"], env=environment(tmp_path, ports)),
        Live() as one,
        Live() as other,
    ):
        for live in one, other:
            live.become(
                [each for each in RECIPE if each["kind"] not in ("Deployment", "NetworkPolicy")],
                endpoint_slice("ratelimit", ports["GRPC_"], port_name="grpc"),
                live.backends("app"),
                route("web", rule("app"), parentRefs=[{"name": "edge"}]),
            )
        eventually(lambda: time.time() % 3600 < 3585, "an hour with time left to count in")
        answers = [live.get() for live in [one, other] * 51]
        assert [each.fate for each in answers] == ["app"] * 100 + [429] * 2
        assert [each.headers["x-ratelimit-remaining"] for each in answers[:3]] == ["99", "98", "97"]
        store.kill()
        store.wait()
        assert one.get().fate == 500
