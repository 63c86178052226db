"""Work follows the change, and the result never depends on the way there."""

import random

import pytest

from isoline.api.decode import decode
from isoline.render.output import Kind
from tests.support.documents import backend, endpoint_slice, gateway, https, route, rule
from tests.support.generate_nginx import BESIDE_OTHERS, NginxGenerator
from tests.support.generate_proxy import ON_THE_GATEWAY, ProxyGenerator
from tests.support.outputs import Outputs
from tests.support.pki import Certificate
from tests.support.world import World


@pytest.mark.parametrize("seed", range(52))
def test_any_sequence_of_edits_ends_byte_equal_to_a_fresh_compile(seed):
    chance = random.Random(seed)
    kind, settings = (
        (ProxyGenerator, {"contour": ON_THE_GATEWAY}) if seed < 40 else (NginxGenerator, BESIDE_OTHERS)
    )
    generate = kind(chance, hostility=0.02 * (seed % 2))
    present = {decode(each).ref: each for each in generate.basics()}
    world = World(*present.values(), **settings)
    outputs = Outputs(world.first_changes)
    for step in range(1, 81):
        for _ in range(chance.choice([1, 1, 4])):
            if chance.random() < 0.15:
                del present[chance.choice(sorted(present))]
            else:
                document = generate.anything()
                present[decode(document).ref] = document
        outputs.follow(world.become(*present.values()))
        if step % 8 == 0:
            fresh = World(*chance.sample(list(present.values()), len(present)), **settings)
            assert outputs.everything == Outputs(fresh.first_changes).everything
    assert outputs.follow(world.become()).everything == {}
    assert world.pipeline.graph.size == (World(**settings).pipeline.graph.size if seed >= 40 else 0)


def site(hosts):
    routes = [
        [route(f"r{n}", rule(f"s{n}"), hostnames=[f"h{n}.example.com"]), backend(f"s{n}", 1)]
        for n in range(hosts)
    ]
    return World(gateway(https(hostname="*.example.com")), Certificate("old").secret(), routes)


CHANGES = {
    "new host": ([route("new", rule("s1"), hostnames=["new.example.com"])], [], ["new.example.com"]),
    "other backend": (
        [route("r1", rule("s2"), hostnames=["h1.example.com"])],
        [Kind.CLUSTER, Kind.ENDPOINTS],
        ["h1.example.com"],
    ),
    "wildcard route": ([route("wild", rule("s1"))], [], ["*.example.com"]),
    "endpoints": ([endpoint_slice("s1", 2)], [Kind.ENDPOINTS], []),
    "certificate": ([Certificate("new").secret()], [Kind.SECRET], []),
    "unused Service": (backend("unused", 1), [], []),
}


@pytest.mark.parametrize(("documents", "kinds", "hosts"), CHANGES.values(), ids=CHANGES)
def test_a_change_costs_the_same_at_any_size_and_sends_only_what_it_touches(documents, kinds, hosts):
    calls = []
    for size in 5, 200:
        world = site(size)
        before = world.pipeline.graph.calls
        updates = world.put(documents).updates.values()
        calls.append(world.pipeline.graph.calls - before)
        assert [kind for update in updates for kind, _ in update.resources] == kinds
        assert [hostname for update in updates for _, hostname in update.parts] == hosts
    assert calls[0] == calls[1]


def test_a_new_wildcard_host_costs_the_same_above_any_number_of_hosts():
    calls = []
    for size in 5, 200:
        world = site(size)
        world.put(gateway())
        before = world.pipeline.graph.calls
        world.put(route("wild", rule("s1"), hostnames=["*.example.com"]))
        calls.append(world.pipeline.graph.calls - before)
    assert calls[0] == calls[1]


def test_a_host_with_its_own_certificate_adds_only_a_name_to_the_listener():
    def with_listeners(count):
        return gateway(*(https(f"l{n}", hostname=f"h{n}.example.com") for n in range(count)))

    world = World(with_listeners(20), Certificate("any").secret())
    (update,) = world.put(with_listeners(21)).updates.values()
    assert sorted(kind.name for kind, _ in update.resources) == ["CHAIN", "LISTENER"]
    assert b"DownstreamTlsContext" not in update.resources[Kind.LISTENER, "tcp-443"].wire
    assert not any(b"envoy.filters.http.router" in each.wire for each in update.resources.values())


@pytest.mark.parametrize("steps", [1, 20, 100])
def test_a_trial_during_a_paused_compile_is_refused_and_loses_no_change(steps):
    edit = decode(gateway(https(hostname="*.example.com", port=8443)))
    paused, straight = site(30).pipeline, site(30).pipeline
    paused.objects.apply({edit.ref: edit})
    settling = paused.graph.settling()
    for _ in range(steps):
        next(settling)
    assert not paused.graph.is_settled
    with pytest.raises(RuntimeError):
        paused.dry_run(decode(route("new", rule("s1"))))
    list(settling)
    assert paused.take_changes() == straight.apply({edit.ref: edit})
