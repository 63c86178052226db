"""Each guide, followed to the letter.

A YAML block whose first line is `# PATH` is saved there. In a console block, each `$` line is run, and the
lines below it must be among its output, in order; `...` stands for anything. `sh` blocks need a cluster.
"""

import os
import re
import shlex
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.support.controller import ISOLINE
from tests.support.docs import DOCS
from tests.support.live import DEADLINE
from tests.support.run import Run

GUIDE_OFFSET = 8000


class Reader(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._run = folder, None
        self.checked = 0

    def save(self, name, text):
        file = self._folder / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)

    def type(self, command, expected):
        if command.endswith("&"):
            return self._start(command)
        deadline = time.monotonic() + DEADLINE
        # An edit takes a moment to be served.
        while not self._shows(expected, output := self._output(command)):
            assert time.monotonic() < deadline, f"$ {command}\n{output}\n{self._run and self._run.output}"
            time.sleep(0.1)
        self.checked += bool(expected)
        return None

    @staticmethod
    def _shows(expected, output):
        lines = (" ".join(line.split()) for line in output.splitlines())
        patterns = [".*".join(map(re.escape, " ".join(each.split()).split("..."))) for each in expected]
        return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)

    def _start(self, command):
        self.close()
        arguments = re.fullmatch(rf"isoline run (.*) --port-offset {GUIDE_OFFSET} &", command)[1]
        self._run = self.enter_context(Run(self._folder, *shlex.split(arguments)))

    def _output(self, command):
        def private(match):
            return f"{self._run.address}:{int(match[1]) - GUIDE_OFFSET + self._run.offset}"

        done = subprocess.run(
            ["bash", "-c", re.sub(r"localhost:(\d+)", private, command)],
            env=os.environ | {"PATH": f"{ISOLINE.parent}:{os.environ['PATH']}", "no_proxy": "*"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=DEADLINE * 2,
        )
        return done.stdout


@pytest.mark.parametrize("guide", sorted((DOCS / "guides").glob("*.md")), ids=lambda each: each.stem)
def test_a_guide_works_as_written(guide, tmp_path, monkeypatch):
    if not shutil.which("curl") and not os.environ.get("CI"):
        pytest.skip("the guides use curl")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(DOCS.parent / "examples")
    with Reader(tmp_path) as reader:
        for language, text in re.findall(r"^```(yaml|console)\n(.*?)^```", guide.read_text(), re.M | re.S):
            if language == "yaml":
                reader.save(re.match(r"# (\S+)\n", text)[1], text)
                continue
            for step in re.split(r"^\$ ", text, flags=re.M)[1:]:
                command, *expected = step.splitlines()
                reader.type(command, expected)
    assert reader.checked
