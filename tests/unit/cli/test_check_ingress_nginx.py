"""`check --from-ingress-nginx`, on files and against the stand-in API server."""

import asyncio
import json

import pytest
import yaml

from tests.support.api_server import ApiServer, in_event_loop
from tests.support.controller import write_kubeconfig
from tests.support.conversion import isoline
from tests.support.documents import document, flatten, service
from tests.support.ingress import host, ingress, ingress_class, path
from tests.unit.cli.test_check_cluster import fill

CLASS = ingress_class("nginx", "k8s.io/ingress-nginx")
USUAL = ("--configmap=$(POD_NAMESPACE)/settings", "--publish-service", "edge/balancer")
SETTINGS = document("v1", "ConfigMap", "edge/settings", data={})
BALANCER = document("v1", "Service", "edge/balancer", spec={"type": "LoadBalancer"})


def controller(*flags, name="edge/controller", kind="Deployment"):
    container = {"name": "controller", "image": "x", "args": ["/nginx-ingress-controller", *flags]}
    return document("apps/v1", kind, name, spec={"template": {"spec": {"containers": [container]}}})


def of_nginx(name, hostname=None, backend="app", class_="nginx", created=None, **annotations):
    written = {f"nginx.ingress.kubernetes.io/{k.replace('_', '-')}": v for k, v in annotations.items()}
    spec = {"ingressClassName": class_} if class_ else {}
    rule = host(hostname or f"{name}.test", path(backend))
    return ingress(name, rule, annotations=written, created=created, **spec)


def check(*documents, options=("-o", "json")):
    text = yaml.safe_dump_all(flatten(documents))
    return isoline("check", "-", "--from-ingress-nginx", *options, stdin=text)


def outcomes(result):
    return {each["object"].split("/")[2]: each["outcome"] for each in json.loads(result.stdout)["ingresses"]}


def test_each_ingress_gets_an_outcome_and_its_reasons():
    objects = (
        *(CLASS, SETTINGS, BALANCER, controller(*USUAL), service("app")),
        of_nginx("plain", created=2020),
        of_nginx("repeats", "plain.test", created=2021),
        of_nginx("misspelt", no_such_name="1"),
        of_nginx("lacks-service", backend="absent"),
        of_nginx("subset", upstream_hash_by_subset="true", upstream_hash_by="$uri"),
        of_nginx("guarded", enable_modsecurity="true"),
        of_nginx("theirs", class_="traefik"),
    )
    result = check(objects)
    same = dict.fromkeys(("plain", "repeats", "misspelt", "lacks-service"), "same")
    assert outcomes(result) == same | {"subset": "different", "guarded": "closed"}
    assert result.exit_code == 1

    lines = check(objects, options=()).stdout.splitlines()
    assert "never had an effect" in lines[lines.index("same      Ingress/default/misspelt") + 1]
    reason = lines[lines.index("closed    Ingress/default/guarded") + 1]
    assert reason.startswith("  <stdin>:")
    assert [each for each in lines if "enable-modsecurity" in each] == [reason]
    assert lines[-1] == "Ingresses: 4 same, 1 different, 1 closed"


def test_without_the_ingress_class_each_annotation_says_that_it_is_needed():
    text = yaml.safe_dump_all([service("app"), of_nginx("a", auth_type="basic", use_regex="true")])
    result = isoline("check", "-", "--all-classes", stdin=text)
    assert result.stdout.count("only if the Ingress's IngressClass exists") == 2


def test_the_arguments_and_the_load_balancer_become_values():
    internal = {"service.beta.kubernetes.io/aws-load-balancer-scheme": "internal"}
    pinned = {"metallb.io/loadBalancerIPs": "192.0.2.1"}
    balancer = BALANCER | {"spec": {"type": "LoadBalancer", "loadBalancerSourceRanges": ["10.0.0.0/8"]}}
    balancer["metadata"] = balancer["metadata"] | {"annotations": internal | pinned}
    flags = "--default-ssl-certificate=certs/any", "--enable-ssl-passthrough", "--disable-catch-all=true"
    outside = service("app", type="ExternalName", externalName="app.example")
    found = json.loads(
        check(CLASS, SETTINGS, balancer, controller(*USUAL, *flags), outside, of_nginx("a")).stdout
    )
    keys = {"configMap": "edge/settings", "defaultCertificate": "certs/any", "sslPassthrough": True}
    config = {"shadow": True, "ingressClassNames": ["nginx"], "enableExternalNameService": True}
    assert found["values"] == {
        "config": config | {"ingressNginx": keys},
        "builtInEnvoy": {
            "parameters": {"servicePolicy": {"annotations": internal, "sourceRanges": ["10.0.0.0/8"]}}
        },
    }
    topics = (
        "--disable-catch-all",
        "Secret/certs/any",
        "metallb.io/loadBalancerIPs",
    )
    assert [topic in note for topic, note in zip(topics, found["notes"], strict=True)] == [True] * 3


