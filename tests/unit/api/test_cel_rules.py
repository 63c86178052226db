"""One case for each CEL rule of the upstream CRDs, filed under the field that carries the rule there."""

import collections

import pytest
import yaml

from isoline.api.decode import decode
from isoline.api.kinds import BY_KIND
from isoline.identity import format_field
from tests.support.upstream import GATEWAY_KINDS, needs_upstream, nodes, spec_schemas

BACKEND = "{name: a, port: 80}"
SYSTEM_CA = "hostname: a, wellKnownCACertificates: System"
TARGET = "group: '', kind: Service, name: a"
XBACKEND_PORT = "{group: gateway.networking.x-k8s.io, kind: XBackend, name: a, port: 80}"
NEW_PREFIX = "{path: {type: ReplacePrefixMatch, replacePrefixMatch: /b}}"
SETTINGS = {
    "RequestHeaderModifier": ("requestHeaderModifier", "{}"),
    "ResponseHeaderModifier": ("responseHeaderModifier", "{}"),
    "RequestRedirect": ("requestRedirect", "{}"),
    "URLRewrite": ("urlRewrite", "{}"),
    "CORS": ("cors", "{}"),
    "RequestMirror": ("requestMirror", f"{{backendRef: {BACKEND}}}"),
    "ExtensionRef": ("extensionRef", "{group: a, kind: B, name: c}"),
    "ExternalAuth": ("externalAuth", f"{{protocol: HTTP, http: {{}}, backendRef: {BACKEND}}}"),
}


def a_filter(name, settings=None):
    return f"{{type: {name}, {SETTINGS[name][0]}: {settings or SETTINGS[name][1]}}}"


def rule(text, field, kind="HTTPRoute"):
    return kind, f"rules: [{{{text}}}]", f"rules[0].{field}"


def in_filter(name, text, field):
    return rule(f"filters: [{a_filter(name, f'{{{text}}}')}]", f"filters[0].{SETTINGS[name][0]}.{field}")


def auth(text, field):
    return in_filter("ExternalAuth", f"backendRef: {BACKEND}, {text}", field)


def new_path(text, field):
    return in_filter("URLRewrite", f"path: {{{text}}}", f"path.{field}")


def stray_settings(name):
    other = "CORS" if name != "CORS" else "URLRewrite"
    key, settings = SETTINGS[name]
    return rule(f"filters: [{a_filter(other)[:-1]}, {key}: {settings}}}]", f"filters[0].{key}")


def prefix_replacement(name, in_backend):
    filters, field = f"filters: [{a_filter(name, NEW_PREFIX)}]", f"filters[0].{SETTINGS[name][0]}"
    if in_backend:
        filters, field = f"backendRefs: [{{name: a, port: 80, {filters}}}]", f"backendRefs[0].{field}"
    return rule(f"matches: [{{path: {{type: Exact}}}}], {filters}", f"{field}.path.replacePrefixMatch")


def listeners(text, field):
    return "Gateway", f"gatewayClassName: a, listeners: [{text}]", f"listeners{field}"


def gateway(text, field):
    return (
        "Gateway",
        f"gatewayClassName: a, listeners: [{{name: a, port: 80, protocol: HTTP}}], {text}",
        field,
    )


def bad_keys(field):
    keys = ("a b", f"{'a' * 253}/b")
    return [
        gateway(f"infrastructure: {{{field}: {{{key}: c}}}}", f"infrastructure.{field}.{key}") for key in keys
    ]


def tls_policy(validation, field, targets=f"{{{TARGET}}}"):
    return "BackendTLSPolicy", f"targetRefs: [{targets}], validation: {{{validation}}}", field


def alt_name(text, field):
    return tls_policy(f"{SYSTEM_CA}, subjectAltNames: [{{{text}}}]", f"validation.subjectAltNames[0].{field}")


def backend(field, more="", host="externalHostname: {hostname: a},", port="number: 80"):
    return "XBackend", f"type: ExternalHostname, {host} port: {{{port}}}, {more}", field


def tracing(text, field):
    spec = f"targetRefs: [{{{TARGET}}}], tracing: {{{text}}}"
    return "XTelemetryPolicy", spec, f"tracing.{field}"


def traced(text, field):
    return tracing(f"mode: Enabled, provider: {{backendRef: {BACKEND}}}, {text}", field)


def listener_filter(text, field):
    listener = f"{{name: a, port: 1, protocol: HTTP, filters: {{requests: [{text}]}}}}"
    return listeners(listener, f"[0].filters.requests[0].{field}")


def session(text, field):
    return rule(f"sessionPersistence: {{{text}}}", f"sessionPersistence.{field}")


