"""The program beside every managed Envoy: on SIGTERM it drains Envoy, then exits.

Envoy is the pod's sidecar, so the kubelet stops it only after this has ended. No hook and no port is
involved: nothing on the network can start a drain. Imports are few, since every pod pays for them.
Until then it also holds the password verifier's socket.

Arguments: the admin socket, the seconds to go on serving, and the most seconds to wait after that.
"""

import re
import signal
import socket
import sys
import threading
import time

from isoline.provision import verifier_socket

_POLL_SECONDS = 0.25
_CONNECTIONS = "/stats?usedonly&type=Gauges&filter=^listener.*downstream_cx_active$"
_OPEN_CLIENT_CONNECTIONS = re.compile(r"^listener\.(?!admin\.|isoline-).*: [1-9]", re.MULTILINE)


def main(admin_socket: str, delay: float, timeout: float) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    listener = verifier_socket.listen(admin_socket)
    threading.Thread(target=verifier_socket.run_on_demand, args=[listener], daemon=True).start()
    # If only this container was restarted, its last run left Envoy draining.
    _ask(admin_socket, "POST /healthcheck/ok")
    print("Waiting for the pod to stop.", flush=True)
    signal.sigwait({signal.SIGTERM})
    if _ask(admin_socket, "GET /ready") is None:
        return  # Envoy never became ready.
    time.sleep(delay)  # Load balancers still send new connections here.
    print("Draining.", flush=True)
    # From now on Envoy closes each HTTP/1 connection after its response, and sends GOAWAY on HTTP/2.
    _ask(admin_socket, "POST /healthcheck/fail")
    deadline = time.monotonic() + timeout
    while _OPEN_CLIENT_CONNECTIONS.search(_ask(admin_socket, f"GET {_CONNECTIONS}") or ""):
        if time.monotonic() >= deadline:
            print(f"Connections are still open after {timeout:g} s.", flush=True)
            return
        time.sleep(_POLL_SECONDS)


def _ask(admin_socket: str, request: str) -> str | None:
    """Envoy's answer, headers and chunk sizes included, or None if it is not running or does not say 200."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(admin_socket)
            connection.sendall(f"{request} HTTP/1.1\r\nHost: envoy\r\nConnection: close\r\n\r\n".encode())
            with connection.makefile(encoding="latin-1") as response:
                return response.read() if " 200 " in response.readline() else None
    except OSError:
        return None


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]))
