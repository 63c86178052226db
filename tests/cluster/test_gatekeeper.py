"""The Gatekeeper templates and their samples, run by real OPA on the input that Gatekeeper gives."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from testcluster import programs
from tests.support.documents import document, gateway, gateway_api, https, listener, route, rule
from tests.support.features import client_validation, filter_, section

LIBRARY = Path(__file__).parents[2] / "deploy/gatekeeper"


def proxy(name="p", **spec):
    return document("projectcontour.io/v1", "HTTPProxy", name, spec=spec)


def root(fqdn, name="p", **virtualhost):
    return proxy(name, virtualhost={"fqdn": fqdn, **virtualhost})


def ingress(*hosts, name="i", annotations=None, **spec):
    spec["rules"] = [{"host": host} if host else {} for host in hosts]
    made = document("networking.k8s.io/v1", "Ingress", name, spec=spec)
    made["metadata"] |= {"annotations": annotations} if annotations else {}
    return made


def annotated(**values):
    return ingress(
        annotations={f"projectcontour.io/{key.replace('_', '-')}": text for key, text in values.items()}
    )


def hosted(*hostnames, name="r", **spec):
    return route(name, hostnames=list(hostnames), **spec)


def timed(text):
    return route("r", rule("app", timeouts={"request": text}))


def proxy_route(**fields):
    return proxy(routes=[{}, fields])


def jwks():
    return {"jwtProviders": [{"remoteJWKS": {"uri": "https://a.example/keys"}}]}


INVENTORY = [
    hosted("route.example", "api.example.com", name="one/r"),
    hosted("grpc.example", name="one/r", kind="GRPCRoute"),
    ingress("ingress.example", name="one/i"),
    root("Proxy.example", "one/p"),
]
TO_HTTPS = rule(filters=[filter_("RequestRedirect", scheme="https")])
FORCED = {"ingress.kubernetes.io/force-ssl-redirect": "true"}
CHECKED = {"validation": {"caSecret": "ca", "subjectName": "a"}}

# For each template, the objects that it allows, and those that it refuses with some words of the message.
CASES = {
    "unique-hostnames": (
        [hosted("new.example"), hosted("api.example.com"), root("route.example", "one/other"), proxy()],
        [
            (root("ROUTE.example"), "route.example is in use"),
            (hosted("new.example", "ingress.example"), "ingress.example is in use"),
            (ingress("proxy.example"), "proxy.example is in use"),
            (ingress(tls=[{"hosts": ["grpc.example"]}]), "grpc.example is in use"),
            (hosted("proxy.example", kind="TLSRoute"), "proxy.example is in use"),
        ],
    ),
    "allowed-hostnames": (
        [
            hosted("a.default.apps.example.com", "*.default.apps.example.com"),
            root("Shop.example.com", "shop/p"),
            ingress("a.b.shop.example.com", name="shop/i"),
            proxy(),
            hosted(parentRefs=[{"kind": "HTTPRoute", "name": "parent"}]),
        ],
        [
            (root("shop.example.com"), "default may not use shop.example.com"),
            (hosted("evilshop.example.com", name="shop/r"), "may not use evilshop"),
            (hosted("*.example.com", name="shop/r"), "may not use *.example.com"),
            (hosted(), "every hostname"),
            (ingress(None), "every hostname"),
            (ingress(defaultBackend={"service": {}}), "every hostname"),
            (
                gateway_api("ListenerSet", "s", listeners=[https(hostname="a.example")]),
                "may not use a.example",
            ),
        ],
    ),
    "timeout-range": (
        [
            timed("2m"),
            route("r", TO_HTTPS),
            proxy_route(timeoutPolicy={"response": "1m30s", "idle": "1h"}),
            proxy_route(timeoutPolicy={"response": "0s"}),
            annotated(response_timeout="1s"),
        ],
        [
            (timed("2m1s"), "spec.rules[0].timeouts.request is 2m1s, but must be from 1s to 2m"),
            (timed("999ms"), "is 999ms"),
            (timed("0s"), "is 0s"),
            (route("r", rule("app")), "is required"),
            (proxy_route(timeoutPolicy={"response": "infinity"}), "spec.routes[1].timeoutPolicy.response"),
            (proxy_route(timeoutPolicy={"response": "soon"}), "is soon"),
            (annotated(request_timeout="1h"), "request-timeout is 1h"),
        ],
    ),
    "retry-range": (
        [
            route("r", rule(retry={"attempts": 5}), rule(retry={})),
            proxy_route(retryPolicy={"count": -1}),
            annotated(num_retries="9"),
            annotated(retry_on="5xx", num_retries="many"),
        ],
        [
            (route("r", rule(retry={"attempts": 6})), "spec.rules[0].retry asks for 6"),
            (proxy_route(retryPolicy={"count": 6}), "at most 5"),
            (annotated(retry_on="5xx", num_retries="+9"), "asks for 9"),
            (annotated(retry_on="5xx", num_retries="010"), "asks for 10"),
        ],
    ),
    "require-tls": (
        [
            gateway(listener("http"), https()),
            route("r", rule("app"), parentRefs=section("https")),
            route("r", TO_HTTPS),
            root("a.example", tls={"secretName": "tls"}),
            proxy(),
            ingress("a.example", tls=[{"hosts": ["a.example"]}], annotations=FORCED),
        ],
        [
            (gateway(listener("web")), "spec.listeners[0] must use TLS"),
            (route("r", TO_HTTPS, rule("app")), "must name a listener"),
            (route("r", rule("app"), parentRefs=section("http")), "must name a listener"),
            (route("r", rule("app"), parentRefs=[], useDefaultGateways="All"), "useDefaultGateways"),
            (root("a.example"), "tls is required"),
            (ingress("b.example", tls=[{"hosts": ["a.example"]}], annotations=FORCED), "listed in spec.tls"),
            (ingress("a.example", tls=[{"hosts": ["a.example"]}]), "force-ssl-redirect"),
            (ingress(defaultBackend={"service": {}}, annotations=FORCED), "defaultBackend"),
        ],
    ),
    "no-permit-insecure": (
        [proxy(), proxy_route(permitInsecure=False)],
        [(proxy_route(permitInsecure=True), "spec.routes[1].permitInsecure")],
    ),
    "no-skipped-verification": (
        [
            root("a.example", tls={"clientValidation": {"caSecret": "ca"}}, **jwks()),
            proxy_route(services=[{"protocol": "tls", **CHECKED}, {"protocol": "h2c"}]),
            gateway(tls={"frontend": {"default": client_validation("ca")}}),
            document("projectcontour.io/v1alpha1", "ExtensionService", "e", spec={"protocol": "h2c"}),
        ],
        [
            (root("a.example", tls={"clientValidation": {"skipClientCertValidation": True}}), "skipClient"),
            (proxy_route(services=[{"protocol": "h2"}]), "spec.routes[1].services[0].validation"),
            (proxy(tcpproxy={"services": [{"protocol": "tls"}]}), "tcpproxy"),
            (document("projectcontour.io/v1alpha1", "ExtensionService", "e", spec={}), "spec.validation"),
            (
                gateway(tls={"frontend": {"default": client_validation(mode="AllowInsecureFallback")}}),
                "default",
            ),
            (
                gateway(
                    tls={"frontend": {"perPort": [{"tls": client_validation(mode="AllowInsecureFallback")}]}}
                ),
                "perPort[0]",
            ),
        ],
    ),
    "no-empty-proxies": (
        [proxy_route(), proxy(includes=[{"name": "a"}]), proxy(tcpproxy={"services": []})],
        [(root("a.example"), "must have a route"), (proxy(routes=[]), "must have a route")],
    ),
}


def load(path):
    return yaml.safe_load((LIBRARY / path).read_text())


def violations(folder, name, objects, old=None, parameters=None):
    """The messages for each object."""
    template, sample = load(f"templates/{name}.yaml"), load(f"samples/{name}.yaml")
    assert sample["kind"] == template["spec"]["crd"]["spec"]["names"]["kind"]
    (target,) = template["spec"]["targets"]
    for number, module in enumerate([target["rego"], *target.get("libs", ())]):
        (folder / f"{number}.rego").write_text(module)

    synced = [
        (f"{each['group']}/{each['version']}", each["kind"]) for each in load("sync.yaml")["spec"]["gvks"]
    ]
    inventory = {}
    for each in INVENTORY:
        assert (each["apiVersion"], each["kind"]) in synced
        versions = inventory.setdefault(each["metadata"]["namespace"], {})
        versions.setdefault(each["apiVersion"], {})[each["kind"]] = {each["metadata"]["name"]: each}
    matched = {
        (*each["apiGroups"], kind) for each in sample["spec"]["match"]["kinds"] for kind in each["kinds"]
    }
    assert {(each["apiVersion"].partition("/")[0], each["kind"]) for each in objects} <= matched
    parameters = parameters or sample["spec"].get("parameters", {})
    inputs = [{"review": {"object": each, "oldObject": old}, "parameters": parameters} for each in objects]
    (folder / "data.json").write_text(json.dumps({"inventory": {"namespace": inventory}, "inputs": inputs}))

    package = template["metadata"]["name"]
    query = f"[found | one := data.inputs[_]; found := data.{package}.violation with input as one]"
    command = [
        programs.opa(),
        "eval",
        "--v0-compatible",
        "--strict",
        "--format=raw",
        f"--data={folder}",
        query,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return [[each["msg"] for each in found] for found in json.loads(done.stdout)]


@pytest.mark.parametrize("name", sorted(each.stem for each in LIBRARY.glob("templates/*.yaml")))
def test_allowed_and_refused_objects(tmp_path, name):
    allowed, refused = CASES[name]
    assert violations(tmp_path, name, allowed) == [[]] * len(allowed)
    found = violations(tmp_path, name, [each for each, _ in refused])
    for messages, (_, words) in zip(found, refused, strict=True):
        assert [words in message for message in messages] == [True], (words, messages)


def test_an_old_clash_does_not_block_an_edit(tmp_path):
    edits = [hosted("route.example", "new.example"), hosted("route.example", "grpc.example")]
    found = violations(tmp_path, "unique-hostnames", edits, old=hosted("route.example"))
    assert found == [[], ["hostname grpc.example is in use in another namespace"]]


def test_other_parameters(tmp_path):
    def refused(name, objects, **parameters):
        return [bool(each) for each in violations(tmp_path, name, objects, parameters=parameters)]

    idle = [proxy_route(timeoutPolicy={"idle": text}) for text in ("infinity", "1s")]
    assert refused("timeout-range", idle, timeout="idle", min="1m") == [False, True]
    tries = [
        route("r", rule(timeouts={"backendRequest": "9s"})),
        annotated(per_try_timeout="9s"),
        timed("9s"),
    ]
    assert refused("timeout-range", tries, timeout="perTry", max="5s") == [True, True, False]
    retries = [proxy_route(retryPolicy={"count": count}) for count in (-1, 0)]
    assert refused("retry-range", retries, min=1) == [True, False]


def test_the_templates_share_one_hostname_library():
    one, other = (load(f"templates/{name}-hostnames.yaml") for name in ("unique", "allowed"))
    assert one["spec"]["targets"][0]["libs"] == other["spec"]["targets"][0]["libs"]
