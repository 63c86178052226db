"""What the live view costs: `python -m bench.view [ROUTES]`. Needs Linux and Chromium."""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.timing import resident_megabytes
from tests.support import live
from tests.support.browser import Browser
from tests.support.documents import backend, gateway, route, rule
from tests.support.view import ViewedRun, write

ROUNDS = 5
SURVEY_IS_FORGOTTEN_AFTER = 31


def site(routes):
    yield gateway()
    for n in range(routes):
        yield route(f"route-{n}", rule(f"app-{n}", "/api"), hostnames=[f"host-{n}.test"])
        yield backend(f"app-{n}", 8080)


def cpu_ms(pid):
    """Of the main thread. Unlike the clock, it does not depend on what else the machine does."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


def cost(pid, action):
    before = cpu_ms(pid)
    action()
    return cpu_ms(pid) - before


def longest_wait_ms(view, action):
    """Of another request to the same event loop, while `action` runs."""
    with ThreadPoolExecutor(1) as pool:
        running, waits = pool.submit(action), []
        while not waits or not running.done():
            started = time.perf_counter()
            view.get("/icon.svg")
            waits.append(time.perf_counter() - started)
        running.result()
    return max(waits) * 1000


def measure(run, browser, routes):
    view, pid = run.view, run.process.pid

    def look(search=""):
        return view.ask("overview", limit=25, search=search)

    def median_cost(action):
        return statistics.median(cost(pid, action) for _ in range(ROUNDS))

    before = resident_megabytes(pid)
    yield "first look, with its imports (CPU ms)", cost(pid, look)
    yield "memory for it (MB)", resident_megabytes(pid) - before
    yield "refresh with nothing changed (CPU ms)", median_cost(look)
    yield "search (CPU ms)", median_cost(lambda: look(f"host-{routes - 1}"))
    yield "explain (CPU ms)", median_cost(lambda: view.ask("explain", url="host-1.test/api"))
    yield "explain an unknown host (CPU ms)", median_cost(lambda: view.ask("explain", url="hots-1.test"))
    time.sleep(SURVEY_IS_FORGOTTEN_AFTER)
    yield "new survey (CPU ms)", cost(pid, look)
    time.sleep(SURVEY_IS_FORGOTTEN_AFTER)
    yield "longest wait of other work during one (ms)", longest_wait_ms(view, look)
    browser.open(view.url)
    browser.shows("#shown", f"of {routes:,} routes")
    started = time.perf_counter()
    browser.run("location.hash = arguments[0]", f"search=host-{routes - 1}")
    browser.shows(".box", f"route-{routes - 1}")
    yield "search until drawn in Chromium (ms)", (time.perf_counter() - started) * 1000


def main(routes=5000):
    live.DEADLINE = 300
    with tempfile.TemporaryDirectory() as name:
        write(manifests := Path(name) / "site.yaml", list(site(routes)))
        with ViewedRun(Path(name), manifests) as run, Browser(Path(name)) as browser:
            for what, figure in measure(run, browser, routes):
                print(f"{what:<46}{figure:8.1f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
