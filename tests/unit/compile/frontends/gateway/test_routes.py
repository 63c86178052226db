"""The status and findings of routes, and which of their rules survive."""

import pytest

from isoline.model.rules import Respond
from tests.support.documents import (
    backend,
    backend_ref,
    document,
    gateway,
    gateway_api,
    listener,
    route,
    rule,
    service,
)
from tests.support.features import external_auth, filter_, grant, pairs, section, xbackend_ref
from tests.support.world import World

ROUTE = "HTTPRoute/app"
CLOSED = Respond(500, closed=True)
BACKENDS = (backend("app", 1), backend("shop/app", 1), backend("dns", 1, "UDP"), backend("auth", 1))
WELL = {"Accepted": "True/Accepted", "ResolvedRefs": "True/ResolvedRefs"}
UNSUPPORTED = "isoline.dev/Unsupported"
BAD_REGEX = {"path": {"type": "RegularExpression", "value": "/admin/(?=x)"}}


def world_with(*rules, **settings):
    return World(gateway(), BACKENDS, route("app", *rules), **settings)


def served(world):
    return [rule for _, host in world.model.hosts.items() for rule in host.rules]


@pytest.mark.parametrize(
    ("name", "spec", "verdict"),
    [
        ("app", {"parentRefs": section("http", port=80), "hostnames": ["*.org", "b.com"]}, "True/Accepted"),
        ("app", {"parentRefs": section("http", port=81)}, "False/NoMatchingParent"),
        ("app", {"parentRefs": section("other")}, "False/NoMatchingParent"),
        ("shop/app", {}, "False/NotAllowedByListeners"),
        ("app", {"kind": "TCPRoute"}, "False/NotAllowedByListeners"),
        ("app", {"hostnames": ["a.org"]}, "False/NoMatchingListenerHostname"),
        ("app", {"hostnames": ["Not A Name"]}, "False/UnsupportedValue"),
        ("app", {"hostname": ["b.a.org"]}, "False/UnsupportedValue"),
    ],
)
def test_why_a_route_does_not_attach(name, spec, verdict):
    world = World(gateway(listener(hostname="*.a.org")), BACKENDS, route(name, rule("app"), **spec))
    assert world.verdicts(f"{spec.get('kind', 'HTTPRoute')}/{name}")["Accepted"] == verdict
    assert bool(served(world)) == (verdict == "True/Accepted")


def test_a_namespaces_labels_admit_its_routes():
    allowed = {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"edge": "yes"}}}}
    world = World(gateway(listener(allowedRoutes=allowed)), route("shop/app", rule()))
    for value, verdict in ("yes", "True/Accepted"), ("no", "False/NotAllowedByListeners"):
        world.put(document("v1", "Namespace", "shop", labels={"edge": value}))
        assert world.verdicts("HTTPRoute/shop/app")["Accepted"] == verdict


def test_a_misspelt_section_name_gets_a_suggestion():
    (finding,) = World(gateway(), route("app", rule(), parentRefs=section("htpp"))).findings(ROUTE)
    assert finding.startswith("error: spec.parentRefs[0].sectionName: ")
    assert finding.endswith('(did you mean "http"?)')


def test_status_names_each_parent_of_ours_as_it_was_written():
    parents = [
        {"name": "absent"},
        {"name": "gateway", "port": 80},
        {"group": "", "kind": "Service", "name": "app"},
    ]
    world = World(gateway(), route("app", rule(), parentRefs=parents))
    (entry,) = world.status(ROUTE)["parents"]
    assert entry["parentRef"] == {"group": "gateway.networking.k8s.io", "kind": "Gateway", **parents[1]}
    assert world.findings(ROUTE) == [
        "warning: spec.parentRefs[0].name: Gateway/default/absent does not exist"
    ]
    world.delete("Gateway/gateway")
    assert world.status(ROUTE) == {"parents": []}


