"""Status has Contour's shape and reasons."""

import asyncio

import pytest

from isoline.compile.settings import ContourSettings
from isoline.identity import Ref
from tests.support import documents as d
from tests.support.api_server import in_event_loop, until
from tests.support.contour_site import CERTIFICATE
from tests.support.controller import Controller, write_kubeconfig
from tests.support.httpproxy import (
    answer,
    delegation,
    extension,
    header,
    include,
    networks,
    provider,
    proxy,
    reasons,
    root,
    secure,
    service,
    setting,
    state,
    to,
)
from tests.support.world import World
from tests.unit.compile.frontends.ingress.test_controller import ADDRESSES, OURS
from tests.unit.controller.test_serve import CLASS, GATEWAY, cluster, install

A = to("a")
AUTH = {"extensionRef": {"name": "auth"}}
FALLBACK = {"enableFallbackCertificate": True}
STREAM = {"services": [service("a")]}
NO_KIND = {"global": {"descriptors": [{"entries": [{}]}]}}
FOREIGN_CA = {"caSecret": "admin/ca", "subjectName": "a"}
ABSENT_CA = {"caSecret": "absent", "subjectName": "a"}


def world_of(*documents, **contour):
    given = CERTIFICATE.secret(), d.backend("a", 1), extension("auth", 1)
    return World(given, documents, contour=ContourSettings(**contour))


def fetching(uri="https://a.org", name="main", **fields):
    return {"name": name, "remoteJWKS": {"uri": uri, **fields}}


def tokens(*providers):
    return secure(A, jwtProviders=list(providers))


def route(**fields):
    return root(to("a", **fields))


def target(**fields):
    return root(to(service("a", **fields)))


def replacing(*entries, when="/"):
    return root(
        to("a", when, pathRewritePolicy={"replacePrefix": [{"replacement": "/", **e} for e in entries]})
    )


