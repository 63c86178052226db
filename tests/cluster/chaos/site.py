"""The default Gateway with three Envoys, backends, and lanes of traffic that can be kept changing."""

import asyncio
import contextlib
import math
import random
import socket
import time
from collections import Counter

from testcluster.images import TRAFFIC_IMAGE
from tests.cluster.chaos import updates
from tests.cluster.chaos.lane import AUTHORITY, EVERYONE, FIRST_PORT, GATEWAY, PORT_COUNT, Backend, Lane
from tests.cluster.chaos.store import Store
from tests.cluster.chaos.waiting import poll, until
from tests.support import documents as d
from tests.support.judge import Target

SYSTEM = GATEWAY["namespace"]
ENVOYS = {"isoline.dev/workload": "isoline-isoline"}
CONTROLLERS = {"app.kubernetes.io/name": "isoline", "app.kubernetes.io/component": "controller"}
DRAIN = {"delaySeconds": 10, "timeoutSeconds": 5}
READY = "isoline.dev/Ready"


class Site(Store):
    def __init__(self, api, clients, namespace, seed):
        super().__init__(api, namespace)
        self.clients = clients
        self.random = random.Random(seed)
        self.updates = Counter()
        self.backend_addresses = []
        self._withheld = None
        self.lanes = [
            Lane(self, f"{'grpc' if grpc else 'web'}-{'tls' if tls else 'plain'}", tls, grpc)
            for tls in (False, True)
            for grpc in (False, True)
        ]
        self.rolled = [
            Lane(self, name, False, name == "rolled-grpc") for name in ("rolled-web", "rolled-grpc")
        ]
        self._plans = {lane: _plan(lane, random.Random(f"{seed} {lane.name}")) for lane in self.lanes}

    async def open(self, **drain):
        parameters = {"scalingPolicy": {"replicas": 3}, "drainPolicy": DRAIN | drain}
        reference = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "chaos"}
        await self.apply(
            d.document("isoline.dev/v1alpha1", "GatewayParameters", f"{SYSTEM}/chaos", spec=parameters),
            d.gateway(
                d.listener(**EVERYONE), name=f"{SYSTEM}/isoline", infrastructure={"parametersRef": reference}
            ),
            AUTHORITY.config_map(),
            _backends("steady", ""),
            _backends("rolled", "first"),
        )
        pods = await self.ready_pods(self.namespace, {"app": "steady"}, 2)
        self.backend_addresses = [pod["status"]["podIP"] for pod in pods]
        await self.ready_pods(self.namespace, {"app": "rolled"}, 2)
        for lane in self.lanes:
            await self._open_lane(lane)
        for lane in self.rolled:
            await self._open_rolled_lane(lane)
        await self.until_ready()
        await self.aim_at_envoys()
        (gateway,) = await self.objects("Gateway", SYSTEM)
        self.front = Target("the Gateway's address", gateway["status"]["addresses"][0]["value"])
        await poll(lambda: _accepts(self.front.address, 443), "kube-proxy")
        self.clients.add_target(self.front)
        for lane in self.lanes + self.rolled:
            await self.clients.ask(lane.answers, lane.kinds, slowness=4 if lane in self.rolled else 1)

    async def close(self):
        await self.delete(f"Gateway/{SYSTEM}/isoline", f"GatewayParameters/{SYSTEM}/chaos")
        await self.delete(*(f"Secret/{SYSTEM}/{lane.name}" for lane in self.lanes))

    async def _open_lane(self, lane):
        if lane.answers.tls:
            lane.certificate, secret = lane.secret(lane.name)
            lane.certificates.become([lane.certificate], time.time())
            await self.apply(secret)
            await lane.listen()
        await updates.replace_a_backend(lane)

    async def _open_rolled_lane(self, lane):
        """Kubernetes itself keeps the endpoints of these."""
        service = lane.service(Backend(lane.name, FIRST_PORT))
        service["spec"]["selector"] = {"app": "rolled"}
        service["spec"]["ports"][0]["targetPort"] = FIRST_PORT
        lane.answers.pods_retire = True
        await lane.change([f"{FIRST_PORT} first"], service, lane.route(d.rule(lane.name)))

    async def aim_at_envoys(self):
        pods = await self.ready_pods(SYSTEM, ENVOYS, 3)
        (service,) = await self.objects("Service", SYSTEM, ENVOYS)
        bound = {port["port"]: port["targetPort"] for port in service["spec"]["ports"]}
        self.envoys = [
            Target(p["metadata"]["name"], p["status"]["podIP"], (bound[80], bound[443])) for p in pods
        ]
        for target in self.envoys:
            self.clients.add_target(target)

    async def roll_the_backend_pods(self):
        mark, (web, grpc) = self.rolled[0].unique("pods"), self.rolled
        answer = f"{FIRST_PORT} {mark}"
        async with self.clients.changing(web.answers, answer), self.clients.changing(grpc.answers, answer):
            await self.apply(_backends("rolled", mark))
            await self.ready_pods(self.namespace, {"app": "rolled", "mark": mark}, 2)
            await self.ready_pods(self.namespace, {"app": "rolled"}, 2)
        self.updates["roll_the_backend_pods"] += 1

    @contextlib.asynccontextmanager
    async def churning(self, rest=0.5, period=0):
        """Every lane goes through its updates, in an order that the seed decides.

        With a `period`, a lane starts no more than one in so many seconds, however fast the machine is.
        """
        going = True

        async def work(lane):
            while going:
                due = time.monotonic() + period
                await self.update(lane, next(self._plans[lane]))
                await asyncio.sleep(max(rest, due - time.monotonic()))

        async with asyncio.TaskGroup() as workers:
            for lane in self.lanes:
                workers.create_task(work(lane))
            try:
                yield
            finally:
                going = False

    async def withhold(self, update):
        """Until `converge`, no lane takes this update."""
        self._withheld = update
        await until(lambda: update.__name__ not in self.clients.doing.values(), f"{update.__name__} to end")

    async def update(self, lane, update):
        if update is self._withheld:
            return
        self.clients.doing |= dict.fromkeys([lane.answers.host, lane.newcomer.host], update.__name__)
        await update(lane)
        self.updates[update.__name__] += 1

    async def more_updates(self, count):
        goal = self.updates.total() + count
        while (done := self.updates.total()) < goal:
            await until(lambda done=done: self.updates.total() > done, "an update to reach the proxies")

    def excuse(self, *targets, stuck=True):
        """Until `converge`, these may serve an older configuration. They still may not fail a request."""
        for target in {*targets, self.front}:
            target.behind_since, target.stuck = time.time(), stuck

    async def converge(self):
        """With no update under way: wait until every proxy serves the last of each, and hold it to that."""
        self._withheld = None
        for target in self.clients.targets:
            target.stuck = False
        await self.until_ready()
        await self.clients.reach_all()
        await self.clients.counts()
        for target in self.clients.targets:
            target.behind_since = target.streams_end_at = math.inf

    async def readiness_of_a_new_route(self):
        """The first condition that it gets."""
        lane = self.rolled[0]
        name = lane.unique("witness")
        await self.apply(lane.route(d.rule(lane.name), name=name, host=f"{name}.chaos.test"))

        async def condition():
            routes = await self.objects("HTTPRoute", self.namespace)
            return next(_readiness(each) for each in routes if each["metadata"]["name"] == name)

        try:
            return await poll(condition, f"the status of {name}", pause=0.1)
        finally:
            await self.delete(f"HTTPRoute/{name}")

    async def until_ready(self):
        behind = {}

        async def all_ready():
            objects = await self.objects("HTTPRoute", self.namespace) + await self.objects("Gateway", SYSTEM)
            conditions = {each["metadata"]["name"]: _readiness(each) for each in objects}
            behind.clear()
            behind.update({name: each for name, each in conditions.items() if each.get("status") != "True"})
            return not behind

        await poll(all_ready, lambda: f"these to be Ready: {behind}", pause=0.2)


