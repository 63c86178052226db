"""The status and findings of GatewayClasses, Gateways, listeners and ListenerSets."""

import pytest

from tests.support.documents import document, gateway, gateway_api, https, listener, route, rule
from tests.support.features import client_validation, core_ref, grant, listener_set, section
from tests.support.pki import Certificate
from tests.support.world import World

AUTHORITY = Certificate("authority")
SECRETS = (AUTHORITY.secret(), AUTHORITY.secret("vault/tls"), AUTHORITY.config_map())
GATEWAY = "Gateway/gateway"
WELL = {"Accepted": "True/Accepted", "Programmed": "True/Programmed", "ResolvedRefs": "True/ResolvedRefs"}
IDLE = {"Programmed": "False/Invalid"}
PARAMETERS = {"group": "isoline.dev", "kind": "GatewayParameters", "name": "absent"}
OPEN_TO_SETS = {"namespaces": {"from": "All"}}


def gateway_class(controller="isoline.dev/gateway-controller", **spec):
    return gateway_api("GatewayClass", "isoline", controllerName=controller, **spec)


def with_certificates(*references):
    return https() | {"tls": {"certificateRefs": list(references)}}


def conflicted(reason):
    return {"Accepted": f"False/{reason}", "Programmed": f"False/{reason}", "Conflicted": f"True/{reason}"}


@pytest.mark.parametrize(
    ("classes", "settings", "ours"),
    [
        ([gateway_class()], {"from_files": False}, True),
        ([], {"from_files": False}, False),
        ([], {}, True),
        ([gateway_class("example.com/other")], {}, False),
        ([gateway_class("example.com/other")], {"all_classes": True}, True),
    ],
)
def test_only_our_gateways_and_their_routes_get_status(classes, settings, ours):
    world = World(classes, gateway(), route("app", rule()), **settings)
    assert (bool(world.status(GATEWAY)), bool(world.status("HTTPRoute/app")["parents"])) == (ours, ours)


def test_a_class_with_bad_parameters_takes_its_gateways_with_it():
    world = World(gateway_class(parametersRef=PARAMETERS | {"namespace": "default"}), gateway())
    for name in "GatewayClass/isoline", GATEWAY:
        assert world.verdicts(name)["Accepted"] == "False/InvalidParameters"
    world.put(document("isoline.dev/v1alpha1", "GatewayParameters", "absent", spec={}))
    assert world.verdicts(GATEWAY) == WELL


@pytest.mark.parametrize(
    ("spec", "verdicts"),
    [
        ({}, {}),
        ({"addresses": [{"type": "IPAddress"}]}, {}),
        (
            {"addresses": [{"type": "Hostname", "value": "a.org"}]},
            IDLE | {"Accepted": "False/UnsupportedAddress"},
        ),
        ({"addresses": [{"value": "a.org"}]}, IDLE | {"Accepted": "False/Invalid"}),
        ({"infrastructure": {"parametersRef": PARAMETERS}}, IDLE | {"Accepted": "False/InvalidParameters"}),
        ({"defaultScope": "All"}, {"DefaultGateway": "True/Accepted"}),
        ({"colour": "red"}, {"isoline.dev/Unsupported": "True/UnknownField"}),
        (
            {"tls": {"backend": {"clientCertificateRef": {"name": "absent"}}}},
            {"ResolvedRefs": "False/InvalidClientCertificateRef"},
        ),
        (
            {"tls": {"backend": {"clientCertificateRef": {"name": "tls", "namespace": "vault"}}}},
            {"ResolvedRefs": "False/RefNotPermitted"},
        ),
        (
            {"tls": {"frontend": {"default": client_validation("ca", mode="AllowInsecureFallback")}}},
            {"InsecureFrontendValidationMode": "True/ConfigurationChanged"},
        ),
        (
            {"tls": {"frontend": {"default": {"validaton": {}}}}},
            IDLE | {"Accepted": "False/Invalid", "isoline.dev/Unsupported": "True/UnknownField"},
        ),
    ],
)
def test_a_gateways_conditions(spec, verdicts):
    assert World(gateway(**spec), SECRETS).verdicts(GATEWAY) == WELL | verdicts


