"""Metrics about what the compiler holds: invalid objects, and the certificates that expire first."""

import bisect
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from isoline.api.kinds import BY_KIND
from isoline.identity import Ref
from isoline.model.certificates import x509
from isoline.model.reports import Severity
from isoline.model.tables import Model

MOST_CERTIFICATES = 100
"""Enough to name what needs renewing, and a scrape costs the same with a certificate per host."""

_Use = tuple[Ref, Ref]
"""A Gateway and a Secret."""


class ModelMetrics(Collector):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._changed_reports = model.reports.journal()
        self._changed_key_pairs = model.key_pairs.journal()
        self._invalid: dict[str, set[Ref]] = {kind: set() for kind in BY_KIND}
        self._expiries: dict[_Use, float] = {}
        self._soonest_first: list[tuple[float, _Use]] = []

    def update(self) -> None:
        """Take in what has changed since the last call."""
        for ref in self._changed_reports:
            report = self._model.reports.get(ref)
            if report and any(each.severity is Severity.ERROR for each in report.findings):
                self._invalid[ref.kind].add(ref)
            else:
                self._invalid[ref.kind].discard(ref)
        self._changed_reports.clear()
        for use in self._changed_key_pairs:
            if (old := self._expiries.pop(use, None)) is not None:
                del self._soonest_first[bisect.bisect_left(self._soonest_first, (old, use))]
            if pair := self._model.key_pairs.get(use):
                expiry = self._expiries[use] = _expiry(pair.chain)
                bisect.insort(self._soonest_first, (expiry, use))
        self._changed_key_pairs.clear()

    def collect(self) -> Iterator[Metric]:
        invalid = GaugeMetricFamily("isoline_invalid_objects", "Objects that have an error.", labels=["kind"])
        for kind, refs in self._invalid.items():
            invalid.add_metric([kind], len(refs))
        yield invalid
        expiries = GaugeMetricFamily(
            "isoline_certificate_expiry_timestamp_seconds",
            f"When a certificate in use expires, for the {MOST_CERTIFICATES} that do so first.",
            labels=["gateway", "secret"],
        )
        for expiry, use in self._soonest_first[:MOST_CERTIFICATES]:
            expiries.add_metric([f"{ref.namespace}/{ref.name}" for ref in use], expiry)
        yield expiries


def _expiry(chain: bytes) -> float:
    return x509.leaf(chain).not_after.timestamp()
