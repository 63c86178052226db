import pytest

from isoline.compile.merge import grpc_bypasses
from isoline.identity import Ref
from isoline.model.matching.matches import Match, PathKind
from isoline.model.policies.base import Policies
from isoline.model.policies.transcoding import RestMethod, Transcoding
from isoline.model.record import Origin
from isoline.model.rules import Backend, Forward, Respond, Rule
from isoline.model.upstreams import Protocol, Upstream


def transcoding(paths):
    backend = Backend(Upstream(Ref("Service", "shop", "books"), 80, Protocol.HTTP2))
    policies = Policies([Transcoding(b"", tuple(RestMethod(path, ()) for path in paths))])
    return Rule(Origin(Ref("HTTPRoute", "shop", "rest")), Match(), Forward((backend,)), (), policies=policies)


def denying(kind, path):
    match = Match(kind, path, grpc_only=True)
    return Rule(Origin(Ref("GRPCRoute", "shop", "calls")), match, Respond(403), ())


def offered(rules):
    found, _ = grpc_bypasses.without_bypasses(rules, ())
    return [
        method.path for rule in found for each in rule.policies.of(Transcoding) for method in each.methods
    ]


@pytest.mark.parametrize(
    ("kind", "path", "left"),
    [
        (PathKind.EXACT, "/a.B/Get", ["/a.B/Put", "/a.BB/Get"]),
        (PathKind.SEGMENTS, "/a.B", ["/a.BB/Get"]),
        (PathKind.SEGMENTS, "", []),
        (PathKind.REGEX, "/[^/]+/Get", ["/a.B/Put"]),
        (PathKind.REGEX, "/[^/]+/(?:P.*)", ["/a.B/Get", "/a.BB/Get"]),
    ],
)
def test_an_http_rule_loses_just_the_protected_methods(kind, path, left):
    assert offered([denying(kind, path), transcoding(["/a.B/Get", "/a.B/Put", "/a.BB/Get"])]) == left


def test_a_protected_rule_is_compared_with_its_own_methods_alone(monkeypatch):
    compared = []
    monkeypatch.setattr(grpc_bypasses, "takes_path", lambda _, path: not compared.append(path))
    paths = [f"/s{number}.Api/Get" for number in range(100)]
    assert offered([*(denying(PathKind.EXACT, path) for path in paths[1:]), transcoding(paths)]) == paths[:1]
    assert compared == paths[1:]
