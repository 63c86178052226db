"""These tests need nothing but Python. One that starts Envoy belongs in tests/envoy."""

import subprocess
from pathlib import Path

import pytest


def starts_envoy(command):
    words = [str(each) for each in command] if isinstance(command, list | tuple) else str(command).split()
    program, *arguments = words[2:] if words[1:3] == ["-m", "isoline"] else words
    is_run = Path(program).name == "isoline" and arguments[:1] == ["run"]
    return is_run or program == "envoy" or any(each.endswith("/envoy") for each in words)


@pytest.fixture(scope="module", autouse=True)
def no_envoy():
    """For a whole module, so that it covers the module's fixtures too."""
    refused, start = [], subprocess.Popen._execute_child

    def guarded(self, command, *arguments):
        if starts_envoy(command):
            refused.append(command)
            raise AssertionError("a test that starts Envoy belongs in tests/envoy")
        start(self, command, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "_execute_child", guarded)
        yield
    assert not refused, "a test of this module starts Envoy, so it belongs in tests/envoy"