@pytest.mark.parametrize(
    ("spec", "verdicts"),
    [
        (https(), {}),
        (listener(protocol="SMTP"), IDLE | {"Accepted": "False/UnsupportedProtocol"}),
        (listener(hostname="Not A Name"), IDLE | {"Accepted": "False/UnsupportedValue"}),
        (listener(port=19001), IDLE | {"Accepted": "False/PortUnavailable"}),
        (listener(port=81 + 64512), IDLE | {"Accepted": "False/PortUnavailable"}),
        (
            listener(allowedRoutes={"kinds": [{"kind": "TCPRoute"}]}),
            {"ResolvedRefs": "False/InvalidRouteKinds"},
        ),
        (https(secret="absent"), IDLE | {"ResolvedRefs": "False/InvalidCertificateRef"}),
        (listener(protocol="HTTPS"), IDLE | {"ResolvedRefs": "False/InvalidCertificateRef"}),
        (
            with_certificates(core_ref("ConfigMap", "ca")),
            IDLE | {"ResolvedRefs": "False/InvalidCertificateRef"},
        ),
        (
            with_certificates({"name": "tls", "namespace": "vault"}),
            IDLE | {"ResolvedRefs": "False/RefNotPermitted"},
        ),
        (
            with_certificates({"name": "absent"}, {"name": "tls"}),
            {"ResolvedRefs": "False/InvalidCertificateRef"},
        ),
    ],
)
def test_a_listeners_fault_is_its_own(spec, verdicts):
    world = World(gateway_class(), gateway(listener("good", 81), spec), SECRETS, from_files=False)
    assert world.verdicts(GATEWAY, listener=spec["name"]) == WELL | verdicts
    assert world.verdicts(GATEWAY, listener="good") == WELL
    assert world.verdicts(GATEWAY) == {
        "Accepted": "True/ListenersNotValid" if "Accepted" in verdicts else "True/Accepted",
        "Programmed": "True/Programmed",
        "ResolvedRefs": "False/ListenersNotResolved" if "ResolvedRefs" in verdicts else "True/ResolvedRefs",
    }
    assert bool(world.findings(GATEWAY)) == bool(verdicts)


def test_a_gateway_with_no_valid_listener_is_not_accepted():
    world = World(gateway(listener(protocol="SMTP")))
    assert world.verdicts(GATEWAY) == WELL | IDLE | {"Accepted": "False/ListenersNotValid"}


@pytest.mark.parametrize(
    ("spec", "kinds"),
    [
        (listener(), ["HTTPRoute", "GRPCRoute"]),
        (listener(protocol="SMTP"), []),
        (listener(allowedRoutes={"kinds": [{"kind": "Pod"}, {"kind": "GRPCRoute"}]}), ["GRPCRoute"]),
    ],
)
def test_supported_kinds_are_the_valid_ones(spec, kinds):
    (status,) = World(gateway(spec)).status(GATEWAY)["listeners"]
    assert [each["kind"] for each in status["supportedKinds"]] == kinds


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        (core_ref("ConfigMap", "absent"), "InvalidCACertificateRef"),
        (core_ref("Secret", "tls"), "InvalidCACertificateRef"),
        (core_ref("Service", "ca"), "InvalidCACertificateKind"),
        (core_ref("ConfigMap", "absent", namespace="vault"), "RefNotPermitted"),
    ],
)
def test_a_bad_authority_disables_only_https_listeners(reference, reason):
    frontend = {"default": {"validation": {"caCertificateRefs": [reference]}}}
    world = World(gateway(listener(), https(), tls={"frontend": frontend}), SECRETS)
    refused = IDLE | {"Accepted": "False/NoValidCACertificate", "ResolvedRefs": f"False/{reason}"}
    assert [world.verdicts(GATEWAY, listener=name) for name in ("http", "https")] == [WELL, refused]


def test_a_gateways_grant_does_not_extend_to_its_listener_sets():
    shared = with_certificates({"name": "tls", "namespace": "vault"})
    world = World(
        gateway(shared, allowedListeners=OPEN_TO_SETS),
        listener_set("set", shared | {"port": 8443}),
        [SECRETS, grant("vault", "Gateway", "Secret", name="tls")],
    )
    resolved = [
        world.verdicts(name, listener="https")["ResolvedRefs"] for name in (GATEWAY, "ListenerSet/set")
    ]
    assert resolved == ["True/ResolvedRefs", "False/RefNotPermitted"]


PASSTHROUGH = listener(port=443, protocol="TLS", tls={"mode": "Passthrough"})


