"""Headless Chromium, driven through ChromeDriver's WebDriver protocol."""

import base64
import http.client
import json
import os
import re
import shutil
import subprocess
from contextlib import closing

import pytest

from testcluster.programs import install_debian_packages
from tests.support.live import eventually

ENTER, TAB = "\ue007", "\ue004"
_PACKAGES = ("chromium", "chromium-driver", "fonts-dejavu-core")
_ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


def _programs():
    """The browser and its driver. CI installs them; anywhere else their absence skips the test."""
    if os.environ.get("CI"):
        install_debian_packages(_PACKAGES)
        return "/usr/bin/chromium", "/usr/bin/chromedriver"
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not (browser and (driver := shutil.which("chromedriver"))):
        pytest.skip(f"needs chromium and chromedriver on PATH; Debian has them in {', '.join(_PACKAGES)}")
    return browser, driver


class Browser:
    def __init__(self, folder, width=1360, height=800):
        self._chromium, self._driver_program = _programs()
        self._folder, self._size = folder, {"width": width, "height": height}

    def __enter__(self):
        log = self._folder / "chromedriver.log"
        with log.open("w") as file:
            self._driver = subprocess.Popen([self._driver_program, "--port=0"], stdout=file, stderr=file)
        try:
            started = eventually(lambda: re.search(r"successfully on port (\d+)", log.read_text()))
            self._port, self._session = int(started[1]), "/session"
            self._session += (
                "/" + self._call("", {"capabilities": {"alwaysMatch": self._wishes()}})["sessionId"]
            )
            self.resize()
        except BaseException:
            self._stop_driver()
            raise
        return self

    def __exit__(self, *_):
        try:
            self._call("", method="DELETE")
        finally:
            self._stop_driver()

    def open(self, url):
        self._call("/url", {"url": "about:blank"})
        self.complaints()
        self._call("/url", {"url": url})

    def resize(self, **size):
        """With no `width` or `height`, back to the first size."""
        metrics = self._size | size | {"deviceScaleFactor": 1, "mobile": False}
        self.devtools("Emulation.setDeviceMetricsOverride", **metrics)

    def back(self):
        self._call("/back", {})

    def press(self, key):
        strokes = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        self._call("/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]})

    def run(self, script, *arguments):
        return self._call("/execute/sync", {"script": script, "args": arguments})

    def devtools(self, command, **parameters):
        return self._call("/goog/cdp/execute", {"cmd": command, "params": parameters})

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector)

    def shows(self, selector, text=""):
        try:
            eventually(lambda: any(text in each for each in self.texts(selector)))
        except AssertionError:
            raise AssertionError(f"{selector} lacks {text!r}: {self.texts('body')}") from None

    def click(self, selector):
        self._act(selector, "click", {})

    def type(self, selector, text):
        """In place of what it holds."""
        self._act(selector, "clear", {})
        self._act(selector, "value", {"text": text})

    def complaints(self):
        """What the console has got since the last call: exceptions, failed loads, policy violations."""
        return [each["message"] for each in self._call("/se/log", {"type": "browser"})]

    def screenshot(self):
        return base64.b64decode(self._call("/screenshot", method="GET"))

    def _wishes(self):
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        flags = [*_FLAGS, *as_root, f"--user-data-dir={self._folder / 'profile'}"]
        return {
            "goog:chromeOptions": {"binary": self._chromium, "args": flags},
            "goog:loggingPrefs": {"browser": "WARNING"},
        }

    def _act(self, selector, action, body):
        def done():
            try:
                found = self._call("/element", {"using": "css selector", "value": selector})
                self._call(f"/element/{found[_ELEMENT]}/{action}", body)
            except LookupError:  # It is not drawn yet, or was redrawn just now.
                return False
            return True

        eventually(done, selector)

    def _call(self, path, body=None, method="POST"):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.request(method, self._session + path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        if response.status != 200:
            raise (LookupError if response.status == 404 else RuntimeError)(value["message"])
        return value

    def _stop_driver(self):
        self._driver.terminate()
        self._driver.wait()
