"""Runs the clients of `traffic/`, and passes all that they report to the judge."""

import asyncio
import contextlib
import itertools
import json
import time

from tests.cluster.chaos.waiting import until
from tests.support.judge import Client

# Seconds between requests. Those that open a connection or a stream each time cost more.
_PAUSES = {"http1": 0.028, "http2": 0.028, "handshake": 0.05, "grpc": 0.1, "websocket": 0.2}
_HELD_PAUSE = 0.5


def requests_in(counts):
    """A message on a held stream is no request."""
    return sum(count for kind, count in counts.items() if not kind.endswith("-held"))


class Clients:
    """Every question that is being asked goes to every target."""

    def __init__(self, shortest_pause=0):
        self._shortest_pause = shortest_pause
        self.targets = []
        self.failures = []
        self.doing = {}
        """By host, for the report of a failure."""
        self._questions = []
        self._clients, self._running = {}, {}
        self._ids = itertools.count(1)
        self._counts = asyncio.Queue()

    @contextlib.asynccontextmanager
    async def running(self, program):
        pipe = asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(program, "clients", stdin=pipe, stdout=pipe)
        reading = asyncio.create_task(self._read())
        try:
            yield self
        finally:
            self._process.stdin.close()
            await reading
            await self._process.wait()

    def add_target(self, target):
        self.targets.append(target)
        for question in self._questions:
            self._start(target, *question)

    def remove_target(self, target):
        self.targets.remove(target)
        self._stop(lambda client: client.target is target)

    async def retire_target(self, target):
        """It gets no more requests, and its held streams must last until they may be cut."""
        self.targets.remove(target)
        self._stop(lambda client: client.target is target and not client.holds_a_stream)
        try:
            await asyncio.sleep(target.streams_end_at - time.time() - _HELD_PAUSE)
        finally:
            self._stop(lambda client: client.target is target)

    async def ask(self, expectation, kinds, slowness=1):
        """Returns once each new client has a right answer."""
        self._questions.append((expectation, kinds, slowness))
        for target in self.targets:
            self._start(target, expectation, kinds, slowness)
        await self.reach(expectation, expectation.now)

    @contextlib.asynccontextmanager
    async def asking(self, expectation, kinds):
        try:
            await self.ask(expectation, kinds)
            yield
        finally:
            self._questions.remove((expectation, kinds, 1))
            self._stop(lambda client: client.expectation is expectation)

    @contextlib.asynccontextmanager
    async def changing(self, expectation, *answers):
        """Old and new answers are right until every client has had a new one. Then only the new are."""
        expectation.become(expectation.now | set(answers), time.time())
        yield
        await self.reach(expectation, answers)
        expectation.become(answers, time.time())

    async def reach(self, expectation, answers):
        def behind():
            awaited = (each for each in self._running.values() if not each.target.stuck)
            return [
                each for each in awaited if each.expectation is expectation and not each.is_current(answers)
            ]

        await until(lambda: not behind(), lambda: f"{answers}: {[f'{c}: {c.answer}' for c in behind()]}")

    async def reach_all(self):
        for expectation, *_ in self._questions:
            await self.reach(expectation, expectation.now)

    async def counts(self):
        """Requests so far, by kind. Every report that came before has been judged."""
        self._send(do="count")
        return await self._counts.get()

    def _start(self, target, expectation, kinds, slowness):
        address = f"{target.address}:{target.ports[expectation.tls]}"
        for kind in kinds:
            number = next(self._ids)
            pause = max(_PAUSES.get(kind, _HELD_PAUSE), self._shortest_pause) * slowness
            self._clients[number] = self._running[number] = Client(expectation, target, kind)
            where = {"address": address, "host": expectation.host, "tls": expectation.tls}
            self._send(do="start", id=number, kind=kind, pause=pause, **where)

    def _stop(self, chosen):
        for number in [number for number, client in self._running.items() if chosen(client)]:
            del self._running[number]
            self._send(do="stop", id=number)

    def _send(self, **command):
        self._process.stdin.write(json.dumps(command).encode() + b"\n")

    async def _read(self):
        async for line in self._process.stdout:
            report = json.loads(line)
            if report["counts"] is not None:
                self._counts.put_nowait(report["counts"])
                continue
            client = self._clients[report["id"]]
            if objection := client.objection(report.get("answer", ""), report["sent"], time.time()):
                clock = (
                    f"{time.strftime('%T', time.gmtime(report['sent']))}.{int(report['sent'] % 1 * 1000):03}"
                )
                doing = self.doing.get(client.expectation.host)
                self.failures.append(f"{clock} {client} during {doing}: {objection}")