@pytest.mark.parametrize(
    ("one", "other", "verdicts"),
    [
        (listener(), listener(protocol="TCP"), conflicted("ProtocolConflict")),
        (listener(), https(port=80, hostname="a.org"), conflicted("ProtocolConflict")),
        (https(), PASSTHROUGH, conflicted("HostnameConflict")),
        (listener(), listener(), conflicted("HostnameConflict")),
        (listener(), listener(protocol="UDP"), {}),
        (https(hostname="a.org"), https(hostname="b.org"), {}),
        (
            https(hostname="a.b.org"),
            https(hostname="*.org"),
            {"OverlappingTLSConfig": "True/OverlappingHostnames"},
        ),
    ],
)
def test_two_listeners_on_a_port_fare_alike(one, other, verdicts):
    world = World(gateway(one | {"name": "one"}, other | {"name": "other"}), SECRETS)
    assert [world.verdicts(GATEWAY, listener=name) for name in ("one", "other")] == [WELL | verdicts] * 2


def test_attached_routes_counts_each_accepted_route_once():
    twice = [{"name": "gateway", "sectionName": "https"}, {"name": "gateway", "namespace": "default"}]
    world = World(
        gateway(https(secret="absent", hostname="a.org")),
        route("twice", rule("absent"), parentRefs=twice),
        route("elsewhere", rule(), hostnames=["b.org"]),
        route("shop/stranger", rule()),
    )
    assert world.status(GATEWAY)["listeners"][0]["attachedRoutes"] == 1


@pytest.mark.parametrize(
    ("allowed", "verdict"),
    [
        (None, "False/NotAllowed"),
        ({"from": "Same"}, "False/NotAllowed"),
        ({"from": "Selector", "selector": {"matchLabels": {"team": "bank"}}}, "False/NotAllowed"),
        ({"from": "Selector", "selector": {"matchLabels": {"team": "shop"}}}, "True/Accepted"),
        ({"from": "All"}, "True/Accepted"),
    ],
)
def test_a_listener_set_needs_the_gateways_consent(allowed, verdict):
    world = World(
        gateway(allowedListeners=allowed and {"namespaces": allowed}),
        document("v1", "Namespace", "shop", labels={"team": "shop"}),
        listener_set("shop/set", listener(port=81)),
        route("shop/app", rule(), parentRefs=section("http", "set", kind="ListenerSet")),
    )
    accepted = verdict == "True/Accepted"
    assert world.verdicts("ListenerSet/shop/set")["Accepted"] == verdict
    assert world.status(GATEWAY).get("attachedListenerSets", 0) == accepted
    assert (world.verdicts("HTTPRoute/shop/app")["Accepted"] == "True/Accepted") == accepted


def test_ports_that_cannot_be_read_do_not_clash():
    findings = World(gateway(listener(port="80"), https(port="443"))).findings(GATEWAY)
    assert [each.rpartition("; ")[2] for each in findings] == ["remove the quotes"] * 2


def test_between_objects_the_senior_listener_wins():
    world = World(
        gateway(allowedListeners=OPEN_TO_SETS),
        listener_set("older", listener("own", 81), listener("taken", protocol="TCP"), created=2020),
        listener_set("newer", listener("taken", 81), created=2021),
    )
    assert world.verdicts(GATEWAY) == world.verdicts("ListenerSet/older", listener="own") == WELL
    assert world.verdicts("ListenerSet/older", listener="taken") == WELL | conflicted("ProtocolConflict")
    assert world.verdicts("ListenerSet/newer", listener="taken") == WELL | conflicted("HostnameConflict")
    assert set(world.verdicts("ListenerSet/newer").values()) == {"False/ListenersNotValid"}
    assert world.status(GATEWAY)["attachedListenerSets"] == 1


def test_a_listener_that_lost_to_a_senior_takes_no_sibling_with_it():
    world = World(
        gateway(allowedListeners=OPEN_TO_SETS),
        listener_set("set", listener("own", hostname="a.org"), listener("raw", protocol="TCP")),
    )
    assert world.verdicts("ListenerSet/set", listener="own") == WELL
    assert world.verdicts("ListenerSet/set", listener="raw") == WELL | conflicted("ProtocolConflict")


def test_a_listener_set_follows_its_parent():
    world = World(listener_set("set", listener(port=81)))
    assert world.status("ListenerSet/set") is None
    assert world.findings("ListenerSet/set") == [
        "warning: spec.parentRef.name: Gateway/default/gateway does not exist"
    ]
    world.put(gateway(allowedListeners=OPEN_TO_SETS, infrastructure={"parametersRef": PARAMETERS}))
    assert set(world.verdicts("ListenerSet/set").values()) == {"False/ParentNotAccepted"}
