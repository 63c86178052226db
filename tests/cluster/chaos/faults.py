"""The faults. Each strikes while the lanes are changing, and returns when its cause is gone.

`outage` is how many seconds a lasting fault lasts.
"""

import asyncio
import contextlib
import json
import os
import signal
import time
import urllib.request
from datetime import datetime

from isoline.kube.client import EVERYTHING
from testcluster import release
from testcluster.build import IMAGE
from tests.cluster.chaos import credentials, machine, updates
from tests.cluster.chaos.simulated import SimulatedProxy
from tests.cluster.chaos.site import CONTROLLERS, DRAIN, ENVOYS, SYSTEM
from tests.cluster.chaos.store import patiently, resource_of
from tests.cluster.chaos.waiting import poll, until
from tests.support.controller import total

HEALTH_PORT, XDS_PORT = 8000, 8001


async def controllers(site):
    return await site.ready_pods(SYSTEM, CONTROLLERS, 2)


async def connected_proxies(site):
    addresses = (pod["status"]["podIP"] for pod in await controllers(site))
    return sum(
        [total(await fetch(f"http://{each}:{HEALTH_PORT}/metrics"), "isoline_proxies") for each in addresses]
    )


async def kill(site, pods, mid_push=True):
    """SIGKILL, so that nothing is handed over. Deleting the pods spares the kubelet's growing back-off."""
    processes = [await machine.process_of(pod, "isoline") for pod in pods]
    if mid_push:
        site.written.clear()
        await site.written.wait()
        await asyncio.sleep(site.random.uniform(0, 0.02))
    for pid in processes:
        os.kill(pid, signal.SIGKILL)
    await site.delete(*(f"Pod/{SYSTEM}/{pod['metadata']['name']}" for pod in pods))


async def kill_the_leader(site, outage):
    async def leaders():
        (lease,) = (
            each for each in await site.objects("Lease", SYSTEM) if each["metadata"]["name"] == "isoline"
        )
        holder = lease["spec"].get("holderIdentity", "").partition("_")[0]
        return [pod for pod in await controllers(site) if pod["metadata"]["name"] == holder]

    await kill(site, await poll(leaders, "a leader"))


async def kill_every_controller(site, outage):
    await kill(site, await controllers(site))


async def restart_the_api_server(site, outage):
    os.kill(machine.daemon("kube-apiserver"), signal.SIGKILL)
    await asyncio.sleep(1)
    await patiently(lambda: site.api.read("/version"))


async def compact_etcd(site, outage):
    """First under live watches. Then under a paused controller's, which must list again.

    The API server's own cache would hide the compaction from those, so it is restarted too.
    """
    await _compact(site)
    await site.more_updates(4)
    paused = await machine.process_of(site.random.choice(await controllers(site)), "isoline")
    with _frozen(paused):
        await asyncio.sleep(2)
        await _compact(site)
        await restart_the_api_server(site, outage)


async def _compact(site):
    page = await patiently(lambda: anext(site.api.pages(resource_of("Namespace"), EVERYTHING)))
    order = json.dumps({"revision": page.metadata.resource_version, "physical": True}).encode()
    await fetch("http://127.0.0.1:2379/v3/kv/compaction", order)


async def fetch(url, body=None):
    def read():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body, 60) as response:
            return response.read().decode()

    return await asyncio.to_thread(read)


@contextlib.contextmanager
def _frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


async def _victim(site):
    """One Envoy's name and process."""
    pod = site.random.choice(await site.ready_pods(SYSTEM, ENVOYS, 3))
    name, pid = pod["metadata"]["name"], await machine.process_of(pod, "envoy")
    site.excuse(*(each for each in site.envoys if each.name == name))
    return name, pid


async def _go_on_without(site, victim, outage):
    """The others must take every change, and status must not hide that this one does not."""
    ready = await site.readiness_of_a_new_route()
    assert ready["status"] == "False", f"a route is Ready although {victim} cannot have it"
    await asyncio.gather(asyncio.sleep(outage), site.more_updates(8))


async def freeze_an_envoy(site, outage):
    name, pid = await _victim(site)
    with _frozen(pid):
        await _go_on_without(site, name, outage)


async def cut_an_envoy_off(site, outage):
    """Packets vanish both ways, so neither side is told."""
    name, pid = await _victim(site)
    firewall = ("nsenter", f"--target={pid}", "--net", "iptables")
    try:
        for chain, end in ("OUTPUT", "--dport"), ("INPUT", "--sport"):
            await machine.call(*firewall, "--append", chain, "-p", "tcp", end, str(XDS_PORT), "-j", "DROP")
        await _go_on_without(site, name, outage)
    finally:
        await machine.call(*firewall, "--flush")


