"""The program that tells an Envoy whether a password has a hash. It gets both with each request.

Its standard input is the listening socket, and it is started at the first connection: see
`verifier_socket.py`. One thread hashes, at a low priority, so guessing takes no time from Envoy. Namespaces
take turns at that thread, as do a namespace's Secrets, a Secret's client addresses and an address's users. So
a client that guesses, passwords or names, delays another's login by one hash.
"""

import asyncio
import base64
import contextlib
import hashlib
import os
import resource
import signal
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

from isoline.model.password_hashes import is_password

_MOST_WAITING = (512, 256, 192, 128)
"""Requests for one namespace, for one Secret, from one address, and for one user from there."""
_ADDRESS = 2
_RESERVE = 2
"""An address that has nothing waiting gets this many times the room, so that guessers do not keep it out."""
_LONGEST_WAIT = 5
"""With a hash of the highest cost, this is still within Envoy's time-out."""
_REMEMBERED = 4096
_NICENESS = 5

Queue = tuple[bytes, ...]


class Verifier:
    def __init__(self, check: Callable[[bytes, bytes], bool] = is_password) -> None:
        self._check, self._thread = check, ThreadPoolExecutor(1)
        self._waiting: Counter[Queue] = Counter()
        self._turns: dict[Queue, asyncio.Lock] = {}
        self._verdicts: dict[bool, dict[bytes, None]] = {True: {}, False: {}}
        """Digests of recent questions. They are kept apart, so that guesses push out no right password."""

    async def answer(
        self, password: bytes, hashed: bytes, names: Sequence[bytes], is_abandoned: Callable[[], bool]
    ) -> HTTPStatus:
        """`names` are those of the namespace, the Secret, the address and the user."""
        # Unknown users share hashes. If they shared verdicts, the quick answer would give them away.
        question = hashlib.sha256(b" ".join((names[-1], hashed, password))).digest()
        if known := self._recall(question):
            return known
        queues = [tuple(names[: depth + 1]) for depth in range(len(_MOST_WAITING))]
        room = 1 if self._waiting[queues[_ADDRESS]] else _RESERVE
        if any(
            self._waiting[queue] >= most * room for queue, most in zip(queues, _MOST_WAITING, strict=True)
        ):
            return HTTPStatus.TOO_MANY_REQUESTS
        with contextlib.suppress(TimeoutError):
            async with self._turn(queues):
                if not (self._recall(question) or is_abandoned()):
                    await self._learn(question, password, hashed)
        return self._recall(question) or HTTPStatus.TOO_MANY_REQUESTS

    def _recall(self, question: bytes) -> HTTPStatus | None:
        if question in self._verdicts[True]:
            return HTTPStatus.OK
        return HTTPStatus.UNAUTHORIZED if question in self._verdicts[False] else None

    async def _learn(self, question: bytes, password: bytes, hashed: bytes) -> None:
        verdict = await asyncio.wrap_future(self._thread.submit(self._check, password, hashed))
        alike = self._verdicts[verdict]
        alike[question] = None
        if len(alike) > _REMEMBERED:
            del alike[next(iter(alike))]

    @contextlib.asynccontextmanager
    async def _turn(self, queues: list[Queue]) -> AsyncIterator[None]:
        """Only the first in a narrow queue joins the wider one."""
        self._waiting.update(queues)
        locks = [self._turns.setdefault(queue, asyncio.Lock()) for queue in reversed(queues)]
        try:
            async with contextlib.AsyncExitStack() as held:
                async with asyncio.timeout(_LONGEST_WAIT):
                    for lock in locks:
                        await held.enter_async_context(lock)
                yield
        finally:
            self._waiting.subtract(queues)
            for queue in queues:
                if not self._waiting[queue]:
                    del self._waiting[queue], self._turns[queue]

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One request, whose headers render/state/credentials.py wrote."""
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            headers = dict(line.partition(b": ")[::2] for line in head.split(b"\r\n"))
            password, names = base64.b64decode(headers.get(b"password", b"")), headers[b"queues"].split()
            status = await self.answer(password, headers[b"hash"], names, reader.at_eof)
            writer.write(b"HTTP/1.1 %d \r\nConnection: close\r\nContent-Length: 0\r\n\r\n" % status)


async def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.nice(_NICENESS)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    listener = socket.socket(fileno=0)
    server = await asyncio.start_unix_server(Verifier().serve, sock=listener, backlog=socket.SOMAXCONN)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
