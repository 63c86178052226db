"""Whatever kubectl connects with."""

import asyncio
import base64
import json
import os
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager, closing, suppress

import pytest
from click.testing import CliRunner

from isoline.cli.main import main
from isoline.kube.client import Client
from isoline.kube.errors import CredentialsError, UnreachableError
from isoline.kube.kubeconfig import Access, Cluster, ExecPlugin, User, find_access
from isoline.kube.proxies import proxy_for
from isoline.kube.resource import ApiResource
from tests.support.api_server import ApiServer, in_event_loop
from tests.support.controller import ISOLINE, write_kubeconfig
from tests.support.pki import Certificate

MAPS = ApiResource("v1", "ConfigMap", "configmaps")
INTERMEDIATE = Certificate("root").issue("cluster", is_authority=True)
TRUST = {"certificate-authority-data": base64.encodebytes(INTERMEDIATE.pem.encode()).decode()}


@pytest.fixture(autouse=True)
def no_proxy_settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def server_tls(*names):
    return INTERMEDIATE.issue(*names).load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))


def plugin(script, **fields):
    program = f"import json, os, sys; {script}; print(json.dumps({{'status': {{'token': token}}}}))"
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", program], **fields}}


async def ask(folder, cluster, user=None):
    async with Client(find_access(write_kubeconfig(folder / "config", cluster, user))) as client:
        return await client.list_all(MAPS)


@in_event_loop
async def test_the_authority_may_be_an_intermediate_in_folded_base64(tmp_path):
    assert TRUST["certificate-authority-data"].count("\n") > 1
    async with ApiServer(server_tls("api.test")) as server:
        cluster = {"server": server.url, "tls-server-name": "api.test"}
        assert await ask(tmp_path, cluster | TRUST) == []
        (tmp_path / "ca.crt").write_text(Certificate("root").issue("cluster", is_authority=True).pem)
        with pytest.raises(UnreachableError, match="certificate verify failed"):
            await ask(tmp_path, cluster | {"certificate-authority": "ca.crt"})


def id_token(expiry):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode().rstrip("=")
    return f"head.{claims}.signature"


def oidc(expiry):
    return {"auth-provider": {"name": "oidc", "config": {"id-token": id_token(expiry)}}}


@pytest.mark.parametrize(
    ("user", "headers"),
    [
        ({"username": "me", "password": "secret"}, {"Authorization": "Basic bWU6c2VjcmV0"}),
        ({"token": "old", "tokenFile": "absent"}, {"Authorization": "Bearer old"}),
        (oidc(2**33), {"Authorization": f"Bearer {id_token(2**33)}"}),
        (
            plugin("token = 'is' + os.environ['A']", env=[{"name": "A", "value": None}]),
            {"Authorization": "Bearer is"},
        ),
        (
            {"as": "ann", "as-uid": "7", "as-user-extra": {"acme.test/scope": ["view"]}},
            {
                "Impersonate-User": "ann",
                "Impersonate-Uid": "7",
                "Impersonate-Extra-acme.test%2Fscope": "view",
            },
        ),
    ],
)
@in_event_loop
async def test_what_a_user_sends(tmp_path, user, headers):
    async with ApiServer() as server:
        await ask(tmp_path, {"server": server.url + "/?dashboard#top"}, user)
    assert {name: server.requests[0].headers.get(name) for name in headers} == headers


@pytest.mark.parametrize(
    ("user", "message"),
    [(oidc(1), "kubectl request renews it"), ({"auth-provider": {"name": "gcp"}}, "or an exec plugin")],
)
@in_event_loop
async def test_an_auth_provider_that_cannot_serve_is_explained(tmp_path, user, message):
    async with ApiServer() as server:
        with pytest.raises(CredentialsError, match=message):
            await ask(tmp_path, {"server": server.url}, user)


@pytest.mark.parametrize(
    ("server", "user", "found", "token"),
    [
        ("localhost:8001", {}, "http://localhost:8001", ""),
        ("api.test:6443", {"token": "t"}, "https://api.test:6443", "t"),
        ("http://api.test", {"token": "t"}, "http://api.test", ""),
        ("HTTPS://api.test/k8s/c-1?x", {"token": "t"}, "https://api.test/k8s/c-1", "t"),
    ],
)
def test_how_a_server_may_be_written(tmp_path, server, user, found, token):
    access = find_access(write_kubeconfig(tmp_path / "config", {"server": server}, user))
    assert (access.cluster.server, access.user.token) == (found, token)


