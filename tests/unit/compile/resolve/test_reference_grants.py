import cProfile

from isoline.api.decode import decode
from isoline.compile.settings import ContourSettings
from isoline.compile.unused import Unused
from tests.support.documents import backend, backend_ref, flatten, gateway, route, rule
from tests.support.features import grant
from tests.support.world import World


def grant_for(number):
    document = grant("shop", "HTTPRoute", "Service", name=f"s{number}")
    document["metadata"]["name"] = f"g{number}"
    return document


def team(number):
    far = rule(backendRefs=[backend_ref(f"s{number}", namespace="shop")])
    return [route(f"r{number}", far, hostnames=[f"h{number}.example.com"]), backend(f"shop/s{number}", 1)]


def test_a_grant_for_one_service_compiles_only_the_routes_to_it():
    calls = []
    for size in 5, 100:
        world = World(gateway(), *map(team, range(size)), *map(grant_for, range(1, size)))
        assert world.verdicts("HTTPRoute/r0")["ResolvedRefs"] == "False/RefNotPermitted"
        before = world.pipeline.graph.calls
        world.put(grant_for(0))
        calls.append(world.pipeline.graph.calls - before)
        assert world.verdicts("HTTPRoute/r0")["ResolvedRefs"] == "True/ResolvedRefs"
    assert calls[0] == calls[1]


def test_the_search_for_unused_grants_is_linear():
    calls = []
    for size in 50, 500:
        documents = flatten([team(number), grant_for(number)] for number in range(size))
        unused = Unused({each.ref: each for each in map(decode, documents)}, ContourSettings())
        world = World()
        with cProfile.Profile() as profile:
            assert unused.findings(world.pipeline.graph, world.pipeline.objects, world.model) == []
        calls.append(sum(each.callcount for each in profile.getstats()))
    assert calls[1] < 11 * calls[0]
