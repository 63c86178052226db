"""Spellings of a path that are equal by RFC 3986 reach the same rule."""

import pytest
import re2

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.model.matching.path_escapes import in_either_case
from tests.support.documents import gateway, route, rule
from tests.support.features import filter_
from tests.support.generate_ingress import ON_THE_GATEWAY
from tests.support.httpproxy import root, to
from tests.support.ingress import host, ingress, path
from tests.support.live import Live

EQUAL = ["/~caf%C3%A9", "/~caf%c3%a9", "/%7eca%66%C3%a9"]
OTHERS = ["/~CAF%C3%A9", "/~caf%C3%A8", "/~caf%25C3%A9"]


@pytest.fixture(scope="module")
def live():
    with Live(contour=ON_THE_GATEWAY) as instance:
        yield instance


def on(kind, value, backend="cafe", **fields):
    return rule(backend, matches=[{"path": {"type": kind, "value": value}}], **fields)


def sent(live, target):
    """The backend and the path that it gets, on which `explain` must agree."""
    answer, outcome = (
        live.get(path=target),
        explain(live.model, parse_request(f"example.com{target}")).likeliest,
    )
    assert (answer.fate, answer.seen["path"]) == (outcome.upstream.service.name, outcome.sent.target)
    return answer.fate, answer.seen["path"]


def sites(written):
    for kind in "Exact", "PathPrefix":
        if written.isascii():
            yield route("app", on(kind, written), rule("other"))
    for kind in "Exact", "Prefix":
        yield ingress("app", host("example.com", path("cafe", written, kind), path("other")))
    for kind in "exact", "prefix":
        yield root(to("cafe", {kind: written}), to("other"))


@pytest.mark.parametrize("written", [*EQUAL, "/~café"])
def test_every_spelling_in_a_rule_takes_every_spelling_in_a_request(live, written):
    for site in sites(written):
        live.become(gateway(), live.backends("cafe", "other"), site)
        assert [sent(live, f"{each}?q")[0] for each in EQUAL + OTHERS] == ["cafe"] * 3 + ["other"] * 3, site


def test_the_backend_gets_escapes_in_the_clients_case(live):
    site = route("app", on("RegularExpression", "/~caf%C3%[0-9A-F]{2}"), rule("other"))
    live.become(gateway(), live.backends("cafe", "other"), site)
    assert [sent(live, each) for each in EQUAL[:2]] == [("cafe", each) for each in EQUAL[:2]]


def test_of_two_spellings_of_one_match_the_first_takes_all(live):
    site = route("app", on("Exact", EQUAL[1]), on("Exact", EQUAL[0], "other"))
    live.become(gateway(), live.backends("cafe", "other"), site)
    assert {sent(live, each)[0] for each in EQUAL} == {"cafe"}


@pytest.mark.parametrize(("new", "wanted"), [("/new", "/new/a%2f?q"), ("/", "/a%2f?q")])
def test_the_prefix_is_replaced_in_every_spelling(live, new, wanted):
    change = {"type": "ReplacePrefixMatch", "replacePrefixMatch": new}
    replacing = {"replacePrefix": [{"prefix": EQUAL[2], "replacement": new}]}
    for site in (
        route("app", on("PathPrefix", EQUAL[1], filters=[filter_("URLRewrite", path=change)])),
        root(to("cafe", {"prefix": EQUAL[1]}) | {"pathRewritePolicy": replacing}),
    ):
        live.become(gateway(), live.backends("cafe"), site)
        assert {sent(live, f"{each}/a%2f?q") for each in EQUAL} == {("cafe", wanted)}
    redirect = on("PathPrefix", EQUAL[1], None, filters=[filter_("RequestRedirect", path=change)])
    live.become(gateway(), route("app", redirect))
    locations = {live.get(path=f"{each}/a%2f?q").headers["location"] for each in EQUAL}
    assert locations == {f"http://example.com{wanted}"}


@pytest.mark.parametrize(
    ("pattern", "taken", "left"),
    [
        ("%2F+", "%2fF", "%2f%2f"),
        (r"\%C3x", "%c3x", "%c3X"),
        ("[%ab]c", "ac", "Ac"),
        (r"[]%a]\Q%c3\E", "a%c3", "A%c3"),
        (r"\\%Ab", r"\%aB", "%aB"),
    ],
)
def test_nothing_else_in_a_regex_changes_its_meaning(pattern, taken, left):
    assert re2.fullmatch(in_either_case(pattern), taken)
    assert not re2.fullmatch(in_either_case(pattern), left)
