import json
import subprocess
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from isoline.cli.commands.bootstrap import bootstrap
from isoline.identity import Ref
from isoline.render.bootstrap.bootstrap import CREDENTIALS_FOLDER
from isoline.trust import authority
from tests.support.pod_envoy import ENVOY, PodEnvoy


@pytest.mark.parametrize("options", [[], ["--server", "[::1]:8001", "--bind", "::"]])
def test_envoy_accepts_it_without_a_warning(options):
    printed = CliRunner().invoke(bootstrap, ["--gateway", "shop/web", *options]).stdout
    assert json.loads(printed)["node"]["cluster"] == "shop/web"
    bundle = authority.trust_bundle(authority.renewed([], datetime.now(UTC)))
    with PodEnvoy(Ref("Gateway", "shop", "web"), 1, bundle, "token") as pod:
        config = printed.replace(CREDENTIALS_FOLDER, str(pod.folder / "credentials"))
        command = [ENVOY, "--mode", "validate", "--log-level", "warn", "--config-yaml", config]
        result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--gateway", "web"),
        ("--gateway", "a/b/c"),
        ("--server", "isoline"),
        ("--server", "isoline:70000"),
        ("--server", "http://isoline:8001"),
        ("--server", "::1:8001"),
        ("--bind", "localhost"),
    ],
)
def test_a_bad_option_is_named(option, value):
    result = CliRunner().invoke(bootstrap, ["--gateway", "shop/web", option, value])
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"'{option}': '{value}' is not" in result.stderr
