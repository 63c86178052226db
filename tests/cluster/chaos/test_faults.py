"""The fault suite: docs/guarantees.md says what it shows. CHAOS_MINUTES turns on the long form."""

import asyncio
import contextlib
import json
import os
import re
import secrets
import time

import pytest

from isoline.kube.client import Client
from isoline.kube.kubeconfig import find_access
from isoline.model.gateways import METRICS_PORT
from isoline.xds.delta.session import CLUSTER_LINGER
from testcluster import gomodule
from tests.cluster.chaos import faults, machine, updates
from tests.cluster.chaos.clients import Clients, requests_in
from tests.cluster.chaos.memory import Memory
from tests.cluster.chaos.site import SYSTEM, Site
from tests.cluster.chaos.waiting import poll
from tests.support.cluster import Cluster

SEED = int(os.environ.get("CHAOS_SEED", "1"))
MINUTES = float(os.environ.get("CHAOS_MINUTES", "0"))
# The long form outlasts the 50 s after which both ends of an xDS connection give it up. It stays under
# the 60 s idle time-out, which would make a thawed Envoy close its clients' connections.
OUTAGE = 53 if MINUTES else 3
# Full traffic takes a whole core, and on a busy machine it starves the control plane.
SHORTEST_PAUSE = float(os.environ.get("CHAOS_PAUSE", 0 if MINUTES else 0.25))
# Envoy holds each replaced listener while it drains, so its memory levels off only after one drain,
# and at a steady rate of change.
CHURN_PERIOD = 2.5
LISTENER_DRAIN = int(os.environ.get("CHAOS_DRAIN", 60 if MINUTES else 600))

pytestmark = [
    pytest.mark.skipif(not machine.is_the_test_cluster(), reason="it needs the test cluster's own node"),
    pytest.mark.timeout(900 + 60 * MINUTES),
]
long_form = pytest.mark.skipif(not MINUTES, reason="only in `make chaos`")


@contextlib.asynccontextmanager
async def opened_site(namespace):
    async with Client(find_access()) as api, Clients(SHORTEST_PAUSE).running(gomodule.traffic()) as clients:
        site = Site(api, clients, namespace, SEED)
        try:
            await site.open(listenerSeconds=LISTENER_DRAIN)
            yield site
        finally:
            print(f"\nSeed {SEED}: {await summary(site)}")
            for target in list(clients.targets):
                clients.remove_target(target)
            await site.close()


async def summary(site):
    counts = await site.clients.counts()
    return f"{site.updates.total()} updates {dict(site.updates)}, {requests_in(counts)} requests, of {counts}"


@pytest.fixture(scope="module")
def stage():
    """An event loop, and the site that lives on it."""
    namespace, stack = f"isoline-chaos-{secrets.token_hex(4)}", contextlib.AsyncExitStack()
    Cluster().kubectl("create", "namespace", namespace)
    with asyncio.Runner() as runner:
        try:
            yield runner, runner.run(stack.enter_async_context(opened_site(namespace)))
        finally:
            runner.run(stack.aclose())
            Cluster().delete(f"namespace/{namespace}", "--wait=false")


@pytest.fixture
def play(stage):
    """Runs a story on the site, and fails if any answer since the last one was wrong."""
    runner, site = stage

    def run(story, *arguments):
        started = time.monotonic()
        try:
            runner.run(story(site, *arguments))
        except Exception as error:
            print(f"\nStopped by {error!r}")  # At once, since pytest's report may be half an hour away.
            raise
        finally:
            print(f"({time.monotonic() - started:.0f} s)", *site.clients.failures[:5], sep="\n", end=" ")
            runner.run(site.clients.counts())
            failures, site.clients.failures = site.clients.failures, []
            assert not failures, "\n".join([f"{len(failures)} wrong answers:", *failures[:30]])

    return run


async def withstand(site, fault):
    async with site.churning():
        await fault(site, OUTAGE)
        await site.more_updates(8)
    await site.converge()


async def every_update(site):
    async def go_through(lane):
        for update in updates.updates_for(lane):
            await site.update(lane, update)

    await asyncio.gather(site.roll_the_backend_pods(), *map(go_through, site.lanes))
    await site.converge()


def test_every_update(play):
    play(every_update)