@pytest.mark.parametrize(
    ("flag", "is_default", "expected"),
    [
        ("--watch-ingress-without-class", True, {"bare": "same"}),
        ("--watch-ingress-without-class", False, {"bare": "different"}),
        ("--watch-ingress-without-class=false", True, {"bare": "different"}),
        ("--watch-namespace=other", False, {}),
    ],
)
def test_an_ingress_that_only_one_controller_serves_is_different(flag, is_default, expected):
    own = ingress_class("nginx", "k8s.io/ingress-nginx", default=is_default)
    result = check(own, controller(flag), service("app"), of_nginx("bare", class_=None))
    assert outcomes(result) == expected
    assert result.exit_code == ("different" in expected.values())


def test_one_of_several_controllers_is_chosen_by_its_class():
    objects = (
        *(CLASS, controller(), ingress_class("inner", "example.com/inner"), service("app")),
        controller("--controller-class=example.com/inner", name="edge/inner", kind="DaemonSet"),
        *(of_nginx("public"), of_nginx("private", class_="inner", proxy_buffer_size="8k")),
    )
    refused = check(objects)
    assert refused.exit_code == 2
    assert "DaemonSet/edge/inner has inner; Deployment/edge/controller has nginx" in refused.stderr
    assert outcomes(check(objects, options=("-ojson", "--ingress-class-name=inner"))) == {"private": "same"}


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([CLASS], "no Deployment or DaemonSet runs ingress-nginx"),
        ([], "add the controller's manifests"),
        ([CLASS, document("apps/v1", "Deployment", "odd", spec={"template": 1})], "no Deployment"),
        ([controller()], "no IngressClass has the controller k8s.io/ingress-nginx"),
        ([CLASS, controller("--annotations-prefix=example.com")], "--annotations-prefix"),
        ([CLASS, controller("--configmap=$(UNKNOWN)/a")], "the argument for ingressNginx.configMap"),
    ],
)
def test_no_verdict_is_given_without_the_controllers_settings(objects, message):
    result = check(objects, of_nginx("a"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@in_event_loop
async def test_a_cluster_is_only_read(tmp_path):
    async with ApiServer() as server:
        fill(server, CLASS, SETTINGS, BALANCER, service("app"), of_nginx("shop"))
        server.served["apps/v1"] = {"deployments", "daemonsets"}
        server.put("daemonsets", "controller", "edge", spec=controller(*USUAL)["spec"])
        kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", {"server": server.url}, {})
        arguments = "check", "--cluster", "--from-ingress-nginx", "--kubeconfig", kubeconfig, "-ojson"
        result = await asyncio.to_thread(isoline, *arguments)
    assert {request.method for request in server.requests} == {"GET"}
    assert (result.exit_code, outcomes(result)) == (0, {"shop": "same"})
    assert json.loads(result.stdout)["notes"] == []


def test_what_no_longer_crosses_namespaces_is_a_difference():
    objects = (
        *(CLASS, SETTINGS, BALANCER, controller(*USUAL), service("app"), service("team/next")),
        of_nginx("main", created=2020, server_alias="alias.test"),
        of_nginx("team/canary", "main.test", "next", canary="true", canary_weight="50"),
        of_nginx("team/alone", "alone.test", "next", canary="true", canary_weight="50"),
        of_nginx("team/sibling", "main.test", "next", created=2021),
    )
    wanted = {"main": "same", "canary": "different", "alone": "same", "sibling": "different"}
    assert outcomes(check(objects)) == wanted