def _plan(lane, chance):
    while True:
        every = updates.updates_for(lane)
        yield from chance.sample(every, len(every))


async def _accepts(address, port):
    with contextlib.suppress(OSError), await asyncio.to_thread(socket.create_connection, (address, port), 1):
        return True
    return False


def _readiness(found):
    """The condition, if it is of the current generation."""
    status, generation = found.get("status", {}), found["metadata"]["generation"]
    conditions = (status.get("parents") or [status])[0].get("conditions", ())
    wanted = {"type": READY, "observedGeneration": generation}
    return next((each for each in conditions if wanted.items() <= each.items()), {})


def _backends(name, mark):
    pair = AUTHORITY.issue("app.internal")
    container = {
        "name": "backend",
        "image": TRAFFIC_IMAGE,
        "args": ["backend"],
        "env": [{"name": "MARK", "value": mark}, {"name": "KEY_PAIR", "value": pair.pem + pair.key_pem}],
        # Without a share like the Envoys', a busy node starves it until their TLS handshakes time out.
        "resources": {"requests": {"cpu": "50m"}},
        "readinessProbe": {
            "tcpSocket": {"port": FIRST_PORT + PORT_COUNT - 1},
            "periodSeconds": 2,
            "timeoutSeconds": 30,
        },
    }
    labels = {"app": name, "mark": mark, "testcluster/keeps-cpu-request": "true"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template}
    return d.document("apps/v1", "Deployment", name, spec=spec)