async def expire_the_tokens(site, outage):
    """Every Envoy must reconnect with an expired token. The kubelet's next visit brings a valid one."""
    envoys = await site.ready_pods(SYSTEM, ENVOYS, 3)
    for pod in envoys:
        credentials.expire_token(pod)
    await kill(site, await controllers(site))

    async def is_refused():
        for pod in envoys:
            credentials.expire_token(pod)  # The kubelet may have come by already.
        selector = ",".join(map("=".join, CONTROLLERS.items()))
        logs = await machine.call("kubectl", "logs", f"--namespace={SYSTEM}", f"--selector={selector}")
        return "its token is not a valid one" in logs

    await controllers(site)
    await poll(is_refused, "a controller to refuse a token")
    await _summon_the_kubelet(site, envoys)


async def expire_the_authority(site, outage):
    """The controllers come back with a certificate that no Envoy trusts until its volume is refreshed."""
    envoys = await site.ready_pods(SYSTEM, ENVOYS, 3)
    files = [credentials.volume_of(pod) / "xds-authority.json" for pod in envoys]
    old = files[0].read_text()
    await site.apply(credentials.expired_authority(SYSTEM))
    await kill(site, await controllers(site))

    async def is_trusted():
        await _summon_the_kubelet(site, envoys)
        return all(file.read_text() != old for file in files)

    await poll(is_trusted, "the new authority to reach the Envoys", pause=2)


async def _summon_the_kubelet(site, pods):
    """It refreshes a pod's volumes on any change to the pod, and by itself within 90 seconds."""
    note = {"metadata": {"annotations": {"chaos.test/summoned": str(time.time())}}}
    for pod in pods:
        await site.api.patch(resource_of("Pod"), SYSTEM, pod["metadata"]["name"], note)


async def upgrade_the_chart(site, outage):
    """To a new image tag, which replaces every controller and every Envoy."""
    # Clients reconnect here. One that landed on a passing listener would rightly be drained with it.
    await site.withhold(updates.add_and_remove_listeners)
    old = {pod["metadata"]["name"] for pod in await site.ready_pods(SYSTEM, ENVOYS, 3)}
    tag = f"chaos-{time.time_ns()}"
    await machine.call(*machine.CONTAINERS, "images", "tag", IMAGE, f"{IMAGE.rpartition(':')[0]}:{tag}")
    site.excuse(*site.envoys, stuck=False)
    upgrade = ("upgrade", release.RELEASE, release.CHART, "--reuse-values", f"--set=image.tag={tag}")
    helm = machine.call("helm", f"--namespace={SYSTEM}", *upgrade)
    await asyncio.gather(helm, *(_see_off(site, each) for each in site.envoys))

    async def are_replaced():
        return old.isdisjoint(pod["metadata"]["name"] for pod in await site.objects("Pod", SYSTEM, ENVOYS))

    await poll(are_replaced, "the old Envoys to go")
    await site.aim_at_envoys()
    site.excuse(*site.envoys, stuck=False)


async def _see_off(site, envoy):
    """The drain counts from the moment that this pod is deleted."""

    async def deleted_at():
        metadata = (await site.api.get(resource_of("Pod"), SYSTEM, envoy.name))["metadata"]
        if deadline := metadata.get("deletionTimestamp"):
            return datetime.fromisoformat(deadline).timestamp() - metadata["deletionGracePeriodSeconds"]
        return None

    envoy.streams_end_at = await poll(deleted_at, f"{envoy.name} to be deleted") + sum(DRAIN.values())
    site.front.streams_end_at = min(site.front.streams_end_at, envoy.streams_end_at)
    await site.clients.retire_target(envoy)


@contextlib.asynccontextmanager
async def simulated_proxies(site, count):
    """Yields them once each holds a whole configuration."""
    volume = credentials.volume_of((await site.ready_pods(SYSTEM, ENVOYS, 3))[0])
    service = await site.api.get(resource_of("Service"), SYSTEM, "isoline")
    address = f"{service['spec']['clusterIP']}:{XDS_PORT}"
    proxies = [SimulatedProxy(f"simulated-{number}", address, volume) for number in range(count)]
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(proxy.run()) for proxy in proxies]
        for proxy in proxies:
            await until(lambda proxy=proxy: proxy.is_whole, f"{proxy.name} to be configured")
        yield proxies
        for task in tasks:
            task.cancel()


async def reconnect_a_hundred_proxies(site, outage):
    async with simulated_proxies(site, 100) as proxies:
        await kill(site, await controllers(site))
        for proxy in proxies:
            proxy.received.clear()
        await controllers(site)
        for proxy in proxies:
            await until(lambda proxy=proxy: proxy.received and proxy.is_whole, f"{proxy.name} to catch up")


FAULTS = [
    restart_the_api_server,
    compact_etcd,
    freeze_an_envoy,
    cut_an_envoy_off,
    kill_the_leader,
    kill_every_controller,
    expire_the_tokens,
    expire_the_authority,
    reconnect_a_hundred_proxies,
    upgrade_the_chart,
]
