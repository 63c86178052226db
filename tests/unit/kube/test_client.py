import asyncio
import json
import logging
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from isoline.kube import credentials
from isoline.kube.client import EVERYTHING, Client
from isoline.kube.errors import (
    ApiError,
    CredentialsError,
    ForbiddenError,
    UnauthorizedError,
    UnreachableError,
)
from isoline.kube.kubeconfig import Access, Cluster, ExecPlugin, User, Variable
from isoline.kube.resource import ApiResource
from isoline.kube.retries import ApiProblems
from tests.support.api_server import ApiServer, in_event_loop, refuse, until
from tests.support.pki import Certificate

MAPS = ApiResource("v1", "ConfigMap", "configmaps")
EXEC_V1 = "client.authentication.k8s.io/v1"


def tokens(server):
    return [request.headers["Authorization"].removeprefix("Bearer ") for request in server.requests]


def plugin(script, **options):
    return ExecPlugin(sys.executable, EXEC_V1, args=("-c", script), **options)


def self_signed(name):
    key = ec.generate_private_key(ec.SECP256R1())
    subject, now = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1)
    ).add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem), secret


@in_event_loop
async def test_a_429_is_retried_after_the_time_that_it_names():
    async with ApiServer() as server, server.client() as client:
        server.put("configmaps", "a")
        server.intercept = lambda _: (
            refuse(429, **{"Retry-After": "1"}) if len(server.requests) == 1 else None
        )
        started = time.monotonic()
        assert (await client.get(MAPS, "default", "a"))["metadata"]["name"] == "a"
        assert time.monotonic() - started >= 1


@pytest.mark.parametrize(("size", "pages"), [(10, [20, 20]), (500_000, [20, 9, 9, 2])])
@in_event_loop
async def test_pages_follow_the_size_of_the_objects(size, pages):
    async with ApiServer() as server, server.client() as client:
        for i in range(40):
            server.put("configmaps", f"m{i}", data={"text": "x" * size})
        assert [len(page.items) async for page in client.pages(MAPS)] == pages


@in_event_loop
async def test_endless_429s_end_in_an_error():
    async with ApiServer() as server, server.client() as client:
        server.intercept = lambda _: refuse(429, "slow down", **{"Retry-After": "0"})
        with pytest.raises(ApiError, match="slow down"):
            await client.list_all(MAPS)


@in_event_loop
async def test_a_rotated_token_is_read_on_a_401(tmp_path):
    file = tmp_path / "token"
    file.write_text("old\n")
    async with ApiServer() as server, server.client(token_file=str(file)) as client:
        await client.list_all(MAPS)
        file.write_text("new\n")
        server.intercept = lambda request: None if "new" in request.headers["Authorization"] else refuse(401)
        await client.list_all(MAPS)
        assert tokens(server) == ["old", "old", "new"]
        server.intercept = lambda _: refuse(401)
        with pytest.raises(UnauthorizedError):
            await client.list_all(MAPS)


@in_event_loop
async def test_a_rotated_token_is_read_before_the_old_one_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
    file = tmp_path / "token"
    async with ApiServer() as server, server.client(token_file=str(file)) as client:
        for token in ("old", "new"):
            file.write_text(token)
            await client.list_all(MAPS)
    assert tokens(server) == ["old", "new"]


