"""What Envoy Gateway's policies become, and what the report says of the rest."""

import asyncio
import base64
import copy
import json

import pytest
import yaml

from tests.support import documents as d
from tests.support.api_server import ApiServer, in_event_loop
from tests.support.controller import write_kubeconfig
from tests.support.conversion import convert, isoline
from tests.support.envoy_gateway import (
    addresses,
    backend_traffic,
    client_traffic,
    limit,
    security,
    target,
)
from tests.support.httpproxy import opaque
from tests.support.world import World
from tests.unit.cli.test_check_cluster import CLASS, fill

EDGE, WEB = target("Gateway", "gateway"), target("HTTPRoute", "web")
SITE = [d.gateway(), d.route("web", d.rule("a", name="main")), d.service("a")]
PROVIDER = {"name": "staff", "remoteJWKS": {"uri": "https://login.example.com/keys"}}
JWT = {"providers": [PROVIDER]}
DENY = {"defaultAction": "Allow", "rules": [addresses("Deny", "192.0.2.0/24")]}
HIDDEN = "do-not-show-this-anywhere"
LOGIN = {
    "provider": {"issuer": "https://login.example.com"},
    "clientID": "web",
    "clientSecret": {"name": "s"},
}
SETTINGS = {
    "timeout": {"http": {"requestTimeout": "0s"}, "tcp": {"connectTimeout": "1s"}},
    "retry": {},
    "requestBuffer": {"limit": "2Ki"},
    "rateLimit": {"local": limit(5, clientSelectors=[{"headers": [{"name": "x-a", "type": "Distinct"}]}])},
    "circuitBreaker": {"maxParallelRequests": 7},
    "loadBalancer": {"type": "ConsistentHash", "consistentHash": {"type": "SourceIP"}},
    "healthCheck": {"passive": {}, "active": {"type": "HTTP", "http": {"path": "/up"}}},
    "faultInjection": {"abort": {"httpStatus": 503}},
    "compressor": [{"type": "Brotli", "brotli": {}}],
    "responseOverride": [
        {"match": {"statusCodes": [{"value": 503}]}, "response": {"body": {"inline": "Sorry"}}},
    ],
}


def specs(result):
    return {name.removeprefix("default/"): each["spec"] for name, each in result.of("RoutePolicy").items()}


def errors(result):
    reports = (report for _, report in World(result.documents).model.reports.items())
    return [each.message for report in reports for each in report.findings if each.severity == "error"]


def test_a_clean_conversion_says_so_and_a_second_changes_nothing():
    cors = {"allowOrigins": ["https://*.example.com"], "allowMethods": ["GET"]}
    result = convert(SITE, security("guard", WEB, jwt=JWT, cors=cors))
    assert (result.status, result.of("SecurityPolicy"), errors(result)) == (0, {}, [])
    assert result.report.endswith("Converted 1 of 1 policies of Envoy Gateway.\n")
    spec = specs(result)["guard"]
    assert (spec["targetRefs"], spec["jwtProviders"][0]["forwardJWT"]) == ([WEB], True)
    assert spec["corsPolicy"]["allowOrigin"] == [r"https://[^/]*\.example\.com"]
    assert convert(result.documents).documents == result.documents


def test_settings_keep_their_defaults_and_each_loss_has_its_line():
    result = convert(SITE, backend_traffic("tuning", WEB, **SETTINGS, dns={}))
    spec = specs(result)["tuning"]
    assert (result.status, errors(result), result.of("BackendTrafficPolicy")) == (1, [], {})
    assert (spec["timeoutPolicy"], spec["requestBodyPolicy"]) == (
        {"response": "infinity"},
        {"maxBytes": 2048},
    )
    assert (spec["retryPolicy"]["count"], spec["retryPolicy"]["retriableStatusCodes"]) == (2, [503])
    assert spec["retryPolicy"]["idempotentOnly"] is False
    assert spec["rateLimitPolicy"]["local"] == {
        "requests": 5,
        "unit": "hour",
        "per": {"header": {"name": "x-a"}},
    }
    assert [spec["circuitBreakerPolicy"][key] for key in ("maxRequests", "maxConnections")] == [7, 1024]
    assert spec["healthCheckPolicy"]["intervalSeconds"] == 3
    assert spec["compressionPolicy"] == {"algorithm": "brotli"}
    assert result.of("ConfigMap")["default/tuning-pages"]["data"] == {"page-0": "Sorry"}
    lost = [line for line in result.report.splitlines() if "has no counterpart" in line]
    assert ["spec.dns" in lost[0], "spec.timeout.tcp" in lost[1], "<stdin>:" in lost[0]] == [True] * 3
    assert "invalid" not in result.report


def test_a_bad_setting_and_one_for_routes_are_left_out_of_a_gateways_policy():
    policy = backend_traffic(
        "p", EDGE, retry={"numRetries": -5}, loadBalancer={"type": "Random"}, circuitBreaker={}
    )
    result = convert(SITE, policy)
    assert (specs(result)["p"].keys(), errors(result)) == ({"targetRefs", "circuitBreakerPolicy"}, [])
    assert "invalid as retryPolicy.count" in result.report and "only for routes" in result.report


