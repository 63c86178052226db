import pytest

from isoline.kube.errors import CredentialsError
from isoline.kube.kubeconfig import find_access

FIRST = """
current-context: work
contexts: [{name: work, context: {cluster: prod, user: me, namespace: edge}}]
users: [{name: me, user: {tokenFile: secrets/token, exec: {apiVersion: v1, command: ./login, env: null}}}]
"""
SECOND = """
current-context: play
clusters: [{name: prod, cluster: {server: "https://prod.test", certificate-authority-data: Y2E=}}]
users: [{name: me, user: {token: hunter2}}]
"""


def test_files_merge_as_in_kubectl(tmp_path):
    (tmp_path / "first").write_text(FIRST)
    (tmp_path / "second").write_text(SECOND)
    access = find_access(None, {"KUBECONFIG": f"{tmp_path}/first:{tmp_path}/absent::{tmp_path}/second"})
    assert (access.cluster.server, access.cluster.certificate_authority_data) == ("https://prod.test", b"ca")
    assert (access.user.token, access.user.token_file) == ("", f"{tmp_path}/secrets/token")
    assert access.user.exec.command == f"{tmp_path}/login"
    assert access.namespace == "edge"


def test_a_token_never_prints(tmp_path):
    (tmp_path / "a").write_text(FIRST.split("users")[0])
    (tmp_path / "b").write_text(SECOND)
    access = find_access(None, {"KUBECONFIG": f"{tmp_path}/a:{tmp_path}/b"})
    assert access.user.token == "hunter2"
    assert "hunter2" not in repr(access)


@pytest.mark.parametrize(
    ("host", "server"), [("10.0.0.1", "https://10.0.0.1:443"), ("fd::1", "https://[fd::1]:443")]
)
def test_a_pod_uses_its_service_account(tmp_path, host, server):
    (tmp_path / "token").write_text("t")
    (tmp_path / "namespace").write_text("edge\n")
    access = find_access(None, {"KUBERNETES_SERVICE_HOST": host}, tmp_path)
    assert (access.cluster.server, access.namespace) == (server, "edge")
    assert access.user.token_file == f"{tmp_path}/token"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("users:\n- token: hunter2: x", "config:2: not YAML"),
        ("[]", "no current-context"),
        ("words", "not a kubeconfig"),
        ("current-context: gone", 'no context named "gone"'),
        ("current-context: a\ncontexts: 3", "Expected `array`"),
        (FIRST, 'no cluster named "prod"'),
        (FIRST + "clusters: [{name: prod, cluster: {}}]", 'cluster "prod": .*`server`'),
        (
            FIRST.split("users")[0] + "clusters: [{name: prod, cluster: {server: a}}]\n"
            "users: [{name: me, user: {password: [hunter2]}}]",
            'user "me": .*password',
        ),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match=message) as caught:
        find_access(tmp_path / "config")
    assert str(tmp_path) in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("environ", "message"),
    [
        ({}, "pass --kubeconfig"),
        ({"KUBECONFIG": "absent"}, "names no file"),
        ({"KUBERNETES_SERVICE_HOST": "10.0.0.1"}, "automountServiceAccountToken"),
    ],
)
def test_having_no_credentials_is_explained(tmp_path, environ, message):
    with pytest.raises(CredentialsError, match=message):
        find_access(None, environ, tmp_path)
