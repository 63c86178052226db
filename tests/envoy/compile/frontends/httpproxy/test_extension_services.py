"""ExtensionServices, as an authorization server's calls show them."""

import re
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from tests.support import documents as d
from tests.support import httpproxy as h
from tests.support.client import exchange
from tests.support.ingress import extension_service
from tests.support.live import eventually
from tests.support.pki import Certificate
from tests.support.servers import GrpcAuthServer, HttpServer, Reply

AUTHORITY = Certificate("authority")
GRPC = h.secure(h.to("a"), authorization={"extensionRef": {"name": "auth"}})
HTTP = h.secure(h.to("a"), authorization={"extensionRef": {"name": "auth"}, "serviceType": "http"})


def problems(site, kind="errors"):
    condition = site.conditions("ExtensionService/auth")["Valid"]
    return [f"{each['type']}/{each['reason']}" for each in condition.get(kind, ())]


@pytest.mark.parametrize(
    ("names", "fate"),
    [((), "a"), (["auth.org"], "a"), (["x.org", "auth.org"], "a"), (["x.org"], 403)],
    ids=str,
)
def test_tls_is_the_default_and_is_verified_if_asked(site, names, fate):
    spec = {"protocol": None, "protocolVersion": "v3"}
    if names:
        spec["validation"] = {"caSecret": "admin/ca", "subjectName": names[0], "subjectNames": names}
    with GrpcAuthServer(lambda _: Reply(), AUTHORITY.issue("auth.org")) as auth:
        secret = h.opaque("admin/ca", "ca.crt", AUTHORITY.pem)
        site.serve(h.extension("auth", auth.port, **spec), GRPC, secret, h.delegation("admin/ca", "default"))
        assert (site.get(tls=True).fate, problems(site)) == (fate, [])
        site.delete("TLSCertificateDelegation/admin/ca")
        if names:
            assert (site.get(tls=True).fate, problems(site)) == (500, ["TLSError/CACertificateNotDelegated"])


def test_weights_and_strategy(site):
    def fates(*services, **spec):
        spec |= {"services": list(services), "protocol": "http/1.1", "timeoutPolicy": h.PATIENT}
        site.put(extension_service("auth", "", **spec))
        with site.connect(443, tls=True, sni=h.HOST) as connection:
            return [exchange(connection, h.HOST).fate for _ in range(40)]

    with HttpServer("yes") as yes, HttpServer("no", lambda _: Reply(401)) as no:
        site.serve(d.backend("yes", yes.port), d.backend("no", no.port), HTTP)
        turns = fates(h.service("yes"), h.service("no"))
        assert (turns, set(turns)) == (turns[:2] * 20, {"a", 401})
        assert fates(h.service("yes", weight=3), h.service("no", weight=1)).count(401) in range(8, 13)
        assert set(fates(h.service("yes", weight=1), h.service("no"))) == {"a"}
        drawn = fates(h.service("yes"), h.service("no"), loadBalancerPolicy={"strategy": "Random"})
        assert drawn != drawn[:2] * 20


def test_an_idle_connection_is_closed(site):
    with GrpcAuthServer(lambda _: Reply()) as auth:
        site.serve(
            h.extension("auth", auth.port, timeoutPolicy=h.PATIENT | {"idleConnection": "500ms"}), GRPC
        )
        site.get(tls=True)
        eventually(
            lambda: re.search("default/auth/.*idle_timeout: 1", site.admin("/stats?filter=idle_timeout"))
        )


@pytest.mark.parametrize("limit", ["maxRequests", "maxConnections", "perHostMaxConnections"])
def test_calls_past_a_circuit_breaker_fail(site, limit):
    """Each of Envoy's threads may open one connection whatever the limit, so these are more."""
    release = Future()
    spec = {"protocol": "http/1.1", "circuitBreakerPolicy": {limit: 1, "maxPendingRequests": 1}}
    with HttpServer("auth", lambda _: release.result(20)) as auth, ThreadPoolExecutor(20) as pool:
        site.serve(h.extension("auth", auth.port, **spec), HTTP)
        calls = []

        def one_more_is_refused():
            waiting = len(auth.requests)
            calls.append(pool.submit(site.get, tls=True))
            eventually(lambda: calls[-1].done() or len(auth.requests) > waiting or is_queued(site))
            return any(each.done() for each in calls)

        try:
            eventually(lambda: len(calls) < 20 and one_more_is_refused())
        finally:
            release.set_result(Reply())
        assert {each.result().fate for each in calls} == {"a", 403}


def is_queued(site):
    return re.search("default/auth/.*pending_active: [1-9]", site.admin("/stats?filter=pending_active"))


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"services": [h.service("absent")]}, "ServiceError/ServiceUnresolvedReference"),
        ({"services": [h.service("outside")]}, "ServiceError/UnsupportedServiceType"),
        ({"validation": {"caSecret": "ca", "subjectName": "a"}}, "SpecError/InconsistentProtocol"),
        (
            {"protocol": "h2", "validation": {"caSecret": "x", "subjectName": "a"}},
            "SpecError/TLSUpstreamValidation",
        ),
        ({"timeoutPolicy": {"response": "s"}}, "SpecError/TimeoutPolicyNotValid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_one_closes_the_routes_that_need_it(site, spec, reason):
    outside = d.service("outside", type="ExternalName", externalName="localhost")
    site.serve(outside, extension_service("auth", "a", **spec), GRPC)
    assert (problems(site), site.get(tls=True).fate) == ([reason], 500)
    assert h.reasons(site) == ["AuthError/ExtensionServiceNotFound"]