def test_a_login_and_an_authorization_server():
    server = {"http": {"backendRefs": [{"name": "auth", "port": 80}], "headersToBackend": ["x-user"]}}
    policy = security("p", WEB, oidc=LOGIN, extAuth=server)
    result = convert(SITE, d.service("auth"), opaque("s", "client-secret", HIDDEN), policy)
    spec = specs(result)["p"]
    assert (errors(result), spec["oidcPolicy"]["secretName"]) == ([], "s")
    assert (spec["authorization"]["responseTimeout"], [*result.of("ExtensionService")]) == (
        "10s",
        ["default/p-auth"],
    )
    assert HIDDEN not in result.report + json.dumps(spec)


@pytest.mark.parametrize(
    ("given", "key", "cidrs"),
    [
        ({}, "ipDenyPolicy", ["0.0.0.0/0", "::/0"]),
        (DENY, "ipDenyPolicy", ["192.0.2.0/24"]),
        (
            {"rules": [addresses("Deny", "10.0.0.0/9"), addresses("Allow", "10.0.0.0/8")]},
            "ipAllowPolicy",
            ["10.128.0.0/9"],
        ),
        (
            {"rules": [addresses("Allow", "10.0.0.0/8"), addresses("Deny", "10.0.0.0/9")]},
            "ipAllowPolicy",
            ["10.0.0.0/8"],
        ),
    ],
)
def test_the_first_address_rule_that_matches_decides(given, key, cidrs):
    assert [
        each["cidr"] for each in specs(convert(SITE, security("p", WEB, authorization=given)))["p"][key]
    ] == cidrs


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"jwt": JWT | {"optional": True}}, "spec.jwt.optional"),
        ({"jwt": {"providers": [PROVIDER, PROVIDER]}}, "spec.jwt.providers"),
        ({"jwt": JWT, "novelty": {}}, "spec.novelty"),
        ({"jwt": {"providers": [PROVIDER | {"audiences": 3}]}}, "would be invalid"),
        (
            {
                "jwt": {
                    "providers": [
                        {"name": "a", "localJWKS": {"inline": json.dumps({"keys": [{"k": HIDDEN}]})}}
                    ]
                }
            },
            "secret key",
        ),
        ({"basicAuth": {"users": {"name": "absent"}}}, "Secret/default/absent"),
        ({"oidc": LOGIN}, "Secret/default/s"),
        ({"basicAuth": {"users": {"name": "s", "namespace": "other"}}}, "own namespace"),
        (
            {"authorization": {"rules": [addresses("Allow", "10.0.0.0/8") | {"operation": {"path": {}}}]}},
            "operation.path",
        ),
        (
            {
                "authorization": {
                    "defaultAction": "Allow",
                    "rules": [{"action": "Deny", "operation": {"methods": ["PUT"]}}],
                }
            },
            "rules",
        ),
    ],
)
def test_a_protection_that_cannot_be_carried_stays_and_lifts_nothing(spec, named):
    policy = security("inner", WEB, **spec)
    result = convert(SITE, policy, security("outer", EDGE, authorization=DENY))
    assert (result.status, [*result.of("SecurityPolicy").values()]) == (1, [policy])
    assert ([*specs(result)], "exceptions" in specs(result)["outer"]) == (["outer"], False)
    assert named in result.report and HIDDEN not in result.report
    assert any("is closed" in each for each in errors(result))


def test_a_limit_that_is_not_carried_keeps_its_route_closed():
    result = convert(SITE, backend_traffic("p", WEB, rateLimit={"local": limit(1, "Day")}))
    assert "keeps its targets closed" in result.report
    assert any("is closed" in each for each in errors(result))


def test_what_isoline_would_ignore_is_closed_once_by_a_policy_of_ours():
    added = {"earlyRequestHeaders": {"add": [{"name": "x-via", "value": "1"}]}}
    result = convert(SITE, client_traffic("p", EDGE, headers=added))
    assert specs(result)["p-closed"]["directResponsePolicy"] == {"statusCode": 500}
    assert convert(result.documents).documents == result.documents


def test_each_layer_is_lifted_where_an_inner_one_replaces_it():
    layers = {
        "edge": EDGE,
        "listener": target("Gateway", "gateway", "http"),
        "route": WEB,
        "rule": target("HTTPRoute", "web", "main"),
        "elsewhere": target("HTTPRoute", "far"),
    }
    far = d.route("far", d.rule("a"), parentRefs=[{"name": "other"}])
    result = convert(SITE, far, [security(name, each, jwt=JWT) for name, each in layers.items()])
    lifted = {
        name: [(each["name"], each.get("sectionName")) for each in spec.get("exceptions", ())]
        for name, spec in specs(result).items()
    }
    whole, one = ("web", None), ("web", "main")
    expected = {"edge": [("gateway", "http"), whole, one], "listener": [whole, one], "route": [one]}
    assert lifted == expected | {"rule": [], "elsewhere": []}
    assert "HTTPRoute/default/web is an exception to SecurityPolicy/default/edge" in result.report


