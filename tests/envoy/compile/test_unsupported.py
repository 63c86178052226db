"""What a newer CRD lets in, and what is plainly invalid, is named on the object and never opens a route."""

import json
import random
import re

import pytest

from isoline.api.decode import decode_json
from isoline.api.kinds import BY_KIND, KINDS
from isoline.identity import format_field
from isoline.model.reports import UNSUPPORTED
from isoline.status.document import status_of
from tests.support import documents as d
from tests.support import features as f
from tests.support.fuzz.scene import SEED, Scene
from tests.support.fuzz.shapes import changed, choices, locate
from tests.support.live import Live

BUILT_IN_GROUPS = ("", "certificates.k8s.io", "discovery.k8s.io", "networking.k8s.io")
CUSTOM_KINDS = [kind for kind in KINDS if kind.group not in BUILT_IN_GROUPS]
# With these the object is about another parent, target or controller, and has no status of ours.
NOT_OURS = re.compile(r"(parentRefs?|targetRefs|gatewayClassName|ingressClassName|controllerName)\b")
# Contour serves on past a bad value in these, so it is named in a warning.
SKIPPED = re.compile(r"\b(requestHashPolicies|perTryTimeout)\b")
REFUSING = {"Accepted": "False", "Valid": "False", "PartiallyInvalid": "True"}


def conditions_in(node):
    if isinstance(node, dict):
        yield from node.get("conditions", ())
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from conditions_in(child)


def said(scene, document):
    """The conditions, or None without a status, and the findings, of an object from an API server."""
    resource = decode_json(BY_KIND[document["kind"]], json.dumps(document).encode())
    scene.pipeline.apply({resource.ref: resource})
    report = scene.model.reports.get(resource.ref)
    status = report and status_of(report)
    fields = [format_field(each.origin.field) for each in report.findings] if report else []
    return list(conditions_in(status)) if status else None, fields


def novelties(document, leaf):
    """Documents as a newer CRD would allow them, each with the path of what is new."""
    parent_path = locate(document, leaf.trail[:-1])[2]
    yield changed(document, (*leaf.trail[:-1], "novelty"), {"a": 1}), (*parent_path, "novelty")
    if known := choices(leaf.field):
        value = "Novelty" if isinstance(known[0], str) else 299
        yield changed(document, leaf.trail, value), locate(document, leaf.trail)[2]


def is_in(field, conditions):
    return field in json.dumps(conditions)


@pytest.mark.parametrize("kind", CUSTOM_KINDS, ids=lambda kind: kind.kind)
def test_every_unknown_or_invalid_field_is_named(kind):
    scene, silent = Scene(), set()
    for leaf, document, valid in scene.grow(kind, random.Random(SEED)):
        if not valid or leaf.trail[0] != "spec":
            continue
        has_status = bool(said(scene, document)[0])
        for novel, path in novelties(document, leaf):
            conditions, findings = said(scene, novel)
            field = format_field(path)
            unsupported = [each for each in conditions or () if each["type"] == UNSUPPORTED]
            if not (is_in(field, unsupported) if has_status else field in findings):
                silent.add(f"unknown {field}")
        if not NOT_OURS.search(str(leaf)):
            conditions, findings = said(scene, changed(document, leaf.trail, [[]]))
            field = format_field(locate(document, leaf.trail)[2])
            refusals = [each for each in conditions or () if REFUSING.get(each["type"]) == each["status"]]
            if kind.kind == "HTTPProxy" and SKIPPED.search(field):
                refusals = [each.get("warnings") for each in conditions]
            if not is_in(field, refusals if has_status else findings):
                silent.add(f"invalid {field}")
    assert sorted(silent) == []


@pytest.fixture(scope="module")
def live():
    with Live() as instance:
        yield instance


GUARD = f.external_auth(server="open")
NEWER_RULES = {
    "a filter type": {"filters": [{"type": "JWTAuth", "jwtAuth": {"issuer": "a"}}]},
    "a field of a filter": {"filters": [GUARD | {"externalAuth": GUARD["externalAuth"] | {"roles": ["a"]}}]},
    "a value in a filter": {"filters": [f.external_auth("QUIC", "open")]},
    "a backend's filter": {"backendRefs": [d.backend_ref("secret", filters=[{"type": "JWTAuth"}])]},
    "a match on a guarded rule": {"filters": [GUARD], "matches": [{"path": {"value": "/a"}, "source": "b"}]},
    "a match type on a guarded rule": {
        "filters": [GUARD],
        "matches": [{"path": {"type": "Glob", "value": "/a"}}],
    },
}


@pytest.mark.parametrize("newer", NEWER_RULES.values(), ids=NEWER_RULES)
def test_a_protection_that_is_not_understood_closes_its_rule(live, newer):
    rules = d.rule("open"), d.rule("secret", "/a") | newer
    live.become(d.gateway(), live.backends("open", "secret"), d.route("app", *rules))
    assert live.get(path="/a").fate == 500
    assert live.verdicts("HTTPRoute/app")[UNSUPPORTED].startswith("True")


def test_a_match_that_is_not_understood_takes_no_request(live):
    narrowed = d.rule("secret", matches=[{"path": {"value": "/a"}, "source": "10.0.0.0/8"}])
    live.become(d.gateway(), live.backends("open", "secret"), d.route("app", d.rule("open"), narrowed))
    assert live.get(path="/a").fate == "open"


def test_a_setting_that_is_not_understood_leaves_its_rule_serving(live):
    live.become(d.gateway(), live.backends("open"), d.route("app", d.rule("open", timeouts={"idle": "1s"})))
    assert live.get().fate == "open"
    assert "spec.rules[0].timeouts.idle" in live.conditions("HTTPRoute/app")[UNSUPPORTED]["message"]
