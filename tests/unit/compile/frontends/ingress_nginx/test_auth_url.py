"""Which servers an auth-url may name in a cluster."""

import pytest

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request
from isoline.api.decode import decode
from isoline.api.references import dependencies
from isoline.compile.settings import ContourSettings
from isoline.model.policies.forward_auth import ForwardAuth
from tests.support.documents import backend, service
from tests.support.ingress import host, ingress, ingress_class, path
from tests.support.world import World


def web(**annotations):
    full = {
        f"nginx.ingress.kubernetes.io/{name.replace('_', '-')}": text for name, text in annotations.items()
    }
    return ingress("web", host("example.com", path("app")), annotations=full, ingressClassName="nginx")


def rule_with(url):
    site = ingress_class("nginx", "k8s.io/ingress-nginx"), backend("app", 8080), service("login/auth")
    contour = ContourSettings(class_names=("nginx",))
    world = World(site, web(auth_url=url), from_files=False, external_names=False, contour=contour)
    return explain(world.model, parse_request("example.com")).rule


@pytest.mark.parametrize(
    ("url", "server", "verified", "remote_only"),
    [
        ("http://auth.login.svc.cluster.local/a", "login/auth:80", None, False),
        ("https://auth.login.svc:80/a", "login/auth:80", False, False),
        ("https://absent.login.svc/a", "absent.login.svc:443", False, True),
        ("http://login.example.com/a", "login.example.com:80", None, True),
        ("https://$host/oauth2/auth", "example.com:443", True, False),
    ],
)
def test_any_server_is_asked_that_cannot_be_local(url, server, verified, remote_only):
    found = rule_with(url).policies.get(ForwardAuth)
    tls = found.upstream.tls
    assert (found.upstream.label, tls and tls.verified, found.remote_only) == (server, verified, remote_only)


def test_a_server_on_loopback_closes_the_path():
    assert rule_with("http://localhost:4180/a").action.closed


def test_an_ingress_waits_for_what_its_protections_name():
    found = dependencies(
        decode(web(auth_url="http://auth.login.svc/a", auth_secret="users", auth_tls_secret="a/ca"))
    )
    expected = {"Service/default/app", "Service/login/auth", "Secret/default/users", "Secret/a/ca"}
    assert {str(each.ref) for each in found} == expected
