"""The mutating webhook and the sidecars' ConfigMap, against the stand-in API server."""

import asyncio
import re

import pytest

from isoline.config.keys import Config
from isoline.controller.envoys.sidecar_trust import SidecarTrust
from isoline.provision.manifests import trust_data
from tests.support.api_server import in_event_loop, running, until
from tests.support.injection import injecting, pod
from tests.unit.controller.test_serve import cluster


def redirected(admitted):
    return re.findall(r"--destination (\S+)", admitted["spec"]["initContainers"][0]["command"][-1])


@in_event_loop
async def test_a_pod_gets_one_sidecar_once_the_service_ranges_are_known(tmp_path):
    mesh = {"enabled": True, "resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}
    async with injecting(tmp_path, service_cidrs=None, mesh=mesh) as (server, controller, admit):
        assert "ServiceCIDRs" in await admit(pod())
        assert await admit(pod(hostNetwork=True)) == pod(hostNetwork=True)
        server.put("servicecidrs", "kubernetes", "", spec={"cidrs": ["10.96.0.0/16"]})
        async with asyncio.timeout(60):
            while isinstance(admitted := await admit(pod()), str):
                pass
        assert redirected(admitted) == ["10.96.0.0/16"]
        assert [each["resources"] for each in admitted["spec"]["initContainers"]] == [mesh["resources"]] * 2
        assert await admit(admitted) == admitted
        assert "isoline.dev/mesh=disabled" in await admit(pod(securityContext={"runAsUser": 15001}))
        assert not controller.messages("error")


@pytest.mark.parametrize(("own", "ipv6"), [("10.0.0.5", []), ("10.0.0.5,fd00::5", ["fd00:96::/112"])])
@in_event_loop
async def test_ipv6_is_redirected_where_pods_have_it(tmp_path, monkeypatch, own, ipv6):
    monkeypatch.setenv("POD_IPS", own)
    async with injecting(tmp_path, mesh={"enabled": True}) as (_, _, admit):
        assert redirected(await admit(pod())) == ["10.96.0.0/16", *ipv6]


@in_event_loop
async def test_the_trust_bundle_follows_labels_rotations_and_deletions():
    async with cluster() as server, server.client() as client:

        def holds(bundle):
            held = server.objects.get(("configmaps", "shop", "isoline.mesh"), {})
            return held.get("data") == trust_data(bundle)

        trust = SidecarTrust(client, Config(watch_namespaces=("shop",)))
        trust.trust("first")
        server.put("namespaces", "unwatched", "")
        async with running(trust.lead()):
            server.put("namespaces", "shop", "")
            await until(lambda: holds("first"))
            server.remove("configmaps", "isoline.mesh", "shop")
            await until(lambda: holds("first"))
            server.remove("namespaces", "shop", "")  # As a watch shows the loss of its label.
            trust.trust("second")
            await until(lambda: holds("second"))
        assert server.calls("GET", labelSelector="isoline.dev/mesh=enabled")
        assert {each.path.split("/")[4] for each in server.calls("PATCH")} == {"shop"}
