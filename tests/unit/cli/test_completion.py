import os
import subprocess

import pytest
from click.testing import CliRunner

from isoline.cli.main import main
from tests.support.controller import ISOLINE

# compopt works only while a terminal completes, and is how the script hands paths over to bash.
PRESS_TAB = """
eval "$(isoline completion bash)"
compopt() { echo "bash:$2"; }
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
$(complete -p isoline | sed -E 's/.* -F ([^ ]+) .*/\\1/') isoline
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("isoline ex", "explain"),
        ("isoline run --echo", "--echo-backends"),
        ("isoline check -o s", "sarif"),
        ("isoline diff old ne", "bash:default"),
    ],
)
def test_bash_completes_commands_options_choices_and_paths(line, offered):
    environment = os.environ | {"PATH": f"{ISOLINE.parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", PRESS_TAB, "bash", *line.split()], env=environment, capture_output=True, text=True
    )
    assert (done.stdout.split(), done.stderr) == ([offered], "")


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_own_script(shell):
    assert f"_ISOLINE_COMPLETE={shell}_complete" in CliRunner().invoke(main, ["completion", shell]).stdout
