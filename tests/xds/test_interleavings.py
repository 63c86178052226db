"""Random changes, delays and reconnections: no route to a cold cluster, no hidden lag, no deadlock."""

import random
from collections import deque

import pytest

from isoline.render.output import Kind
from isoline.render.settings import Layout, RenderSettings
from isoline.xds.session import CLUSTER_LINGER, Request, Session
from isoline.xds.snapshot import Snapshot
from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.world import World

HOSTS = ["a.shop.test", "b.shop.test", "*.shop.test", "*.test"]
BACKENDS = ["red", "green", "blue"]
OPENING_ORDER = Kind.CLUSTER, Kind.ENDPOINTS, Kind.LISTENER, Kind.SCOPE, Kind.TABLE
NAMED = Kind.ENDPOINTS, Kind.TABLE


class DistantProxy:
    """Subscribes as Envoy does. Messages wait in a queue each way."""

    def __init__(self, layout):
        self._layout = layout
        self.held = {kind: {} for kind in Kind}
        self.tables_of_scopes = {}
        self._subscribed = {kind: set() for kind in NAMED}
        self.inbox, self.outbox = deque(), deque()

    def reconnect(self):
        self.inbox.clear()
        self.outbox.clear()
        for kind in OPENING_ORDER:
            versions = {name: each.version for name, each in self.held[kind].items()}
            if kind is not Kind.SCOPE or self._layout is not Layout.PLAIN:
                self.outbox.append(Request(kind, sorted(self._subscribed.get(kind, ())), versions=versions))

    def take(self):
        kind, nonce, changes = self.inbox.popleft()
        for name, resource in changes.items():
            if resource is None and kind not in NAMED:
                self.held[kind].pop(name, None)
            elif resource and name in self._subscribed.get(kind, [name]):
                self.held[kind][name] = resource
        scoped = {self.tables_of_scopes[name] for name in self.held[Kind.SCOPE]}
        self._follow(Kind.ENDPOINTS, set(self.held[Kind.CLUSTER]))
        self._follow(Kind.TABLE, set(self.held[Kind.LISTENER]) if self._layout is Layout.PLAIN else scoped)
        self.outbox.append(Request(kind, nonce=nonce))

    def serves(self, key):
        port, hostname = key
        scope = f"{port}/{'*' if '*' in hostname else hostname}"
        if port not in self.held[Kind.LISTENER]:
            return None
        if self._layout is not Layout.PLAIN and scope not in self.held[Kind.SCOPE]:
            return None
        table = self.held[Kind.TABLE].get(self.tables_of_scopes.get(scope, port))
        return next((part for part in table.parts if part.hostname == hostname), None) if table else None

    def _follow(self, kind, names):
        added, dropped = names - self._subscribed[kind], self._subscribed[kind] - names
        self._subscribed[kind] = names
        for name in dropped:
            self.held[kind].pop(name, None)
        if added or dropped:
            self.outbox.append(Request(kind, sorted(added), sorted(dropped)))


class Story:
    def __init__(self, seed, layout):
        self.chance = random.Random(seed)
        self.world, self.snapshot = World(render=RenderSettings(layout=layout)), Snapshot()
        self.proxy, self.session, self.now = DistantProxy(layout), None, 0.0
        self.routes, self.ports, self.number = {}, {80}, 0
        self.host_changes, self.listener_changes = {}, {}
        self.change()
        self.connect()

    def change(self):
        """There are few states, so changes often undo each other."""
        if self.chance.random() < 0.15:
            self.ports ^= {81}
        else:
            self.routes[self.chance.choice(HOSTS)] = self.chance.choice([None, None, *BACKENDS])
        documents = [
            gateway(*(listener(f"p{port}", port=port) for port in sorted(self.ports))),
            [backend(name, 8080) for name in BACKENDS],
            [route(f"r{HOSTS.index(h)}", rule(to), hostnames=[h]) for h, to in self.routes.items() if to],
        ]
        self.number += 1
        for update in self.world.become(*documents).updates.values():
            self.snapshot.apply(update)
            for key, part in update.parts.items():
                self.host_changes[key] = self.number
                if part and part.scope:
                    self.proxy.tables_of_scopes[part.scope.name] = part.table.name
            self.listener_changes |= {n: self.number for kind, n in update.resources if kind is Kind.LISTENER}
            if self.session:
                self.session.changed(update, self.number)
        self.flush()

    def connect(self):
        self.session = Session(self.snapshot, "envoy")
        self.proxy.reconnect()

    def be_away(self):
        self.session = None
        for _ in range(self.chance.randrange(4)):
            self.change()
        self.connect()

    def flush(self):
        if self.session:
            self.proxy.inbox += self.session.flush(self.now)

    def deliver(self):
        if self.proxy.inbox and (not self.proxy.outbox or self.chance.random() < 0.5):
            self.proxy.take()
        elif self.proxy.outbox:
            self.session.receive(self.proxy.outbox.popleft())
            self.flush()

    def wait(self):
        self.now += CLUSTER_LINGER
        self.flush()

    def check(self):
        lags = list(self.session.lagging())

        def confirmed(changes):
            return [key for key, n in changes.items() if not any(lag.holds_back(n, n) for lag in lags)]

        for part in filter(None, map(self.proxy.serves, self.host_changes)):
            assert self.proxy.held[Kind.ENDPOINTS].keys() >= set(part.clusters), part.hostname
        for key in confirmed(self.host_changes):
            assert self.proxy.serves(key) == self.snapshot.parts.get(key), key
        for name in confirmed(self.listener_changes):
            assert self.proxy.held[Kind.LISTENER].get(name) == self.snapshot.resources[Kind.LISTENER].get(
                name
            )

    def finish(self):
        while self.proxy.inbox or self.proxy.outbox:
            self.deliver()
            self.check()
        assert list(self.session.lagging()) == []


@pytest.mark.parametrize("layout", Layout)
@pytest.mark.parametrize("seed", [*range(30), 92, 107, 241, 284])  # The last four reach rare orders.
def test_what_no_lag_holds_back_is_served(seed, layout):
    story = Story(seed, layout)
    steps = {story.deliver: 40, story.change: 8, story.finish: 2, story.wait: 1, story.be_away: 1}
    for step in story.chance.choices(list(steps), list(steps.values()), k=300):
        step()
        story.check()
    story.finish()
