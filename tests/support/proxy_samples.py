"""Valid objects of Contour's kinds that, between them, give every field a value that counts."""

import functools

from tests.support import documents as d
from tests.support import httpproxy as h
from tests.support.ingress import extension_service
from tests.support.pki import Certificate

SETTINGS = """
tls: {fallback-certificate: {namespace: admin, name: fallback}}
rateLimitService:
  extensionService: default/extension
  defaultGlobalRateLimitPolicy: {descriptors: [{entries: [{remoteAddress: {}}]}]}
"""

_HEADER_TESTS = [
    {"name": "x-a", "present": True},
    {"name": "x-b", "notpresent": True},
    {"name": "x-c", "contains": "1"},
    {"name": "x-d", "notcontains": "1", "treatMissingAsEmpty": True},
    {"name": "x-e", "exact": "a", "ignoreCase": True},
    {"name": "x-f", "notexact": "1"},
    {"name": "x-g", "regex": "[12]"},
]
_TEXT_TESTS = [{form: "a", "ignoreCase": True} for form in ("exact", "prefix", "suffix", "contains")]
CONDITIONS = [{"header": each} for each in _HEADER_TESTS] + [
    {"queryParameter": {"name": f"q{n}", **test}}
    for n, test in enumerate([*_TEXT_TESTS, {"regex": "[12]"}, {"present": True}])
]
_VALIDATION = {"caSecret": "ca", "subjectName": "a.org"}
_VALIDATIONS = _VALIDATION, _VALIDATION | {"subjectNames": ["a.org", "b.org"]}
_RHYTHM = {
    "intervalSeconds": 5,
    "timeoutSeconds": 3,
    "unhealthyThresholdCount": 4,
    "healthyThresholdCount": 4,
}
_COOKIE = {
    "name": "id",
    "pathRewrite": {"value": "/a"},
    "domainRewrite": {"value": "a.org"},
    "secure": True,
    "sameSite": "Lax",
}
_CHANGES = [
    {"requestHeadersPolicy": h.setting(x_in="50%") | {"remove": ["x-tier"]}},
    {"responseHeadersPolicy": h.setting(x_out="%PROTOCOL%") | {"remove": ["x-new"]}},
    {"cookieRewritePolicies": [_COOKIE]},
]
_ENTRIES = [
    {"genericKey": {"key": "k", "value": "v"}},
    {"requestHeader": {"headerName": "x-user", "descriptorKey": "user"}},
    {"requestHeaderValueMatch": {"headers": _HEADER_TESTS, "expectMatch": False, "value": "v"}},
    {"remoteAddress": {}},
]
_BUCKET = {
    "requests": 1000,
    "unit": "second",
    "burst": 5,
    "responseStatusCode": 502,
    "responseHeadersToAdd": [{"name": "x-limit", "value": "1"}],
}
_ADDRESS_LISTS = [{"ipAllowPolicy": h.networks("127.0.0.0/8")}, {"ipDenyPolicy": h.networks("127.0.0.0/8")}]
_LIMITS = [
    {"rateLimitPolicy": {"local": _BUCKET, "global": {"descriptors": [{"entries": _ENTRIES}]}}},
    {"rateLimitPolicy": {"global": {"disabled": True}}},
]
_HASHED = [
    {"headerHashOptions": {"headerName": "x-user"}, "terminal": True},
    {"queryParameterHashOptions": {"parameterName": "q"}},
    {"hashSourceIP": True},
]
_FOLLOW = {
    "maxInternalRedirects": 2,
    "redirectResponseCodes": [301],
    "allowCrossSchemeRedirect": "Always",
    "denyRepeatedRouteRedirect": True,
}
_RETRY = {
    "count": 2,
    "perTryTimeout": "9s",
    "retryOn": ["retriable-status-codes"],
    "retriableStatusCodes": [418],
}
_CORS = {
    "allowOrigin": ["https://a.example.com", "https://[ab].org"],
    "allowMethods": ["GET"],
    "allowHeaders": ["x-in"],
    "exposeHeaders": ["x-out"],
    "allowCredentials": True,
    "allowPrivateNetwork": True,
    "maxAge": "10m",
}

