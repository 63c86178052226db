"""`--cluster`, against the stand-in API server."""

import asyncio
import json

import yaml
from click.testing import CliRunner

from isoline.api.kinds import BY_KIND, KINDS
from isoline.cli.main import main
from isoline.identity import GATEWAY_CONTROLLER
from tests.support.api_server import ApiServer, in_event_loop, refuse
from tests.support.controller import write_kubeconfig
from tests.support.documents import document, gateway, gateway_api, route, rule, service

CLASS = gateway_api("GatewayClass", "isoline", controllerName=GATEWAY_CONTROLLER)


def fill(server, *documents):
    for kind in KINDS:
        server.served.setdefault(kind.group_version(), set()).add(kind.plural)
    for each in documents:
        metadata = each["metadata"]
        server.put(BY_KIND[each["kind"]].plural, metadata["name"], metadata["namespace"], **each)


async def check(server, folder, *documents):
    kubeconfig = write_kubeconfig(folder / "kubeconfig", {"server": server.url}, {})
    arguments = ["check", "--cluster", "--kubeconfig", str(kubeconfig), "-o", "json"]
    if documents:
        (folder / "new.yaml").write_text(yaml.safe_dump_all(documents))
        arguments.append(str(folder / "new.yaml"))
    result = await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)
    assert {request.method for request in server.requests} == {"GET"}
    return result


def findings(result):
    return [(each["object"], each["message"]) for each in json.loads(result.stdout)["findings"]]


@in_event_loop
async def test_a_cluster_is_read_alone(tmp_path):
    async with ApiServer() as server:
        fill(server, CLASS, gateway(), route("shop", rule("absent")))
        result = await check(server, tmp_path)
    assert result.exit_code == 1
    assert findings(result) == [("HTTPRoute/default/shop", "Service/default/absent does not exist")]
    assert json.loads(result.stdout)["findings"][0]["file"] == "<cluster>"


@in_event_loop
async def test_a_file_replaces_its_object_and_keeps_its_age(tmp_path):
    async with ApiServer() as server:
        old, young = route("z", rule("absent"), created=2020), route("a", rule("app", "/a"), created=2021)
        fill(server, CLASS, gateway(), service("app"), old, young)
        result = await check(server, tmp_path, route("z", rule("app", "/a")))
    assert result.exit_code == 0
    assert findings(result) == [
        ("HTTPRoute/default/a", "loses to an identical match in HTTPRoute/default/z spec.rules[0]")
    ]


@in_event_loop
async def test_the_installed_configuration_counts(tmp_path):
    external = service("app", type="ExternalName", externalName="app.example")
    config = document(
        "v1", "ConfigMap", "ops/isoline", data={"config.yaml": "enableExternalNameService: true"}
    )
    async with ApiServer() as server:
        fill(server, CLASS, gateway(), external, route("shop", rule("app")))
        assert "ExternalName Services are off" in (await check(server, tmp_path)).stdout
        fill(server, config)
        assert findings(await check(server, tmp_path)) == []


@in_event_loop
async def test_a_gateway_whose_class_does_not_exist_is_named(tmp_path):
    def of_class(name):
        return gateway_api("Gateway", name, **gateway()["spec"] | {"gatewayClassName": name})

    theirs = gateway_api("GatewayClass", "theirs", controllerName="example.com/other")
    message = 'no controller serves it, since GatewayClass/isolne does not exist (did you mean "isoline"?)'
    async with ApiServer() as server:
        fill(server, CLASS, theirs, of_class("theirs"))
        in_a_file = await check(server, tmp_path, of_class("isolne"))
        fill(server, of_class("isolne"))
        in_the_cluster = await check(server, tmp_path)
    assert findings(in_a_file) == findings(in_the_cluster) == [("Gateway/default/isolne", message)]
    assert "another controller" not in in_a_file.stderr


@in_event_loop
async def test_a_missing_permission_is_named(tmp_path):
    async with ApiServer() as server:
        fill(server, CLASS)
        server.intercept = lambda request: refuse(403) if request.path.endswith("secrets") else None
        result = await check(server, tmp_path)
    assert result.exit_code == 2
    assert "needs permission to list secrets" in result.stderr


def test_some_input_is_needed():
    result = CliRunner().invoke(main, ["check"])
    assert result.exit_code == 2
    assert "Give a PATH, --cluster, or both" in result.stderr
