"""`diff` covers every request whose fate changes, and each of its examples is such a request.

Each generated request goes to Envoy before and after a random edit. ISOLINE_TEST_REQUESTS sets how many.
"""

import math
import random

import pytest

from isoline.analyze.diff.diff import diff
from isoline.analyze.diff.example_requests import narrowest_host
from isoline.analyze.diff.outcomes import ANSWER, OTHER_NAME, REFUSAL
from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.matching import matches
from isoline.analyze.simulate.routing import Refusal
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.random_sites import Sites
from tests.support.wire import REQUESTS, Wire, predictions
from tests.support.world import World

FOR_EACH_PAIR = 150
SEEDS = range(math.ceil(REQUESTS / FOR_EACH_PAIR))
_OF_THE_HANDSHAKE = {"TLS", "certificate", "client certificate"}
_BOOKKEEPING = ("x-envoy-original-path", "x-envoy-original-host", "x-request-start")


class Pair:
    def __init__(self, seed, **options):
        self.sites = Sites(random.Random(seed), **options)
        fixtures, old = list(self.sites.fixtures()), self.sites.site()
        self.manifests = [fixtures + old, fixtures + self.sites.edited(old)]
        self.models = [World(each, contour=ON_THE_GATEWAY).model for each in self.manifests]
        self.differences = diff(*self.models)

    def explanations(self, request):
        return [explain(model, request) for model in self.models]

    def is_covered(self, request):
        old, new = explanations = self.explanations(request)
        unread = [side for side, each in enumerate(explanations) if not (each.chain and each.chain.http)]
        hostname = request.hostname.removesuffix(".")
        name = request.server_name if request.is_tls else hostname
        if not unread or (name == hostname and (old.arrived or new.arrived)):
            return any(tells_of(each, old, new) for each in self._entries(request.port, hostname))
        # On a side that reads no HTTP, what an entry says of the connection holds for every request on it.
        return any(
            all(_names(*_sides(each)[side], explanations[side]) for side in unread)
            for each in self._entries(request.port, name)
        )

    def _entries(self, port, hostname):
        place = self._place(port, hostname)
        return [each for each in self.differences if place in _places(each) and not is_of_the_handshake(each)]

    def _place(self, port, hostname):
        names = {
            key.hostname
            for model in self.models
            for table in (model.hosts, model.streams)
            for key, _ in table.items()
            if key.port.number == port
        }
        return port, narrowest_host(hostname, names)


def _places(difference):
    return {(port.number, hostname) for port, hostname in difference.places}


def is_of_the_handshake(difference):
    return _OF_THE_HANDSHAKE.issuperset(change.aspect for change in difference.changes)


def tells_of(difference, old, new):
    """It names the very rules that take the request, and where no rule does, the very refusal."""
    sides = list(zip(_sides(difference), (old, new), strict=True))
    if difference.changes[0].aspect == OTHER_NAME:
        return old.request.server_name != old.request.hostname and all(
            (answer == Refusal.MISDIRECTED.text) == (found.status == 421) for (_, answer), found in sides
        )
    guards = [((side, answer), found) for (side, answer), found in sides if side.is_guard]
    seen = old.arrived or new.arrived
    return all(
        _names(side, answer, found) and (not seen or matches(side.match, seen))
        for (side, answer), found in guards or sides
    )


def _sides(difference):
    """Each with its answer, if that changes."""
    change = difference.changes[0]
    answers = (change.old, change.new) if change.aspect in (ANSWER, REFUSAL, OTHER_NAME) else (None, None)
    return list(zip((difference.old, difference.new), answers, strict=True))


def _names(side, answer, found):
    if found.rule:
        return side.origin == found.rule.origin
    if found.likeliest.policies:  # An address list may refuse the request before its 404.
        return side.origin is None and answer in (None, Refusal.NOT_FOUND.text)
    return side.origin is None and answer in (
        None,
        *(each.text for each in Refusal if each.status == found.status),
    )


def essence(observed):
    headers = {name: value for name, value in (observed.headers or {}).items() if name not in _BOOKKEEPING}
    return repr(observed._replace(headers=sorted(headers.items())))


def foreseen(explanation):
    return {essence(each) for each in predictions(explanation)}


@pytest.mark.timeout(300 + REQUESTS // 50)
def test_what_envoy_answers_differently_is_covered(live, limits):
    changed = 0
    for seed in SEEDS:
        pair = Pair(seed, port_of=live.echo_port, steady=True, limits_port=limits.port)
        requests = [pair.sites.probe() for _ in range(FOR_EACH_PAIR)]
        answers = []
        for manifests in pair.manifests:
            live.become(manifests)
            with Wire(live) as wire:
                answers.append([essence(wire.send(request)) for request in requests])
        for request, before, after in zip(requests, *answers, strict=True):
            assert before == after or pair.is_covered(request), (seed, request, before, after)
            changed += before != after
    print(f"{changed} of {len(SEEDS) * FOR_EACH_PAIR} requests changed, and all are covered")
    assert changed > REQUESTS // 100


@pytest.mark.timeout(300 + REQUESTS // 50)
def test_so_are_changes_among_weighted_backends():
    changed = 0
    for seed in SEEDS:
        pair = Pair(-seed - 1)
        for request in (pair.sites.probe() for _ in range(FOR_EACH_PAIR)):
            before, after = map(foreseen, pair.explanations(request))
            assert before == after or pair.is_covered(request), (-seed - 1, request, before, after)
            changed += before != after
    assert changed > REQUESTS // 100


@pytest.mark.timeout(300 + REQUESTS // 50)
def test_each_example_meets_its_rules_and_fares_differently(monkeypatch):
    # A change behind an address filter or a token check shows only to a client that gets past it.
    monkeypatch.setattr("isoline.analyze.explain.explain.local_reply", lambda *_: None)

    def whole(explanation):
        outcomes = [(each.share, each.steps, each.upstream) for each in explanation.outcomes if each.share]
        failure = not explanation.chain and explanation.likeliest.cause.text
        return foreseen(explanation), outcomes, explanation.chain, failure

    examples = 0
    for seed in SEEDS:
        pair = Pair(seed)
        for difference in pair.differences:
            old, new = pair.explanations(difference.example)
            assert whole(old) != whole(new), (seed, difference)
            assert is_of_the_handshake(difference) or tells_of(difference, old, new), (seed, difference)
            examples += 1
    assert examples > len(SEEDS)
