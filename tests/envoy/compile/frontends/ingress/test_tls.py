import ssl

import pytest

from tests.support.documents import document
from tests.support.ingress import host, ingress, path, tls
from tests.support.pki import Certificate
from tests.support.tls import handshake

APP = "app.example.com"
AUTHORITY = Certificate("authority")
CERTIFICATE = AUTHORITY.issue(APP)
REDIRECT = {"ingress.kubernetes.io/force-ssl-redirect": "true"}


def secure_ingress(live, annotations=None, **options):
    web = ingress(
        "web", host(APP, path("app", "/app")), tls=tls("tls", APP), annotations=annotations, **options
    )
    return live.backends("app", "default"), CERTIFICATE.secret(), web


def test_a_listed_host_is_served_on_both_ports_and_no_other_over_tls(live):
    others = ingress("others", host("other.example.com", path("app")), host("", path("app")))
    live.become(secure_ingress(live, default="default"), others)
    assert [live.get(APP, "/app", tls=each).fate for each in (False, True)] == ["app", "app"]
    assert live.get(APP, "/else", tls=True).fate == "default"
    assert handshake(live, APP).certificate == CERTIFICATE.der
    assert handshake(live, "other.example.com") is None
    assert live.get("other.example.com", tls=True, sni=APP).fate == 421


def test_one_ingress_may_bring_the_certificate_for_the_rules_of_another(live):
    live.become(secure_ingress(live), ingress("more", host(APP, path("default", "/more"))))
    assert live.get(APP, "/more", tls=True).fate == "default"


def test_a_wildcard_host_is_served_over_tls(live):
    web = ingress("web", host("*.example.com", path("app")), tls=tls("tls", "*.example.com"))
    live.become(live.backends("app"), CERTIFICATE.secret(), web)
    assert live.get(APP, tls=True).fate == "app"


def test_a_redirect_outranks_the_refusal_of_plain_http(live):
    no_http = {"kubernetes.io/ingress.allow-http": "false"}
    live.become(secure_ingress(live, no_http), ingress("other", host("other.test", path("app"))))
    assert [live.get(APP, "/app", tls=each).fate for each in (False, True)] == [404, "app"]
    live.put(secure_ingress(live, no_http | REDIRECT))
    answer = live.get(APP, "/app?a=b")
    assert (answer.status, answer.headers["location"]) == (301, f"https://{APP}/app?a=b")
    assert live.get(APP, "/app", tls=True).fate == "app"


@pytest.mark.parametrize(
    ("key", "value", "fate"),
    [
        ("ingress.kubernetes.io/force-ssl-redirect", "True", 301),
        ("kubernetes.io/ingress.allow-http", "FALSE", 404),
    ],
)
def test_plain_http_is_turned_off_in_any_case_and_by_another_word(live, key, value, fate):
    live.become(secure_ingress(live, {key: value}), ingress("other", host("other.test", path("app"))))
    assert (live.get(APP, "/app").fate, live.findings("Ingress/web")) == (fate, [])
    live.put(secure_ingress(live, {key: "always"}))
    assert live.get(APP, "/app").fate == fate
    assert live.findings("Ingress/web") == [
        f"warning: metadata.annotations.{key}: must be true or false, and is read as {value.lower()}"
    ]


@pytest.mark.parametrize(
    ("written", "minimum"), [("TLSv1.3", "1.3"), ("TLSv1.2", "1.2"), ("1.1", "1.2"), ("newest", "1.3")]
)
def test_an_unreadable_minimum_version_is_the_highest(live, written, minimum):
    live.become(secure_ingress(live, {"tls-minimum-protocol-version": written}))
    assert [each.termination.versions.minimum for _, each in live.model.terminations.items()] == [minimum]


def test_with_a_bad_secret_plain_http_still_works(live):
    live.become(secure_ingress(live))
    live.delete("Secret/tls")
    assert live.get(APP, "/app").fate == "app"
    assert live.findings("Ingress/web") == [
        "error: spec.tls[0].secretName: Secret/default/tls does not exist"
    ]


