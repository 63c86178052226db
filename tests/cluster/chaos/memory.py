"""Memory over time, and whether it is flat."""

import asyncio
import statistics
import time
from collections import defaultdict

from tests.cluster.chaos import machine
from tests.cluster.chaos.site import CONTROLLERS, ENVOYS, SYSTEM

_SAMPLE_SECONDS = 5
_QUARTERS = 4
MOST_GROWTH = 0.05
"""From the second quarter of a run to the last. In the first, replaced listeners are still building up."""


class Memory:
    """Anonymous resident memory, which leaves out the pages of the programs themselves."""

    def __init__(self):
        self._samples = defaultdict(list)

    async def record(self, site, seconds):
        processes = {}
        for container, labels, count in ("isoline", CONTROLLERS, 2), ("envoy", ENVOYS, 3):
            for number, pod in enumerate(await site.ready_pods(SYSTEM, labels, count), 1):
                processes[f"{container} {number}"] = await machine.process_of(pod, container)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for name, pid in processes.items():
                self._samples[name].append(machine.resident_megabytes(pid))
            await asyncio.sleep(_SAMPLE_SECONDS)

    def by_quarter(self):
        """The median of each quarter of the run, for each process."""
        return {name: _medians(samples) for name, samples in self._samples.items()}

    def growing(self):
        return {
            name: each for name, each in self.by_quarter().items() if each[-1] > each[1] * (1 + MOST_GROWTH)
        }


def _medians(samples):
    size = len(samples) // _QUARTERS
    return [round(statistics.median(samples[n * size : (n + 1) * size]), 1) for n in range(_QUARTERS)]
