"""Builds the files of a release in dist/release. Needs `helm`. Run it as `make release IMAGE=REPOSITORY`."""

import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import click
import yaml

from deploy.generate import CHART, ROOT, plain_manifests

OUTPUT = ROOT / "dist/release"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
_SBOM_TOOL = "cyclonedx-bom==9.0.0"


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _pip(*arguments: str | Path) -> None:
    _run(sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)


def chart_for(repository: str, folder: Path) -> Path:
    """A copy of the chart that pulls the image from there."""
    chart = Path(shutil.copytree(CHART, folder / CHART.name))
    values = chart / "values.yaml"
    line = f"  repository: {repository}"
    values.write_text(re.sub("(?m)^  repository: isoline$", lambda _: line, values.read_text()))
    return chart


def _wheel_and_sbom(scratch: Path) -> None:
    """The SBOM lists what installing the wheel with the pinned versions brings."""
    _pip("wheel", "--no-deps", f"--wheel-dir={OUTPUT}", ROOT)
    (wheel,) = OUTPUT.glob("*.whl")
    installed, tool = scratch / "installed", scratch / "tool"
    for folder, wanted in (installed, (f"--constraint={ROOT}/constraints.txt", wheel)), (tool, (_SBOM_TOOL,)):
        _run(sys.executable, "-m", "venv", "--without-pip", folder)
        _pip(f"--python={folder}", "install", *wanted)
    _run(installed / "bin/isoline", "--version")
    sbom = f"--output-file={OUTPUT}/isoline-{VERSION}.cdx.json"
    _run(tool / "bin/cyclonedx-py", "environment", f"--pyproject={ROOT}/pyproject.toml", sbom, installed)


@click.command()
@click.option("--image", required=True, metavar="REPOSITORY", help="Where the image is published.")
@click.option("--tag", default=f"v{VERSION}", help="The Git tag, which must name this version.")
def main(image: str, tag: str) -> None:
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    if {tag.removeprefix("v"), chart["version"], chart["appVersion"]} != {VERSION}:
        raise click.ClickException(f"the tag and Chart.yaml must have pyproject.toml's version, {VERSION}")
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        _wheel_and_sbom(Path(scratch))
        published = chart_for(image, Path(scratch))
        _run("helm", "package", published, f"--destination={OUTPUT}")
        (OUTPUT / "isoline.yaml").write_text(plain_manifests(published))
    sums = [
        f"{hashlib.sha256(each.read_bytes()).hexdigest()}  {each.name}\n" for each in sorted(OUTPUT.iterdir())
    ]
    (OUTPUT / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    main()
