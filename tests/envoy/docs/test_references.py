"""The manual's references name what the product has."""

import re

import pytest
import yaml

from deploy.generate import CHART, ROOT
from isoline.api import crd
from tests.support.docs import DOCS

SOURCE = ROOT / "src/isoline"


def quoted(page):
    return set(re.findall(r"`([^`\n]+)`", page.read_text()))


def test_every_chart_value_is_listed():
    def paths(values, above=()):
        for key, value in values.items():
            if isinstance(value, dict) and value and key != "resources":
                yield from paths(value, (*above, key))
            else:
                yield (*above, key)

    rows = [
        re.findall(r"\w+", cell)
        for cell in re.findall(r"^\| (`.*?) \|", (DOCS / "install.md").read_text(), re.M)
    ]
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert [path for path in paths(values) if not any(set(path) <= set(row) for row in rows)] == []


def test_every_crd_is_listed():
    kinds = {
        each["spec"]["names"]["kind"] for each in (*crd.definitions(), *crd.definitions(crd.HTTPPROXY_GROUP))
    }
    assert kinds == set(re.findall(r"^\| \[(\w+)\]", (DOCS / "crds.md").read_text(), re.M))


def test_every_listed_condition_and_reason_is_in_the_source():
    source = "".join(file.read_text() for file in SOURCE.rglob("*.py"))
    names = {each.partition("=")[0] for each in quoted(DOCS / "conditions.md") if each[0].isupper()}
    assert len(names) > 30
    assert [name for name in names if f'"{name}"' not in source] == []


def test_the_contributors_example_runs():
    page = ROOT / "CONTRIBUTING.md"
    *_, code = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    exec(code, scope := {})
    scope["test_a_prefix_leads_to_its_backend"]()


@pytest.mark.parametrize(
    "page", [ROOT / "CONTRIBUTING.md", DOCS / "architecture.md"], ids=lambda page: page.name
)
def test_the_files_that_contributors_are_shown_exist(page):
    files = [each for each in quoted(page) if each.endswith(".py") and "/" in each]
    assert [each for each in files if not ((SOURCE / each).exists() or (ROOT / each).exists())] == []
