"""The password verifier's socket. It is always open, and the verifier runs only once Envoy has used it.

So a pod is the same with and without basic auth, and pays for it only when it is used.
"""

import contextlib
import os
import select
import socket
import sys
import time

SOCKET_NAME = "verify.sock"
"""It is beside Envoy's admin socket."""
COMMAND = (sys.executable, "-P", "-m", "isoline.provision.verifier")
RESTART_PAUSE = 0.3


def listen(admin_socket: str) -> socket.socket:
    path = f"{admin_socket.rpartition('/')[0]}/{SOCKET_NAME}"
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)  # noqa: PTH108, as every pod would pay for importing pathlib.
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(socket.SOMAXCONN)
    return listener


def run_on_demand(listener: socket.socket) -> None:
    as_input = [(os.POSIX_SPAWN_DUP2, listener.fileno(), 0)]
    while True:
        select.select([listener], [], [])
        os.waitpid(os.posix_spawn(COMMAND[0], COMMAND, os.environ, file_actions=as_input), 0)
        time.sleep(RESTART_PAUSE)
