"""Session persistence."""

import pytest

from tests.support.documents import backend_ref, endpoint_slice, gateway, route, rule, service
from tests.support.features import traffic_policy

DRAWS = 40


@pytest.fixture
def two_pods(live):
    pods = [endpoint_slice("app", live.echo_port(name), suffix=f"-{name}") for name in "ab"]
    live.become(gateway(), service("app"), pods, live.backends("a", "b"))
    return live


def cookie_of(answer):
    return {"cookie": answer.headers["set-cookie"].partition(";")[0]}


def fates(live, headers=(), **options):
    return {live.get(headers=headers, **options).fate for _ in range(DRAWS)}


@pytest.mark.parametrize("named", [{"cookie": {"name": "visit"}}, {"sessionName": "visit"}], ids=str)
def test_a_cookie_keeps_a_client_on_its_pod(two_pods, named):
    two_pods.put(route("app", rule("app", sessionPersistence=named)))
    first = two_pods.get()
    assert first.headers["set-cookie"].startswith("visit=")
    assert "max-age" not in first.headers["set-cookie"].lower()
    assert fates(two_pods, cookie_of(first)) == {first.fate}
    assert fates(two_pods) == {"a", "b"}


def test_a_cookie_with_a_path_holds_only_under_it(two_pods):
    two_pods.put(route("app", rule("app", sessionPersistence={"cookie": {"path": "/cart"}})))
    first = two_pods.get(path="/cart")
    assert "Path=/cart" in first.headers["set-cookie"]
    assert fates(two_pods, cookie_of(first), path="/cart/items") == {first.fate}
    assert "set-cookie" not in two_pods.get(path="/other").headers


@pytest.mark.parametrize("named", [{"header": {"name": "X-Visit"}}, {"sessionName": "X-Visit"}], ids=str)
def test_a_header_keeps_a_client_on_its_pod(two_pods, named):
    two_pods.put(route("app", rule("app", sessionPersistence={"type": "Header", **named})))
    first = two_pods.get()
    assert fates(two_pods, {"x-visit": first.headers["x-visit"]}) == {first.fate}


@pytest.mark.parametrize("key", ["cookie", "cookieConfig"])
def test_a_permanent_cookie_has_the_absolute_timeout_as_its_age(two_pods, key):
    persistence = {"absoluteTimeout": "1h", key: {"lifetimeType": "Permanent"}}
    two_pods.put(route("app", rule("app", sessionPersistence=persistence)))
    first = two_pods.get()
    assert "Max-Age=3600" in first.headers["set-cookie"]
    assert fates(two_pods, cookie_of(first)) == {first.fate}


def test_a_session_moves_when_its_pod_goes(two_pods):
    two_pods.put(route("app", rule("app", sessionPersistence={})))
    first = two_pods.get()
    two_pods.delete(f"EndpointSlice/app-{first.fate}")
    moved = two_pods.get(headers=cookie_of(first))
    assert {first.fate, moved.fate} == {"a", "b"}
    assert cookie_of(moved) != cookie_of(first)


def test_a_session_outranks_weights_even_zero(two_pods):
    def split(a, b):
        references = [backend_ref("a", weight=a), backend_ref("b", weight=b)]
        two_pods.put(route("app", rule(backendRefs=references, sessionPersistence={})))

    split(1, 0)
    cookie = cookie_of(two_pods.get())
    for weights, newcomers in ((1, 1), {"a", "b"}), ((0, 1), {"b"}):
        split(*weights)
        assert (fates(two_pods, cookie), fates(two_pods)) == ({"a"}, newcomers)


def test_a_cookie_cannot_lead_outside_the_rules_backends(two_pods):
    rules = [rule(name, f"/{name}", sessionPersistence={"sessionName": "visit"}) for name in "ab"]
    two_pods.put(route("app", *rules))
    assert two_pods.get(path="/b", headers=cookie_of(two_pods.get(path="/a"))).fate == "b"


def test_each_rule_has_its_own_session_and_a_neighbour_has_none(two_pods):
    sticky = [rule("app", path, sessionPersistence={}) for path in ("/x", "/y")]
    two_pods.put(route("app", *sticky, rule("app"), hostnames=["*.com"]))
    x, y = (cookie_of(two_pods.get(path=path))["cookie"].partition("=")[0] for path in ("/x", "/y"))
    assert x != y
    assert "set-cookie" not in two_pods.get().headers


def test_a_policy_makes_a_service_sticky_unless_the_rule_says_otherwise(two_pods):
    two_pods.put(
        traffic_policy(sessionPersistence={"sessionName": "policy"}),
        route("app", rule("app"), rule("app", "/own", sessionPersistence={"sessionName": "own"})),
    )
    names = [two_pods.get(path=path).headers["set-cookie"].partition("=")[0] for path in ("/", "/own")]
    assert names == ["policy", "own"]
