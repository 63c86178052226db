"""A dry run says what a write would do, and leaves no trace."""

import random

import pytest

from isoline import pipeline
from isoline.api.decode import decode
from tests.support.documents import gateway, https, route, rule
from tests.support.generate_nginx import BESIDE_OTHERS, NginxGenerator
from tests.support.generate_proxy import ON_THE_GATEWAY, ProxyGenerator
from tests.support.outputs import Outputs
from tests.support.world import World
from tests.unit.compile.test_incremental_compile import site


@pytest.mark.parametrize("seed", range(16))
def test_dry_runs_predict_reports_and_change_no_output(seed, monkeypatch):
    chance = random.Random(seed)
    kind, settings = (
        (ProxyGenerator, {"contour": ON_THE_GATEWAY}) if seed < 12 else (NginxGenerator, BESIDE_OTHERS)
    )
    generate = kind(chance, hostility=0.02 * (seed % 2))
    basics = list(generate.basics())
    tried, plain = (World(basics, **settings) for _ in range(2))
    for _ in range(60):
        with monkeypatch.context() as patch:
            patch.setattr(pipeline, "_DRY_RUN_BREADTH", chance.choice([0, 1, 100]))
            tried.pipeline.dry_run(decode(generate.anything()))
        assert Outputs(tried.put()).everything == {}
        assert tried.pipeline.graph.size == plain.pipeline.graph.size

        document = generate.anything()
        foretold = tried.pipeline.dry_run(decode(document))
        assert Outputs(tried.put(document)).everything == Outputs(plain.put(document)).everything
        assert foretold == plain.model.reports.get(decode(document).ref)
    tried.become()
    assert tried.pipeline.graph.size == (World(**settings).pipeline.graph.size if seed >= 12 else 0)


@pytest.mark.parametrize(
    "document",
    [route("new", rule("s1"), hostnames=["h1.example.com"]), gateway(https(hostname="*.com", port=8443))],
    ids=["route", "gateway"],
)
def test_a_trial_costs_the_same_at_any_size(document):
    calls = []
    for size in 150, 600:
        world = site(size)
        before = world.pipeline.graph.calls
        assert world.pipeline.dry_run(decode(document))
        calls.append(world.pipeline.graph.calls - before)
    assert calls[1] <= calls[0] * 1.2
