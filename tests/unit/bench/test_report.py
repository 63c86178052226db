"""The cluster benchmark's verdicts, table and plot, from figures that are given."""

from xml.etree import ElementTree

from bench.cluster import plot, report
from bench.cluster.results import Results


def test_only_measured_targets_get_a_verdict_and_saved_figures_come_back(tmp_path):
    results = Results(tmp_path / "results.json")
    for subject, milliseconds in ("isoline", 20), ("floor", 10), ("<peer>", 500):
        results.recorder(subject, 5000)("new route (ms)", milliseconds)
    saved = Results(tmp_path / "results.json", keep=True)
    verdicts = {each.name: (each.value, each.met) for each in report.verdicts(saved, "<peer>")}
    assert verdicts == {"New route / floor": (2, True), "New route, <peer> / isoline": (25, False)}
    assert "| new route (ms) | floor   | 10.0  |" in report.table(saved)
    assert len(ElementTree.fromstring(plot.latency(saved, "<peer>")).findall("{*}circle")) == 3
