import asyncio
import base64
import json
import subprocess

import pytest
import yaml
from click.testing import CliRunner

from isoline.cli.main import main
from isoline.model.redaction import REDACTED
from isoline.render.dump import dump
from tests.support import httpproxy as h
from tests.support.api_server import ApiServer, in_event_loop
from tests.support.controller import ISOLINE, write_kubeconfig
from tests.support.documents import backend, document, flatten, gateway, https, listener, route, rule
from tests.support.live import Live
from tests.support.pki import Certificate
from tests.unit.cli.test_check_cluster import CLASS, fill

CERTIFICATE = Certificate("shop.test")
KEY_SET = json.dumps(
    {"keys": [{"kty": "oct", "alg": "HS256", "k": "aHVudGVyMmh1bnRlcjJodW50ZXIyaHVudGVyMmh1bnQ"}]}
)
PROVIDER = {"name": "own", "localJWKS": {"secretName": "keys", "key": "jwks"}}
HEADERS = [{"name": "Authorization", "value": "Bearer hunter2"}, {"name": "x-team", "value": "hunter2"}]
PROTECTED = rule(
    "shop",
    matches=[
        {
            "headers": [{"name": "X-Api-Key", "value": "hunter2"}, {"name": "origin", "value": "carts"}],
            "queryParams": [{"name": "sig", "value": "hunter2"}],
        }
    ],
    filters=[
        {"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": HEADERS}},
        {
            "type": "ExtensionRef",
            "extensionRef": {"group": "isoline.dev", "kind": "RoutePolicy", "name": "jwt"},
        },
    ],
)
SITE = [
    gateway(listener(), https()),
    CERTIFICATE.secret(),
    document("v1", "Secret", "keys", stringData={"jwks": KEY_SET}),
    document("isoline.dev/v1alpha1", "RoutePolicy", "jwt", spec={"jwtProviders": [PROVIDER]}),
    route("shop", PROTECTED, hostnames=["shop.test"]),
    route("blog", rule("blog"), hostnames=["blog.test"]),
    route("rest", rule("rest"), hostnames=["*.test"]),
    *flatten(backend(name, 1) for name in ("shop", "blog", "rest")),
]


def isoline_dump(*arguments, documents=SITE):
    return CliRunner().invoke(
        main, ["dump", *arguments], yaml.safe_dump_all(documents), catch_exceptions=False
    )


def leaves(value):
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


def without_secrets(ours, envoys):
    """Envoy's value, withholding what ours does."""
    if isinstance(ours, dict) and isinstance(envoys, dict):
        return {key: without_secrets(ours.get(key), each) for key, each in envoys.items()}
    if isinstance(ours, list) and isinstance(envoys, list):
        return list(map(without_secrets, ours, envoys)) + envoys[len(ours) :]
    return REDACTED if ours == REDACTED else envoys


def test_it_is_what_a_real_envoy_holds():
    with Live() as live:
        (update,) = live.become(SITE).updates.values()
        dumped = dump(update)
        for section, resource, key in [
            ("routeTables", "dynamic_route_configs", "route_config"),
            ("clusters", "dynamic_active_clusters", "cluster"),
            ("secrets", "dynamic_active_secrets", "secret"),
        ]:
            configs = json.loads(live.admin(f"/config_dump?resource={resource}"))["configs"]
            held = sorted((each[key] for each in configs), key=lambda each: each["name"])
            if section == "secrets":
                for each in held:  # The xDS server adds a random one as it sends: see `salted`.
                    del each["tls_certificate"]["password"]
            assert dumped[section] == without_secrets(dumped[section], held) != []


@pytest.mark.parametrize("output", ["text", "json"])
def test_no_key_or_credential_is_shown(output):
    text = isoline_dump("-", "-o", output).stdout
    shown = set(leaves(yaml.safe_load(text)))
    for secret in (CERTIFICATE.key_pem, KEY_SET):
        assert base64.b64encode(secret.encode()).decode() not in shown
    assert "hunter2" not in text
    assert {
        base64.b64encode(CERTIFICATE.pem.encode()).decode(),
        "carts",
        "HTTPRoute/default/shop/rules[0]",
    } <= shown
    assert "local_jwks" in text


def test_nor_is_one_that_an_httpproxy_holds():
    headers = h.setting(x_team="hunter2")
    keys = {"name": "main", "default": True, "remoteJWKS": {"uri": "https://keys.test/?sig=hunter2"}}
    server = {"extensionRef": {"name": "auth"}, "authPolicy": {"context": {"tenant": "hunter2"}}}
    target = h.service("shop", requestHeadersPolicy=headers)
    rules = h.to([target, "blog"], h.header("x-pin", contains="hunter2"), responseHeadersPolicy=headers)
    root = h.secure(rules, jwtProviders=[keys], authorization=server)
    text = isoline_dump("-", documents=[*SITE, root, *flatten(h.extension("auth", 1))]).stdout
    assert "hunter2" not in text
    assert all(each in text for each in ("x-pin", "tenant", f"/?{REDACTED}"))


def test_a_host_narrows_it_to_what_that_host_can_reach():
    (proxy,) = yaml.safe_load(isoline_dump("-", "--host", "Shop.test").stdout)["proxies"]
    assert [each["name"] for each in proxy["clusters"]] == ["default/rest/80/http", "default/shop/80/http"]
    domains = {host["domains"][0] for table in proxy["routeTables"] for host in table["virtual_hosts"]}
    assert domains == {"shop.test", "*.test", "*"}


def test_a_gateway_can_be_chosen_and_a_wrong_one_is_refused():
    both = [*SITE, gateway(name="other")]
    chosen = yaml.safe_load(isoline_dump("-", "--gateway", "default/other", documents=both).stdout)
    assert [each["gateway"] for each in chosen["proxies"]] == ["default/other"]
    wrong = isoline_dump("-", "--gateway", "default/absent")
    assert (wrong.exit_code, wrong.stdout) == (2, "")
    assert "Gateway/default/gateway" in wrong.stderr
    assert isoline_dump("-", documents=[route("lone")]).exit_code == 2


@in_event_loop
async def test_a_cluster_is_dumped_with_the_ports_that_its_envoys_bind(tmp_path):
    async with ApiServer() as server:
        fill(server, CLASS, gateway(), route("shop", rule("shop")), *backend("shop", 1))
        kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", {"server": server.url}, {})
        result = await asyncio.to_thread(isoline_dump, "--cluster", "--kubeconfig", str(kubeconfig))
    (proxy,) = yaml.safe_load(result.stdout)["proxies"]
    addresses = {each["name"]: each["address"]["socket_address"] for each in proxy["listeners"]}
    assert addresses["tcp-80"]["port_value"] == 64592
    assert [each["name"] for each in proxy["clusters"]] == ["default/shop/80/http"]


def test_two_runs_print_the_same_text():
    manifests = json.dumps(SITE).encode()
    first, second = (subprocess.check_output([ISOLINE, "dump", "-"], input=manifests) for _ in range(2))
    assert first == second
