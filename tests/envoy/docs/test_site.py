import subprocess
import sys
from urllib.parse import quote

import pytest

from deploy.generate import field_references
from tests.support.browser import Browser
from tests.support.docs import DOCS


def test_the_field_reference_is_current():
    for file, text in field_references().items():
        assert file.read_text() == text, "run `make manifests`"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A page that the README does not list is a warning, and so fails the build."""
    folder = tmp_path_factory.mktemp("site")
    command = [
        sys.executable,
        "-m",
        "sphinx",
        "-q",
        "--fail-on-warning",
        f"--conf-dir={DOCS}",
        DOCS.parent,
        folder,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def test_the_sites_search_leads_to_answers(site, tmp_path):
    answers = {
        "SSO": "docs/login.html",
        "HSTS": "docs/route-policy.html",
        "upload size": "docs/route-policy.html",
        "error page": "docs/error-pages.html",
    }
    with Browser(tmp_path) as browser:
        for words, page in answers.items():
            browser.open(f"{(site / 'search.html').as_uri()}?q={quote(words)}")
            browser.shows(".search-summary", "Search finished")
            found = browser.run(
                "return [...document.querySelectorAll('.search li > a')].map(e => e.pathname)"
            )
            assert str(site / page) in found[:3], words