def test_a_rule_that_merges_past_its_routes_policy_stays():
    merging = security("rule", target("HTTPRoute", "web", "main"), mergeType="JSONMerge", authorization=DENY)
    result = convert(
        SITE, security("edge", EDGE, jwt=JWT), security("route", WEB, authorization=DENY), merging
    )
    assert [*result.of("SecurityPolicy")] == ["default/rule"]


def test_selectors_become_lists_of_at_most_sixteen_unless_the_policy_protects():
    routes = [d.route(f"r{number}", d.rule("a")) for number in range(17)] + [d.route("team/r", d.rule("a"))]
    for each in routes:
        each["metadata"]["labels"] = {"tier": "staff"}
    selector = {"kind": "HTTPRoute", "matchLabels": {"tier": "staff"}, "namespaces": {"from": "All"}}
    setting = security("p", targetSelectors=[selector], timeout={"http": {"requestTimeout": "5s"}})
    result = convert(SITE, routes, setting | {"kind": "BackendTrafficPolicy"})
    assert [len(each["targetRefs"]) for each in specs(result).values()] == [16, 1]
    assert "can only become a fixed list" in result.report
    for given in [], routes:
        result = convert(SITE, given, security("p", targetSelectors=[selector], jwt=JWT))
        assert ([*result.of("SecurityPolicy")], specs(result)) == (["default/p"], {})
        assert "can only become a fixed list" in result.report


def test_an_address_list_is_carried_only_with_the_way_to_find_the_address():
    deny = security("deny", WEB, authorization=DENY)
    hops = client_traffic(
        "c", EDGE, clientIPDetection={"xForwardedFor": {"numTrustedHops": 2}}, tls={"minVersion": "1.3"}
    )
    result = convert(SITE, deny, hops)
    assert result.of("GatewayParameters")["default/gateway"]["spec"] == {
        "clientAddressPolicy": {"trustedHops": 2}
    }
    assert (
        result.of("Gateway")["default/gateway"]["spec"]["infrastructure"]["parametersRef"]["name"]
        == "gateway"
    )
    assert ([*specs(result)], errors(result)) == (["deny"], [])
    assert "tls.minimum-protocol-version" in result.report
    assert convert(result.documents, deny, hops).documents == result.documents
    result = convert(
        SITE, deny, client_traffic("c", EDGE, clientIPDetection={"customHeader": {"name": "x-ip"}})
    )
    assert [*convert(result.documents).of("SecurityPolicy")] == ["default/deny"]


@in_event_loop
async def test_a_clusters_secret_is_never_written(tmp_path):
    line = f"ann:{{SHA}}{base64.b64encode(HIDDEN[:20].encode()).decode()}"
    data = {key: base64.b64encode(line.encode()).decode() for key in (".htpasswd", "auth")}
    ready = d.document("v1", "Secret", "ready", data=data)
    old = d.document("v1", "Secret", "old", data={".htpasswd": data["auth"]})
    policies = [security(name, WEB, basicAuth={"users": {"name": name}}) for name in ("ready", "old")]
    async with ApiServer() as server:
        server.served["gateway.envoyproxy.io/v1alpha1"] = {"securitypolicies", "backendtrafficpolicies"}
        fill(server, CLASS, *SITE, ready, old, *policies, backend_traffic("tuning", WEB, retry={}))
        kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", {"server": server.url}, {})
        result = await asyncio.to_thread(isoline, "convert", "--cluster", "--kubeconfig", kubeconfig)
    assert [(each["kind"], each["metadata"]["name"]) for each in yaml.safe_load_all(result.stdout)] == [
        ("RoutePolicy", "tuning"),
        ("RoutePolicy", "ready"),
    ], result.stderr
    assert "SecurityPolicy/default/old stays as it is" in result.stderr
    assert "  BackendTrafficPolicy/default/tuning\n  SecurityPolicy/default/ready\n" in result.stderr
    assert line not in result.output and data["auth"] not in result.output


def _spoiled(value):
    """Copies with one part of the wrong type."""
    yield [7]
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in _spoiled(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


def test_no_malformed_protection_is_dropped():
    given = security("p", WEB, jwt=JWT, authorization=DENY)
    policies = [
        security(f"p{number}") | {"spec": spec} for number, spec in enumerate(_spoiled(given["spec"]))
    ]
    result = convert(SITE, policies)
    assert (len(result.of("SecurityPolicy")), specs(result)) == (len(policies), {})


def test_malformed_settings_never_make_an_invalid_policy():
    spoiled = [{key: each} for key, value in SETTINGS.items() for each in _spoiled(value)]
    policies = [
        backend_traffic(f"p{n}", target("HTTPRoute", f"r{n}"), **each) for n, each in enumerate(spoiled)
    ]
    routes = [d.route(f"r{n}", d.rule("a", f"/{n}")) for n in range(len(policies))]
    assert [each for each in errors(convert(SITE, routes, policies)) if " enforce " not in each] == []