@pytest.mark.parametrize(
    ("expiry", "runs"), [("2001-01-01T00:00:00Z", 2), ("2999-01-01T00:00:00Z", 1), (None, 1)]
)
@in_event_loop
async def test_an_exec_plugin_runs_again_only_when_its_token_expires(expiry, runs):
    script = (
        "import json, os; info = json.loads(os.environ['KUBERNETES_EXEC_INFO']);"
        "token = ' '.join([os.environ['WHO'], info['spec']['cluster']['server'], os.urandom(8).hex()]);"
        f"print(json.dumps(info | {{'status': {{'token': token, 'expirationTimestamp': {expiry!r}}}}}))"
    )
    user = plugin(script, env=(Variable("WHO", "me"),), provide_cluster_info=True)
    async with ApiServer() as server, server.client(exec=user) as client:
        await client.list_all(MAPS)
        await client.list_all(MAPS)
    assert len(set(tokens(server))) == runs
    assert tokens(server)[0].startswith(f"me {server.url} ")


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (plugin("raise SystemExit('log in first')"), "exited with status 1"),
        (plugin("print('hunter2')"), "did not print an ExecCredential"),
        (plugin("print('{\"status\": {}}')"), "neither a token nor a client certificate"),
        (ExecPlugin("no-such-plugin", EXEC_V1, install_hint="Install it."), "cannot run .* Install it."),
    ],
)
@in_event_loop
async def test_a_broken_exec_plugin_is_explained(user, message):
    async with ApiServer() as server, server.client(exec=user) as client:
        with pytest.raises(CredentialsError, match=message) as caught:
            await client.list_all(MAPS)
    assert "hunter2" not in str(caught.value)


@in_event_loop
async def test_tls_checks_the_server_and_shows_a_client_certificate(tmp_path):
    (authority, server_key), (certificate, key) = self_signed("api.test"), self_signed("me")
    (tmp_path / "server.pem").write_bytes(authority + server_key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=certificate.decode())
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(tmp_path / "server.pem")
    issued = {"status": {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}}
    inline = User(client_certificate_data=certificate, client_key_data=key)
    async with ApiServer(tls) as server:
        cluster = Cluster(server.url, certificate_authority_data=authority, tls_server_name="api.test")
        for user in (inline, User(exec=plugin(f"print({json.dumps(issued)!r})"))):
            async with Client(Access(cluster, user)) as client:
                assert await client.list_all(MAPS) == []
        wrong = Cluster(server.url, certificate_authority_data=certificate, tls_server_name="api.test")
        async with Client(Access(wrong, inline)) as client:
            with pytest.raises(UnreachableError, match="certificate verify failed"):
                await client.list_all(MAPS)
        async with Client(
            Access(cluster, User(client_certificate_data=authority, client_key_data=key))
        ) as client:
            with pytest.raises(CredentialsError, match="not a matching PEM pair"):
                await client.list_all(MAPS)


@in_event_loop
async def test_an_unreachable_server_is_named():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{not_listening.getsockname()[1]}"
        async with Client(Access(Cluster(url), User())) as client:
            with pytest.raises(UnreachableError, match=f"cannot reach the API server at {url}"):
                await client.list_all(MAPS)


@in_event_loop
async def test_missing_permissions_share_one_message(caplog):
    problems = ApiProblems()
    for _ in range(3):
        for action in ("list services", "list secrets"):
            problems.report(action, ForbiddenError(403, f"cannot {action}", action))
    await until(lambda: caplog.records)
    [record] = caplog.records
    assert record.levelno == logging.ERROR
    assert "not allowed to list secrets, list services" in record.getMessage()


def test_a_watch_that_is_left_closes_its_socket_without_the_servers_help(monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    Certificate("localhost").load_into(tls)
    sockets = []

    def tracked(address):
        sockets.append(socket.socket(*address[:3]))
        return sockets[-1]

    def send_one_event(listener):
        connection = tls.wrap_socket(listener.accept()[0], server_side=True)
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n{}\n\r\n")
        return connection

    async def first_event(port):
        cluster = Cluster(f"https://127.0.0.1:{port}", insecure_skip_tls_verify=True)
        async with (
            Client(Access(cluster, User())) as client,
            aclosing(client.watch(MAPS, EVERYTHING, {}, 30, lambda: None)) as events,
        ):
            return await anext(events)

    monkeypatch.setattr("isoline.kube.client._probing_socket", tracked)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(30)
        silent = threads.submit(send_one_event, listener)
        assert asyncio.run(first_event(listener.getsockname()[1])) == b"{}"
        with silent.result():
            assert [each.fileno() for each in sockets] == [-1]
