"""The cluster benchmark's verdicts, tables and plot, from figures that are given."""

from xml.etree import ElementTree

from bench.cluster import plot, report
from bench.cluster.results import Results


def test_only_measured_targets_get_a_verdict(tmp_path):
    results = Results(tmp_path / "results.json")
    for subject, milliseconds in ("isoline", 20), ("floor", 10):
        results.recorder(subject, 5000)("new route (ms)", milliseconds)
    for size in 500, 5000:
        results.recorder("isoline", size)("wildcard / minimal Envoy", 0.9, 20, (0.88, 0.91))
    verdicts = report.verdicts(results)
    assert {each.name: (each.value, each.met) for each in report.measured(verdicts)} == {
        "Requests on a wildcard / minimal Envoy, 500 hosts": (0.9, False),
        "Requests on a wildcard / minimal Envoy, 5,000 hosts": (0.9, True),
        "New route / floor, 5,000 hosts": (2, False),
    }
    table = report.targets_table(verdicts)
    assert "| 0.90 (0.88 to 0.91) | ≥ 0.85 | met " in table
    assert table.endswith("Not measured: 16 of 19 targets.")


def test_peers_of_earlier_runs_are_shown_together(tmp_path):
    for subject, milliseconds in ("isoline", 20), ("floor", 10), ("<one>", 500), ("other", 2000):
        results = Results(tmp_path / "results.json", keep=True)
        results.recorder(subject, 5000)("new route (ms)", milliseconds)
    head, _, row = (line.replace(" ", "") for line in report.peers_table(results).splitlines())
    assert (head, row) == ("|Measure|isoline|<one>|other|", "|Newrouteamong5,000(ms)|20.0|500|2,000|")
    assert "| new route (ms) | floor   | 10.0  |" in report.details(results)
    assert len(ElementTree.fromstring(plot.latency(results)).findall("{*}circle")) == 4