ERRORS = {
    "SpecError": {"NothingDefined": root(), "FieldNotValid": route(retryPolicy={"retryOn": ["always"]})},
    "VirtualHostError": {
        "FQDNNotSpecified": root(A, fqdn=""),
        "RateLimitPolicyNotValid": root(A, rateLimitPolicy=NO_KIND),
    },
    "CORSError": {"PolicyDidNotParse": root(A, corsPolicy={"allowOrigin": ["("], "allowMethods": ["GET"]})},
    "IPFilterError": {
        "IncompatibleIPAddressFilters": root(A, ipAllowPolicy=networks("::1"), ipDenyPolicy=networks("::1")),
        "InvalidCIDR": route(ipAllowPolicy=networks("x", "::1")),
        "IPFilterPolicyNotValid": root(A, ipDenyPolicy=networks("x")),
    },
    "TLSError": {
        "SecretNotValid": root(A, tls={"secretName": "absent"}),
        "DelegationNotPermitted": root(A, tls={"secretName": "admin/tls"}),
        "TLSConfigNotValid": secure(A, tls={"passthrough": True}),
        "TLSIncompatibleFeatures": secure(A, tls=FALLBACK, authorization=AUTH),
        "FallbackNotPresent": secure(A, tls=FALLBACK),
        "ClientValidationInvalid": secure(A, tls={"clientValidation": {}}),
        "CACertificateNotDelegated": target(protocol="tls", validation=FOREIGN_CA),
    },
    "AuthError": {
        "AuthBadResourceVersion": secure(
            A, authorization={"extensionRef": {"name": "a", "apiVersion": "v1"}}
        ),
        "ExtensionServiceNotFound": secure(A, authorization={"extensionRef": {"name": "absent"}}),
        "AuthResponseTimeoutInvalid": secure(A, authorization=AUTH | {"responseTimeout": "soon"}),
        "AuthContextForHTTP": secure(
            A, authorization=AUTH | {"serviceType": "http", "authPolicy": {"context": {"k": "v"}}}
        ),
        "AuthBadAllowedHeader": secure(
            A, authorization=AUTH | {"serviceType": "http", "httpSettings": {"allowedUpstreamHeaders": [{}]}}
        ),
    },
    "JWTVerificationError": {
        "JWTVerificationNotPermitted": root(A, jwtProviders=[fetching()]),
        "DuplicateProviderName": tokens(fetching(), fetching()),
        "MultipleDefaultProvidersSpecified": tokens(*(fetching(name=n) | {"default": True} for n in "ab")),
        "RemoteJWKSURIInvalid": tokens(fetching("https://")),
        "RemoteJWKSSchemeInvalid": tokens(fetching("ftp://a.org")),
        "RemoteJWKSPortInvalid": tokens(fetching("https://a.org:99999")),
        "RemoteJWKSUpstreamValidationInvalid": tokens(fetching(validation=ABSENT_CA)),
        "RemoteJWKSCACertificateNotDelegated": tokens(fetching(validation=FOREIGN_CA)),
        "RemoteJWKSTimeoutInvalid": tokens(fetching(timeout="soon")),
        "RemoteJWKSCacheDurationInvalid": tokens(fetching(cacheDuration="long")),
        "RemoteJWKSDNSLookupFamilyInvalid": tokens(fetching(dnsLookupFamily="v5")),
        "LocalJWKSInvalid": tokens(provider()),
        "JWKSSourceConflict": tokens(provider() | fetching()),
        "JWKSSourceMissing": tokens({"name": "main"}),
        "InvalidJWTVerificationPolicy": route(jwtVerificationPolicy={"require": "a", "disabled": True}),
        "JWTProviderNotDefined": route(jwtVerificationPolicy={"require": "a"}),
    },
    "RouteError": {
        "PathMatchConditionsNotValid": root(to("a", "/a", "/b")),
        "HeaderMatchConditionsNotValid": root(
            to("a", header("x", present=True), header("X", notpresent=True))
        ),
        "QueryParameterMatchConditionsNotValid": root(to("a", {"queryParameter": {"name": "q"}})),
        "RouteActionCountNotValid": root(A | answer(200)),
        "TimeoutPolicyNotValid": route(timeoutPolicy={"idle": "soon"}),
        "HealthCheckPolicyInvalid": route(
            healthCheckPolicy={"path": "/", "expectedStatuses": [{"start": 1, "end": 200}]}
        ),
        "RequestHeadersPolicyInvalid": route(requestHeadersPolicy={"remove": ["a b"]}),
        "ResponseHeaderPolicyInvalid": route(responseHeadersPolicy=setting(host="a")),
        "CookieRewritePoliciesInvalid": route(cookieRewritePolicies=[{"name": "id"}]),
        "RequestRedirectPolicy": root({"requestRedirectPolicy": {"path": "/", "prefix": "/"}}),
        "DirectResponsePolicyNotValid": root(answer(200, body="x" * 4097)),
        "RateLimitPolicyNotValid": route(rateLimitPolicy=NO_KIND),
    },
    "PrefixReplaceError": {
        "MustHavePrefix": replacing({}, when={"exact": "/"}),
        "DuplicateReplacement": replacing({"prefix": "/"}, {"prefix": "/"}),
        "AmbiguousReplacement": replacing({}, {}),
    },
    "ServiceError": {
        "ServicePortInvalid": target(port=65536),
        "ServiceUnresolvedReference": target(port=81),
        "UnsupportedProtocol": target(protocol="h3"),
        "TLSUpstreamValidation": target(protocol="tls", validation=ABSENT_CA),
        "OnlyOneMirror": root(to(["a", *[service("a", mirror=True)] * 2])),
        "RequestHeadersPolicyInvalid": target(requestHeadersPolicy={"remove": ["x", "X"]}),
        "ResponseHeadersPolicyInvalid": target(responseHeadersPolicy=setting(host="a")),
        "SlowStartInvalid": target(slowStartPolicy={"window": "1s", "aggression": "0"}),
    },
    "IncludeError": {
        "PathMatchConditionsNotValid": root(includes=[include("child", {"exact": "/a"})]),
        "IncludeNotFound": root(includes=[include("absent")]),
        "RootIncludesRoot": root(includes=[include("root")]),
    },
    "TCPProxyError": {
        "TLSMustBeConfigured": root(tcpproxy=STREAM),
        "NoServicesAndInclude": secure(tcpproxy=STREAM | {"include": {"name": "child"}}),
        "NothingDefined": secure(tcpproxy={}),
        "ServiceUnresolvedReference": secure(tcpproxy={"services": [service("absent")]}),
    },
    "TCPProxyIncludeError": {
        "IncludeNotFound": secure(tcpproxy={"include": {"name": "absent"}}),
        "RootIncludesRoot": secure(tcpproxy={"include": {"name": "root"}}),
    },
}
CASES = {f"{type_}/{reason}": each for type_, some in ERRORS.items() for reason, each in some.items()}


@pytest.mark.parametrize("reason", CASES)
def test_each_error_has_contours_reason_and_names_its_field(reason):
    world = world_of(CASES[reason])
    assert set(reasons(world)) - {"IPFilterError/InvalidCIDR"} <= {reason} <= set(reasons(world))
    assert state(world) == "invalid"
    assert world.conditions("HTTPProxy/root")["Valid"]["errors"][0]["message"].startswith("spec")


