from ipaddress import ip_network

import pytest

from isoline.provision import sidecar
from isoline.provision.pod import Installation
from tests.support.injection import patched, pod

INSTALLATION = Installation("isoline.isoline-system.svc", 8001, "envoy:1", "isoline:1")
OURS = ["isoline-redirect", "isoline-envoy"]
MIGRATE, LOGS = {"name": "migrate"}, {"name": "logs", "restartPolicy": "Always"}


def injected(installation=INSTALLATION, **spec):
    before = pod(**spec)
    patch = sidecar.injection(before["spec"], "shop", [ip_network("10.96.0.0/16")], installation, {})
    return patched(before, patch)["spec"]


def names(items):
    return [each["name"] for each in items]


@pytest.mark.parametrize(
    ("own", "order"),
    [
        ({}, OURS),
        ({"initContainers": [MIGRATE]}, ["migrate", *OURS]),
        ({"initContainers": [MIGRATE, LOGS]}, ["migrate", *OURS, "logs"]),
        ({"initContainers": [LOGS, MIGRATE]}, [*OURS, "logs", "migrate"]),
    ],
)
def test_envoy_starts_after_the_init_containers_and_before_all_that_keeps_running(own, order):
    assert names(injected(**own)["initContainers"]) == order


def test_the_pods_own_parts_stay_and_every_mount_has_a_volume():
    spec = injected(volumes=[{"name": "data"}], restartPolicy="Never")
    assert (spec["containers"], spec["restartPolicy"]) == ([{"name": "app"}], "Never")
    assert names(spec["volumes"]) == ["data", *names(spec["initContainers"][1]["volumeMounts"])]


def test_the_installations_pull_secrets_follow_the_pods_own():
    spec = injected(INSTALLATION._replace(pull_secrets=("ours", "both")), imagePullSecrets=[{"name": "both"}])
    assert names(spec["imagePullSecrets"]) == ["both", "ours"]
    assert "imagePullSecrets" not in injected()


def test_only_the_redirection_has_a_capability_whatever_user_the_pod_asks_for():
    spec = injected(securityContext={"runAsNonRoot": True, "runAsUser": 1000})
    redirect, envoy = (spec["securityContext"] | each["securityContext"] for each in spec["initContainers"])
    assert (redirect["runAsUser"], redirect["runAsNonRoot"]) == (0, False)
    assert redirect["capabilities"] == {"drop": ["ALL"], "add": ["NET_ADMIN"]}
    assert (envoy["runAsUser"], envoy["capabilities"]) == (15001, {"drop": ["ALL"]})


@pytest.mark.parametrize(
    ("metadata", "spec"),
    [
        ({}, {"hostNetwork": True}),
        ({}, {"dnsPolicy": "Default"}),
        ({}, {"os": {"name": "windows"}}),
        ({"annotations": {"kubernetes.io/config.mirror": "1"}}, {}),
        ({}, injected()),
    ],
)
def test_some_pods_are_left_alone(metadata, spec):
    assert sidecar.takes_sidecar({}, pod(dnsPolicy="ClusterFirst", os={"name": "linux"})["spec"])
    assert not sidecar.takes_sidecar(metadata, spec)


def test_the_sidecars_user_and_ports_clash():
    ports = [{"containerPort": 15090, "protocol": "TCP"}, {"containerPort": 15001, "protocol": "UDP"}]
    containers = [{"name": "a"}, {"name": "b", "securityContext": {"runAsUser": 1}, "ports": ports}]
    assert list(sidecar.clashes({"securityContext": {"runAsUser": 15001}, "containers": containers})) == [
        "container a runs as user 15001",
        "container b has port 15090",
    ]
