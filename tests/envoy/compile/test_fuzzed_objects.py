"""No object crashes or hangs the compiler, makes Envoy refuse anything, or touches a bystander's route."""

import json
import random

import pytest

from isoline.api.decode import decode, decode_json
from isoline.api.kinds import KINDS
from isoline.status.document import status_of
from tests.support.fuzz.scene import BYSTANDER, EFFORT, SEED, Scene
from tests.support.fuzz.shapes import Shapes, changed, leaves, locate
from tests.support.fuzz.words import MISTYPED, PUMPS, hostile
from tests.support.live import Live

# Below this share of fields seen in a valid object, a kind's fuzzing says little. Hints in words.py raise it.
LEAST_REACH = 0.5


@pytest.fixture(scope="module")
def live():
    with Live() as instance:
        yield instance


class Trial:
    """Compiles each document alone first. Envoy gets those that lead nowhere but to our own servers."""

    def __init__(self, live):
        self.live = live
        self.ports = live.echo_port("one"), live.echo_port("bystander")
        self.scene = Scene(*self.ports)
        live.become(self.scene.documents)

    def run(self, document, for_envoy=True):
        """Returns whether the document is valid."""
        try:
            valid = not self.scene.errors(document)
            if report := self.scene.model.reports.get(decode(document).ref):
                json.dumps(status_of(report), allow_nan=False)
            if (valid or for_envoy) and self._stays_at_home() and self.live.put(document).updates:
                assert self.live.get(BYSTANDER).fate == "bystander"
        except BaseException as error:
            error.add_note(f"The object: {json.dumps(document)}\nRefused: {self.live.refusals}")
            raise
        return valid

    def _stays_at_home(self):
        endpoints = [each for _, group in self.scene.model.endpoints.items() for each in group]
        return all(
            each.address in ("127.0.0.1", "localhost") and {each.port, each.health_port} <= {0, *self.ports}
            for each in endpoints
        )


def mutants(document, trail, chance):
    container, key, _ = locate(document, trail)
    values = hostile(container[key])
    for value in chance.sample(values, min(len(values), 6 * EFFORT)):
        yield changed(document, trail, value)
    yield changed(document, trail[: chance.randint(1, len(trail))], chance.choice(MISTYPED))
    doubled = changed(document, trail, container[key])
    container, key, _ = locate(doubled, trail[: chance.randint(1, len(trail))])
    if isinstance(container, list):
        container.append(container[key])
        yield doubled


@pytest.mark.timeout(300 * EFFORT)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.kind)
def test_every_field(live, kind):
    chance, trial, reached = random.Random(f"{SEED} {kind.kind}"), Trial(live), {}
    for leaf, document, valid in trial.scene.grow(kind, chance):
        reached[str(leaf)] = valid
        trial.run(document)
        for mutant in mutants(document, leaf.trail, chance):
            if decode(mutant).ref == decode(document).ref:
                # Most invalid objects come to the same few routes, so Envoy gets only some.
                trial.run(mutant, for_envoy=chance.random() < 0.1 * EFFORT)
            else:
                Scene().put(mutant)
    missed = sorted(name for name, valid in reached.items() if not valid)
    print(
        f"{kind.kind}: {len(reached) - len(missed)} of {len(reached)} fields in a valid object; not {missed}"
    )
    assert len(missed) <= (1 - LEAST_REACH) * len(reached)


def test_no_field_is_slow_to_read():
    """A pattern that backtracks would take years over one of these."""
    for kind in KINDS:
        for leaf in leaves(kind):
            document = Shapes(random.Random(SEED), kind).grafted({}, leaf.trail)
            for text in PUMPS:
                assert decode_json(kind, json.dumps(changed(document, leaf.trail, text)).encode())
