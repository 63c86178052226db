import pytest

from isoline.controller.process import _runs_on_ipv6


@pytest.mark.parametrize(
    ("api_server", "pod", "expected"),
    [
        ("10.96.0.1", "10.0.0.5", False),
        ("10.96.0.1", "10.0.0.5,fd00::5", False),  # An upgrade must not move these clusters' listeners.
        ("fd00:96::1", "", True),
        ("api.example.com", "fd00::5", True),
    ],
)
def test_envoys_listen_on_ipv6_where_it_comes_first(monkeypatch, api_server, pod, expected):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", api_server)
    monkeypatch.setenv("POD_IPS", pod)
    assert _runs_on_ipv6() is expected