def retry(key, interval):
    spec = f"targetRefs: [{{{TARGET}}}], retryConstraint: {{{key}: {{interval: {interval}}}}}"
    return "XBackendTrafficPolicy", spec, f"retryConstraint.{key}.interval"


def grpc_method(text, field):
    return rule(f"matches: [{{method: {{{text}}}}}]", f"matches[0].method{field}", "GRPCRoute")


FIFTY_MATCHES = f"{{matches: [{'{}, ' * 50}]}}, "
BAD_PATHS = ["a", "/a//b", "/./a", "/../a", "/%2f", "/%2F", "/#a", "/a/..", "/a/.", "/a b"]

CASES = {
    "parentRefs": [
        ("HTTPRoute", "parentRefs: [{name: a}, {name: a, sectionName: b}]", "parentRefs[1]"),
        ("GRPCRoute", "parentRefs: [{name: a, port: 1}, {name: a, port: 1}]", "parentRefs[1]"),
    ],
    "rules": [
        ("HTTPRoute", "rules: [{name: a}, {}, {}, {name: a}]", "rules[3].name"),
        ("HTTPRoute", f"rules: [{FIFTY_MATCHES * 3}]", "rules"),
    ],
    "rules[]": [
        rule(f"backendRefs: [{BACKEND}], filters: [{a_filter('RequestRedirect')}]", "filters[0]"),
        *(prefix_replacement(name, inner) for name in ("RequestRedirect", "URLRewrite") for inner in (0, 1)),
    ],
    "backendRefs[]": [rule("backendRefs: [{name: a}]", "backendRefs[0].port")],
    "backendRef": [in_filter("RequestMirror", "backendRef: {name: a}", "backendRef.port")],
    "filters": [
        rule(f"filters: [{a_filter('RequestRedirect')}, {a_filter('URLRewrite')}]", "filters"),
        *(
            rule(f"filters: [{a_filter(name)}, {a_filter(name)}]", "filters[1]")
            for name in list(SETTINGS)[:5]
        ),
    ],
    "filters[]": [
        *(rule(f"filters: [{{type: {name}}}]", f"filters[0].{key}") for name, (key, _) in SETTINGS.items()),
        *map(stray_settings, SETTINGS),
    ],
    "allowHeaders": [in_filter("CORS", "allowHeaders: ['*', a]", "allowHeaders")],
    "allowMethods": [in_filter("CORS", "allowMethods: ['*', GET]", "allowMethods")],
    "allowOrigins": [in_filter("CORS", "allowOrigins: ['*', 'http://a']", "allowOrigins")],
    "externalAuth": [
        auth("protocol: GRPC", "grpc"),
        auth("protocol: HTTP", "http"),
        auth("protocol: HTTP, http: {}, grpc: {}", "grpc"),
        auth("protocol: GRPC, http: {}, grpc: {}", "http"),
    ],
    "requestMirror": [
        in_filter(
            "RequestMirror", f"backendRef: {BACKEND}, percent: 0, fraction: {{numerator: 1}}", "fraction"
        )
    ],
    "fraction": [
        in_filter(
            "RequestMirror", f"backendRef: {BACKEND}, fraction: {{numerator: 101}}", "fraction.numerator"
        )
    ],
    "path": [
        new_path("type: ReplaceFullPath", "replaceFullPath"),
        new_path("type: ReplacePrefixMatch", "replacePrefixMatch"),
        new_path("type: ReplaceFullPath, replaceFullPath: /, replacePrefixMatch: /", "replacePrefixMatch"),
        new_path("type: ReplacePrefixMatch, replaceFullPath: /, replacePrefixMatch: /", "replaceFullPath"),
        rule("matches: [{path: {type: Glob}}]", "matches[0].path.type"),
        *(rule(f"matches: [{{path: {{value: '{path}'}}}}]", "matches[0].path.value") for path in BAD_PATHS),
    ],
    "timeouts": [rule("timeouts: {request: 1m, backendRequest: 61s}", "timeouts.backendRequest")],
    "sessionPersistence": [
        session("cookie: {lifetimeType: Permanent}", "absoluteTimeout"),
        session("type: Header, cookie: {}", "cookie"),
        session("header: {name: a}", "header"),
    ],
    "method": [
        grpc_method("", ""),
        grpc_method("service: a/b", ".service"),
        grpc_method("method: a.b", ".method"),
    ],
    "hostnames": [
        ("TLSRoute", f"hostnames: ['{name}'], rules: [{{backendRefs: [{BACKEND}]}}]", "hostnames[0]")
        for name in ("192.0.2.1", "a_b", "a.*.b")
    ],
    "listeners": [
        listeners("{name: a, port: 1, protocol: HTTP, tls: {mode: Passthrough}}", "[0].tls"),
        listeners("{name: a, port: 1, protocol: HTTPS, tls: {mode: Passthrough}}", "[0].tls.mode"),
        listeners("{name: a, port: 1, protocol: TLS}", "[0].tls"),
        listeners("{name: a, port: 1, protocol: TCP, hostname: a}", "[0].hostname"),
        listeners("{name: a, port: 1, protocol: TCP}, {name: a, port: 2, protocol: TCP}", "[1].name"),
        listeners("{name: a, port: 1, protocol: TCP}, {name: b, port: 1, protocol: TCP}", "[1]"),
    ],
    "tls": [
        listeners("{name: a, port: 1, protocol: HTTPS, tls: {}}", "[0].tls.certificateRefs"),
        backend("tls.clientCertificateRef", f"tls: {{mode: ClientAndServer, validation: {{{SYSTEM_CA}}}}}"),
        backend("tls.validation", "tls: {mode: ServerOnly}"),
    ],
    "addresses": [
        gateway("addresses: [{value: 192.0.2.1}, {value: 192.0.2.1}]", "addresses[1].value"),
        gateway("addresses: [{type: Hostname, value: a}, {type: Hostname, value: a}]", "addresses[1].value"),
    ],
    "addresses[]": [
        gateway("addresses: [{type: Hostname, value: A}]", "addresses[0].value"),
    ],
    "labels": bad_keys("labels"),
    "annotations": bad_keys("annotations"),
    "perPort": [
        gateway(
            "tls: {frontend: {default: {}, perPort: [{port: 1, tls: {}}, {port: 1, tls: {}}]}}",
            "tls.frontend.perPort[1].port",
        )
    ],
    "targetRefs": [
        tls_policy(SYSTEM_CA, "targetRefs[1]", f"{{{TARGET}}}, {{{TARGET}{more}}}")
        for more in ("", ", sectionName: b")
    ],
    "validation": [tls_policy("hostname: a", "validation")],
    "subjectAltNames[]": [
        alt_name("type: Hostname", "hostname"),
        alt_name("type: URI", "uri"),
        alt_name("type: Hostname, hostname: a, uri: 'a://b'", "uri"),
        alt_name("type: URI, hostname: a, uri: 'a://b'", "hostname"),
    ],
    "spec": [
        backend("externalHostname", host=""),
        backend("endpointSelector", "endpointSelector: {matchLabels: {a: b}}"),
        backend("sessionPersistence", "sessionPersistence: {cookie: {}}"),
        backend("tls", "protocol: HTTP2"),
        backend("tls", "protocol: WSS"),
        backend("tls", f"protocol: H2C, tls: {{mode: ServerOnly, validation: {{{SYSTEM_CA}}}}}"),
        ("XTelemetryPolicy", f"targetRefs: [{{{TARGET}}}]", "tracing"),
    ],
    "matchLabels": [
        (
            "XBackend",
            "type: EndpointSelector, port: {number: 80}, endpointSelector: {matchLabels: {a b: c}}",
            "endpointSelector.matchLabels.a b",
        )
    ],
    "tracing": [
        tracing("mode: Enabled", "provider"),
        tracing("serviceName: a", "serviceName"),
        tracing("spanName: a", "spanName"),
        tracing("samplingRate: {numerator: 1}", "samplingRate"),
        tracing("parentBasedSampling: {}", "parentBasedSampling"),
        tracing("attributes: [{name: a, sourceType: Literal, literalValue: b}]", "attributes"),
    ],
    "attributes[]": [
        traced(f"attributes: [{{name: a, sourceType: {source}}}]", f"attributes[0].{key}")
        for source, key in (
            ("Header", "headerName"),
            ("Literal", "literalValue"),
            ("Attribute", "attributeKey"),
        )
    ],
    "parentBasedSampling": [
        traced("parentBasedSampling: {samplingRate: {numerator: 1}}", "parentBasedSampling.samplingRate")
    ],
    "samplingRate": [traced("samplingRate: {numerator: 101}", "samplingRate.numerator")],
    "routability": [gateway("addresses: [{routability: k8s.io/a}]", "addresses[0].routability")],
    "listeners[]": [listeners("{name: a, port: 1, protocol: TCP, filters: {}}", "[0].filters")],
    "requests[]": [
        listener_filter("{type: ExternalAuth}", "externalAuth"),
        listener_filter("{type: ExtensionRef}", "extensionRef"),
        listener_filter(f"{a_filter('ExternalAuth')[:-1]}, extensionRef: {{{TARGET}}}}}", "extensionRef"),
        listener_filter(
            f"{a_filter('ExtensionRef')[:-1]}, externalAuth: {SETTINGS['ExternalAuth'][1]}}}", "externalAuth"
        ),
    ],
    "hostname": [backend("externalHostname.hostname", host="externalHostname: {hostname: a.cluster.local},")],
    "interval": [retry("budget", "999ms"), retry("minRetryRate", "0s")],
}

