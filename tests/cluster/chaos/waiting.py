"""Waiting on conditions, with the cluster tests' patience."""

import asyncio
import time

from tests.support.cluster import PATIENCE


async def poll(check, what, pause=0.5):
    """The first true result of an asynchronous check. `what` is text, or a function that gives it."""
    deadline = time.monotonic() + PATIENCE
    while not (result := await check()):
        assert time.monotonic() < deadline, f"waited {PATIENCE} s for {what() if callable(what) else what}"
        await asyncio.sleep(pause)
    return result


async def until(check, what):
    """For a check that costs nothing."""

    async def checked():
        return check()

    await poll(checked, what, pause=0.02)
