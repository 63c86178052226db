"""Figures by measure, subject and size, saved as they come."""

import json
import os
import platform
import re
from pathlib import Path

from testcluster.commands import announce


class Results:
    def __init__(self, file: Path, keep=False):
        self._file = file
        self.figures = json.loads(file.read_text())["figures"] if keep and file.exists() else {}

    def recorder(self, subject, size):
        def record(measure, value, samples=None, interval=None):
            figure = {"value": round(value, 3)} | ({"samples": samples} if samples else {})
            if interval:
                figure["interval"] = [round(each, 3) for each in interval]
            self.figures.setdefault(measure, {}).setdefault(subject, {})[str(size)] = figure
            self._file.write_text(
                json.dumps({"machine": _machine(), "figures": self.figures}, indent=1) + "\n"
            )
            announce(f"{subject} at {size}: {measure}: {value:.4g} {figure.get('interval', '')}")

        return record

    def get(self, measure, subject, size):
        """NaN if it was not measured, which spreads to every ratio."""
        return self._figure(measure, subject, size).get("value", float("nan"))

    def interval(self, measure, subject, size):
        return self._figure(measure, subject, size).get("interval")

    def sizes(self, measure, subject):
        return sorted(map(int, self.figures.get(measure, {}).get(subject, {})))

    @property
    def peers(self):
        subjects = dict.fromkeys(subject for each in self.figures.values() for subject in each)
        return [each for each in subjects if each not in ("isoline", "floor")]

    def _figure(self, measure, subject, size):
        return self.figures.get(measure, {}).get(subject, {}).get(str(size), {})


def _machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
    }
