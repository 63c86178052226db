"""Judges a conformance run by its `go test -json` events.

The suite's own report will not do: it leaves out a test whose feature is not claimed.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

SUITE = "TestConformance"

_ENDINGS = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_OUTPUT_LINES = 40


class Verdict:
    def __init__(self, expected: Sequence[str]) -> None:
        self._outcomes = dict.fromkeys(expected, "did not run")
        self._partly_skipped: set[str] = set()
        # By test. The suite's own output, from setting up and cleaning up, is under "".
        self._output: defaultdict[str, list[str]] = defaultdict(list)

    def record(self, event: Mapping[str, object]) -> str | None:
        """Returns a line of progress when an expected test ends."""
        test, _, subtest = str(event.get("Test", "")).partition("/")[2].partition("/")
        action = str(event["Action"])
        if action == "output":
            self._output[test].append(str(event["Output"]))
        if test not in self._outcomes:
            return None
        if subtest:
            if action == "skip":
                self._partly_skipped.add(test)
        elif action == "run":
            self._outcomes[test] = "did not finish"
        elif action in _ENDINGS:
            partly_skipped = action == "pass" and test in self._partly_skipped
            self._outcomes[test] = "partly skipped" if partly_skipped else _ENDINGS[action]
            return f"{test} {self._outcomes[test]} ({event.get('Elapsed', 0)} s)"
        return None

    def succeeded(self, exit_status: int) -> bool:
        return exit_status == 0 and not self._failures()

    def summary(self, exit_status: int) -> str:
        failures = self._failures()
        sections = [self._section(f"{test} {outcome}", test) for test, outcome in failures.items()]
        if exit_status != 0 and "failed" not in failures.values():
            sections.append(self._section(f"the suite exited with {exit_status}", ""))
        lines = [section for section in sections if section]
        lines += [f"{outcome}: {test}" for test, outcome in failures.items()]
        lines.append(f"{len(self._outcomes) - len(failures)} passed, {len(failures)} failed")
        return "\n".join(lines)

    def _failures(self) -> dict[str, str]:
        return {test: outcome for test, outcome in self._outcomes.items() if outcome != "passed"}

    def _section(self, title: str, test: str) -> str:
        """The lines around the first failed assertion, or else the last lines."""
        output = self._output[test]
        if not output:
            return ""
        first_error = next((index for index, line in enumerate(output) if "Error Trace:" in line), None)
        start = len(output) - _OUTPUT_LINES if first_error is None else first_error - _OUTPUT_LINES // 2
        return f"----- {title}\n" + "".join(output[max(start, 0) :][:_OUTPUT_LINES])