def test_default_gateways_that_allow_a_route_are_its_parents():
    gateways = [gateway(name=name, defaultScope="All") for name in ("gateway", "shop/edge")]
    world = World(gateways, route("app", rule(), parentRefs=[], useDefaultGateways="All"))
    assert [each["parentRef"]["name"] for each in world.status(ROUTE)["parents"]] == ["gateway"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (rule("absent"), "BackendNotFound"),
        ({"backendRefs": [backend_ref("app", 81)]}, "BackendNotFound"),
        ({"backendRefs": [xbackend_ref()]}, "BackendNotFound"),
        ({"backendRefs": [backend_ref("app", kind="Pod")]}, "InvalidKind"),
        ({"backendRefs": [backend_ref("absent", namespace="shop")]}, "RefNotPermitted"),
        (rule("dns"), "UnsupportedProtocol"),
        (
            rule("app", filters=[filter_("RequestMirror", backendRef=backend_ref("absent"))]),
            "BackendNotFound",
        ),
        (rule("app", filters=[external_auth(server="absent")]), "BackendNotFound"),
        (
            rule("app", filters=[filter_("ExtensionRef", group="a.org", kind="Guard", name="a")]),
            "InvalidKind",
        ),
    ],
)
def test_a_bad_reference_leaves_the_route_accepted(fields, reason):
    assert world_with(fields).verdicts(ROUTE) == WELL | {"ResolvedRefs": f"False/{reason}"}


@pytest.mark.parametrize(
    ("granted", "permits"),
    [
        (grant("shop", "HTTPRoute", "Service"), True),
        (grant("shop", "HTTPRoute", "Service", name="app"), True),
        (grant("shop", "HTTPRoute", "Service", name="other"), False),
        (grant("shop", "HTTPRoute", "Service", nmae="other"), False),
        (grant("shop", "HTTPRoute", "Service", group="a.org"), False),
        (grant("shop", "HTTPRoute", "Secret"), False),
        (grant("shop", "GRPCRoute", "Service"), False),
        (grant("shop", "HTTPRoute", "Service", from_namespace="bank"), False),
        (grant("default", "HTTPRoute", "Service"), False),
    ],
)
def test_a_grant_must_fit_in_every_part(granted, permits):
    world = world_with({"backendRefs": [backend_ref("app", namespace="shop")]})
    world.put(granted)
    assert world.verdicts(ROUTE)["ResolvedRefs"] == (
        "True/ResolvedRefs" if permits else "False/RefNotPermitted"
    )


@pytest.mark.parametrize(
    ("enabled", "host", "usable"),
    [
        (False, "a.org", False),
        (True, "a.org", True),
        (True, "a.localhost.", False),
        (True, "127.0.0.1", False),
        (True, "127.0.0.01", False),
    ],
)
def test_external_names_in_a_cluster(enabled, host, usable):
    world = world_with(rule("app"), from_files=False, external_names=enabled)
    world.put(
        gateway_api("GatewayClass", "isoline", controllerName="isoline.dev/gateway-controller"),
        service("app", type="ExternalName", externalName=host),
    )
    assert world.verdicts(ROUTE)["ResolvedRefs"] == (
        "True/ResolvedRefs" if usable else "False/RefNotPermitted"
    )


def test_an_fqdn_slice_is_passed_over_with_a_warning():
    slice_ = backend("app", 1)[1] | {"addressType": "FQDN", "endpoints": [{"addresses": ["a.org"]}]}
    world = world_with(rule("app"))
    world.put(slice_)
    assert [endpoints for _, endpoints in world.model.endpoints.items()] == [()]
    (finding,) = world.findings("EndpointSlice/app")
    assert finding.startswith("warning: addressType: ")


BAD_RULES = [
    {"matches": [BAD_REGEX]},
    {"matches": [{"path": {"type": "Suffix", "value": "/admin"}}]},
    {"matches": [{"path": {"value": "/admin"}, "method": "FETCH"}]},
    {"matches": [{"path": {"value": "/admin"}, "header": pairs(a="b")}]},
    {"matches": [{"headers": [{"type": "RegularExpression", "name": "a", "value": "(a{100}){100}"}]}]},
    {"timeouts": {"request": "soon"}},
    {"backendRefs": [backend_ref("app", weight=-1)]},
    {"filters": [filter_("RequestHeaderModifier", set=pairs(a="b\r\nc: d"))]},
    {"filters": [filter_("RequestHeaderModifier", remove=["Host"])]},
    {"filters": [filter_("RequestHeaderModifier", remove=[":path"])]},
    {"filters": [filter_("URLRewrite", path={"type": "ReplaceFullPath"})]},
]


@pytest.mark.parametrize("bad", BAD_RULES)
def test_a_bad_rule_spoils_only_itself(bad):
    world = world_with(rule("app", name="bad") | bad, rule("app", "/good"))
    assert [each.match.path for each in served(world)] == ["/good"]
    assert world.verdicts(ROUTE).items() >= (WELL | {"PartiallyInvalid": "True/UnsupportedValue"}).items()
    assert world.conditions(ROUTE)["PartiallyInvalid"]["message"].startswith(
        "Dropped Rule bad: spec.rules[0]"
    )