MORE_CASES = [  # For the rules of v1.6, and for the other half of a rule.
    session("cookieConfig: {lifetimeType: Permanent}", "absoluteTimeout"),
    session("type: Header, cookieConfig: {}", "cookieConfig"),
    backend("port.name", port="name: A, port: 80"),
    tls_policy(f"{SYSTEM_CA}, caCertificateRefs: [{{{TARGET}}}]", "validation"),
]

VALID_BEFORE = {  # v1.7 refuses these, but older files and stored objects have them.
    "sessionPersistence": [session("type: Cookie", ""), session("type: Header", "")],
    "backendRefs[]": [rule(f"backendRefs: [{XBACKEND_PORT}]", "")],
    "backendRef": [in_filter("RequestMirror", f"backendRef: {XBACKEND_PORT}", "")],
}

# A namespace on a ClusterTrustBundle spoils only that reference: see test_trust_bundles.py.
LEFT_TO_THE_COMPILER = {"caCertificateRefs": 1}

NEARLY_WRONG = [
    *(case for cases in VALID_BEFORE.values() for case in cases),
    ("HTTPRoute", "parentRefs: [{name: a}, {name: a, namespace: default}]"),
    ("HTTPRoute", "parentRefs: [{name: a, sectionName: b}, {name: a, sectionName: c}]"),
    rule("timeouts: {request: 0s, backendRequest: 1h}", ""),
    rule("timeouts: {request: 1m, backendRequest: 60s}", ""),
    rule("matches: [{path: {value: /.a/..b/%20}}, {path: {type: RegularExpression, value: '.*//#'}}]", ""),
    rule("backendRefs: [{group: a, kind: B, name: c}]", ""),
    rule(f"filters: [{a_filter('RequestMirror')}, {a_filter('RequestMirror')}]", ""),
    rule(f"filters: [{a_filter('URLRewrite', NEW_PREFIX)}]", ""),
    grpc_method("type: RegularExpression, service: 'a/.*'", ""),
    listeners("{name: a, port: 1, protocol: HTTPS, tls: {options: {a: b}}}", ""),
    listeners("{name: a, port: 1, protocol: TCP}, {name: b, port: 1, protocol: UDP}", ""),
    gateway("addresses: [{value: '::1'}, {}, {}]", ""),
    backend("", port="name: http, port: 80"),
    retry("budget", "1h"),
]