@long_form
def test_memory_is_flat_under_churn(play):
    async def story(site):
        memory = Memory()
        recording = asyncio.create_task(memory.record(site, 60 * MINUTES))
        async with site.churning(period=CHURN_PERIOD):
            while not recording.done():
                await site.roll_the_backend_pods()
                await asyncio.wait([recording], timeout=60)
        await recording
        await site.converge()
        print(f"\nMegabytes, by quarter: {memory.by_quarter()}\nSo far: {await summary(site)}")
        assert not memory.growing()

    play(story)


# Each of these kills every controller, as the expiry of the tokens does too, and waits for the Lease.
LONG_ONLY = (faults.kill_every_controller, faults.expire_the_authority, faults.reconnect_a_hundred_proxies)


@pytest.mark.parametrize(
    "fault",
    [pytest.param(each, marks=[long_form] if each in LONG_ONLY else []) for each in faults.FAULTS],
    ids=lambda fault: fault.__name__,
)
def test_fault(play, fault):
    play(withstand, fault)


async def updates_taken(envoy):
    """Envoy's own count of the xDS responses that it has applied.

    A new stream to an Envoy with TLS hosts starts with an empty LDS response, so listeners count one by one.
    """
    metrics = await faults.fetch(f"http://{envoy.address}:{METRICS_PORT}/stats/prometheus?usedonly")
    counted = r"(?<!_lds)_update_success|_manager_listener_(?:added|modified|removed|in_place_updated)"
    counters = dict(re.findall(rf"^(\S+(?:{counted})\S*) (\d+)$", metrics, re.M))
    return {
        name: count for name, count in counters.items() if "isoline-xds" not in name and "xds-" not in name
    }


def test_a_restarted_controller_sends_an_up_to_date_proxy_nothing(play):
    async def story(site):
        await asyncio.sleep(CLUSTER_LINGER + 2)  # Until the last update's old clusters are gone.
        async with faults.simulated_proxies(site, 1) as (proxy,):
            before = [await updates_taken(each) for each in site.envoys]
            connected = await faults.connected_proxies(site)
            proxy.received.clear()
            await faults.kill(site, await faults.controllers(site), mid_push=False)

            async def all_are_back():
                return await faults.connected_proxies(site) >= connected

            await poll(all_are_back, "the proxies to reconnect")
            await site.converge()
            assert proxy.received == []
            assert [await updates_taken(each) for each in site.envoys] == before
            assert all(before)

    play(story)


@pytest.mark.skipif(MINUTES < 20, reason="only in a whole `make chaos`")
def test_the_run_reaches_a_thousand_updates_and_a_million_requests(play):
    async def story(site):
        async with site.churning():
            while site.updates.total() < 1000 or requests_in(await site.clients.counts()) < 1_000_000:
                await site.more_updates(8)
        await site.converge()
        print(f"\nBefore the sabotage: {await summary(site)}")

    play(story)


# With this, a controller sends a route together with its new cluster, and calls it ready at once.
SABOTAGED = """\
from unittest import mock
from isoline.cli.main import main
mock.patch("isoline.xds.delta.session.is_warm", lambda *_: True).start()
mock.patch("isoline.controller.readiness.readiness.Readiness._behind", lambda *_: iter(())).start()
main()
"""


async def run_controllers_with(site, command):
    container = {"name": "isoline", "command": command}
    patch = json.dumps({"spec": {"template": {"spec": {"containers": [container]}}}})
    kubectl = ("kubectl", f"--namespace={SYSTEM}")
    await machine.call(*kubectl, "patch", "deployment/isoline", f"--patch={patch}")
    await machine.call(*kubectl, "rollout", "status", "deployment/isoline", "--timeout=180s")
    await faults.controllers(site)


class TestTheSuiteFails:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def sabotage(stage):
        runner, site = stage
        runner.run(run_controllers_with(site, ["python", "-c", SABOTAGED]))
        yield
        runner.run(run_controllers_with(site, None))

    def test_without_the_ready_check(self, play):
        async def story(site):
            try:
                await faults.freeze_an_envoy(site, OUTAGE)
            finally:
                await site.converge()

        with pytest.raises(AssertionError, match="a route is Ready although"):
            play(story)

    def test_without_ordering(self, play):
        async def story(site):
            limit = site.updates.total() + 500
            await site.clients.ask(site.lanes[0].answers, ["http1"], slowness=0.05)  # The gap is short.
            async with site.churning(rest=0):
                while not site.clients.failures and site.updates.total() < limit:
                    await site.more_updates(1)

        with pytest.raises(
            AssertionError, match=r"(?s)wrong answers:.*(error: 50[03]|Unavailable|Unknown|bad status)"
        ):
            play(story)
