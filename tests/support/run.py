"""`isoline run` as a child process."""

import subprocess
from pathlib import Path

from tests.support import client
from tests.support.controller import ISOLINE
from tests.support.live import DEADLINE, eventually, private_address


class Run:
    """Ports are as the listeners declare them."""

    def __init__(self, folder, *arguments, stdin=subprocess.DEVNULL):
        self.address, self.offset = private_address()
        self._log = folder / "isoline.log"
        self._arguments, self._stdin = (
            [*arguments, f"--bind={self.address}", f"--port-offset={self.offset}"],
            stdin,
        )

    def __enter__(self):
        with self._log.open("w") as log:
            command = [ISOLINE, "run", *self._arguments]
            self.process = subprocess.Popen(command, stdin=self._stdin, stdout=log, stderr=log)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(DEADLINE)

    @property
    def output(self):
        return self._log.read_text()

    def prints(self, text, times=1):
        def printed():
            assert self.process.poll() is None, self.output
            return self.output.count(text) >= times

        eventually(printed, f"{text!r}")

    def get(self, host="example.com", path="/", port=80, **options):
        return client.request(self.address, port + self.offset, host, path, **options)

    def children(self):
        return children_of(self.process.pid)


def children_of(pid):
    """On Linux."""
    statuses = Path("/proc").glob("[0-9]*/status")
    return [int(each.parent.name) for each in statuses if f"PPid:\t{pid}\n" in _read(each)]


def command_of(pid):
    return _read(Path(f"/proc/{pid}/cmdline"))


def is_alive(pid):
    status = _read(Path(f"/proc/{pid}/status"))
    return bool(status) and "State:\tZ" not in status


def _read(path):
    try:
        return path.read_text()
    except OSError:  # The process is gone.
        return ""