def faulty_fields(kind, spec):
    document = {"apiVersion": BY_KIND[kind].group_version(), "kind": kind, "metadata": {"name": "a"}}
    resource = decode(document | {"spec": yaml.safe_load(f"{{{spec}}}")})
    return [format_field(problem.field) for problem in resource.problems]


@pytest.mark.parametrize(
    ("kind", "spec", "field"),
    [
        pytest.param(*case, id=f"{name}-{n}")
        for name, cases in (CASES | {"more": MORE_CASES}).items()
        for n, case in enumerate(cases)
    ],
)
def test_a_broken_rule_is_one_problem_on_its_field(kind, spec, field):
    assert faulty_fields(kind, spec) == [f"spec.{field}"]


@pytest.mark.parametrize("value", ["example.com", "fe80::1%eth0", "192.0.2"])
def test_an_ip_address_must_be_one(value):
    kind, spec, field = gateway(f"addresses: [{{value: '{value}'}}]", "spec.addresses[0].value")
    assert faulty_fields(kind, spec) == [field]


@pytest.mark.parametrize("case", NEARLY_WRONG)
def test_the_rules_go_no_further(case):
    assert faulty_fields(*case[:2]) == []


@needs_upstream
def test_there_are_as_many_cases_as_rules():
    rules = collections.defaultdict(set)
    for kind in GATEWAY_KINDS:
        for schema in spec_schemas(kind).values():
            for name, node in nodes(schema):
                for each in node.get("x-kubernetes-validations", ()):
                    # Files have no previous version to compare with.
                    if "oldSelf" not in each["rule"]:
                        rules[name].add(each["message"])
    covered = {name: len(cases) + len(VALID_BEFORE.get(name, ())) for name, cases in CASES.items()}
    assert covered | LEFT_TO_THE_COMPILER == {name: len(each) for name, each in rules.items()}