def test_a_secret_of_another_namespace_needs_a_delegation(live):
    live.become(secure_ingress(live, {"tls-cert-namespace": "vault"}), CERTIFICATE.secret("vault/tls"))
    assert "no TLSCertificateDelegation" in live.findings("Ingress/web")[0]
    assert not any(port.tls for _, port in live.model.ports.items())
    spec = {"delegations": [{"secretName": "tls", "targetNamespaces": ["default"]}]}
    live.put(document("projectcontour.io/v1", "TLSCertificateDelegation", "vault/share", spec=spec))
    assert live.get(APP, "/app", tls=True).fate == "app"


def test_the_oldest_ingress_has_the_certificate_and_the_other_is_told(live):
    rival = AUTHORITY.issue(APP)
    newer = ingress("a-newer", host(APP, path("default", "/new")), tls=tls("rival", APP), created=2024)
    live.become(secure_ingress(live, created=2020), rival.secret("rival"), newer)
    assert handshake(live, APP).certificate == CERTIFICATE.der
    assert live.get(APP, "/new", tls=True).fate == "default"
    assert live.findings("Ingress/a-newer") == [
        "warning: spec.tls[0]: loses this host's TLS connections to Ingress/default/web spec.tls[0]"
    ]


@pytest.mark.parametrize(
    ("annotation", "only"),
    [
        ({"tls-minimum-protocol-version": "1.3"}, "TLSv1.3"),
        ({"tls-maximum-protocol-version": "1.2"}, "TLSv1.2"),
    ],
)
def test_annotations_narrow_the_tls_versions(live, annotation, only):
    live.become(secure_ingress(live, annotation))
    tried = [handshake(live, APP, version) for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3)]
    assert [each.version for each in tried if each] == [only]


def test_versions_that_exclude_each_other_serve_no_tls(live):
    live.become(
        secure_ingress(live, {"tls-minimum-protocol-version": "1.3", "tls-maximum-protocol-version": "1.2"})
    )
    assert not any(port.tls for _, port in live.model.ports.items())
    assert "is below the minimum version" in live.findings("Ingress/web")[0]


def test_a_wildcard_under_tls_covers_the_ingresss_own_rules_of_one_label(live):
    rules = (host(each, path("app")) for each in (APP, f"deep.{APP}", "example.com"))
    stranger = ingress("team/other", host("other.example.com", path("default")))
    web = ingress("web", *rules, tls=tls("tls", "*.example.com"))
    live.become(live.backends("app", "team/default"), CERTIFICATE.secret(), web, stranger)
    assert live.get(APP, tls=True).fate == "app"
    assert live.findings("Ingress/web") == []
    assert [live.get(each, tls=True).fate for each in (f"deep.{APP}", "other.example.com")] == [404, 404]
    assert handshake(live, "example.com") is None


def test_an_entry_that_names_the_host_outranks_a_wildcard(live):
    exact = AUTHORITY.issue(APP)
    site = live.backends("app"), CERTIFICATE.secret(), exact.secret("exact")
    wildcard = tls("tls", "*.example.com")
    live.become(site, ingress("web", host(APP, path("app")), tls=wildcard + tls("exact", APP)))
    assert handshake(live, APP).certificate == exact.der
    older = ingress("web", host(APP, path("app")), tls=wildcard, created=2020)
    newer = ingress("newer", host(APP, path("app", "/new")), tls=tls("exact", APP), created=2024)
    live.become(site, older, newer)
    assert live.findings("Ingress/web") == [
        "warning: spec.tls[0]: loses this host's TLS connections to Ingress/default/newer spec.tls[0]"
    ]
    assert handshake(live, APP).certificate == exact.der
    assert live.get(APP, tls=True).fate == "app"


@pytest.mark.parametrize("type_", ["Exact", "ImplementationSpecific", "Prefix"])
@pytest.mark.parametrize(
    ("annotations", "otherwise"), [(REDIRECT, 301), ({"kubernetes.io/ingress.allow-http": "false"}, 404)]
)
def test_an_acme_solver_is_reached_before_there_is_a_certificate(live, annotations, otherwise, type_):
    challenge = "/.well-known/acme-challenge/x-Y_1"
    rule = host(APP, path("solver", challenge, type_), path("app"))
    web = ingress("web", rule, tls=tls("absent", APP), annotations=annotations)
    live.become(live.backends("app", "solver"), web)
    paths = challenge, "/", "/.well-known/acme-challenge/other", f"{challenge}/../../../admin"
    assert [live.get(APP, each).fate for each in paths] == ["solver", *[otherwise] * 3]