def test_the_errors_that_depend_on_settings_and_other_objects():
    fallback = {"fallback_certificate": Ref("Secret", "admin", "fallback")}
    only_tls = d.gateway(d.https(), name="isoline")
    worlds = {
        "RootNamespaceError/RootProxyNotAllowedInNamespace": world_of(root(A), root_namespaces=("admin",)),
        "VirtualHostError/DuplicateVhost": world_of(root(A), root(A, name="older", created=2020)),
        "ListenerError/ErrorIdentifyingListener": world_of(root(A), only_tls),
        "TLSError/FallbackNotDelegated": world_of(secure(A, tls=FALLBACK), **fallback),
        "TLSError/FallbackNotValid": world_of(
            secure(A, tls=FALLBACK), delegation("admin/fallback", "*"), **fallback
        ),
    }
    assert [reasons(world) for world in worlds.values()] == [[reason] for reason in worlds]


@pytest.mark.parametrize(
    ("grant", "allowed"),
    [
        (("admin/tls", "default"), True),
        (("admin/tls", "*"), True),
        (("admin/tls", "*", "team"), False),
        (("admin/tls", "team"), False),
        (("admin/other", "*"), False),
        (("team/tls", "*"), False),
    ],
    ids=str,
)
def test_a_delegation_is_for_one_secret_beside_it_and_the_namespaces_that_it_lists(grant, allowed):
    world = world_of(
        CERTIFICATE.secret("admin/tls"), delegation(*grant), root(A, tls={"secretName": "admin/tls"})
    )
    assert reasons(world) == ([] if allowed else ["TLSError/DelegationNotPermitted"])


def test_a_field_that_a_tcp_proxy_ignores_is_a_warning():
    world = world_of(secure(tcpproxy={"services": [service("a", requestHeadersPolicy=setting(x="1"))]}))
    assert (state(world), reasons(world, kind="warnings")) == ("valid", ["TCPProxyError/IgnoredField"])


def test_the_shape_of_each_state():
    world = world_of(root(A), root(to("absent"), name="bad", fqdn="bad.org"), proxy("alone", A))

    def outline(name):
        status = world.status(f"HTTPProxy/{name}")
        valid = status["conditions"][0]
        assert valid["type"] == "Valid"
        assert all(each.keys() == {"type", "status", "reason", "message"} for each in valid.get("errors", ()))
        told = valid["errors"][0] if status["currentStatus"] == "orphaned" else valid
        assert status["description"] == told["message"]
        return status["currentStatus"], valid["status"], valid["reason"], *reasons(world, name)

    assert outline("root") == ("valid", "True", "Valid")
    assert outline("bad") == ("invalid", "False", "ErrorPresent", "ServiceError/ServiceUnresolvedReference")
    assert outline("alone") == ("orphaned", "False", "ErrorPresent", "Orphaned/Orphaned")
    assert world.status("HTTPProxy/root")["description"] == "Valid HTTPProxy"
    assert world.conditions("ExtensionService/auth")["Valid"]["message"] == "Valid ExtensionService"


@in_event_loop
async def test_the_controller_writes_it_with_the_address_and_keeps_other_conditions(tmp_path):
    theirs = {"type": "Audited", "status": "True", "reason": "Seen", "message": ""}
    specs = {
        "root": root(answer(204)),
        "alone": proxy("alone", A),
        "foreign": proxy("x", ingressClassName="x"),
    }
    async with cluster() as server:
        install(server, "projectcontour.io")
        server.put("gatewayclasses", "isoline", "", spec=CLASS)
        server.put("gateways", "edge", spec=GATEWAY)
        for name, each in specs.items():
            server.put("httpproxies", name, spec=each["spec"], status={"conditions": [theirs]})
        kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", {"server": server.url}, {"token": "token"})
        config = {"defaultGateway": "default/edge", "selfManaged": {"addresses": ADDRESSES}}
        controller = Controller(tmp_path, kubeconfig, "--gateway=default/edge", **config).start()

        def status(name):
            return server.objects["httpproxies", "default", name]["status"]

        try:
            await until(lambda: all(status(name).items() >= OURS.items() for name in ("root", "alone")))
        finally:
            await asyncio.to_thread(controller.__exit__, None)
    assert [status(name)["currentStatus"] for name in ("root", "alone")] == ["valid", "orphaned"]
    assert theirs in status("root")["conditions"]
    assert status("foreign") == {"conditions": [theirs]}