STEADY_ROUTE_POLICIES = [
    *_CHANGES,
    *_ADDRESS_LISTS,
    {"enableWebsockets": True},
    {"permitInsecure": True},
    {"timeoutPolicy": {"response": "20s", "idle": "30s", "idleConnection": "40s"}},
    {"retryPolicy": _RETRY},
    {"loadBalancerPolicy": {"strategy": "RequestHash", "requestHashPolicies": _HASHED}},
    {"pathRewritePolicy": {"replacePrefix": [{"prefix": "/a", "replacement": "/b"}, {"replacement": "/"}]}},
]
"""With these, a request always gets the same answer."""
ROUTE_POLICIES = [
    *STEADY_ROUTE_POLICIES,
    *_LIMITS,
    {"internalRedirectPolicy": _FOLLOW},
    {"authPolicy": {"context": {"k": "route"}}},
    {"authPolicy": {"disabled": True}},
    {"jwtVerificationPolicy": {"require": "remote-0"}},
    {"jwtVerificationPolicy": {"disabled": True}},
]
HEALTH_CHECK = {"path": "/ok", "host": "a.org", "expectedStatuses": [{"start": 200, "end": 205}], **_RHYTHM}
ANSWERS = [
    {"directResponsePolicy": {"statusCode": 203, "body": "100%"}},
    {"requestRedirectPolicy": {"scheme": "https", "hostname": "a.org", "port": 81, "path": "/new"}},
    {"requestRedirectPolicy": {"statusCode": 301, "prefix": "/new"}},
]
SERVICE_OPTIONS = [
    *_CHANGES,
    *({"protocol": "tls", "validation": each} for each in _VALIDATIONS),
    {"protocol": "h2c", "weight": 3},
    {"mirror": True, "weight": 50},
    {"slowStartPolicy": {"window": "10s", "aggression": "2", "minWeightPercent": 20}},
]

_CLIENTS = {
    "caSecret": "ca",
    "optionalClientCertificate": True,
    "crlSecret": "crl",
    "crlOnlyVerifyLeafCert": True,
    "forwardClientCertificate": dict.fromkeys(("subject", "cert", "chain", "dns", "uri"), True),
}
TLS = [
    {"secretName": "tls", "minimumProtocolVersion": "1.3", "enableFallbackCertificate": True},
    {"secretName": "admin/fallback", "maximumProtocolVersion": "1.2"},
    {"secretName": "tls", "clientValidation": _CLIENTS},
    {"secretName": "tls", "clientValidation": {"caSecret": "ca", "skipClientCertValidation": True}},
]
_EXTENSION = {"apiVersion": "projectcontour.io/v1alpha1", "namespace": "default", "name": "extension"}
_SERVER = {
    "extensionRef": _EXTENSION,
    "responseTimeout": "1s",
    "failOpen": True,
    "authPolicy": {"context": {"site": "shop"}},
    "withRequestBody": {"maxRequestBytes": 9, "allowPartialMessage": True, "packAsBytes": True},
}
_HTTP = {
    "pathPrefix": "/a",
    "allowedAuthorizationHeaders": _TEXT_TESTS,
    "allowedUpstreamHeaders": _TEXT_TESTS,
}
_FETCH = {"uri": "https://localhost:1/keys", "timeout": "2s", "cacheDuration": "1m", "dnsLookupFamily": "v4"}
_PROVIDERS = [
    h.provider(default=True, issuer="me", audiences=["you"], forwardJWT=True),
    {"name": "remote-0", "remoteJWKS": _FETCH | {"validation": _VALIDATION}},
]
STEADY_HOST_POLICIES = [{"corsPolicy": _CORS}, *_ADDRESS_LISTS]
HOST_POLICIES = [
    {"jwtProviders": _PROVIDERS, "authorization": _SERVER},
    {
        "jwtProviders": [
            {"name": "a", "default": True, "remoteJWKS": _FETCH | {"validation": _VALIDATIONS[1]}}
        ]
    },
    {"authorization": {"extensionRef": _EXTENSION, "serviceType": "http", "httpSettings": _HTTP}},
    {"authorization": {"extensionRef": _EXTENSION, "authPolicy": {"disabled": True}}},
    *_LIMITS,
    *STEADY_HOST_POLICIES,
]
_BREAKERS = ("maxConnections", "maxPendingRequests", "maxRequests", "maxRetries", "perHostMaxConnections")
EXTENSION_OPTIONS = [
    *({"protocol": "h2", "validation": each} for each in _VALIDATIONS),
    {"services": [h.service("one", weight=2), h.service("two", weight=1)], "protocolVersion": "v3"},
    {"timeoutPolicy": {"response": "1s", "idleConnection": "1m"}},
    {"loadBalancerPolicy": {"strategy": "Random"}, "circuitBreakerPolicy": dict.fromkeys(_BREAKERS, 7)},
]
TCP_OPTIONS = [{"loadBalancerPolicy": {"strategy": "Random"}}, {"healthCheckPolicy": _RHYTHM}]