def test_a_route_with_only_bad_rules_is_not_accepted():
    assert world_with(rule("app", matches=[BAD_REGEX])).verdicts(ROUTE) == WELL | {
        "Accepted": "False/UnsupportedValue"
    }


@pytest.mark.parametrize("bad", BAD_RULES)
def test_a_bad_rule_with_a_protection_is_closed_instead(bad):
    spec = rule("app") | bad
    spec["filters"] = [*spec.get("filters", ()), external_auth()]
    assert [each.action for each in served(world_with(spec))] == [CLOSED]


@pytest.mark.parametrize(
    "fields",
    [
        {"filter": [external_auth()]},
        {"filters": external_auth()},
        {"filters": external_auth(), "backendRefs": [backend_ref("app", filters=[filter_("CORS")])]},
        {"filters": ["ExternalAuth"]},
        {"filters": [{"type": "ExternalAuth"}]},
        {"filters": [external_auth() | {"type": "CORS"}]},
        {"filters": [filter_("ExternalAuth", protocol="GRPC", backendRef=backend_ref("auth"))]},
        {"filters": [external_auth()] * 3},
        {"backendRefs": [backend_ref("app", filters=[{"type": "Firewall"}])]},
        {"backendRefs": [backend_ref("app", filter=[external_auth()])]},
        {"backendRefs": backend_ref("app", filters=[external_auth()])},
    ],
)
def test_what_may_have_been_a_protection_closes_the_rule(fields):
    (only,) = served(world_with(rule("app", "/admin") | fields))
    assert (only.match.path, only.action) == ("/admin", CLOSED)


def test_a_route_with_too_many_rules_still_closes_the_protected_ones():
    world = world_with(
        rule("app", "/admin", filters=[external_auth()]), *(rule("app", f"/{n}") for n in range(16))
    )
    assert world.verdicts(ROUTE)["Accepted"] == "False/UnsupportedValue"
    assert [(each.match.path, each.action) for each in served(world)] == [("/admin", CLOSED)]


def test_a_closed_rule_with_a_broken_regex_covers_what_it_can_have_meant():
    (only,) = served(world_with(rule("app", matches=[BAD_REGEX], filters=[external_auth()])))
    assert only.match.path == "/admin/.*?"


@pytest.mark.parametrize(("kind", "protocol"), [("HTTPRoute", "HTTP"), ("TCPRoute", "TCP")])
def test_a_shadowed_rule_stays_accepted_and_names_the_winner(kind, protocol):
    routes = [
        route(name, rule("app"), kind=kind, created=year) for name, year in (("old", 2020), ("app", 2021))
    ]
    world = World(gateway(listener(protocol=protocol)), BACKENDS, routes)
    assert world.verdicts(f"{kind}/app") == WELL
    assert f"{kind}/default/old spec.rules[0]" in world.conditions(f"{kind}/app")["Accepted"]["message"]
    assert world.status("Gateway/gateway")["listeners"][0]["attachedRoutes"] == 2
    world.delete(f"{kind}/old")
    assert world.findings(f"{kind}/app") == []


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"colour": "red"}, "colour"),
        ({"sessionPersistence": {"cookie": {"path": "/a; Domain=b"}}}, "cookie.path"),
        ({"sessionPersistence": {"type": "Header", "header": {"name": "Host"}}}, "header.name"),
        ({"sessionPersistence": {"absoluteTimeout": "1h"}}, "absoluteTimeout"),
        ({"sessionPersistence": {"sessionName": "a;b"}}, "sessionName"),
        ({"filters": [filter_("CORS", allowCredentials=True, exposeHeaders=["*"])]}, "exposeHeaders"),
        (
            {
                "sessionPersistence": {},
                "backendRefs": [backend_ref("app"), backend_ref("auth", filters=[external_auth()])],
            },
            "backendRefs",
        ),
    ],
)
def test_what_is_not_honoured_is_named_and_the_rule_serves(fields, field):
    world = world_with(rule("app") | fields)
    assert world.verdicts(ROUTE).keys() == {*WELL, UNSUPPORTED}
    assert f"{field}: " in world.conditions(ROUTE)[UNSUPPORTED]["message"]
    assert served(world)
