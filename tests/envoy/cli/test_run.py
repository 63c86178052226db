import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.controller import ISOLINE, total
from tests.support.documents import document, flatten, gateway, listener, route, rule
from tests.support.live import DEADLINE, accepts, eventually, private_address
from tests.support.run import Run, is_alive

DEMO = Path(__file__).parents[3] / "examples/demo"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def write(file, *documents):
    file.write_text(yaml.safe_dump_all(flatten(documents)))
    return file


def finished(*arguments):
    return subprocess.run([ISOLINE, "run", *arguments], capture_output=True, text=True, timeout=120)


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "site").mkdir()
    write(folder / "gateway.yaml", gateway())
    write(folder / "web.yaml", route("web", rule("one")))
    return folder


@pytest.fixture
def isoline(tmp_path, site):
    with Run(tmp_path, site, "--echo-backends") as run:
        run.prints("Serving Gateway/default/gateway")
        eventually(lambda: accepts(run.address, 80 + run.offset))
        yield run


def test_the_demo_prints_requests_that_work(tmp_path):
    with Run(tmp_path, DEMO, "--echo-backends") as isoline:
        isoline.prints("curl ", times=6)
        eventually(lambda: all(accepts(isoline.address, port + isoline.offset) for port in (8080, 8443)))
        fates = set()
        for command in re.findall(r"curl .*", isoline.output):
            *words, url = shlex.split(command)
            scheme, port, path = re.fullmatch(r"(\w+)://.*:(\d+)(/.*)", url).groups()
            headers = dict(word.split(": ") for word in words if ": " in word)
            host = headers.pop("Host", "shop.example.com")
            options = {"tls": scheme == "https", "headers": headers}
            fates.add(isoline.get(host, path, int(port) - isoline.offset, **options).fate)
        assert {"api", "storefront-next"} <= fates <= {"api", "storefront", "storefront-next"}
        assert isoline.get("shop.example.com", "/api/cart", 8080).seen["path"] == "/v2/cart"


def test_edits_are_followed_and_a_broken_file_keeps_serving(isoline, site):
    assert isoline.get().fate == "one"
    write(site / "web.yaml", route("web", rule("two")))
    eventually(lambda: isoline.get().fate == "two")

    (site / "web.yaml").write_text("kind: HTTPRoute\nspec: [\n")
    isoline.prints("its last good content stays in use")
    assert re.search(r"web\.yaml:\d+", isoline.output)
    write(site / "other.yaml", route("other", rule("three", "/other")))
    eventually(lambda: isoline.get(path="/other").fate == "three")
    assert isoline.get().fate == "two"

    (site / "web.yaml").unlink()
    eventually(lambda: isoline.get().fate == 404)


def test_a_fault_is_printed_once_and_so_is_its_end(isoline, site):
    bad = rule("one", matches=[{"path": {"type": "RegularExpression", "value": "("}}])
    write(site / "bad.yaml", route("bad", bad))
    isoline.prints("spec.rules[0].matches[0].path.value")
    write(site / "bad.yaml", route("bad", rule("one", "/mended")))
    isoline.prints("HTTPRoute/default/bad is fine now")
    assert isoline.output.count("spec.rules[0].matches[0].path.value") == 1


def test_the_reason_for_a_failed_login_is_printed(isoline, site):
    with socket.socket() as provider:  # It never listens.
        provider.bind(("127.0.0.1", 0))
        issuer = f"http://127.0.0.1:{provider.getsockname()[1]}"
        login = {"issuer": issuer, "clientID": "web", "secretName": "sso"}
        spec = {"targetRefs": [{"kind": "HTTPRoute", "name": "web"}], "oidcPolicy": login}
        write(
            site / "login.yaml",
            document("isoline.dev/v1alpha1", "RoutePolicy", "sso", spec=spec),
            document("v1", "Secret", "sso", stringData={"client-secret": "x" * 16}),
        )
        eventually(lambda: isoline.get().fate == 500)
        isoline.prints(f"login of RoutePolicy/default/sso: {issuer}/.well-known/openid-configuration answers")


@on_linux
@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGKILL, -9)]
)
def test_no_process_outlives_it(isoline, number, status):
    (envoy,) = isoline.children()
    isoline.process.send_signal(number)
    assert isoline.process.wait(DEADLINE) == status
    eventually(lambda: not is_alive(envoy), "Envoy to end")
    assert "Traceback" not in isoline.output


@on_linux
def test_an_envoy_that_dies_is_replaced(isoline):
    (envoy,) = isoline.children()
    os.kill(envoy, signal.SIGKILL)
    isoline.prints("restarting it")
    eventually(lambda: accepts(isoline.address, 80 + isoline.offset))
    assert isoline.get().fate == "one"


def test_standard_input_is_served(tmp_path):
    manifests = write(tmp_path / "all.yaml", gateway(), route("web", rule("one")))
    with manifests.open() as stream, Run(tmp_path, "-", "--echo-backends", stdin=stream) as isoline:
        eventually(lambda: accepts(isoline.address, 80 + isoline.offset))
        assert isoline.get().fate == "one"


def test_two_gateways_on_one_port_are_named_and_one_can_be_chosen(tmp_path, site):
    write(site / "rival.yaml", gateway(name="rival"))
    result = finished(site)
    assert result.returncode == 2
    assert "Gateway/default/gateway and Gateway/default/rival both want TCP port 80" in result.stderr
    assert "--gateway default/rival" in result.stderr
    with Run(tmp_path, site, "--gateway=default/rival", "--echo-backends") as isoline:
        eventually(lambda: accepts(isoline.address, 80 + isoline.offset))
        assert isoline.get().fate == 404


def test_a_port_that_is_taken_is_named(tmp_path):
    address = private_address()[0]
    with socket.create_server((address, 0)) as holder:
        port = holder.getsockname()[1]
        result = finished(write(tmp_path / "gateway.yaml", gateway(listener(port=port))), "--bind", address)
    assert result.returncode == 2
    assert f"{address}:{port}" in result.stderr
    assert "--port-offset" in result.stderr


def test_an_unusable_envoy_is_named(tmp_path, site):
    (binary := tmp_path / "envoy").write_bytes(b"\0not a program")
    assert "is not an executable file" in finished(site, "--envoy", binary).stderr
    binary.chmod(0o755)
    result = finished(site, "--envoy", binary)
    assert result.returncode == 2
    assert f"{binary} cannot be run" in result.stderr


def test_one_port_has_the_metrics_of_every_gateway(tmp_path):
    file = write(tmp_path / "site.yaml", gateway(), gateway(listener(port=81), name="second"))
    with Run(tmp_path, file, "--metrics-port=0") as run:
        run.prints("Metrics on")
        port = int(re.search(r"Metrics on http://.*:(\d+)/metrics", run.output)[1])
        eventually(lambda: accepts(run.address, 80 + run.offset) and accepts(run.address, 81 + run.offset))
        assert [run.get(port=each).status for each in (80, 81, 81)] == [404] * 3
        text = run.get(path="/metrics", port=port - run.offset).body.decode()
    name = "envoy_http_downstream_rq_total"
    assert [total(text, name, isoline_gateway=f"default/{each}") for each in ("gateway", "second")] == [1, 2]
    assert text.count(f"# TYPE {name} ") == 1
