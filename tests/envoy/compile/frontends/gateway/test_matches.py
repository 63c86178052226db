"""HTTPRoute matches and their precedence."""

import pytest

from tests.support.documents import gateway, route, rule
from tests.support.features import pairs


def path(value, type_="PathPrefix"):
    return {"path": {"type": type_, "value": value}}


def regex(name, value):
    return [{"type": "RegularExpression", "name": name, "value": value}]


def header(**headers):
    return {"headers": {name.replace("_", "-"): value for name, value in headers.items()}}


@pytest.mark.parametrize(
    ("match", "taken", "left"),
    [
        (path("/a/"), ["/a", "/a/", "/a/b", "/a?b"], ["/ab", "/A", "/"]),
        (path("/a", "Exact"), ["/a", "/a?b"], ["/a/", "/A"]),
        (path("/v[0-9]+", "RegularExpression"), ["/v12", "/v1?a"], ["/v1/a", "/a/v1"]),
        ({"method": "PUT"}, [{"method": "PUT"}], ["/"]),
        ({"headers": pairs(X_A="b")}, [header(x_a="b")], [header(x_a="B"), "/"]),
        ({"headers": pairs(a="1", A="2")}, [header(a="1")], [header(a="2")]),
        ({"headers": regex("a", "b+")}, [header(a="bb")], [header(a="bbc")]),
        ({"headers": pairs(Host="a.org")}, [{"host": "a.org"}, {"host": "A.org:80"}], [{"host": "axorg"}]),
        ({"headers": pairs(Host="a.org:81")}, [{"host": "a.org:81"}], [{"host": "a.org"}]),
        ({"queryParams": pairs(a="b")}, ["/?c&a=b", "/?a=b&a=c"], ["/?A=b", "/?a=c&a=b", "/"]),
        ({"queryParams": regex("a", "b+")}, ["/?a=bb"], ["/?a=bc"]),
    ],
)
def test_what_a_match_takes(live, match, taken, left):
    live.become(gateway(), live.backends("a"), route("a", rule("a", matches=[match])))
    requests = [{"path": each} if isinstance(each, str) else each for each in taken + left]
    assert [live.get(**each).fate for each in requests] == ["a"] * len(taken) + [404] * len(left)


def test_precedence_goes_by_match_across_routes(live):
    strongest_first = [
        path("/a/b", "Exact"),
        path("/a.*", "RegularExpression"),
        path("/a/b"),
        path("/a") | {"method": "GET"},
        path("/a") | {"headers": pairs(x="1", y="1")},
        path("/a") | {"headers": pairs(x="1"), "queryParams": pairs(q="1")},
        path("/a") | {"headers": pairs(x="1")},
        path("/a") | {"queryParams": pairs(q="1")},
        path("/a"),
    ]
    names = [f"r{position}" for position in range(len(strongest_first))]
    routes = [
        route(name, rule(name, matches=[match]), created=2020 - position)
        for position, (name, match) in enumerate(zip(names, strongest_first, strict=True))
    ]
    live.become(gateway(), live.backends(*names), routes)
    for name in names:
        assert live.get(path="/a/b?q=1", **header(x="1", y="1")).fate == name
        live.delete(f"HTTPRoute/{name}")


def test_ties_go_by_age_then_name_then_rule_order(live):
    years = {"z": 2020, "b": 2021, "c": 2021, "a": None}
    routes = [route(name, rule(name), rule("later"), created=year) for name, year in years.items()]
    live.become(gateway(), live.backends(*years, "later"), routes)
    for name in years:
        assert live.get().fate == name
        live.delete(f"HTTPRoute/{name}")


def test_a_bad_rule_leaves_its_requests_to_the_next(live):
    bad = rule("bad", matches=[path("/a(", "RegularExpression"), path("/b")])
    live.become(gateway(), live.backends("bad", "good"), route("a", bad, rule("good")))
    assert live.get(path="/b").fate == "good"