@pytest.mark.parametrize("server", ["", "https://a.test:port", "https://[::1", "ftp://a.test"])
def test_a_bad_server_is_explained(tmp_path, server):
    with pytest.raises(CredentialsError, match='cluster "test": server must be a URL'):
        find_access(write_kubeconfig(tmp_path / "config", {"server": server}, {}))


TWO_CONTEXTS = """
current-context: 2024-01-01
contexts: [{name: 2024-01-01, context: {cluster: 12:30}}, {name: b, context: {cluster: b, namespace: b}}]
clusters: [{name: 12:30, cluster: {server: "https://a.test"}}, {name: b, cluster: {server: "https://b.test"}}]
---
"""


def test_a_pod_prefers_a_kubeconfig_that_chooses_a_context(tmp_path):
    (tmp_path / "token").write_text("t")
    (tmp_path / "namespace").write_text("edge")
    (config := tmp_path / ".kube" / "config").parent.mkdir()

    def found(context=None, **variables):
        pod = {"KUBERNETES_SERVICE_HOST": "pod.test", "HOME": str(tmp_path)}
        access = find_access(None, pod | variables, tmp_path, context)
        return access.cluster.server, access.namespace

    account = ("https://pod.test:443", "edge")
    assert found() == account
    with pytest.raises(CredentialsError, match='context "b"'):
        found("b")
    config.write_text(TWO_CONTEXTS)
    assert [found(), found("b")] == [("https://a.test", "edge"), ("https://b.test", "b")]
    assert found(KUBECONFIG=str(tmp_path / "absent")) == account
    config.write_text(TWO_CONTEXTS.replace("current-context: 2024-01-01", ""))
    assert found() == account


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} --cluster" for name in ("check", "dump", "convert")),
        "explain --cluster http://a.test/",
        "diff --cluster .",
        "wait gateway/web",
        "serve",
    ],
)
def test_every_command_takes_a_context(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config").write_text("{}")
    result = CliRunner().invoke(main, [*command.split(), "--kubeconfig=config", "--context=prod"])
    assert (result.exit_code, 'no context named "prod"' in result.output) == (2, True)


@in_event_loop
async def test_a_plugin_prompts_and_reads_the_terminal(tmp_path):
    user = plugin(
        "assert json.loads(os.environ['KUBERNETES_EXEC_INFO'])['spec']['interactive'];"
        "print('Code?', file=sys.stderr, flush=True); token = input()"
    )
    keyboard, terminal = os.openpty()
    async with ApiServer() as server:
        config = write_kubeconfig(tmp_path / "config", {"server": server.url}, user)
        command = await asyncio.create_subprocess_exec(
            ISOLINE, "check", "--cluster", f"--kubeconfig={config}", stdin=terminal, stderr=subprocess.PIPE
        )
        prompt = await command.stderr.readline()
        os.write(keyboard, b"123456\n")
        await command.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert (prompt, command.returncode) == (b"Code?\n", 0)
    assert server.requests[0].headers["Authorization"] == "Bearer 123456"


@in_event_loop
async def test_without_a_terminal_a_plugin_is_heard_but_gets_no_input(tmp_path, capfd):
    script = "print('Visit login.test', file=sys.stderr); token = 'got' + sys.stdin.read()"
    async with ApiServer() as server:
        await ask(tmp_path, {"server": server.url}, plugin(script))
        with pytest.raises(CredentialsError, match="not a terminal"):
            await ask(tmp_path, {"server": server.url}, plugin(script, interactiveMode="Always"))
    assert (capfd.readouterr().err, server.requests[0].headers["Authorization"]) == (
        "Visit login.test\n",
        "Bearer got",
    )


@in_event_loop
async def test_a_plugin_that_hangs_can_be_given_up():
    hanging = ExecPlugin(sys.executable, "v1", args=("-c", "import signal; signal.pause()"))
    async with ApiServer() as server:
        client = Client(Access(Cluster(server.url), User(exec=hanging), plugin_timeout=0.01))
        with pytest.raises(CredentialsError, match="gave no answer"):
            await client.log_in()


async def http_connect(reader, writer):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    is_known = base64.b64encode(b"me:s3cr/t").decode() in head
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n" if is_known else b"HTTP/1.1 407 Who are you\r\n\r\n")
    return is_known and head.split()[1]


async def socks5(reader, writer):
    async def counted():
        return await reader.readexactly((await reader.readexactly(1))[0])

    await reader.readexactly(1), await counted()
    writer.write(b"\x05\x02")
    await reader.readexactly(1)
    is_known = (await counted(), await counted()) == (b"me", b"s3cr/t")
    writer.write(b"\x01\x00" if is_known else b"\x01\x01")
    if not is_known:
        return None
    await reader.readexactly(4)
    target = f"{(await counted()).decode()}:{int.from_bytes(await reader.readexactly(2))}"
    writer.write(b"\x05\x00\x00\x01" + bytes(6))
    return target


@asynccontextmanager
async def proxy_to(server, scheme):
    """It notes where each client wants to go, and leads them all to `server`."""
    targets = []

    async def copy(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(4096):
                writer.write(data)

    async def tunnel(reader, writer):
        with closing(writer):
            if target := await (socks5 if scheme == "socks5" else http_connect)(reader, writer):
                targets.append(target)
                back, forth = await asyncio.open_connection("127.0.0.1", server.url.rpartition(":")[2])
                await asyncio.gather(copy(reader, forth), copy(back, writer))

    tunnels = []
    tls = server_tls("localhost") if scheme == "https" else None
    listener = await asyncio.start_server(
        lambda *streams: tunnels.append(asyncio.create_task(tunnel(*streams))), "127.0.0.1", ssl=tls
    )
    async with listener:
        yield f"{scheme}://me:s3cr%2Ft@localhost:{listener.sockets[0].getsockname()[1]}", targets
    await asyncio.gather(*tunnels)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY"])
@in_event_loop
async def test_a_proxy_leads_to_a_name_that_only_it_knows(tmp_path, monkeypatch, scheme, source):
    def through(url):
        monkeypatch.setenv(source, url)
        cluster = {"server": f"https://{address}", "tls-server-name": "api.test", source: url}
        return ask(tmp_path, cluster | TRUST)

    async with ApiServer(server_tls("api.test")) as server, proxy_to(server, scheme) as (url, targets):
        address = f"api.localhost:{server.url.rpartition(':')[2]}"
        assert await through(url) == []
        with pytest.raises(UnreachableError, match=f"through the proxy {scheme}://localhost") as caught:
            await through(url.replace("s3cr", "wrong"))
    assert targets == [address]
    assert "wrong" not in str(caught.value)


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_direct"),
    [
        ("api.corp.test", "", False),
        ("api.corp.test", "*", True),
        ("api.corp.test", "other.test, CORP.test", True),
        ("corp.test", ".corp.test", False),
        ("api.corp.test", "*.corp.test", True),
        ("api.corp.test", "orp.test,,", False),
        ("api.corp.test:6443", "corp.test:443", False),
        ("api.corp.test", "corp.test:443", True),
        ("10.96.0.1", ".svc,10.96.0.0/12", True),
        ("10.96.0.1", "0.1,10.0.0.0/24,fd00::/8", False),
        ("[fd00::1]", "[fd00::1]:443", True),
        ("[fd00::1]", "fd00::1", True),
        ("localhost:6443", "", True),
        ("127.0.0.2:6443", "", True),
    ],
)
def test_which_servers_the_environments_proxy_is_for(server, no_proxy, is_direct):
    proxy = proxy_for(Cluster(f"https://{server}"), {"https_proxy": "proxy.test:3128", "NO_PROXY": no_proxy})
    assert str(proxy) == ("None" if is_direct else "http://proxy.test:3128")


def test_an_unknown_kind_of_proxy_is_refused():
    with pytest.raises(CredentialsError, match="proxy-url must be an http"):
        proxy_for(Cluster("https://api.test", proxy_url="socks4://proxy.test"), {})
