"""An exact query parameter matches however the client percent-encodes its value."""

import pytest

from isoline.analyze.simulate.matching import matches
from isoline.analyze.simulate.requests import Request
from tests.support.documents import gateway, route, rule


@pytest.mark.parametrize(
    ("value", "taken", "left"),
    [
        ("a/b c", ["a/b+c", "a%2Fb%20c", "a%2fb+c"], ["A/b+c", "a/b%2Bc", "a/b+cd", "a%252Fb+c"]),
        ("ann+x@b.test", ["ann+x@b.test", "ann%2Bx%40b.test"], ["ann%20x@b.test", "ann+x@bxtest"]),
        ("é&(", ["%C3%A9%26(", "%c3%a9%26%28"], ["%C3%89%26("]),
        ("a%2Fb", ["a%2Fb", "a%2fb"], ["a%252Fb"]),
        ("/" * 1024, ["/" * 1024], ["/"]),
        ("/" * 256, ["%2F" * 256], ["/"]),
    ],
    ids=["space", "plus", "accent", "escape", "longest", "long"],
)
def test_envoy_and_explain_take_every_encoding(live, value, taken, left):
    exact = rule("app", matches=[{"queryParams": [{"name": "q", "value": value}]}])
    live.become(gateway(), live.backends("app"), route("app", exact))
    ((_, host),) = live.model.hosts.items()
    for sent in taken + left:
        assert live.get(path=f"/?q={sent}").fate == ("app" if sent in taken else 404), sent
        assert matches(host.rules[0].match, Request("http", 80, "example.com", target=f"/?q={sent}")) == (
            sent in taken
        ), sent
