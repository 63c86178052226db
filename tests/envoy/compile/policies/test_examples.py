"""The examples of the manual, as a user runs them."""

import json
import shutil
import subprocess

import pytest
import yaml

from testcluster import programs
from tests.support.docs import examples
from tests.support.documents import backend, endpoint_slice, flatten, gateway, route, service
from tests.support.httpproxy import Issuer
from tests.support.library import EXAMPLES, SERVICE, Library, config_map
from tests.support.live import accepts, eventually
from tests.support.logins import Provider, Visitor
from tests.support.policies import ruled
from tests.support.prerequisites import fetched
from tests.support.run import Run
from tests.support.servers import GrpcAuthServer, HttpServer, Reply

PORT = 8080


def opened(run):
    eventually(lambda: accepts(run.address, PORT + run.offset), "the port to open")


def from_page(page, position):
    return list(yaml.safe_load_all(examples(page)[position]))


def test_a_policy_limits_logins(tmp_path):
    assert examples("route-policy.md")[0] in (EXAMPLES / "route-policy/login.yaml").read_text()
    with Run(tmp_path, EXAMPLES / "route-policy", "--echo-backends") as run:
        opened(run)
        assert [run.get("localhost", "/login", PORT).fate for _ in range(4)] == ["accounts"] * 3 + [429]


def test_staff_need_a_token_and_the_servers_consent(live):
    issuer = Issuer()
    token = issuer.bearer(iss="https://login.example.com", aud="accounts")
    with GrpcAuthServer(lambda request: Reply(200 if request.path == "/" else 403)) as server:
        live.become(
            [gateway(), live.backends("app"), backend("auth", server.port), issuer.secret()],
            from_page("route-policy.md", 1),
            route("web", ruled("app", by="staff")),
        )
        answers = live.get(), live.get(headers=token), live.get(path="/other", headers=token)
    assert [each.fate for each in answers] == [401, "app", 403]
    asked = server.requests[0]
    assert (asked.context, asked.headers["authorization"]) == ({"area": "staff"}, token["authorization"])


def test_each_user_keeps_to_one_healthy_endpoint(live):
    with HttpServer("a") as a, HttpServer("b") as b, HttpServer("sick", lambda _: Reply(503)) as sick:
        slices = [endpoint_slice("app", each.port, suffix=f"-{each.name}") for each in (a, b, sick)]
        live.become(
            [gateway(), service("app"), slices, from_page("route-policy.md", -1)],
            route("web", ruled("app", by="carts")),
        )
        found = {tuple(live.get(headers={"x-user": str(n)}).fate for _ in range(2)) for n in range(30)}
    assert found == {("a", "a"), ("b", "b")}


def test_the_shop_team_has_its_part_of_the_site(tmp_path):
    for text, file in zip(examples("delegation.md"), ("site.yaml", "shop.yaml"), strict=True):
        assert text in (EXAMPLES / "delegation" / file).read_text()
    with Run(tmp_path, EXAMPLES / "delegation", "--echo-backends") as run:
        opened(run)
        fates = [run.get(path=path, port=PORT).fate for path in ("/shop/cart", "/shop/other", "/")]
    assert fates == ["cart", 404, "home"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_companys_dashboard_logs_users_in(tmp_path):
    """The rest of its guide is followed in tests/envoy/docs."""

    class ForAnyClient(Provider):
        needs_registration = False

    ops = shutil.copytree(EXAMPLES / "company", tmp_path / "company") / "ops.yaml"
    with ForAnyClient.running() as provider:
        ops.write_text(ops.read_text().replace("http://127.0.0.1:9400", provider.url))
        with Run(tmp_path, ops.parent, "--echo-backends") as run:
            eventually(lambda: accepts(run.address, 80 + run.offset), "the port to open")
            ann = Visitor(run, provider, "ann@example.com", "dashboard.localhost:8080")
            assert (ann.get(), ann.visit()) == (302, 200)
    assert ann.seen["headers"]["x-email"] == "ann@example.com"


@pytest.mark.timeout(900)  # The first run downloads grpcurl.
def test_grpcurl_and_a_plain_client_reach_the_library(tmp_path):
    program = fetched(programs.grpcurl)

    def grpcurl(*arguments, options=()):
        target = f"{run.address}:{PORT + run.offset}"
        command = [program, "-plaintext", *options, target, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, env={})

    def write(name, *documents):
        (draft := tmp_path / "draft").write_text("\n---\n".join(map(json.dumps, flatten(documents))))
        draft.replace(manifests / name)

    (manifests := tmp_path / "manifests").mkdir()
    example = list(yaml.safe_load_all((EXAMPLES / "grpc/library.yaml").read_text()))
    with Library() as library:
        write("example.yaml", example)
        write("rest.yaml", config_map(), backend("library", library.port))
        with Run(tmp_path, manifests) as run:
            opened(run)
            assert grpcurl("list").stdout.split() == [SERVICE]
            assert "rpc GetBook" in grpcurl("describe", SERVICE).stdout
            called = grpcurl(f"{SERVICE}/GetBook", options=["-d", '{"book_id": "7"}'])
            book = {"bookId": "7", "title": "library GetBook"}
            assert (
                json.loads(called.stdout) == book == json.loads(run.get(path="/v1/books/7", port=PORT).body)
            )

            example[1]["spec"]["grpcPolicy"]["reflection"] = False
            write("example.yaml", example)
            eventually(lambda: "does not support the reflection API" in grpcurl("list").stderr)
