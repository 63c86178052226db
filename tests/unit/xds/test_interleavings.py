"""Random changes, delays, refusals and reconnections: no cold cluster, no hidden lag, no deadlock."""

import os
import random

import pytest

from isoline.render.filters.filter_list import list_of
from isoline.render.names import COPY, copied_host
from isoline.render.output import Kind
from isoline.render.routes import hosts
from isoline.render.routes.nacks import refers_to
from isoline.xds.delta.session import CLUSTER_LINGER, Session
from isoline.xds.snapshot import Snapshot
from tests.support.distant_proxy import DistantProxy
from tests.support.documents import backend, gateway, listener, route, rule
from tests.support.policies import addresses, policy, ruled
from tests.support.world import World

HOSTS = ["a.shop.test", "b.shop.test", "*.shop.test", "*.test"]
BACKENDS = ["red", "green", "blue"]
POLICIES = {
    "red": {"ipAllowPolicy": addresses("192.0.2.0/24")},
    "blue": {"requestBodyPolicy": {"maxBytes": 1}},
}
RULES = {"red": [ruled("red", by="red"), rule("red", "/more")], "green": [rule("green")]}
RULES["blue"] = [ruled("blue", by="blue"), rule("blue", "/more")]
PROBE_PASSED = "Duplicate entry of domain isoline-probe.invalid"


def nothing(kind, resource):
    return None


def a_port(kind, resource):
    return "it is taken" if (kind, resource.name) == (Kind.LISTENER, "tcp-81") else None


def a_rule(kind, resource):
    return "a bad rule" if kind is Kind.TABLE and b"/blue/" in resource.wire else _as_a_probe(resource)


def a_whole_table(kind, resource):
    return _as_a_probe(resource) or a_rule(kind, resource)


def _as_a_probe(resource):
    return PROBE_PASSED if b"isoline-probe" in resource.wire else None


class Story:
    def __init__(self, seed, refused):
        self.chance = random.Random(seed)
        self.world, self.snapshot = World(), Snapshot()
        self.proxy, self.session, self.now = DistantProxy(refused), None, 0.0
        self.routes, self.ports, self.number = {}, {80}, 0
        self.host_changes, self.listener_changes, self.refused_copies = {}, {}, set()
        self.change()
        self.connect()

    def change(self):
        """There are few states, so changes often undo each other."""
        if self.chance.random() < 0.25:
            self.ports ^= self.chance.choice([{81}, {82}, {81, 82}])
        else:
            self.routes[self.chance.choice(HOSTS)] = self.chance.choice([None, None, *BACKENDS])
        documents = [
            gateway(*(listener(f"p{port}", port=port) for port in sorted(self.ports))),
            [backend(name, 8080) for name in BACKENDS],
            [policy(name, **spec) for name, spec in POLICIES.items()],
            [route(f"r{HOSTS.index(h)}", *RULES[to], hostnames=[h]) for h, to in self.routes.items() if to],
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
        lags = list(self.session.pending_changes())
        refused = [each.resource for each in self.session.refusals() if each.resource]
        stranded = {name.removeprefix(COPY).partition("/")[0] for _, name in refused}
        self.refused_copies |= {name for _, name in refused}

        def confirmed(changes):
            return [key for key, n in changes.items() if not any(lag.blocks(n, n) for lag in lags)]

        for part in filter(None, map(self.proxy.serves, self.host_changes)):
            for name in part.clusters:
                assert self.holds(name), (part.hostname, name)
        for key in confirmed(self.host_changes):
            if key[1].startswith(COPY) and key not in self.snapshot.parts:
                continue  # It lingers.
            assert key[0] in stranded or self.proxy.serves(key) == self.snapshot.acceptable_part(key), key
        for name in set(confirmed(self.listener_changes)) - stranded:
            assert self.proxy.held[Kind.LISTENER].get(name) == self.listeners.get(name)

    def holds(self, name):
        if not self.proxy.started and not name.endswith("/http"):
            return True
        if listed := list_of(name):
            return refers_to(self.proxy.held[Kind.FILTER][listed], name.partition("/")[2])
        if name.startswith(COPY):
            port, _ = copied_host(name)
            return self.proxy.serves((port, name)) or name in self.refused_copies
        return name in self.proxy.held[Kind.ENDPOINTS]

    @property
    def listeners(self):
        return self.snapshot.resources[Kind.LISTENER]

    def finish(self):
        for _ in range(1000):
            if not (self.proxy.inbox or self.proxy.outbox):
                break
            self.deliver()
            self.check()
        else:
            pytest.fail("the conversation never ends")
        assert list(self.session.pending_changes()) == []
        refused = (each.resource for each in self.session.refusals() if each.resource)
        assert {name for kind, name in refused if kind is Kind.LISTENER} <= self.listeners.keys()


@pytest.mark.parametrize("refused", [nothing, a_port, a_rule, a_whole_table])
@pytest.mark.parametrize("seed", range(int(os.environ.get("INTERLEAVINGS", "20"))))
def test_what_no_lag_holds_back_is_served(seed, refused, monkeypatch):
    monkeypatch.setattr(hosts, "_MOST_RULES_TO_COPY", 1)
    story = Story(seed, refused)
    steps = {story.deliver: 40, story.change: 8, story.finish: 2, story.wait: 1, story.be_away: 1}
    for step in story.chance.choices(list(steps), list(steps.values()), k=300):
        step()
        story.check()
    story.finish()
