import pytest

from testcluster.verdict import Verdict


def judge(*events):
    verdict = Verdict(["A", "B"])
    for action, test, *output in [("run", "A"), ("pass", "A"), *events]:
        name = f"TestConformance/{test}".rstrip("/")
        verdict.record({"Action": action, "Test": name, "Output": "".join(output)})
    return verdict


def test_a_run_succeeds_when_every_expected_test_passes():
    verdict = judge(("run", "B"), ("pass", "B/part"), ("pass", "B"), ("skip", "MeshBasic"))
    assert verdict.succeeded(0)
    assert verdict.summary(0) == "2 passed, 0 failed"


@pytest.mark.parametrize(
    ("events", "outcome"),
    [
        ([], "did not run"),
        ([("run", "B"), ("pause", "B")], "did not finish"),
        ([("run", "B"), ("pass", "B/part")], "did not finish"),
        ([("run", "B"), ("skip", "B")], "skipped"),
        ([("run", "B"), ("skip", "B/part"), ("pass", "B")], "partly skipped"),
        ([("run", "B"), ("fail", "B")], "failed"),
    ],
)
def test_anything_short_of_a_pass_fails_the_run_whatever_the_exit_status(events, outcome):
    verdict = judge(*events)
    assert not verdict.succeeded(0)
    assert verdict.summary(0).splitlines() == [f"{outcome}: B", "1 passed, 1 failed"]


def test_a_failure_outside_any_test_fails_the_run_and_is_shown():
    verdict = judge(("pass", "B"), ("output", "", "error deleting resource\n"))
    assert not verdict.succeeded(1)
    assert "error deleting resource" in verdict.summary(1)


def test_the_summary_shows_the_failed_assertion_among_much_output():
    noise = [("output", "B/part", "retrying\n")] * 500
    error = ("output", "B/part", "Error Trace: wanted 200\n")
    summary = judge(("output", "A", "all is well\n"), *noise, error, *noise, ("fail", "B")).summary(1)
    assert "wanted 200" in summary
    assert "all is well" not in summary
    assert len(summary.splitlines()) < 50
