"""Paired rounds, on a simulated machine whose speed drifts."""

import random

import pytest

from bench.cluster.throughput import Round, alternate, median_interval

SHARES = {"exact host": 0.95, "wildcard": 0.9, "minimal Envoy": 1}


@pytest.mark.parametrize(("count", "ranks"), [(20, (6, 15)), (40, (14, 27)), (60, (22, 39))])
def test_the_interval_has_the_ranks_of_the_sign_test(count, ranks):
    assert median_interval(range(count, 0, -1)) == ranks


def test_pairs_tell_close_shares_apart_while_the_speed_drifts():
    chance, speed = random.Random(1), 20_000

    def run_round(names):
        nonlocal speed
        speed *= chance.uniform(0.7, 1.4)
        return {name: Round(speed * SHARES[name] * chance.gauss(1, 0.03), 0) for name in names}

    rounds = alternate(run_round)
    exact, wildcard = (
        median_interval(
            [own.rate / other.rate for own, other in zip(rounds[name], rounds["minimal Envoy"], strict=True)]
        )
        for name in ("exact host", "wildcard")
    )
    assert wildcard[0] < 0.9 < wildcard[1] < exact[0] < 0.95 < exact[1]


@pytest.mark.parametrize(("noise", "count"), [(0, 16), (0.2, 40)])
def test_noise_brings_more_rounds_up_to_a_limit(noise, count):
    chance = random.Random(1)
    rounds = alternate(lambda names: {name: Round(chance.gauss(1, noise), 0) for name in names})
    assert len(rounds["wildcard"]) == count
