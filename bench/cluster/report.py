"""The results as Markdown tables, and the targets that they are held to."""

import math
from typing import NamedTuple

from bench.cluster.controllers import TRAEFIK
from bench.cluster.proxies import PROXIES
from bench.cluster.shapes import Certificates

_NEW, _START, _MEMORY = "new route (ms)", "cold start to all routes serving (s)", "controller memory (MB)"
_REQUESTS = {"exact host": "an exact host", "wildcard": "a wildcard"}


class Verdict(NamedTuple):
    name: str
    value: float
    limit: float
    at_least: bool = False
    interval: list[float] | None = None

    @property
    def met(self):
        return self.value >= self.limit if self.at_least else self.value <= self.limit


def verdicts(results):
    """One for each target. Its value is NaN if it was not measured."""

    def of(measure, subject="isoline", size=5000):
        return results.get(measure, subject, size)

    def requests(name, size, limit):
        figure = f"{name} / minimal Envoy", "isoline", size
        title = f"Requests on {_REQUESTS[name]} / minimal Envoy, {size:,} hosts"
        return Verdict(title, of(*figure), limit, True, results.interval(*figure))

    def certificates(measure, size=5000):
        return of(f"{Certificates.title}: {measure}", size=size)

    def on_proxies(count):
        return of(f"{count}: new route on all (ms)", size=1000)

    watch = of("create to watch event (ms)", "floor")
    from_file = of("new route from a file (ms)", size=50_000)
    share = of("Envoy's share (ms)", "floor", 50_000)
    slowest = of("new route under churn, 99th percentile (ms)")
    added = certificates("one more (ms)") / certificates("one more (ms)", 100)
    return [
        *(requests(name, size, 0.95) for size in (100, 500) for name in _REQUESTS),
        requests("exact host", 5000, 0.9),
        requests("wildcard", 5000, 0.85),
        *(
            Verdict(f"New route / floor, {size:,} hosts", of(_NEW, size=size) / of(_NEW, "floor", size), 1.5)
            for size in (100, 500, 1000, 5000)
        ),
        Verdict("New route / floor, 50,000 hosts from files", (from_file + watch) / (share + watch), 1.5),
        Verdict("99th percentile under churn / floor, 5,000 hosts", slowest / of(_NEW, "floor"), 4),
        Verdict("New host with a certificate, at 5,000 / at 100", added, 3),
        Verdict("Envoy memory with 5,000 certificates (MB)", certificates("Envoy memory (MB)"), 700),
        Verdict("Resumed handshakes among them (%)", certificates("resumed handshakes (%)"), 100, True),
        Verdict(
            "Handshakes with a capitalised name among them (%)",
            certificates("handshakes with a capitalised name (%)"),
            100,
            True,
        ),
        Verdict("Cold start / Traefik's, 5,000 hosts", of(_START) / of(_START, TRAEFIK), 1),
        Verdict(
            f"New route on {PROXIES} proxies / on one, 1,000 hosts",
            on_proxies(f"{PROXIES} proxies") / on_proxies("1 proxy"),
            4,
        ),
        Verdict(
            "Controller memory, 5,000 hosts (MB)",
            max(of(_MEMORY), of("controller memory after writing them (MB)")),
            150,
        ),
    ]


def measured(found):
    return [each for each in found if not math.isnan(each.value)]


def peers_table(results):
    """A column for isoline and for each peer. Traefik's controller is also its proxy."""
    subjects = ["isoline", *results.peers]

    def row(title, measure, size=5000):
        return [title, *(_figure(results, measure, each, size) for each in subjects)]

    rows = [
        row("New route among 100 (ms)", _NEW, 100),
        row("New route among 5,000 (ms)", _NEW),
        row("Controller CPU for it (ms)", "controller CPU per new route (ms)"),
        row("Cold start at 5,000 (s)", _START),
        row("Controller memory at 5,000 (MB)", _MEMORY),
        row("Envoy memory at 5,000 (MB)", "Envoy memory (MB)"),
        *(
            row(f"Requests on {words} / minimal Envoy, {size:,} hosts", f"{name} / minimal Envoy", size)
            for size in (100, 5000)
            for name, words in _REQUESTS.items()
        ),
    ]
    return _markdown(["Measure", *subjects], [each for each in rows if any(each[2:])])


def details(results):
    """One for a host per route, and one for the other shapes, whose measures have a prefix."""
    parts = ([name for name in results.figures if (": " in name) == prefixed] for prefixed in (False, True))
    return "\n\n".join(_table(results, names) for names in parts if names)


def _table(results, names):
    """A row for each measure and subject, and a column for each size."""
    series = [(name, *each) for name in names for each in results.figures[name].items()]
    sizes = sorted({int(size) for _, _, figures in series for size in figures})
    rows = [
        [name, who, *(_number(results.get(name, who, size)) for size in sizes)] for name, who, _ in series
    ]
    return _markdown(["Measure", "Of", *(f"{size:,}" for size in sizes)], rows)


def targets_table(found):
    rows = [
        [
            each.name,
            _with_interval(each.value, each.interval),
            f"{'≥' if each.at_least else '≤'} {each.limit}",
            "met" if each.met else "MISSED",
        ]
        for each in measured(found)
    ]
    table, missing = _markdown(["Target", "Measured", "Limit", "Verdict"], rows), len(found) - len(rows)
    return f"{table}\n\nNot measured: {missing} of {len(found)} targets.".lstrip() if missing else table


def _figure(results, *which):
    return _with_interval(results.get(*which), results.interval(*which))


def _with_interval(value, interval):
    return _number(value) + (f" ({' to '.join(map(_number, interval))})" if interval else "")


def _number(value):
    return "" if math.isnan(value) else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _markdown(head, rows):
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = [head, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