@functools.cache
def references():
    """What the samples name, but for the Services `one` and `two` and the Secret `tls`."""
    authority = Certificate("authority")
    return [
        authority.issue("fallback").secret("admin/fallback"),
        h.delegation("admin/fallback", "default"),
        h.opaque("ca", "ca.crt", authority.pem),
        h.revocations(authority),
        h.Issuer().secret(),
        extension_service("extension", "one"),
    ]


def surroundings(port=1):
    """All that `samples` need."""
    ports = {"name": "web", "port": 80}, {"name": "health", "port": 81}
    return [
        references(),
        Certificate("example.com").secret(),
        [[d.service(name, *ports), d.endpoint_slice(name, port)] for name in ("one", "two", "team/one")],
        h.proxy("team/child", h.to("one")),
        h.proxy("team/stream", tcpproxy={"services": [h.service("one")]}),
        h.secure(h.to("one"), name="user", fqdn="user.org", tls={"secretName": "admin/fallback"}),
    ]


def samples():
    """Each takes the place of an earlier one of its kind, or of one of the `surroundings`."""
    plain, checked = h.to("one", "/a"), h.service("one", healthPort=81)
    yield h.root(h.to("one", {"exact": "/e"}, *CONDITIONS), h.to("one", {"regex": "/[ab]"}))
    yield h.root(plain, includes=[h.include("team/child", "/c", *CONDITIONS)])
    yield h.proxy("root", plain, virtualhost={"fqdn": h.HOST}, ingressClassName="isoline")
    yield h.root(h.to(checked, healthCheckPolicy=HEALTH_CHECK))
    yield from (h.secure(plain | each, **HOST_POLICIES[0]) for each in ROUTE_POLICIES)
    yield from (h.root(each) for each in ANSWERS)
    yield from (h.root(h.to(["two", h.service("one", **each)])) for each in SERVICE_OPTIONS)
    yield from (h.root(plain, tls=each) for each in TLS)
    yield from (h.secure(plain, **each) for each in HOST_POLICIES)
    for each in TCP_OPTIONS:
        yield h.root(tls={"passthrough": True}, tcpproxy={"services": [checked], **each})
    for each in _VALIDATIONS:
        target = h.service("one", weight=2, protocol="tls", validation=each)
        yield h.secure(tcpproxy={"services": [target, h.service("two", weight=1)]})
    for key in "include", "includes":
        yield h.secure(tcpproxy={key: {"name": "stream", "namespace": "team"}})
    yield from (extension_service("extension", "one", **each) for each in EXTENSION_OPTIONS)
    yield h.delegation("admin/fallback", "default")
