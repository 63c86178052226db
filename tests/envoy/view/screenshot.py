"""`python -m tests.envoy.view.screenshot` makes docs/live-view.png."""

import os
import tempfile
from pathlib import Path

from tests.support.browser import ENTER, Browser
from tests.support.docs import DOCS
from tests.support.view import ViewedRun


def main():
    os.chdir(DOCS.parent)
    with (
        tempfile.TemporaryDirectory() as folder,
        ViewedRun(Path(folder), "examples/live-view", "--echo-backends") as run,
        Browser(Path(folder), 1360, 712) as browser,
    ):
        browser.open(run.view.url)
        browser.type("[name=url]", f"https://shop.example.com:8443/cart/42{ENTER}")
        browser.shows(".box.chosen")
        browser.run("document.activeElement.blur()")
        (DOCS / "live-view.png").write_bytes(browser.screenshot())


if __name__ == "__main__":
    main()
